"""Tidy logs read as they are, shops' exports read whole, and guests' orders kept out of all that is about users."""

import numpy as np
import pandas as pd
import pytest

import kithrec as kr
from kithrec.cli.app import run
from kithrec.models.internals import state_of
from kithrec.storage.collapse import Census, shortfalls

ROWS = np.arange(300)
USERS = ROWS // 10
ITEMS = ROWS * 7 % 41
STARS = ROWS % 5 + 1
TIMES = 1_700_000_000 + 3600 * ROWS


def texts(form, numbers):
    return [form.format(number) for number in numbers]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def cli(capsys):
    def cli(command, status=0):
        assert run(command.split()) == status, capsys.readouterr().err
        return capsys.readouterr()

    return cli


def read(table, header=True, **options):
    pd.DataFrame(table).to_csv("log.csv", index=False, header=header)
    return kr.Interactions.read("log.csv", **options)


def pairs(data):
    return set(data.to_frame()[["user", "item"]].itertuples(index=False, name=None))


DAYS = [str(day.date()) for day in pd.to_datetime(ITEMS, unit="D")]
TIDY = {
    "userId,movieId,rating,timestamp": [USERS, ITEMS, STARS, TIMES],
    "userID,artistID,weight": [USERS + 2, ITEMS + 51, ROWS + 9],
    "reviewerID,asin,overall,unixReviewTime": [texts("A{}X", USERS), texts("B00{}", ITEMS), STARS, TIMES],
    "a,b": [USERS, ITEMS],
    "who,day": [USERS, DAYS],
    "email,url,clicks": [texts("c{}@x.org", USERS), texts("https://x.org/p?id={}", ITEMS), STARS],
    "sender,recipient,mails": [texts("c{}@x.org", USERS), texts("c{}@x.org", ITEMS), STARS],
    "u,i,r,t": [ROWS, ITEMS, STARS, TIMES],
    "user,item,n": [USERS, [["007", "NA", "1e5", "None"][n % 4] for n in ROWS], STARS],
}


@pytest.mark.parametrize("has_header", [True, False])
@pytest.mark.parametrize(("names", "columns"), TIDY.items(), ids=list(TIDY))
def test_a_tidy_log_gives_its_first_two_columns(names, columns, has_header):
    data = read(dict(zip(names.split(","), columns, strict=True)), has_header)
    assert pairs(data) == set(zip(*columns[:2], strict=True))


def test_a_row_number_before_the_user_is_refused():
    with pytest.raises(kr.InputError, match="the key of each row"):
        read({"n": ROWS, "user": USERS, "item": ITEMS}, header=False)


def test_the_commonest_item_stays_though_it_is_called_none():
    log = {"user": [1, 2, 3, 3], "item": ["None", "None", "Abba", "Blur"]}
    with pytest.warns(kr.KithrecWarning, match="If that means no item"):
        assert read(log).item_ids.tolist() == ["Abba", "Blur", "None"]
    assert read(log, skip_missing=True).item_ids.tolist() == ["Abba", "Blur"]


@pytest.mark.parametrize(
    ("word", "others"), [("(not set)", ["TEA", "JAM"]), ("NA", [7, 8]), ("NULL", ["sku-1", "sku-2"])]
)
def test_a_word_that_can_be_no_item_is_left_out(word, others):
    with pytest.warns(kr.KithrecWarning, match="left out"):
        assert set(read({"user": [1, 2, 3], "item": [word, *others]}).item_ids) == set(others)


def test_events_whose_order_is_not_set_are_in_no_basket():
    log = {"user": 1, "item": [5, 6, 7], "transaction_id": ["(not set)", "(not set)", "T1"]}
    assert read(log, basket="transaction_id").to_frame()["basket"].count() == 1


def export(first=0, count=60, guest=""):
    """Orders of three lines, each with its status on the first. Every third is a guest's, and every fifth is void."""
    order, line = np.divmod(np.arange(3 * first, 3 * (first + count)), 3)
    lines = {
        "order": order + 7000,
        "user": [f"c{n % 10}@x.org" if n % 3 else guest for n in order],
        "date": pd.to_datetime(order, unit="D"),
        "status": np.where(line > 0, "", np.where(order % 5, "paid", "void")),
        "item": texts("P-{}", (order * 4 + line) % 23),
    }
    return pd.DataFrame(lines)


EXPORTS = [
    "Order number,Contact email,Date created,Payment status,SKU",
    "market-order-id,buyer-email,purchase-date,order-status,sku",
    "Order #,Customer Email,Purchase Date,Status,Product SKU",
    "Order ID,Email,Created at,Financial Status,Lineitem name",
    "ReceiptNo,MemberID,Date,State,Barcode",
    "Invoice ID,Client,Invoice Date,Invoice Status,Item Code",
]


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize("header", EXPORTS)
def test_an_export_gives_its_paid_orders_whole(cli, header, shuffled):
    lines = export().set_axis(names := header.split(","), axis=1)
    (lines.iloc[:, ::-1].sample(frac=1, random_state=0) if shuffled else lines).to_csv("log.csv", index=False)
    assert run(["fit", "log.csv", "--where", f"{names[3]}==paid", "--model", "trending", "-o", "m.kith"]) == 0
    state = state_of(kr.load("m.kith"))
    assert np.unique(state.histories.log.baskets, return_counts=True)[1].tolist() == [3] * 48
    assert (len(state.users.guests), len(state.items)) == (16, 23)


