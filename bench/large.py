"""Large models: a fit's memory and serial share, one event's update, and similar items for a whole catalogue."""

import os
from functools import partial
from statistics import median
from time import process_time
from unittest.mock import patch

import numpy as np
import pandas as pd

import kithrec as kr

from .catalogues import with_features
from .measuring import THREADS, measured, megabytes, sized, timed
from .processes import in_new_process
from .results import Cells, Row

MILLION = sized(1_000_000, 5000)
_CHECKED_ITEMS = 2000
_UPDATES = 6
_NEIGHBOURS = 10


def _title(model: str, times: bool) -> str:
    return f"{model}, with times" if times else model


def _fit_memory(events: int, times: bool) -> Row:
    data = kr.datasets.synthetic(users=events // 50, items=events // 100, events=events, times=times, random_state=0)
    _, seconds, peak = measured(
        lambda: kr.Blend(factors=128, threads=THREADS, random_state=0).fit(data, progress=False)
    )
    title = "Times" if times else "Neither"
    return {"Events": events, "Items": events // 100, "Times or titles": title, "Seconds": seconds, "Peak MB": peak}


def _titled_shop(n_items: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return five events an item, with a user for every five items. A title has 8 of 50,000 words, 3 its topic's."""
    rng = np.random.default_rng(0)
    topics = n_items // 500
    words = np.hstack([rng.zipf(1.3, (n_items, 5)) % 50_000, rng.integers(20, size=(n_items, 3))])
    words[:, 5:] = (words[:, 5:] + np.arange(n_items)[:, None] % topics * 20) % 50_000
    spellings = np.array([f"word{number}" for number in range(50_000)], object)
    titles = pd.DataFrame({"item": np.arange(n_items), "title": [" ".join(spellings[row]) for row in words]})
    users = rng.integers(n_items // 5, size=5 * n_items)
    topic = (users * 7 + rng.integers(3, size=len(users)) ** 5) % topics
    items = topic + topics * (500 * rng.random(len(users)) ** 2).astype(int)
    return pd.DataFrame({"user": users, "item": items, "time": np.arange(len(users))}), titles


def _titled_memory() -> Row:
    """Measure the whole process, through reading, the fit and a first batch of lists."""
    log, titles = _titled_shop(MILLION)
    model = kr.Blend(threads=THREADS, random_state=0)
    _, seconds = timed(lambda: model.fit(with_features(log, item_features=titles), progress=False))
    model.recommend(model.user_ids_[:1000])
    row = {"Events": len(log), "Items": MILLION, "Times or titles": "Both"}
    return row | {"Seconds": seconds, "Peak MB": megabytes("VmHWM")}


def memory() -> Cells:
    sizes = {"small": (MILLION // 2, False), "small, times": (MILLION // 2, True), "large, times": (5 * MILLION, True)}
    cells: Cells = {name: partial(in_new_process, _fit_memory, *size) for name, size in sizes.items()}
    return cells | {"titles": partial(in_new_process, _titled_memory)}


def _serial_share(name: str, times: bool) -> Row:
    """Two threads take s + p / 2 on the clock and s + p on the processors. Time lost to uneven loops counts in s."""
    kind = getattr(kr, name)
    kind().fit(kr.datasets.synthetic(times=times, random_state=0), progress=False)  # Imports do not count.
    data = kr.datasets.synthetic(
        users=MILLION * 4 // 10, items=MILLION // 10, events=MILLION * 224 // 10, times=times, random_state=0
    )
    before = process_time()
    _, seconds = timed(lambda: kind(threads=2, random_state=0).fit(data, progress=False))
    work = process_time() - before
    share = (2 * seconds - work) / work
    return {
        "Model": _title(name, times),
        "Seconds": seconds,
        "Serial share, %": 100 * share,
        "The speed-up that it allows on 16 cores": 1 / (share + (1 - share) / 16),
        "details": {"pairs": data.nnz, "processor seconds": work},
    }


def serial() -> Cells:
    def without_spinning(name: str, times: bool) -> Row:
        with patch.dict(os.environ, OMP_WAIT_POLICY="passive", OPENBLAS_NUM_THREADS="1"):
            return in_new_process(_serial_share, name, times)

    return {_title(*case): partial(without_spinning, *case) for case in (("Blend", True), ("WMF", False))}


def _catalogue(items: int, times: bool = False) -> kr.Interactions:
    return kr.datasets.synthetic(users=items * 3 // 10, items=items, events=5 * items, times=times, random_state=0)


def _update(name: str, times: bool) -> Row:
    data = _catalogue(MILLION, times)
    model = getattr(kr, name)(factors=64, threads=THREADS, random_state=0)
    _, fit_seconds = timed(lambda: model.fit(data, progress=False))

    def update_and_list(minute: int, user: int, item: int) -> None:
        moment = (
            {"time": [pd.Timestamp("2024-12-31") + pd.Timedelta(minutes=minute)]} if times else {}
        )  # The log's end.
        model.update({"user": [user], "item": [item]} | moment).recommend([user])

    pairs = np.random.default_rng(0).integers([len(data.user_ids), MILLION], size=(_UPDATES, 2))
    first, *later = (timed(partial(update_and_list, minute, *pair))[1] for minute, pair in enumerate(pairs))
    return {
        "Model": _title(name, times),
        "The fit, s": fit_seconds,
        "The first update and list, s": first,
        "Each later one, s": median(later),
        "Its share of the fit, %": 100 * median(later) / fit_seconds,
    }


def update() -> Cells:
    cases = ("Blend", True), ("Blend", False), ("WMF", False)
    return {_title(*case): partial(in_new_process, _update, *case) for case in cases}


def _similar(count: int) -> Row:
    log = _catalogue(count).to_frame()
    first_uses = log.sample(count, random_state=0).assign(item=np.arange(count))  # So that every item has a vector.
    data = kr.Interactions.from_frame(pd.concat([log, first_uses]))
    model = kr.WMF(factors=64, threads=THREADS, random_state=0).fit(data, progress=False)
    found, seconds = timed(partial(model.similar_items, n=_NEIGHBOURS, approximate=True))
    some = np.random.default_rng(0).choice(model.item_ids_, min(_CHECKED_ITEMS, count), replace=False)
    model.similar_items(some[:1])
    exact, exact_seconds = timed(partial(model.similar_items, some, n=_NEIGHBOURS))
    found = found.merge(exact[exact["rank"] == _NEIGHBOURS], on="item", suffixes=("", " at the end"))
    is_listed = found.merge(exact[["item", "similar"]], how="left", indicator=True)["_merge"] == "both"
    is_true = is_listed | (found["score"] >= found["score at the end"])  # An item that ties with the last is as good.
    return {
        "Items": count,
        "`approximate=True`, s": seconds,
        "The share of the true ten that it finds": is_true.sum() / len(exact),
        "Exact, s": exact_seconds * count / len(some),
    }


def similar() -> Cells:
    return {"a tenth": partial(_similar, MILLION // 10), "a million": partial(_similar, MILLION)}
