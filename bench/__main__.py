"""Measure some parts of the benchmarks, and write their tables. After a kill or a failure, the same command goes on."""

import argparse
import os
import shutil
import sys
from pathlib import Path

from .pages import PAGES, write_pages
from .parts import LONG_PARTS, MAIN_PARTS, PARTS
from .results import RESULTS, ROOT
from .runner import collect, run_parts

PROGRESS = Path("build/benchmarks")


def _options() -> argparse.Namespace:
    listing = f"Parts: {' '.join(MAIN_PARTS)}. Long runs: {' '.join(LONG_PARTS)}."
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__, epilog=listing)
    parser.add_argument("parts", nargs="*", metavar="PART", help="by default, all but the long runs")
    parser.add_argument("--long", action="store_true", help="with no PART, run the long runs")
    parser.add_argument("--only", default="", metavar="TEXT", help="only the cells whose names have this text")
    parser.add_argument("--redo", action="store_true", help="measure again what is already done")
    parser.add_argument("--write", action="store_true", help="measure nothing, and write the pages from saved results")
    parser.add_argument("--quick", action="store_true", help="check the code at a tiny size, in a scratch folder")
    parser.add_argument("--validation", action="store_true", help="use the tasks' validation twins, likewise")
    options = parser.parse_args()
    if unknown := [name for name in options.parts if name not in PARTS]:
        parser.error(f"There is no part {unknown[0]}. {listing}")
    return options


def _scratch_copy(name: str) -> Path:
    """Return an emptied folder with a copy of the pages and the results."""
    folder = ROOT / PROGRESS / name
    shutil.rmtree(folder, ignore_errors=True)
    (folder / "docs").mkdir(parents=True)
    for file in (*PAGES, RESULTS):
        shutil.copy(ROOT / file, folder / file)
    return folder


def main() -> int:
    options = _options()
    modes = [mode for mode in ("quick", "validation") if getattr(options, mode)]
    os.environ["KITHREC_BENCH_MODES"] = " ".join(modes)
    root = _scratch_copy("-".join(modes)) if modes else ROOT
    names = options.parts or (LONG_PARTS if options.long else MAIN_PARTS)
    parts = {} if options.write else {name: PARTS[name] for name in names}
    try:
        failed = run_parts(parts, root / PROGRESS, options.only, options.redo)
    finally:  # After Ctrl-C too, the pages get what was measured.
        write_pages(root, collect(root / PROGRESS, root / RESULTS))
        print(f"Wrote the pages in {root}.")
    if failed:
        print(f"Failed: {' '.join(failed)}. The same command tries what is missing again.", file=sys.stderr)
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
