"""Quality against the time to fit, beside irspack's and RecTools' models.

Every model has one thread, and is timed by the processor's clock. Blend has no settings. Each peer has the best of a
grid on validation data, and only its last fit is timed. RECTOOLS_PYTHON names a Python that has rectools[torch].
"""

import json
import os
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from time import process_time
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from irspack import IALSRecommender, RP3betaRecommender
from threadpoolctl import threadpool_limits

import kithrec as kr

from .results import Cells, Row
from .tasks import Task, task

TASKS = "shop", "beauty-next", "gowalla"
SASREC = {"n_factors": 64, "n_heads": 2, "session_max_len": 12, "dropout_rate": 0.4, "lr": 0.002, "loss": "softmax"}
RECTOOLS_ENVIRONMENT = {
    **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1"),
    # Otherwise half of SASRec's time goes on page faults, for each batch's scores.
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(2**33),
}

Result = tuple[dict[str, float], float, dict[str, Any]]  # The scores, the seconds and the settings.


def grid(**values: list[Any]) -> list[dict[str, Any]]:
    return [dict(zip(values, point, strict=True)) for point in product(*values.values())]


def ours(model: Callable[..., kr.Model], name: str) -> Result:
    job = task(name)
    started = process_time()
    fitted = model(threads=1).fit(job.train, progress=False)
    seconds = process_time() - started
    return job.score(fitted), seconds, {}


def _likes(data: kr.Interactions) -> Any:
    return sp.csr_matrix(data.matrix > 0, dtype=np.float32)


def _irspack_once(model: Any, job: Task, settings: dict[str, Any], most_users: int | None = None) -> Result:
    started = process_time()
    fitted = model(_likes(job.train), n_threads=1, **settings).learn()
    seconds = process_time() - started
    history = _likes(job.history or job.train)
    users = np.random.default_rng(0).permutation(np.flatnonzero(np.isin(job.train.user_ids, job.test.user_ids)))
    parts = []
    for batch in np.array_split(users[:most_users], len(users[:most_users]) // 500 + 1):
        scores = fitted.get_score(batch) if job.history is None else fitted.get_score_cold_user(history[batch])
        if not job.has_repeats:
            scores[history[batch].nonzero()] = -np.inf
        best = np.argpartition(-scores, job.k)[:, : job.k]
        columns = {"user": job.train.user_ids[batch].repeat(job.k), "item": job.train.item_ids[best.ravel()]}
        parts.append(pd.DataFrame(columns | {"score": np.take_along_axis(scores, best, 1).ravel()}))
    return job.score(pd.concat(parts)), seconds, settings


def irspack(model: Any, settings: list[dict[str, Any]], name: str) -> Result:
    best = max(settings, key=lambda one: _irspack_once(model, task(name, True), one, 5000)[0]["recall"])
    return _irspack_once(model, task(name), best)


def _rectools_once(python: str, model: str, job: Task, validation: kr.Interactions, settings: dict[str, Any]) -> Result:
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        parts = {"train": job.train, "history": job.history or job.train, "validation": validation}
        for part, data in parts.items():
            data.to_frame()[["user", "item"]].to_csv(folder / f"{part}.csv", index=False)
        job.test.to_frame()[["user"]].drop_duplicates().to_csv(folder / "users.csv", index=False)
        script = str(Path(__file__).with_name("rectools_models.py"))
        command = [python, "-P", script, scratch, model, json.dumps(settings), *["--repeats"] * job.has_repeats]
        subprocess.run(command, check=True, env=os.environ | RECTOOLS_ENVIRONMENT)
        return job.score(folder / "lists.csv"), json.loads((folder / "seconds.json").read_text()), settings


def rectools(python: str, model: str, settings: list[dict[str, Any]], name: str) -> Result:
    twin = task(name, True)
    if len(settings) > 1:
        settings = [max(settings, key=lambda one: _rectools_once(python, model, twin, twin.test, one)[0]["recall"])]
    return _rectools_once(python, model, task(name), twin.test, settings[0])


def cases(rectools_python: str) -> dict[tuple[str, str, str], Callable[[str], Result]]:
    walks = grid(beta=[0, 0.25, 0.5], top_k=[100, 500], normalize_weight=[False, True])
    squares = grid(n_components=[128], train_epochs=[8], alpha0=[0.01, 0.05, 0.25], reg=[0.003, 0.03])
    runs: dict[tuple[str, str], Callable[[str], Result]] = {
        ("kithrec", "Blend"): partial(ours, partial(kr.Blend, random_state=0)),
        ("kithrec", "WMF"): partial(ours, partial(kr.WMF, random_state=0)),
        ("kithrec", "ItemKNN"): partial(ours, kr.ItemKNN),
        ("irspack", "RP3beta"): partial(irspack, RP3betaRecommender, walks),
        ("irspack", "iALS"): partial(irspack, IALSRecommender, squares),
    }
    found = {(name, *key): run for name in TASKS for key, run in runs.items()}
    theirs = partial(rectools, rectools_python)
    return found | {
        # Its inverse is dense, which only the shop's catalogue is small enough for.
        ("shop", "RecTools", "EASE"): partial(theirs, "EASE", grid(regularization=[15, 150, 1500])),
        ("beauty-next", "RecTools", "SASRec"): partial(theirs, "SASRec", [SASREC]),
    }


def _row(name: str, library: str, model: str, run: Callable[[str], Result]) -> Row:
    with threadpool_limits(1, "blas"):
        scores, seconds, settings = run(name)
    return {"task": name, "library": library, "model": model, **scores, "seconds": seconds, "settings": settings}


def peers() -> Cells:
    runs = cases(os.environ.get("RECTOOLS_PYTHON", sys.executable))
    return {f"{key[0]}, {key[2]}": partial(_row, *key, run) for key, run in runs.items()}
