"""Ways to hold data out. Every part keeps all the IDs and the whole friendship graph."""

import numbers
from datetime import date

import numpy as np
import pandas as pd

from kithrec._util.arrays import Array, Mask
from kithrec._util.limits import Integer, RandomState, seed, share
from kithrec._util.messages import counted, note, option, quoted
from kithrec.data.dataset import Dataset
from kithrec.data.events import Events
from kithrec.data.interactions import Interactions, as_dataset, as_interactions
from kithrec.data.readers.times import parse_dates
from kithrec.data.sparse import SparseRows
from kithrec.data.time_units import in_unit, unix_unit
from kithrec.errors import InputError

MOST_WINDOWS = 100


def per_user(
    data: Interactions, *, test_size: float = 0.2, random_state: RandomState = None
) -> tuple[Interactions, Interactions]:
    """Holds out a random share of each user's distinct pairs.

    Parameters
    ----------
    data
        An `Interactions`, or a sparse matrix of users × items.
    test_size
        The share. It is rounded up or down at random, so it is right on average, and everyone keeps at least one pair.
    random_state
        A seed, or a NumPy generator to draw one from.

    Returns
    -------
    tuple of Interactions
        ``(train, test)``, both in the shape of `data`.

    Raises
    ------
    InputError
        If `test_size` is not between 0 and 1.

    Examples
    --------
    >>> import kithrec as kr
    >>> data = kr.Interactions.from_frame({"user": [1] * 10, "item": range(10)})
    >>> [part.nnz for part in kr.split.per_user(data, test_size=0.3, random_state=0)]
    [7, 3]
    """
    train, test = hold_out_pairs(as_dataset(data), test_size, random_state)
    return as_interactions(train, data), as_interactions(test, data)


def hold_out_pairs(dataset: Dataset, test_size: float, random_state: RandomState) -> tuple[Dataset, Dataset]:
    rng = _generator(random_state)
    counts = _rounded_shares(dataset.rows.lengths(), share("test_size", test_size), rng)
    held = random_pairs(dataset.rows, counts, rng)
    held_low = rng.random(len(_low_events(dataset))) < test_size
    return dataset.select_pairs(~held, ~held_low), dataset.select_pairs(held, held_low)


def cold_users(
    data: Interactions, *, test_size: float = 0.2, keep: int = 0, random_state: RandomState = None
) -> tuple[Interactions, Interactions]:
    """Cuts a random share of users down to a few pairs each. They keep their friends.

    Parameters
    ----------
    data
        An `Interactions`, or a sparse matrix of users × items.
    test_size
        The share, of the users who have more than `keep` pairs.
    keep
        How many pairs each of them keeps for training. The rest are held out.
    random_state
        A seed, or a NumPy generator to draw one from.

    Returns
    -------
    tuple of Interactions
        ``(train, test)``, both in the shape of `data`.

    Raises
    ------
    InputError
        If fewer than two users have more than `keep` pairs.

    Examples
    --------
    >>> import kithrec as kr
    >>> train, test = kr.split.cold_users(kr.datasets.synthetic(users=100, random_state=0), random_state=0)
    >>> train.to_frame()["user"].nunique(), test.to_frame()["user"].nunique()
    (80, 20)
    """
    dataset = as_dataset(data)
    rng = _generator(random_state)
    keep = Integer(0, 2**31)("keep", keep)
    lengths = dataset.rows.lengths()
    chosen = _random_users(lengths, keep + 1, test_size, rng)
    held = random_pairs(dataset.rows, (lengths - keep) * chosen, rng)
    held_low = chosen[_low_events(dataset).users]
    train = dataset.select_pairs(~held, ~held_low)
    test = dataset.select_pairs(held, held_low)
    return as_interactions(train, data), as_interactions(test, data)


def new_users(
    data: Interactions, *, test_size: float = 0.2, history_size: float = 0.8, random_state: RandomState = None
) -> tuple[Interactions, Interactions, Interactions]:
    """Leaves a random share of users out of training, to test how a model treats someone new.

    Parameters
    ----------
    data
        An `Interactions`, or a sparse matrix of users × items.
    test_size
        The share, of the users who have two or more pairs.
    history_size
        The share of such a user's pairs from which they are encoded. Both parts get at least one.
    random_state
        A seed, or a NumPy generator to draw one from.

    Returns
    -------
    tuple of Interactions
        ``(train, history, test)``, all in the shape of `data`. Pass `history` to :func:`kithrec.evaluate`.

    Raises
    ------
    InputError
        If fewer than two users have two pairs.

    Examples
    --------
    >>> import kithrec as kr
    >>> train, history, test = kr.split.new_users(kr.datasets.synthetic(random_state=0), random_state=0)
    >>> len(kr.evaluate(kr.WMF(factors=8).fit(train), test, history=history).per_user)
    200
    """
    dataset = as_dataset(data)
    rng = _generator(random_state)
    lengths = dataset.rows.lengths()
    chosen = _random_users(lengths, 2, test_size, rng)
    counts = np.maximum(_rounded_shares(lengths, 1 - share("history_size", history_size), rng), 1)
    held = random_pairs(dataset.rows, counts * chosen, rng)
    absent = np.repeat(chosen, lengths)
    absent_low = chosen[_low_events(dataset).users]
    held_low = absent_low & (rng.random(len(absent_low)) >= history_size)
    train = dataset.select_pairs(~absent, ~absent_low)
    history = dataset.select_pairs(absent & ~held, absent_low & ~held_low)
    test = dataset.select_pairs(held, held_low)
    return as_interactions(train, data), as_interactions(history, data), as_interactions(test, data)


