"""Showing tables: aligned on a terminal, as CSV when piped, or in a file."""

import io
import sys
import unicodedata
from collections.abc import Iterable

import pandas as pd

from kithrec._util.messages import printable
from kithrec._util.table_files import is_text, write_delimited, write_table


def write(tables: Iterable[pd.DataFrame], path: str | None = None, raw: bool = False) -> None:
    """Writes the parts of one table, of which there is at least one, and holds only one at a time."""
    if path is not None:
        write_table(tables, path, raw)
    elif sys.stdout.isatty():
        widths: list[int] = []
        for number, table in enumerate(tables):
            if lines := _aligned_lines(table, widths)[bool(number) :]:
                print("\n".join(lines))
    else:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8", newline="")
        write_delimited(tables, sys.stdout, ",", raw)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return "" if value != value else f"{value:.4f}"
    return "" if value is None or value is pd.NA else printable(str(value))


def _width(text: str) -> int:
    return sum(0 if unicodedata.combining(c) else 2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text)


def aligned(table: pd.DataFrame) -> str:
    """Lay a table out with text to the left and numbers to the right, and no ID cut short."""
    return "\n".join(_aligned_lines(table, []))


def _aligned_lines(table: pd.DataFrame, widest: list[int]) -> list[str]:
    """Return the lines of the header and the rows. `widest` holds each column's width so far, and grows to fit."""
    columns = []
    widest += [0] * (table.shape[1] - len(widest))
    for j, (name, column) in enumerate(table.items()):
        cells = [str(name), *map(_cell, column)]
        widths = list(map(_width, cells))
        widest[j] = max(widest[j], *widths)
        gaps = [" " * (widest[j] - width) for width in widths]
        columns.append([cell + gap if is_text(column) else gap + cell for cell, gap in zip(cells, gaps, strict=True)])
    return ["  ".join(row).rstrip() for row in zip(*columns, strict=True)]
