"""What each family of Blend's signals earns, found by holding its weights at 0; and what kinds of event cost."""

import argparse
import warnings
from time import process_time
from typing import Any
from unittest.mock import patch

import kithrec as kr
from kithrec.models.blend import training
from kithrec.models.blend.learning import learn_mixture
from kithrec.models.blend.mixture import Mixture
from kithrec.models.internals import state_of
from kithrec.signals.base import Signal
from kithrec.signals.signal_set import SignalSet

from .measuring import in_new_process, measured, show
from .tasks import NAMES, task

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


def measure(name: str) -> dict[str, object]:
    def score(model: kr.Blend) -> float:
        return next(iter(task(name).score(model).values()))

    whole = fitted_without(None, name)
    present = set(map(family_of, state_of(whole).weights.signals)) - ({"cart"} if task(name).carts is None else set())
    without = {family: score(fitted_without(family, name)) if family in present else None for family in FAMILIES}
    return {"task": name, "all": score(whole)} | without


def cost_of_kinds(name: str, with_kinds: bool) -> dict[str, object]:
    """Time one thread's fit and lists, on the same events with their kinds or all as one."""
    events = task(name).train.to_frame().drop(columns="value")
    data = kr.Interactions.from_frame(
        events, kind="kind" if with_kinds else None, time="time" if "time" in events else None
    )
    started = process_time()
    model, _, megabytes = measured(lambda: kr.Blend(threads=1, random_state=0).fit(data, progress=False))
    fitted = process_time()
    model.recommend()
    return {
        "task": name,
        "kinds": with_kinds,
        "fit": fitted - started,
        "MB": megabytes,
        "lists": process_time() - fitted,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    usual = ["taobao", "tmall", "shop-cart", "tafeng", "ml-1m"]
    parser.add_argument("--tasks", choices=NAMES, nargs="+", default=usual)
    warnings.simplefilter("ignore", kr.KithrecWarning)
    show("Without each family of signals", [measure(name) for name in parser.parse_args().tasks])
    cases = [(name, with_kinds) for name in ("taobao", "tmall") for with_kinds in (False, True)]
    show("The cost of kinds, in seconds of processor time", [in_new_process(cost_of_kinds, *case) for case in cases])


if __name__ == "__main__":
    main()
