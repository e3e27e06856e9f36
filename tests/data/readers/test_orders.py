"""Exports with a row for each line of an order: which columns are taken, the orders' own fields, and guests."""

import io

import numpy as np
import pandas as pd
import pytest

import kithrec as kr
from kithrec.models.internals import state_of

from_frame = kr.Interactions.from_frame

ORDERS = """order,email,status,total,date,sku,returned
A1,al@x.org,paid,9,2024-03-01,tea,yes
A1,,,,,jam,
A2,bo@x.org,refunded,7,2024-03-02,jam,
A2,,,,,fig,
A3,,paid,8,2024-03-03,fig,
A3,,,,,oat,
A4,,paid,6,2024-03-03,fig,
A4,,,,,oat,
A5,al@x.org,paid,2,2024-03-04,rye,
"""
PAID = [["fig", "oat"], ["fig", "oat"], ["jam", "rye", "tea"]]


def table(text=ORDERS):
    return pd.read_csv(io.StringIO(text))


def histories(data):
    return sorted(data.to_frame().groupby("user")["item"].agg(sorted))


@pytest.fixture(params=["file", "frame"])
def read(request, tmp_path):
    def read(frame, **options):
        if request.param == "frame":
            return from_frame(frame, **options)
        frame.to_csv(tmp_path / "log.csv", index=False)
        return kr.Interactions.read(tmp_path / "log.csv", **options)

    return read


# Columns

LAYOUTS = {
    "order_id,order_number,order_date,status,customer_id,billing_email,product_id,sku": ("customer_id", "product_id"),
    "Order Number,Order Status,Order Date,Email (Billing),Item #,SKU,Item Name": ("Email (Billing)", "SKU"),
    "increment_id,created_at,customer_email,customer_group_id,item_id,product_id": ("customer_email", "product_id"),
    "Order ID,Customer ID,Customer Name,Customer Email,Product ID,Product SKU": ("Customer ID", "Product ID"),
    "Date,Time,Category,Item,Qty,SKU,Transaction ID,Customer ID,Customer Name": ("Customer ID", "SKU"),
    "Sale Date,Item Name,Buyer,Quantity,Transaction ID,Listing ID,Order ID": ("Buyer", "Listing ID"),
    "event_date,event_name,user_pseudo_id,item_id,item_name": ("user_pseudo_id", "item_id"),
    "id,received_at,anonymous_id,properties_product_id": ("anonymous_id", "properties_product_id"),
    "app_id,platform,collector_tstamp,domain_userid,ti_orderid,ti_sku": ("domain_userid", "ti_sku"),
    "ITEM_ID,EVENT_TYPE,USER_ID,TIMESTAMP": ("USER_ID", "ITEM_ID"),
    "sales_key,date_key,dim_customer_sk,product_sk": ("dim_customer_sk", "product_sk"),
    "Store,Till,Email,Item name": ("Email", "Item name"),
    "order_id,sku,email": ("email", "sku"),
    "order_id,product_id,position": ("order_id", "product_id"),
    "uid,iid,email": ("uid", "iid"),
    "user_id,business_id,product_name": ("user_id", "business_id"),
    "user_id,item_id,product_id": ("user_id", "item_id"),
    "product,who": ("who", "product"),
    "who,event": ("who", "event"),
}


