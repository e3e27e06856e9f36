"""Where each vector lies on a map, which are nearest to it, and groups of them where there are no labels."""

import warnings

import numpy as np

from kithrec._util.arrays import Array, Floats, unit_rows
from kithrec._util.extras import require_extra
from kithrec._util.resources import thread_count
from kithrec.ranking.results import TopN
from kithrec.ranking.similarity import CosineIndex

_LEAST_FOR_TSNE = 12
_MOST_GROUPS = 12
_NEIGHBOURS = 8
_LEAST_GAP = 0.3  # Between points, as a share of what an even spread would leave.
_SPREADING_ROUNDS = 30


def places(vectors: Floats) -> Array:
    """Return points × 2, from 0 to 1, by t-SNE (van der Maaten and Hinton 2008), or for a few by principal axes."""
    require_extra("sklearn", "text", "Drawing a map")
    from sklearn.manifold import TSNE

    directions = unit_rows(vectors).astype(np.float64)
    left, sizes, _ = np.linalg.svd(directions - directions.mean(axis=0), full_matrices=False)
    start = np.pad((left * sizes)[:, :2], ((0, 0), (0, max(2 - len(sizes), 0))))
    found = start
    if len(vectors) >= _LEAST_FOR_TSNE and start.any():
        scaled = start / start[:, 0].std() * 1e-4 + np.random.default_rng(0).normal(0, 1e-7, start.shape)
        perplexity = min(30, (len(vectors) - 1) / 3)
        tsne = TSNE(perplexity=perplexity, init=scaled, max_iter=500, angle=0.7, random_state=0)
        found = tsne.fit_transform(directions)
    return _fit_to_unit_square(_spread_apart(_fit_to_unit_square(found)))


def _fit_to_unit_square(points: Array) -> Array:
    points = points - (points.min(axis=0) + points.max(axis=0)) / 2
    return np.asarray(points / (2 * np.abs(points).max() or 1) + 0.5)


def _spread_apart(points: Array) -> Array:
    """Move apart the points that t-SNE has piled up, where they could be neither seen nor clicked."""
    from scipy.spatial import KDTree

    room = _LEAST_GAP / np.sqrt(len(points))
    points = points + np.random.default_rng(0).normal(0, room / 100, points.shape)
    for _ in range(_SPREADING_ROUNDS):
        distances, others = KDTree(points).query(points, range(1, min(len(points), 6) + 1))
        overlaps = (room / np.maximum(distances, 1e-12) - 1).clip(min=0)
        points += ((points[:, None] - points[others]) * overlaps[..., None]).sum(axis=1) / 2
    return points


def nearest(vectors: Floats) -> TopN:
    everything = np.arange(len(vectors), dtype=np.int32)
    return CosineIndex(vectors, np.ones(len(vectors), bool)).nearest_to_own(everything, _NEIGHBOURS, thread_count())


def groups(points: Array) -> Array:
    """Return each point's group, by k-means on the map, so that a group is one patch of it."""
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning

    count = int(np.clip(np.sqrt(len(points) / 10), 1, _MOST_GROUPS))
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # Of points that coincide.
        return np.unique(KMeans(count, n_init=3, random_state=0).fit_predict(points), return_inverse=True)[1]
