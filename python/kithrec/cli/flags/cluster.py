"""The flags that name a cluster, which fit and the commands of lists share."""

from contextlib import AbstractContextManager
from typing import Any

from kithrec.cli.flags.groups import FlagGroup, parameter
from kithrec.data.readers.options import Flag
from kithrec.errors import InputError


class ClusterFlags(FlagGroup):
    parameters = (
        parameter("scheduler", Flag("ADDRESS", "Work on the Dask cluster at this address.")),
        parameter("workers", Flag("N", "Work on a Dask cluster of N processes on this machine.", int)),
    )

    def refuse(self, flags: dict[str, object]) -> None:
        for flag, value in flags.items():
            if value:
                raise InputError(f"{flag} does not work on a cluster. Leave it out, or work on one machine.")

    def client(self) -> AbstractContextManager[Any]:
        from kithrec.distributed.cluster import local_cluster, remote_cluster

        if self["workers"] is None:
            return remote_cluster(self["scheduler"])
        if self["scheduler"] is not None:
            raise InputError("--scheduler names a cluster, and --workers starts one. Use one of them.")
        return local_cluster(self["workers"])
