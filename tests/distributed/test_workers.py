"""Clusters that start with no worker, and workers with little memory."""

import gc
import logging
import time
from contextlib import contextmanager
from functools import partial

import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

import kithrec as kr
from kithrec._util.duckdb_connection import connect
from kithrec.data.event_log import EventLog
from kithrec.data.histories import Histories
from kithrec.data.sparse import SparseRows
from kithrec.distributed.cluster import connected
from tests.stores import until


@contextmanager
def in_this_process(**options):
    local = {"processes": False, "protocol": "tcp", "host": "127.0.0.1", "dashboard_address": None}
    quiet = {"scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}, "silence_logs": logging.CRITICAL}
    with LocalCluster(**local, **quiet, **options) as cluster, Client(cluster, set_as_default=False) as client:
        yield client


def test_a_cluster_that_scales_to_nothing_is_woken_for_each_job(files, tmp_path):
    with in_this_process(n_workers=0, threads_per_worker=1) as client:
        client.cluster.adapt(minimum=0, maximum=1, interval="100ms", wait_count=3)
        model = kr.distributed.fit(kr.WMF(factors=2, epochs=2, random_state=0), files, client)
        until(lambda: not client.nthreads())
        kr.distributed.write_recommendations(model, tmp_path / "lists", client, n=1)
    assert pd.read_parquet(tmp_path / "lists")["item"].tolist() == model.recommend(n=1)["item"].tolist()


def duckdb_settings():
    with connect() as connection:
        return connection.execute("SELECT current_setting('memory_limit'), current_setting('threads')").fetchone()


@pytest.mark.parametrize(("threads", "expected"), [(1, ("4.0 GiB", 1)), (8, ("512.0 MiB", 4)), (64, ("256.0 MiB", 2))])
def test_the_tasks_of_a_worker_share_half_of_its_memory_for_duckdb(threads, expected, monkeypatch):
    monkeypatch.setattr("distributed.system.MEMORY_LIMIT", 8 << 30)
    with (
        in_this_process(n_workers=1, threads_per_worker=threads, memory_limit=8 << 30) as client,
        connected(client) as cluster,
    ):
        assert cluster.result(cluster.submit(duckdb_settings)) == expected


def misaligned_block():
    items = np.frombuffer(bytearray(9), np.int32, offset=1)
    return {"block": Histories(SparseRows.empty(1, 1), log=EventLog(indptr=np.array([0, 2]), items=items))}


def is_aligned(named):
    return named["block"].log.items.flags.aligned


def test_arrays_are_aligned_for_the_kernels_on_a_worker_and_on_the_driver(client):
    with connected(client) as cluster:
        block = cluster.submit(misaligned_block, home=0)
        assert cluster.result(cluster.submit(is_aligned, block, home=0))
        assert is_aligned(cluster.result(block))


def test_a_result_that_was_slow_to_come_is_let_go_without_the_garbage_collector(request):
    request.addfinalizer(gc.enable)
    with in_this_process(n_workers=1, threads_per_worker=1) as client:
        gc.disable()
        with connected(client) as cluster:
            cluster.result(cluster.submit(partial(time.sleep, 1.2)))
        del cluster
        until(lambda: not client.cluster.scheduler.tasks, seconds=10)
