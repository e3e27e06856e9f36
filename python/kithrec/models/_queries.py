"""What every fitted model answers, in the caller's own IDs."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal

import numpy as np
import pandas as pd

from .._arrays import Array, Floats, Positions, gather
from .._errors import InputError
from .._limits import Choice, Integer, flag
from .._messages import counted, listed, note, option, warn
from ..data._ids import Id, Ids, OneOrMoreIds, as_id_array, as_texts, normalised
from ..data._interactions import Interactions
from ..data._matrices import is_sparse
from ..data._sparse import SparseRows
from . import _ranking, _requests
from ._estimator import Estimator
from ._fitted import Fitted
from ._requests import NewRows

LIST_LENGTH = Integer(1)


class Queries(Estimator):
    _uses_friends: ClassVar[bool] = False

    def _encode(self, fitted: Fitted, rows: NewRows, threads: int) -> Floats:
        """A vector for each row; zero where the model has nothing to go on."""
        raise NotImplementedError

    def recommend(
        self,
        users: OneOrMoreIds | None = None,
        n: int = 10,
        *,
        exclude_seen: bool = True,
        allow: OneOrMoreIds | None = None,
        deny: OneOrMoreIds | None = None,
        candidates: Any = None,
        on_unknown: Literal["raise", "popular", "skip"] = "raise",
    ) -> pd.DataFrame:
        """The best `n` items for each user, as columns ``user, item, rank, score``.

        Users come in the order asked, and ties in item order. A list is shorter where fewer items are left.

        Parameters
        ----------
        users
            One ID or several. None means everyone, or everyone in `candidates`.
        exclude_seen
            Whether to leave out what the user had in training. Dislikes are always left out.
        allow, deny
            The only items that may appear, and items that may not.
        candidates
            A table of user and item. Each user's own candidates are ranked, in place of the whole catalogue.
        on_unknown
            What a user who was not in training gets: an error, popular items, or no rows.
        """
        fitted, n, threads = self._state, LIST_LENGTH("n", n), self._thread_count()
        Choice("raise", "popular", "skip")("on_unknown", on_unknown)
        allowed = _requests.allowed_items(fitted.items, allow, deny)
        asked, offered = None if users is None else as_id_array(users), None
        if candidates is not None:
            asked, offered = _requests.candidate_rows(fitted, candidates, asked)
        asked = fitted.users.values if asked is None else asked

        if on_unknown == "raise":
            remedy = f"Check the ID, or give such users popular items with {option('on_unknown', 'popular')}."
            rows = fitted.users.require(asked, "user", remedy)
        else:
            rows = fitted.users.find(asked)
        if on_unknown == "skip" and len(known := np.flatnonzero(rows >= 0)) < len(rows):
            note(f"Skipped {counted(len(rows) - len(known), 'unknown user')}.")
            asked, rows, offered = asked[known], rows[known], None if offered is None else offered.take(known)

        excluded = _left_out_for(fitted, rows, exclude_seen)
        if offered is None:
            vectors = gather(fitted.learned.user_vectors, rows)
            found = _ranking.top_n(fitted, vectors, excluded, allowed, n, threads).flattened()
        else:
            open_to_user = ~excluded.contains(offered.row_numbers(), offered.indices)
            offered = offered.where(open_to_user if allowed is None else open_to_user & allowed[offered.indices])
            found = _ranking.rerank(fitted, rows, offered, n, threads)
        return result_table("user", _own_ids(fitted.users, asked, rows), "item", fitted.items, found)

    def recommend_arrays(
        self,
        user: Id,
        n: int = 10,
        *,
        exclude_seen: bool = True,
        allow: OneOrMoreIds | None = None,
        deny: OneOrMoreIds | None = None,
        on_unknown: Literal["raise", "popular", "skip"] = "raise",
    ) -> tuple[Array, Floats]:
        """:meth:`recommend` for one user, as ``(item IDs, scores)``. It builds no table, which suits a server."""
        fitted = self._state
        if (row := fitted.users.find_one(user)) < 0 or on_unknown not in ("raise", "popular", "skip"):
            options: dict[str, Any] = {"exclude_seen": exclude_seen, "allow": allow, "deny": deny}
            table = self._holding(fitted).recommend([user], n, on_unknown=on_unknown, **options)
            return table["item"].to_numpy(fitted.items.values.dtype, copy=True), table["score"].to_numpy(copy=True)
        if fitted.history is None or fitted.low is not None:
            excluded = _left_out_for(fitted, np.array([row]), exclude_seen)
        else:
            excluded = _left_out(fitted.history.row(row), exclude_seen)
        items, scores, counts = _ranking.top_n(
            fitted,
            fitted.learned.user_vectors[row : row + 1],
            excluded,
            _requests.allowed_items(fitted.items, allow, deny),
            LIST_LENGTH("n", n),
            self._thread_count(),
        )
        return fitted.items.values[items[0, : counts[0]]], scores[0, : counts[0]]

    def recommend_for(
        self,
        items: OneOrMoreIds | Mapping[Any, float] | Interactions | None = None,
        *,
        friends: OneOrMoreIds | None = None,
        n: int = 10,
        exclude_seen: bool = True,
        allow: OneOrMoreIds | None = None,
        deny: OneOrMoreIds | None = None,
    ) -> pd.DataFrame:
        """Recommends to someone who was not in training, as columns ``item, rank, score``.

        Parameters
        ----------
        items
            What they used: IDs; or a mapping of ID to value, such as the Series that ``value_counts`` gives. Items that
            the model does not know are ignored, with a warning.
            An `Interactions` describes many people, friends included, and adds a ``user`` column.
        friends
            Users of the model whom they follow. Only social models use them.
        """
        fitted, n, threads = self._state, LIST_LENGTH("n", n), self._thread_count()
        many = isinstance(items, Interactions) or is_sparse(items)
        if many and friends is not None:
            raise InputError("friends= describes one person. For many, give the Interactions a friendship graph.")
        rows = _requests.many_people(fitted, items) if many else _requests.one_person(fitted, items, friends)
        if rows.links.nnz and not many and not self._uses_friends:
            warn(f"{type(self).__name__} does not use friends, so they were ignored.")
        excluded, allowed = _left_out(rows.history, exclude_seen), _requests.allowed_items(fitted.items, allow, deny)
        if isinstance(items, Interactions) and exclude_seen:
            excluded = excluded.union(items._low_for(items.user_ids, fitted.items))
        found = _ranking.top_n(fitted, self._vectors(fitted, rows), excluded, allowed, n, threads).flattened()
        people = items.user_ids if isinstance(items, Interactions) else np.arange(rows.history.n_rows)
        table = result_table("user", people, "item", fitted.items, found)
        return table if many else table.drop(columns="user")

    def score(self, users: OneOrMoreIds, items: OneOrMoreIds) -> Floats:
        """The score of each (user, item) pair. A single ID on either side is paired with all of the other."""
        fitted = self._state
        rows = fitted.users.require(as_id_array(users), "user")
        columns = fitted.items.require(as_id_array(items), "item")
        if len(rows) != len(columns) and 1 not in (len(rows), len(columns)):
            sizes = f"{counted(len(rows), 'user')} and {counted(len(columns), 'item')}"
            raise InputError(f"score takes pairs, and got {sizes}. Give as many of each, or a single one of either.")
        rows, columns = map(np.ascontiguousarray, np.broadcast_arrays(rows, columns))
        return _ranking.pair_scores(fitted, rows, columns, self._thread_count())

    def similar_items(self, items: OneOrMoreIds | None = None, n: int = 10) -> pd.DataFrame:
        """The `n` nearest other items by cosine, as columns ``item, similar, rank, score``. None means every item."""
        return self._similar("item", items, n)

    def similar_users(self, users: OneOrMoreIds | None = None, n: int = 10) -> pd.DataFrame:
        """The `n` nearest other users by cosine, as columns ``user, similar, rank, score``. None means every user."""
        return self._similar("user", users, n)

    def transform(self, new_rows: Any) -> Floats:
        """A vector for each new row, as float32 rows × factors.

        `new_rows` is an `Interactions`, matched by ID; a list with the item IDs of each row, or a mapping of ID to
        value; or a sparse matrix with a column for each of `item_ids_`, in that order. A list of strings is
        texts, for a model fitted to a `Corpus`.
        """
        fitted = self._state
        return self._vectors(fitted, _requests.many_people(fitted, new_rows))

    def _vectors(self, fitted: Fitted, rows: NewRows) -> Floats:
        vectors = self._encode(fitted, rows, self._thread_count())
        if not np.isfinite(vectors).all():
            raise InputError("A new row's values are too large for this model. Give them on the training data's scale.")
        return vectors

    def _similar(self, side: Literal["user", "item"], asked: OneOrMoreIds | None, n: int) -> pd.DataFrame:
        fitted, n = self._state, LIST_LENGTH("n", n)
        ids = fitted.users if side == "user" else fitted.items
        rows = ids.require(ids.values if asked is None else as_id_array(asked), side)
        vectors = fitted.learned.user_vectors if side == "user" else fitted.learned.item_vectors
        if not (is_placed := _ranking.placed(fitted, side)[rows]).all():
            blank, rows = ids.values[rows[~is_placed]], rows[is_placed]
            whom = f"{counted(len(blank), side)} ({listed(blank, 3)})"
            warn(f"{type(self).__name__} learned no vector for {whom}, so they have no similar {side}s.")
        found = _ranking.nearest_to(fitted, side, vectors[rows], rows, n, self._thread_count()).flattened()
        return result_table(side, ids.values[rows], "similar", ids, found)

    def _known_ids(self) -> tuple[Ids, Ids]:
        fitted = self._state
        return fitted.users, fitted.items

    def _rank_for_test(
        self, users: Array, history: Interactions | None, also_excluded: SparseRows, exclude_seen: bool, n: int
    ) -> tuple[Positions, SparseRows]:
        fitted = self._state
        rows = fitted.users.find(users)
        vectors = gather(fitted.learned.user_vectors, rows)
        excluded = _left_out_for(fitted, rows, exclude_seen).union(also_excluded)
        if history is not None:
            given = NewRows.of_users(fitted, history, users)
            fresh = np.flatnonzero((given.history.lengths() > 0) | (rows < 0))
            vectors[fresh] = self._vectors(fitted, given.take(fresh))
            excluded = excluded.union(_left_out(given.history, exclude_seen))
            if exclude_seen:
                excluded = excluded.union(history._low_for(users, fitted.items))
        return _ranking.top_n(fitted, vectors, excluded, None, n, self._thread_count()).items, excluded


def _left_out_for(fitted: Fitted, rows: Array, exclude_seen: bool) -> SparseRows:
    if not (flag("exclude_seen", exclude_seen) and (rows >= 0).any()) and fitted.history is None:
        return SparseRows.empty(len(rows), len(fitted.items))
    remedy = f"Pass {option('exclude_seen', False)}, and list seen items with {option('deny')}."
    excluded = _left_out(fitted.histories("leaving out what a user has seen", remedy).take(rows), exclude_seen)
    return excluded.union(fitted.low.take(rows)) if exclude_seen and fitted.low is not None else excluded


def _left_out(history: SparseRows, exclude_seen: bool) -> SparseRows:
    return history if flag("exclude_seen", exclude_seen) else history.dislikes()


def _own_ids(known: Ids, asked: Array, rows: Positions) -> Array:
    """The model's spelling of each ID that it knows, and the caller's of any other."""
    if (rows >= 0).all():
        return known.values[rows]
    spelled = as_texts(asked) if known.are_text else normalised(asked)
    return np.where(rows >= 0, known.values[rows].astype(spelled.dtype), spelled)


def result_table(
    query_name: str, query_ids: Array, result_name: str, results: Ids, found: tuple[Array, Positions, Array, Floats]
) -> pd.DataFrame:
    queries, positions, ranks, scores = found
    columns = {query_name: query_ids[queries], result_name: results.values[positions], "rank": ranks, "score": scores}
    return pd.DataFrame(columns, copy=False)
