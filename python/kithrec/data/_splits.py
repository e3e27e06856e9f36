"""The splits that kithrec.split exports."""

import datetime
import numbers

import numpy as np
import pandas as pd

from .._arrays import Array, Mask
from .._errors import InputError
from .._limits import Integer, RandomState, seed, share
from .._messages import counted, note, option, quoted
from ._events import Events
from ._interactions import Interactions, as_interactions
from ._sparse import SparseRows
from ._times import parse_dates


def per_user(
    data: Interactions, *, test_size: float = 0.2, random_state: RandomState = None
) -> tuple[Interactions, Interactions]:
    """Holds out a random share of each user's distinct pairs, and returns ``(train, test)``.

    A user's count is rounded up or down at random, so the share is right overall. Everyone keeps a pair in `train`.
    """
    data, rng = as_interactions(data, "data"), _generator(random_state)
    held = random_pairs(data._rows, _shares(data._rows.lengths(), share("test_size", test_size), rng), rng)
    held_low = rng.random(len(_low(data))) < test_size
    return data._with_pairs(~held, ~held_low), data._with_pairs(held, held_low)


def cold_users(
    data: Interactions, *, test_size: float = 0.2, keep: int = 0, random_state: RandomState = None
) -> tuple[Interactions, Interactions]:
    """Leaves a random share of the users only `keep` random pairs in training, and returns ``(train, test)``.

    The share is of the users who have more than `keep` pairs.
    """
    data, rng, keep = as_interactions(data, "data"), _generator(random_state), Integer(0, 2**31)("keep", keep)
    lengths = data._rows.lengths()
    chosen = _random_users(lengths, keep + 1, test_size, rng)
    held, held_low = random_pairs(data._rows, (lengths - keep) * chosen, rng), chosen[_low(data).users]
    return data._with_pairs(~held, ~held_low), data._with_pairs(held, held_low)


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
    absent_low = chosen[_low(data).users]
    held_low = absent_low & (rng.random(len(absent_low)) >= history_size)
    history = data._with_pairs(absent & ~held, absent_low & ~held_low)
    return data._with_pairs(~absent, ~absent_low), history, data._with_pairs(held, held_low)


def leave_last(data: Interactions, *, n: int = 1) -> tuple[Interactions, Interactions]:
    """Holds out the last `n` events of each user who has more than `n`, and returns ``(train, test)``.

    A user's events at one time keep the order of their rows, so a basket may be cut; a note counts those that are.
    Repeats are merged after the split, so a pair may be in both parts.
    """
    (log, times), n = _timed(data, "leave_last"), Integer(1, 2**31)("n", n)
    order = np.argsort(log.users, kind="stable")  # The log is in order of time, and then of rows.
    counts = np.bincount(log.users, minlength=data.shape[0])
    owners = log.users[order]
    held = np.empty(len(log), bool)
    held[order] = (np.cumsum(counts)[owners] - np.arange(len(log)) <= n) & (counts[owners] > n)

    tested = np.flatnonzero(counts > n)
    first_held = np.cumsum(counts)[tested] - n
    if cut := int(np.count_nonzero(times[order[first_held]] == times[order[first_held - 1]])):
        note(
            f"For {counted(cut, 'user')}, the split cuts a basket: events that share one time are in both parts, "
            "which flatters a model. The split by time keeps baskets whole."
        )
    low, starts = _low(data), np.zeros(data.shape[0], times.dtype)
    starts[tested] = times[order[first_held]]
    held_low = (counts > n)[low.users] & (low.times >= starts[low.users]) if low else np.empty(0, bool)
    return data._with_events(~held, ~held_low), data._with_events(held, held_low)


def by_time(
    data: Interactions, *, test_size: float | None = None, cutoff: float | str | datetime.date | None = None
) -> tuple[Interactions, Interactions]:
    """Holds out every event from one moment on, and returns ``(train, test)``.

    The moment is `cutoff`, or the one that holds out nearest to `test_size` of the events (0.2 by default). Repeats
    are merged after the split. The friendship graph is undated, so `train` may hold links made after that moment.
    """
    (_, times), low = _timed(data, "by_time"), _low(data)
    if cutoff is not None and test_size is not None:
        raise InputError(f"Give {option('cutoff')} or {option('test_size')}, not both.")
    if cutoff is None:
        changes = np.flatnonzero(times[1:] != times[:-1]) + 1
        wanted = len(times) * (1 - share("test_size", 0.2 if test_size is None else test_size))
        first_held = int(changes[np.abs(changes - wanted).argmin()]) if len(changes) else 0
        moment = times[first_held : first_held + 1]
    else:
        moment = _moment(cutoff, times)
        first_held = int(np.count_nonzero(times < moment))
    if not 0 < first_held < len(times):
        span = f"run from {times[0]} to {times[-1]}" if len(times) else "are none"
        raise InputError(f"The split leaves one part empty: the events {span}. Cut between two different times.")
    held = np.arange(len(times)) >= first_held
    held_low = low.times >= moment if low else np.empty(0, bool)
    return data._with_events(~held, ~held_low), data._with_events(held, held_low)


def _low(data: Interactions) -> Events:
    """The events below `min_value`. They are split as the others are, so training knows of no later one."""
    return data._low or Events(np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0, np.float32), None, "sum")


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
        moment = parse_dates(pd.Series([str(cutoff).strip()], dtype="string"), None)
    else:
        moment = np.asarray(pd.to_numeric([cutoff if isinstance(cutoff, numbers.Real | str) else ""], errors="coerce"))
    if pd.isna(moment[0]):
        raise InputError(f"The cutoff {quoted(cutoff)} is not a time like the data's. Give one such as {times[0]}.")
    return moment
