"""Top-N by sorting every score."""

import numpy as np


def top_n(scores, left_out, n):
    """For each row, the best columns that are not left out; ties go to the lower column."""
    ordered = np.argsort(-scores, axis=1, kind="stable")
    return [row[~banned[row]][:n].tolist() for row, banned in zip(ordered, left_out, strict=True)]


def in_nearest_cells(queries, centres, members, candidates):
    """Queries × items: whether the item is in one of the query's nearest cells, which hold at least `candidates`."""
    order = np.argsort(-queries @ centres.T, axis=1)
    sizes = members.sum(axis=1)[order]
    is_taken = sizes.cumsum(axis=1) - sizes < candidates
    return np.array([members[cells[taken]].any(axis=0) for cells, taken in zip(order, is_taken, strict=True)])


def scores(vectors, item_vectors, item_bias, by_popularity, popularity, sparse):
    """Queries × items."""
    dense = vectors.astype(float) @ item_vectors.T + item_bias
    return np.where(by_popularity[:, None], popularity, dense) + sparse


def select(pool, scores, members, limits, n, vectors=None, diversity=0):
    """The places in `pool` of up to `n` greedy picks. `members` is items × groups, and `scores` are the pool's."""
    pool = np.asarray(pool, int)
    scores = np.asarray(scores, float)
    picks = []
    while len(picks) < n:
        is_full = members[pool[picks]].sum(axis=0) >= limits
        is_open = ~members[pool][:, is_full].any(axis=1)
        is_open[picks] = False
        if not is_open.any():
            break
        gains = (1 - diversity) * (scores - scores.min()) / (np.ptp(scores) or 1)
        if diversity and picks:
            gains -= diversity * (vectors[pool].astype(float) @ vectors[pool[picks]].T).max(axis=1)
        picks.append(int(np.where(is_open, gains, -np.inf).argmax()))
    return picks


def capped_top_n(scores, left_out, members, limits, n):
    """As `top_n`, passing over each column that is in a group which has reached its limit."""
    pools = top_n(scores, left_out, scores.shape[1])
    return [
        [pool[place] for place in select(pool, row[pool], members, limits, n)]
        for pool, row in zip(pools, scores, strict=True)
    ]


def diverse(ranked, scores, members, limits, n, vectors, diversity, pinned=(), extra=0):
    """Up to `n` of the `ranked` items, after those `pinned`: 20 from the best 100, 40 from the best 200, and so on.

    Each of those numbers is `extra` more. Relevance goes from 0 to 1 over the pool, less the picks that were made
    before it: those of earlier pools and, with pins, the first.
    """
    picks = list(pinned) or (ranked[:1] if extra else [])
    for depth in 100 * 2 ** np.arange(8):
        pool = np.array([item for item in ranked[: depth + extra] if item not in picks and scores[item] < np.inf], int)
        own = scores[pool].astype(float)
        relevance = (own - own.min()) / (np.ptp(own) or 1) if len(pool) else own
        while len(picks) < min(n, depth // 5 + extra):
            is_open = ~members[pool][:, members[picks].sum(axis=0) >= limits].any(axis=1) & ~np.isin(pool, picks)
            if not is_open.any():
                break
            likeness = (vectors[pool].astype(float) @ vectors[picks].T).max(axis=1) if picks else 0
            picks.append(int(pool[np.where(is_open, (1 - diversity) * relevance - diversity * likeness, -9).argmax()]))
    return picks
