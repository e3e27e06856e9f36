"""Reaching a Dask cluster, and handing it tasks. Dask schedules, retries and spills them."""

import logging
import math
import os
import pkgutil
import threading
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from dataclasses import fields, replace
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from kithrec._util.children import sigint_blocked
from kithrec._util.duckdb_connection import using_memory
from kithrec._util.extras import require_extra
from kithrec._util.limits import Integer, Real
from kithrec._util.messages import on_command_line, quoted
from kithrec._util.paths import PathLike, is_url
from kithrec._util.remote import version_of
from kithrec._util.resources import MOST_THREADS, thread_count, using_threads
from kithrec._util.scratch import scratch_folder
from kithrec._util.version import __version__
from kithrec.data.dataset import Dataset
from kithrec.data.events import EventColumns
from kithrec.data.ids import Ids
from kithrec.data.readers.table import Categorical
from kithrec.errors import ClusterError, InputError, InputTypeError

if TYPE_CHECKING:
    from distributed import Client

Future: TypeAlias = Any

_CONNECT_SECONDS = 5
_WORKER_SECONDS = 30  # Without a worker that can go on, after which a job ends. KITHREC_WORKER_SECONDS sets another.
_LEAST_DUCKDB_BYTES = 256 << 20
_ENVIRONMENT = "distributed.nanny.pre-spawn-environ"
_TRIM = "MALLOC_TRIM_THRESHOLD_"
_NO_WORKER = (
    "The cluster has had no worker for {:g} seconds. Start some, and run this again; "
    "with a checkpoint, it goes on from there."
)
_PAUSED = (
    "Workers have paused for want of memory for {:g} seconds, with nothing left to spill. "
    "Give each more memory, or use smaller files or row groups."
)


def _require_dask() -> None:
    require_extra("distributed", "dask", "A cluster")


@contextmanager
def local_cluster(workers: int) -> Iterator["Client"]:
    """Start so many worker processes for a ``with`` block, and yield their Dask client. It needs the extra ``dask``.

    The workers share this machine's cores, and listen on loopback only.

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

    # Dask sets these in this process's environment, and leaves them there. Workers need only the one, without which
    # they keep the memory that they free, and spill or die for it.
    kept = {name: value for name, value in dask.config.get(_ENVIRONMENT).items() if name == _TRIM}
    with dask.config.set({_ENVIRONMENT: kept}), ExitStack() as stack:
        if _TRIM not in os.environ:
            stack.callback(os.environ.pop, _TRIM, None)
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
    _register_sizes()
    token = on_command_line.set(for_terminal)
    try:
        with using_threads(worker_threads()), using_memory(_duckdb_memory()):
            return function(*map(_aligned, inputs))
    finally:
        on_command_line.reset(token)


def itself(value: Any) -> Any:
    return value


def _aligned(value: Any) -> Any:
    """Return `value` with aligned arrays. One from the wire may start at any byte, which the kernels refuse."""
    if isinstance(value, np.ndarray):
        return value if value.flags.aligned else value.copy()
    if isinstance(value, Dataset | EventColumns):
        return replace(value, **{part.name: _aligned(getattr(value, part.name)) for part in fields(value)})
    if type(value) is dict:
        return {name: _aligned(part) for name, part in value.items()}
    if isinstance(value, list | tuple):
        return getattr(value, "_make", type(value))(map(_aligned, value))
    return value


@cache
def _register_sizes() -> None:
    """Tell Dask the sizes of kithrec's objects, by which it decides what to spill."""
    from dask.sizeof import sizeof

    sizeof.register((Dataset, EventColumns), lambda value: sum(map(sizeof, vars(value).values())))
    sizeof.register(Ids, lambda ids: len(ids) * (80 if ids.are_text else 8))
    sizeof.register(Categorical, lambda labels: labels.codes.nbytes + sizeof(labels.distinct))


def _memory_limit(dask_worker: Any) -> int | None:
    limit: int | None = dask_worker.memory_manager.memory_limit
    return limit


