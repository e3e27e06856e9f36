"""EASE: each item regressed on the others."""

from typing import ClassVar

import numpy as np

from kithrec._native import kernels
from kithrec._util.arrays import Floats
from kithrec._util.limits import Integer, Limit, Real
from kithrec._util.resources import require_memory
from kithrec.data.sparse import SparseRows
from kithrec.models.base import Model
from kithrec.models.common.rules_of_thumb import rounded
from kithrec.models.neighbours.weights import NEIGHBOURS, ItemWeights, require_memory_for_neighbours
from kithrec.signals.similarities import LONGEST_HISTORY, bounded, nearest_items, product
from kithrec.training.algorithm import ClosedForm, Problem, with_defaults
from kithrec.training.search_space import LogRange, Range
from kithrec.training.weights import Params

_MOST_EXACT_ITEMS = 4096
_DEFAULT_BLOCK_SIZE = 1024
_MEMBERS_PER_TARGET = 40
_RIDGE_SCALE = 1.5


def _blocks(likes: SparseRows, size: int, threads: int) -> tuple[SparseRows, SparseRows]:
    """Return each block's targets, whose columns it solves, and its members: those and their nearest neighbours."""
    n_items = likes.n_columns
    if n_items <= size:
        everything = SparseRows.from_triplets(np.zeros(n_items), np.arange(n_items), None, (1, n_items))
        return everything, everything
    near = nearest_items(bounded(likes, LONGEST_HISTORY), size // 2, 0.5, 0.3, threads)
    order = np.argsort(-likes.column_counts(), kind="stable").astype(np.int32)
    groups = kernels.group_items(near, order, max(size // _MEMBERS_PER_TARGET, 1))
    targets = SparseRows.from_triplets(groups, np.arange(n_items), None, (int(groups.max()) + 1, n_items))
    return targets, product(targets, near, size, threads).union(targets)


def _as_rows(columns: SparseRows, diagonal: Floats) -> SparseRows:
    """Turn B's columns into its rows. P is symmetric, so B[i, j] = B[j, i] · P[i, i] / P[j, j].

    A popular item's block cannot hold all the rare items that lead to it, but each of theirs holds it.
    """
    values = np.repeat(diagonal, columns.lengths())
    values /= diagonal[columns.indices]
    values *= columns.values
    return columns.with_values(values)


def _default_ridge(likes: SparseRows) -> float:
    """Return a ridge that outweighs the noise in a count of users, which grows as the count's root."""
    counts = likes.column_counts().astype(np.float64)
    lengths = likes.lengths().astype(np.float64)
    return rounded(_RIDGE_SCALE * float(np.sqrt((counts @ counts) * (lengths @ lengths))) / likes.nnz, 1, 1e9)


class _Regress(ClosedForm[ItemWeights]):
    weights_type = ItemWeights
    limits: ClassVar[dict[str, Limit]] = {
        "regularization": Real(1e-3, 1e9),
        "neighbours": NEIGHBOURS,
        "block_size": Integer(2, 32_768),
    }

    def solve(self, problem: Problem[ItemWeights]) -> ItemWeights:
        likes = problem.data.rows.likes()
        threads = problem.threads
        block_size = _MOST_EXACT_ITEMS if likes.n_columns <= _MOST_EXACT_ITEMS else _DEFAULT_BLOCK_SIZE
        defaults = {"regularization": _default_ridge(likes), "neighbours": 1000, "block_size": block_size}
        params = with_defaults(problem.params, defaults)
        size = min(params["block_size"], likes.n_columns)
        at_once = threads if size < likes.n_columns else 1
        require_memory(12 * size**2 * at_once, f"{self.name} with blocks of {size:,}", "Use a smaller block_size.")
        require_memory_for_neighbours(self.name, likes, max(min(params["neighbours"], size), size // 2))

        targets, members = _blocks(likes, size, threads)
        users = likes.transposed(threads)
        diagonal = np.empty(likes.n_columns, np.float32)
        settings = params["regularization"], params["neighbours"], threads
        columns = SparseRows(*kernels.ease_columns(users, targets, members, *settings, diagonal), likes.n_columns)
        places = np.argsort(targets.indices)
        return ItemWeights(params=params, neighbours=_as_rows(columns.take(places), diagonal[places]))

    def search_space(self, rows: SparseRows, defaults: Params) -> dict[str, Range]:
        return {"regularization": LogRange.around(defaults["regularization"], 10, 10)}


class EASE(Model):
    """A shallow autoencoder (Steck 2019): ``score(u, j) = Σ B[i, j]`` over the user's likes i.

    ``B = I − P · diag(1 / diag P)`` with ``P = (XᵀX + λI)⁻¹``, so column j is the ridge regression of item j on the
    others. In a large catalogue each item is regressed on a block of its nearest items alone, after Steck's "Markov
    Random Fields for Collaborative Filtering" (2019). It sees likes alone, as ones, and has no vectors. A millionth of
    its popularity is added to each item, to settle ties.

    Parameters
    ----------
    regularization
        The ridge λ.
    neighbours
        How many entries of each row are kept: those where P is largest in size. By default 1,000.
    block_size
        A catalogue of up to so many items is solved exactly. By default 4,096 if that holds it, and otherwise 1,024.
    threads
        As for :class:`WMF`.

    Examples
    --------
    >>> import kithrec as kr
    >>> log = {"user": [1, 1, 2, 3, 4], "item": ["tea", "jam", "tea", "oats", "oats"]}
    >>> kr.EASE().fit(kr.Interactions.from_frame(log)).recommend(2)["item"].tolist()
    ['jam', 'oats']
    """

    _algorithm = _Regress("EASE")

    def __init__(
        self,
        *,
        regularization: float | None = None,
        neighbours: int | None = None,
        block_size: int | None = None,
        threads: int | None = None,
    ) -> None:
        self._keep_arguments(locals())
