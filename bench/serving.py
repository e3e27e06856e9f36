"""`kithrec serve` with one worker, beside the same route around implicit."""

import asyncio
import gc
import os
import pickle
import random
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import quote

import numpy as np
import psutil
from implicit.cpu.als import AlternatingLeastSquares
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

import kithrec as kr

from .http_load import Server, latencies, requests_a_second, running
from .measuring import sized
from .results import Cells, Row
from .tasks import task

FACTORS = 128
_WARM_UP_SECONDS = sized(1, 0.1)
_FULL_LOAD_SECONDS = sized(5, 0.2)
_HALF_LOAD_SECONDS = sized(8, 0.3)
_RUNS = sized(3, 1)
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
_TITLES = {"shop": "Shop, with times", "beauty": "Beauty, with times", "gowalla": "Gowalla"}


def _server(model: str, data: kr.Interactions, file: Path) -> AbstractContextManager[Server]:
    if model != "implicit":
        getattr(kr, model)(factors=FACTORS, random_state=0).fit(data, progress=False).save(file)
        return running("-m", "kithrec", "serve", file)
    matrix = csr_matrix(data.matrix)
    with threadpool_limits(1, "blas"):
        peer = AlternatingLeastSquares(FACTORS, iterations=3, random_state=0)
        peer.fit(matrix, show_progress=False)
    peer.num_threads = 1
    users = {str(user): row for row, user in enumerate(data.user_ids)}
    file.write_bytes(pickle.dumps((peer, matrix, users, data.item_ids.astype(str))))
    environment = os.environ | _ONE_THREAD | {"IMPLICIT_MODEL": str(file)}
    return running("-m", "uvicorn", "bench.implicit_service:app", "--no-access-log", env=environment)


def _load(server: Server, target: Callable[[], str]) -> Row:
    gc.freeze()
    cores = sorted(os.sched_getaffinity(0))
    for thread in psutil.Process(server.process.pid).threads():  # Or it is woken on the core where the client spins.
        with suppress(ProcessLookupError):
            os.sched_setaffinity(thread.id, cores[:1])
    os.sched_setaffinity(0, cores[-1:])
    try:
        asyncio.run(requests_a_second(server.port, target, _WARM_UP_SECONDS))
        rate = asyncio.run(requests_a_second(server.port, target, _FULL_LOAD_SECONDS))
        runs = [asyncio.run(latencies(server.port, target, rate / 2, _HALF_LOAD_SECONDS, True)) for _ in range(_RUNS)]
    finally:
        os.sched_setaffinity(0, cores)
    median, tail = 1000 * np.median([np.quantile(seconds, [0.5, 0.99]) for seconds in runs], axis=0)
    return {"Requests a second": rate, "Median, ms": median, "99th percentile, ms": tail, "Ratio": tail / median}


def _measure(model: str, name: str) -> Row:
    data = task(name).train
    users = data.user_ids[np.diff(data.matrix.indptr) > 0]
    targets = [f"/v1/recommendations?user={quote(str(user))}" for user in users]
    with TemporaryDirectory() as folder, _server(model, data, Path(folder, "model.kith")) as server:
        return {"Data": _TITLES[name], "Model": model} | _load(server, partial(random.Random(0).choice, targets))


def speed() -> Cells:
    cases = [("Blend", name) for name in _TITLES] + [("WMF", "gowalla"), ("implicit", "gowalla")]
    return {", ".join(case): partial(_measure, *case) for case in cases}
