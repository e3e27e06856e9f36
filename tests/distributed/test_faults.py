import math
import os
import signal
import socket
import sys
import time

import numpy as np
import psutil
import pytest
from distributed import Client, LocalCluster, get_task_stream

import kithrec as kr
from kithrec.cli.app import run
from kithrec.distributed import cluster, factors, reading
from kithrec.models.als import solver
from kithrec.training import checkpoint
from tests.distributed.support import assert_same, submitted
from tests.support import arrays_of, refused, training_data, triples

pytestmark = pytest.mark.filterwarnings("ignore:Left out")


@pytest.fixture
def workers(tmp_path):
    """A cluster of one worker, which can grow and shrink."""
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with (
        LocalCluster(
            1, processes=False, threads_per_worker=1, protocol="tcp", local_directory=tmp_path, **options
        ) as own,
        Client(own, set_as_default=False) as client,
    ):
        yield client


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
@pytest.mark.parametrize("epoch", [1, 6])
def test_a_killed_worker_changes_nothing_and_at_most_two_epochs_run_again(client, files, monkeypatch, epoch):
    expected = kr.distributed.fit(kr.WMF(epochs=6, random_state=0), files, client)
    victim = min(client.run(os.getpid).values())
    each_epoch = 4  # Two blocks on each side.
    before_epochs = each_epoch * solver.POWER_ITERATIONS

    def kill(count):
        if count == before_epochs + each_epoch * epoch - 1:
            os.kill(victim, signal.SIGKILL)

    with get_task_stream(client) as stream, submitted(monkeypatch, factors._run, kill) as tasks:
        model = kr.distributed.fit(kr.WMF(epochs=6, random_state=0), files, client)
    runs = sum(task["key"].startswith("run-") for task in stream.data)
    assert len(tasks) - each_epoch <= runs <= len(tasks) + 2 * each_epoch + (before_epochs if epoch == 1 else 0)
    np.testing.assert_equal(arrays_of(model), arrays_of(expected))
    assert triples(training_data(model)) == triples(training_data(expected))
    client.wait_for_workers(2, 60)
    assert victim not in client.run(os.getpid).values()


def test_losing_the_last_worker_ends_the_fit_and_leaves_the_checkpoint(workers, client, files, tmp_path, monkeypatch):
    monkeypatch.setenv("KITHREC_WORKER_SECONDS", "1")
    monkeypatch.setattr(checkpoint, "_FREE_SECONDS", math.inf)
    path = tmp_path / "state"

    def leave(model, epoch):
        if epoch == 3:
            workers.sync(workers.cluster.workers[0].close)

    with refused("no worker for 1 seconds", ConnectionError):
        kr.distributed.fit(kr.WMF(epochs=6, random_state=0), files, workers, checkpoint=path, callback=leave)
    epochs = []
    monkeypatch.delenv("KITHREC_WORKER_SECONDS")
    model = kr.WMF(epochs=6, random_state=0)
    kr.distributed.fit(model, files, client, checkpoint=path, callback=lambda model, epoch: epochs.append(epoch))
    assert epochs in ([3, 4, 5, 6], [4, 5, 6])
    assert_same(model, kr.WMF(epochs=6, random_state=0).fit(kr.Interactions.read(files)))


def filling_memory(client, monkeypatch, seconds):
    """A callback that makes the worker seem full after the first epoch, so that Dask pauses it."""
    worker = client.cluster.workers[0]

    def fill(model, epoch):
        if epoch == 1:
            until = time.monotonic() + seconds
            full = 0.9 * worker.memory_manager.memory_limit
            monkeypatch.setattr(worker.monitor, "get_process_memory", lambda: full if time.monotonic() < until else 0)
            while worker.status.name != "paused":
                time.sleep(0.01)

    return fill


def test_a_worker_that_stays_paused_ends_the_fit(workers, files, monkeypatch):
    monkeypatch.setenv("KITHREC_WORKER_SECONDS", "1")
    fill = filling_memory(workers, monkeypatch, math.inf)
    with refused("paused for want of memory for 1 seconds", ConnectionError):
        kr.distributed.fit(kr.WMF(epochs=3, random_state=0), files, workers, callback=fill)


def test_a_worker_that_pauses_and_resumes_changes_nothing(workers, files, monkeypatch):
    monkeypatch.setenv("KITHREC_WORKER_SECONDS", "30")
    fill = filling_memory(workers, monkeypatch, 1.5)
    model = kr.distributed.fit(kr.WMF(epochs=3, random_state=0), files, workers, callback=fill)
    assert_same(model, kr.WMF(epochs=3, random_state=0).fit(kr.Interactions.read(files)))


def test_a_worker_that_joins_gets_work(workers, files, monkeypatch):
    monkeypatch.setattr(reading, "_BLOCK_EVENTS", 1500)

    def join(model, epoch):
        if epoch == 1:
            workers.cluster.scale(2)
            workers.wait_for_workers(2, 60)

    with get_task_stream(workers) as stream:
        model = kr.distributed.fit(kr.WMF(epochs=3, random_state=0), files, workers, callback=join)
    assert len({task["worker"] for task in stream.data if task["key"].startswith("run-")}) == 2
    assert_same(model, kr.WMF(epochs=3, random_state=0).fit(kr.Interactions.read(files)))


def test_a_file_that_changes_during_the_job_is_an_error(client, events, tmp_path):
    events.to_parquet(path := tmp_path / "events.parquet", index=False)
    model = kr.WMF(epochs=2)
    with refused("events.parquet changed"):
        kr.distributed.fit(model, path, client, callback=lambda *_: events[1:].to_parquet(path, index=False))


def test_workers_give_freed_memory_back(client):
    assert set(client.run(os.getenv, "MALLOC_TRIM_THRESHOLD_").values()) == {"65536"}


def test_another_version_on_a_worker_is_refused(client, files):
    def set_version(version):
        kr.__version__ = version

    worker = min(client.nthreads())
    client.run(set_version, "0.0.1", workers=[worker])
    try:
        with refused(f"{worker} has kithrec 0.0.1", ConnectionError):
            kr.distributed.fit(kr.WMF(), files, client)
    finally:
        client.run(set_version, kr.__version__)


def test_a_local_cluster_listens_on_loopback_and_leaves_nothing(files, tmp_path):
    def everyone():
        return [
            own for own in (psutil.Process(), *psutil.Process().children(True)) if "tracker" not in str(own.cmdline())
        ]

    environment = dict(os.environ)
    before = everyone()
    with kr.distributed.local_cluster(1):
        sockets = [own for process in everyone() for own in process.net_connections() if own.status == "LISTEN"]
        assert {socket.laddr.ip for socket in sockets} == {"127.0.0.1"}
    assert dict(os.environ) == environment
    assert everyone() == before


def test_an_unreachable_scheduler(files, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(cluster, "_CONNECT_SECONDS", 0.5)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        assert run(["fit", files, "--scheduler", address, "-o", str(tmp_path / "m.kith")]) == 2
    assert capsys.readouterr().err.splitlines() == [
        f'error: No Dask scheduler answers at "{address}". Start one, and give its address as tcp://HOST:PORT.'
    ]