def test_a_model_remembers_that_a_rare_field_is_the_orders(cli):
    for name, lines in ("log.csv", export()), ("new.csv", export(100, 2).replace("c0@x.org", "new@x.org")):
        lines.assign(storno=np.where(lines["status"] == "void", "x", "")).to_csv(name, index=False)
    assert "--order-fields" in cli("fit new.csv --where storno!=x -o m.kith", 2).err
    cli("fit log.csv --where storno!=x --model popularity -o m.kith")
    cli("update m.kith new.csv -o m.kith")
    assert "new@x.org" not in kr.load("m.kith").user_ids_


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("are_numbers", [False, True])
def test_guests_stay_guests_through_split_fit_and_evaluate(cli, suffix, are_numbers):
    lines = export(guest="guest")
    if are_numbers:
        lines["user"] = lines["user"].str.extract(r"(\d)")[0].astype(float).add(500).fillna(0).astype(int)
    lines.to_csv("log.csv", index=False)
    cli(f"split log.csv --train train.{suffix} --test test.{suffix}")
    cli(f"fit train.{suffix} --model trending -o m.kith")
    assert set(kr.load("m.kith").user_ids_) == set(lines["user"]) - {"guest", 0}
    assert "7 users scored" in cli(f"evaluate m.kith test.{suffix} --no-exclude-seen").err


def test_overlapping_exports_bring_each_guests_order_once(cli):
    export().to_csv("log.csv", index=False)
    export(50, 20).to_csv("new.csv", index=False)
    cli("fit log.csv --model trending -o m.kith")
    for _ in range(2):
        cli("update m.kith new.csv -o m.kith")
    cli("update m.kith --remove-user c1@x.org -o m.kith")
    assert "9 users, 24 guest orders" in cli("info m.kith").out
    assert len(state_of(kr.load("m.kith")).histories.log) == 3 * 70 - (export(0, 70)["user"] == "c1@x.org").sum()


def test_guests_neither_cause_a_collapse_nor_hide_one():
    def census(lines):
        return Census.of_state(state_of(kr.Popularity().fit(read(lines))))

    assert not shortfalls(old := census(export()), census(export(300)))
    lost = export().assign(user=["c1@x.org"] * 3 + [""] * 177)
    assert shortfalls(old, census(lost)) == {"users": "1 user in place of 10"}


def test_a_shop_with_only_guests_has_baskets(cli):
    export().assign(user="").to_csv("log.csv", index=False)
    assert '--basket "order"' in cli("fit log.csv --model popularity -o m.kith").err
    assert len(kr.load("m.kith").bought_with("P-1"))


@pytest.mark.parametrize("status", ["Zahlung", "Status"])
def test_a_first_lines_field_with_no_plain_key_asks_for_one(status):
    lines = export(guest="g@x.org").rename(columns={"order": "Beleg", "status": status}).iloc[:, ::-1]
    where = [(status, "==", "paid")]
    with pytest.raises(kr.InputError, match=r"first line alone.*basket="):
        read(lines, where=where)
    assert len(read(lines, where=where, basket="Beleg").to_frame()) == 144


@pytest.mark.parametrize("scales", [(1, 10**6), (1000, 10**6), (1, 1000, 10**6), (10**6,)])
def test_times_in_any_units_meet_a_date_and_split_in_order(cli, scales):
    read({"user": ROWS % 30, "item": ITEMS, "ts": TIMES * np.resize(scales, 300)})
    cli("split log.csv --where ts>=2023-11-20")
    train, test = (pd.read_csv(name)["time"] for name in ("train.csv", "test.csv"))
    assert train.max() < test.min()
    assert len(train) + len(test) == (pd.Timestamp("2023-11-20").timestamp() <= TIMES).sum()


def test_an_update_in_microseconds_takes_its_place_among_seconds(cli):
    read({"user": USERS, "item": ITEMS, "ts": TIMES})
    cli("fit log.csv --model trending -o m.kith")
    read({"user": [1], "item": [99], "ts": [(TIMES[0] - 60) * 10**6]})
    cli("update m.kith log.csv -o m.kith")
    times = state_of(kr.load("m.kith")).histories.log.times
    assert (times.min(), times.max()) == (TIMES[0] - 60, TIMES[-1])


@pytest.mark.parametrize("form", ["%Y-%M-%d %H:%m", "%Y-%m-%d %H:%m", "yyyy-MM-dd HH:mm"])
def test_a_format_that_cannot_be_meant_is_refused(form):
    with pytest.raises(kr.InputError, match="format"):
        read({"user": 1, "item": [5, 6], "at": ["2024-03-01 10:05", "2024-04-02 09:07"]}, time="at", date_format=form)


def test_what_split_wrote_needs_no_flag_for_repeats(cli):
    whole = read({"user": USERS, "item": ROWS % 7})
    cli("split log.csv")
    parts = kr.Interactions.read(["train.csv", "test.csv"])
    assert (parts.matrix != whole.matrix).nnz == 0


def test_what_split_wrote_needs_no_flag_for_visits_that_each_user_numbers(cli):
    read({"user": USERS, "item": ITEMS, "session_id": ROWS % 10 // 3})
    cli("split log.csv")
    assert '--basket "basket"' in cli("fit train.csv --model popularity -o m.kith").err


def test_evaluate_knows_that_the_models_user_zero_is_real(cli):
    read({"user": USERS, "item": ITEMS})
    cli("fit log.csv --model popularity -o m.kith")
    pd.DataFrame({"user": [0] * 25 + list(range(1, 12)), "item": range(36)}).to_csv("new.csv", index=False)
    assert "12 users scored" in cli("evaluate m.kith new.csv --no-exclude-seen").err
