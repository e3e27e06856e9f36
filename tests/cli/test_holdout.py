import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import kithrec as kr
from kithrec.evaluation.evaluator import DEFAULT_METRICS

FIT = "fit orders.csv --time time -o orders.kith"


@pytest.fixture
def orders(cli):
    log = kr.datasets.synthetic(users=150, items=120, events=4000, tastes=4, times=True, random_state=0).to_frame()
    log[["user", "item", "time"]].to_csv("orders.csv", index=False)
    return kr.Interactions.read("orders.csv", time="time")


def recall(train, test):
    return kr.evaluate(kr.Blend(random_state=0).fit(train), test)["recall@20"]


@pytest.mark.parametrize(
    ("flags", "splits"),
    [
        ("", lambda data: [kr.split.by_time(data)]),
        ("--by user", lambda data: [kr.split.per_user(data, random_state=0)]),
        ("--windows 3", lambda data: kr.split.rolling(data, windows=3, test_size=0.2)),
    ],
)
def test_the_piped_table_keeps_its_rows_and_columns(cli, orders, flags, splits):
    table = pd.read_csv(io.StringIO(cli(f"{FIT} --holdout 0.2 {flags}").out))
    assert (list(table), table["model"].tolist()) == (["model", *DEFAULT_METRICS], ["Blend", "Popularity"])
    assert table["recall@20"][0] == pytest.approx(np.mean([recall(*parts) for parts in splits(orders)]))


def test_repeats_count_when_asked(cli, orders):
    table = pd.read_csv(io.StringIO(cli(f"{FIT} --holdout 0.2 --model repeat --no-exclude-seen").out))
    train, test = kr.split.by_time(orders)
    expected = kr.evaluate(kr.Repeat().fit(train), test, exclude_seen=False)
    assert table["recall@20"][0] == pytest.approx(expected["recall@20"])


@pytest.mark.usefixtures("orders")
def test_the_notes_give_the_dates_and_the_plain_rules(cli):
    notes = cli(f"{FIT} --holdout 0.2 --model blend").err
    for words in ("from 2024-10", "\nRepeat ", "\nTrending ", "all_events", "short_history", "no training event"):
        assert words in notes
    assert "--model blend" not in notes


def test_a_fit_of_bare_pairs_stays_wmf_and_mentions_blend(cli):
    assert cli("fit plays.csv -o plays.kith").err.count("--model blend") == 1
    assert type(kr.load("plays.kith")) is kr.WMF


@pytest.mark.usefixtures("orders")
def test_an_old_search_resumes_under_holdout(cli):
    cli(f"{FIT} --holdout 0.2 --by user --tune-trials 2 --tune-log log.json")
    saved = json.loads(Path("log.json").read_text())
    Path("log.json").write_text(json.dumps({name: saved[name] for name in ("subject", "seed", "defaults", "trials")}))
    cli(f"{FIT} --holdout 0.2 --tune-trials 3 --tune-log log.json")
    assert len(json.loads(Path("log.json").read_text())["trials"]) == 3