@pytest.mark.parametrize(("header", "expected"), LAYOUTS.items(), ids=list(LAYOUTS))
def test_the_user_and_the_item_are_found_by_the_names_that_exports_give_them(read, header, expected):
    names = header.split(",")
    data = read(pd.DataFrame({name: 100 * j + np.array([1, 1, 5, 3]) for j, name in enumerate(names)}))
    assert (names[data.user_ids[0] // 100], names[data.item_ids[0] // 100]) == expected


@pytest.mark.parametrize(
    "header",
    [
        "order_id,id,product_id,quantity",
        "event,entityType,entityId,targetEntityId",
        "date,who,what",
        "Bestellung,E-Mail,Artikel",
        "date,customer_id,product_id,product_no",
    ],
)
def test_a_header_that_leaves_doubt_is_refused(read, header):
    with pytest.raises(kr.InputError, match=r"does not make plain which column.*user= and item="):
        read(pd.DataFrame({name: [1, 1, 5] for name in header.split(",")}))


ROWS = np.arange(240)


@pytest.mark.parametrize(
    ("first", "second", "fault"),
    [
        (ROWS % 30, [f"c{n % 7}@x.org" for n in ROWS], "e-mail addresses"),
        ([f"{n % 28 + 1}.03.2024" for n in ROWS], ROWS % 9, "dates"),
        (ROWS % 30, [f"{n % 7}.99" for n in ROWS], "amounts"),
        (["view", "buy"] * 120, ROWS % 9, "types of event"),
        (ROWS % 30, ["rot", "blau", "gelb"] * 80, "a few words"),
        (ROWS + 500, ROWS % 9, "the key of each row"),
        (ROWS // 3, ROWS // 3 % 20, "one value for each"),
    ],
)
def test_first_columns_whose_cells_are_no_ids_are_refused_unless_named(read, first, second, fault):
    frame = pd.DataFrame({"eins": first, "zwei": second, "drei": ROWS * 31 % 1000 + 1000})
    with pytest.raises(kr.InputError, match=f"seems to hold {fault}.*user= and item="):
        read(frame)
    assert read(frame, user="eins", item="zwei").shape == (len(set(first)), len(set(second)))


@pytest.mark.parametrize(("name", "cells"), [("item_id", ROWS + 900), ("Item #", ROWS % 3 + 1)])
def test_a_lines_own_number_is_not_taken_for_the_product(read, name, cells):
    with pytest.raises(kr.InputError, match=r'not items.*such as "product_name"'):
        read(pd.DataFrame({name: cells, "customer": ROWS // 3, "product_name": ROWS % 7}))


@pytest.mark.parametrize("nothing", [None, "NULL"])
def test_a_likely_column_with_no_id_gives_way_to_the_next(read, nothing):
    lines = {"user_id": nothing, "user_pseudo_id": ["a1", "b2"], "SKU": nothing, "Item Name": ["Tea", "Jam"]}
    data = read(pd.DataFrame(lines).assign(order_id=[1, 2]))
    assert (data.user_ids.tolist(), data.item_ids.tolist()) == (["a1", "b2"], ["Jam", "Tea"])


# An order's own fields

ARRANGEMENTS = {
    "as it is": lambda lines: lines,
    "newest first": lambda lines: lines.sort_values("order", ascending=False, kind="stable"),
    "reversed": lambda lines: lines[::-1],
    "by product": lambda lines: lines.sort_values("sku"),
    "key on the first line": lambda lines: lines.assign(order=lines["order"].mask(lines["order"].duplicated())),
    "a bare name": lambda lines: lines.rename(columns={"order": "Name"}),
}


@pytest.mark.parametrize("condition", [("==", "paid"), ("!=", "refunded")])
@pytest.mark.parametrize("arrange", ARRANGEMENTS.values(), ids=list(ARRANGEMENTS))
def test_the_first_lines_fields_hold_for_the_whole_order(read, arrange, condition):
    data = read(arrange(table()), time="date", where=[("status", *condition)])
    assert histories(data) == PAID
    assert data.to_frame().groupby("item")["time"].max().dt.day.to_dict() == {
        "fig": 3,
        "jam": 1,
        "oat": 3,
        "rye": 4,
        "tea": 1,
    }


def test_a_key_of_any_name_in_the_first_column_serves_conditions(read):
    lines = table().rename(columns={"order": "Bestellung", "status": "Zahlung"}).assign(email=list("aabbccdda"))
    assert histories(read(lines, user="email", item="sku", where=[("Zahlung", "==", "paid")])) == PAID


def test_exports_that_overlap_keep_their_lines(read):
    data = read(pd.concat([table(), table()]), where=[("status", "==", "paid")])
    assert histories(data) == PAID
    assert set(data.to_frame()["value"]) == {2}


def test_a_lines_own_field_is_not_spread(read):
    assert ["jam", "rye"] in histories(read(table(), where=[("returned", "!=", "yes")]))


def test_a_rare_field_that_may_be_the_orders_must_be_settled(read):
    lines = table().rename(columns={"returned": "promo"})
    where = [("promo", "!=", "yes")]
    with pytest.raises(kr.InputError, match=r'first line alone in column "promo".*order_fields="promo"'):
        read(lines, where=where)
    assert ["jam", "rye"] in histories(read(lines, where=where, order_fields=""))
    assert ["rye"] in histories(read(lines, where=where, order_fields="Promo"))
    with pytest.raises(kr.InputError, match='no column "prommo"'):
        read(lines, where=where, order_fields="prommo")


def test_a_rare_field_of_an_order_is_spread_and_stays_in_it(read):
    data = read(table().rename(columns={"returned": "Cancelled at"}), where=[("Cancelled at", "==", "")])
    assert histories(data) == [["fig", "jam"], ["fig", "oat"], ["fig", "oat"], ["rye"]]


def test_a_line_cancelled_in_a_tidy_table_takes_no_other_with_it(read):
    lines = table().rename(columns={"returned": "cancelled_at"})
    lines[["email", "status", "total"]] = lines.groupby("order")[["email", "status", "total"]].ffill()
    assert ["jam", "rye"] in histories(read(lines, where=[("cancelled_at", "==", "")]))


def test_the_events_of_a_visit_share_no_fields(read):
    log = pd.DataFrame({"user": 1, "item": [5, 6, 7, 8], "session": [1, 1, 2, 2], "coupon": ["a", None, "b", None]})
    assert histories(read(log, basket="session", where=[("coupon", "!=", "")])) == [[5, 7]]


def test_an_orders_total_is_no_value_of_its_lines(read):
    with pytest.raises(kr.InputError, match=r'"total".*once for each order'):
        read(table(), value="total")


def test_a_few_lines_with_no_item_are_left_out_and_many_are_refused(read):
    with pytest.warns(kr.KithrecWarning, match="no item.*data row 1.*left out"):
        assert ["jam", "rye"] in histories(read(table(ORDERS.replace("tea", ""))))
    with pytest.raises(kr.InputError, match=r"no item ID.*skip_missing"):
        read(table(ORDERS.replace("fig", "")))


def test_an_anonymous_view_is_not_a_line_of_the_order_above(read):
    log = pd.DataFrame({"user": ["al", None], "item": ["tea", "jam"], "order_id": [7, None], "event": ["buy", "view"]})
    assert histories(read(log, kind="event", skip_missing=True)) == [["tea"]]


def test_a_type_with_the_value_zero_names_no_items(read):
    log = pd.DataFrame({"user": 1, "item": ["7", "red kettle", None], "event": ["buy", "search", "page"]})
    assert read(log, value="event", value_map={"buy": 1, "search": 0, "page": 0}).item_ids.tolist() == [7]


# Guests


def shop(guest, first_member=1000):
    """Forty members with an order each, and thirty guests who buy items 50 and 51 together."""
    members = [(order, first_member + order, (order + line) % 12) for order in range(40) for line in range(3)]
    guests = [(order, guest, item) for order in range(100, 130) for item in (50, 51)]
    return pd.DataFrame(members + guests, columns=["order_id", "user", "item"])


@pytest.mark.parametrize("first_member", [1, 1000])
@pytest.mark.parametrize("guest", [0, -1, "Guest", "(not set)", "anonymous", "NULL", None])
def test_guests_orders_are_baskets_and_no_users(read, guest, first_member):
    data = read(shop(guest, first_member).assign(billing_city="Leeds"), basket="order_id")
    assert repr(data) == "Interactions(40 users, 30 guest orders, 14 items, 180 pairs)"
    model = kr.WMF(factors=2, epochs=2, random_state=0).fit(data)
    members = set(range(first_member, first_member + 40))
    assert model.bought_with(50)["other"].tolist() == [51]
    assert set(model.user_ids_) == set(model.recommend()["user"]) == set(model.export()["user_ids"]) == members
    assert set(model.audience(3, n=100, exclude_seen=False)["user"]) == members
    assert set(model.similar_users(n=100)[["user", "similar"]].to_numpy().ravel()) == members
    assert len(model.user_embeddings_) == 40


def test_guests_in_no_order_are_left_out(read):
    with pytest.warns(kr.KithrecWarning, match='the user "0".*guests.*basket='):
        assert read(shop(0)[["user", "item"]]).shape == (40, 12)


def test_guests_whose_order_numbers_are_ranks_do_not_join(read):
    with pytest.warns(kr.KithrecWarning, match="guests"):
        assert read(shop(0).assign(order_id=1), basket="order_id").shape == (40, 12)


def test_user_zero_of_zero_based_data_is_real(read):
    counts = 300 // np.arange(1, 61)
    log = pd.DataFrame({"user": np.repeat(np.arange(60), counts), "item": np.arange(counts.sum()) % 70})
    assert read(log).user_ids.tolist() == list(range(60))
    assert read(log.assign(order_id=log.index)).user_ids.tolist() == list(range(60))


@pytest.mark.parametrize("columns", [["user", "item"], ["user", "item", "order_id"]])
def test_a_very_busy_user_zero_must_be_settled(read, columns):
    log = shop(0, first_member=1)[columns]
    with pytest.raises(kr.InputError, match=r'user 0 has 60 rows.*guests="0".*guests=""'):
        read(log)
    assert read(log, guests="").shape == (41, 14)
    assert len(kr.Popularity().fit(read(log, guests=0, skip_missing=True)).user_ids_) == 40


def test_a_busy_user_zero_with_a_small_share_of_the_orders_must_be_settled(read):
    users = np.r_[np.zeros(30, int), np.arange(1, 300)]
    with pytest.raises(kr.InputError, match="user 0 has 30 rows"):
        read(pd.DataFrame({"user": users, "item": users % 7, "order_id": np.arange(len(users))}))


def test_a_column_with_no_user_at_all_is_named(read):
    with pytest.raises(kr.InputError, match=r'"user_id".*user='):
        read(pd.DataFrame({"visit": [1, 2], "user_id": "NULL", "item": [5, 6]}), skip_missing=True)


def test_an_update_knows_the_placeholder_and_each_order_once(tmp_path):
    lines = shop(0).assign(date=lambda lines: lines["order_id"] + 1_700_000_000)
    kr.Popularity().fit(from_frame(lines, basket="order_id", time="date")).save(tmp_path / "m.kith")
    later = pd.DataFrame({"order_id": 200, "user": [0, None], "item": [50, 3], "date": [1_700_000_200, None]})
    model = kr.load(tmp_path / "m.kith").update(pd.concat([lines.tail(2), later]))
    state = state_of(model)
    assert (len(model.user_ids_), len(state.users.guests), len(state.histories.log)) == (40, 31, 182)


def test_data_that_was_read_alone_brings_no_placeholder_into_a_model():
    model = kr.Popularity().fit(from_frame(shop(0)))
    with pytest.warns(kr.KithrecWarning, match='placeholder.*guests="0"'):
        model.update(from_frame({"user": [0, 5], "item": [50, 3]}))
    assert set(model.user_ids_) == {5, *range(1000, 1040)}


def test_an_update_spreads_the_fields_of_its_orders():
    model = kr.Popularity().fit(from_frame(table(), where=[("status", "==", "paid")]))
    model.update(table(ORDERS.replace("A", "B").replace("al@", "cy@")).head(4))
    assert model.user_ids_.tolist() == ["al@x.org", "cy@x.org"]
    assert set(model.recommend("cy@x.org")["item"]) == {"fig", "oat", "rye"}
