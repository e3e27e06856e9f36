"""Blend's counts and neighbours over every user, by blocks. Its weights are learned on the driver, from a sample."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from itertools import pairwise
from typing import Any

import numpy as np

from kithrec._util.arrays import Array, Mask
from kithrec.data.clock import Clock
from kithrec.data.dataset import Dataset
from kithrec.data.sparse import SparseRows
from kithrec.data.timeline import Timeline
from kithrec.distributed.als import ClusterAlsTrainer
from kithrec.distributed.cluster import worker_threads
from kithrec.distributed.dataset import ClusterDataset, cut_at, histories_of
from kithrec.distributed.histories import ClusterHistories, taken
from kithrec.distributed.shard_store import ShardStore
from kithrec.models.blend.site import Site
from kithrec.models.blend.statistics import Counts, Statistics, counted_likes, neighbours_among
from kithrec.models.blend.trial import Examples, Trial, hold_out
from kithrec.models.common.trends import best_half_life
from kithrec.models.neighbours.similarities import discounted_totals, next_items
from kithrec.training.algorithm import Iterative, Problem, Trainer
from kithrec.training.data import Histories, TrainingData, popularity_of
from kithrec.training.weights import Params

_STRAY_MARGIN = 0.05  # As a share of a sample's span: how far past it everyone's ordinary times may reach.


def _span_within(low: float, high: float, block: Histories) -> tuple[float, float]:
    assert block.timeline is not None
    times = block.timeline.times
    times = times[(times >= low) & (times <= high)]
    return times.min(initial=np.inf), times.max(initial=-np.inf)


def _counts(clock: Clock | None, half_life: float, block: Histories) -> Counts:
    return Counts.of(block, clock, half_life)


def _sources(block: Histories) -> tuple[SparseRows, Timeline | None]:
    return counted_likes(block), block.timeline


def _totals(history_discount: float, sources: tuple[SparseRows, Timeline | None]) -> Array:
    likes, timeline = sources
    events = np.bincount([] if timeline is None else timeline.items, minlength=likes.n_columns)
    return np.array([discounted_totals(likes, history_discount), events])


def _of_their_users(
    start: int, stop: int, sources: tuple[SparseRows, Timeline | None]
) -> tuple[SparseRows, Timeline | None]:
    """The rows of the users who have any of those items."""
    likes, timeline = sources
    rows = likes if timeline is None else timeline
    items = likes.indices if timeline is None else timeline.items
    users = np.unique(rows.row_numbers()[(items >= start) & (items < stop)])
    return likes.take(users), timeline and timeline.take(users)


def _ties(
    start: int, stop: int, params: Params, totals: Array, parts: list[tuple[SparseRows, Any]]
) -> tuple[SparseRows, SparseRows]:
    items = np.arange(start, stop, dtype=np.int32)
    threads = worker_threads()
    neighbours = neighbours_among(SparseRows.stacked([part[0] for part in parts]), params, threads, items, totals[0])
    if parts[0][1] is None:
        return neighbours, SparseRows.empty(*neighbours.shape)
    timeline = Timeline.stacked([part[1] for part in parts])
    return neighbours, next_items(timeline, neighbours.n_columns, params["neighbours"], threads, items, totals[1])


def _past(cutoff: float | None, with_times: bool, rows: Array, theirs: Histories, block: Dataset) -> Histories:
    """The sampled `rows` have the trial's own past, and the others what came before its window."""
    pairs, *_, timeline = histories_of(with_times, False, block if cutoff is None else cut_at(cutoff, False, block))
    if timeline is not None and theirs.timeline is not None:
        order = np.arange(pairs.n_rows)
        order[rows] = pairs.n_rows + np.arange(len(rows))
        timeline = Timeline.stacked([timeline, theirs.timeline]).take(order)
    return Histories(pairs.with_rows(rows, theirs.pairs, pairs.n_rows), timeline=timeline)


