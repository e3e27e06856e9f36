import datetime
import json
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import kithrec as kr
from tests.support import interactions, refused, triples

EVENTS = {"user": [1, 1, 2, 2, 3], "item": [1, 2, 2, 3, 1]}
CLEAN = "id,brand,price\n1,a,1.5\n2,b,2\n3,a,30\n"
EXPECTED = {"brand": ("category", ["a", "b", "a"]), "price": ("number", [1.5, 2, 30])}


def columns(table):
    def plain(cell):
        return list(cell) if isinstance(cell, list | np.ndarray) else None if pd.isna(cell) else cell

    return {name: (kind, list(map(plain, table[name]))) for name, kind in table.attrs["kinds"].items()}


def read(features, events=EVENTS, **options):
    return columns(kr.Interactions.from_frame(events, item_features=features, **options).item_features)


@pytest.fixture
def read_csv(write):
    def read_csv(contents, **options):
        events = write(pd.DataFrame(EVENTS).to_csv(index=False))
        return columns(kr.Interactions.read(events, item_features=write(contents, "c.csv"), **options).item_features)

    return read_csv


@pytest.mark.parametrize(
    ("contents", "options"),
    [
        (CLEAN, {}),
        ("\ufeffid;brand;price\r\n1;a;1,5\r\n2;b;2\r\n3;a;30\r\n", {"feature_decimal": ","}),
        (CLEAN, {"feature_decimal": ","}),
        ("id\tbrand\tprice\n3.0\t a \t30\n\n2.0\tb\t2\n1.0\ta\t1.50\n", {}),
        (",brand,price\n1,a,1.5\n2,b,2\n3,a,30\n", {}),
        (",id,brand,price\n0,1,a,1.5\n1,2,b,2\n2,3,a,30\n", {"item_feature_id": "id"}),
        (",id,brand,price\n0,1,a,1.5\n1,2,b,2\n2,3,a,30\n", {}),
        (",ref,brand,price\n0,1,a,1.5\n1,2,b,2\n2,3,a,30\n", {}),
        ("brand,price,sku\na,1.5,1\nb,2,2\na,30,3\n", {}),
        ("id,brand,price\n001,a,1.5\n'002,b,2\n003,a,30\n", {}),
        (CLEAN + "Total,3 items,33.5\n", {}),
        ("Stock,,\n" + CLEAN, {"feature_skip_rows": 1}),
        ("id,brand,price,\n1,a,1.5,\n2,b,2,\n3,a,30,\n", {}),
        ("id,brand,price\n1,a,1.5\nid,brand,price\n2,b,2\n3,a,30\n", {}),
        ("id,brand,price\n,,per kg\n1,a,\uff11\uff0e\uff15\n2,b,2\n3,a,30\n", {}),
        ("id,brand,price\n1,a,$1.50\n2,b,$2.00\n3,a,$30.00\n", {}),
        ("id;brand;price\n1;a;1,50 €\n2;b;2 €\n3;a;30 €\n", {"feature_decimal": ","}),
        (CLEAN + "1,c,\n1,a,1.5\n,z,9\n", {}),
    ],
)
def test_files_as_people_save_them(read_csv, contents, options):
    assert read_csv(contents, **options) == EXPECTED


@pytest.mark.parametrize(
    ("prices", "decimal"),
    [
        (["£1,249.50", "£4.25", "-£2,000,000"], "."),
        (["1.249,50 €", "4,25 €", "-2.000.000 €"], ","),
        (["1\u00a0249,5", "4,25", "-2 000 000"], ","),
        (["CHF 1'249.50", "4.25", "(CHF 2'000'000)"], None),
        (["US$ 1,249.5", "US$4.25", "\u2212US$20,00,000"], None),
        (["1 249,50 zł", "4,25 zł", "-2.000.000,- zł"], None),
    ],
)
def test_marks_of_thousands_are_read_where_a_fraction_shows_which_they_are(prices, decimal):
    found = read({"id": [1, 2, 3], "price": prices}, feature_decimal=decimal)
    assert found == {"price": ("number", [1249.5, 4.25, -2e6])}


