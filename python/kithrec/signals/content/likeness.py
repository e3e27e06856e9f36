"""Which columns of a catalogue tell what goes together, and which used items each item is most like by them."""

import numpy as np

from kithrec._native import kernels
from kithrec._util.arrays import Array, Floats, Positions
from kithrec.data.catalog.features import FeatureColumn, Features, LabelColumn
from kithrec.data.sparse import SparseRows
from kithrec.ranking.queries import Queries
from kithrec.ranking.scorer import Scorer
from kithrec.signals.content.terms import Descriptions, TermCounts
from kithrec.signals.similarities import highest, product

_PAIRS = 20_000
_LEAST_PAIRS = 200
_PAIRS_TO_RULE_OUT = 5000
_LEAST_Z_SCORE = 4
_LEAST_EFFECT_SHARE = 0.05  # Of the strongest column's effect.
_MOST_NEIGHBOURS = 100
_LEAST_NEIGHBOURS = 20
_NEIGHBOUR_ENTRIES = 20_000_000
_SEARCH_STEPS = 1e9  # In all the items' terms' postings.
_LEAST_POSTINGS = 100
_VECTOR_STEPS = 2e12
_LEAST_VECTOR_CANDIDATES = 2000


def equal_weights(count: int) -> Floats:
    return np.full(count, 1 / count, np.float32)


def plain_weights(features: Features) -> Floats:
    """Weigh alike the columns that may tell items apart: not addresses, nor those that have one value or none."""

    def is_idle(column: FeatureColumn) -> bool:
        if isinstance(column, LabelColumn) and column.kind == "category":
            return len(column.labels) < 2 or column.labels[0].startswith(("http://", "https://"))
        return not column.present.any()

    idle = np.array(list(map(is_idle, features.columns)))
    weights = ~idle | idle.all()
    return np.asarray(weights / weights.sum(), np.float32)


def column_weights(counted: TermCounts, neighbours: SparseRows, threads: int) -> Floats | None:
    """Weigh each column by how far its cosine tells the log's neighbours from other pairs, by logistic regression.

    None where no column does. With too few neighbours to tell, all count alike.
    """
    from scipy.optimize import minimize

    count = len(counted.features.columns)
    if neighbours.nnz < _LEAST_PAIRS:
        return plain_weights(counted.features)
    rng = np.random.default_rng(0)
    entries = rng.integers(neighbours.nnz, size=20 * _PAIRS)
    strengths = np.square(neighbours.values[entries], dtype=np.float64)
    entries = np.unique(rng.choice(entries, _PAIRS, p=strengths / strengths.sum()))
    first = np.tile(np.searchsorted(neighbours.indptr, entries, "right") - 1, 2)
    second = np.concatenate([neighbours.indices[entries], rng.permutation(neighbours.indices[entries])])
    labels = np.repeat([1.0, -1.0], len(entries))[first != second]
    pairs = first[first != second], second[first != second]
    cosines = np.column_stack([_cosines(counted.column_rows(place), *pairs, threads) for place in range(count)])
    cosines -= cosines.mean(axis=0)
    spreads = cosines.std(axis=0)
    signed = np.column_stack([cosines / np.maximum(spreads, 1e-9), np.ones(len(labels))]) * labels[:, None]

    def loss(effects: Array) -> tuple[float, Array]:
        margins = np.einsum("pc,c->p", signed, effects)
        gradient = effects - np.einsum("pc,p->c", signed, np.exp(-np.logaddexp(0, margins)))
        return np.logaddexp(0, -margins).sum() + np.square(effects).sum() / 2, gradient

    bounds = [(0, np.inf)] * count + [(-np.inf, np.inf)]
    effects = minimize(loss, np.zeros(count + 1), jac=True, method="L-BFGS-B", bounds=bounds).x[:-1]
    effects[(effects < _LEAST_EFFECT_SHARE * effects.max()) | (effects * np.sqrt(len(labels)) / 2 < _LEAST_Z_SCORE)] = 0
    weights = effects / np.maximum(spreads, 1e-9)
    if weights.any():
        return np.asarray(weights / weights.sum(), np.float32)
    return None if len(entries) >= _PAIRS_TO_RULE_OUT else plain_weights(counted.features)


def _cosines(rows: SparseRows | Floats, first: Array, second: Array, threads: int) -> Array:
    if not isinstance(rows, SparseRows):
        zeros = np.zeros(len(rows), np.float32)
        scores = kernels.score_pairs(rows, rows, zeros, first.astype(np.int32), second.astype(np.int32), threads)
        return scores.astype(float)
    left = rows.take(first)
    return left.with_values(left.values * rows.values_at(second[left.row_numbers()], left.indices)).row_sums()


def postings(descriptions: Descriptions, audiences: Array, threads: int) -> SparseRows:
    """Return terms × used items. A common term keeps those in which it weighs most, so a search takes linear time."""
    terms = descriptions.terms
    lists = terms.where(np.repeat(audiences > 0, terms.lengths())).transposed(threads)
    searches = terms.column_counts()
    most = int(lists.lengths().max(initial=0))
    while most > _LEAST_POSTINGS and (searches * lists.lengths().clip(max=most)).sum() > _SEARCH_STEPS:
        most = most * 3 // 4
    if most == lists.lengths().max(initial=0):
        return lists
    worth = lists.with_values(lists.values * np.log1p(audiences[lists.indices]))
    kept = highest(worth, most, threads)
    return kept.with_values(kept.values / np.log1p(audiences[kept.indices]))


def vector_candidates(audiences: Array, width: int) -> Positions:
    """Return the most used items: as many as a search among vectors can afford to look at."""
    most = max(int(_VECTOR_STEPS / len(audiences) / max(width, 1)), _LEAST_VECTOR_CANDIDATES)
    return np.sort(np.argsort(-audiences, kind="stable")[: min(most, np.count_nonzero(audiences))]).astype(np.int32)


def nearest_used(
    described: Descriptions, items: Positions, lists: SparseRows, candidates: tuple[Positions, Floats], threads: int
) -> SparseRows:
    """Return used items × items, in which the column of each of the described `items` has its nearest used items.

    A column depends on no other unused item, so a new one can be added alone, and many do not crowd each other out.
    """
    n_items = lists.n_columns
    most = min(max(_NEIGHBOUR_ENTRIES // n_items, _LEAST_NEIGHBOURS), _MOST_NEIGHBOURS)
    nearest = product(described.terms, lists, most, threads, items)
    numbers, vectors = candidates
    if vectors.size:
        zeros = np.zeros(len(vectors), np.float32)
        queries = Queries(described.vectors, np.zeros(len(items), bool))
        nothing = SparseRows.empty(len(items), len(vectors))
        found = Scorer(vectors, zeros, zeros).top_n(queries, most + 1, nothing, None, threads).flattened()
        kept = (found.scores > 0) & (numbers[found.items] != items[found.queries])
        parts = found.queries[kept], numbers[found.items[kept]], found.scores[kept]
        nearest = nearest.plus(SparseRows.from_triplets(*parts, nearest.shape))
    return nearest.likes().transposed(threads).with_columns(items, n_items)