def _duckdb_memory() -> int | None:
    """Return a task's share of half of its worker's memory. Each of the worker's threads may be reading a file."""
    from distributed import get_worker

    if not (limit := _memory_limit(worker := get_worker())):
        return None
    share: int = max(limit // (2 * worker.state.nthreads), _LEAST_DUCKDB_BYTES)
    return min(share, limit // 2)


def _find_stall(dask_scheduler: Any) -> tuple[str, int] | None:
    """Return why no task can run, if none can, and a number that changes while tasks still move."""
    workers = dask_scheduler.workers.values()
    if not workers:
        return _NO_WORKER, 0
    paused = [worker for worker in workers if worker.status.name == "paused"]
    hold_up = paused and (not dask_scheduler.running or any(worker.processing for worker in paused))
    if hold_up and not any(worker.executing for worker in workers):
        return _PAUSED, dask_scheduler.transition_counter
    return None


def _is_beside_writable(file: PathLike) -> bool:
    return version_of(file) is not None and (is_url(file) or os.access(Path(file).parent, os.W_OK))


def worker_threads() -> int:
    from distributed import get_worker

    return thread_count(get_worker().state.nthreads)


class Cluster:
    def __init__(self, client: "Client") -> None:
        self._client = client
        try:
            self._patience = Real(0, 1e6)(
                "KITHREC_WORKER_SECONDS", float(os.environ.get("KITHREC_WORKER_SECONDS", _WORKER_SECONDS))
            )
        except ValueError:
            raise InputError("KITHREC_WORKER_SECONDS must be a number of seconds, up to a million.") from None
        # An adaptive cluster starts a worker only once a task waits, and keeps the last one while it holds a result.
        self._wake_up = client.submit(int, pure=False)
        try:
            client.wait_for_workers(1, self._patience)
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
        limits = client.run(_memory_limit).values()
        self.least_memory = min(filter(None, limits), default=math.inf)  # Of any worker, in bytes.

    def notice_workers(self) -> None:
        """Give any worker that has joined its share of the later tasks. The others keep their order."""
        present = self._client.nthreads()
        if present and present.keys() != set(self.workers):
            joined = sorted(present.keys() - set(self.workers))
            kept = [one if one in present else joined.pop() if joined else None for one in self.workers]
            self.workers = [*filter(None, kept), *joined]

    def can_write_beside(self, file: PathLike) -> bool:
        """Return whether every worker sees the file, and may write in its folder."""
        return all(found is True for found in self._client.run(_is_beside_writable, file, on_error="return").values())

    def submit(self, function: Callable[..., Any], *inputs: Future | list[Future], home: int | None = None) -> Future:
        """Start a task. Constants go in a `partial`, which the scheduler holds, so the task outlives any worker."""
        place = {} if home is None else {"workers": self.workers[home % len(self.workers)], "allow_other_workers": True}
        task = partial(_task, __version__, on_command_line.get(), function)
        name = getattr(function, "func", function).__name__.lstrip("_")
        return self._client.submit(task, *inputs, key=f"{name}-{uuid.uuid4().hex}", **place)

    def constant(self, value: object) -> Future:
        """Return a future of `value`. Unlike scattered data, it does not die with a worker."""
        return self.submit(partial(itself, value))

    def partitions(self, frame: Any) -> list[Future]:
        return list(self._client.compute(frame.to_delayed()))

    def results(self, futures: Iterable[Future], at_once: int | None = None) -> Iterator[Any]:
        """Yield results in order. `futures` is drawn from only as they are taken, which bounds the driver's memory."""
        futures = iter(futures)
        running = deque(islice(futures, at_once or 2 * len(self.workers)))
        while running:
            yield self.result(running.popleft())
            running.extend(islice(futures, 1))

    def result(self, future: Future) -> Any:
        """Wait for a result. Raise where Dask would wait for ever: no worker is left, or one has no more to spill."""
        last_moved = time.monotonic()
        stall = None
        # Not result(timeout): its error is left in a cycle, which keeps the callers' futures and the workers' memory.
        changed = threading.Event()
        future.add_done_callback(lambda _: changed.set())
        while not future.done():
            if changed.wait(1):
                changed.clear()  # It may have been lost, not finished.
                continue
            earlier = stall
            stall = self._client.run_on_scheduler(_find_stall)
            if stall is None or stall != earlier:
                last_moved = time.monotonic()
            elif time.monotonic() - last_moved > self._patience:
                raise ClusterError(stall[0].format(self._patience))
        return _aligned(future.result())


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
