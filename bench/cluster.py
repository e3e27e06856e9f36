"""A cluster beside one machine and beside Spark, and one machine at 100 million interactions."""

import argparse
import os
import resource
import socket
import struct
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from time import perf_counter, process_time
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
import psutil
import scipy.sparse as sp
from distributed import Client, LocalCluster

import kithrec as kr
from kithrec.distributed.als import ClusterAlsTrainer
from kithrec.models.als.training import AlsTrainer

from .libraries import Problem
from .measuring import in_new_process, measured, megabytes, show, split
from .spark import spark_factors, spark_loss

FILE_ROWS = 2_000_000
REPEATS = 3
FACTORS = 64


def write_parts(data: kr.Interactions, folder: Path, pairs: int | None = None) -> str:
    """In random order, so that each user's pairs are in many files."""
    folder.mkdir()
    frame = data.to_frame()[["user", "item"]]
    order = np.random.default_rng(0).permutation(len(frame))[:pairs]
    assert pairs in (None, len(order))
    for number, rows in enumerate(np.array_split(order, max(len(order) // FILE_ROWS, 4))):
        frame.iloc[rows].to_parquet(folder / f"{number:03}.parquet", index=False)
    return str(folder / "*.parquet")


def generated(folder: Path, pairs: int, users: int, items: int) -> str:
    if folder.exists():
        return str(folder / "*.parquet")
    data = kr.datasets.synthetic(users=users, items=items, events=pairs * 3 // 2, random_state=0)
    return write_parts(data, folder, pairs)


def agreement(folder: Path) -> None:
    rows = []
    with kr.distributed.local_cluster(2) as client:
        for name in ("lastfm", "gowalla"):
            train, test = split(name)
            data = kr.Interactions.read(files := write_parts(train, folder / name))
            models = kr.WMF(random_state=0).fit(data), kr.distributed.fit(kr.WMF(random_state=0), files, client)
            for where, model in zip(("local", "cluster"), models, strict=True):
                settings = (model.params_[own] for own in ("factors", "alpha", "regularization", "threads"))
                loss = Problem(sp.csr_matrix(data.matrix), *settings).loss(
                    (model.user_embeddings_, model.item_embeddings_)
                )
                rows.append(
                    {"data": name, "model": "WMF", "where": where, "loss": f"{loss:,.1f}"}
                    | {"recall@20": kr.evaluate(model, test)["recall@20"]}
                )
            blends = kr.Blend(random_state=0).fit(data), kr.distributed.fit(kr.Blend(random_state=0), files, client)
            for where, blend in zip(("local", "cluster"), blends, strict=True):
                recall = kr.evaluate(blend, test)["recall@20"]
                rows.append({"data": name, "model": "Blend", "where": where, "recall@20": recall})
    show("The same seed", rows)


def socket_bytes() -> int:
    """Sent and received on this process's open connections, from Linux's struct tcp_info."""
    total = 0
    for connection in psutil.Process().net_connections("tcp"):
        with suppress(OSError), socket.socket(fileno=os.dup(connection.fd)) as own:
            total += sum(struct.unpack_from("QQ", own.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 136), 120))
    return total


def worker_counters() -> tuple[float, float, float]:
    """CPU seconds and megabytes on sockets so far, and the peak megabytes since the last call."""
    peak = megabytes("VmHWM")
    Path("/proc/self/clear_refs").write_text("5")
    return process_time(), socket_bytes() / 1e6, peak


def timed_epochs(files: str, workers: int, output: Path) -> dict[str, float]:
    """Means over epochs 3 to 6, of which two write shards. The driver's process holds the scheduler too."""
    rows: list[dict[str, float]] = []
    trainer: Any = ClusterAlsTrainer if workers else AlsTrainer
    run_epoch = trainer.run_epoch
    model = kr.WMF(factors=FACTORS, epochs=6, threads=2, random_state=0)

    def counters() -> Any:
        return np.array(list(client.run(worker_counters).values())) if workers else np.zeros((1, 3))

    def timed(own: object) -> None:
        theirs = counters()
        mine = socket_bytes()
        started = perf_counter()
        run_epoch(own)
        row = {"epoch s": perf_counter() - started, "driver MB sent": (socket_bytes() - mine) / 1e6}
        busiest = (counters() - theirs * [1, 1, 0]).max(axis=0)
        rows.append(row | dict(zip(("worker CPU s", "worker MB sent", "worker peak MB"), busiest, strict=True)))

    with patch.object(trainer, "run_epoch", timed):
        if workers:
            with kr.distributed.local_cluster(workers) as client:
                _, whole, peak = measured(lambda: kr.distributed.fit_to_file(model, files, client, output))
        else:
            _, whole, peak = measured(lambda: model.fit(kr.Interactions.read(files)).save(output))
    return {**dict(pd.DataFrame(rows[2:]).mean()), "whole s": whole, "driver peak MB": peak}


def _timings(folder: Path, users: int, workers: tuple[int, ...]) -> None:
    files = in_new_process(generated, folder / f"users-{users}", 20_000_000, users, 40_000)
    rows = [{"workers": n} | in_new_process(timed_epochs, files, n, folder / "m.kith") for n in workers]
    show(f"20 million pairs, {users:,} users", pd.DataFrame(rows).groupby("workers", as_index=False).median())


def epochs(folder: Path) -> None:
    _timings(folder, 400_000, (0, 2) * REPEATS)


def more_workers(folder: Path) -> None:
    _timings(folder, 400_000, (4, 8))


def more_users(folder: Path) -> None:
    _timings(folder, 4_000_000, (2,))


def spark(folder: Path) -> None:
    """Both are started first. The loss is Spark's own objective, and the one to reach is Spark's after 5 epochs."""
    files = in_new_process(generated, folder / "spark", 10_000_000, 200_000, 20_000)
    data = kr.Interactions.read(files)
    likes = sp.csr_matrix(data.matrix)
    alpha = 5.0
    ridge = 0.01
    factors, seconds = spark_factors(files, folder / "spark-model", FACTORS, alpha, ridge, 5)
    goal = spark_loss(likes, factors, alpha, ridge)
    rows = [{"library": "Spark", "epochs": 5, "loss": f"{goal:,.0f}", "seconds": seconds}]
    model = kr.WMF(factors=FACTORS, alpha=alpha, regularization=ridge * likes.nnz / likes.shape[0], weighting="linear")
    with kr.distributed.local_cluster(2) as client:
        for count in range(1, 11):
            started = perf_counter()
            model.set_params(epochs=count, random_state=0)
            kr.distributed.fit_to_file(model, files, client, folder / "m.kith", histories=False)
            seconds = perf_counter() - started
            fitted = kr.load(folder / "m.kith")
            loss = spark_loss(likes, (fitted.user_embeddings_, fitted.item_embeddings_), alpha, ridge)
            rows.append({"library": "kithrec", "epochs": count, "loss": f"{loss:,.0f}", "seconds": seconds})
            if loss <= goal:
                break
    show("10 million pairs, from Parquet to a saved model", rows)


def spilling(folder: Path) -> None:
    files = in_new_process(generated, folder / "spilling", 60_000_000, 200_000, 40_000)
    loopback = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    model = kr.WMF(factors=16, epochs=2, random_state=0)
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, memory_limit="450MB", local_directory=folder, **loopback
        ) as own,
        Client(own) as client,
    ):
        before = set(client.nthreads())
        seconds = measured(lambda: kr.distributed.fit_to_file(model, files, client, folder / "m.kith"))[1]
        rows = [{"seconds": seconds, "workers lost": len(before - set(client.nthreads()))}]
    show("60 million pairs, which take 960 MB, on two workers of 450 MB", rows)


def whole_command(files: str, output: Path) -> dict[str, float]:
    started = perf_counter()
    subprocess.run([sys.executable, "-m", "kithrec", "fit", files, "--set", "factors=64", "-o", output], check=True)
    return {
        "seconds": perf_counter() - started,
        "peak GB": resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 976_562,
    }


def one_machine(folder: Path) -> None:
    sizes = 10_000_000, 100_000_000
    files = {n: in_new_process(generated, folder / f"large-{n}", n, n // 50, n // 500) for n in sizes}
    rows = [{"pairs": n} | in_new_process(whole_command, files[n], folder / f"{n}.kith") for n in sizes]
    show("From Parquet to a saved model, 64 factors", rows)


def main() -> None:
    parts = {
        part.__name__: part for part in (agreement, epochs, more_workers, more_users, spark, spilling, one_machine)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    with tempfile.TemporaryDirectory() as folder:
        for name in parser.parse_args().parts:
            parts[name](Path(folder))


if __name__ == "__main__":
    main()
