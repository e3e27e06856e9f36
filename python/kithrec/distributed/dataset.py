"""A Dataset whose users lie on a cluster, and its splits."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np

from kithrec._util.arrays import Array
from kithrec._util.messages import note, option
from kithrec.data.dataset import Dataset
from kithrec.data.events import as_numbers
from kithrec.data.histories import Histories
from kithrec.data.ids import Ids
from kithrec.data.kind_values import with_suggested_values
from kithrec.data.sparse import SparseRows
from kithrec.distributed.cluster import Cluster, Future
from kithrec.distributed.histories import ClusterHistories
from kithrec.distributed.matrix import DistributedMatrix
from kithrec.distributed.parts import Part
from kithrec.errors import InputError
from kithrec.evaluation.holdout import (
    MOST_SCORED_USERS,
    RANDOM_WITH_KINDS,
    is_from,
    split_by_user,
    split_last,
    target_times,
    time_cutoff,
)
from kithrec.training.data import TrainingData, popularity_of, require_likes

_SAMPLED_TIMES = 200_000


def histories_of(block: Dataset) -> Histories:
    histories = TrainingData.of(block, False).histories
    assert histories is not None
    return histories


def cut_at(cutoff: float, is_held: bool, block: Dataset) -> Dataset:
    """Keep the events from that time on, or else those before it."""
    times = block.all_events().times
    assert times is not None
    return block.select_events((as_numbers(times) >= cutoff) == is_held)


def _cut_by_time(cutoff: float, is_held: bool, block: Dataset) -> Dataset:
    return block.select_events(is_from(block.all_events(), cutoff) == is_held)


def _cut_by_user(share: float, seed: int, is_held: bool, block: Dataset) -> Dataset:
    return split_by_user(block, share, seed)[:2][is_held]


def _cut_last(is_held: bool, block: Dataset) -> Dataset:
    return split_last(block)[:2][is_held] if _event_count(block) else block


def _sample_times(step: int, block: Dataset) -> Array:
    return as_numbers(target_times(block)[step // 2 :: step])


def _event_count(block: Dataset) -> int:
    return 0 if block.times is None else len(target_times(block))


def _count_active(block: Dataset) -> int:
    return int(np.count_nonzero(block.targets().lengths()))


def _sample_active_users(share: float, seed: int, block: Dataset) -> tuple[Array, SparseRows]:
    active = np.flatnonzero(block.targets().lengths())
    rows = active[np.random.default_rng(seed).random(len(active)) < share]
    return rows, (block.rows if block.kinds is None else block.targets()).take(rows)


@dataclass(frozen=True, eq=False)
class ClusterDataset:
    outline: Dataset  # The IDs, the catalogue and the reading options, with no pairs.
    cluster: Cluster
    blocks: list[Future]  # Each gives a Dataset of some consecutive users, in row and column numbers.
    bounds: Array
    has_times: bool
    parts: list[Part]

    @property
    def matrix(self) -> DistributedMatrix:
        return DistributedMatrix(self.cluster, self.blocks, self.bounds, len(self.outline.items), attrgetter("rows"))

    def tasks(self, function: Callable[[Dataset], Any]) -> list[Future]:
        return [self.cluster.submit(function, block, home=b) for b, block in enumerate(self.blocks)]

    def revalued(self) -> "ClusterDataset":
        """Give each kind the value that the events of all the blocks suggest."""
        if (kinds := self.outline.kinds) is None:
            return self
        kinds = with_suggested_values(
            kinds, np.sum(list(self.cluster.results(self.tasks(Dataset.conversion_counts))), axis=0)
        )
        outline = replace(self.outline, reading={**self.outline.reading, **kinds.recorded()})
        return replace(self, outline=outline, blocks=self.tasks(partial(Dataset.in_kinds, kinds=kinds)))

    def histories(self) -> ClusterHistories:
        outline = self.outline
        blocks = self.tasks(histories_of)
        matrix = DistributedMatrix(self.cluster, blocks, self.bounds, len(outline.items), attrgetter("pairs"))
        popularity = popularity_of(matrix)
        require_likes(popularity.any())
        has_log = self.has_times or outline.has_labelled_events
        reading = {**outline.reading, **outline.time_reading} if has_log else outline.reading
        data = TrainingData(
            outline.users, outline.items, matrix, popularity, reading=reading, item_features=outline.item_features
        )
        return ClusterHistories(data, self.cluster, blocks, self.bounds)

    def hold_out(self, by: str | None, share: float, seed: int) -> tuple["ClusterDataset", Dataset, str]:
        """Return the training part, the held-out pairs of a sample of the users, and a phrase for how they were cut."""
        if by in ("time", "last") and not self.has_times:
            raise InputError(f"A split by {by} needs times. Name their column with {option('time')}.")
        cutoff = self._cutoff(share) if self.has_times and by in (None, "time") else None
        cuts: list[Callable[[bool, Dataset], Dataset]]
        if cutoff is not None:
            cuts = [partial(_cut_by_time, cutoff)] * len(self.blocks)
            words = "the latest events"
        elif by == "time":
            raise InputError("Too many events have the same time. Split by user instead.")
        elif by == "last":
            cuts = [_cut_last] * len(self.blocks)
            words = "each user's last event"
        else:
            if by is None:
                note("The data has no times to split by, so the split is random, which flatters a model.")
            if (kinds := self.outline.kinds) is not None and kinds.others:
                note(RANDOM_WITH_KINDS)
            cuts = [partial(_cut_by_user, share, seed ^ b) for b in range(len(self.blocks))]
            words = "a random part of each user's items"
        pairs = list(enumerate(zip(cuts, self.blocks, strict=True)))
        train, held = (
            replace(
                self, blocks=[self.cluster.submit(partial(cut, is_held), block, home=b) for b, (cut, block) in pairs]
            )
            for is_held in (False, True)
        )
        return train.revalued(), held._sample_users(seed), words

    def _cutoff(self, share: float) -> float | None:
        step = sum(self.cluster.results(self.tasks(_event_count))) // _SAMPLED_TIMES + 1
        cutoff = time_cutoff(
            np.concatenate(list(self.cluster.results(self.tasks(partial(_sample_times, step))))), share
        )
        return None if cutoff is None else float(cutoff)

    def _sample_users(self, seed: int) -> Dataset:
        share = MOST_SCORED_USERS / max(sum(self.cluster.results(self.tasks(_count_active))), 1)
        rows, pairs = zip(*self.cluster.results(self.tasks(partial(_sample_active_users, share, seed))), strict=True)
        users = np.concatenate([own + start for own, start in zip(rows, self.bounds, strict=False)])
        return Dataset(SparseRows.stacked(pairs), Ids(self.outline.users.values[users]), self.outline.items)
