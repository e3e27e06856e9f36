"""Writes the results into the pages, each between <!-- bench: NAME --> and <!-- end -->."""

import re
from collections.abc import Iterable
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from .headlines import headlines
from .parts import LONG_PARTS, MAIN_PARTS
from .plots import draw_grid, draw_peers
from .results import Results, Row, rows_of, write_whole

PAGES = "README.md", "docs/benchmarks.md", "docs/long-runs.md"
_BLOCK = re.compile(r"(<!-- bench: (\S+) -->\n).*?(<!-- end -->)", re.DOTALL)


def _shown(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.3f}" if abs(value) < 1 else f"{value:.3g}" if abs(value) < 100 else f"{value:,.0f}"
    return "" if value is None else f"{value:,}" if isinstance(value, int) else str(value)


def _table(rows: list[Row]) -> str:
    """Return Markdown. A first column that repeats the row above is left blank."""
    if not rows:
        return "Not measured yet."
    headings = [heading for heading in dict.fromkeys(key for row in rows for key in row) if heading != "details"]
    lines = [[_shown(row.get(heading)) for heading in headings] for row in rows]
    for line, above in zip(lines[1:], [line[0] for line in lines], strict=False):
        line[0] = "" if line[0] == above else line[0]
    return "\n".join(f"| {' | '.join(line)} |" for line in (headings, ["---"] * len(headings), *lines))


def _distinct(texts: Iterable[str]) -> str:
    return "; ".join(dict.fromkeys(texts))


def _machine_rows(results: Results) -> list[Row]:
    """Describe the main run. Where its cells differ in something, list each value."""
    records = [record for part in MAIN_PARTS for record in results.get(part, {}).values()]
    machines = [record["machine"] for record in records]
    facts = {
        "kithrec": _distinct("{release} at {commit}, {kernels} kernels, {compiler}".format(**own) for own in machines),
        "Processor": _distinct("{processor}, {cores} cores".format(**own) for own in machines),
        "Versions": _distinct(f"{name} {version}" for own in machines for name, version in own["versions"].items()),
        "BLAS kernels": _distinct(f"{name}: {kernel}" for own in machines for name, kernel in own["BLAS"].items()),
        "Minutes": f"{sum(record['seconds'] or 0 for record in records) / 60:.0f}",
    }
    return [{"The run": name, "": fact} for name, fact in facts.items() if records]


def _block(name: str, results: Results) -> str:
    if name in ("headlines", "machine"):
        return _table(headlines(results) if name == "headlines" else _machine_rows(results))
    if name not in MAIN_PARTS | LONG_PARTS:
        raise ValueError(f"A page asks for the table of {name}, which is not in bench/parts.py.")
    if not (rows := rows_of(results, name)):
        return _table(rows)
    if name == "grid":
        mean = {"Data": "Geometric mean", "Times as fast": geometric_mean(row["Times as fast"] for row in rows)}
        return f"![WMF's speed over the fastest peer's](speed.png)\n\n{_table([*rows, mean])}"
    if name in MAIN_PARTS:
        return _table(rows)
    source = _distinct("{release}, {processor}".format(**record["machine"]) for record in results[name].values())
    if name == "peers":
        return f"![Quality against the time to fit, on three tasks](quality.png)\n\n*`{name}`: {source}*"
    return f"{_table(rows)}\n\n*`{name}`: {source}*"


def filled(page: str, results: Results) -> str:
    return _BLOCK.sub(lambda found: f"{found[1]}\n{_block(found[2], results)}\n\n{found[3]}", page)


def write_pages(root: Path, results: Results) -> None:
    for page in PAGES:
        write_whole(root / page, filled((root / page).read_text("utf-8"), results))
    for part, draw, picture in (("grid", draw_grid, "speed.png"), ("peers", draw_peers, "quality.png")):
        if rows := rows_of(results, part):
            draw(rows).savefig(root / "docs" / picture, dpi=110)
