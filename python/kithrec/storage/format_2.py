"""The steps from version 2 of the model file to version 3. Both are fixed, so this file uses none of today's classes.

A damaged file gives a KeyError, a ValueError or a DamageError here, or else arrays that the reader then refuses.
"""

import numpy as np

from kithrec._util.array_files import DamageError
from kithrec._util.arrays import Array

# Version 2 had a column of Blend's weights for each of these, whether or not the data had its signal.
_SIGNALS = (
    *("taste", "taste direction", "recent taste", "base bias", "vector length", "crowding", "popularity", "rarity"),
    *("latest trend", "short trend", "medium trend", "long trend", "item age", "repeat share", "had before"),
    *("neighbours", "close neighbours", "recent neighbours", "latest neighbours", "what follows"),
    *("latest visits", "recent visits", "all visits", "visit count"),
    *("feature taste", "recent feature taste", "same kind", "recently the same kind", "taste of recent features"),
    *("similar features", "latest similar features", "new item taste", "new item recent taste"),
    *("new and the same kind", "new and similar", "new and like the latest", "expected popularity", "unused"),
    *("novelty", "profile"),
)
_ITEM_SIGNALS = _SIGNALS[6:14]  # The first two follow from the audiences.


def name_signals(arrays: dict[str, Array]) -> None:
    """Put each column of Blend's arrays under its signal's name."""
    weights, scales, covariances, item_signals = (
        arrays.pop(f"extra.{name}") for name in ("signal_weights", "scales", "covariances", "item_signals")
    )
    count = len(_SIGNALS)
    shapes = weights.shape, scales.shape, covariances.shape, item_signals.shape[1:], arrays["extra.contexts"].shape
    if shapes != ((3, 2, 3, count), (count,), (2, count, count), (len(_ITEM_SIGNALS),), (3, 3)):
        raise DamageError("its signals' arrays have the wrong shapes")
    with np.errstate(all="ignore"):
        typical = np.einsum("c,ics->is", arrays["extra.contexts"][1], weights[0], dtype=np.float64)
        moments = np.vstack([np.einsum("ist,it->is", covariances, typical), covariances[0].diagonal()]).astype("f4")
    # Version 3 has weights for carts, which are a session's; for browsed items, which are the user's own; and for 11
    # more contexts, which are 0.
    weights = np.pad(weights[[0, 1, 2, 1]][:, [0, 1, 1]], [(0, 0), (0, 0), (0, 11), (0, 0)])
    moments = np.insert(moments, [2, 2], 0, axis=0)
    arrays["extra.contexts"] = np.pad(arrays["extra.contexts"], [(0, 0), (0, 11)])
    # Kinds and baskets now bring "had before" too, so its absence must tell that a model without times lacked it.
    kept = [(j, name) for j, name in enumerate(_SIGNALS) if name != "had before" or arrays["extra.clock"].any()]
    for part, array in (("weights", weights), ("moments", moments), ("scale", scales[None])):
        arrays |= {f"extra.signal.{name}.{part}": array[..., j].copy() for j, name in kept}
    arrays |= {f"extra.statistic.{name}": item_signals[:, j].copy() for j, name in enumerate(_ITEM_SIGNALS) if j >= 2}
    for matrix in ("neighbours", "successors"):
        for part in ("indptr", "indices", "values"):
            arrays[f"extra.statistic.{matrix}.{part}"] = arrays.pop(f"extra.{matrix}.{part}")


def keep_seen_pairs(arrays: dict[str, Array]) -> None:
    """Keep those of the pairs with a low event that have no value."""
    low = _keys(arrays.pop("low.indptr"), arrays.pop("low.indices"))
    seen = low[~np.isin(low, _keys(arrays["history.indptr"], arrays["history.indices"]))]
    arrays["seen.indptr"], arrays["seen.indices"] = _rows(seen, arrays["history.indptr"].size - 1)


