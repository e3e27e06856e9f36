import sqlite3
from collections import defaultdict
from contextlib import closing
from html.parser import HTMLParser
from pathlib import Path
from shutil import copy

import numpy as np
import pandas as pd
import pytest

import kithrec as kr
from kithrec.cli.app import run
from kithrec.cli.commands.report import read_report
from kithrec.experiments import copying
from kithrec.experiments.sequences import Sums, difference
from kithrec.experiments.wording import in_words
from kithrec.storage.events import tables
from kithrec.storage.events.lists import Experiment
from kithrec.storage.events.store import EventStore
from tests.experiments.records import CART, DAY, HOME, OLD, START, event, filled, served, trial
from tests.stores import PASSWORD, address, postgres  # noqa: F401

NOON = START + DAY / 2
LOG = pd.DataFrame({"user": "u", "item": ["p", "q", "q"], "kind": ["view", "buy", "return"], "value": [1, 5, 5]})


def saved(folder, log=LOG, **options):
    kr.Popularity().fit(kr.Interactions.from_frame(log, **options)).save(folder / "model.kith")
    return folder / "model.kith"


@pytest.fixture
def model(tmp_path):
    return saved(tmp_path, LOG.drop(columns="value"), kind="kind", undo="return")


def report(model, *rows, experiments=(), **more):
    return read_report(model, filled(f"{model}.events.sqlite", *rows, **more), experiments)


def values(found):
    return found.table().groupby("measure")["value"].first().to_dict()


