"""The quickest way for each library to come within 0.3% of the better peer's ten-epoch loss."""

import math
from collections.abc import Callable
from contextlib import suppress
from time import perf_counter
from typing import Any, NamedTuple

from threadpoolctl import threadpool_limits

from .libraries import FITS, Factors, Problem

SLACK = 0.003
REFERENCE_EPOCHS = 10
MOST_EPOCHS = 30
_FIRST_CHECKED = 3  # No peer is near the loss earlier.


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


class _EnoughError(Exception):
    pass


def fit(library: str, problem: Problem, plan: Plan) -> Factors:
    with threadpool_limits(1, "blas"):  # As implicit asks.
        return FITS[library](problem, plan.epochs, **plan.settings)


def _course(
    peer: str, problem: Problem, settings: dict[str, Any], epochs: int, goal: float = 0, most_seconds: float = math.inf
) -> tuple[list[tuple[float, float]], Factors | None]:
    """The seconds and the loss after each epoch, and the factors unless it stopped early. Checks are not timed."""
    course: list[tuple[float, float]] = []
    started = perf_counter()

    def watch(factors: Callable[[], Factors]) -> None:
        nonlocal started
        seconds = perf_counter() - started
        course.append((seconds, problem.loss(factors()) if len(course) + 1 >= _FIRST_CHECKED else math.inf))
        if course[-1][1] <= goal or seconds > most_seconds:
            raise _EnoughError
        started = perf_counter() - seconds

    with threadpool_limits(1, "blas"), suppress(_EnoughError):
        return course, FITS[peer](problem, epochs, watch, **settings)
    return course, None


def race(problem: Problem, set_ups: dict[str, list[dict[str, Any]]]) -> Race:
    """Among the peers. Each runs its default, and then its other set-ups for as long as they could still win."""
    defaults = {peer: _course(peer, problem, {}, REFERENCE_EPOCHS) for peer in set_ups}
    better = min(defaults, key=lambda peer: defaults[peer][0][-1][1])
    course, factors = defaults[better]
    assert factors is not None
    goal = course[-1][1] * (1 + SLACK)
    reached: list[tuple[Plan, str]] = []

    def enter(peer: str, settings: dict[str, Any], run: list[tuple[float, float]]) -> None:
        reached.extend((Plan(seconds, at, settings), peer) for at, (seconds, loss) in enumerate(run, 1) if loss <= goal)
        reached.sort(key=lambda entry: entry[0].seconds)

    for peer, (run, _) in defaults.items():
        enter(peer, {}, run)
    for peer, options in set_ups.items():
        seconds, loss = defaults[peer][0][-1]
        for settings in options:
            if settings or (loss > goal and seconds < reached[0][0].seconds):
                enter(peer, settings, _course(peer, problem, settings, MOST_EPOCHS, goal, reached[0][0].seconds)[0])
    return Race(better, factors, goal, reached[0][1], reached[0][0])


def fewest_epochs(is_enough: Callable[[int], bool], least: int = 1) -> int | None:
    return next(filter(is_enough, range(least, MOST_EPOCHS + 1)), None)


def epochs_to_loss(problem: Problem, goal: float) -> int:
    epochs = fewest_epochs(lambda count: problem.loss(FITS["kithrec"](problem, count)) <= goal)
    if epochs is None:
        raise SystemExit(f"kithrec did not reach the loss in {MOST_EPOCHS} epochs.")
    return epochs
