"""The splits that kithrec.split exports."""

import datetime
import numbers

import numpy as np
import pandas as pd

from .._arrays import Array, Mask
from .._errors import InputError
from .._limits import Integer, RandomState, seed, share
from .._messages import option, quoted
from ._events import Events
from ._interactions import Interactions, as_interactions
from ._parsing import to_moments
from ._sparse import SparseRows


def per_user(
    data: Interactions, *, test_size: float = 0.2, random_state: RandomState = None
) -> tuple[Interactions, Interactions]:
    """Holds out a random share of each user's distinct pairs, and returns ``(train, test)``.

    A user's count is rounded up or down at random, so the share is right overall. Everyone keeps a pair in `train`.
    """
    data, rng = as_interactions(data, "data"), _generator(random_state)
    held = random_pairs(data._rows, _shares(data._rows.lengths(), share("test_size", test_size), rng), rng)
    return data._with_pairs(~held), data._with_pairs(held)


def cold_users(
    data: Interactions, *, test_size: float = 0.2, keep: int = 0, random_state: RandomState = None
) -> tuple[Interactions, Interactions]:
    """Leaves a random share of the users only `keep` random pairs in training, and returns ``(train, test)``.

    The share is of the users who have more than `keep` pairs.
    """
    data, rng, keep = as_interactions(data, "data"), _generator(random_state), Integer(0, 2**31)("keep", keep)
    lengths = data._rows.lengths()
    held = random_pairs(data._rows, (lengths - keep) * _random_users(lengths, keep + 1, test_size, rng), rng)
    return data._with_pairs(~held), data._with_pairs(held)


def new_users(
    data: Interactions, *, test_size: float = 0.2, history_size: float = 0.8, random_state: RandomState = None
) -> tuple[Interactions, Interactions, Interactions]:
    """Takes a random share of the users out of training, and returns ``(train, history, test)``.

    The share is of the users who have two pairs or more. `history` gets `history_size` of their pairs and `test` the
    rest, at least one each. Pass both to ``evaluate(model, test, history=history)``.
    """
    data, rng = as_interactions(data, "data"), _generator(random_state)
    lengths = data._rows.lengths()
    chosen = _random_users(lengths, 2, test_size, rng)
    counts = np.maximum(_shares(lengths, 1 - share("history_size", history_size), rng), 1)
    held, absent = random_pairs(data._rows, counts * chosen, rng), np.repeat(chosen, lengths)
    return data._with_pairs(~absent), data._with_pairs(absent & ~held), data._with_pairs(held)


def leave_last(data: Interactions, *, n: int = 1) -> tuple[Interactions, Interactions]:
    """Holds out the last `n` events of each user who has more than `n`, and returns ``(train, test)``.

    Events at the same time go by item order. Repeats are merged after the split, so a pair may be in both parts.
    """
    (log, times), n = _timed(data, "leave_last"), Integer(1, 2**31)("n", n)
    order = np.lexsort((log.items, times, log.users))
    counts = np.bincount(log.users, minlength=data.shape[0])
    owners = log.users[order]
    held = np.empty(len(log), bool)
    held[order] = (np.cumsum(counts)[owners] - np.arange(len(log)) <= n) & (counts[owners] > n)
    return data._with_events(log.select(~held)), data._with_events(log.select(held))


def by_time(
    data: Interactions, *, test_size: float | None = None, cutoff: float | str | datetime.date | None = None
) -> tuple[Interactions, Interactions]:
    """Holds out every event from one moment on, and returns ``(train, test)``.

    The moment is `cutoff`, or the one that holds out nearest to `test_size` of the events (0.2 by default). Repeats
    are merged after the split. The friendship graph is undated, so `train` may hold links made after that moment.
    """
    log, times = _timed(data, "by_time")
    if cutoff is not None and test_size is not None:
        raise InputError(f"Give {option('cutoff')} or {option('test_size')}, not both.")
    if cutoff is None:
        changes = np.flatnonzero(times[1:] != times[:-1]) + 1
        wanted = len(times) * (1 - share("test_size", 0.2 if test_size is None else test_size))
        first_held = int(changes[np.abs(changes - wanted).argmin()]) if len(changes) else 0
    else:
        first_held = int(np.count_nonzero(times < _moment(cutoff, times)))
    if not 0 < first_held < len(times):
        span = f"run from {times[0]} to {times[-1]}" if len(times) else "are none"
        raise InputError(f"The split leaves one part empty: the events {span}. Cut between two different times.")
    held = np.arange(len(times)) >= first_held
    return data._with_events(log.select(~held)), data._with_events(log.select(held))


def _generator(random_state: RandomState) -> np.random.Generator:
    return np.random.default_rng(seed("random_state", random_state))


def _shares(lengths: Array, fraction: float, rng: np.random.Generator) -> Array:
    counts: Array = np.floor(lengths * fraction + rng.random(len(lengths))).astype(np.int64)
    return counts.clip(max=lengths - 1)


def _random_users(lengths: Array, least: int, test_size: float, rng: np.random.Generator) -> Mask:
    eligible, fraction = np.flatnonzero(lengths >= least), share("test_size", test_size)
    if len(eligible) < 2:
        raise InputError(f"This split needs two users with {least:,} or more pairs. Use more data, or another split.")
    chosen = np.zeros(len(lengths), bool)
    count = min(max(round(fraction * len(eligible)), 1), len(eligible) - 1)
    chosen[rng.choice(eligible, count, replace=False)] = True
    return chosen


def random_pairs(rows: SparseRows, counts: Array, rng: np.random.Generator) -> Mask:
    """Marks counts[u] random entries of each row u."""
    owners = rows.row_numbers()
    shuffled = np.argsort(owners.astype(np.int64) << 32 | rng.integers(2**32, size=rows.nnz), kind="stable")
    marked = np.empty(rows.nnz, bool)
    marked[shuffled] = np.arange(rows.nnz) < (rows.indptr[:-1] + counts)[owners]
    return marked


def _timed(data: Interactions, split: str) -> tuple[Events, Array]:
    log = as_interactions(data, "data")._log
    if log is None or log.times is None:
        raise InputError(f"The split {split} needs the time of each event. Name its column with {option('time')}.")
    return log, log.times


def _moment(cutoff: object, times: Array) -> Array:
    if times.dtype.kind == "M":
        moment = to_moments(pd.Series([str(cutoff)]), None)
    else:
        moment = np.asarray(pd.to_numeric([cutoff if isinstance(cutoff, numbers.Real | str) else ""], errors="coerce"))
    if pd.isna(moment[0]):
        raise InputError(f"The cutoff {quoted(cutoff)} is not a time like the data's. Give one such as {times[0]}.")
    return moment
