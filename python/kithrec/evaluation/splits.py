"""The public ways to hold data out. Every part keeps all the IDs and the whole friendship graph."""

import numbers
from datetime import date

import numpy as np
import pandas as pd

from kithrec._util.arrays import Array, Mask
from kithrec._util.limits import Integer, RandomState, seed, share
from kithrec._util.messages import option, quoted
from kithrec.data.interactions import Interactions, as_dataset, as_interactions
from kithrec.data.readers.times import parse_dates
from kithrec.data.time_units import in_scale, unix_unit
from kithrec.errors import InputError
from kithrec.evaluation.holdout import (
    MOST_WINDOWS,
    Holdout,
    random_entries,
    require_times,
    rounded_shares,
    seen_users,
    split_at,
    split_by_time,
    split_by_user,
    split_last,
    window_shares,
)


def per_user(
    data: Interactions, *, test_size: float = 0.2, random_state: RandomState = None
) -> tuple[Interactions, Interactions]:
    """Return ``(train, test)``, with a random share of each user's distinct pairs held out.

    With kinds, only target pairs are held out. Their other events, such as views, stay in `train`.

    Parameters
    ----------
    data
        An `Interactions`, or a sparse matrix of users × items.
    test_size
        The share. It is rounded up or down at random, so it is right on average, and everyone keeps at least one pair.
    random_state
        A seed, or a NumPy generator to draw one from.

    Examples
    --------
    >>> import kithrec as kr
    >>> data = kr.Interactions.from_frame({"user": [1] * 10, "item": range(10)})
    >>> [part.nnz for part in kr.split.per_user(data, test_size=0.3, random_state=0)]
    [7, 3]
    """
    holdout = split_by_user(as_dataset(data), share("test_size", test_size), seed("random_state", random_state))
    return _parts(holdout, data)


def cold_users(
    data: Interactions, *, test_size: float = 0.2, keep: int = 0, random_state: RandomState = None
) -> tuple[Interactions, Interactions]:
    """Return ``(train, test)``, with a random share of users cut down to a few pairs each. They keep their friends.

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
    held = random_entries(dataset.rows.indptr, (lengths - keep) * chosen, rng)
    held_seen = chosen[seen_users(dataset)]
    train = dataset.select_pairs(~held, ~held_seen).revalued()
    test = dataset.select_pairs(held, held_seen)
    return as_interactions(train, data), as_interactions(test, data)


def new_users(
    data: Interactions, *, test_size: float = 0.2, history_size: float = 0.8, random_state: RandomState = None
) -> tuple[Interactions, Interactions, Interactions]:
    """Leave a random share of users out of training, to test how a model treats someone new.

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
    counts = np.maximum(rounded_shares(lengths, 1 - share("history_size", history_size), rng), 1)
    held = random_entries(dataset.rows.indptr, counts * chosen, rng)
    absent = np.repeat(chosen, lengths)
    absent_seen = chosen[seen_users(dataset)]
    held_seen = absent_seen & (rng.random(len(absent_seen)) >= history_size)
    train = dataset.select_pairs(~absent, ~absent_seen).revalued()
    history = dataset.select_pairs(absent & ~held, absent_seen & ~held_seen)
    test = dataset.select_pairs(held, held_seen)
    return as_interactions(train, data), as_interactions(history, data), as_interactions(test, data)


def leave_last(data: Interactions, *, n: int = 1) -> tuple[Interactions, Interactions]:
    """Return ``(train, test)``, with each user's last events held out.

    A user's events at one time keep the order of their rows, so a basket may be cut; a note counts those that are.
    Repeats are merged after the split, so a pair may be in both parts. With kinds, `n` counts target events, and every
    event from the first of those on is held out.

    Parameters
    ----------
    data
        It must have times.
    n
        How many events to hold out, of each user who has more.

    Examples
    --------
    >>> import kithrec as kr
    >>> data = kr.Interactions.from_frame({"user": [1, 1], "item": ["tea", "jam"], "day": [2, 1]}, time="day")
    >>> kr.split.leave_last(data)[1].to_frame()["item"].tolist()
    ['tea']
    """
    return _parts(split_last(as_dataset(data), Integer(1, 2**31)("n", n)), data)


def by_time(
    data: Interactions, *, test_size: float | None = None, cutoff: float | str | date | np.datetime64 | None = None
) -> tuple[Interactions, Interactions]:
    """Return ``(train, test)``, with every event from one moment on held out.

    Repeats are merged after the split. The friendship graph is undated, so `train` may hold links made later.
    A basket that is open at that moment is held out whole.

    Parameters
    ----------
    data
        It must have times.
    test_size
        The moment is the one that holds out nearest to this share of the events; with kinds, of the target events.
        By default 0.2.
    cutoff
        The moment itself, in place of `test_size`.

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
    times = require_times(dataset, "by_time")
    if cutoff is not None and test_size is not None:
        raise InputError(f"Give {option('cutoff')} or {option('test_size')}, not both.")
    if cutoff is not None:
        return _parts(split_at(dataset, _parse_cutoff(cutoff, times)), data)
    return _parts(split_by_time(dataset, share("test_size", 0.2 if test_size is None else test_size)), data)


def rolling(data: Interactions, *, windows: int = 3, test_size: float = 0.1) -> list[tuple[Interactions, Interactions]]:
    """Split by time at several moments, which shows how far a score depends on the dates chosen.

    The test parts follow one another up to the end of the log, and each has everything before it for training.

    Parameters
    ----------
    data
        It must have times.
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
    require_times(as_dataset(data), "rolling")
    splits = []
    for size in window_shares(share("test_size", test_size), Integer(1, MOST_WINDOWS)("windows", windows)):
        data, test = by_time(data, test_size=size)
        splits.append((data, test))
    return splits[::-1]


def _parts(holdout: Holdout, like: object) -> tuple[Interactions, Interactions]:
    return as_interactions(holdout.train, like), as_interactions(holdout.held, like)


def _generator(random_state: RandomState) -> np.random.Generator:
    return np.random.default_rng(seed("random_state", random_state))


def _random_users(lengths: Array, min_pairs: int, test_size: float, rng: np.random.Generator) -> Mask:
    """Return a mask of that share of the users who have `min_pairs`: at least one of them, and never all."""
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


def _parse_cutoff(cutoff: object, times: Array) -> Array:
    are_dates = times.dtype.kind == "M"
    moment = np.asarray(pd.to_numeric([cutoff if isinstance(cutoff, numbers.Real | str) else ""], errors="coerce"))
    if are_dates or (pd.isna(moment[0]) and unix_unit(times) is not None):
        moment = parse_dates(pd.Series([str(cutoff).strip()], dtype="string"), None)
    moment = in_scale(moment, unix_unit(times), are_dates)
    if pd.isna(moment[0]):
        raise InputError(f"The cutoff {quoted(cutoff)} is not a time like the data's. Give one such as {times[0]}.")
    return moment
