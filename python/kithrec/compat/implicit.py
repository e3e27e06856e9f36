"""The interface of implicit 0.7's ALS and item-item models, on kithrec's kernels."""

from collections.abc import Callable
from contextlib import suppress
from itertools import islice
from time import perf_counter
from typing import Any, Self

import numpy as np
from tqdm import tqdm

from kithrec._util.arrays import Array, Positions
from kithrec._util.limits import Integer, RandomState, Real, seed
from kithrec._util.messages import warn
from kithrec._util.resources import require_memory
from kithrec._util.write_locks import write_lock
from kithrec.compat import implicit_objective
from kithrec.compat.implicit_files import reading_npz, write_npz
from kithrec.compat.implicit_lists import restriction, row_numbers, threads_of, top_n, unmasked, widened
from kithrec.compat.implicit_neighbours import BM25Recommender, CosineRecommender, ItemItemRecommender, TFIDFRecommender
from kithrec.data.ids import MOST_IDS
from kithrec.data.matrices import read_matrix
from kithrec.data.sparse import SparseRows
from kithrec.errors import InputError, NotFittedError
from kithrec.models.als.solver import LeastSquaresProblem, align_with_previous
from kithrec.training.algorithm import MOST_FACTORS
from kithrec.training.loop import divergence

__all__ = ["AlternatingLeastSquares", "BM25Recommender", "CosineRecommender", "ItemItemRecommender", "TFIDFRecommender"]

_SETTINGS = (
    "factors",
    "regularization",
    "alpha",
    "use_native",
    "use_cg",
    "cg_steps",
    "iterations",
    "calculate_training_loss",
    "num_threads",
)


def _norms(vectors: Array) -> Array:
    return np.asarray(np.maximum(np.linalg.norm(widened(vectors), axis=-1), 1e-10))


def _gram(vectors: Array) -> Array:
    vectors = widened(vectors)
    return np.asarray(vectors.T @ vectors)


