"""Showing tables: aligned on a terminal, as CSV when piped, or in a file."""

import io
import sys
import unicodedata
from collections.abc import Iterable

import pandas as pd

from .._messages import printable
from .._tables import is_text, write_delimited, write_table


def write(tables: Iterable[pd.DataFrame], path: str | None = None, raw: bool = False) -> None:
    """Writes the parts of one table, of which there is at least one. Only a terminal gets them all at once."""
    if path is not None:
        write_table(tables, path, raw)
    elif sys.stdout.isatty():
        print(aligned(pd.concat(tables)))
    else:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8", newline="")
        write_delimited(tables, sys.stdout, ",", raw)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return "" if value != value else f"{value:.4f}"
    return "" if value is None else printable(str(value))


def _width(text: str) -> int:
    return sum(0 if unicodedata.combining(c) else 2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text)


def aligned(table: pd.DataFrame) -> str:
    """Text to the left and numbers to the right, with no ID cut short."""
    columns = []
    for name, column in table.items():
        cells = [str(name), *map(_cell, column)]
        widths = list(map(_width, cells))
        widest = max(widths)
        gaps = [" " * (widest - width) for width in widths]
        columns.append([cell + gap if is_text(column) else gap + cell for cell, gap in zip(cells, gaps, strict=True)])
    return "\n".join("  ".join(row).rstrip() for row in zip(*columns, strict=True))
