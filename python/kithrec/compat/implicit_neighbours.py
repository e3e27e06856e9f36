"""The interface of implicit 0.7's item-item models, on kithrec's sparse product."""

from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import csr_matrix, vstack
from tqdm import tqdm

from kithrec._native import kernels
from kithrec._util.arrays import Array, Positions
from kithrec._util.limits import Integer, Real
from kithrec._util.resources import require_memory
from kithrec.compat.implicit_files import reading_npz, write_npz
from kithrec.compat.implicit_lists import (
    fill_with_unrelated,
    restriction,
    row_numbers,
    sparse_top_n,
    threads_of,
    unmasked,
)
from kithrec.compat.implicit_objective import checked_rows
from kithrec.data.ids import MOST_IDS
from kithrec.data.matrices import is_sparse, read_matrix
from kithrec.data.sparse import SparseRows
from kithrec.errors import InputError, NotFittedError

_ITEMS_PER_STEP = 8192  # Of the progress bar.
_BYTES_PER_NEIGHBOUR = 32  # In the kernel's result, in its step's matrix and in the joined one.


def _nearest_neighbours(weights: SparseRows, most: int, threads: int, show_progress: bool) -> Any:
    """Return the `most` highest entries of each row of WᵀW, as implicit holds them: a csr_matrix of float64."""
    n_items = weights.n_columns
    most = min(most, n_items)
    entries = min(n_items * most, int(np.square(weights.lengths(), dtype=np.float64).sum()))
    require_memory(_BYTES_PER_NEIGHBOUR * entries, f"Keeping {most:,} neighbours of each item", "Use a smaller K.")
    by_item = weights.transposed(threads)
    by_user = kernels.CheckedCsr(weights)
    parts = []
    with tqdm(total=n_items, disable=not show_progress) as bar:
        for items in np.array_split(np.arange(n_items), n_items // _ITEMS_PER_STEP + 1):
            found = kernels.sparse_product(by_item.take(items), by_user, None, None, most, threads)
            parts.append(SparseRows(*found, n_items).to_scipy())
            bar.update(len(items))
    similarity = csr_matrix(vstack(parts, format="csr")).astype(np.float64)
    if not np.isfinite(similarity.data).all():
        raise InputError("The similarities are too large for float32. Scale the matrix's values down.")
    return similarity


def _with_unit_columns(counts: SparseRows, values: Array) -> SparseRows:
    """Return the pairs of `counts` with `values`, each over the norm of its column. A column of zeros stays so."""
    norms = np.sqrt(np.bincount(counts.indices, np.square(values, dtype=np.float64), counts.n_columns))
    return counts.with_values(values / np.where(norms > 0, norms, 1)[counts.indices])


def _inverse_frequencies(counts: SparseRows) -> Array:
    """Return log(items / (1 + its user's items)) for each entry: an item is a document, and a user a word."""
    lengths = counts.lengths()
    return np.repeat(np.log(max(counts.n_columns, 1) / (1 + lengths)), lengths)


def _read_counts(matrix: Any) -> SparseRows:
    counts = read_matrix(matrix, "counts")
    if (lowest := counts.values.min(initial=0)) < 0:
        raise InputError(f"counts holds {lowest:g}, and cannot be negative. Drop dislikes, or use CosineRecommender.")
    return counts


def _stored_similarity(saved: Any) -> Any:
    data, indices, indptr = (saved[name] for name in ("data", "indices", "indptr"))
    if data.dtype.kind not in "iuf" or indices.dtype.kind != "i" or indptr.dtype.kind != "i":
        raise ValueError("its arrays have the wrong types")
    n_items = indptr.size - 1
    if saved["shape"].tolist() != [n_items, n_items] or (np.diff(indptr) < 0).any() or not np.isfinite(data).all():
        raise ValueError("its similarities have the wrong shape or values")
    similarity = csr_matrix((data, indices, indptr), shape=(n_items, n_items), dtype=np.float64)
    similarity.check_format(full_check=True)
    return similarity


class ItemItemRecommender:
    """Takes the place of ``implicit.nearest_neighbours.ItemItemRecommender``, with row and column numbers for IDs.

    Row i of `similarity` has the `K` highest entries of that row of ``WᵀW``, for a matrix W of users × items. The item
    itself counts among them. A user's scores are their row of items times `similarity` (Deshpande and Karypis 2004).
    This class takes W as it is given, and its subclasses weigh it first.

    Parameters
    ----------
    K
        How many neighbours each item keeps.
    num_threads
        0 uses every core.

    Attributes
    ----------
    similarity : scipy.sparse.csr_matrix
        Items × items, or None before a fit. Lists follow any change to it.

    Examples
    --------
    >>> from scipy.sparse import csr_matrix
    >>> model = ItemItemRecommender(K=2)
    >>> model.fit(csr_matrix([[2, 1, 0], [0, 1, 3]]), show_progress=False)
    >>> model.similarity.toarray().tolist()
    [[4.0, 2.0, 0.0], [2.0, 0.0, 3.0], [0.0, 3.0, 9.0]]
    """

    __module__ = "kithrec.compat.implicit"

    _saved_settings: ClassVar[tuple[str, ...]] = ("K",)

    def __init__(self, K: int = 20, num_threads: int = 0) -> None:
        self.K = K
        self.num_threads = num_threads
        self.similarity: Any = None

    def fit(self, weighted: Any, show_progress: bool = True, callback: None = None) -> None:
        """Find each item's neighbours in a sparse matrix of users × items. There are no epochs to call back after."""
        self._fit(read_matrix(weighted, "weighted"), show_progress, callback)

    def recommend(
        self,
        userid: Any,
        user_items: Any,
        N: int = 10,
        filter_already_liked_items: bool = True,
        filter_items: Any = None,
        recalculate_user: bool = False,
        items: Any = None,
    ) -> tuple[Positions, Array]:
        """Return the best items for one user or several, among the neighbours of their items.

        Parameters
        ----------
        userid, user_items
            One user or several, and a sparse matrix with one row for each of them. Only the rows count.
        N
            The most items in a list. As in implicit, it does not cut the list of one user's `items`.
        filter_already_liked_items
            Whether to leave out the items of `user_items`.
        filter_items, items
            Items that may not appear, or the only ones that may: row numbers, or a boolean mask. Those of `items` that
            have no score come last, with the lowest float64.
        recalculate_user
            It changes nothing: scores always come from `user_items`.

        Returns
        -------
        tuple of numpy.ndarray
            int32 row numbers and their float64 scores. One user's list may be short. For several users there is a row
            of `N` each, and short lists end in -1.

        Raises
        ------
        IndexError
            If one of `items` is out of range.
        InputError
            If `user_items` has other rows or columns.

        Examples
        --------
        >>> from scipy.sparse import csr_matrix
        >>> plays = csr_matrix([[2, 1, 0], [0, 1, 3]])
        >>> model = CosineRecommender()
        >>> model.fit(plays, show_progress=False)
        >>> model.recommend([0, 1], plays, N=2)[0].tolist()
        [[2, -1], [0, -1]]
        """
        similarity = self._fitted_similarity()
        n_items = similarity.shape[0]
        rows = checked_rows(user_items, "user_items", np.size(userid), (-1, n_items), items is not None)
        seen = rows if filter_already_liked_items else SparseRows.empty(*rows.shape)
        is_batch = np.ndim(userid) > 0
        n = N if is_batch or items is None else n_items
        return self._top_lists(rows, similarity, seen, n, items, filter_items, is_batch)

    def similar_items(
        self,
        itemid: Any,
        N: int = 10,
        recalculate_item: bool = False,
        item_users: Any = None,
        filter_items: Any = None,
        items: Any = None,
    ) -> tuple[Positions, Array]:
        """Return the highest entries in an item's row of `similarity`, shaped as for :meth:`recommend`.

        The item itself may be among them.

        Parameters
        ----------
        itemid
            One row number or several. An item that is newer than the model has no neighbours.
        N
            The most items in a list.
        recalculate_item, item_users
            Refused and not read, as in implicit.
        filter_items, items
            As for :meth:`recommend`.

        Examples
        --------
        >>> from scipy.sparse import csr_matrix
        >>> model = CosineRecommender()
        >>> model.fit(csr_matrix([[2, 1, 0], [0, 1, 3]]), show_progress=False)
        >>> model.similar_items(2)[0].tolist()
        [2, 1]
        """
        if recalculate_item:
            raise NotImplementedError("An item-item model cannot recalculate an item. Fit it again.")
        similarity = self._fitted_similarity()
        n_items = similarity.shape[0]
        numbers = row_numbers(itemid, MOST_IDS, "itemid")
        is_known = numbers < n_items
        columns = row_numbers(numbers[is_known], n_items, "itemid") % n_items
        rows = SparseRows.from_triplets(np.flatnonzero(is_known), columns, None, (len(numbers), n_items))
        return self._top_lists(
            rows, similarity, SparseRows.empty(*rows.shape), N, items, filter_items, np.ndim(itemid) > 0
        )

    def similar_users(self, userid: Any, N: int = 10, filter_users: Any = None, users: Any = None) -> None:
        """Raise NotImplementedError, as implicit does: the model keeps nothing about users."""
        raise NotImplementedError("An item-item model keeps nothing about users. Use AlternatingLeastSquares.")

    def save(self, fileobj_or_path: Any) -> None:
        """Write a file that implicit also loads, to an open binary file or a path, which gains the suffix ``.npz``."""
        arrays = {name: getattr(self, name) for name in self._saved_settings}
        if self.similarity is not None:
            similarity = self._fitted_similarity().astype(np.float64, copy=False)  # implicit reads no other type.
            arrays |= {name: getattr(similarity, name) for name in ("shape", "data", "indptr", "indices")}
        write_npz(fileobj_or_path, arrays)

    @classmethod
    def load(cls, fileobj_or_path: Any) -> Self:
        """Read a file of either library, from an open binary file or a path, which gains the suffix ``.npz``.

        Only kithrec's files hold BM25's `K1` and `B`.
        No pickle is ever loaded. Another kind of file raises `InputError`.
        """
        model = cls()
        with reading_npz(fileobj_or_path, "an item-item model") as saved:
            vars(model).update({name: saved[name].item() for name in cls._saved_settings if name in saved})
            model.K = Integer(1)("K", saved["K"].item())
            if any(name in saved for name in ("shape", "data", "indptr", "indices")):
                model.similarity = _stored_similarity(saved)
        return model

    def _fit(self, weights: SparseRows, show_progress: bool, callback: object) -> None:
        if callback:
            raise NotImplementedError("An item-item model has no epochs to call back after. Leave out callback.")
        self.similarity = _nearest_neighbours(
            weights, Integer(1)("K", self.K), threads_of(self.num_threads), show_progress
        )

    def _fitted_similarity(self) -> Any:
        similarity = self.similarity
        if similarity is None:
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        if not is_sparse(similarity) or similarity.shape != (similarity.shape[0],) * 2:
            raise InputError("similarity must be a sparse matrix of items × items. Set it to one, or call fit.")
        return similarity.tocsr()

    def _top_lists(
        self, rows: SparseRows, similarity: Any, seen: SparseRows, n: int, only: Any, never: Any, is_batch: bool
    ) -> tuple[Positions, Array]:
        n_items = rows.n_columns
        n = Integer(0)("N", n)
        if never is not None:  # As in implicit, it may name items that the model does not have.
            never = row_numbers(unmasked(never, n_items, "filter_items"), MOST_IDS, "filter_items")
            never = never[(never >= 0) & (never < n_items)]
        allowed = restriction(n_items, "item", unmasked(only, n_items, "items"), never)
        length = n if is_batch else min(n, n_items)
        found, scores = sparse_top_n(rows, similarity, seen, allowed, length, threads_of(self.num_threads))
        if only is not None and allowed is not None:
            fill_with_unrelated(found, scores, np.flatnonzero(allowed), seen)
        return (found, scores) if is_batch else (found[found >= 0], scores[found >= 0])


class _CountsRecommender(ItemItemRecommender):
    """A model that weighs its matrix, which implicit then calls `counts`."""

    def fit(self, counts: Any, show_progress: bool = True, callback: None = None) -> None:
        """Weigh a sparse matrix of users × items, and find each item's neighbours.

        TF-IDF and BM25 refuse a negative count. A callback is refused: there are no epochs.
        """
        self._fit(self._weights(counts), show_progress, callback)

    def _weights(self, matrix: Any) -> SparseRows:
        raise NotImplementedError


class CosineRecommender(_CountsRecommender):
    """Takes the place of ``implicit.nearest_neighbours.CosineRecommender``.

    It is an :class:`ItemItemRecommender` where each item's column of counts is scaled to the length 1.

    Examples
    --------
    >>> import kithrec as kr
    >>> plays = kr.datasets.synthetic(random_state=0).matrix
    >>> model = CosineRecommender(K=50)
    >>> model.fit(plays, show_progress=False)
    >>> model.recommend([0, 1], plays[[0, 1]], N=5)[0].shape
    (2, 5)
    """

    __module__ = "kithrec.compat.implicit"

    def _weights(self, matrix: Any) -> SparseRows:
        counts = read_matrix(matrix, "counts")
        return _with_unit_columns(counts, counts.values)


class TFIDFRecommender(_CountsRecommender):
    """Takes the place of ``implicit.nearest_neighbours.TFIDFRecommender``.

    It is an :class:`ItemItemRecommender` where a count c weighs ``√c · idf``, and each item's column is then scaled to
    the length 1. For a user with m of the n items, ``idf = log(n / (1 + m))``.

    Examples
    --------
    >>> import kithrec as kr
    >>> plays = kr.datasets.synthetic(random_state=0).matrix
    >>> model = TFIDFRecommender(K=50)
    >>> model.fit(plays, show_progress=False)
    >>> model.recommend([0, 1], plays[[0, 1]], N=5)[0].shape
    (2, 5)
    """

    __module__ = "kithrec.compat.implicit"

    def _weights(self, matrix: Any) -> SparseRows:
        counts = _read_counts(matrix)
        return _with_unit_columns(counts, np.sqrt(counts.values) * _inverse_frequencies(counts))


class BM25Recommender(_CountsRecommender):
    """Takes the place of ``implicit.nearest_neighbours.BM25Recommender``.

    It is an :class:`ItemItemRecommender` where a count c weighs ``idf · c (K1 + 1) / (c + K1 (1 − B + B · L))``. L is
    the item's total count over the mean of all items' totals, and idf is that of :class:`TFIDFRecommender`.

    Parameters
    ----------
    K1
        How slowly a growing count saturates. At 0, every count weighs the same.
    B
        From 0 to 1: how much a popular item's counts are discounted.

    Examples
    --------
    >>> import kithrec as kr
    >>> plays = kr.datasets.synthetic(random_state=0).matrix
    >>> model = BM25Recommender(K=50, K1=100, B=0.5)
    >>> model.fit(plays, show_progress=False)
    >>> model.recommend([0, 1], plays[[0, 1]], N=5)[0].shape
    (2, 5)
    """

    __module__ = "kithrec.compat.implicit"

    _saved_settings = ("K", "K1", "B")

    def __init__(self, K: int = 20, K1: float = 1.2, B: float = 0.75, num_threads: int = 0) -> None:
        super().__init__(K, num_threads)
        self.K1 = K1
        self.B = B

    def _weights(self, matrix: Any) -> SparseRows:
        saturation = Real(0, 1e9)("K1", self.K1)
        discount = Real(0, 1)("B", self.B)
        counts = _read_counts(matrix)
        values = counts.values.astype(np.float64)
        totals = np.bincount(counts.indices, values, counts.n_columns)
        lengths = totals * counts.n_columns / (totals.sum() or 1)
        halfway = saturation * (1 - discount + discount * lengths)  # The count that gets half of the greatest weight.
        saturated = values * (saturation + 1) / (values + halfway[counts.indices])
        return counts.with_values(saturated * _inverse_frequencies(counts))
