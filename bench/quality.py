"""Blend and WMF with no settings, beside each single model or rule at its best on validation data.

Random splits give the mean over seeds 0 to 4, with settings chosen inside the training part of seed 0.
"""

import argparse
import warnings
from typing import Any

import pandas as pd

import kithrec as kr

from .measuring import show
from .tasks import NAMES, RANDOM_SPLITS, task

TRIALS = {"WMF": 16, "ItemKNN": 12, "Trending": 10, "Repeat": 12}
LARGER_BLENDS = [{"factors": 256}, {"factors": 512}]  # For the published splits.


def tested(model: kr.Model, name: str, repeats: bool) -> dict[str, float]:
    runs = []
    for seed in range(5 if name in RANDOM_SPLITS else 1):
        job = task(name, seed=seed)
        if "random_state" in model.get_params():
            model.set_params(random_state=seed)
        runs.append(job.score(model.fit(job.train, progress=False), repeats))
    return {str(metric): float(mean) for metric, mean in pd.DataFrame(runs).mean().items()}


def tuned(model: kr.Model, name: str, repeats: bool) -> kr.Model:
    twin = task(name, validation=True)
    measure = twin.measures[0]
    if isinstance(model, kr.EASE):  # Its fits are the slowest, and it has one parameter that matters.
        usual = model.fit(twin.train).params_["regularization"]
        scores = {usual: twin.score(model, repeats)[measure]}
        for ridge in (usual * 3,) if twin.train.nnz > 500_000 else (usual / 3, usual * 3):
            scores[ridge] = twin.score(kr.EASE(regularization=ridge).fit(twin.train), repeats)[measure]
        return kr.EASE(regularization=max(scores, key=scores.__getitem__))
    options: dict[str, Any] = {"validation": twin.test, "exclude_seen": not repeats, "metric": f"{measure}@{twin.k}"}
    found = kr.tune(model, twin.train, trials=TRIALS[type(model).__name__], progress=False, random_state=0, **options)
    return model.set_params(**found.params)


def measure(name: str, repeats: bool, names: list[str]) -> dict[str, dict[str, float]]:
    plain = kr.WMF()
    job = task(name)
    columns = job.train.to_frame().columns
    found = {"Blend": tested(kr.Blend(**job.settings), name, repeats), "WMF": tested(plain, name, repeats)}
    found["Popularity"] = tested(kr.Popularity(), name, repeats)
    if "kind" in columns:
        found["Reminder"] = tested(kr.Reminder(), name, repeats)
    singles = [kr.WMF(factors=plain.params_["factors"]), kr.ItemKNN(), kr.EASE()]
    singles += [kr.Trending()] * ("time" in columns) + [kr.Repeat()] * repeats
    twin = task(name, validation=True)
    can_tune = twin.carts is None and twin.history in (None, twin.train)  # `tune` takes no carts or histories.
    for model in (one for one in singles if type(one).__name__ in names):
        if can_tune:
            found[f"{type(model).__name__}, tuned"] = tested(tuned(model, name, repeats), name, repeats)
        elif not isinstance(model, kr.WMF):
            found[type(model).__name__] = tested(model, name, repeats)
    if name in ("gowalla", "yelp2018") and "Blend" in names:
        blends = [kr.Blend(random_state=0).set_params(**settings) for settings in LARGER_BLENDS]
        best = max(blends, key=lambda blend: twin.score(blend.fit(twin.train, progress=False))["recall"])
        found[f"Blend, {best.params_['factors']} factors"] = tested(best, name, repeats)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", choices=NAMES, nargs="+", default=NAMES)
    parser.add_argument("--tune", nargs="*", default=[*TRIALS, "EASE", "Blend"], help="tune only these models")
    options = parser.parse_args()
    warnings.simplefilter("ignore", kr.KithrecWarning)
    for name in options.tasks:
        for repeats in (True, False) if name == "shop" else (task(name).has_repeats,):
            rows = [{"model": label} | row for label, row in measure(name, repeats, options.tune).items()]
            show(f"{name}, {'all events' if repeats else 'new items'}", rows)


if __name__ == "__main__":
    main()
