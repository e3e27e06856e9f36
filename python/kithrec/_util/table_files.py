"""Writing a table, part by part, as CSV or Parquet."""

import glob
import gzip
import re
import tempfile
import zlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd

from kithrec._util.arrays import distinct_values
from kithrec._util.duckdb_connection import connect
from kithrec._util.messages import UNPRINTABLE, counted, option, printable, warn
from kithrec._util.outputs import replacing, require_kind, require_writable
from kithrec._util.paths import PathLike, shown, utf8_named
from kithrec._util.remote import fetched
from kithrec.errors import InputError

_SUFFIXES = (".csv", ".tsv", ".parquet")


def check_destination(path: PathLike | None, inputs: Iterable[str | None] = (), also: Sequence[str] = ()) -> None:
    if path is not None:
        require_writable(path, inputs)
        known = (*_SUFFIXES, ".csv.gz", ".tsv.gz", ".txt", *also)
        if Path(shown(path)).suffix and not shown(path).lower().endswith(known):
            *others, last = [*also, *_SUFFIXES]
            raise InputError(f"Cannot tell the format of {shown(path)}. End its name in {', '.join(others)} or {last}.")


def require_table_of(path: PathLike | None, kind: str, column: str) -> None:
    """Refuses to replace a table that lacks `column`, and so is not an earlier output but someone's data."""
    if path is not None:
        require_kind(path, kind, (), lambda _: _has_column(path, column))


def _has_column(path: PathLike, column: str) -> bool:
    with fetched(path) as file:
        return column in _column_names(file)


def _column_names(file: Path) -> list[str]:
    """Return the column names of a table that this module wrote, or none for another kind of file."""
    if file.suffix.lower() != ".parquet":
        with (
            suppress(OSError, EOFError, zlib.error),
            (gzip.open if file.suffix.lower() == ".gz" else open)(file, "rb") as stream,
        ):
            return re.split("[,\t]", stream.readline(1 << 16).decode(errors="replace").strip())
        return []
    with connect() as connection, utf8_named(file) as name:
        import duckdb

        with suppress(duckdb.Error):
            return connection.read_parquet(glob.escape(name), hive_partitioning=False).columns
        return []


def write_table(parts: Iterable[pd.DataFrame], path: PathLike, raw: bool) -> None:
    """Write the parts of a table, of which there is at least one, to `path`: whole or not at all."""
    with replacing(path) as scratch:
        write_file(parts, scratch, shown(path), raw)


def write_file(parts: Iterable[pd.DataFrame], file: Path, name: str, raw: bool) -> None:
    """Writes `file` in the format that `name` implies."""
    name = name.lower()
    if name.endswith(".parquet"):
        _write_parquet(parts, file)
    else:
        with (gzip.open if name.endswith(".gz") else open)(file, "wt", encoding="utf-8", newline="") as stream:
            write_delimited(parts, stream, "\t" if name.removesuffix(".gz").endswith(".tsv") else ",", raw)


def is_text(column: "pd.Series[Any]") -> bool:
    return column.dtype.kind in "OUT"


def _escaped(cell: object) -> object:
    """Escape a cell that a spreadsheet would run as a formula, or whose control characters a terminal would obey."""
    if not isinstance(cell, str):
        return cell
    text = UNPRINTABLE.sub(lambda found: found[0] if found[0] in "\t\n" else printable(found[0]), cell)
    is_number = re.fullmatch("-[1-9][0-9]{0,14}", text)  # Such as a guest's order. A spreadsheet keeps it as it is.
    return "'" + text if text.startswith(("=", "+", "-", "@")) and not is_number else text


def write_delimited(parts: Iterable[pd.DataFrame], stream: TextIO, separator: str, raw: bool) -> None:
    escaped: set[object] = set()
    for number, table in enumerate(parts):
        for name in [] if raw else [name for name in table if is_text(table[name])]:
            codes, distinct = distinct_values(table[name])
            safe = np.array([*map(_escaped, distinct), None], object)  # An empty cell has the code -1.
            if changed := {text for text, written in zip(distinct, safe[:-1], strict=True) if text != written}:
                escaped |= changed
                table = table.assign(**{str(name): safe[codes]})
        header = [str(name if raw else _escaped(name)) for name in table]
        table.to_csv(stream, sep=separator, index=False, header=number == 0 and header, lineterminator="\n")
    if escaped:
        warn(
            f"Escaped {counted(len(escaped), 'ID')} that a spreadsheet or a terminal would run. "
            f"Pass {option('raw', True)}, or write Parquet, to keep IDs exactly."
        )


def _identifier(name: object) -> str:
    """Quote a name for SQL, since a column of the catalogue may have any name."""
    return '"' + str(name).replace('"', '""') + '"'


def _write_parquet(parts: Iterable[pd.DataFrame], file: Path) -> None:
    """Write each part to a file of its own and stream those into one, since DuckDB cannot append to Parquet."""
    with connect() as connection, utf8_named(file.parent) as parent, tempfile.TemporaryDirectory(dir=parent) as folder:
        import duckdb

        connection.execute("SET threads = 1")  # More would hold their rows back in memory, to keep the order.
        files: list[str] = []
        try:
            for table in parts:
                texts = [name for name in table if is_text(table[name])]
                connection.register("part", table.astype(dict.fromkeys(texts, "string")))
                columns = ", ".join(
                    f"#{j + 1}{'::VARCHAR' * (name in texts)} AS {_identifier(name)}" for j, name in enumerate(table)
                )
                files.append(str(Path(folder, str(len(files))).absolute()))
                connection.sql(f"SELECT {columns} FROM part").write_parquet(files[-1])
            joined = connection.read_parquet(list(map(glob.escape, files)), hive_partitioning=False, union_by_name=True)
            joined.write_parquet(str(Path(parent, file.name)))
        except duckdb.IOException as error:
            raise OSError(str(error).rpartition(": ")[2]) from error
