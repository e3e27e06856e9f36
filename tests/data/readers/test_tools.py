"""Events as analytics tools, warehouses and shops' APIs export them."""

import gzip
import json
from decimal import Decimal

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import parquet

import kithrec as kr
from tests.support import refused, triples

read = kr.Interactions.read

MARCH = 1_709_251_200
BASKETS = {"u1": ["TEA", "JAM"], "u2": ["JAM"], "u3": ["OAT", "TEA"]}
PAIRS = [(user, item) for user, items in BASKETS.items() for item in items]
EXPECTED = dict.fromkeys(PAIRS, 1)


def as_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


@pytest.fixture(params=["jsonl", "parquet", "pandas", "arrow in pandas", "polars"])
def events(request, write, tmp_path):
    """Read records from a file or a frame."""

    def events(records, **options):
        if request.param == "jsonl":
            return read(write(as_lines(records), "log.jsonl"), **options)
        table = pa.Table.from_struct_array(pa.array(records))
        if request.param == "parquet":
            parquet.write_table(table, tmp_path / "log.parquet")
            return read(tmp_path / "log.parquet", **options)
        if request.param == "polars":
            return kr.Interactions.from_frame(pl.from_arrow(table), **options)
        types = None if request.param == "pandas" else pd.ArrowDtype
        return kr.Interactions.from_frame(table.to_pandas(types_mapper=types), **options)

    return events


def ga4(name, user, items=(), **parameters):
    values = [
        {"key": key, "value": {"string_value": None, "int_value": None} | {kind: value}}
        for key, value in parameters.items()
        for kind in ["string_value" if isinstance(value, str) else "int_value"]
    ]
    return {
        "event_date": "20240301",
        "event_timestamp": str(MARCH * 10**6 + 5),
        "event_name": name,
        "event_params": values,
        "user_id": None,
        "user_pseudo_id": user,
        "ecommerce": {"transaction_id": f"T-{user}" if items else None},
        "items": [{"item_id": item, "item_name": item.lower(), "price": 2.5, "quantity": 1} for item in items],
    }


GA4 = [ga4("page_view", "u1", page="/", session=7), *(ga4("purchase", *one, session=7) for one in BASKETS.items())]


def test_ga4_items_with_microseconds_as_text(events):
    data = events(GA4, user="user_pseudo_id", item="items.item_id", value="items.quantity", time="event_timestamp")
    assert triples(data) == EXPECTED
    assert set(data.to_frame()["time"]) == {MARCH * 10**6 + 5}


def test_ga4_with_no_column_named(events):
    assert triples(events(GA4)) == EXPECTED


def test_ga4_parameters_are_chosen_by_their_key(events):
    records = [GA4[0], *(ga4("view", user, session=7, sku=item) for user, item in PAIRS)]
    where = [("event_params.key", "==", "sku")]
    data = events(records, user="user_pseudo_id", item="event_params.value.string_value", where=where)
    assert triples(data) == EXPECTED


def test_whole_numbers_in_records_stay_whole_beside_nulls(events):
    records = [{"u": 1, "p": {"id": 5}}, {"u": 2, "p": {"id": None}}, {"u": 3, "p": {"id": 6}}]
    assert triples(events(records, user="u", item="p.id")) == {(1, 5): 1, (3, 6): 1}


def test_segment_tracks_with_one_product_or_several(events):
    viewed = {"event": "Product Viewed", "userId": "u9", "properties": {"product_id": "FIG"}}
    orders = [
        {"event": "Order Completed", "userId": user, "properties": {"products": [{"product_id": i} for i in items]}}
        for user, items in BASKETS.items()
    ]
    records = [{"event": None, "userId": None, "properties": None}, viewed, *orders]
    assert triples(events(records, user="userId", item="properties.products.product_id")) == EXPECTED
    assert triples(events(records, user="userId", item="properties.product_id")) == {("u9", "FIG"): 1}


def test_mixpanel_keeps_everything_in_properties(events):
    records = [
        {
            "event": "Buy",
            "properties": {"time": MARCH, "distinct_id": user, "$insert_id": user + item, "Product ID": item},
        }
        for user, item in PAIRS
    ]
    assert triples(events(records)) == EXPECTED
    assert triples(events(records * 2, time="properties.time", event_id="properties.$insert_id")) == EXPECTED


