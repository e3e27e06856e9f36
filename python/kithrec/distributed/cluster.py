"""Reaching a Dask cluster, and handing it tasks. Dask schedules, retries and spills them."""

import logging
import pkgutil
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from kithrec._util.children import sigint_blocked
from kithrec._util.extras import require_extra
from kithrec._util.limits import Integer
from kithrec._util.messages import on_command_line, quoted
from kithrec._util.resources import MOST_THREADS, thread_count
from kithrec._util.scratch import scratch_folder
from kithrec._util.version import __version__
from kithrec.data.sparse import SparseRows
from kithrec.errors import ClusterError, InputTypeError

if TYPE_CHECKING:
    from distributed import Client

Future: TypeAlias = Any

_CONNECT_SECONDS = 5
_FIRST_WORKER_SECONDS = 20


def _require_dask() -> None:
    require_extra("distributed", "dask", "A cluster")


@contextmanager
def local_cluster(workers: int) -> Iterator["Client"]:
    """Starts worker processes that share this machine's cores and listen on loopback only, and stops them after.

    Parameters
    ----------
    workers
        How many processes.

    Yields
    ------
    distributed.Client
        For the length of a ``with`` block.

    Raises
    ------
    ImportError
        If the extra ``dask`` is not installed.

    Examples
    --------
    >>> import kithrec as kr
    >>> with kr.distributed.local_cluster(1) as client:
    ...     len(client.nthreads())
    1
    """
    workers = Integer(1, MOST_THREADS)("workers", workers)
    _require_dask()
    import dask
    from distributed import Client, LocalCluster

    # Dask would set OMP_NUM_THREADS=1 and more in this process's environment, and leave them there.
    with dask.config.set({"distributed.nanny.pre-spawn-environ": {}}), ExitStack() as stack:
        with sigint_blocked():
            cluster = LocalCluster(
                n_workers=workers,
                threads_per_worker=max(thread_count() // workers, 1),
                host="127.0.0.1",
                dashboard_address=None,
                scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
                local_directory=str(stack.enter_context(scratch_folder())),
                silence_logs=logging.CRITICAL,
            )
        client = Client(stack.enter_context(cluster), set_as_default=False, direct_to_workers=True)
        yield stack.enter_context(client)


@contextmanager
def remote_cluster(address: str) -> Iterator["Client"]:
    _require_dask()
    from distributed import Client

    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError):
        raise ClusterError(
            f"No Dask scheduler answers at {quoted(address)}. Start one, and give its address as tcp://HOST:PORT."
        ) from None
    with client:
        yield client


def _other_version(where: str, found: object) -> ClusterError:
    has = "no kithrec" if isinstance(found, BaseException) else f"kithrec {found}"
    return ClusterError(f"{where} has {has}, and this machine has {__version__}. Install the same on every one.")


def _task(version: str, for_terminal: bool, function: Callable[..., Any], *inputs: Any) -> Any:
    if version != __version__:  # The worker joined after the first check.
        raise ClusterError(f"A worker has kithrec {__version__}, not {version}. Install the same on every machine.")
    token = on_command_line.set(for_terminal)
    try:
        return function(*map(_aligned, inputs))
    finally:
        on_command_line.reset(token)


def _same(value: object) -> object:
    return value


def _aligned(value: Any) -> Any:
    """An array that came over the wire may start at any byte, which the kernels refuse."""
    if not isinstance(value, SparseRows):
        return value
    return SparseRows._make([*(np.require(array, requirements="A") for array in value[:3]), value.n_columns])


def worker_threads() -> int:
    from distributed import get_worker

    return thread_count(get_worker().state.nthreads)


class Cluster:
    def __init__(self, client: "Client") -> None:
        self._client = client
        try:
            client.wait_for_workers(1, _FIRST_WORKER_SECONDS)
        except TimeoutError:
            raise ClusterError("The cluster has no worker. Start one with: dask worker ADDRESS") from None
        ask = partial(pkgutil.resolve_name, "kithrec:__version__")  # Runs where kithrec is missing, too.
        versions = {f"The worker {name}": found for name, found in client.run(ask, on_error="return").items()}
        try:
            versions["The scheduler"] = client.run_on_scheduler(ask)
        except ImportError as error:
            versions["The scheduler"] = error
        for where, found in versions.items():
            if found != __version__:
                raise _other_version(where, found)
        self.workers = sorted(client.nthreads())

    def submit(self, function: Callable[..., Any], *inputs: Future | list[Future], home: int | None = None) -> Future:
        """Constants go in a `partial`. The scheduler then holds them, so a task outlives any worker."""
        place = {} if home is None else {"workers": self.workers[home % len(self.workers)], "allow_other_workers": True}
        task = partial(_task, __version__, on_command_line.get(), function)
        name = getattr(function, "func", function).__name__.lstrip("_")
        return self._client.submit(task, *inputs, key=f"{name}-{uuid.uuid4().hex}", **place)

    def constant(self, value: object) -> Future:
        """Unlike scattered data, it does not die with a worker."""
        return self.submit(partial(_same, value))

    def partitions(self, frame: Any) -> list[Future]:
        return list(self._client.compute(frame.to_delayed()))

    def results(self, futures: Iterable[Future]) -> Iterator[Any]:
        """In order. `futures` is drawn from only as results are taken, which bounds what the driver holds."""
        futures = iter(futures)
        running = deque(islice(futures, 2 * len(self.workers)))
        while running:
            yield running.popleft().result()
            running.extend(islice(futures, 1))


@contextmanager
def connected(client: "Client") -> Iterator[Cluster]:
    _require_dask()
    import dask
    from distributed import Client, KilledWorker
    from distributed.comm import CommClosedError

    if not isinstance(client, Client):
        raise InputTypeError(f"client must be a Dask Client, not {quoted(client)}.")
    try:
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": 2**62}):
            yield Cluster(client)
    except KilledWorker:
        raise ClusterError(
            "A task killed each worker that ran it, probably for want of memory. Use smaller files or larger workers."
        ) from None
    except (CancelledError, CommClosedError):
        raise ClusterError("The scheduler was lost, or cancelled the work. Check it, and run this again.") from None
