"""An update of Blend that renews only the items that it touches, and leaves the rest to the next full count."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TypeVar

import numpy as np

from kithrec._util.arrays import Array, Positions
from kithrec.data.histories import Histories
from kithrec.data.sparse import SparseRows
from kithrec.models.blend.weights import BlendWeights, vectors_of
from kithrec.signals.base import Counted, CountedItemSignal, CountedProductSignal
from kithrec.signals.blocks import UserBlock
from kithrec.signals.content.items import Content
from kithrec.signals.content.profiles import Profiles
from kithrec.signals.counting import checked_ties, checked_values
from kithrec.signals.statistics import Backlog, PatchedTies, Statistics
from kithrec.training.array_specs import Axis, SparseSpec
from kithrec.training.update import Change
from kithrec.training.weights import Factors

_Part = TypeVar("_Part", Content, Profiles)

_LEAST_PAIRS = 100_000  # A smaller log is counted in a moment.
_MOST_BACKLOG = 0.01  # As a share of the pairs.
_MOST_LAG = 0.001  # Of the clock, as a share of the log's span. It is half of the shortest trend's half-life.
_MOST_USERS = 1000  # The ties of an item with more cost the most to make, and one user moves them the least.
_COUNTS = "counts"  # In the cache of weights: what `count` gives for everyone, by statistic.


def is_small(weights: BlendWeights, change: Change) -> bool:
    """Tell whether a change, with the small ones before it, may wait for the next full count of the log."""
    pairs = change.data.rows.nnz
    if change.removes or pairs < _LEAST_PAIRS or _backlog_pairs(weights, change) > _MOST_BACKLOG * pairs:
        return False
    if (clock := weights.own_clock()) is None or (log := change.data.log) is None:
        return True
    latest = float(log.take(change.users).numeric_times().max(initial=clock.now))
    return latest - clock.now <= _MOST_LAG * (clock.now - clock.start)


def _backlog_pairs(weights: BlendWeights, change: Change) -> int:
    indptr = change.data.rows.indptr
    lengths = indptr[change.users + 1] - indptr[change.users]
    backlog = weights.statistics.backlog
    return int(lengths.sum()) + len(change.items) + len(change.new_items) + (backlog.pairs if backlog else 0)


def patched(weights: BlendWeights, base: Factors, change: Change, threads: int) -> BlendWeights:
    """Return the weights after a small change, which has made `base` and places no item by its features."""
    data = change.data
    lengths = {"user": len(data.users), "item": len(data.items)}
    counts = weights.cache.pop(_COUNTS, None)  # They are changed in place, so only one model may have them.
    backlog = weights.statistics.backlog or Backlog(0, np.zeros(0, bool), {})
    if counts is None:
        everyone = UserBlock(change.old_histories, weights.own_clock())
        counts = {name: np.array(signal.count(everyone, weights.params)) for name, signal in _counted(weights).items()}
        backlog = backlog._replace(norms=weights.scoring.signal_set.norms())
    statistics, items = _renewed(weights, counts, backlog, change, threads)
    profiles = _grown(weights.profiles, lengths)
    new = replace(
        weights,
        base=base,
        **vectors_of(base),
        statistics=statistics,
        content=_grown(weights.content, lengths),
        profiles=profiles.with_users(weights.user_describer, data.user_features, change.described_users, threads),
    )
    new.cache[_COUNTS] = counts
    new.take_over_search(weights, items)
    return new


def _counted(weights: BlendWeights) -> dict[str, Counted]:
    return {signal.statistic_name: signal for signal in weights.signals if isinstance(signal, Counted)}


def _renewed(
    weights: BlendWeights, counts: dict[str, Array], backlog: Backlog, change: Change, threads: int
) -> tuple[Statistics, Positions]:
    """Bring `counts` up to date. Return the new statistics, and the items of which they changed anything."""
    histories = change.data.histories
    assert histories is not None
    old = weights.statistics
    clock = weights.own_clock()
    n_items = len(change.data.items)
    before, after = (
        UserBlock(_of_users(one, change.users, n_items), clock) for one in (change.old_histories, histories)
    )
    changed = np.union1d(change.items, change.new_items)
    theirs = np.union1d(changed, after.histories.pairs.indices).astype(np.int32)

    audiences = _padded(old.audiences, n_items).copy()
    np.subtract.at(audiences, before.likes.indices, np.float32(1))
    np.add.at(audiences, after.likes.indices, np.float32(1))
    tied = theirs[audiences[theirs] <= _MOST_USERS]
    items = np.union1d(changed, tied).astype(np.int32)
    audience = UserBlock(histories.take(np.unique(histories.pairs.columns_as_rows(tied).indices)), clock)

    by_name: dict[str, Array | PatchedTies] = {}
    for name, signal in _counted(weights).items():
        total = counts[name] = _padded(counts[name], n_items)
        # Where counts add up, this is total + after − before. Where the greatest counts, it is that of total and after.
        less, more = (signal.merge(total[theirs], signal.count(one, weights.params)[theirs]) for one in (before, after))
        total[theirs] = (total[theirs] + (more - less)).clip(min=0)
        if isinstance(signal, CountedProductSignal):
            rows = signal.rows(audience, tied, total, weights.params, threads)
            rows = checked_ties(signal, rows, (len(tied), n_items))
            by_name[name] = PatchedTies.of(old.by_name[name]).with_rows(tied, rows)
        elif isinstance(signal, CountedItemSignal):
            values = _padded(old.by_name[name], n_items).copy()
            values[items] = checked_values(signal, signal.summarise(total, audiences)[items], len(items))
            by_name[name] = values

    is_waiting = _padded(backlog.is_waiting, n_items).copy()
    is_waiting[theirs] = True
    backlog = Backlog(_backlog_pairs(weights, change), is_waiting, backlog.norms)
    return Statistics(audiences, _padded(old.newcomer_scores, n_items), old.clock, by_name, backlog), items


def _of_users(histories: Histories, users: Array, n_items: int) -> Histories:
    """Return the histories of `users`, which are empty for those that they lack."""
    theirs = histories.take(np.where(users < histories.pairs.n_rows, users, -1))
    return theirs._replace(pairs=theirs.pairs._replace(n_columns=n_items))


def _padded(array: Array, length: int) -> Array:
    """Return `array` with rows of zeros up to `length`: itself, if it has so many."""
    if len(array) == length:
        return array
    return np.concatenate([array, np.zeros((length - len(array), *array.shape[1:]), array.dtype)])


def _grown(part: _Part, lengths: Mapping[str, int]) -> _Part:
    """Return what was learned from features, with nothing for the new users and items. `lengths` has their totals."""
    arrays = part._asdict()
    for name, spec in part.specs().items():
        array = arrays[name]
        if isinstance(spec, SparseSpec):
            extra = lengths.get(spec.rows.side, array.n_rows) - array.n_rows
            indptr = np.pad(array.indptr, (0, extra), "edge") if extra else array.indptr
            arrays[name] = SparseRows(indptr, array.indices, array.values, lengths[spec.columns.side])
        elif isinstance(axis := spec.shape[0], Axis) and axis.side in lengths:
            arrays[name] = _padded(array, lengths[axis.side])
    return type(part)(**arrays)
