"""Scoring a model's rankings, or anyone's lists, against held-out interactions."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from kithrec._util.arrays import Array
from kithrec._util.limits import flag
from kithrec._util.messages import counted, option
from kithrec._util.notebook import card
from kithrec._util.pickles import exported, new_form, read_form
from kithrec.data.dataset import Dataset
from kithrec.data.interactions import Interactions, as_dataset, has_ids
from kithrec.data.readers.ranked_lists import RankedLists, read_lists
from kithrec.data.sparse import SparseRows
from kithrec.errors import InputError, InputTypeError, NothingToScoreError
from kithrec.evaluation.discovery import Past, scores_by_past, summarised
from kithrec.evaluation.metrics import COVERAGE, PER_USER, Metric
from kithrec.evaluation.rankers import ListRanker, Ranker, as_ranker

DEFAULT_METRICS = ("recall@20", "ndcg@20", "precision@20", "map@20", "hit_rate@20", "mrr@20", "coverage@20")

_BATCH_CELLS = 1 << 22  # Users × ranks in memory at once.


@exported
@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Mapping[str, float]):
    """The mean of each metric, by name: ``result["recall@20"]``.

    Attributes
    ----------
    per_user
        A row for each user who was scored, indexed by ID, and a column for each metric but coverage.
    unknown_users
        How many of those users the model did not know and had no history for. They were given popular items.
        For lists, how many had none, and so scored 0.
    unknown_items
        How many held-out pairs have an item that the model does not know. They count as misses.
    dropped_pairs
        How many held-out pairs were left out of the ranking, as seen or excluded, and so out of the truth too.
    discovery
        The same lists, scored apart on the items that the user had ``browsed``, on those ``discovered`` with no earlier
        event, and on any ``repeated``. Each row has its ``share`` of the pairs, its ``users`` and their mean of each
        metric. It is None unless the model, `train` or `history` has kinds.

    Examples
    --------
    >>> import kithrec as kr
    >>> test = kr.Interactions.from_frame({"user": [1, 2], "item": ["tea", "jam"]})
    >>> result = kr.evaluate({"user": [1], "item": ["tea"], "rank": [1]}, test, metrics="recall@1")
    >>> result
    Evaluation(recall@1=0.5000; 2 users scored, 1 user with no list)
    >>> result.per_user["recall@1"].tolist()
    [1.0, 0.0]
    """

    _means: dict[str, float]
    per_user: pd.DataFrame
    unknown_users: int
    unknown_items: int
    dropped_pairs: int
    discovery: pd.DataFrame | None = None
    _is_of_lists: bool = False

    def __getstate__(self) -> dict[str, Any]:
        public = {name: value for name, value in vars(self).items() if not name.startswith("_")}
        return new_form(means=self._means, is_of_lists=self._is_of_lists, **public)

    def __setstate__(self, state: dict[str, Any]) -> None:
        form = read_form(state)
        vars(self).update(_means=form.pop("means"), _is_of_lists=form.pop("is_of_lists", False), **form)

    def __getitem__(self, name: str) -> float:
        return self._means[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._means)

    def __len__(self) -> int:
        return len(self._means)

    def __repr__(self) -> str:
        means = ", ".join(f"{name}={value:.4f}" for name, value in self.items())
        return f"Evaluation({means}; {counts_in_words(self)})"

    def _repr_html_(self) -> str:
        parts = [] if self.discovery is None else [self.discovery.reset_index()]
        return card("Evaluation", pd.DataFrame([dict(self)]), f"{counts_in_words(self)}.", *parts)


def counts_in_words(result: Evaluation) -> str:
    """Return how many users were scored, and what did not fit, as a phrase."""
    if result._is_of_lists:
        unknown_user = "with no list"
        unknown_item = "missed because the item is new"
    else:
        unknown_user = "unknown to the model and given popular items"
        unknown_item = "missed because the model does not know the item"
    parts = [
        (len(result.per_user), "user", "scored"),
        (result.unknown_users, "user", unknown_user),
        (result.unknown_items, "held-out pair", unknown_item),
        (result.dropped_pairs, "held-out pair", "dropped as seen or excluded"),
    ]
    return ", ".join(f"{counted(count, noun)} {outcome}" for count, noun, outcome in parts if count)


def held_pair_count(test: Dataset) -> int:
    """Return how many pairs a test is said to have. With kinds, those that were only browsed are not among them."""
    return (test.rows if test.kinds is None else test.targets()).nnz


def evaluate(
    model: Any,
    test: Any,
    *,
    metrics: str | Iterable[str] = DEFAULT_METRICS,
    exclude: Any = None,
    history: Interactions | None = None,
    exclude_seen: bool = True,
    train: Any = None,
) -> Evaluation:
    """Score a list for each user who has a held-out like. A model ranks its whole catalogue to make it.

    Parameters
    ----------
    model
        A fitted model. Or anyone's lists, as a table or a file with columns ``user, item, rank``; a ``score``, of which
        the highest is best, may stand in for the rank. A user with no list scores 0.
    test
        The held-out `Interactions`, matched by ID; or a sparse matrix in the shape of the training data.
        If it has kinds, only its standing target events are the truth; otherwise all its likes are.
    metrics
        Names such as "recall@20": recall, capped_recall, precision, map, ndcg, hit_rate, mrr or coverage, and a length.
    exclude
        More pairs to leave out of the ranking, such as the validation set in a final test.
    history
        Users who have pairs here are encoded afresh from them, as are users whom the model does not know.
    exclude_seen
        False ranks the items of a user's history too, which scores repeat use.
    train
        What users had already seen, which a model knows by itself. It is left out of the lists and of the truth, so
        that lists are scored exactly as a model is.

    Raises
    ------
    InputError
        If a metric is unknown, the lists lack a column, the model knows no held-out item, or no user is left to score.
    NotFittedError
        If the model is not fitted.

    Examples
    --------
    >>> import kithrec as kr
    >>> train, test = kr.split.per_user(kr.datasets.synthetic(random_state=0), random_state=0)
    >>> model = kr.WMF(factors=16).fit(train)
    >>> kr.evaluate(model, test)["recall@20"] > kr.evaluate(kr.Popularity().fit(train), test)["recall@20"]
    True
    >>> dict(kr.evaluate(model.recommend(n=20), test, train=train)) == dict(kr.evaluate(model, test))
    True
    """
    ranker = as_ranker(model)
    wanted = _parse_metrics(metrics)
    if ranker is None:
        # A bare matrix takes the IDs of whichever part has some.
        named = as_dataset(train if has_ids(train) else test, "test")
        users = named.users
        items = named.items
    else:
        users = ranker.users
        items = ranker.items
    parts = {"exclude": exclude, "history": history, "train": train}
    given = {name: as_dataset(part, name, users, items) for name, part in parts.items() if part is not None}
    held_out = as_dataset(test, "test", users, items)
    if ranker is None:
        ranker = ListRanker(_as_lists(model), items)
        ranker.report_gaps(held_out, max(metric.k for metric in wanted.values()))
    return _score(ranker, held_out, wanted, flag("exclude_seen", exclude_seen), **given)


def _as_lists(given: object) -> RankedLists:
    if isinstance(given, RankedLists):
        return given
    is_files = isinstance(given, str | os.PathLike) or (
        isinstance(given, list | tuple) and all(isinstance(path, str | os.PathLike) for path in given)
    )
    if not (is_files or isinstance(given, Mapping) or hasattr(given, "columns")):
        raise InputTypeError(
            "evaluate takes a fitted kithrec model first, or a table or a file of user, item and rank; "
            f"not a {type(given).__name__}."
        )
    return read_lists(given)


def _parse_metrics(metrics: str | Iterable[str]) -> dict[str, Metric]:
    names = [metrics] if isinstance(metrics, str) or not isinstance(metrics, Iterable) else list(metrics)
    if not names:
        raise InputError('metrics is empty. Name one, such as "recall@20".')
    return {name: Metric.parse(name) for name in names}


def _score(
    ranker: Ranker,
    test: Dataset,
    metrics: dict[str, Metric],
    exclude_seen: bool,
    exclude: Dataset | None = None,
    history: Dataset | None = None,
    train: Dataset | None = None,
) -> Evaluation:
    items = ranker.items
    likes = test.targets()
    tested = np.flatnonzero(likes.lengths())
    if history is None and len(members := np.setdiff1d(tested, test.users.guests, assume_unique=True)):
        tested = members  # A guest's order gets no list, except from its own cart.
    user_ids = test.users.values[tested]
    likes = likes.take(tested)
    truth = likes.with_columns(items.find(test.items.values), len(items))
    if likes.nnz and not truth.nnz:
        raise InputError("The model knows none of the held-out items. Check that both use the same IDs and columns.")
    excluded = SparseRows.empty(*truth.shape) if exclude is None else exclude.seen_by(user_ids, items)
    if train is not None:
        excluded = excluded.union(train.excluded_for(user_ids, items, exclude_seen))

    n = min(max(metric.k for metric in metrics.values()), len(items))
    values = {name: np.empty(len(tested)) for name, metric in metrics.items() if metric.kind != COVERAGE}
    shown = {name: np.zeros(len(items) + 1, bool) for name in metrics if name not in values}  # The last cell takes -1.
    truth_sizes = likes.lengths()
    earlier = [data for data in (train, history, exclude) if data is not None]
    has_kinds = ranker.has_kinds or any(data.kinds for data in (train, history) if data is not None)
    by_past = []
    for batch in np.array_split(np.arange(len(tested)), len(tested) * n // _BATCH_CELLS + 1):
        held = truth.take(batch)
        ranked, left_out = ranker.rank(user_ids[batch], n, excluded.take(batch), exclude_seen, history)
        is_dropped = left_out.contains(held.row_numbers(), held.indices)
        truth_sizes[batch] -= held.where(is_dropped).lengths()
        if has_kinds:
            ids = user_ids[batch]
            past = Past.joined([ranker.past(ids), *(Past.of(data, ids, items) for data in earlier)])
            by_past.append(scores_by_past(past, held.where(~is_dropped), truth_sizes[batch], ranked, metrics))
        hits = held.contains(np.arange(len(batch))[:, None], ranked)
        for name, (kind, k) in metrics.items():
            if kind == COVERAGE:
                shown[name][ranked[truth_sizes[batch] > 0, :k]] = True
            else:
                values[name][batch] = PER_USER[kind](hits[:, :k], np.maximum(truth_sizes[batch], 1), k)

    scored = truth_sizes > 0
    if not scored.any():
        remedy = f"Hold out other pairs, or score repeat use with {option('exclude_seen', False)}."
        cause = f"Every held-out pair was seen in training or excluded. {remedy}"
        lack = (
            f"The held-out data has no {'like' if test.kinds is None else 'target event'}. Hold out more of the data."
        )
        raise NothingToScoreError(cause if likes.nnz else lack)
    per_user = pd.DataFrame({name: column[scored] for name, column in values.items()}, pd.Index(user_ids[scored]))
    return Evaluation(
        {name: float((per_user[name] if name in values else shown[name][:-1]).mean()) for name in metrics},
        per_user.rename_axis("user"),
        unknown_users=_count_unknown(ranker, user_ids[scored], history),
        unknown_items=likes.nnz - truth.nnz,
        dropped_pairs=likes.nnz - int(truth_sizes.sum()),
        discovery=summarised(by_past) if has_kinds else None,
        _is_of_lists=isinstance(ranker, ListRanker),
    )


def _count_unknown(ranker: Ranker, user_ids: Array, history: Dataset | None) -> int:
    unknown = ranker.users.find(user_ids) < 0
    if history is not None and not isinstance(ranker, ListRanker):
        unknown &= history.users.find(user_ids) < 0
    return int(unknown.sum())