def leave_last(data: Interactions, *, n: int = 1) -> tuple[Interactions, Interactions]:
    """Holds out each user's last events.

    A user's events at one time keep the order of their rows, so a basket may be cut; a note counts those that are.
    Repeats are merged after the split, so a pair may be in both parts.

    Parameters
    ----------
    data
        An `Interactions` with times.
    n
        How many events to hold out, of each user who has more.

    Returns
    -------
    tuple of Interactions
        ``(train, test)``, both in the shape of `data`.

    Raises
    ------
    InputError
        If the data has no times.

    Examples
    --------
    >>> import kithrec as kr
    >>> data = kr.Interactions.from_frame({"user": [1, 1], "item": ["tea", "jam"], "day": [2, 1]}, time="day")
    >>> kr.split.leave_last(data)[1].to_frame()["item"].tolist()
    ['tea']
    """
    dataset = as_dataset(data)
    events, times = _timed_events(dataset, "leave_last")
    n = Integer(1, 2**31)("n", n)
    order = np.argsort(events.users, kind="stable")  # The events are in order of time, and then of rows.
    counts = np.bincount(events.users, minlength=dataset.shape[0])
    owners = events.users[order]
    held = np.empty(len(events), bool)
    held[order] = (np.cumsum(counts)[owners] - np.arange(len(events)) <= n) & (counts[owners] > n)

    tested = np.flatnonzero(counts > n)
    first_held = np.cumsum(counts)[tested] - n
    if cut := int(np.count_nonzero(times[order[first_held]] == times[order[first_held - 1]])):
        note(
            f"For {counted(cut, 'user')}, the split cuts a basket: events that share one time are in both parts, "
            "which flatters a model. The split by time keeps baskets whole."
        )
    low = _low_events(dataset)
    starts = np.zeros(dataset.shape[0], times.dtype)
    starts[tested] = times[order[first_held]]
    held_low = (counts > n)[low.users] & (low.times >= starts[low.users]) if low else np.empty(0, bool)
    train = dataset.select_events(~held, ~held_low)
    test = dataset.select_events(held, held_low)
    return as_interactions(train, data), as_interactions(test, data)


def by_time(
    data: Interactions, *, test_size: float | None = None, cutoff: float | str | date | np.datetime64 | None = None
) -> tuple[Interactions, Interactions]:
    """Holds out every event from one moment on.

    Repeats are merged after the split. The friendship graph is undated, so `train` may hold links made later.

    Parameters
    ----------
    data
        An `Interactions` with times.
    test_size
        The moment is the one that holds out nearest to this share of the events. By default 0.2.
    cutoff
        The moment itself, in place of `test_size`.

    Returns
    -------
    tuple of Interactions
        ``(train, test)``, both in the shape of `data`.

    Raises
    ------
    InputError
        If the data has no times, or one part would be empty.

    Examples
    --------
    >>> import kithrec as kr
    >>> train, test = kr.split.by_time(kr.datasets.synthetic(times=True, random_state=0), cutoff="2024-12-01")
    >>> train.to_frame()["time"].max().month, test.to_frame()["time"].min().month
    (11, 12)
    """
    dataset = as_dataset(data)
    _, times = _timed_events(dataset, "by_time")
    if cutoff is not None and test_size is not None:
        raise InputError(f"Give {option('cutoff')} or {option('test_size')}, not both.")
    if cutoff is None:
        changes = np.flatnonzero(times[1:] != times[:-1]) + 1
        wanted = len(times) * (1 - share("test_size", 0.2 if test_size is None else test_size))
        first_held = int(changes[np.abs(changes - wanted).argmin()]) if len(changes) else 0
        moment = times[first_held : first_held + 1]
    else:
        moment = _parse_cutoff(cutoff, times)
        first_held = int(np.count_nonzero(times < moment))
    if not 0 < first_held < len(times):
        span = f"run from {times[0]} to {times[-1]}" if len(times) else "are none"
        raise InputError(f"The split leaves one part empty: the events {span}. Cut between two different times.")
    held = np.arange(len(times)) >= first_held
    low = _low_events(dataset)
    held_low = low.times >= moment if low else np.empty(0, bool)
    train = dataset.select_events(~held, ~held_low)
    test = dataset.select_events(held, held_low)
    return as_interactions(train, data), as_interactions(test, data)


