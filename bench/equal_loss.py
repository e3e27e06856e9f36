"""The quickest way for each library to come within 0.3% of the best peer's ten-epoch loss."""

import math
from collections.abc import Callable
from contextlib import suppress
from time import perf_counter
from typing import Any, NamedTuple

from threadpoolctl import threadpool_limits

from .libraries import FITS, WITHOUT_CALLBACK, Factors, Problem

SLACK = 0.003
REFERENCE_EPOCHS = 10
MOST_EPOCHS = 30
_FIRST_CHECKED = 3  # No peer is near the loss earlier.
_PROBE_EPOCHS = 2


class Plan(NamedTuple):
    seconds: float  # Of one whole fit.
    epochs: int
    settings: dict[str, Any]


class Race(NamedTuple):
    better_peer: str
    its_factors: Factors  # After ten epochs.
    goal: float  # The loss to reach.
    fastest_peer: str
    its_plan: Plan


class _Course(NamedTuple):
    points: list[tuple[Plan, float]]  # Each with its loss, by rising epochs.
    factors: Factors | None  # None if it stopped early.


class _EnoughError(Exception):
    pass


def fit(library: str, problem: Problem, plan: Plan) -> Factors:
    with threadpool_limits(1, "blas"):  # As implicit asks.
        return FITS[library](problem, plan.epochs, **plan.settings)


def _watched(
    peer: str, problem: Problem, settings: dict[str, Any], epochs: int, goal: float, most_seconds: float
) -> _Course:
    """One fit, which stops at the goal or once it is too late. Checks are not timed."""
    points: list[tuple[Plan, float]] = []
    started = perf_counter()

    def watch(factors: Callable[[], Factors]) -> None:
        nonlocal started
        plan = Plan(perf_counter() - started, len(points) + 1, settings)
        points.append((plan, problem.loss(factors()) if plan.epochs >= _FIRST_CHECKED else math.inf))
        if points[-1][1] <= goal or plan.seconds > most_seconds:
            raise _EnoughError
        started = perf_counter() - plan.seconds

    with threadpool_limits(1, "blas"), suppress(_EnoughError):
        return _Course(points, FITS[peer](problem, epochs, watch, **settings))
    return _Course(points, None)


def _refitted(
    peer: str, problem: Problem, settings: dict[str, Any], epochs: int, goal: float, most_seconds: float
) -> _Course:
    """Whole fits: of the most epochs that could be in time, and then of fewer while they reach the goal."""

    def timed(count: int) -> tuple[Plan, Factors]:
        started = perf_counter()
        factors = FITS[peer](problem, count, **settings)
        return Plan(perf_counter() - started, count, settings), factors

    count = epochs
    if most_seconds < math.inf:  # The one more allows for the start, which the probe's time includes.
        count = min(epochs, int(_PROBE_EPOCHS * most_seconds / timed(_PROBE_EPOCHS)[0].seconds) + 1)
    points: list[tuple[Plan, float]] = []
    whole = None
    while count >= _FIRST_CHECKED and (not points or points[0][1] <= goal):
        plan, factors = timed(count)
        whole = factors if count == epochs else whole
        points.insert(0, (plan, problem.loss(factors)))
        count -= 1
    return _Course(points, whole)


def _course(
    peer: str, problem: Problem, settings: dict[str, Any], epochs: int, goal: float = 0, most_seconds: float = math.inf
) -> _Course:
    return (_refitted if peer in WITHOUT_CALLBACK else _watched)(peer, problem, settings, epochs, goal, most_seconds)


def race(problem: Problem, set_ups: dict[str, list[dict[str, Any]]]) -> Race:
    """Among the peers. Each runs its default, and then its other set-ups for as long as they could still win."""
    defaults = {peer: _course(peer, problem, {}, REFERENCE_EPOCHS) for peer in set_ups}
    better = min(defaults, key=lambda peer: defaults[peer].points[-1][1])
    points, factors = defaults[better]
    assert factors is not None
    goal = points[-1][1] * (1 + SLACK)
    reached: list[tuple[Plan, str]] = []

    def enter(peer: str, course: _Course) -> None:
        reached.extend((plan, peer) for plan, loss in course.points if loss <= goal)
        reached.sort(key=lambda entry: entry[0].seconds)

    for peer, course in defaults.items():
        enter(peer, course)
    for peer, options in set_ups.items():
        plan, loss = defaults[peer].points[-1]
        could_take_more = loss > goal and plan.seconds < reached[0][0].seconds
        could_take_fewer = loss <= goal and peer in WITHOUT_CALLBACK
        for settings in options:
            if settings or could_take_more or could_take_fewer:
                enter(peer, _course(peer, problem, settings, MOST_EPOCHS, goal, reached[0][0].seconds))
    return Race(better, factors, goal, reached[0][1], reached[0][0])


def fewest_epochs(is_enough: Callable[[int], bool], least: int = 1) -> int | None:
    return next(filter(is_enough, range(least, MOST_EPOCHS + 1)), None)


def epochs_to_loss(problem: Problem, goal: float) -> int:
    epochs = fewest_epochs(lambda count: problem.loss(FITS["kithrec"](problem, count)) <= goal)
    if epochs is None:
        raise SystemExit(f"kithrec did not reach the loss in {MOST_EPOCHS} epochs.")
    return epochs