def test_amplitude_writes_a_file_an_hour_and_lists_of_ids(write, tmp_path):
    for hour, (user, items) in enumerate([("u0", None), *BASKETS.items()]):
        properties = {"Product IDs": items} if items else {}
        record = {"user_id": user, "event_time": f"2024-03-01 0{hour}:00:00.123000", "event_properties": properties}
        write(gzip.compress(as_lines([record]).encode()), f"187/187_2024-03-01_{hour}#12.json.gz")
    data = read(tmp_path / "187", user="user_id", item="event_properties.Product IDs", time="event_time")
    assert triples(data) == EXPECTED


def test_snowplow_has_unquoted_json_between_tabs(write):
    def contexts(item):
        return json.dumps({"schema": "iglu:c/1-0-0", "data": [{"schema": "iglu:p/1-0-0", "data": {"sku": item}}]})

    rows = "".join(f"web\t{user}\t\t{contexts(item)}\n" for user, item in PAIRS)
    path = write("app_id\tdomain_userid\tuser_id\tcontexts\n" + rows, "events.tsv")
    assert triples(read(path, user="domain_userid", item="contexts.data.data.sku")) == EXPECTED


ORDERS = [
    {"id": n, "customer": {"id": user}, "status": "paid", "line_items": [{"id": 9, "sku": item} for item in items]}
    for n, (user, items) in enumerate(BASKETS.items())
]


@pytest.mark.parametrize("indent", [None, 2])
def test_an_api_wraps_its_orders(write, indent):
    path = write(json.dumps({"count": 3, "orders": ORDERS}, indent=indent), "orders.json")
    assert (
        triples(read(path)) == triples(read(path, user="orders.customer.id", item="orders.line_items.sku")) == EXPECTED
    )


def test_an_apis_last_page_has_no_orders(write, tmp_path):
    for page, orders in enumerate([ORDERS[:1], ORDERS[1:], []]):
        write(json.dumps({"orders": orders}), f"pages/{page}.json")
    assert triples(read(tmp_path / "pages", user="orders.customer.id", item="orders.line_items.sku")) == EXPECTED


def test_athena_gives_its_parts_no_suffix(write, tmp_path):
    for day, (user, items) in enumerate(BASKETS.items(), 1):
        write(pd.DataFrame({"user": user, "item": items}).to_parquet(), f"t/dt=2024-03-0{day}/2024_0001_ab_{day}")
        write("", f"t/dt=2024-03-0{day}_$folder$")
    with refused("format="):
        read(tmp_path / "t")
    data = read(tmp_path / "t", format="parquet", where=[("dt", ">=", "2024-03-02")])
    assert set(triples(data)) == set(PAIRS[2:])


@pytest.mark.parametrize("cell", ["[{{sku={}, qty=1}}]", "{{sku={}, qty=1}}", "[{}, FIG]", "{{{},FIG}}"])
def test_records_and_arrays_as_athena_and_postgresql_print_them_are_no_ids(write, cell):
    path = write("user,item\n" + "".join(f'{user},"{cell.format(item)}"\n' for user, item in PAIRS))
    with refused("a list or a record"):
        read(path)


def test_a_warehouses_numbers_are_decimals(write, tmp_path):
    table = pa.table(
        {
            "user": pa.array([Decimal(1), Decimal(2)], pa.decimal128(38, 9)),
            "item": pa.array([Decimal(10**17 + 1), Decimal(7)], pa.decimal128(38, 9)),
            "amount": pa.array([Decimal("1.5"), Decimal(2)], pa.decimal128(38, 9)),
        }
    )
    parquet.write_table(table, tmp_path / "log.parquet")
    for data in read(tmp_path / "log.parquet", value="amount"), kr.Interactions.from_frame(table, value="amount"):
        assert triples(data) == {(1, 10**17 + 1): 1.5, (2, 7): 2}


def test_a_map_of_properties(tmp_path):
    maps = pa.array([[("page", "/"), ("sku", item)] for _, item in PAIRS], pa.map_(pa.string(), pa.string()))
    table = pa.table({"user": [user for user, _ in PAIRS], "p": maps})
    parquet.write_table(table, tmp_path / "log.parquet")
    assert triples(read(tmp_path / "log.parquet", item="p.sku")) == EXPECTED
    for frame in table, table.to_pandas():
        assert triples(kr.Interactions.from_frame(frame, item="p.sku")) == EXPECTED


