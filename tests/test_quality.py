"""Floors for quality on real data, a little under what docs/benchmarks.md gives for the same tasks."""

import pytest

import kithrec as kr
from bench.catalogues import catalogue, new_items, recall, with_features
from bench.tasks import task

pytestmark = [pytest.mark.real_data, pytest.mark.filterwarnings("ignore::kithrec.KithrecWarning")]


@pytest.mark.parametrize(
    ("name", "floors"),
    [
        ("shop", {True: 0.28, False: 0.138}),
        ("grocer", {True: 0.159}),
        ("beauty-next", {False: 0.098}),
        ("gowalla", {False: 0.189}),
        ("lastfm", {False: 0.285}),
        ("delicious", {False: 0.27}),
        ("taobao", {False: 0.385}),
        ("tmall", {False: 0.146}),
        ("shop-cart", {True: 0.297}),
        ("tafeng", {True: 0.161}),
        ("ml-1m", {False: 0.31}),
    ],
    ids=str,
)
def test_blend(name, floors):
    """`floors` are by whether a user's own items count."""
    job = task(name)
    model = kr.Blend(random_state=0, **job.settings).fit(job.train)
    for repeats, floor in floors.items():
        assert job.score(model, repeats)[job.measures[0]] > floor


def test_blend_on_new_items():
    split = new_items("citeulike")
    model = kr.Blend(random_state=0).fit(with_features(split.train, item_features=catalogue("citeulike")))
    assert recall(model.recommend(split.held["user"].unique(), 20, allow=split.new), split.held) > 0.34


@pytest.mark.parametrize(
    ("kind", "name", "floor"),
    [
        (kr.WMF, "gowalla", 0.159),
        (kr.ItemKNN, "gowalla", 0.168),
        (kr.Repeat, "shop", 0.25),
        (kr.Repeat, "grocer-cart", 0.115),
        (kr.Repeat, "tafeng", 0.125),
        (kr.Reminder, "taobao", 0.3),
        (kr.Reminder, "tmall", 0.135),
    ],
)
def test_single_models(kind, name, floor):
    job = task(name)
    settings = {"random_state": 0} if kind is kr.WMF else {}
    assert job.score(kind(**settings).fit(job.train))["recall"] > floor
