"""Where workers write their factors as a fit goes. A lost worker's are then read, and not worked out from the start."""

import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from itertools import pairwise

from kithrec._util.arrays import Array
from kithrec._util.messages import note, option
from kithrec._util.paths import PathLike
from kithrec._util.remote import Place, Remote, beside, make_folder, opened, place_of, remove_empty_folder, remove_file
from kithrec._util.scratch import scratch_folder
from kithrec.distributed.cluster import Cluster
from kithrec.distributed.factors import Factors
from kithrec.training.shards import Shards, remove_shards, shards_folder


class ShardStore:
    def __init__(self, cluster: Cluster, folder: Place, is_checkpoints: bool) -> None:
        self._cluster = cluster
        self._folder = folder
        self.is_checkpoints = is_checkpoints  # Whether it is the folder that belongs to the user's checkpoint.

    def named_in(self, checkpoint: Mapping[str, Array]) -> Shards:
        return Shards.of(self._folder, checkpoint)

    def written(self, sides: Mapping[str, Factors], bounds: Mapping[str, Array]) -> Shards:
        cluster = self._cluster
        shards = Shards(self._folder, secrets.randbits(48), bounds)
        tasks = [
            cluster.submit(partial(shards.write, side, b), block, home=b)
            for side, factors in sides.items()
            for b, block in enumerate(factors.applied(cluster).blocks)
        ]
        list(cluster.results(tasks))
        return shards


def read_shards(cluster: Cluster, shards: Shards, side: str, bounds: Array) -> Factors:
    """Read one side's factors by tasks that depend on no other, which ends the chain of epochs that Dask would redo."""
    spans = enumerate(pairwise(bounds.tolist()))
    return Factors([cluster.submit(partial(shards.rows, side, *span), home=b) for b, span in spans])


def _is_shared(cluster: Cluster, folder: Place) -> bool:
    with suppress(OSError):
        make_folder(folder)
        with opened(mark := beside(folder, f"/mark-{secrets.token_hex(4)}"), "wb"):
            pass
        try:
            return cluster.can_write_beside(mark)
        finally:
            remove_file(mark)
    return False


@contextmanager
def _scratch(near: PathLike | None) -> Iterator[Place]:
    place = None if near is None else place_of(near)
    if isinstance(place, Remote):
        folder = beside(place, f".scratch-{secrets.token_hex(4)}")
        try:
            yield folder
        finally:
            remove_shards(folder)
    else:
        with scratch_folder(place and place.parent, 0o700 if place is None else 0o777) as local:
            yield local


@contextmanager
def shard_store(cluster: Cluster, checkpoint: PathLike | None, output: PathLike | None) -> Iterator[ShardStore | None]:
    """Yield a store in the first folder that all workers share: the checkpoint's, a temporary one, or the output's."""
    if checkpoint is not None:
        if _is_shared(cluster, folder := shards_folder(checkpoint)):
            yield ShardStore(cluster, folder, is_checkpoints=True)
            return
        remove_empty_folder(folder)
    for near in (None, *filter(None, [output])):
        with _scratch(near) as folder:
            if _is_shared(cluster, folder):
                yield ShardStore(cluster, folder, is_checkpoints=False)
                return
    note(
        f"If a worker is lost, the fit starts again. "
        f"To bound that, name a {option('checkpoint')} that every machine can reach."
    )
    yield None
