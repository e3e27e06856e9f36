"""The measurements behind a comparison's page."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from kithrec._util.arrays import Array
from kithrec.data.dataset import Dataset
from kithrec.data.sparse import SparseRows
from kithrec.errors import NothingToScoreError
from kithrec.evaluation.evaluator import Evaluation, evaluate, held_pair_count
from kithrec.evaluation.holdout import MOST_SCORED_USERS, Holdout, random_entries
from kithrec.evaluation.metrics import COVERAGE, Metric
from kithrec.evaluation.rankers import Ranker
from kithrec.evaluation.significance import paired_t_test
from kithrec.models.als.wmf import WMF
from kithrec.models.base import Model
from kithrec.report.findings import Breakdown, Findings, FriendsEffect, Group, Measures, Sample
from kithrec.selection.candidates import begin_trial_fit, unfitted_like
from kithrec.training.ranker import StateRanker

_LIST_LENGTHS = 1, 5, 10, 20, 50, 100
_SHORT_HISTORIES = 0, 3
_LEAST_GROUP = 10
_SAMPLE_LENGTH = 5


class ComparisonSplit(NamedTuple):
    """The parts of a comparison: models are chosen on `validations`, and reported on `test`."""

    validations: list[Holdout]
    test: Holdout
    exclude: Dataset | None  # What users have, and the test's models did not learn from.
    exclude_seen: bool

    def evaluate(self, model: Ranker, metrics: str | list[str], rows: SparseRows | None = None) -> Evaluation:
        """Score a model on the test data, or on other `rows` in its place."""
        held = self.test.held if rows is None else self.test.held.with_rows(rows)
        return evaluate(model, held, metrics=metrics, exclude=self.exclude, exclude_seen=self.exclude_seen)


def measure(model: Ranker, split: ComparisonSplit, metric: Metric) -> tuple[Evaluation, Measures]:
    """Return a model's test scores, and its recall by length of list, length of history and popularity."""
    recalls = {k: f"recall@{k}" for k in _LIST_LENGTHS if k <= split.test.train.shape[1]}
    test = split.evaluate(model, [str(metric), f"{COVERAGE}@{metric.k}", *recalls.values()])
    curve = {k: test[name] for k, name in recalls.items()}
    by_history = _by_history(test.per_user[str(metric)], split.test.train)
    by_popularity = _by_popularity(model, split, metric.k)
    return test, Measures(curve, list(by_history), list(by_popularity))


def _range_label(low: int, high: int) -> str:
    return f"{low:,}" if low == high else f"{low:,}–{high:,}"


def _by_history(scores: "pd.Series[float]", train: Dataset) -> Iterator[Group]:
    """Yield the mean score by length of history, in groups of a fifth of the users, as nearly as ties allow."""
    lengths = train.rows.likes().lengths()[train.users.find(scores.index.to_numpy())]
    edges = np.unique(np.quantile(lengths, [0.2, 0.4, 0.6, 0.8, 1], method="lower"))
    if len(edges) == 1 and lengths.min() < edges[0]:  # Nearly all have the longest history.
        edges = np.append(lengths[lengths < edges[0]].max(), edges)
    for low, high in pairwise([-1, *edges]):
        members = (lengths > low) & (lengths <= high)
        yield Group(_range_label(lengths[members].min(), high), int(members.sum()), float(scores[members].mean()))


