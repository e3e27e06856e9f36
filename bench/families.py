"""What each family of Blend's signals earns, found by holding its weights at 0."""

from functools import partial
from typing import Any
from unittest.mock import patch

import kithrec as kr
from kithrec.models.blend import training
from kithrec.models.blend.learning import learn_mixture
from kithrec.models.blend.mixture import Mixture
from kithrec.models.internals import state_of
from kithrec.signals.base import Signal
from kithrec.signals.signal_set import SignalSet

from .quality import TITLES
from .results import Cells, Row
from .tasks import task

FAMILIES = "funnel", "cart", "habit", "sequence", "trend", "neighbours", "taste"


def family_of(signal: Signal) -> str:
    """Go by the signal's file, except for those of one kind, of the cart, and of the next basket."""
    if signal.kind is not None:
        return "funnel"
    if signal.reads_cart:
        return "cart"
    if signal.name == "had before":  # It only sets a level, without which the others' weights mean nothing.
        return ""
    return type(signal).__module__.rpartition(".")[2].replace("cart", "sequence")


def fitted_without(family: str | None, name: str) -> kr.Blend:
    def learn(
        signal_set: SignalSet, holdout: Any, new_items: Any, horizon: float, disabled: list[int], threads: int
    ) -> Mixture:
        columns = [j for j, signal in enumerate(signal_set.signals) if family_of(signal) == family]
        return learn_mixture(signal_set, holdout, new_items, horizon, disabled + columns, threads)

    with patch.object(training, "learn_mixture", learn):
        return kr.Blend(random_state=0, **task(name).settings).fit(task(name).train, progress=False)


def _measure(name: str) -> Row:
    def score(model: kr.Blend) -> float:
        return next(iter(task(name).score(model).values()))

    whole = fitted_without(None, name)
    present = set(map(family_of, state_of(whole).weights.signals)) - ({"cart"} if task(name).carts is None else set())
    without = {own.title(): score(fitted_without(own, name)) if own in present else None for own in FAMILIES}
    return {"Data": TITLES[name][0], "All": score(whole)} | without


def families() -> Cells:
    return {name: partial(_measure, name) for name in ("taobao", "tmall", "shop-cart", "tafeng", "ml-1m")}
