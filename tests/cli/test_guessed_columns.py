"""What a command takes from a log's columns by itself, and which model a plain fit then makes."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import kithrec as kr
from kithrec.cli import guessed_columns
from kithrec.data.readers import files
from kithrec.models.internals import state_of

QUICK = "--set factors=4 --set epochs=1 -o m.kith"
ROWS = 600
ALL = {"time": "date", "kind": "event", "basket": "order_id"}


@pytest.fixture
def log():
    """Visits of five events, of which the last two are one order."""
    rng = np.random.default_rng(0)
    visits, steps = np.divmod(np.arange(ROWS), 5)
    return pd.DataFrame(
        {
            "customer": visits % 30,
            "product": rng.integers(100, 140, ROWS),
            "date": pd.Timestamp("2024-03-01") + pd.to_timedelta(visits * 120 + steps, "min"),
            "event": np.array(["view", "view", "cart", "buy", "buy"])[steps],
            "order_id": pd.Series(visits + 5000, dtype="Int64").where(steps > 2),
        }
    )


@pytest.fixture
def fit(cli):
    """Fits a table, and returns the columns that the model's reading has by role, and the notes."""

    def fit(table, flags="", name="log.csv"):
        table.to_csv("log.csv", index=False)
        notes = cli(f"fit {name} {QUICK} {flags}").err
        reading = state_of(kr.load("m.kith")).reading
        return {role: reading[role] for role in ALL if role in reading}, notes

    return fit


@pytest.fixture
def few_first_rows(monkeypatch):
    monkeypatch.setattr(guessed_columns, "FIRST_ROWS", 200)


def without(*roles):
    return {role: column for role, column in ALL.items() if role not in roles}


def test_a_plain_fit_is_blend_on_all_three_and_says_so(fit, log):
    taken, notes = fit(log)
    assert taken == ALL
    assert 'Took --time "date" --kind "event" --basket "order_id" by name. --no-guess-columns' in notes
    assert "warning" not in notes
    expected = kr.Blend(factors=4, epochs=1, random_state=0).fit(kr.Interactions.read("log.csv", **ALL))
    assert kr.load("m.kith").fit_id_ == expected.fit_id_


def test_one_flag_gives_what_python_reads(fit, log):
    assert fit(log, "--no-guess-columns")[0] == {}
    expected = kr.WMF(factors=4, epochs=1, random_state=0).fit(kr.Interactions.read("log.csv"))
    assert kr.load("m.kith").fit_id_ == expected.fit_id_


@pytest.mark.parametrize("role", ALL)
def test_any_one_of_the_three_brings_blend(fit, log, role):
    assert fit(log[["customer", "product", ALL[role]]])[0] == {role: ALL[role]}
    assert isinstance(kr.load("m.kith"), kr.Blend)


@pytest.mark.parametrize(
    "names", [("Timestamp", "Event Type", "InvoiceNo"), ("created_at", "type", "order"), ("ts", "action", "session_id")]
)
def test_other_plain_names(fit, log, names):
    assert fit(log.set_axis(["customer", "product", *names], axis=1))[0] == dict(zip(ALL, names, strict=True))


@pytest.mark.parametrize("name", ["log.parquet", "log.jsonl", "log.csv.gz"])
def test_other_formats(fit, log, name):
    log = log.assign(date=log["date"].dt.tz_localize("UTC"))
    log.to_parquet("log.parquet")
    log.to_json("log.jsonl", orient="records", lines=True, date_format="iso")
    log.to_csv("log.csv.gz", index=False)
    assert fit(log, name=name)[0] == ALL


def by_product(log, *words):
    return np.array(words)[log["product"] % len(words)]


def blank_at(column, row):
    return column.mask(column.index == row)


LEFT = {
    "a date that does not parse": ("time", lambda log: log.assign(date="soon"), "--date-format"),
    "ambiguous dates": ("time", lambda log: log.assign(date=log["date"].dt.strftime("%d/%m/%Y")), "order of day"),
    "a blank date": ("time", lambda log: log.assign(date=blank_at(log["date"], 500)), "data row 501"),
    "release dates": ("time", lambda log: log.assign(date=by_product(log, "1999-01-01", "2005-01-01")), "Each item"),
    "two times": ("time", lambda log: log.assign(created_at=log["date"].to_numpy()[::-1]), "another order"),
    "durations": (
        "time",
        lambda log: log.drop(columns="date").assign(time=np.random.default_rng(0).exponential(60, ROWS)),
        "durations",
    ),
    "no plain target": ("kind", lambda log: log.replace({"event": {"buy": "paid"}}), "plainly a purchase"),
    "numbered kinds": ("kind", lambda log: log.assign(event=log["event"].factorize()[0]), "(0, 1, 2)"),
    "a blank kind": ("kind", lambda log: log.assign(event=blank_at(log["event"], 500)), "--skip-missing"),
    "two kinds": ("kind", lambda log: log.assign(action=log["event"]), 'Column "action"'),
    "a rank": ("basket", lambda log: log.drop(columns="order_id").assign(order=log.index % 5), "rank"),
}


