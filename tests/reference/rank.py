"""Top-N by sorting every score."""

import numpy as np


def top_n(scores, left_out, n):
    """For each row, the best columns that are not left out; ties go to the lower column."""
    ordered = np.argsort(-scores, axis=1, kind="stable")
    return [row[~banned[row]][:n].tolist() for row, banned in zip(ordered, left_out, strict=True)]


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
