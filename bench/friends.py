"""What friends add, and the RBMs with no settings. Each figure is a mean over seeds 0 to 4."""

import argparse
import itertools
from collections.abc import Callable
from functools import partial
from statistics import mean
from typing import Any

import kithrec as kr

from .measuring import DATA_SETS, measured, show

SEEDS = range(5)
WITH_GRAPHS = "lastfm", "delicious", "filmtrust", "yelp"
Split = Callable[..., tuple[kr.Interactions, kr.Interactions]]


def recall(kind: Any, data: kr.Interactions, split: Split, rewired: bool = False) -> float:
    def one(seed: int) -> float:
        train, test = split(data, random_state=seed)
        model = kind() if kind is kr.Popularity else kind(random_state=seed)
        model.fit(kr.social.rewire(train, random_state=seed) if rewired else train, progress=False)
        return kr.evaluate(model, test, metrics="recall@20")["recall@20"]

    return mean(map(one, SEEDS))


def histories() -> None:
    splits: dict[str, Split] = {f"{keep} items": partial(kr.split.cold_users, keep=keep) for keep in (0, 3)}
    rows = []
    for name, (history, split) in itertools.product(WITH_GRAPHS, (splits | {"full": kr.split.per_user}).items()):
        data = DATA_SETS[name]()
        found = {kind.__name__: recall(kind, data, split) for kind in (kr.Popularity, kr.WMF, kr.SocialWMF)}
        rows.append({"data": name, "history": history, **found, "rewired": recall(kr.SocialWMF, data, split, True)})
    show("Recall@20 by length of history", rows)


def rbm_defaults() -> None:
    rows = []
    for kind in (kr.RBM, kr.SocialRBMWing, kr.SocialRBMDeep):
        found, seconds, _ = measured(partial(recall, kind, DATA_SETS["lastfm"](), kr.split.per_user))
        rows.append({"model": kind.__name__, "recall@20": found, "seconds": seconds / len(SEEDS)})
    show("Last.fm, with no settings", rows)
    show(
        "Yelp, with no settings",
        [{"model": "RBM", "recall@20": recall(kr.RBM, DATA_SETS["yelp"](), kr.split.per_user)}],
    )


def tuned() -> None:
    """Random 8:1:1 splits and 64 factors. Each split's settings are chosen on its own validation part."""
    choices = {"alpha": (10, 20, 40), "ridge_per_alpha": (2, 3, 4.5), "friend_strength": (0, 0.05)}
    results = []
    for seed in SEEDS:
        rest, test = kr.split.per_user(DATA_SETS["lastfm"](), test_size=0.1, random_state=seed)
        train, validation = kr.split.per_user(rest, test_size=1 / 9, random_state=seed)
        shared: dict[str, Any] = {"factors": 64, "epochs": 12, "regularization_exponent": 1, "friend_fade": 1000}
        models = [
            kr.SocialWMF(
                alpha=alpha, regularization=alpha * ridge, friend_strength=strength, random_state=seed, **shared
            ).fit(train)
            for alpha, ridge, strength in itertools.product(*choices.values())
        ]
        best = max(models, key=lambda model: kr.evaluate(model, validation, metrics="ndcg@10")["ndcg@10"])
        scores = kr.evaluate(best, test, metrics=["recall@10", "ndcg@10"], exclude=validation)
        results.append(
            {name: best.params_[name] for name in ("alpha", "regularization", "friend_strength")} | dict(scores)
        )
    show("SocialWMF on Last.fm, tuned", [*results, {name: mean(row[name] for row in results) for name in scores}])


def main() -> None:
    parts = {part.__name__: part for part in (histories, rbm_defaults, tuned)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts, nargs="+", default=parts)
    for name in parser.parse_args().only:
        parts[name]()


if __name__ == "__main__":
    main()
