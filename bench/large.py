"""Large models: the serial share of a fit, one event's update, and similar items for a whole catalogue."""

import argparse
import os
import warnings
from functools import partial
from statistics import median
from time import perf_counter, process_time
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd

import kithrec as kr

from .measuring import in_new_process, measured, show

MILLION = 1_000_000
_CHECKED_ITEMS = 2000


def _serial_share(name: str, times: bool) -> dict[str, Any]:
    """Two threads take s + p / 2 on the clock and s + p on the processors. Time lost to uneven loops counts in s."""
    kind = getattr(kr, name)
    kind().fit(kr.datasets.synthetic(times=times, random_state=0), progress=False)  # Imports do not count.
    data = kr.datasets.synthetic(users=400_000, items=100_000, events=22_400_000, times=times, random_state=0)
    before = process_time()
    seconds = measured(lambda: kind(threads=2, random_state=0).fit(data, progress=False))[1]
    work = process_time() - before
    share = (2 * seconds - work) / work
    row = {"model": name, "times": times, "pairs": data.nnz, "seconds": seconds, "serial share": share}
    return row | {"speed-up that it allows on 16 cores": 1 / (share + (1 - share) / 16)}


def serial() -> None:
    with patch.dict(os.environ, OMP_WAIT_POLICY="passive", OPENBLAS_NUM_THREADS="1"):  # No waiting thread spins.
        rows = [in_new_process(_serial_share, *case) for case in (("WMF", False), ("Blend", False), ("Blend", True))]
    show("With no settings", rows)


def _catalogue(items: int) -> kr.Interactions:
    return kr.datasets.synthetic(users=items * 3 // 10, items=items, events=5 * items, random_state=0)


def _update(name: str) -> dict[str, Any]:
    data = _catalogue(MILLION)
    model, fit_seconds, _ = measured(lambda: getattr(kr, name)(factors=64, random_state=0).fit(data, progress=False))
    seconds = []
    for user, item in np.random.default_rng(0).integers([len(data.user_ids), MILLION], size=(6, 2)):
        started = perf_counter()
        model.update({"user": [user], "item": [item]}).recommend([user])
        seconds.append(perf_counter() - started)
    later = median(seconds[1:])
    return {"model": name, "fit": fit_seconds, "first": seconds[0], "later": later, "share": later / fit_seconds}


def update() -> None:
    show("Seconds for one event and its user's list", [in_new_process(_update, name) for name in ("WMF", "Blend")])


def similar() -> None:
    warnings.filterwarnings("ignore", "WMF learned no vector")
    rows = []
    for count in (MILLION // 10, MILLION):
        log = _catalogue(count).to_frame()
        first_uses = log.sample(count, random_state=0).assign(item=np.arange(count))  # So that every item has a vector.
        model = kr.WMF(factors=64, random_state=0).fit(
            kr.Interactions.from_frame(pd.concat([log, first_uses])), progress=False
        )
        found, seconds, _ = measured(partial(model.similar_items, approximate=True))
        some = np.random.default_rng(0).choice(model.item_ids_, _CHECKED_ITEMS, replace=False)
        model.similar_items(some[:1])
        exact, exact_seconds, _ = measured(partial(model.similar_items, some))
        found = found.merge(exact[exact["rank"] == 10], on="item", suffixes=("", " of the tenth"))
        recall = (found["score"] >= found["score of the tenth"]).mean()
        rows.append(
            {
                "items": count,
                "seconds": seconds,
                "recall": recall,
                "exact, from a sample": exact_seconds * count / len(some),
            }
        )
    show("The ten nearest to every item, by approximate=True", rows)


def main() -> None:
    parts = {part.__name__: part for part in (serial, update, similar)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    for name in parser.parse_args().parts:
        parts[name]()


if __name__ == "__main__":
    main()