class ClusterSite(Site):
    """The data that it is given is that of the `sample`, which are some of the users of `histories`."""

    def __init__(
        self, histories: ClusterHistories, dataset: ClusterDataset | None, sample: Array, store: ShardStore | None
    ) -> None:
        self._histories = histories
        self._dataset = dataset  # Only a trial needs it.
        self._sample = sample
        self._store = store
        self.trainer: ClusterAlsTrainer

    def start(self, algorithm: Iterative[Any], problem: Problem[Any]) -> Trainer[Any]:
        self.trainer = ClusterAlsTrainer(problem, self._histories.matrix, self._store)
        return self.trainer

    def _each(self, function: Callable[[Any], Any], blocks: list[Any] | None = None) -> list[Any]:
        submit = self._histories.cluster.submit
        return [submit(function, block, home=b) for b, block in enumerate(blocks or self._histories.blocks)]

    def statistics(self, data: TrainingData, params: Params, threads: int) -> Statistics:
        cluster = self._histories.cluster
        matrix = self._histories.matrix
        clock = data.timeline and self._clock(Clock.of(data.timeline))
        half_life = best_half_life(data.timeline, len(data.items))
        counts = reduce(Counts.plus, cluster.results(self._each(partial(_counts, clock, half_life))))
        sources = self._each(_sources)
        totals = cluster.constant(
            sum(cluster.results(self._each(partial(_totals, params["history_discount"]), sources)))
        )
        ties = (
            cluster.submit(
                partial(_ties, *span, params), totals, self._each(partial(_of_their_users, *span), sources), home=b
            )
            for b, span in enumerate(pairwise(matrix.column_bounds(len(matrix.blocks)).tolist()))
        )
        neighbours, successors = map(SparseRows.stacked, zip(*cluster.results(ties, len(cluster.workers)), strict=True))
        return Statistics.assembled(counts, matrix.shape[0], clock, neighbours, successors)

    def _clock(self, of_sample: Clock) -> Clock:
        if len(self._sample) == len(self._histories.data.users):
            return of_sample
        reach = _STRAY_MARGIN * (of_sample.now - of_sample.start)
        within = partial(_span_within, of_sample.start - reach, of_sample.now + reach)
        starts, ends = zip(*self._histories.cluster.results(self._each(within)), strict=True)
        return of_sample._replace(start=float(min(starts)), now=float(max(ends)))

    def hold_out(self, data: TrainingData, params: Params, is_described: Mask | None) -> tuple[Trial, Site] | None:
        """The sample cannot tell which items the whole past has, so its trial keeps every target until then."""
        trial = hold_out(data, params["horizon"], params["random_state"], np.ones(len(data.items), bool))
        if trial is None or trial.past.histories is None or self._dataset is None:
            return None
        whole = self._histories
        own_rows = whole.of_blocks(self._sample)
        places = np.split(np.arange(len(self._sample)), np.cumsum(list(map(len, own_rows)))[:-1])
        past = partial(_past, trial.cutoff, data.timeline is not None)
        blocks = [
            whole.cluster.submit(
                partial(past, rows), whole.cluster.constant(taken(theirs, trial.past.histories)), block, home=b
            )
            for b, (rows, theirs, block) in enumerate(zip(own_rows, places, self._dataset.blocks, strict=True))
        ]
        self._dataset = None
        histories = replace(whole, blocks=blocks)
        popularity = popularity_of(histories.matrix)
        is_candidate = (popularity > 0) | ((data.popularity > 0) & (False if is_described is None else is_described))
        trial = trial._replace(
            past=replace(trial.past, popularity=popularity),
            lists=_among(trial.lists, is_candidate),
            sessions=trial.sessions and _among(trial.sessions, is_candidate),
            is_candidate=is_candidate,
        )
        return trial, ClusterSite(histories, None, self._sample, self._store)


def _among(examples: Examples, is_candidate: Mask) -> Examples:
    return examples._replace(targets=examples.targets.where(is_candidate[examples.targets.indices])).with_targets()
