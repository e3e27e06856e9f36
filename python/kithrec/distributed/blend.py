"""Blend's counts and neighbours over every user, by blocks. Its weights are learned on the driver, from a sample."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np

from kithrec._util.arrays import Array, Positions
from kithrec._util.resources import using_threads
from kithrec.data.clock import Clock, outermost_times
from kithrec.data.dataset import Dataset
from kithrec.data.histories import Histories
from kithrec.distributed.als import ClusterAlsTrainer
from kithrec.distributed.cluster import Future, worker_threads
from kithrec.distributed.dataset import ClusterDataset, cut_at, histories_of
from kithrec.distributed.histories import ClusterHistories
from kithrec.distributed.shard_store import ShardStore
from kithrec.models.blend.backend import LocalBackend
from kithrec.models.blend.holdout import BlendHoldout, described_items, hold_out
from kithrec.signals.blocks import UserBlock
from kithrec.training.algorithm import Iterative, Problem, Trainer
from kithrec.training.data import TrainingData, popularity_of
from kithrec.training.weights import Params

_Result = TypeVar("_Result")

_STRAY_MARGIN = 0.05  # As a share of a sample's span: how far past it everyone's ordinary times may reach.


def _outermost_times(low: float, high: float, block: Histories) -> tuple[Array, Array]:
    assert block.log is not None
    return outermost_times(block.log, low, high)


def _on_block(clock: Clock | None, function: Callable[[UserBlock], _Result], block: Histories) -> _Result:
    return function(UserBlock(block, clock))


def _users_of_items(start: int, stop: int, block: Histories) -> Histories:
    likes = block.pairs.likes()
    return block.take(np.unique(likes.row_numbers()[(likes.indices >= start) & (likes.indices < stop)]))


def _on_items(
    clock: Clock | None,
    start: int,
    stop: int,
    function: Callable[[UserBlock, Positions], _Result],
    parts: list[Histories],
) -> _Result:
    with using_threads(worker_threads()):
        return function(UserBlock(Histories.stacked(parts), clock), np.arange(start, stop, dtype=np.int32))


def _past_of_block(cutoff: float | None, rows: Array, theirs: Histories, block: Dataset) -> Histories:
    """Give the sampled `rows` the holdout's own past, and the others what came before its window."""
    past = histories_of(block if cutoff is None else cut_at(cutoff, False, block))
    return past.with_rows(rows, theirs, past.pairs.n_rows)


def _submit_to_blocks(histories: ClusterHistories, function: Callable[..., Any], *shared: Future) -> list[Future]:
    return [histories.cluster.submit(function, *shared, block, home=b) for b, block in enumerate(histories.blocks)]


@dataclass(frozen=True)
class ClusterUsers:
    """Every user of a log, as `count_statistics` takes them."""

    histories: ClusterHistories
    clock: Clock | None

    @property
    def n_users(self) -> int:
        return len(self.histories.data.users)

    def by_block(self, function: Callable[[UserBlock], _Result]) -> Iterable[_Result]:
        return self.histories.cluster.results(
            _submit_to_blocks(self.histories, partial(_on_block, self.clock, function))
        )

    def by_items(self, function: Callable[[UserBlock, Positions | None], _Result]) -> Iterable[_Result]:
        cluster = self.histories.cluster
        shared = cluster.constant(function)  # It holds counts for every item.
        spans = pairwise(self.histories.matrix.column_bounds(len(self.histories.blocks)).tolist())
        tasks = (
            cluster.submit(
                partial(_on_items, self.clock, *span),
                shared,
                _submit_to_blocks(self.histories, partial(_users_of_items, *span)),
                home=b,
            )
            for b, span in enumerate(spans)
        )
        return cluster.results(tasks, len(cluster.workers))


class ClusterBackend(LocalBackend):
    """Runs Blend's work on a cluster. The data that it is given is of the `sample`: some users of `histories`."""

    def __init__(
        self, histories: ClusterHistories, dataset: ClusterDataset | None, sample: Array, store: ShardStore | None
    ) -> None:
        self._histories = histories
        self._dataset = dataset  # Only a holdout needs it.
        self._sample = sample
        self._store = store
        self.trainer: ClusterAlsTrainer

    def start(self, algorithm: Iterative[Any], problem: Problem[Any]) -> Trainer[Any]:
        self.trainer = ClusterAlsTrainer(problem, self._histories.matrix, self._store)
        return self.trainer

    def users(self, data: TrainingData) -> ClusterUsers:
        clock = Clock.if_timed(data.log)
        if clock is not None and len(self._sample) < len(self._histories.data.users):
            reach = _STRAY_MARGIN * (clock.now - clock.start)
            within = _submit_to_blocks(
                self._histories, partial(_outermost_times, clock.start - reach, clock.now + reach)
            )
            firsts, lasts = map(np.concatenate, zip(*self._histories.cluster.results(within), strict=True))
            clock = Clock.between(firsts, lasts, clock.are_dates)
        return ClusterUsers(self._histories, clock)

    def hold_out(self, data: TrainingData, params: Params) -> tuple[BlendHoldout, LocalBackend] | None:
        """Cut the sample, and then everyone. Only then is it known which items the whole past has."""
        holdout = hold_out(data, params["horizon"], params["random_state"], np.ones(len(data.items), bool))
        if holdout is None or holdout.past.histories is None or self._dataset is None:
            return None
        whole = self._histories
        own_rows = whole.of_blocks(self._sample)
        places = np.split(np.arange(len(self._sample)), np.cumsum(list(map(len, own_rows)))[:-1])
        past = partial(_past_of_block, holdout.cutoff)
        blocks = [
            whole.cluster.submit(
                partial(past, rows), whole.cluster.constant(holdout.past.histories.take(theirs)), block, home=b
            )
            for b, (rows, theirs, block) in enumerate(zip(own_rows, places, self._dataset.blocks, strict=True))
        ]
        self._dataset = None
        histories = replace(whole, blocks=blocks)
        popularity = popularity_of(histories.matrix)
        is_candidate = (popularity > 0) | described_items(data)
        holdout = holdout._replace(
            past=replace(holdout.past, popularity=popularity),
            lists=holdout.lists.with_targets(is_candidate),
            sessions=holdout.sessions and holdout.sessions.with_targets(is_candidate),
            carts=holdout.carts and holdout.carts.with_targets(is_candidate),
            is_candidate=is_candidate,
        )
        return holdout, ClusterBackend(histories, None, self._sample, self._store)