@pytest.mark.parametrize(
    ("contents", "options", "message"),
    [
        ("id;price\n1;1,5\n2;2\n", {}, '"1,5" in column "price", data row 1.*feature_decimal=","'),
        ("id;price\n1;1.030\n2;2\n", {"decimal": ","}, '"1.030".*feature_decimal="."'),
        ("id;price\n1;1.030 €\n2;2 €\n", {}, "marks thousands"),
        ("id;price\n1;1,030\n2;2.500\n", {}, "marks thousands"),
        ("id;price\n1;£1,249.00\n2;£4.99\n", {"feature_decimal": ","}, 'feature_decimal="."'),
        ("id;price\n1;1.249,00\n2;4,99\n", {}, 'feature_decimal=","'),
        ("Stock,,\n" + CLEAN, {}, "feature_skip_rows=1"),
        ("Stock,2024,\n" + CLEAN, {}, "feature_skip_rows=1"),
        ("1,a\n2,b\n", {}, "feature_header=False"),
        ("id,brand\nA1,a\nA2,b\n", {}, 'matches none of the items.*"A1"'),
        (
            "id,sku,brand\n1,3,a\n2,1,b\n9,2,a\n",
            {},
            '2 of the items in its column "id", and 3 in "sku"',
        ),
        ("id,brand\n", {}, "is empty"),
        ('id,v\n1,"[0.5, 1]"\n2,[0.5]\n', {}, "data row 2, which is not 2 numbers long"),
        (CLEAN, {"item_feature_kinds": {"brand": "number"}}, '"a" in column "brand"'),
        (CLEAN, {"item_feature_kinds": {"colour": "text"}}, 'names "colour"'),
        (CLEAN, {"item_feature_kinds": {"brand": "word"}}, 'kind of "brand"'),
    ],
)
def test_the_cause_is_named(read_csv, contents, options, message):
    with refused(message):
        read_csv(contents, **options)


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ("id,price\n1,1.5\n2,call\n3,3.25\n", '"call".*not taken for numbers'),
        ("id,price\n1,1.5\n2,inf\n3,3.25\n", '"inf".*not taken for numbers'),
        ("id,price\n1,$1.5\n2,call\n3,$3.25\n", '"call".*taken as a gap'),
        ("id,added\n1,01/02/2024\n2,02/03/2024\n", "not taken for dates"),
        (CLEAN + "Gift,,33.5\n", 'now taken as text, since .* has "Gift"'),
        ("9,a\n1,b\n2,a\n", "was taken as a header"),
    ],
)
def test_doubts_are_warned_of(read_csv, contents, message):
    with pytest.warns(UserWarning, match=message):
        read_csv(contents)


@pytest.mark.parametrize(
    ("cells", "kind", "expected"),
    [
        (["1.5", "NA", "-"], "number", [1.5, None, None]),
        (["1.5", "#DIV/0!", "#NAME?"], "number", [1.5, None, None]),
        (["10%", "-5%", ""], "number", [10, -5, None]),
        (["$1", "€2", "$3"], "category", ["$1", "€2", "$3"]),
        (["007", "010", "11"], "category", ["007", "010", "11"]),
        (["NA", "NULL", "\\N"], "category", ["NA", None, None]),
        (["TRUE", "False", "true"], "category", ["true", "false", "true"]),
        (["2024-01-20", "N/A", "2024-01-02T11:00:00+01:00"], "date", ["2024-01-20", None, "2024-01-02 10:00:00"]),
        (["13/01/2024", "02/03/2024", ""], "date", ["2024-01-13", "2024-03-02", None]),
        (["15 Jan 2024", "2 Mar 2024", ""], "date", ["2024-01-15", "2024-03-02", None]),
        (["b|a", "b", ""], "tags", [["a", "b"], ["b"], []]),
        (["['a', \"b's\"]", "[]", '["caf\\u00e9"]'], "tags", [["a", "b's"], [], ["café"]]),
        (['["a","b"]', "c", ""], "tags", [["a", "b"], ["c"], []]),
        (["[['a', 'b'], ['c']]", "", ""], "tags", [["a", "b", "c"], [], []]),
        (['{"n": 1, "c": "red", "x": null}', "{'n': None}", ""], "tags", [["c=red", "n=1"], [], []]),
        (["[0.5, 1]", "[1.  2.5]", ""], "vector", [[0.5, 1], [1, 2.5], None]),
        (["[New] Tea [big]", "Oat biscuits", "Jam"], "text", ["[New] Tea [big]", "Oat biscuits", "Jam"]),
    ],
)
def test_kinds_of_texts(cells, kind, expected):
    assert read({"id": [1, 2, 3], "x": cells})["x"] == (kind, expected)


