"""What friends add, by the length of a user's history. Each figure is a mean over seeds 0 to 4."""

from collections.abc import Callable
from functools import partial
from statistics import mean

import kithrec as kr

from .measuring import SEEDS, shrunk
from .quality import TITLES
from .results import Cells, Row

WITH_GRAPHS = "lastfm", "delicious", "filmtrust", "yelp"
Split = Callable[..., tuple[kr.Interactions, kr.Interactions]]


def recall(kind: Callable[..., kr.Model], data: kr.Interactions, split: Split) -> float:
    def one(seed: int) -> float:
        train, test = split(data, random_state=seed)
        model = kind(random_state=seed).fit(train, progress=False)
        return kr.evaluate(model, test, metrics="recall@20")["recall@20"]

    return mean(map(one, SEEDS))


def _measure(name: str) -> list[Row]:
    data = shrunk(getattr(kr.datasets, name)())
    splits: dict[str, Split] = {f"{keep} items": partial(kr.split.cold_users, keep=keep) for keep in (0, 3)}
    splits["Whole history"] = kr.split.per_user
    return [
        {"Data": TITLES[name][0], "Model": f"`{kind.__name__}()`"}
        | {history: recall(kind, data, split) for history, split in splits.items()}
        for kind in (kr.WMF, kr.SocialWMF)
    ]


def histories() -> Cells:
    return {name: partial(_measure, name) for name in WITH_GRAPHS}
