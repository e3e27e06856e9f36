"""A cluster beside one machine and beside Spark, and one machine at 100 million interactions."""

import os
import resource
import socket
import struct
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter, process_time
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
import psutil
import scipy.sparse as sp

import kithrec as kr
from kithrec.distributed.als import ClusterAlsTrainer
from kithrec.models.als.training import AlsTrainer

from .measuring import measured, megabytes, sized
from .processes import in_new_process
from .results import Cells, Row
from .spark import spark_factors, spark_loss

FILE_ROWS = 2_000_000
MILLION = sized(1_000_000, 2000)
FACTORS = 64


def generated(folder: Path, pairs: int, users: int, items: int) -> str:
    """Write Parquet files in random order, so that each user's pairs are in many. Return their pattern."""
    data = kr.datasets.synthetic(users=users, items=items, events=pairs * sized(3, 40) // 2, random_state=0)
    frame = data.to_frame()[["user", "item"]]
    order = np.random.default_rng(0).permutation(len(frame))[:pairs]
    assert len(order) == pairs
    for number, rows in enumerate(np.array_split(order, max(pairs // FILE_ROWS, 4))):
        frame.iloc[rows].to_parquet(folder / f"{number:03}.parquet", index=False)
    return str(folder / "*.parquet")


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


def timed_epochs(files: str, workers: int, output: Path) -> Row:
    """Means over epochs 3 to 6, of which two write shards. The driver's process holds the scheduler too."""
    rows: list[dict[str, float]] = []
    trainer: Any = ClusterAlsTrainer if workers else AlsTrainer
    run_epoch = trainer.run_epoch
    model = kr.WMF(factors=FACTORS, epochs=6, threads=2, random_state=0)

    def counters() -> Any:
        return np.array(list(client.run(worker_counters).values())) if workers else np.zeros((1, 3))

    def timed(own: object) -> None:
        theirs = counters()
        started = perf_counter()
        run_epoch(own)
        row = {"Epoch, s": perf_counter() - started}
        busiest = (counters() - theirs * [1, 1, 0]).max(axis=0)
        headings = "Busiest worker's CPU, s", "Its traffic, MB", "Its peak, MB"
        rows.append(row | (dict(zip(headings, busiest, strict=True)) if workers else {}))

    with patch.object(trainer, "run_epoch", timed):
        if workers:
            with kr.distributed.local_cluster(workers) as client:
                _, _, peak = measured(lambda: kr.distributed.fit_to_file(model, files, client, output))
        else:
            _, _, peak = measured(lambda: model.fit(kr.Interactions.read(files)).save(output))
    return {**dict(pd.DataFrame(rows[2:]).mean()), "Driver's peak, MB": peak}


def _in_scratch(measure: Callable[..., Row | list[Row]], *arguments: int) -> Row | list[Row]:
    with TemporaryDirectory() as folder:
        return measure(Path(folder), *arguments)


def _epochs(folder: Path, users: int, workers: int) -> Row:
    files = in_new_process(generated, folder, 20 * MILLION, users, sized(40_000, 1000))
    return {"Users": users, "Workers": workers} | in_new_process(timed_epochs, files, workers, folder / "m.kith")


def workers() -> Cells:
    """With 0 workers, the fit is local and has two threads."""
    cases = [(MILLION * 4 // 10, count) for count in (0, 2, sized(8, 3))] + [(4 * MILLION, 2)]
    return {f"{users} users, {count} workers": partial(_in_scratch, _epochs, users, count) for users, count in cases}


def _against_spark(folder: Path) -> list[Row]:
    """Both are started first. The loss is Spark's own objective, and the one to reach is Spark's after 5 epochs."""
    files = in_new_process(generated, folder, 10 * MILLION, MILLION // 5, sized(20_000, 1000))
    data = kr.Interactions.read(files)
    likes = sp.csr_matrix(data.matrix)
    alpha = 5.0
    ridge = 0.01
    factors, seconds = spark_factors(files, folder / "spark-model", FACTORS, alpha, ridge, 5)
    goal = spark_loss(likes, factors, alpha, ridge)
    theirs = {"Library": "Spark", "Epochs": 5, "Seconds": seconds}
    model = kr.WMF(factors=FACTORS, alpha=alpha, regularization=ridge * likes.nnz / likes.shape[0], weighting="linear")
    with kr.distributed.local_cluster(2) as client:
        for count in range(1, 11):
            started = perf_counter()
            model.set_params(epochs=count, random_state=0)
            kr.distributed.fit_to_file(model, files, client, folder / "m.kith", histories=False)
            seconds = perf_counter() - started
            fitted = kr.load(folder / "m.kith")
            loss = spark_loss(likes, (fitted.user_embeddings_, fitted.item_embeddings_), alpha, ridge)
            if loss <= goal:
                return [theirs, {"Library": "kithrec", "Epochs": count, "Seconds": seconds}]
    raise RuntimeError("kithrec did not reach Spark's loss.")


def spark() -> Cells:
    return {"generated": partial(_in_scratch, _against_spark)}


def whole_command(files: str, output: Path) -> Row:
    started = perf_counter()
    subprocess.run([sys.executable, "-m", "kithrec", "fit", files, "--set", "factors=64", "-o", output], check=True)
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e9
    return {"Seconds": perf_counter() - started, "Peak GB": peak}


def _on_one_machine(folder: Path, pairs: int) -> Row:
    files = in_new_process(generated, folder, pairs, pairs // 50, sized(pairs // 500, 1000))
    return {"Pairs": pairs} | in_new_process(whole_command, files, folder / "m.kith")


def one_machine() -> Cells:
    return {f"{count} million": partial(_in_scratch, _on_one_machine, count * MILLION) for count in (10, 100)}
