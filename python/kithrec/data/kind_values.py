"""What each kind of event counts in the matrix, as the log itself suggests."""

from dataclasses import replace

import numpy as np

from kithrec._util.arrays import Array
from kithrec.data.events import Events
from kithrec.data.kinds import OTHER, Kinds, is_target, is_undo
from kithrec.data.sparse import SparseRows

# A kind's share is shrunk as if it had these pairs too, so a rare kind stays near 1/8.
_PRIOR_PAIRS = 16
_PRIOR_CONVERTED = 2
_EXPONENTS = -6, -1


def conversion_counts(events: Events, shape: tuple[int, int], kinds: Kinds) -> Array:
    """Count, for each of `kinds.others`, its pairs that also have a target event, and all its pairs.

    The counts of blocks of users add up.
    """
    codes = events.column("kinds")

    def pairs_of(chosen: Array) -> SparseRows:
        return SparseRows.from_triplets(events.users[chosen], events.items[chosen], None, shape)

    targets = pairs_of(is_target(codes) & (events.column("values") > 0))
    counts = np.zeros((len(kinds.others), 2), np.int64)
    for place in range(len(counts)):
        pairs = pairs_of(codes == OTHER + place)
        counts[place] = np.count_nonzero(targets.values_at(pairs.row_numbers(), pairs.indices)), pairs.nnz
    return counts


def with_suggested_values(kinds: Kinds, counts: Array) -> Kinds:
    """Give each kind its share of converted pairs, as a power of two, which a few more events seldom move."""
    shares = (counts[:, 0] + _PRIOR_CONVERTED) / (counts[:, 1] + _PRIOR_PAIRS)
    return kinds._replace(values=tuple(np.exp2(np.log2(shares).round().clip(*_EXPONENTS)).tolist()))


def valued(events: Events, kinds: Kinds) -> Events:
    """Give each browsing event the value of its kind, and each undo -1."""
    if events.kinds is None:
        return events
    by_code = np.full(256, -1, np.float32)
    by_code[OTHER : OTHER + len(kinds.values)] = kinds.values
    is_set = events.is_browsing() | is_undo(events.kinds)
    return replace(events, values=np.where(is_set, by_code[events.kinds], events.column("values")))


def recoded(events: Events, old: Kinds, new: Kinds) -> Events:
    """Give events the codes and values that `new` has for their words. Raises InputError for a word that it lacks."""
    codes = events.column("kinds")
    if old.codes() != new.codes():
        used = np.flatnonzero(np.bincount(codes))
        by_code = np.zeros(256, np.uint8)
        by_code[used] = new.encoded(old.words()[used])
        had_own_value = ~(events.is_browsing() | is_undo(codes))
        values = np.where(had_own_value, events.column("values"), np.float32(1))
        events = replace(events, kinds=by_code[codes], values=values)
    return valued(events, new).compacted()
