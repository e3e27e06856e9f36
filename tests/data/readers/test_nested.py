"""Dotted names, which reach into records and lists of records, by every route."""

import json

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import parquet

import kithrec as kr
from tests.support import refused, triples

read = kr.Interactions.read

LONG = 9_007_199_254_740_993_001


def order(buyer, channel, *lines, coupons=()):
    return {
        "at": 1_700_000_000,
        "buyer": {"id": buyer, "via": {"channel": channel}},
        "lines": [{"sku": sku, "units": units} for sku, units in lines],
        "coupons": [{"code": code} for code in coupons],
    }


ORDERS = [
    order(LONG, "web", ("007", 2), ("7", 1), coupons=["a", "b"]),
    order(5, "app"),
    order(5, "web", ("7", 3)),
    order(6, "app", ("71.10", 4), ("007", 5), ("71.1", 6)),
]
NAMES = {"user": "buyer.id", "item": "lines.sku", "value": "lines.units"}
EXPECTED = {(LONG, "007"): 2, (LONG, "7"): 1, (5, "7"): 3, (6, "71.10"): 4, (6, "007"): 5, (6, "71.1"): 6}


def as_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def as_texts(records):
    return pd.DataFrame(records).map(json.dumps)


@pytest.fixture(params=["jsonl", "json", "parquet", "csv", "texts", "pandas", "arrow", "polars", "duckdb"])
def source(request, write, tmp_path):
    """Return the records as a file or a frame."""

    def as_parquet(records):
        parquet.write_table(pa.Table.from_pylist(records), tmp_path / "log.parquet")
        return tmp_path / "log.parquet"

    return {
        "jsonl": lambda records: write(as_lines(records), "log.jsonl"),
        "json": lambda records: write(json.dumps(records, indent=1), "log.json"),
        "parquet": as_parquet,
        "csv": lambda records: write(as_texts(records).to_csv(), "log.csv"),
        "texts": as_texts,
        "pandas": pd.DataFrame,
        "arrow": lambda records: pa.Table.from_pylist(records).to_reader(),
        "polars": pl.DataFrame,
        "duckdb": lambda records: duckdb.connect().from_arrow(pa.Table.from_pylist(records)),
    }[request.param]


def events(given, **options):
    return (read if hasattr(given, "suffix") else kr.Interactions.from_frame)(given, **options)


def test_the_fields_of_a_list_stay_paired(source, notes):
    assert triples(events(source(ORDERS), **NAMES, time="at")) == EXPECTED
    assert 'Left out 1 record with nothing in "lines.sku"' in notes.text
    where = [("buyer.via.channel", "==", "web"), ("lines.units", ">", 1)]
    assert triples(events(source(ORDERS), **NAMES, where=where)) == {(LONG, "007"): 2, (5, "7"): 3}


def test_another_list_is_refused_unless_it_has_one_record(source):
    with refused('"coupons.code" in a list of several.*basket='):
        events(source(ORDERS), **NAMES, basket="coupons.code")
    orders = [*ORDERS[1:], order(8, "web", ("a", 1), ("b", 2), coupons=["x"])]
    assert triples(events(source(orders), **NAMES, where=[("coupons.code", "==", "x")])) == {(8, "a"): 1, (8, "b"): 2}


def test_errors_give_the_names_and_the_row(source):
    with refused('no column "lines.id".*lines.sku'):
        events(source(ORDERS), user="buyer.id", item="lines.id")
    with refused("(lists or records|a list or a record).*item=.*lines\\."):
        events(source(ORDERS), user="buyer.id", item="lines")
    with refused('no item ID in column "lines.sku", data row 5'):
        events(source([*ORDERS, order(8, "web", ("a", 1), (None, 1))]), **NAMES)


def test_an_update_has_the_same_names(source):
    model = kr.Popularity().fit(events(source(ORDERS), **NAMES, where=[("buyer.via.channel", "==", "web")]))
    model.update(source([order(8, "web", ("a", 1), ("7", 1)), order(9, "app", ("b", 1))]))
    assert (set(model.user_ids_), set(model.item_ids_)) == ({LONG, 5, 8}, {"007", "7", "a"})


def test_a_column_whose_name_has_a_dot_wins(source):
    records = [{"u": 1, "p": {"id": 5, "a.b/c": 7}, "p.id": 6}]
    assert triples(events(source(records), user="u", item="p.id")) == {(1, 6): 1}
    assert triples(events(source(records), user="u", item="p.a.b/c")) == {(1, 7): 1}


def test_a_list_within_a_list(source):
    assert triples(events(source([{"orders": ORDERS}]), **{k: f"orders.{v}" for k, v in NAMES.items()})) == EXPECTED


def test_a_catalogue_has_its_fields_as_features(source, write):
    products = [
        {"name": "tea", "maker": {"land": "IN"}, "sizes": [{"sku": "a", "stock": 0}, {"sku": "b", "stock": 2}]},
        {"name": "jam", "maker": {"land": "FR"}, "sizes": [{"sku": "c", "stock": 4}]},
    ]
    log = write("user,item\n1,a\n1,b\n2,c\n")
    model = kr.Popularity().fit(read(log, item_features=source(products), item_feature_id="sizes.sku"))
    where = [("maker.land", "==", "IN"), ("sizes.stock", ">", 0)]
    assert model.recommend(2, where=where)["item"].tolist() == ["b"]


def test_numbers_keep_their_text_as_ids(write):
    text = '{"u": 1234567890.1709251201, "p": [{"id": 1.10}, {"id":1.1}], "note": "{\\"u\\": 1.50}"}\n'
    data = read(write(text + text.replace("201", "202"), "log.jsonl"), user="u", item="p.id")
    assert data.user_ids.tolist() == ["1234567890.1709251201", "1234567890.1709251202"]
    assert data.item_ids.tolist() == ["1.1", "1.10"]