def rolling(data: Interactions, *, windows: int = 3, test_size: float = 0.1) -> list[tuple[Interactions, Interactions]]:
    """Splits by time at several moments, which shows how far a score depends on the dates chosen.

    The test parts follow one another up to the end of the log, and each has everything before it for training.

    Parameters
    ----------
    data
        An `Interactions` with times.
    windows
        How many splits, up to 100.
    test_size
        The share of all the events in each test part, as nearly as whole baskets allow.

    Returns
    -------
    list of tuple of Interactions
        ``(train, test)`` for each window, the earliest first.

    Raises
    ------
    InputError
        If the data has no times, or a part would be empty.

    Examples
    --------
    >>> import kithrec as kr
    >>> log = kr.Interactions.from_frame({"user": [1] * 10, "item": range(10), "day": range(10)}, time="day")
    >>> [(train.nnz, test.nnz) for train, test in kr.split.rolling(log, windows=2, test_size=0.2)]
    [(6, 2), (8, 2)]
    """
    _timed_events(as_dataset(data), "rolling")
    splits = []
    for size in window_shares(share("test_size", test_size), Integer(1, MOST_WINDOWS)("windows", windows)):
        data, test = by_time(data, test_size=size)
        splits.append((data, test))
    return splits[::-1]


def window_shares(size: float, windows: int) -> list[float]:
    """For windows of one size, the latest first: each one's share of what the later ones leave."""
    if size * windows >= 1:
        raise InputError(f"{windows:,} windows of {size:g} each leave nothing to train on. Use fewer or smaller ones.")
    return [size / (1 - size * later) for later in range(windows)]


def _low_events(dataset: Dataset) -> Events:
    """The events below `min_value`. They are split as the others are, so training knows of no later one."""
    return dataset.low or Events(np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0, np.float32), None, "sum")


def _generator(random_state: RandomState) -> np.random.Generator:
    return np.random.default_rng(seed("random_state", random_state))


def _rounded_shares(lengths: Array, fraction: float, rng: np.random.Generator) -> Array:
    """That fraction of each length, rounded at random, and short of the whole."""
    counts: Array = np.floor(lengths * fraction + rng.random(len(lengths))).astype(np.int64)
    return counts.clip(max=lengths - 1)


def random_pairs(rows: SparseRows, counts: Array, rng: np.random.Generator) -> Mask:
    """Marks counts[r] of the entries of each row r."""
    owners = rows.row_numbers()
    order = np.argsort(owners.astype(np.int64) << 32 | rng.integers(2**32, size=rows.nnz), kind="stable")
    chosen = np.empty(rows.nnz, bool)
    chosen[order] = np.arange(rows.nnz) - rows.indptr[owners] < counts[owners]
    return chosen


def _random_users(lengths: Array, min_pairs: int, test_size: float, rng: np.random.Generator) -> Mask:
    """At least one of those who have `min_pairs`, and never all."""
    eligible = np.flatnonzero(lengths >= min_pairs)
    fraction = share("test_size", test_size)
    if len(eligible) < 2:
        raise InputError(
            f"This split needs two users with {min_pairs:,} or more pairs. Use more data, or another split."
        )
    chosen = np.zeros(len(lengths), bool)
    count = min(max(round(fraction * len(eligible)), 1), len(eligible) - 1)
    chosen[rng.choice(eligible, count, replace=False)] = True
    return chosen


def _timed_events(dataset: Dataset, split: str) -> tuple[Events, Array]:
    events = dataset.events
    if events is None or events.times is None:
        raise InputError(f"The split {split} needs the time of each event. Name its column with {option('time')}.")
    return events, events.times


def _parse_cutoff(cutoff: object, times: Array) -> Array:
    if times.dtype.kind == "M":
        moment = parse_dates(pd.Series([str(cutoff).strip()], dtype="string"), None)
    else:
        moment = np.asarray(pd.to_numeric([cutoff if isinstance(cutoff, numbers.Real | str) else ""], errors="coerce"))
        moment = in_unit(moment, unix_unit(times))
    if pd.isna(moment[0]):
        raise InputError(f"The cutoff {quoted(cutoff)} is not a time like the data's. Give one such as {times[0]}.")
    return moment
