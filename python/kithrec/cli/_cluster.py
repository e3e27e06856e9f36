"""The flags that name a cluster, which fit and recommend share."""

import dataclasses
from contextlib import AbstractContextManager
from typing import Annotated, Any

from .._errors import InputError
from ._reading import text_option


@dataclasses.dataclass(frozen=True)
class Cluster:
    scheduler: Annotated[str | None, text_option("ADDRESS", "Work on the Dask cluster at this address.")] = None
    workers: Annotated[int | None, text_option("N", "Work on a Dask cluster of N processes on this machine.")] = None

    def __bool__(self) -> bool:
        return self != Cluster()

    def refuse(self, flags: dict[str, object]) -> None:
        for flag, value in flags.items():
            if value:
                raise InputError(f"{flag} does not work on a cluster. Leave it out, or work on one machine.")

    def client(self) -> AbstractContextManager[Any]:
        from ..distributed._cluster import local_cluster, remote_cluster

        if self.workers is None:
            return remote_cluster(str(self.scheduler))
        if self.scheduler is not None:
            raise InputError("--scheduler names a cluster, and --workers starts one. Use one of them.")
        return local_cluster(self.workers)