def test_rows_may_differ_in_shape(write):
    records = [
        {"u": 1, "U": 9, "p": {"id": 5}},
        {"u": 2, "p": []},
        {"u": 3, "p": [{"id": 6}, {"id": 7}]},
        {"u": 4, "p": json.dumps({"id": 8})},
        {"u": 5},
    ]
    for given in (write(as_lines(records), "log.jsonl"), pd.DataFrame(records)):
        assert set(triples(events(given, user="u", item="p.id"))) == {(1, 5), (3, 6), (3, 7), (4, 8)}


def test_a_list_of_ids_gives_a_row_each_once_named(write):
    records = [{"who": 1, "what": [5, 6]}, {"who": 2, "what": []}]
    for given in (write(as_lines(records), "log.jsonl"), pd.DataFrame(records)):
        assert set(triples(events(given, user="who", item="what"))) == {(1, 5), (1, 6)}


def test_fields_are_guessed_by_name_and_never_by_place(write):
    records = [{"type": "view", "user": {"id": n}, "product": {"id": 10 + n, "price": 3}} for n in range(2)]
    assert set(triples(read(write(as_lines(records), "log.jsonl")))) == {(0, 10), (1, 11)}
    orders = as_lines([{"customer": {"id": 1}, "line_items": [{"sku": "a"}, {"sku": "b"}]}])
    assert set(triples(read(write(orders, "orders.jsonl")))) == {(1, "a"), (1, "b")}
    with refused("user=|item="):
        read(write(pd.DataFrame({"user": [1, 2], "item": [3, 4]}).to_json(), "columns.json"))


def test_a_key_may_first_appear_on_any_row(write):
    records = [*({"u": n, "p": {}} for n in range(30_000)), {"u": 1, "p": {"id": 5}, "via": "app"}]
    for given in (write(as_lines(records), "log.jsonl"), pd.DataFrame(records)):
        assert triples(events(given, user="u", item="p.id", where=[("via", "==", "app")])) == {(1, 5): 1}


def test_a_key_may_be_in_only_some_files(write, tmp_path):
    write(as_lines([{"u": 1, "page": "/"}]), "log/1.json")
    write(as_lines([{"u": 2, "p": {"id": 5}}]), "log/2.json")
    write(as_lines([{"u": 3, "p": {"id": 6}, "via": "app"}]), "log/3.json")
    write(as_lines([{"u": 4, "p": {"id": 7}}]), "log/4.json")
    assert triples(read(tmp_path / "log", user="u", item="p.id", where=[("via", "==", "app")])) == {(3, 6): 1}
    with refused('no column "p.sku"'):
        read(tmp_path / "log", user="u", item="p.sku")
    write(as_lines([{"name": "tea"}]), "log/5.json")
    with refused('5.json has no column "u"'):
        read(tmp_path / "log", user="u", item="p.id")


def test_the_items_of_one_event_share_its_id(write):
    orders = [record | {"id": n} for n, record in enumerate(ORDERS)]
    assert triples(read(write(as_lines(orders * 2), "log.jsonl"), **NAMES, event_id="id")) == EXPECTED


@pytest.mark.parametrize("kind", ["csv", "headless.csv", "json", "parquet"])
@pytest.mark.parametrize("path", ["log", "log/*/*/*", "file://{}/log"])
def test_a_partitions_folder_is_a_column(write, tmp_path, kind, path):
    for user, folders in enumerate(
        ["shop=007/day=2024-03-01 10%3A00", "shop=7/day=2024-03-02", "shop=__HIVE_DEFAULT_PARTITION__/day=2024-03-03"]
    ):
        part = pd.DataFrame({"user": [user], "item": [10 + user]})
        text = part.to_json(orient="records") if kind == "json" else part.to_csv(index=False, header=kind == "csv")
        write(part.to_parquet() if kind == "parquet" else text, f"above=1/log/{folders}/part.{kind}")
    path = path.format(tmp_path / "above=1") if "{" in path else tmp_path / "above=1" / path
    rows = read(path, user=0, item="shop", time="day", skip_missing=True).to_frame()
    assert rows["item"].tolist() == ["007", "7"]
    assert rows["time"].tolist() == [pd.Timestamp("2024-03-01 10:00"), pd.Timestamp("2024-03-02")]
    with refused('no column "above"'):
        read(path, time="above")


def test_two_days_with_the_same_rows_both_count(write, tmp_path):
    for day in (1, 2):
        write("user,item\n1,5\n", f"log/day=2024-03-0{day}/part.csv")
    assert triples(read(tmp_path / "log", time="day")) == {(1, 5): 2}


def test_a_catalogues_update_keeps_a_key_that_one_of_its_files_lacks(write, tmp_path):
    products = write("id,price,stock\n5,1,2\n6,3,4\n", "products.csv")
    model = kr.Popularity().fit(read(write("user,item\n1,5\n2,6\n"), item_features=products))
    write(as_lines([{"id": 5, "price": 7}]), "changes/1.json")
    write(as_lines([{"id": 6, "stock": 8}]), "changes/2.json")
    assert model.update(item_features=tmp_path / "changes").item_features_.to_numpy().tolist() == [[7, 2], [3, 8]]


def test_a_late_list_is_no_id(write):
    with refused('a list or a record, "\\[3, ?4\\]", as the item'):
        read(write(as_lines([{"user": 1, "item": 2}] * 11_000 + [{"user": 1, "item": [3, 4]}]), "log.jsonl"))