def _by_popularity(model: Ranker, split: ComparisonSplit, k: int) -> Iterator[Group]:
    """Yield the recall of each band of items, in the same lists. A band holds a third of the training likes."""
    counts = split.test.train.targets().column_counts()
    held = split.test.held.targets()
    ascending = np.sort(counts)
    edges = np.unique(ascending[np.searchsorted(ascending.cumsum(), counts.sum() * np.array([1, 2, 3]) // 3)])
    for low, high in pairwise([-1, *edges]):
        members = (counts > low) & (counts <= high)
        try:
            recall = split.evaluate(model, f"recall@{k}", held.where(members[held.indices]))[f"recall@{k}"]
        except NothingToScoreError:
            continue
        yield Group(_range_label(counts[members].min(), high), int(members.sum()), recall)


def friends_effects(
    social: Model, split: ComparisonSplit, metric: Metric, seed: int, deadline: float
) -> list[FriendsEffect]:
    """Return what the graph adds, by fits with and without it.

    Some users' histories are cut short, and those users are tested on what was cut.
    """
    rng = np.random.default_rng(seed)
    train = split.test.train
    test = split.test.held.targets()
    likes = train.targets()
    lengths = likes.lengths()
    name = str(metric)
    eligible = rng.permutation(np.flatnonzero(lengths > max(_SHORT_HISTORIES)))
    size = min(len(eligible) // 10, MOST_SCORED_USERS // 4)
    groups = dict(zip(_SHORT_HISTORIES, np.split(eligible[: 2 * size], 2), strict=True)) if size >= _LEAST_GROUP else {}
    kept = lengths.copy()
    for length, users in groups.items():
        kept[users] = length
    known = random_entries(likes.indptr, kept, rng)
    is_cut = kept < lengths
    tests = {
        f"{length} items" if length else "No items": likes.where(~known & np.isin(likes.row_numbers(), users))
        for length, users in groups.items()
    } | {"A full history": test.where(~is_cut[test.row_numbers()])}

    settings = {key: value for key, value in social.get_params().items() if key in WMF().get_params()}
    fits = [
        begin_trial_fit(model, train.with_rows(likes.where(known)), deadline)
        for model in (social, unfitted_like(WMF(**settings), seed))
    ]
    models = [StateRanker(fit.run()) for fit in fits]
    effects = []
    for label, rows in tests.items():
        try:
            a, b = (split.evaluate(one, name, rows) for one in models)
        except NothingToScoreError:
            continue
        if len(a.per_user) >= _LEAST_GROUP:
            effects.append(FriendsEffect(label, len(a.per_user), b[name], a[name], paired_t_test(a, b).p_value))
    return effects


def _sample_lists(best: Model, data: Dataset, seed: int, exclude_seen: bool) -> Iterator[Sample]:
    """Yield a random user from each quarter by length of history, so that none is picked for a good result."""
    likes = data.targets()
    rng = np.random.default_rng(seed)
    lengths = likes.lengths()
    active = np.flatnonzero(lengths)
    for quarter in np.array_split(active[np.argsort(lengths[active], kind="stable")], min(len(active), 4)):
        user = int(rng.choice(quarter))
        history = likes.row(user)
        strongest = history.indices[np.argsort(-history.values, kind="stable")[:_SAMPLE_LENGTH]]
        recommended = best.recommend_arrays(data.users.values[user], _SAMPLE_LENGTH, exclude_seen=exclude_seen)[0]
        yield Sample(data.users.values[user], history.nnz, data.items.values[strongest], recommended)


def collect_findings(
    data: Dataset,
    split: ComparisonSplit,
    metric: Metric,
    table: pd.DataFrame,
    measures: dict[str, Measures],
    baseline: str,
    friends: list[FriendsEffect] | None,
    breakdown: Breakdown,
    best: Model,
    seed: int,
) -> Findings:
    validation = split.validations[0]
    likes = data.targets()
    counts: Array = likes.column_counts()
    top = np.argsort(-counts, kind="stable")[:10]
    return Findings(
        metric=metric,
        split=split.test.by,
        pairs=(validation.train.rows.nnz, held_pair_count(validation.held), held_pair_count(split.test.held)),
        table=table.copy(),
        baseline=baseline,
        measures=measures,
        history_lengths=likes.lengths(),
        item_counts=counts,
        links=None if data.graph is None else data.graph.links.nnz // (1 if data.graph.directed else 2),
        top_items=(data.items.values[top], counts[top]),
        friends=friends,
        samples=list(_sample_lists(best, data, seed, split.exclude_seen)),
        breakdown=breakdown,
    )