TYPED = {
    "list": ([["b", "a", None], [], None], "tags", [["a", "b"], [], []]),
    "keys": ([[1, 2], [3, None], None], "tags", [["1", "2"], ["3"], []]),
    "struct": ([{"x": 1, "y": "k"}, {"x": 2, "y": None}, None], "tags", [["x=1", "y=k"], ["x=2"], []]),
    "map": (pa.array([[("a", 1)], None, []], pa.map_(pa.string(), pa.int8())), "tags", [["a=1"], [], []]),
    "decimal": ([Decimal("1.50"), Decimal("20.00"), None], "number", [1.5, 20, None]),
    "single": (pa.array([19.99, None, 1], pa.float32()), "number", [19.99, None, 1]),
    "day": ([datetime.date(2024, 1, 2), None, None], "date", ["2024-01-02", None, None]),
    "moment": (
        pa.array([3600, 0, None], pa.timestamp("s", "Europe/Paris")),
        "date",
        ["1970-01-01 01:00:00", "1970-01-01", None],
    ),
    "vector": (pa.array([[0.5, 1], [1, 2], [0, 1]], pa.list_(pa.float32(), 2)), "vector", [[0.5, 1], [1, 2], [0, 1]]),
    "truth": ([True, None, False], "category", ["true", None, "false"]),
    "coded": (pa.array(["a", None, "b"]).dictionary_encode(), "category", ["a", None, "b"]),
    "long": ([2**60 + 1, None, 2**60 + 3], "category", [str(2**60 + 1), None, str(2**60 + 3)]),
}


@pytest.mark.parametrize("form", ["arrow", "parquet", "parts", "polars", "pandas on arrow"])
def test_typed_columns_read_alike_from_every_source(form, tmp_path):
    table = pa.table({"id": [1, 2, 3]} | {name: cells for name, (cells, *_) in TYPED.items()})
    pq.write_table(table, tmp_path / "c.parquet")
    (tmp_path / "parts").mkdir()
    pq.write_table(table[:1], tmp_path / "parts/0.parquet")
    pq.write_table(table[1:], tmp_path / "parts/1.parquet")
    given = {
        "arrow": table,
        "parquet": tmp_path / "c.parquet",
        "parts": tmp_path / "parts",
        "polars": pl.from_arrow(table),
        "pandas on arrow": table.to_pandas(types_mapper=pd.ArrowDtype),
    }[form]
    fields = {"struct.x": ("number", [1, 2, None]), "struct.y": ("category", ["k", None, None])}
    fields["map.a"] = "number", [1, None, None]
    assert read(given, decimal=",") == {name: (kind, cells) for name, (_, kind, cells) in TYPED.items()} | fields


def test_json_lines(write):
    rows = [{"id": 1, "t": ["a", "é"], "v": [0.5, 1], "n": 2.5}, {"id": 2, "t": [], "n": None}, {"id": 3, "v": [1, 0]}]
    assert read(write("\n".join(map(json.dumps, rows)), "c.jsonl")) == {
        "t": ("tags", [["a", "é"], [], []]),
        "v": ("vector", [[0.5, 1], None, [1, 0]]),
        "n": ("number", [2.5, None, None]),
    }


def test_a_workbook(tmp_path):
    pytest.importorskip("openpyxl")
    table = pd.DataFrame({"id": [1, 2, 3], "brand": list("aba"), "price": [1.5, 2, 30]})
    table.assign(added=pd.Timestamp("2024-03-01")).to_excel(tmp_path / "c.xlsx", index=False)
    assert read(tmp_path / "c.xlsx") == EXPECTED | {"added": ("date", ["2024-03-01"] * 3)}


