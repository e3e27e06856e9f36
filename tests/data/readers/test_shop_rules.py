"""Conditions mean what a shopkeeper means, on a catalogue, after an update, and on the rows of a log."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

import kithrec as kr
from kithrec.cli.flags.conditions import condition as parsed
from tests.support import refused

EVENTS = {"user": range(4), "item": range(4)}
MOMENTS = ["2025-06-09 23:59:59", "2025-06-10 00:00:00", "2025-06-10 18:45:00", "2025-06-11 00:00:00"]
SECONDS = [int(pd.Timestamp(moment).timestamp()) for moment in MOMENTS]

pytestmark = pytest.mark.filterwarnings("ignore:.*(taken as a gap|not taken for|meets no <)")


def fitted(cells, name="x", **options):
    catalogue = {"id": range(len(cells)), name: cells}
    return kr.Popularity().fit(kr.Interactions.from_frame(EVENTS, item_features=catalogue, **options))


def meeting(model, *condition):
    return sorted(model.recommend_for(where=[condition])["item"])


@pytest.fixture(params=["catalogue", "catalogue's file", "log", "log's file"])
def rows_where(request, write):
    def rows_where(cells, *condition):
        table = pd.DataFrame({"item": range(4), "user": range(4), "x": cells})
        given = write(table.to_csv(index=False)) if "file" in request.param else table
        if "catalogue" in request.param:
            data = kr.Interactions.from_frame(EVENTS, item_features=given)
            return meeting(kr.Popularity().fit(data), "x", *condition)
        read = kr.Interactions.read if "file" in request.param else kr.Interactions.from_frame
        return read(given, where=[("x", *condition)]).item_ids.tolist()

    return rows_where


@pytest.mark.parametrize(
    "cells",
    [
        MOMENTS,
        pd.to_datetime(MOMENTS),
        [f"{moment} -0700" for moment in MOMENTS],
        [f"{moment.replace(' ', 'T')}+09:00" for moment in MOMENTS],
        pd.to_datetime(MOMENTS).tz_localize("Australia/Sydney"),
        SECONDS,
        [SECONDS[0] * 1000, *SECONDS[1:]],
    ],
    ids=["text", "typed", "west", "east", "zoned", "unix", "mixed units"],
)
@pytest.mark.slow
def test_a_date_stands_for_the_whole_day_that_a_cell_writes(rows_where, cells):
    for name, rows in {"==": [1, 2], "!=": [0, 3], "<": [0], "<=": [0, 1, 2], ">": [3], ">=": [1, 2, 3]}.items():
        assert rows_where(cells, name, "2025-06-10") == rows
    assert rows_where(cells, "in", [datetime.date(2025, 6, 9), np.datetime64("2025-06-10")]) == [0, 1, 2]
    assert rows_where(cells, "not in", ["2025-06-10"]) == [0, 3]


@pytest.mark.parametrize(
    ("cells", "condition", "rows"),
    [
        (MOMENTS, (">", datetime.datetime(2025, 6, 10)), [2, 3]),
        (MOMENTS, ("in", ["2025-06-09", "2025-06-10 20:45+02:00"]), [0, 2]),
        ([f"{moment}-07:00" for moment in MOMENTS], ("<", "2025-06-10 07:00"), [0]),
        ([*MOMENTS[:3], "TBA"], ("<=", "2025-06-10"), [0, 1, 2]),
        ([*MOMENTS[:3], None], ("!=", "2025-06-10"), [0, 3]),
        (["$9.50", "$1,100.00", "$15", "ask"], ("<", "$20"), [0, 2]),
        (["$9.50", "$1,100.00", "$15", "Free"], ("<", 10), [0, 3]),
        (["$950", "$1,100", "$15", None], (">", "$1,000"), [1]),
        (["9,50 €", "1.100,00 €", "15 €", "sur demande"], ("<=", "15,00 €"), [0, 2]),
        (["9.5", "1,100.00", "15", "ask"], (">=", 15), [1, 2]),
        (["9.5", "ask", "soon", "sold"], ("<", "20"), [0]),
        (["$9.50", "$100.00", "$15", "ask"], ("in", [9.5, "$100"]), [0, 1]),
        (["38", "40", "XL", None], ("!=", "XL"), [0, 1, 3]),
        (["on\xa0hold", "on hold", "paid", None], ("!=", "on hold"), [2, 3]),
        (["a", "", None, "b"], ("!=", ""), [0, 3]),
        ([1.5, None, 2, None], ("in", ["", 2]), [1, 2, 3]),
        ([np.nan] * 4, ("!=", "hidden"), [0, 1, 2, 3]),
        (["950 €", "1.200,00 €", "15 €", "3 €"], (">", "1.000 €"), [1]),
        (["A009", "A100", "A020", None], ("<", "A050"), [0, 2]),
        (["Yes", "no", None, "yes"], ("==", 1), [0, 3]),
        (["t", "f", None, "t"], ("!=", "false"), [0, 2, 3]),
        ([1, 0, 0, 1], ("==", "yes"), [0, 3]),
        (["F", "N", "F", "N"], ("==", "F"), [0, 2]),
    ],
    ids=str,
)
def test_cells_compare_as_what_they_stand_for(rows_where, cells, condition, rows):
    assert rows_where(cells, *condition) == rows


@pytest.mark.parametrize(
    ("cells", "condition", "cause"),
    [
        (["S", "M", "L", "XL"], (">=", "M"), "as text"),
        (["9 kg", "10 kg", "2 kg", "1 kg"], ("<", "5 kg"), "as text"),
        (["03/2024", "11/2023", "01/2025", "02/2025"], ("<", "12/2024"), "as text"),
        (["$5", "$7", "€6", "$9"], ("<", 8), '"€6".*one currency'),
        (["$5", "$7", "2 for $9", "$9"], ("<", 8), '"2 for'),
    ],
    ids=str,
)
def test_an_order_that_would_be_wrong_is_refused(rows_where, cells, condition, cause):
    with refused(cause):
        rows_where(cells, *condition)


def test_a_word_does_not_turn_a_mark_of_thousands_into_a_decimal_point():
    assert meeting(fitted(["950", "1.200", "15", "ask"], feature_decimal=","), "x", ">", 1000) == [1]


def test_a_day_is_local_in_polars_and_under_a_stated_format():
    moments = pd.to_datetime(MOMENTS).tz_localize("America/Lima")
    for cells, options in (
        (pl.from_pandas(pd.Series(moments)), {}),
        (list(moments.strftime(layout := "%a %b %d %H:%M:%S %z %Y")), {"date_format": layout}),
    ):
        data = kr.Interactions.from_frame(EVENTS | {"x": cells}, where=("x", "==", "2025-06-09"), **options)
        assert data.item_ids.tolist() == [0]


def test_a_flag_takes_prices_and_days():
    assert meeting(fitted(["$5", "$1,200.00", "$30", "$7"]), *parsed("x<$1,000")) == [0, 2, 3]
    assert meeting(fitted(MOMENTS), *parsed("x in 2025-06-10,2025-06-11")) == [1, 2, 3]


@pytest.mark.parametrize(
    ("name", "cells", "later", "condition", "rows"),
    [
        ("tags", ["a|b", "b", "", ""], ["c, d", "d"], ("==", "d"), [3]),
        ("tags", ["a,b", "b", "", ""], ["c|d", "d"], ("==", "d"), [3]),
        ("tags", [["c, d"], ["b"], [], []], ["c, d", "d"], ("==", "c, d"), [0, 2]),
        ("Product Tags", ["a,b", "c", "d", ""], ["b,c", "d"], ("!=", "b"), [1, 3]),
        ("tags", [np.nan] * 4, ["a|b", "c"], ("!=", "b"), [0, 1, 3]),
        ("x", ["true", "false", "true", "false"], [0, 1], ("==", "true"), [0, 3]),
        ("x", ["Yes", "No", "Yes", "No"], ["FALSE", "t"], ("==", "Yes"), [0, 3]),
        ("x", [1, 0, 1, 0], ["no", "yes"], (">", 0), [0, 3]),
        ("x", [True, False, True, False], ["maybe", "0"], ("!=", 0), [0, 2]),
        ("x", [True] * 4, ["0", "y"], ("!=", False), [0, 1, 3]),
        ("x", ["1,249.00", "5", "5", "5"], ["1,300", "2"], (">", 1000), [0, 2]),
        ("x", ["1.249,00 €", "5 €", "5 €", "5 €"], ["1.300", "2,5"], (">", 1000), [0, 2]),
        ("x", [4.5, 30, 5, 6], ["ask", "$8"], ("<", 10), [0, 3]),
        ("x", ["25/03/2025", "01/01/2025", "", ""], ["04/03/2025", "03/04/2025"], (">", "2025-03-31"), [3]),
    ],
    ids=str,
)
def test_an_update_reads_a_column_as_the_saved_model_did(tmp_path, name, cells, later, condition, rows):
    fitted(cells, name).save(tmp_path / "model.kith")
    model = kr.load(tmp_path / "model.kith").update(item_features={"id": [2, 3], name: later})
    assert meeting(model, name, *condition) == rows


def test_truth_values_keep_the_models_spelling_by_either_route():
    later = {"id": [2, 3], "x": [0, 1]}
    for given in ({"item_features": later}, {"new_events": kr.Interactions.from_frame(EVENTS, item_features=later)}):
        model = fitted(["yes", "no", "yes", "no"]).update(**given)
        assert model.item_features_["x"].tolist() == ["yes", "no", "no", "yes"]


def test_tags_that_were_already_parted_otherwise_are_refused():
    later = kr.Interactions.from_frame(EVENTS, item_features={"id": [2], "tags": ["home, garden"]})
    with refused("separates the tags"):
        fitted(["a|b", "b", "", ""], "tags").update(later)


@pytest.mark.parametrize(
    ("feed", "expected"),
    [
        ({"stock": [5, 5, 0]}, {"stock": 0}),
        ({"stock": [5, 5, None]}, {"stock": -1}),
        ({"tags": ["old|new", "old", "new"]}, {"tags": ["new"]}),
        ({"tags": ["old", "old", None], "stock": [1, 2, 3]}, {"tags": [], "stock": 3}),
        ({"tag": [["a"], ["b"], ["a"]], "stock": [1, 2, 3]}, {"tag": ["a", "b"], "stock": 3}),
        ({"stock": [0, 5, 7], "updated_at": MOMENTS[:0:-1]}, {"stock": 0}),
        ({"stock": [0, 5, 7], "timestamp": SECONDS[:0:-1]}, {"stock": 0}),
        ({"tags": ["a,b", None, None], "sku": ["s", "m", "l"]}, {"tags": ["a", "b"]}),
        ({"tags": ["a,b", None, None], "title": ["Shirt", None, None]}, {"tags": ["a", "b"], "title": "Shirt"}),
    ],
    ids=str,
)
def test_the_latest_row_of_an_id_stands(feed, expected):
    feed = {"id": [1, 1, 1]} | feed
    at_fit = kr.Interactions.from_frame(EVENTS, item_features=feed).item_features
    for table in (at_fit, fitted([1, 2, 3, 4]).update(item_features=feed).item_features_):
        assert table.fillna({"stock": -1}).loc[1, list(expected)].to_dict() == expected


def test_a_feed_of_single_tags_replaces_those_of_a_catalogue_of_several():
    model = fitted(["a|b", "b", "", ""], "tags").update(item_features={"id": [0, 0], "tags": ["a", "c"]})
    assert model.item_features_["tags"][0] == ["c"]