def random_site(rng):
    """Guests merged in chains, people who cross variants, stray list IDs, returns, and orders that are sent late."""
    merges = [(f"p{n}", f"p{n + 1}") for n in rng.permutation(500)[:120]]
    lists = []
    for n in range(4000):
        who = rng.integers(500)
        day = round(rng.uniform(0, 18), 4)
        split = [HOME if day > 3 else OLD, CART, None, None][rng.integers(4)]
        place = (who // 20 + (rng.random() < 0.05)) % len(split.variants) if split else 0
        user, visitor = [(f"p{who}", None), (f"p{who}", "shared"), (None, f"p{who}"), (None, None)][n % 13 % 4]
        row = served(f"list{n}", user, day, split, place, visitor=visitor)
        lists.append(
            row | ({} if user or visitor else {"experiment": None}) | ({} if split or n % 2 else {"slot": "plain"})
        )
    events = []
    for _ in range(6000):
        cause = lists[rng.integers(len(lists))]
        user = cause["user_id"] or cause["visitor"] or "p0"
        kind = ["click", "view", "buy", "BUY", None, "return"][rng.integers(6)]
        one = event(user, kind, round(rng.uniform(0, 19), 4), f"i{rng.integers(2)}")
        one["list_id"] = [cause["list_id"], "unknown", None, None][rng.integers(4)]
        one["revenue"] = rng.choice([None, round(rng.lognormal(2), 2)], p=[0.2, 0.8])
        events.append(one | {"date": rng.choice([None, one["received"] + rng.integers(-9, 3) * 20_000.001])})
    return lists, events, merges


def reference(lists, events, merges, until=np.inf):
    """Return each slot's table of people, as it stood at `until`."""
    accounts = dict(merges)

    def person(name):
        return person(accounts[name]) if name in accounts else name

    lists = {row["list_id"]: row | {"person": person(row["user_id"] or row["visitor"])} for row in lists}
    timed = []
    for one in events:
        named = lists.get(one["list_id"])
        moment = max(min(one["date"] or np.inf, one["received"]), named["served"] if named else 0)
        timed.append(one | {"moment": moment, "named": named, "pair": (person(one["user_id"]), one["item_id"])})
    standing = defaultdict(list)
    clicks = {}
    for one in sorted((one for one in timed if one["moment"] < until), key=lambda one: one["moment"]):
        click = clicks.get(one["pair"])
        if one["kind"] in ("buy", "BUY", None):
            is_recent = click and one["moment"] - click["moment"] <= 7 * DAY
            standing[one["pair"]].append(one | {"credit": one["named"] or (click["named"] if is_recent else None)})
        elif one["kind"] == "return":
            del standing[one["pair"]][-1:]
        elif one["named"]:
            clicks[one["pair"]] = one
    purchases = [one for stack in standing.values() for one in stack]
    clicked = {one["list_id"] for one in events}
    shown = defaultdict(lambda: defaultdict(list))
    for row in sorted(lists.values(), key=lambda row: row["served"]):
        if row["served"] < until and (row.get("experiment") in (HOME.id, CART.id) or "variant" not in row):
            shown[row.get("slot")][row["person"]].append(row)

    def figures(who, own):
        ids = {row["list_id"] for row in own}
        every = [one for one in purchases if one["pair"][0] == who and one["moment"] >= own[0]["served"]]
        credited = [one for one in purchases if one["credit"] and one["credit"]["list_id"] in ids]
        row = {"person": who, "variant": own[0].get("variant", ""), "lists": len(own)}
        row["is_mixed"] = len({one.get("variant") for one in own}) > 1
        row["click rate"] = [1] * len(ids & clicked)
        for prefix, bought in ("", every), ("credited ", credited):
            row[f"{prefix}purchases per user"] = [1] * len(bought)
            row[f"{prefix}revenue per user"] = [one["revenue"] for one in bought if one["revenue"]]
        return row

    return {slot: pd.DataFrame([figures(*one) for one in people.items()]) for slot, people in shown.items()}


def reference_sums(people, variant, measure):
    people = people[people["variant"] == variant]
    people = people if measure == "click rate" else people.dropna(subset="person")
    counts = people[measure].map(len).to_numpy(float)
    y = people[measure].map(sum).to_numpy(float)
    x = people["lists"].to_numpy(float) if measure == "click rate" else np.ones(len(y))
    return Sums(*map(np.float64, (len(y), (counts > 0).sum(), counts.sum(), y.sum(), y @ y, x.sum(), x @ x, x @ y)))


def test_every_figure_is_that_of_a_plain_count(model, address, monkeypatch):  # noqa: F811
    monkeypatch.setattr(copying, "_ROWS_AT_ONCE", 700)
    site = random_site(np.random.default_rng(0))
    found = read_report(model, filled(address, *site), ())
    expected = reference(*site)
    table = found.table().astype(object).replace({np.nan: None})
    assert len(table) == 5 * (2 + 3 + 1 + 1)
    for row in table.itertuples():
        people = expected[row.slot]
        own = people[people["variant"] == (row.variant or "")]
        sums = reference_sums(people, row.variant or "", row.measure)
        assert (row.users, row.lists) == (own["person"].count(), own["lists"].sum())
        assert row.value == pytest.approx(sums.y / sums.x)
        variants = {"home": HOME.variants, "cart": CART.variants}.get(row.slot, [None])
        if row.variant == variants[0]:
            assert (row.difference, row.low, row.high) == (None, None, None)
        else:
            compared = difference(reference_sums(people, variants[0], row.measure), sums, len(variants) - 1)
            assert (row.difference, row.low, row.high) == pytest.approx(compared)

    home = next(result for result in found.slots if result.slot == "home")
    assert home.counts.mixed == expected["home"]["is_mixed"].sum() > 0
    assert home.unsplit_lists == sum(row.get("slot") == "home" and not row["experiment"] for row in site[0]) > 0
    for day in (6, 12):
        then = reference(*site, until=(home.counts.days[day] + 1) * DAY)["home"]
        compared = difference(*(reference_sums(then, name, "revenue per user") for name in HOME.variants), 1)
        assert [part[day] for part in home.course("revenue per user", 1)] == pytest.approx(compared)


@pytest.mark.parametrize(
    ("site", "sentence"),
    [
        (trial((100, 200)), '"a" is better than "b", by about 100% in purchases per user.'),
        (trial((200, 100), revenue=9.99), '"a" is worse than "b", by about 50% in revenue per user.'),
        (trial((0, 100)), '"a" is better than "b", by about 0.1 in purchases per user.'),
        (trial((100, 110)), "too early to tell: at today's traffic, finding a gain of 5% in purchases per user takes"),
        (trial((970, 970)), "too early to tell: any gain in purchases per user is under 5%."),
        (trial((100, 300), users=(1000, 1400)), "there is no verdict, since the split is not the one asked for."),
        (trial((0, 0)), "too early to tell: no purchase has been counted yet."),
        (trial((1, 0), users=(1, 0)), "too early to tell: each variant needs 50 users"),
        (trial((99, 99), users=(99, 99), revenue=0.1), "who do not all spend alike."),
        (trial((200, 5, 100), CART, (1000, 500, 500)), '"y" is worse than "x", and for the rest it is too early'),
        (([], []), "There are no lists yet."),
        (([served("1", None, split=None)], []), "No slot has variants, so there is nothing to compare."),
        (([served("1", None, experiment=None)], []), "there is nothing to compare."),
    ],
    ids=lambda given: given[:30] if isinstance(given, str) else "",
)
def test_each_form_of_the_report_ends_with_the_verdict(model, capsys, site, sentence):
    filled(f"{model}.events.sqlite", *site)
    assert run(["report", str(model)]) == 0
    printed = capsys.readouterr().out
    page, table = map(model.with_suffix, (".html", ".csv"))
    assert [run(["report", str(model), "-o", str(file)]) for file in (page, table)] == [0, 0]
    texts = Page(page).texts
    assert sentence in printed.splitlines()[-1] == texts[-1]
    assert table.read_text().startswith("slot,variant,measure,users,lists,value,difference,low,high\n")
    assert ("revenue" in table.read_text()) == any("revenue" in one for one in site[1])
    for text in (printed, table.read_text(), " ".join(texts)):
        assert not {"nan", "inf", "none"} & {word.strip("+-%.").lower() for word in text.replace(",", " ").split()}


def test_the_forecast_follows_the_traffic(model):
    # 240 purchases are a 106th of what a gain of 5% needs. They came at 24 a day, and none today.
    words = in_words(report(model, *trial((120, 120)))._replace(made=START + 20 * DAY))
    assert words["verdicts"][0].endswith("takes about 3 more years.")


class Page(HTMLParser):
    def __init__(self, file):
        super().__init__()
        self.texts = []
        self.tags = set()
        self.feed(file.read_text("utf-8"))

    def handle_starttag(self, tag, _):
        self.tags.add(tag)

    def handle_data(self, data):
        self.texts += [data] if data.strip() and self.lasttag != "style" else []


def test_names_stay_text(model, capsys):
    split = Experiment("<script>\x1b[2J", ("=1+1", '$\\bad{$"><img>'), (0.5, 0.5))
    filled(f"{model}.events.sqlite", *trial((100, 200), split), splits=[split])
    for output in ([], ["-o", f"{model}.html"], ["-o", f"{model}.csv"]):
        assert run(["report", str(model), *output]) == 0
    page = Page(Path(f"{model}.html"))
    assert "svg" in page.tags
    assert not page.tags & {"script", "img"}
    assert split.variants[1] in page.texts
    assert set(pd.read_csv(f"{model}.csv")["variant"]) == {"'=1+1", split.variants[1]}
    assert "\x1b" not in "".join(capsys.readouterr())


def test_an_earlier_experiment_is_named_and_never_pooled(model):
    lists = [served("1", "ann", 0, OLD, 1), served("2", "bob", 10)]
    latest = report(model, lists, [event("ann", day=6), event("ann", day=8)])
    assert values(latest)["purchases per user"] == 0
    assert f"Not counted: experiment {OLD.id}, served on" in in_words(latest)["slots"][0]["notes"][-1]
    earlier = read_report(model, f"{model}.events.sqlite", [OLD.id]).table().query("measure == 'purchases per user'")
    assert earlier[["variant", "users"]].to_numpy().tolist() == [["a", 0], ["c", 1]]
    assert earlier["value"].iloc[1] == 1
    for wrong, message in (["f00"], "no lists of the experiment"), ([OLD.id, HOME.id], "Two experiments of one slot"):
        with pytest.raises(kr.errors.InputError, match=message):
            read_report(model, f"{model}.events.sqlite", wrong)


@pytest.mark.parametrize(
    ("times", "sent", "counts"),
    [
        (pd.date_range("2024-01-01", periods=3), {"date": NOON - 1}, False),
        (pd.date_range("2024-01-01", periods=3), {"date": NOON - 1, "list_id": "1"}, True),
        (pd.date_range("2024-01-01", periods=3), {"time": (NOON - 1) * 1e3}, False),
        ([1.7e9, 1.7e9 + 1, 1.7e9 + 2], {"time": NOON - 1}, False),
        ([1.7e9, 1.7e9 + 1, 1.7e9 + 2], {"time": (NOON + 1) * 1e9}, True),
        ([1.7e9, 1.7e9 + 1, 1.7e9 + 2], {"time": NOON}, True),
        ([1.7e9, 1.7e9 + 1, 1.7e9 + 2], {"date": START}, True),
        ([1.7e9, 1.7e9 + 1, 1.7e9 + 2], {"date": START - DAY}, False),
        ([1, 2, 3], {"time": 4}, True),
        ([1, 2, 3], {"time": NOON - 1}, True),
    ],
)
def test_an_old_order_that_is_sent_late_does_not_count(tmp_path, times, sent, counts):
    model = saved(tmp_path, LOG[["user", "item"]].assign(time=times), time="time")
    found = report(model, [served("1", "ann", served=NOON + 0.5)], [event("ann", None, **sent)])
    assert values(found)["purchases per user"] == counts


@pytest.mark.parametrize(
    ("options", "sent", "purchases"),
    [
        ({}, [(None, None), (None, 3), (None, 0), (None, -1), ("click", None)], 2),
        ({"value": "value", "min_value": 4}, [(None, 3), (None, 4), (None, None)], 2),
        ({"value": "kind", "value_map": {"view": 9, "buy": 5, "return": -5}}, [("view", None), ("buy", None)] * 2, 2),
        ({"kind": "kind", "target": ["buy", "view"]}, [("view", None), ("buy", None), ("return", None)], 2),
    ],
)
def test_the_model_says_what_a_purchase_is(tmp_path, options, sent, purchases):
    log = LOG[["user", "item", *{options.get("value"), options.get("kind")} - {None}]].assign(item=list("pqr"))
    events = [event("ann", kind, value=value) for kind, value in sent]
    found = report(saved(tmp_path, log, **options), [served("1", "ann")], events)
    assert values(found)["purchases per user"] == purchases


def test_a_store_is_neither_made_nor_changed(model, tmp_path, capsys):
    assert run(["report", str(model), "--events", str(tmp_path / "typo.sqlite")]) == 2
    assert "There is no store of events" in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == [model]
    old = copy(Path(__file__).parents[1] / "storage/files/events-v1.sqlite", tmp_path / "old")
    assert run(["report", str(model), "--events", str(old)]) == 0
    assert capsys.readouterr().out.startswith("There are no lists yet.")
    with EventStore(old) as store, store.transaction() as connection:
        assert tables.stored_version(connection) == 1
    assert run(["report", str(model), "--events", str(old), "-o", str(old)]) == 2


def test_no_lock_is_held_between_parts(model, monkeypatch):
    file = filled(f"{model}.events.sqlite", *trial((0, 0)))
    monkeypatch.setattr(copying, "_ROWS_AT_ONCE", 500)
    transaction = EventStore.transaction
    writes = []

    def after_a_write(store):
        with closing(sqlite3.connect(file, timeout=0)) as other:
            writes.append(other.executescript("BEGIN EXCLUSIVE; COMMIT"))
        return transaction(store)

    monkeypatch.setattr(EventStore, "transaction", after_a_write)
    assert read_report(model, file, ()).table()["users"].tolist() == [1000] * 6
    assert len(writes) == 2 * (4 + 1 + 1) + 2  # Two for each part of the lists, events and merges; tables; experiments.


def test_no_password_is_shown(model, postgres, capsys):  # noqa: F811
    where = filled(postgres.new_database(), *trial((100, 200)))
    assert run(["report", str(model), "--events", where, "-o", f"{model}.html"]) == 0
    assert run(["report", str(model), "--events", f"{where}_missing"]) == 2
    said = "".join(capsys.readouterr()) + Path(f"{model}.html").read_text("utf-8")
    assert PASSWORD not in said
    assert where.split(":")[2].partition("@")[0] not in said


def test_a_refund_is_revenue_and_no_purchase(tmp_path):
    sales = [event("u", None, revenue=30), event("u", None, 2, revenue=-10), event("u", None, 3, value=-1, revenue=-5)]
    found = values(report(saved(tmp_path, LOG[["user", "item"]]), [served("1", "u")], sales))
    assert (found["purchases per user"], found["revenue per user"]) == (1, 15)


def test_a_return_takes_back_the_purchase_and_not_a_discount(model):
    sales = [event("u", revenue=30), event("u", day=2, revenue=-10), event("u", "return", 3), event("u", day=4)]
    found = values(report(model, [served("1", "u")], sales))
    assert (found["purchases per user"], found["revenue per user"]) == (1, -10)


def test_a_click_is_the_goal_of_a_model_that_has_no_other(tmp_path):
    model = saved(tmp_path, LOG.assign(kind=["view", "click", "click"]), kind="kind", target="click")
    clicks = [event("u", "click", list_id="1"), event("u", "click"), event("u", "view")]
    found = values(report(model, [served("1", "u")], clicks))
    assert (found["purchases per user"], found["credited purchases per user"]) == (2, 1)


def test_a_purchase_counts_for_its_visitor_until_its_user_has_a_list(model):
    lists = [served("1", None, visitor="cookie"), served("2", "account", 2, place=1)]
    sales = [event("account", day=day, visitor="cookie", revenue=day) for day in (1, 3)]
    table = report(model, lists, sales).table()
    assert table[table["measure"] == "revenue per user"]["value"].tolist() == [1, 3]


def test_an_experiment_ends_when_one_variant_gets_everyone(model):
    lists = [served("1", "u"), served("2", "u", 1, place=1, experiment=None)]
    found = report(model, lists, [event("u", day=9)])
    assert found.table()[["variant", "users", "lists"]].drop_duplicates().to_numpy().tolist() == [["a", 1, 1]]
    assert "no user or visitor" not in str(in_words(found))
    assert values(read_report(model, f"{model}.events.sqlite", [HOME.id]))["purchases per user"] == 0