def test_pandas_types_and_indexes():
    table = pd.DataFrame({"brand": pd.Categorical(list("aba")), "price": pd.array([1.5, 2, 30], "Float32")})
    table.index = [1, 2, 3]
    assert read(table.rename_axis("sku")) == EXPECTED
    with refused("seem to be in its index"):
        read(table.assign(brand=[3, 2, 1]))
    assert read(table.rename_axis("ref").reset_index().iloc[::-1]) == EXPECTED


def test_numbered_columns_and_matrices_are_vectors(write):
    vectors = np.arange(36).reshape(3, 12) / 4
    table = pd.DataFrame(vectors, pd.Index([1, 2, 3], name="id"))
    for given in (table, write(table.to_csv(), "c.csv"), {"id": [1, 2, 3], "vector": vectors}):
        assert read(given) == {"vector": ("vector", vectors.tolist())}


def test_a_file_with_no_header(read_csv):
    found = read_csv(CLEAN.partition("\n")[2], feature_header=False)
    assert list(found.values()) == list(EXPECTED.values())


def test_text_ids_stay_themselves(write):
    events = {"user": [1, 2, 3], "item": ["007", "7", "NA"]}
    assert read(write("id,b\nNA,z\n7.0,y\n007,x\n", "c.csv"), events) == {"b": ("category", ["x", "y", "z"])}


def test_gaps_repeats_and_strangers_are_counted(notes):
    features = {"id": [1, 1, 0, None], "tags": [["a"], ["b"], [], ["c"]]}
    data = kr.Interactions.from_frame(EVENTS, item_features=features)
    assert data.item_ids.tolist() == [0, 1, 2, 3]
    assert data.item_features["tags"].tolist() == [[], ["a", "b"], [], []]
    assert triples(data) == triples(kr.Interactions.from_frame(EVENTS))
    for count in ("Left out 1 row", "repeats 1 item", "(1 gap)", "1 item with events and 1 without; 2 with events"):
        assert count in notes.text


@pytest.mark.parametrize(
    "parts",
    [
        lambda data: kr.split.per_user(data, random_state=0),
        lambda data: kr.split.new_users(data, random_state=0),
        kr.split.leave_last,
        kr.split.by_time,
        lambda data: [data.filter(min_item_users=10, min_user_items=8)],
    ],
)
def test_splits_and_filters_keep_each_row_with_its_id(small, parts):
    events = small.to_frame().assign(time=np.random.default_rng(0).permutation(small.nnz))
    tables = {
        f"{noun}_features": {noun: ids, "own": ids}
        for noun, ids in (("user", small.user_ids), ("item", small.item_ids))
    }
    for part in parts(kr.Interactions.from_frame(events, time="time", **tables)):
        assert part.item_features["own"].tolist() == part.item_ids.tolist()
        assert part.user_features["own"].tolist() == part.user_ids.tolist()


RATINGS = (1, "a", 5), (1, "b", 1), (1, "c", 3), (1, "d", 0), (2, "e", 4)


def test_low_ratings_are_dislikes_and_middling_ones_are_seen():
    data = interactions(*RATINGS, dislike_below=2, min_value=4)
    assert triples(data) == {(1, "a"): 5, (1, "b"): -1, (1, "d"): -1, (2, "e"): 4}
    model = kr.Popularity().fit(data).update({"user": [3, 3], "item": ["a", "e"], "value": [1, 3]})
    assert model.recommend(1)["item"].tolist() == ["e"]
    assert set(model.recommend(1, exclude_seen=False)["item"]) == set("ace")
    assert set(model.recommend(3)["item"]) == set("bcd")
    assert set(model.recommend(3, exclude_seen=False)["item"]) == set("bcde")


def test_a_rating_at_the_threshold_is_a_like():
    assert triples(interactions((1, 1, 3.3), (1, 2, 3.2), dislike_below=3.3)) == {(1, 1): np.float32(3.3), (1, 2): -1}
    with refused("needs a value column"):
        interactions((1, 1), dislike_below=3)


@pytest.mark.parametrize("value", ["S", 5])
def test_a_lone_value_in_a_dict_is_no_column(value):
    events = {"user": [1, 2], "item": [1, 2]}
    assert kr.Interactions.from_frame(events | {"size": value}).shape == (2, 2)
    with pytest.raises(kr.InputError, match="different lengths"):
        kr.Interactions.from_frame(events, item_features={"id": [1, 2], "size": value})
