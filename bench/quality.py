"""Blend with no settings, beside WMF and the plain rules; and each single model at its best on validation data."""

from collections.abc import Callable
from functools import partial
from statistics import mean
from typing import Any

import kithrec as kr

from .measuring import SEEDS, sized, timed
from .results import Cells, Row
from .tasks import RANDOM_SPLITS, task

TRIALS = {"WMF": 16, "ItemKNN": 12, "Trending": 10, "Repeat": 12}
_MEASURES = {"recall": "Recall", "hit_rate": "Hits"}
# The data, and what is held out. The shop is scored twice.
_TUNED_TASKS = {
    "shop": ("Shop", "Last 30 days", "The same, new"),
    "grocer": ("Grocer", "Last 14 days"),
    "beauty-next": ("Beauty", "Next item"),
    "beauty": ("Beauty", "Latest tenth"),
    "movielens": ("MovieLens small", "Latest tenth"),
    "gowalla": ("Gowalla", "Published"),
    "yelp2018": ("Yelp2018", "Published"),
    "lastfm": ("Last.fm", "Random"),
    "delicious": ("Delicious", "Random"),
    "filmtrust": ("FilmTrust", "Random"),
    "yelp": ("Yelp", "Random"),
    "citeulike": ("CiteULike", "Random"),
}
TITLES = _TUNED_TASKS | {
    "taobao": ("Taobao", "A purchase"),
    "tmall": ("Tmall", "Latest purchases"),
    "retailrocket": ("Retailrocket", "Latest purchases"),
    "shop-cart": ("Shop", "Half a cart"),
    "grocer-cart": ("Grocer", "Half a cart"),
    "tafeng": ("Ta-Feng", "Last basket"),
    "ml-1m": ("MovieLens 1M", "Next item"),
    "diginetica": ("Diginetica", "Next click"),
}


def _repeat_choices(name: str) -> tuple[bool, ...]:
    """Return, for each row of a task, whether a user's own items count."""
    return (True, False) if name == "shop" else (task(name).has_repeats,)


def _tested(model: kr.Model, name: str) -> list[dict[str, float]]:
    """Return the measures and the fit's seconds for each row of the task, as means over its seeds."""
    has_seed = "random_state" in model.get_params()
    is_rough = name == "movielens" and has_seed  # It has few test users.
    runs = []
    for seed in SEEDS if name in RANDOM_SPLITS or is_rough else SEEDS[:1]:
        job = task(name, seed=seed if name in RANDOM_SPLITS else 0)
        if has_seed:
            model.set_params(random_state=seed)
        _, seconds = timed(partial(model.fit, job.train, progress=False))
        runs.append([job.score(model, repeats) | {"seconds": seconds} for repeats in _repeat_choices(name)])
    return [{key: mean(run[key] for run in own) for key in own[0]} for own in zip(*runs, strict=True)]


def _rules(name: str) -> list[Callable[[], kr.Model]]:
    job = task(name)
    columns = job.train.to_frame().columns
    suits = {kr.Popularity: True, kr.Trending: "time" in columns, kr.Repeat: job.has_repeats}
    return [rule for rule, is_suited in (suits | {kr.Reminder: "kind" in columns}).items() if is_suited]


def _default_rows(name: str) -> list[Row]:
    job = task(name)
    data, *held_out = TITLES[name]
    measure = job.measures[0]
    blend = _tested(kr.Blend(**job.settings), name)
    plain = _tested(kr.WMF(), name)
    rules = {rule.__name__: _tested(rule(), name) for rule in _rules(name)}
    rows = []
    for place, title in enumerate(held_out):
        scores = {rule: own[place][measure] for rule, own in rules.items()}
        best = max(scores, key=scores.__getitem__)
        rows.append(
            {
                "Data": data,
                "Held out": title,
                "Measure": f"{_MEASURES[measure]}@{job.k}",
                "`Blend()`": blend[place][measure],
                "Fit, s": blend[place]["seconds"],
                "`WMF()`": plain[place][measure],
                "Best plain rule": f"`{best}`",
                "Its score": scores[best],
                "details": {"Blend": {own: blend[place][own] for own in job.measures[1:]}, "rules": scores},
            }
        )
    return rows


def defaults() -> Cells:
    return {name: partial(_default_rows, name) for name in TITLES}


def _tuned(model: kr.Model, name: str, repeats: bool) -> kr.Model:
    twin = task(name, validation=True)
    measure = twin.measures[0]
    if isinstance(model, kr.EASE):  # Its fits are the slowest, and it has one parameter that matters.
        usual = model.fit(twin.train).params_["regularization"]
        scores = {usual: twin.score(model, repeats)[measure]}
        for ridge in (usual * 3,) if twin.train.nnz > 500_000 else (usual / 3, usual * 3):
            scores[ridge] = twin.score(kr.EASE(regularization=ridge).fit(twin.train), repeats)[measure]
        return kr.EASE(regularization=max(scores, key=scores.__getitem__))
    options: dict[str, Any] = {"validation": twin.test, "exclude_seen": not repeats, "metric": f"{measure}@{twin.k}"}
    trials = sized(TRIALS[type(model).__name__], 2)
    return model.set_params(
        **kr.tune(model, twin.train, trials=trials, progress=False, random_state=0, **options).params
    )


def _tuned_rows(name: str) -> list[Row]:
    """Random splits get their settings from inside the training part of seed 0."""
    train = task(name).train
    factors = kr.WMF(epochs=1).fit(train, progress=False).params_["factors"]
    data, *held_out = TITLES[name]
    rows = []
    for place, (title, repeats) in enumerate(zip(held_out, _repeat_choices(name), strict=True)):
        singles = [kr.WMF(factors=factors), kr.ItemKNN(), kr.EASE()]
        singles += [kr.Trending()] * ("time" in train.to_frame()) + [kr.Repeat()] * repeats
        scores = {type(one).__name__: _tested(_tuned(one, name, repeats), name)[place]["recall"] for one in singles}
        best = max(scores, key=scores.__getitem__)
        found = {"Best single model": f"`{best}`", "Its recall": scores[best], "details": scores}
        rows.append({"Data": data, "Held out": title} | found)
    return rows


def tuned() -> Cells:
    return {name: partial(_tuned_rows, name) for name in _TUNED_TASKS}