def test_times_within_records(events):
    moment = pd.Timestamp("2024-03-01 10:00")
    records = [{"u": 1, "p": {"id": 5, "at": str(moment), "paid": True}}, {"u": 2, "p": {"id": 6, "paid": False}}]
    data = events(records, user="u", item="p.id", time="p.at", where=[("p.paid", "==", True)])
    assert data.to_frame()["time"].tolist() == [moment]


def test_mongodb_wraps_its_keys_and_dates(events):
    records = [{"user": {"$oid": user}, "item": item, "at": {"$date": "2024-03-01T10:00:00Z"}} for user, item in PAIRS]
    assert triples(events(records, user="user.$oid", item="item", time="at.$date")) == EXPECTED


def test_a_list_of_ids_as_json_text_in_a_cell(write):
    table = pd.DataFrame({"user": list(BASKETS), "skus": map(json.dumps, BASKETS.values())})
    assert triples(kr.Interactions.from_frame(table, user="user", item="skus")) == EXPECTED
    assert triples(read(write(table.to_csv(index=False)), user="user", item="skus")) == EXPECTED


def test_a_decimal_id_keeps_its_text_on_any_row(write):
    text = '{"user": 1, "item": 5}\n' * 12_000 + '{"user": 1, "item": 7.10}\n{"user": 1, "item": 7.1}\n'
    assert read(write(text, "log.jsonl")).item_ids.tolist() == ["5", "7.1", "7.10"]


def test_a_catalogue_may_have_many_records(write):
    products = [{"id": n} | {f"r{j}": {"size": n + j} for j in range(40)} for n in range(2)]
    data = read(write("user,item\n1,0\n2,1\n"), item_features=write(as_lines(products), "products.jsonl"))
    assert data.item_features["r39.size"].tolist() == [39, 40]


@pytest.mark.parametrize(
    ("ids", "kind"),
    [
        ([Decimal(10**20 + 1), Decimal(10**20 + 2)], pa.decimal128(38, 0)),
        ([Decimal(1), Decimal(2)], pa.decimal128(9, 2)),
        ([2**64 - 1, 2**64 - 2], pa.uint64()),
        ([5.0, 6.0], pa.float64()),
        ([b"\xfe\x01", b"a"], pa.binary()),
    ],
)
def test_an_id_in_a_record_is_the_same_as_in_a_column(tmp_path, ids, kind):
    column = pa.array(ids, kind)
    table = pa.table({"user": [1, 2], "flat": column, "p": pa.StructArray.from_arrays([column], ["id"])})
    parquet.write_table(table, path := tmp_path / "log.parquet")
    assert triples(read(path, item="p.id")) == triples(read(path, item="flat"))
    assert triples(read(path, item="flat")) == triples(kr.Interactions.from_frame(table, item="p.id"))


def test_firehose_puts_no_line_ends_between_records(write):
    text = "".join(json.dumps({"user": user, "item": item}) for user, item in PAIRS)
    assert triples(read(write(text, "log.json"))) == EXPECTED


def test_a_partitions_number_meets_a_condition_without_its_zero(write, tmp_path):
    for month, (user, items) in enumerate(BASKETS.items(), 8):
        write(as_lines({"user": user, "item": item} for item in items), f"t/year=2024/month={month:02}/0.json")
    assert set(triples(read(tmp_path / "t", where=[("month", ">=", 9)]))) == set(PAIRS[2:])
    assert set(triples(read(tmp_path / "t", where=[("month", "==", 8)]))) == set(PAIRS[:2])


def test_an_update_may_have_page_views_alone(events, write):
    model = kr.Popularity().fit(events(GA4, user="user_pseudo_id", item="items.item_id"))
    assert list(model.update(write(as_lines(GA4[:1]), "today.jsonl")).user_ids_) == list(BASKETS)


@pytest.mark.parametrize(
    "text",
    [
        "Mar 1, 2024, 1:05:00\u202fPM",
        "2024-03-01 05:05:00.000 -0800",
        "2024-03-01 13:05:00.000 Z",
        "2024-03-01T13:05:00.000+0000",
        "2024-03-01 13:05:00.000000 UTC",
        "Fri Mar 01 2024 14:05:00 GMT+0100",
        "01-MAR-2024 13:05:00",
        "2024-03-01 13:05:00.0000000 +00:00",
        "Mar  1 2024  1:05PM",
    ],
)
def test_times_as_warehouses_print_them(write, text):
    data = read(write(f'user,item,at\n1,2,"{text}"\n'), time="at")
    assert data.to_frame()["time"].tolist() == [pd.Timestamp("2024-03-01 13:05")]
