"""Runs each part in a process of its own, and gathers what they saved."""

import json
import os
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from time import perf_counter

from .results import ROOT, Record, Results, load, save, write_whole

# They hold the peers' BLAS to older instructions.
UNSET = "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"


def read_progress(file: Path) -> dict[str, Record | None]:
    """Return a part's cells in order, with None for those that are still to do."""
    return json.loads(file.read_text("utf-8")) if file.exists() else {}


def run_parts(parts: Mapping[str, str], folder: Path, only: str = "", redo: bool = False) -> list[str]:
    """Measure the cells that `folder` lacks, of those with `only` in their names. Return the parts that failed."""
    folder.mkdir(parents=True, exist_ok=True)
    files = {name: folder / f"{name}.json" for name in parts}
    for file in files.values() if redo else ():  # All at once, so that a run without `redo` can go on from a kill.
        write_whole(
            file, json.dumps({cell: None if only in cell else own for cell, own in read_progress(file).items()})
        )
    environment = {name: value for name, value in os.environ.items() if name not in UNSET}
    started = perf_counter()
    failed = []
    for name, function in parts.items():
        print(f"{name}, after {(perf_counter() - started) / 60:.1f} minutes", flush=True)
        if (cells := read_progress(files[name])) and all(cells.values()):
            print("  Already done. --redo measures it again.", flush=True)
            continue
        command = [sys.executable, "-m", "bench.worker", function, str(files[name]), only]
        if subprocess.run(command, cwd=ROOT, env=environment).returncode:
            failed.append(name)
    return failed


def collect(folder: Path, file: Path) -> Results:
    """Put the cells of `folder` into the results' file. One that is still to do keeps its earlier figures."""
    results = load(file)
    for progress in sorted(folder.glob("*.json")):
        earlier = results.get(progress.stem, {})
        if cells := read_progress(progress):
            results[progress.stem] = {name: own for name, new in cells.items() if (own := new or earlier.get(name))}
    save(results, file)
    return results
