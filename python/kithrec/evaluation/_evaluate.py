"""Scoring a model's rankings against held-out interactions."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pandas as pd

from .._arrays import Array, Positions
from .._errors import InputError, InputTypeError
from .._limits import flag
from .._messages import counted, option
from ..data._ids import Ids
from ..data._interactions import Interactions, as_interactions
from ..data._sparse import SparseRows
from ._metrics import COVERAGE, PER_USER, Metric

DEFAULT_METRICS = ("recall@20", "ndcg@20", "precision@20", "map@20", "hit_rate@20", "mrr@20", "coverage@20")

_BATCH_CELLS = 1 << 22  # Users × ranks in memory at once.


class NothingToScoreError(InputError):
    pass


class Rankable(Protocol):
    def _frozen(self) -> "Rankable":
        """The model as it stands now."""

    def _known_ids(self) -> tuple[Ids, Ids]:
        """The model's users and items."""

    def _rank_for_test(
        self, users: Array, history: Interactions | None, also_excluded: SparseRows, exclude_seen: bool, n: int
    ) -> tuple[Positions, SparseRows]:
        """Each user's best `n` items, padded with -1; and the pairs that were left out of the ranking."""


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Mapping[str, float]):
    """The mean of each metric, by name: ``result["recall@20"]``.

    Attributes
    ----------
    per_user
        A row for each user who was scored, indexed by ID, and a column for each metric but coverage.
    unknown_users
        How many of those users the model did not know and had no history for. They were given popular items.
    unknown_items
        How many held-out pairs have an item that the model does not know. They count as misses.
    dropped_pairs
        How many held-out pairs were left out of the ranking, as seen or excluded, and so out of the truth too.
    """

    _means: dict[str, float]
    per_user: pd.DataFrame
    unknown_users: int
    unknown_items: int
    dropped_pairs: int

    def __getitem__(self, name: str) -> float:
        return self._means[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._means)

    def __len__(self) -> int:
        return len(self._means)

    def __repr__(self) -> str:
        means = ", ".join(f"{name}={value:.4f}" for name, value in self.items())
        return f"Evaluation({means}; {self._summary()})"

    def _summary(self) -> str:
        parts = [
            (len(self.per_user), "user", "scored"),
            (self.unknown_users, "user", "unknown to the model and given popular items"),
            (self.unknown_items, "held-out pair", "missed because the model does not know the item"),
            (self.dropped_pairs, "held-out pair", "dropped as seen or excluded"),
        ]
        return ", ".join(f"{counted(count, noun)} {fate}" for count, noun, fate in parts if count)


def evaluate(
    model: Rankable,
    test: Any,
    *,
    metrics: str | Iterable[str] = DEFAULT_METRICS,
    exclude: Any = None,
    history: Interactions | None = None,
    exclude_seen: bool = True,
) -> Evaluation:
    """Ranks the whole catalogue for each user who has a held-out like, and scores the lists.

    Parameters
    ----------
    model
        A fitted model.
    test
        The held-out `Interactions`, matched by ID; or a sparse matrix in the shape of the training data.
    metrics
        Names such as "recall@20": recall, capped_recall, precision, map, ndcg, hit_rate, mrr or coverage, and a length.
    exclude
        More pairs to leave out of the ranking, such as the validation set in a final test.
    history
        Users who have pairs here are encoded afresh from them, as are users whom the model does not know.
    exclude_seen
        False ranks the items of a user's history too, which scores repeat use.

    Examples
    --------
    >>> import kithrec as kr
    >>> train, test = kr.split.per_user(kr.datasets.synthetic(random_state=0), random_state=0)
    >>> kr.evaluate(kr.WMF().fit(train), test)["recall@20"] > kr.evaluate(kr.Popularity().fit(train), test)["recall@20"]
    True
    """
    if not hasattr(type(model), "_rank_for_test"):
        raise InputTypeError(f"evaluate takes a fitted kithrec model first, not a {type(model).__name__}.")
    names = [metrics] if isinstance(metrics, str) or not isinstance(metrics, Iterable) else list(metrics)
    wanted = {name: Metric.parse(name) for name in names}
    if not wanted:
        raise InputError('metrics is empty. Name one, such as "recall@20".')
    model = model._frozen()  # An update meanwhile must not change it between batches.
    users, items = model._known_ids()
    test = as_interactions(test, "test", users, items)
    exclude = None if exclude is None else as_interactions(exclude, "exclude", users, items)
    history = None if history is None else as_interactions(history, "history", users, items)

    likes = test._rows.likes()
    tested = np.flatnonzero(likes.lengths())
    user_ids, likes = test.user_ids[tested], likes.take(tested)
    truth = likes.with_columns(items.find(test.item_ids), len(items))
    if likes.nnz and not truth.nnz:
        raise InputError("The model knows none of the held-out items. Check that both use the same IDs and columns.")
    excluded = SparseRows.empty(*truth.shape)
    if exclude is not None:
        excluded = exclude._rows_for(user_ids, items).union(exclude._low_for(user_ids, items))

    n = min(max(metric.k for metric in wanted.values()), len(items))
    values = {name: np.empty(len(tested)) for name, metric in wanted.items() if metric.kind != COVERAGE}
    shown = {name: np.zeros(len(items) + 1, bool) for name in wanted if name not in values}  # The last cell takes -1.
    sizes = likes.lengths()
    for batch in np.array_split(np.arange(len(tested)), len(tested) * n // _BATCH_CELLS + 1):
        held = truth.take(batch)
        ranked, left_out = model._rank_for_test(
            user_ids[batch], history, excluded.take(batch), flag("exclude_seen", exclude_seen), n
        )
        sizes[batch] -= held.where(left_out.contains(held.row_numbers(), held.indices)).lengths()
        hits = held.contains(np.arange(len(batch))[:, None], ranked)
        for name, (kind, k) in wanted.items():
            if kind == COVERAGE:
                shown[name][ranked[sizes[batch] > 0, :k]] = True
            else:
                values[name][batch] = PER_USER[kind](hits[:, :k], np.maximum(sizes[batch], 1), k)

    scored = sizes > 0
    if not scored.any():
        remedy = f"Hold out other pairs, or score repeat use with {option('exclude_seen', False)}."
        cause = f"Every held-out pair was seen in training or excluded. {remedy}"
        raise NothingToScoreError(cause if likes.nnz else "The held-out data has no like. Hold out more of the data.")
    per_user = pd.DataFrame({name: column[scored] for name, column in values.items()}, pd.Index(user_ids[scored]))
    unknown = users.find(user_ids) < 0
    if history is not None:
        unknown &= history._users.find(user_ids) < 0
    return Evaluation(
        {name: float((per_user[name] if name in values else shown[name][:-1]).mean()) for name in wanted},
        per_user.rename_axis("user"),
        unknown_users=int(unknown[scored].sum()),
        unknown_items=likes.nnz - truth.nnz,
        dropped_pairs=likes.nnz - int(sizes.sum()),
    )