@pytest.mark.parametrize("is_long", [False, True])
@pytest.mark.parametrize(("role", "change", "cause"), LEFT.values(), ids=LEFT)
def test_a_column_that_cannot_be_used_is_left_with_its_cause(fit, log, request, is_long, role, change, cause):
    if is_long:
        request.getfixturevalue("few_first_rows")
    taken, notes = fit(change(log))
    assert taken == without(role)
    (line,) = (line for line in notes.splitlines() if "Did not take" in line)
    assert cause in line
    assert f"--{role}" in line
    assert line.startswith("warning") == ("--target" in line) == (role == "kind")


@pytest.mark.parametrize("name", ["type", "kind", "category"])
@pytest.mark.parametrize("words", [("CD", "vinyl"), ("buy", "rent")])
def test_a_column_that_describes_the_product_is_no_kind(fit, log, name, words):
    taken, notes = fit(log.drop(columns="event").assign(**{name: by_product(log, *words)}))
    assert taken == without("kind")
    assert "warning" not in notes


def test_the_better_of_two_candidates_is_taken(fit, log):
    log.insert(2, "session_id", log.index // 5)
    log.insert(2, "type", np.where(log.index % 2, "web", "app"))
    log.insert(2, "order_date", log["date"].dt.date)
    log.insert(2, "time", log["date"].dt.time)
    assert fit(log)[0] == ALL


def test_a_column_with_a_role_gets_no_other(fit, log):
    sessions = log.drop(columns="order_id").rename(columns={"customer": "session_id"})
    assert fit(sessions)[0] == without("basket")
    assert fit(log, "--value 3 --value-map view=1,cart=2,buy=5")[0] == without("kind")
    assert fit(log.assign(shipped=log["date"]), "--time shipped")[0] == ALL | {"time": "shipped"}


def test_a_row_of_data_is_not_taken_for_names(cli, log):
    log.replace({"event": {"view": "order"}})[["customer", "product", "event"]].to_csv(
        "log.csv", index=False, header=False
    )
    assert "Took" not in cli(f"fit log.csv {QUICK}").err
    assert isinstance(kr.load("m.kith"), kr.WMF)


def test_rows_that_are_left_out_do_not_count(fit, log):
    log = log.astype({"date": str})
    log.loc[7, ["date", "event"]] = "Total", "sum"
    assert fit(log, "--where event!=sum")[0] == ALL
    taken, notes = fit(log, "--where event==view")
    assert "kind" not in taken
    assert "warning" not in notes


def test_flags_that_need_a_column_get_it(cli, fit, log):
    log = log.replace({"event": {"buy": "paid"}}).assign(date=log["date"].dt.strftime("%d/%m/%Y"))
    assert fit(log, "--target paid --date-format %d/%m/%Y")[0] == ALL
    assert 'no event of the kind "payd"' in cli(f"fit log.csv {QUICK} --target payd", 2).err
    assert "does not match --date-format" in cli(f"fit log.csv {QUICK} --date-format %Y", 2).err


@pytest.mark.usefixtures("few_first_rows")
def test_a_late_purchase_counts_and_the_file_is_parsed_once(fit, log, monkeypatch):
    lengths = []
    read_file = files.read_file

    def counting(*arguments):
        lengths.append((table := read_file(*arguments)).n_rows)
        return table

    monkeypatch.setattr(files, "read_file", counting)
    assert fit(log.sort_values("event", ascending=False))[0] == ALL
    assert lengths == [200, ROWS]


def test_a_first_part_with_no_rows_is_passed_over(fit, log):
    log[:0].to_csv("none.csv", index=False)
    assert fit(log, name="none.csv log.csv")[0] == ALL


def test_a_column_that_a_later_file_lacks_is_left(fit, log):
    log.drop(columns="order_id").to_csv("more.csv", index=False)
    taken, notes = fit(log, name="log.csv more.csv")
    assert taken == without("basket")
    assert 'more.csv has no column "order_id"' in notes


def test_a_return_undoes_nothing_unless_told(fit, log):
    log.loc[log.index % 50 == 1, "event"] = "Refund"
    assert 'If that takes it back, pass --undo "Refund".' in fit(log)[1]
    assert "warning" not in fit(log, "--undo refund")[1]


@pytest.mark.parametrize("aggregate", ["sum", "last"])
@pytest.mark.parametrize("lacking", [["date"], ["event"], ["order_id"], list(ALL.values())])
def test_an_update_may_lack_a_guessed_column(cli, fit, log, lacking, aggregate):
    fit(log, f"--aggregate {aggregate}")
    log.tail(1).assign(customer=99, product=120).drop(columns=lacking).to_csv("new.csv", index=False)
    cli("update m.kith new.csv -o m.kith")
    listed = kr.load("m.kith").recommend(99, n=40)["item"]
    assert set(listed) == set(log["product"]) - {120}


def test_settings_reach_the_base(cli, fit, log):
    fit(log, "--set alpha=10 --set regularization=3 --set neighbours=7")
    params = kr.load("m.kith").params_
    assert (params["base"]["alpha"], params["base"]["regularization"], params["neighbours"]) == (10, 3, 7)
    Path("friends.csv").write_text("user,friend\n1,2\n2,3\n")
    fit(log, "--friends friends.csv --set alpha=10")
    assert kr.load("m.kith").params_["base"].items() >= {"model": "SocialWMF", "alpha": 10}.items()
    assert '"alfa"' in cli("fit log.csv --set alfa=1 -o m.kith", 2).err


@pytest.mark.parametrize("flags", ["--model wmf", "--no-histories"])
def test_wmf_is_kept_where_it_is_asked_for_or_needed(cli, fit, log, flags):
    fit(log, flags)
    assert isinstance(kr.load("m.kith"), kr.WMF)
    assert len(cli("recommend m.kith --user 1 -n 3 --no-exclude-seen").out.splitlines()) == 4


def test_a_search_of_wmf_resumes_as_one(fit, log):
    orders = log[["customer", "product", "date"]]
    fit(orders, "--no-guess-columns --tune-trials 2 --tune-log log.json")
    assert "3 trials" in fit(orders, "--tune-trials 3 --tune-log log.json")[1]
    assert isinstance(kr.load("m.kith"), kr.WMF)


@pytest.mark.parametrize(("word", "flags"), [("buy", ""), ("paid", "--target paid")])
def test_split_fit_and_evaluate_agree(cli, log, word, flags):
    log.replace({"event": {"buy": word}}).to_csv("log.csv", index=False)
    advice = cli(f"split log.csv --by time {flags}").err.rpartition("Read them with ")[2].replace('"', "")
    assert list(pd.read_csv("train.csv").columns[2:]) == ["time", "kind", "basket"]
    cli(f"fit train.csv {QUICK} {flags}")
    plain = cli("evaluate m.kith test.csv")
    assert "warning" not in plain.err
    cli(f"fit train.csv {QUICK} {advice}")
    assert cli(f"evaluate m.kith test.csv {advice}").out == plain.out


@pytest.mark.slow
def test_a_cluster_takes_and_leaves_the_same(fit, log):
    log.assign(date=blank_at(log["date"], 5)).to_csv("more.csv", index=False)
    taken, notes = fit(log, "--workers 1", name="log.csv more.csv")
    assert taken == without("time")
    assert "more.csv has nothing" in notes
    assert isinstance(kr.load("m.kith"), kr.Blend)


def test_a_url_is_fetched_once(fit, log, monkeypatch):
    memory = pytest.importorskip("fsspec").filesystem("memory")
    memory.pipe("/guessed/log.csv", log.to_csv(index=False).encode())
    fetches = []
    get_file = memory.get_file
    monkeypatch.setattr(memory, "get_file", lambda *paths: fetches.append(get_file(*paths)))
    assert fit(log, name="memory://guessed/log.csv")[0] == ALL
    assert len(fetches) == 1


def test_the_help_opens_with_a_shops_flags(cli):
    main = cli("fit --help").out.partition("Main options:")[2].partition("More options:")[0]
    flags = [line.split()[0] for line in main.splitlines() if line.startswith("  -")]
    assert " ".join(flags) == "-o, --user --item --time --kind --target --undo --basket --item-features --holdout"
