import datetime
import io
import os
from pathlib import Path

import pandas as pd
import pytest

import kithrec as kr
from kithrec.cli.app import run
from kithrec.cli.flags.conditions import condition
from tests.support import refused

ORDERS = """user,item,count,country,day,gift,code
1,1,9,UK,2025-01-05,true,007
1,2,10,FR,2025-02-01,false,7
2,3,-1,UK,2025-02-01 08:00,TRUE,A1
2,4,,DE,2025-03-01,,x' OR 1=1 --
"""


@pytest.fixture(params=["file", "frame"])
def items_where(request, write):
    def items_where(where):
        if request.param == "file":
            data = kr.Interactions.read(write(ORDERS), where=where)
        else:
            data = kr.Interactions.from_frame(pd.read_csv(io.StringIO(ORDERS)), where=where)
        return data.item_ids.tolist()

    return items_where


@pytest.mark.parametrize(
    ("where", "items"),
    [
        ([("count", ">", 0)], [1, 2]),
        ([("count", ">", "9")], [2]),
        ([("count", "!=", 9)], [2, 3, 4]),
        ([("count", "in", [9.0, -1])], [1, 3]),
        ([("Country", "==", "UK"), ("count", "<=", 0)], [3]),
        pytest.param([("country", "not in", {"UK", "FR"})], [4], id="a set"),  # Its repr differs between workers.
        ([("day", "<", datetime.date(2025, 2, 1))], [1]),
        ([("day", ">", "2025-02-01")], [4]),
        ([("day", ">", "2025-02-01 00:00")], [3, 4]),
        ([("day", "==", datetime.date(2025, 2, 1))], [2, 3]),
        ([("gift", "==", True)], [1, 3]),
        ([("code", "==", "007")], [1]),
        ([("code", "==", "x' OR 1=1 --")], [4]),
        ([("item", ">=", 3)], [3, 4]),
    ],
    ids=str,
)
def test_rows_are_kept_where_all_conditions_hold(items_where, where, items):
    assert items_where(where) == items


@pytest.mark.parametrize(
    ("where", "message", "builtin"),
    [
        ("count > 0", "list of conditions", TypeError),
        ([("count", "~", 0)], "operator", ValueError),
        ([("count", "in", 3)], "list of values", TypeError),
        ([("count", "==", None)], "empty cell equals", ValueError),
        ([("price", ">", 0)], 'no column "price"', ValueError),
        ([("country", ">", 0)], '"UK" in column "country", data row 1', ValueError),
        ([("count", ">", "many")], "Compare it with a number", ValueError),
        ([("day", ">", "1/2/2025")], "written as 2024-03-01", ValueError),
        ([("count", ">", 99)], "No row .* meets count > 99", ValueError),
    ],
)
def test_a_wrong_condition_is_named(items_where, where, message, builtin):
    with refused(message, builtin):
        items_where(where)


def test_rows_that_fail_are_counted_and_need_not_be_sound(write, notes):
    path = write("user,item,count\n1,1,2\n,,-3\n2,,0\n")
    assert kr.Interactions.read(path, value="count", where=[("count", ">", 0)]).nnz == 1
    assert "Left out 2 rows that do not meet count > 0" in notes.text


def test_an_empty_cell_differs_from_every_value(write):
    path = write("user,item,status\n1,1,Done\n2,1,\n3,1, \n4,1,Cancelled\n")
    assert kr.Interactions.read(path, where=[("status", "!=", "Cancelled")]).user_ids.tolist() == [1, 2, 3]
    assert kr.Interactions.read(path, where=[("status", "not in", ["Done", "Cancelled"])]).user_ids.tolist() == [2, 3]


@pytest.mark.parametrize("denial", [("!=", "cancelled"), ("not in", ["Lost", "cancelled"])])
def test_a_value_that_matches_only_in_another_case_gets_a_warning(write, denial):
    path = write("user,item,status\n1,1,Done\n2,1,Lost\n4,1,Cancelled\n")
    with pytest.warns(kr.KithrecWarning, match='"cancelled".*"status". That has "Cancelled"'):
        assert 4 in kr.Interactions.read(path, where=[("status", *denial)]).user_ids


@pytest.mark.parametrize(
    ("text", "parsed"),
    [
        ("Quantity>0", ("Quantity", ">", 0)),
        ("Unit Price >= 0.5", ("Unit Price", ">=", 0.5)),
        ("code=007", ("code", "==", "007")),
        ("country <> 'a=b'", ("country", "!=", "a=b")),
        ("country not in (UK, 'Korea, South')", ("country", "not in", ["UK", "Korea, South"])),
    ],
)
def test_a_condition_on_the_command_line(text, parsed):
    assert condition(text) == parsed


@pytest.mark.parametrize("text", ["count", "count>", "count>0 and price>0", "0<count<5"])
def test_a_flag_holds_one_whole_condition(text):
    with refused("--where takes"):
        condition(text)


@pytest.mark.real_data
def test_the_shops_export_goes_to_saved_lists_in_one_command(tmp_path):

    export = str(Path(os.environ["KITHREC_DATA"], "online-retail", "online-retail.csv.gz"))
    outputs = ["-o", str(tmp_path / "shop.kith"), "--recommendations", str(tmp_path / "lists.csv")]
    assert run(["fit", export, "--skip-missing", "--where", "Quantity>0", *outputs]) == 0
    orders = pd.read_csv(export).dropna(subset="CustomerID").query("Quantity > 0")
    assert pd.read_csv(tmp_path / "lists.csv")["user"].value_counts().to_dict() == dict.fromkeys(
        orders["CustomerID"], 10
    )
