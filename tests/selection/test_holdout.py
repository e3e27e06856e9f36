"""What is held out by default, and what is said about it."""

import json

import numpy as np
import pandas as pd
import pytest

import kithrec as kr
from kithrec.data.interactions import as_dataset, as_interactions
from kithrec.evaluation.holdout import hold_out
from kithrec.selection import comparison
from tests.support import refused, triples


@pytest.fixture(scope="module")
def timed():
    """With users and an item that come only at the end."""
    log = kr.datasets.synthetic(users=150, items=120, events=4000, tastes=4, times=True, random_state=0).to_frame()
    log.loc[log.index[-40::2], "user"] += 1000
    log.loc[log.index[-9::2], "item"] = 1000
    return kr.Interactions.from_frame(log, time="time")


def retimed(data, times):
    return kr.Interactions.from_frame(data.to_frame().assign(time=times), time="time")


def test_timed_data_is_split_by_time_and_the_dates_are_named(timed):
    (cut,) = hold_out(as_dataset(timed), None, [0.2], 0, exclude_seen=True)
    test = kr.split.by_time(timed)[1]
    assert triples(as_interactions(cut.held)) == triples(test)
    first, last = test.to_frame()["time"].iloc[[0, -1]]
    assert cut.describe() == f"the events from {first:%Y-%m-%d} to {last:%Y-%m-%d}"


@pytest.mark.parametrize(
    ("times", "cause"),
    [
        (lambda log: 7, "the same time"),
        (lambda log: np.arange(len(log)) // (len(log) - 3), "the same time"),
        (lambda log: log["user"], "comes back"),
        (lambda log: log["user"].mask((log["user"] < 3) & (log.index > 2000), 5000), "comes back"),
    ],
    ids=["one time", "nearly one time", "nobody returns", "three return"],
)
def test_data_that_cannot_be_split_by_time_falls_back_with_a_note(timed, times, cause, notes):
    data = as_dataset(retimed(timed, times))
    found, expected = (hold_out(data, by, [0.2, 0.1], 0, exclude_seen=True) for by in (None, "user"))
    assert [triples(as_interactions(cut.held)) for cut in found] == [
        triples(as_interactions(cut.held)) for cut in expected
    ]
    assert cause in notes.text


def test_a_split_that_was_asked_for_does_not_fall_back(small):
    with refused("needs the time"):
        kr.compare(small, by="time")


def test_rolling_windows_follow_one_another(timed):
    events = timed.to_frame()
    for place, (train, test) in enumerate(kr.split.rolling(timed, windows=3, test_size=0.1)):
        start = 2800 + 400 * place
        assert train.to_frame().equals(events[:start])
        assert test.to_frame().equals(events[start : start + 400].reset_index(drop=True))
    with refused("nothing to train on"):
        kr.split.rolling(timed, windows=5, test_size=0.2)


@pytest.fixture(scope="module")
def result(timed):
    return kr.compare(timed, models="wmf", windows=2, random_state=0)


def test_compare_tests_a_model_that_has_learned_all_the_earlier_events(timed, result):
    rest, test = kr.split.by_time(timed)
    row = result.table.set_index("model").loc["WMF"]
    assert row["recall@20"] == kr.evaluate(kr.WMF(random_state=0).fit(rest), test)["recall@20"]
    scores = []
    for _ in range(2):
        rest, held = kr.split.by_time(rest, test_size=0.125)
        scores.append(kr.evaluate(kr.WMF(random_state=0).fit(rest), held)["recall@20"])
    assert row["validation"] == pytest.approx(np.mean(scores))
    assert result.table["model"].tolist() == ["WMF", "Popularity"]


def test_the_breakdown_holds_what_a_user_would_measure(timed, result):
    train, test = kr.split.by_time(timed)
    lengths = train.to_frame().groupby("user")["item"].nunique()
    table = result.breakdown.set_index("model")
    assert set(table.index) == {"WMF", "Popularity", "Trending", "Repeat", "ItemKNN"}
    for model in (kr.WMF(random_state=0), kr.Repeat()):
        new, every = (kr.evaluate(model.fit(train), test, exclude_seen=flag) for flag in (True, False))
        scores = new.per_user["recall@20"]
        known = lengths.reindex(scores.index)
        middle = int(lengths[lengths.index.isin(test.to_frame()["user"])].median())
        expected = {
            "new_items": scores[known > 0].mean(),
            "all_events": every.per_user["recall@20"].filter(lengths.index).mean(),
            "short_history": scores[known <= middle].mean(),
            "long_history": scores[known > middle].mean(),
            "no_history": scores[known.isna()].mean(),
            "coverage": new["coverage@20"],
        }
        assert table.loc[type(model).__name__].to_dict() == pytest.approx(expected)
    found = comparison.breakdown_of(result)
    users, items = (test.to_frame()[side].drop_duplicates() for side in ("user", "item"))
    assert (found.new_users, found.new_items) == ((users >= 1000).mean(), (items == 1000).mean())


def test_the_page_names_the_dates_and_has_no_empty_section(result):
    page = result.to_html()
    assert "the events from 2024-10" in page
    assert 'id="breakdown"' in page
    assert "friend" not in page.lower()


def test_repeats_can_decide():
    log = pd.DataFrame({"user": np.arange(2000) % 100, "time": np.arange(2000)})
    log["item"] = log["user"] * 2 + np.random.default_rng(0).integers(3, size=2000)
    data = kr.Interactions.from_frame(log, time="time")
    found = kr.compare(data, models="repeat", exclude_seen=False, metric="recall@3")
    assert (found.table["model"][0], "new_items" in found.breakdown) == ("Repeat", False)  # Nothing held out is new.
    assert kr.tune(kr.Repeat(), data, trials=2, exclude_seen=False, metric="recall@3").score == 1


def test_tuning_is_by_time_and_its_log_keeps_the_split(timed, tmp_path):
    log = tmp_path / "log.json"
    found = kr.tune(kr.WMF(), timed, trials=3, log=log, random_state=0, metric="recall@20")
    train, held = kr.split.by_time(timed, test_size=0.15)
    assert found.default_score == kr.evaluate(kr.WMF(random_state=0).fit(train), held)["recall@20"]
    assert json.loads(log.read_text())["by"] == "time"
    assert found.breakdown["model"].tolist() == ["WMF", "Repeat", "Trending", "ItemKNN", "Popularity"]
    resumed = kr.tune(kr.WMF(), timed, trials=3, log=log, metric="recall@20")
    assert resumed.breakdown.equals(found.breakdown)
    for data, options in ((timed, {"by": "user"}), (retimed(timed, lambda log: -np.arange(len(log))), {})):
        with refused("another split"):
            kr.tune(kr.WMF(), data, log=log, metric="recall@20", **options)


def test_a_log_that_names_no_split_resumes_by_user(timed, tmp_path):
    log = tmp_path / "log.json"
    kr.tune(kr.WMF(), timed, trials=2, log=log, by="user", random_state=0)
    saved = json.loads(log.read_text())
    log.write_text(json.dumps({name: saved[name] for name in ("subject", "seed", "defaults", "trials")}))
    whole = kr.tune(kr.WMF(), timed, trials=4, by="user", random_state=0)
    assert kr.tune(kr.WMF(), timed, trials=4, log=log).trials["score"].equals(whole.trials["score"])
