"""Measures one part, cell by cell: python -m bench.worker MODULE:FUNCTION PROGRESS_FILE ONLY"""

import json
import pkgutil
import sys
import traceback
import warnings
from pathlib import Path
from time import perf_counter
from typing import Any

from kithrec import KithrecWarning

from .machine import describe_machine
from .processes import end_with_parent
from .results import Cells, Record, write_whole
from .runner import read_progress


def _plain(value: Any) -> Any:
    """Return the value in JSON's types, with floats cut to five digits."""
    text = json.dumps(value, default=lambda number: number.item())
    return json.loads(text, parse_float=lambda number: float(f"{float(number):.5g}"))


def measure(cells: Cells, file: Path, only: str) -> bool:
    """Return whether all went well. A cell that fails does not stop the rest."""
    saved = read_progress(file)
    progress = {name: saved.get(name) for name in cells}
    is_well = True
    for name in [name for name in cells if only in name and not progress[name]]:
        started = perf_counter()
        try:
            found = _plain(cells[name]())
        except (Exception, SystemExit):
            print(f"  {name} failed:\n{traceback.format_exc()}", file=sys.stderr, flush=True)
            is_well = False
            continue
        seconds = round(perf_counter() - started, 1)
        rows = found if isinstance(found, list) else [found]
        progress[name] = Record(rows=rows, seconds=seconds, machine=describe_machine())
        write_whole(file, json.dumps(progress))
        print(f"  {name}, in {seconds} s: {found}", flush=True)
    return is_well


if __name__ == "__main__":
    end_with_parent()
    warnings.simplefilter("ignore", KithrecWarning)
    function, file, only = sys.argv[1:]
    sys.exit(not measure(pkgutil.resolve_name(function)(), Path(file), only))