class AlternatingLeastSquares:
    """Takes the place of ``implicit.als.AlternatingLeastSquares``: users and items are row and column numbers.

    It minimises ``Σ c (p − x·y)² + λ Σ |x|² + λ Σ |y|²`` (Hu, Koren and Volinsky 2008). As in implicit, a stored value
    ``v`` has the confidence ``c = alpha·|v|``, and is a dislike if it is negative.

    Parameters
    ----------
    factors, regularization, alpha, iterations
        The length of each vector, λ, the scale of the confidences, and the number of epochs.
    dtype
        Of the stored factors. Training is in float32.
    use_native, use_cg, use_gpu
        They change nothing: training is on the CPU.
    calculate_training_loss
        Whether the progress bar and the callback get the loss.
    num_threads
        0 uses every core.
    random_state
        A seed, or a NumPy generator to draw one from.

    Examples
    --------
    >>> import kithrec as kr
    >>> plays = kr.datasets.synthetic(random_state=0).matrix
    >>> model = AlternatingLeastSquares(factors=16, random_state=0)
    >>> model.fit(plays, show_progress=False)
    >>> ids, scores = model.recommend([0, 1], plays[[0, 1]], N=5)
    >>> ids.shape
    (2, 5)
    >>> model.partial_fit_users([len(model.user_factors)], plays[[0]])
    >>> model.save("als")
    >>> len(AlternatingLeastSquares.load("als").user_factors) - plays.shape[0]
    1
    """

    def __init__(
        self,
        factors: int = 100,
        regularization: float = 0.01,
        alpha: float = 1.0,
        dtype: Any = np.float32,
        use_native: bool = True,
        use_cg: bool = True,
        use_gpu: bool = False,
        iterations: int = 15,
        calculate_training_loss: bool = False,
        num_threads: int = 0,
        random_state: RandomState = None,
    ) -> None:
        if use_gpu:
            warn("kithrec trains on the CPU, so use_gpu was ignored.")
        self.factors = factors
        self.regularization = regularization
        self.alpha = alpha
        self.dtype = np.dtype(dtype)
        self.use_native = use_native
        self.use_cg = use_cg
        self.cg_steps = 3
        self.iterations = iterations
        self.calculate_training_loss = calculate_training_loss
        self.num_threads = num_threads
        self.random_state = random_state
        self.fit_callback: Callable[[int, float, float | None], object] | None = None
        self.user_factors: Any = None
        self.item_factors: Any = None
        self._derived: dict[tuple[str, object], tuple[Array, Array]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_derived"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _derived={})

    def fit(
        self,
        user_items: Any,
        show_progress: bool = True,
        callback: Callable[[int, float, float | None], object] | None = None,
    ) -> None:
        """Learn the factors, going on from `item_factors` if they are set.

        Parameters
        ----------
        user_items
            A sparse matrix of users × items.
        show_progress
            Whether to show a bar.
        callback
            Called after each epoch with its number, its seconds and its loss.

        Raises
        ------
        InputError
            If the matrix has no like or does not fit the factors that are set, or the fit diverges.
        """
        factors = Integer(1, MOST_FACTORS)("factors", self.factors)
        threads = threads_of(self.num_threads)
        iterations = Integer(0)("iterations", self.iterations)
        callback = callback or self.fit_callback
        side = self._problem(read_matrix(user_items, "user_items"))
        given = (self.user_factors, self.item_factors)
        if not (side.confidence.values > 0).any():
            raise InputError("user_items has no like. It needs at least one pair with a positive value.")
        for name, old, count in zip(("user_factors", "item_factors"), given, side.confidence.shape, strict=True):
            if old is not None and np.shape(old) != (count, factors):
                raise InputError(f"{name} has the shape {np.shape(old)}, not {count, factors}. Set it to None.")
        require_memory(12 * (factors + 8) * sum(side.confidence.shape), "This fit", "Use fewer factors.")

        done = 0
        states = implicit_objective.run_epochs(side, factors, given, seed("random_state", self.random_state), threads)
        try:
            state = next(states)
            started = perf_counter()
            with tqdm(total=iterations, disable=not show_progress) as bar:
                for state in islice(states, iterations):
                    loss = (
                        implicit_objective.mean_loss(side, *state(), threads) if self.calculate_training_loss else None
                    )
                    bar.set_postfix({} if loss is None else {"loss": loss}, refresh=False)
                    bar.update()
                    if callback:
                        self._store_factors(state(), given)
                        callback(done, perf_counter() - started, loss)
                    done += 1
                    started = perf_counter()
        except FloatingPointError:
            self.user_factors, self.item_factors = given
            raise divergence("ALS", done + 1, "Use a smaller alpha or more regularization.") from None
        self._store_factors(state(), given)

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
        """Return the best items for one user or several.

        Parameters
        ----------
        userid, user_items
            Row numbers, and a sparse matrix with one row for each of them.
        N
            The length of each list.
        filter_already_liked_items
            Whether to leave out the items of `user_items`.
        filter_items, items
            Items that may not appear, or the only ones that may: row numbers, or a boolean mask.
        recalculate_user
            Whether to use `user_items` in place of the stored factors.

        Returns
        -------
        tuple of numpy.ndarray
            int32 row numbers and their scores: `N` of each, or a row for each of several. Short lists end in -1.

        Raises
        ------
        IndexError
            If a row number is out of range.
        InputError
            If `user_items` has other rows or columns.
        """
        seen = None
        if filter_already_liked_items:
            seen = implicit_objective.checked_rows(
                user_items, "user_items", np.size(userid), self._shape(), items is not None
            )
        queries = self.recalculate_user(userid, user_items) if recalculate_user else self._stored_rows("user", userid)
        return self._top_lists("item", queries, None, seen, N, items, filter_items)

    def similar_items(
        self,
        itemid: Any,
        N: int = 10,
        recalculate_item: bool = False,
        item_users: Any = None,
        filter_items: Any = None,
        items: Any = None,
    ) -> tuple[Positions, Array]:
        """Return the nearest items by cosine, itself among them, and their cosines, shaped as for :meth:`recommend`.

        With `recalculate_item`, the stored factors give way to `item_users`, a sparse matrix with a row of users for
        each item. `N`, `filter_items` and `items` are as for :meth:`recommend`.
        """
        queries = self.recalculate_item(itemid, item_users) if recalculate_item else self._stored_rows("item", itemid)
        return self._top_lists("item", queries, self.item_norms, None, N, items, filter_items)

    def similar_users(
        self, userid: Any, N: int = 10, filter_users: Any = None, users: Any = None
    ) -> tuple[Positions, Array]:
        """Return the nearest users by cosine, the user among them, and their cosines, shaped as for :meth:`recommend`.

        `filter_users` are those who may not appear, and `users` the only ones who may.
        """
        return self._top_lists("user", self._stored_rows("user", userid), self.user_norms, None, N, users, filter_users)

    def recalculate_user(self, userid: Any, user_items: Any) -> Array:
        """Return the best factors for one user or several, against the items as they are.

        `user_items` is a sparse matrix with one row of items for each of `userid`.
        """
        return self._solve_rows(userid, user_items, "user_items", "item")

    def recalculate_item(self, itemid: Any, item_users: Any) -> Array:
        """Return the best factors for one item or several, against the users as they are.

        `item_users` is a sparse matrix with one row of users for each of `itemid`.
        """
        return self._solve_rows(itemid, item_users, "item_users", "user")

    def partial_fit_users(self, userids: Any, user_items: Any) -> None:
        """Store the factors of :meth:`recalculate_user`, and add rows for new users. Give each user's whole row."""
        with write_lock(self):
            self.user_factors = self._with_rows("user", userids, self.recalculate_user(userids, user_items))

    def partial_fit_items(self, itemids: Any, item_users: Any) -> None:
        """Store the factors of :meth:`recalculate_item`, and add rows for new items. Give each item's whole row."""
        with write_lock(self):
            self.item_factors = self._with_rows("item", itemids, self.recalculate_item(itemids, item_users))

    def explain(
        self, userid: int, user_items: Any, itemid: int, user_weights: Any = None, N: int = 10
    ) -> tuple[float, list[tuple[int, float]], Any]:
        """Split a score among the user's likes.

        Parameters
        ----------
        userid, itemid
            One row number of each.
        user_items
            The whole sparse matrix of users × items.
        user_weights
            What an earlier call about this user returned, to spare some work.
        N
            The most shares to list.

        Returns
        -------
        tuple
            The score, the largest ``(item, share)`` pairs, and `user_weights`.

        Examples
        --------
        >>> import kithrec as kr
        >>> plays = kr.datasets.synthetic(users=40, items=30, events=600, random_state=0).matrix
        >>> model = AlternatingLeastSquares(factors=4, iterations=3, random_state=0)
        >>> model.fit(plays, show_progress=False)
        >>> score, shares, _ = model.explain(0, plays, 7, N=2)
        >>> len(shares)
        2
        """
        from scipy.linalg import cho_factor, cho_solve

        items = self._factors("item")
        history = user_items.tocsr()[row_numbers(userid, user_items.shape[0], "userid")]
        side = self._problem(implicit_objective.checked_rows(history, "user_items", 1, self._shape()))
        matrix, terms = implicit_objective.normal_equations(side, 0, items, self.YtY)
        weights = cho_factor(matrix) if user_weights is None else user_weights
        liked = side.confidence.values > 0
        shares = terms[liked] @ cho_solve(weights, self._stored_rows("item", itemid))
        largest = np.argsort(-shares, kind="stable")[:N]
        named = zip(side.confidence.indices[liked][largest].tolist(), shares[largest].tolist(), strict=True)
        return float(shares.sum()), list(named), weights

    @property
    def user_norms(self) -> Array:
        """The length of each user's factors."""
        return self._cached("user", _norms)

    @property
    def item_norms(self) -> Array:
        """The length of each item's factors."""
        return self._cached("item", _norms)

    @property
    def XtX(self) -> Array:
        """The Gram matrix of the users' factors."""
        return self._cached("user", _gram)

    @property
    def YtY(self) -> Array:
        """The Gram matrix of the items' factors."""
        return self._cached("item", _gram)

    def save(self, fileobj_or_path: Any) -> None:
        """Write a file that implicit also loads, to an open binary file or a path, which gains the suffix ``.npz``."""
        kept = {name: getattr(self, name) for name in (*_SETTINGS, "user_factors", "item_factors")}
        if isinstance(self.random_state, int | np.integer):  # A generator would need a pickle.
            kept["random_state"] = self.random_state
        arrays = {name: value for name, value in kept.items() if value is not None} | {"dtype": self.dtype.name}
        write_npz(fileobj_or_path, arrays)

    @classmethod
    def load(cls, fileobj_or_path: Any) -> Self:
        """Read a file of either library, from an open binary file or a path, which gains the suffix ``.npz``.

        No pickle is ever loaded, so a seed saved as one is left out. Another kind of file raises `InputError`.
        """
        model = cls()
        with reading_npz(fileobj_or_path, "an ALS model") as saved:
            vars(model).update({name: saved[name].item() for name in _SETTINGS if name in saved})
            model.dtype = np.dtype(str(saved["dtype"]))
            model.user_factors, model.item_factors = (saved.get(f"{side}_factors") for side in ("user", "item"))
            with suppress(KeyError, ValueError):
                model.random_state = int(saved["random_state"])
            for side in (model.user_factors, model.item_factors):
                if side is not None and (side.shape[1:] != (model.factors,) or not np.isfinite(side).all()):
                    raise ValueError("its factors have the wrong shape or values")
        return model

    def _problem(self, rows: SparseRows) -> LeastSquaresProblem:
        alpha = Real(0, 1e9, above_low=True)("alpha", self.alpha)
        return implicit_objective.problem_of(rows, alpha, Real(0, 1e12)("regularization", self.regularization))

    def _store_factors(self, state: tuple[Any, Any], given: tuple[Any, Any]) -> None:
        """Store the factors, in the basis of the `given` ones that the fit began from."""
        if given[1] is not None:
            state = align_with_previous(*state, np.zeros_like(state[0]) if given[0] is None else given[0], given[1])
        self.user_factors, self.item_factors = (np.array(side, self.dtype, order="C") for side in state)

    def _factors(self, side: str) -> Array:
        if (vectors := getattr(self, f"{side}_factors")) is None:
            raise NotFittedError("This AlternatingLeastSquares is not fitted yet. Call fit first.")
        return np.asarray(vectors)

    def _shape(self, columns: str = "item") -> tuple[int, int]:
        """Return the shape of the matrix with those `columns`. A server may hold the factors of that side alone."""
        rows = self.user_factors if columns == "item" else self.item_factors
        return -1 if rows is None else len(rows), len(self._factors(columns))

    def _cached(self, side: str, build: Callable[[Array], Array]) -> Array:
        """Return `build` of one side's factors, cached until they are replaced."""
        vectors = self._factors(side)
        kept = self._derived.get((side, build))
        if kept is None or kept[0] is not vectors:
            kept = self._derived[side, build] = vectors, build(vectors)
        return kept[1]

    def _stored_rows(self, side: str, ids: Any) -> Array:
        vectors = self._factors(side)
        found: Array = vectors[row_numbers(ids, len(vectors), f"{side}id")]
        return found if np.ndim(ids) else found[0]

    def _solve_rows(self, ids: Any, matrix: Any, name: str, other: str) -> Array:
        fixed = self._factors(other)
        side = self._problem(implicit_objective.checked_rows(matrix, name, np.size(ids), self._shape(other)))
        vectors = implicit_objective.solve_rows(side, fixed, self._cached(other, _gram), threads_of(self.num_threads))
        if not np.isfinite(vectors).all():
            raise InputError(f"The values of {name} are too large. Give them on the training data's scale.")
        return vectors if np.ndim(ids) else vectors[0]

    def _with_rows(self, side: str, ids: Any, new: Array) -> Array:
        """Return one side's factors with those rows set, and grown if they are past the end."""
        vectors = self._factors(side)
        rows = row_numbers(ids, MOST_IDS, f"{side}ids", lowest=0)
        if (added := int(rows.max(initial=0)) + 1 - len(vectors)) > 0:
            require_memory(added * vectors[0].nbytes, f"Adding {added:,} {side}s", "Number them without gaps.")
            vectors = np.pad(vectors, [(0, added), (0, 0)])
        vectors[rows] = new
        self._derived = {key: kept for key, kept in self._derived.items() if key[0] != side}
        return vectors

    def _top_lists(
        self, side: str, queries: Array, norms: Array | None, seen: SparseRows | None, n: int, only: Any, never: Any
    ) -> tuple[Positions, Array]:
        vectors = self._factors(side)
        n = Integer(0)("N", n)
        rows = np.atleast_2d(queries)
        only = unmasked(only, len(vectors), f"{side}s")
        never = unmasked(never, len(vectors), f"filter_{side}s")
        found, scores = top_n(
            rows if norms is None else rows / _norms(rows)[:, None],
            vectors,
            norms,
            SparseRows.empty(len(rows), len(vectors)) if seen is None else seen,
            restriction(len(vectors), side, only, never),
            n if only is None or norms is not None else min(n, len(only)),
            threads_of(self.num_threads),
        )
        return (found, scores) if queries.ndim == 2 else (found[0], scores[0])