def replace_timeline(arrays: dict[str, Array], aggregate: str) -> None:
    """Make a log from which the stored pairs follow, out of the times of the likes and of each pair's latest event.

    Events had no values, so each gets an equal part of its pair's sum, or else the pair's own value. A pair with no
    time, such as a dislike, gets one event.
    """
    pairs = _keys(arrays["history.indptr"], arrays["history.indices"])
    if pairs.shape != arrays["history.values"].shape:
        raise DamageError("history.values has the wrong shape")
    seen = _keys(arrays["seen.indptr"], arrays["seen.indices"]) if "seen.indptr" in arrays else pairs[:0]
    are_dates = "timeline.dates" in arrays or "latest.dates" in arrays
    keys, times = _timed_events(arrays, are_dates)
    timeless = np.setdiff1d(np.concatenate([pairs, seen]), keys)
    times = np.concatenate([_times_for(timeless, keys, times, aggregate), times])
    keys = np.concatenate([timeless, keys])
    order = np.lexsort((times, keys >> 32))
    keys = keys[order]

    places = np.searchsorted(pairs, keys)
    values = np.where(np.append(pairs, -1)[places] == keys, np.append(arrays["history.values"], 0)[places], 0)
    if aggregate == "sum":
        values = _equal_parts(values.astype(np.float32), keys)
    arrays["events.indptr"], arrays["events.items"] = _rows(keys, arrays["history.indptr"].size - 1)
    arrays["events.dates" if are_dates else "events.times"] = times[order]
    if (values != 1).any():
        arrays["events.values"] = values.astype(np.float32)
    if len(seen):
        arrays["events.is_low"] = np.isin(keys, seen).view(np.uint8)


def _times_for(timeless: Array, keys: Array, times: Array, aggregate: str) -> Array:
    """Choose times for pairs that had none. With "last", any event must outdate them, so they get the log's first.

    Otherwise each gets its user's first, or the middle one. The log's first may be stray, and would then be so no more.
    """
    if aggregate == "last" or not len(times) or not len(timeless):
        return np.full(len(timeless), times.min() if len(times) else 0, times.dtype)
    places = np.searchsorted(keys >> 32, timeless >> 32).clip(max=len(keys) - 1)
    middle = np.quantile(times, 0.5, method="lower")
    return np.asarray(np.where(keys[places] >> 32 == timeless >> 32, times[places], middle))


def _equal_parts(totals: Array, keys: Array) -> Array:
    """Share each pair's total among its events, so that they add up to just that, and a full return cancels it.

    Whole multiples of the total's last binary digit add up with no rounding. The first event takes what is left over.
    """
    _, firsts, pairs, counts = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
    digits = np.spacing(totals[firsts]).astype(np.float64)
    each = np.floor(totals[firsts] / digits / counts) * digits
    parts: Array = each[pairs]
    parts[firsts] = totals[firsts] - each * (counts - 1)
    return parts


def _timed_events(arrays: dict[str, Array], are_dates: bool) -> tuple[Array, Array]:
    """Take out the timeline's events, and the latest of any other pair: as user · 2³² + item, and their times."""
    suffix = "dates" if are_dates else "times"
    keys = np.empty(0, np.int64)
    times = np.empty(0, np.int64)
    if "timeline.items" in arrays:
        keys = _keys(arrays.pop("timeline.indptr"), arrays.pop("timeline.items"))
        times = arrays.pop(f"timeline.{suffix}")
        if times.shape != keys.shape or not (np.abs(times) < (9e12 if are_dates else np.inf)).all():
            raise DamageError("the timeline has the wrong times")
        times = np.round(times * 1e6).astype(np.int64) if are_dates else times
    if "latest.pairs" in arrays:
        latest = arrays.pop("latest.pairs")
        latest_times = arrays.pop(f"latest.{suffix}")
        if latest.dtype != np.int64 or latest.ndim != 1 or latest.shape != latest_times.shape:
            raise DamageError("latest.pairs has the wrong type or shape")
        is_other = ~np.isin(latest, keys)
        keys = np.concatenate([keys, latest[is_other]])
        times = np.concatenate([times, latest_times[is_other]])
    return keys, times


def _keys(indptr: Array, items: Array) -> Array:
    is_typed = indptr.dtype == np.int64 and items.dtype == np.int32 and indptr.ndim == items.ndim == 1
    if not (is_typed and len(indptr) and indptr[0] == 0 and indptr[-1] == len(items) and (np.diff(indptr) >= 0).all()):
        raise DamageError("its histories are out of bounds")
    return np.asarray(np.repeat(np.arange(len(indptr) - 1), np.diff(indptr)) << 32 | items)


def _rows(keys: Array, n_users: int) -> tuple[Array, Array]:
    return np.searchsorted(keys >> 32, np.arange(n_users + 1)), (keys & 0xFFFFFFFF).astype(np.int32)
