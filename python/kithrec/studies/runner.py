"""Runs independent jobs on all cores, saving each as it ends, so that a study resumes after a kill."""

import json
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path
from typing import Any, TypeAlias

from kithrec._util.children import sigint_blocked
from kithrec._util.messages import note
from kithrec._util.outputs import replacing
from kithrec._util.paths import shown
from kithrec._util.progress import progress_bar
from kithrec._util.resources import thread_count
from kithrec.errors import InputError

Job: TypeAlias = dict[str, Any]  # JSON that says everything on which the result depends.


def _key(job: Job) -> str:
    return json.dumps(job, sort_keys=True)


def _saved(log: Path) -> dict[str, dict[str, Any]]:
    try:
        runs = [json.loads(line) for line in log.read_text("utf-8").splitlines()] if log.exists() else []
        return {_key(run["job"]): {"job": run["job"], "result": dict(run["result"])} for run in runs}
    except (ValueError, KeyError, TypeError):
        raise InputError(
            f"{shown(log)} is not a log of this study's runs. Move it away, or use another folder."
        ) from None


def _start_worker() -> None:
    """Make this worker die with Ctrl-C, and with its parent, so that none is left running."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    if sys.platform != "win32":
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGINT})

    def follow_parent() -> None:
        if (parent := multiprocessing.parent_process()) is not None:
            parent.join()
            os._exit(1)

    threading.Thread(target=follow_parent, daemon=True).start()


def worker_count() -> int:
    """Return how many workers to start. Windows can wait on 63 processes, of which a pool keeps two for itself."""
    return min(thread_count(), 61) if sys.platform == "win32" else thread_count()


def run_all(work: Callable[[Job], dict[str, Any]], jobs: Sequence[Job], log: Path) -> list[dict[str, Any]]:
    """Run the jobs that `log` lacks, and return every job with its result merged in. `work` should use one thread."""
    log.parent.mkdir(parents=True, exist_ok=True)
    runs = _saved(log)
    left = [job for job in jobs if _key(job) not in runs]
    note(f"{len(jobs) - len(left)} of {len(jobs)} runs are already done.")
    with sigint_blocked():
        pool = ProcessPoolExecutor(worker_count(), multiprocessing.get_context("spawn"), _start_worker)
        running = {pool.submit(work, job): job for job in left}
    try:
        for done in progress_bar(
            None, iterable=as_completed(running), total=len(jobs), initial=len(jobs) - len(left), unit="run"
        ):
            runs[_key(running[done])] = {"job": running[done], "result": done.result()}
            with replacing(log) as scratch:
                scratch.write_text("".join(json.dumps(runs[key]) + "\n" for key in sorted(runs)), encoding="utf-8")
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    return [job | runs[_key(job)]["result"] for job in jobs]
