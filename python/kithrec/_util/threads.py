"""Sharing NumPy's work among threads, for passes over large arrays that have no kernel."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import partial
from typing import TypeVar

import numpy as np

from kithrec._util.arrays import Array
from kithrec._util.resources import thread_count, using_threads

_Part = TypeVar("_Part")
_Result = TypeVar("_Result")

_RUN = 1 << 18  # Elements, which fit a cache.


def in_parallel(function: Callable[[_Part], _Result], parts: Sequence[_Part]) -> list[_Result]:
    """Map `function` over `parts` on threads. The parts must not depend on their number, or the results would."""
    return list(as_they_come(function, parts))


def as_they_come(function: Callable[[_Part], _Result], parts: Sequence[_Part]) -> Iterator[_Result]:
    """Yield the results of `in_parallel` in order, so that a caller who adds them up need not hold them all."""
    if (threads := min(thread_count(), len(parts))) < 2:
        yield from map(function, parts)
        return
    with using_threads(1):
        context = copy_context()
    with ThreadPoolExecutor(threads) as pool:
        yield from pool.map(lambda part: context.copy().run(function, part), parts)


def runs_of(length: int, size: int) -> list[slice]:
    return [slice(start, start + size) for start in range(0, max(length, 1), size)]


def elementwise(function: Callable[[Array], Array], values: Array) -> Array:
    """function(values), for a function whose result for an element depends on no other."""
    if len(values) <= _RUN:
        return function(values)
    first = function(values[:1])
    result = np.empty((len(values), *first.shape[1:]), first.dtype)
    in_parallel(lambda run: np.copyto(result[run], function(values[run])), runs_of(len(values), _RUN))
    return result


def taken(values: Array, positions: Array) -> Array:
    return elementwise(partial(values.take, axis=0), positions)
