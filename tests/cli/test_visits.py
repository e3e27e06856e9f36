"""--session and --cart, and stored events with kinds and baskets."""

from io import StringIO
from pathlib import Path

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import kithrec as kr
from kithrec.models.internals import state_of
from tests.stores import append, event
from tests.support import funnel_data, funnel_log

LOG = funnel_log().assign(order="")
READING = "--kind event --undo return --time day --basket order --model repeat"
LATER = 1_720_000_000  # After the log, and not in the future, which would be a wrong clock.


@pytest.fixture
def model(cli):
    (model := kr.Reminder().fit(funnel_data(LOG))).save("model.kith")
    return model


def listed(cli, flags):
    return pd.read_csv(StringIO(cli(f"recommend model.kith {flags}").out))


def assert_same(found, expected):
    assert_frame_equal(found, expected, check_dtype=False)


def test_files_of_items_are_one_users_or_a_guests(cli, model):
    Path("seen.txt").write_text("i20\ni21\n")
    Path("cart.txt").write_text("item\ni01\n")
    Path("kinds.csv").write_text("product,event\ni20,\ni21,cart\n")
    visit = {"session": ["i20", "i21"], "cart": ["i01"]}
    flags = "--session seen.txt --cart cart.txt"
    assert_same(listed(cli, f"--user u00 {flags}"), model.recommend("u00", **visit))
    assert_same(listed(cli, flags), model.recommend_for(**visit))
    assert_same(listed(cli, f"--for-item i02 {flags}"), model.recommend_for(["i02"], **visit))
    with_kinds = model.recommend_for(session=["i20", {"item": "i21", "kind": "cart"}])
    assert_same(listed(cli, "--session kinds.csv"), with_kinds)
    assert "one user's" in cli(f"recommend model.kith --user u00 --user u01 {flags}", 2).err
    Path("bare.csv").write_text("i20,view\ni21,buy\n")
    assert "several columns" in cli("recommend model.kith --session bare.csv", 2).err
    assert "seen.txt" in cli(f"recommend model.kith {flags} -o seen.txt", 2).err


@pytest.mark.parametrize("suffix", ["csv", "parquet", "jsonl"])
def test_tables_are_each_users_own(cli, model, suffix):
    table = funnel_log(users=70, rows=90).drop(columns="day")
    name = f"visits.{suffix}"
    if suffix == "jsonl":
        table.to_json(name, orient="records", lines=True)
    else:
        getattr(table, f"to_{suffix}")(name, index=False)
    for option in ("session", "cart"):
        assert "session or cart with --on-unknown" in cli(f"recommend model.kith --{option} {name}", 2).err
        expected = model.recommend(on_unknown="popular", **{option: table})
        assert_same(listed(cli, f"--{option} {name} --on-unknown popular"), expected)


def log_of(path):
    state = state_of(kr.load(path))
    log = state.histories.log
    columns = state.users.values[log.row_numbers()], state.items.values[log.items], state.kinds.words()[log.kinds]
    return sorted(zip(*columns, log.numeric_times(), log.column("baskets"), log.column("values"), strict=True))


@pytest.mark.parametrize("command", ["update model.kith", f"fit log.csv {READING}"])
def test_stored_events_count_as_the_same_rows_of_a_file_would(cli, command):
    LOG.to_csv("log.csv", index=False)
    cli(f"fit log.csv {READING} -o model.kith")
    rows = [("u00", "i01", "view", None), ("u00", "i02", "buy", "A-7"), ("new", "i02", "cart", "8")]
    rows += [("new", "i99", None, "8"), ("u00", "i02", "return", None)]
    append("store", *(event(user, item, kind=kind, basket=basket, date=LATER) for user, item, kind, basket in rows))
    append("store", event("clicker", "i98", kind="click"), event("u00", "i03", kind="wish"))
    told = cli(f"{command} --events store -o stored.kith").err
    assert "Left out 1 stored event of kinds that the training data lacks: wish" in told
    later = pd.DataFrame(rows, columns=["customer", "product", "event", "order"]).fillna({"event": "buy"})
    later.assign(day=pd.Timestamp(LATER, unit="s")).to_csv("later.csv", index=False)
    cli(f"{command.replace('log.csv', 'log.csv later.csv').replace('.kith', '.kith later.csv')} -o read.kith")
    assert log_of("stored.kith") == log_of("read.kith")
    assert "clicker" not in kr.load("stored.kith").user_ids_


def test_a_fit_with_no_file_takes_the_stores_kinds(cli):
    events = [event(row.customer, row.product, kind=row.event, basket="1") for row in LOG.itertuples()]
    append("store", *events, event("u00", "i01", kind="click"), event("u00", "i01"))
    assert "buy (target), view, cart, return" in cli("fit --events store --model repeat -o model.kith").err
    cli("update model.kith --events store -o model.kith")
    found = log_of("model.kith")
    assert sorted(row[2] for row in found) == sorted([*LOG["event"], "buy"])
    assert sum(row[4] for row in found) == len(LOG)
