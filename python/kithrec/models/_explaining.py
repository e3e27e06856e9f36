"""Which of a user's items and friends are behind a score."""

from typing import ClassVar, NamedTuple

import numpy as np
import pandas as pd

from .._arrays import Array
from .._errors import InputError
from ..data._ids import Id, as_id_array
from ..data._sparse import SparseRows
from . import _ranking
from ._fitted import Fitted
from ._queries import LIST_LENGTH, Queries
from ._requests import NewRows

_MOST_LEFT_OUT = 10_000  # Leaving out each of n takes time in proportion to n².
_BATCH_ENTRIES = 1 << 20
_ROUNDING = 1e-4  # Of the product of the two vectors' lengths.


class Shares(NamedTuple):
    items: Array  # For each like.
    friends: Array = np.empty(0)  # For each link, where the model uses friends.
    average_friend: float = 0


class Explanations(Queries):
    _has_exact_shares: ClassVar[bool] = False

    def explain(self, user: Id, item: Id, n: int | None = None) -> pd.DataFrame:
        """What is behind a score, as columns ``kind, id, share, method``, with the largest share first.

        There is a row of `kind` "item" for each of the user's likes, and "friend" for each friend whom the model uses.
        For MF, the WMFs and ExpoMF, `method` is "exact" and the shares sum to the score. For the other models it is
        "leave-one-out": a share is how far the score would fall without that item or friend, and they do not sum to it.

        Rows with no `id` complete an exact sum: "others" for those past the first `n`; "average friend" for
        SocialWMF's imagined one; "remainder" where an update has moved items under this user; and "popularity" for a
        user about whom the model knows nothing.

        Examples
        --------
        >>> import kithrec as kr
        >>> model = kr.WMF(random_state=0).fit(kr.datasets.synthetic(names=True, random_state=0))
        >>> model.explain("jazz-fan-001", "jazz-001", n=2)["kind"].tolist()
        ['item', 'item', 'others']
        """
        fitted, threads, most = self._state, self._thread_count(), None if n is None else LIST_LENGTH("n", n)
        rows = fitted.users.require(as_id_array([user]), "user")
        columns = fitted.items.require(as_id_array([item]), "item")
        score = float(_ranking.pair_scores(fitted, rows, columns, threads)[0])
        vector = fitted.learned.user_vectors[rows[0]]
        if not vector.any():
            return _table([("popularity", None, score)], "exact")

        history = fitted.histories("explain").take(rows)
        links = SparseRows.empty(1, len(fitted.users)) if fitted.graph is None else fitted.graph.links.take(rows)
        try:
            shares = self._shares(fitted, NewRows(history, links, rows), int(columns[0]), threads)
        except (FloatingPointError, np.linalg.LinAlgError):
            raise InputError("This user's values are too large to explain. Fit again, with smaller values.") from None
        kinds = ["item"] * len(shares.items) + ["friend"] * len(shares.friends)
        ids = fitted.items.values[history.likes().indices].tolist() + fitted.users.values[links.indices].tolist()
        values, unnamed = np.concatenate([shares.items, shares.friends]), {"average friend": shares.average_friend}
        order = np.argsort(-values, kind="stable")
        if self._has_exact_shares:
            gap = score - values.sum() - shares.average_friend
            size = np.linalg.norm(vector) * np.linalg.norm(fitted.learned.item_vectors[columns[0]])
            if abs(gap) > _ROUNDING * size:
                unnamed["remainder"] = gap
            elif values.any():
                values += gap * np.abs(values) / np.abs(values).sum()
            unnamed = {"others": values[order[most:]].sum() if most else 0} | unnamed
        named: list[tuple[str, object, float]] = [(kinds[j], ids[j], values[j]) for j in order[:most]]
        rest = [(kind, None, share) for kind, share in unnamed.items() if share]
        return _table(named + rest, "exact" if self._has_exact_shares else "leave-one-out")

    def _shares(self, fitted: Fitted, row: NewRows, item: int, threads: int) -> Shares:
        """How far the score falls without each like or link in turn."""
        likes, item_vector = row.history.likes(), fitted.learned.item_vectors[item].astype(np.float64)
        if (count := likes.nnz + row.links.nnz) > _MOST_LEFT_OUT:
            raise InputError(
                f"This user has {count:,} likes and friends, and {type(self).__name__} explains by leaving out each "
                f"of at most {_MOST_LEFT_OUT:,}. Use a model with exact shares, such as WMF."
            )
        falls, whole = np.empty(count), self._encode(fitted, row, threads)
        for batch in np.array_split(np.arange(count), count * count // _BATCH_ENTRIES + 1):
            own = np.repeat(row.own, len(batch))
            rows = NewRows(_each_without(likes, batch), _each_without(row.links, batch - likes.nnz), own)
            falls[batch] = (whole - self._encode(fitted, rows, threads)) @ item_vector
        return Shares(falls[: likes.nnz], falls[likes.nnz :])


def _each_without(row: SparseRows, entries: Array) -> SparseRows:
    """A copy of the one `row` for each of `entries`, less that entry if the row has it."""
    return row.take(np.zeros(len(entries), np.int32)).where((np.arange(row.nnz) != entries[:, None]).ravel())


def _table(rows: list[tuple[str, object, float]], method: str) -> pd.DataFrame:
    kinds, ids, shares = zip(*rows, strict=True) if rows else ((), (), ())
    return pd.DataFrame(
        {"kind": kinds, "id": pd.Series(ids, dtype=object), "share": np.array(shares, np.float64), "method": method}
    )
