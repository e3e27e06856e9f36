"""The quickest way for each library to come within 0.3% of the better peer's ten-epoch loss."""

import math
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from time import perf_counter
from typing import Any, NamedTuple

from threadpoolctl import threadpool_limits

from .libraries import FITS, SET_UPS, Factors, Problem
from .measuring import measured

SLACK = 0.003
MOST_EPOCHS = 30


class Plan(NamedTuple):
    seconds: float  # Of one whole fit.
    epochs: int
    settings: dict[str, Any]


class _EnoughError(Exception):
    pass


def timed_fit(library: str, problem: Problem, plan: Plan) -> tuple[Factors, float, float]:
    with threadpool_limits(1, "blas"):  # As implicit asks.
        return measured(lambda: FITS[library](problem, plan.epochs, **plan.settings))


def _course(
    peer: str, problem: Problem, settings: dict[str, Any], epochs: int, goal: float = 0, most_seconds: float = math.inf
) -> list[tuple[float, float]]:
    """The seconds and the loss after each epoch. The clock stops while the loss is computed."""
    course = []
    started = perf_counter()

    def watch(factors: Callable[[], Factors]) -> None:
        nonlocal started
        seconds = perf_counter() - started
        course.append((seconds, problem.loss(factors())))
        if course[-1][1] <= goal or seconds > most_seconds:
            raise _EnoughError
        started = perf_counter() - seconds

    with threadpool_limits(1, "blas"), suppress(_EnoughError):
        FITS[peer](problem, epochs, watch, **settings)
    return course


def plans(problem: Problem, set_ups: dict[str, list[dict[str, Any]]] = SET_UPS) -> tuple[float, dict[str, Plan]]:
    """The ten-epoch loss, and each library's plan. A peer that cannot match the other's loss has none."""
    defaults = {peer: _course(peer, problem, {}, 10) for peer in set_ups}
    reference = min(course[-1][1] for course in defaults.values())
    goal = reference * (1 + SLACK)
    found = {}
    for epochs in count(1):
        factors, seconds, _ = timed_fit("kithrec", problem, Plan(0, epochs, {}))
        if problem.loss(factors) <= goal:
            found["kithrec"] = Plan(seconds, epochs, {})
            break
        if epochs == MOST_EPOCHS:
            raise SystemExit(f"kithrec did not reach the loss in {MOST_EPOCHS} epochs.")
    for peer, options in set_ups.items():
        for settings in options:
            course = defaults[peer]
            best = found[peer].seconds if peer in found else math.inf
            if settings or course[-1][1] > goal:
                course = _course(peer, problem, settings, MOST_EPOCHS, goal, best)
            reached = [Plan(seconds, at, settings) for at, (seconds, loss) in enumerate(course, 1) if loss <= goal]
            if reached and reached[0].seconds < best:
                found[peer] = reached[0]
    return reference, found
