"""Writing tables: aligned on a terminal, as CSV when piped, or into a CSV or Parquet file."""

import gzip
import io
import sys
import unicodedata
from collections.abc import Iterable
from pathlib import Path
from typing import TextIO

import numpy as np
import pandas as pd

from .._duckdb import connect
from .._errors import InputError
from .._messages import UNPRINTABLE, counted, printable, warn
from .._paths import replacing, require_writable, shown

_SUFFIXES = (".csv", ".csv.gz", ".tsv", ".tsv.gz", ".txt", ".parquet")


def check_destination(path: str | None, inputs: Iterable[str | None]) -> None:
    if path is not None:
        require_writable(path, inputs)
        if Path(path).suffix and not path.lower().endswith(_SUFFIXES):
            raise InputError(f"Cannot tell the format of {shown(path)}. End its name in .csv, .tsv or .parquet.")


def write(tables: Iterable[pd.DataFrame], path: str | None = None, raw: bool = False) -> None:
    """Writes the parts of one table, of which there is at least one. Only a terminal gets them all at once."""
    if path is not None:
        with replacing(path) as scratch:
            write_file(tables, scratch, path, raw)
    elif sys.stdout.isatty():
        print(aligned(pd.concat(tables)))
    else:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8", newline="")
        _write_delimited(tables, sys.stdout, ",", raw)


def write_file(tables: Iterable[pd.DataFrame], file: Path, name: str, raw: bool) -> None:
    """Writes `file` in the format that `name` implies."""
    name = name.lower()
    if name.endswith(".parquet"):
        _write_parquet(tables, file)
    else:
        with (gzip.open if name.endswith(".gz") else open)(file, "wt", encoding="utf-8", newline="") as stream:
            _write_delimited(tables, stream, "\t" if name.removesuffix(".gz").endswith(".tsv") else ",", raw)


def _is_text(column: "pd.Series[str]") -> bool:
    return column.dtype.kind in "OUT"


def _harmless(text: str) -> str:
    """A spreadsheet would run a cell that begins with one of these, and a terminal would obey a control character."""
    text = UNPRINTABLE.sub(lambda found: found[0] if found[0] in "\t\n" else printable(found[0]), text)
    return "'" + text if text.startswith(("=", "+", "-", "@")) else text


def _write_delimited(tables: Iterable[pd.DataFrame], stream: TextIO, separator: str, raw: bool) -> None:
    escaped: set[str] = set()
    for number, table in enumerate(tables):
        for name in [] if raw else [name for name in table if _is_text(table[name])]:
            codes, distinct = pd.factorize(table[name])
            safe = np.fromiter(map(_harmless, distinct), object, len(distinct))
            if changed := {text for text, written in zip(distinct, safe, strict=True) if text != written}:
                escaped |= changed
                table = table.assign(**{str(name): safe[codes]})
        table.to_csv(stream, sep=separator, index=False, header=number == 0, lineterminator="\n")
    if escaped:
        warn(
            f"Escaped {counted(len(escaped), 'ID')} that a spreadsheet or a terminal would run. "
            "Pass --raw, or write Parquet, to keep IDs exactly."
        )


def _write_parquet(tables: Iterable[pd.DataFrame], file: Path) -> None:
    with connect() as connection:
        import duckdb

        try:
            for number, table in enumerate(tables):
                connection.register("part", table)
                columns = ", ".join(
                    f'#{j + 1}{"::VARCHAR" * _is_text(table[name])} AS "{name}"' for j, name in enumerate(table)
                )
                connection.execute(
                    f"{'INSERT INTO result' if number else 'CREATE TABLE result AS'} SELECT {columns} FROM part"
                )
            connection.table("result").write_parquet(str(file))
        except duckdb.IOException as error:
            raise OSError(str(error).rpartition(": ")[2]) from error


def _width(text: str) -> int:
    return sum(0 if unicodedata.combining(c) else 2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text)


def aligned(table: pd.DataFrame) -> str:
    """Text to the left and numbers to the right, with no ID cut short."""
    columns = []
    for name, column in table.items():
        cells = [str(name), *(f"{cell:.4f}" if column.dtype.kind == "f" else printable(str(cell)) for cell in column)]
        widths = list(map(_width, cells))
        widest = max(widths)
        gaps = [" " * (widest - width) for width in widths]
        columns.append([cell + gap if _is_text(column) else gap + cell for cell, gap in zip(cells, gaps, strict=True)])
    return "\n".join("  ".join(row).rstrip() for row in zip(*columns, strict=True))
