"""What a benchmark returns, and the file that keeps it."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias, TypedDict

from kithrec._util.outputs import replacing

ROOT = Path(__file__).parents[1]
RESULTS = Path("docs/benchmarks.json")

Row: TypeAlias = dict[str, Any]  # By the columns' headings. What is under "details" is kept, but not shown.
Cells: TypeAlias = dict[str, Callable[[], Row | list[Row]]]


class Record(TypedDict):
    """What one cell measured."""

    rows: list[Row]
    seconds: float | None
    machine: dict[str, Any]  # And its software.


Results: TypeAlias = dict[str, dict[str, Record]]  # By part, and then by cell.


def rows_of(results: Results, part: str) -> list[Row]:
    return [row for record in results.get(part, {}).values() for row in record["rows"]]


def write_whole(path: Path, text: str) -> None:
    """Write the file so that a kill leaves the old text or the new."""
    with replacing(path) as scratch:
        scratch.write_text(text, "utf-8")


def load(path: Path) -> Results:
    saved = json.loads(path.read_text("utf-8"))
    results: Results = {}
    for cell in saved["cells"]:
        record = Record(rows=cell["rows"], seconds=cell["seconds"], machine=saved["machines"][cell["machine"]])
        results.setdefault(cell["part"], {})[cell["cell"]] = record
    return results


def save(results: Results, path: Path) -> None:
    """Write a line for each machine and for each cell, which names its machine by position."""
    machines: list[dict[str, Any]] = []
    cells = []
    for part, records in results.items():
        for name, record in records.items():
            if record["machine"] not in machines:
                machines.append(record["machine"])
            cells.append({"part": part, "cell": name, **record, "machine": machines.index(record["machine"])})
    first, second = (",\n".join(json.dumps(one, ensure_ascii=False) for one in own) for own in (machines, cells))
    write_whole(path, f'{{"machines": [\n{first}\n], "cells": [\n{second}\n]}}\n')
