"""Reading columns of CSV, TSV, Parquet and JSON Lines files through DuckDB.

File and column names reach SQL only as bound parameters; columns are selected by position.
"""

import glob
import os
import re
import tempfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from .._duckdb import connect
from .._errors import InputError, TooLargeError
from .._messages import option, printable
from .._paths import PathLike, matches, readable, shown
from . import _delimited
from ._delimited import Dialect
from ._table import Labels, Table, Wanted, choose, table_of

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_READERS = {".parquet": "read_parquet", ".pq": "read_parquet"} | dict.fromkeys(
    (".json", ".jsonl", ".ndjson"), "read_json"
)
_NOT_TABLES = {".xlsx", ".xls", ".ods", ".numbers", ".zip", ".bz2", ".xz", ".tar", ".npz", ".pkl", ".kith"}
_NUMBER_TYPE = re.compile("U?(TINYINT|SMALLINT|INTEGER|BIGINT)|FLOAT|DOUBLE")


class Layout(NamedTuple):
    """That of the first file, which later ones follow."""

    source: str
    header: bool
    names: dict[str, str]


def expanded(paths: PathLike | Sequence[PathLike]) -> list[Path]:
    """A path that does not exist is tried as a glob."""
    given: Sequence[Any] = paths if isinstance(paths, list | tuple) else [paths]
    return [readable(file) for path in given for file in matches(path)]


def nothing_in(files: list[Path]) -> InputError:
    return InputError(f"{shown(files[0]) if files else 'The list of files'} is empty. It needs rows of data.")


def read_files(paths: PathLike | Sequence[PathLike], wanted: list[Wanted], dialect: Dialect) -> list[Table]:
    """A table for each file that has rows."""
    tables, _ = read_tables(files := expanded(paths), wanted, dialect, None)
    if not tables:
        raise nothing_in(files)
    return tables


def read_tables(
    files: list[Path], wanted: list[Wanted], dialect: Dialect, first: Layout | None
) -> tuple[list[Table], Layout | None]:
    tables: list[Table] = []
    with connect() as connection, tempfile.TemporaryDirectory(prefix="kithrec-") as scratch:
        for file in files:
            if first is not None and first.header:  # By name, in case the columns come in another order.
                wanted = [want._replace(column=first.names[want.role]) for want in wanted]
            table, header = _read_or_explain(connection, file, wanted, dialect, Path(scratch))
            if not table.n_rows:
                continue
            first = first or Layout(table.source, header, table.names)
            if header != first.header:
                raise InputError(
                    f"{table.source} seems to have a header, and {first.source} none. "
                    f"Make them alike, or pass {dialect.option('header', False)}."
                )
            tables.append(table)
    return tables, first


def _read_or_explain(
    connection: "DuckDBPyConnection", file: Path, wanted: list[Wanted], dialect: Dialect, scratch: Path
) -> tuple[Table, bool]:
    import duckdb

    source = shown(file)
    try:
        return _read(connection, file, wanted, dialect, scratch)
    except duckdb.OutOfMemoryException:
        raise TooLargeError(f"{source} does not fit in memory. Read a part of it.") from None
    except (duckdb.Error, OSError, EOFError, zlib.error, UnicodeError) as error:
        cause = printable(str(error).partition("\n")[0][:200]).rstrip(".")
        general = InputError(f"Cannot read {source}: {cause}. Check that it is whole, and what its name says it is.")
        raise _delimited.explain(str(error), source, dialect) or general from None


def _read(
    connection: "DuckDBPyConnection", file: Path, wanted: list[Wanted], dialect: Dialect, scratch: Path
) -> tuple[Table, bool]:
    """The table, and whether the file names its columns."""
    source, suffix = shown(file), Path(file.name.lower().removesuffix(".gz")).suffix
    if suffix in _NOT_TABLES:
        raise InputError(f"{source} is a {suffix} file. Unpack it or save it as CSV, Parquet or JSON Lines.")
    if file.stat().st_size == 0:
        raise InputError(f"{source} is empty. It needs rows of data.")
    reader = _READERS.get(suffix, "read_csv")
    if dialect.encoding is not None and reader != "read_parquet":
        file = _delimited.transcode(file, source, dialect, scratch / "utf-8")
    pattern = glob.escape(os.fspath(file.absolute()))

    if reader == "read_csv":
        settings = _delimited.sniff(connection, pattern, source, wanted, dialect)
        types = settings["columns"]
    else:
        described = connection.execute(f"DESCRIBE FROM {reader}(?, hive_partitioning = false)", [pattern]).fetchall()
        types = {name: kind for name, kind, *_ in described}
        settings = {"columns": dict.fromkeys(types, "VARCHAR")} if reader == "read_json" else {}
    names = list(types)
    positions = choose(source, names, wanted)
    for want, j in zip(wanted, positions, strict=True):
        if types[names[j]].endswith(("]", ")")) and not types[names[j]].startswith(("DECIMAL", "ENUM")):
            raise InputError(
                f"{source} holds lists or records where the {want.role} should be. "
                f"Give one pair a row, or name another column with {option(want.option)}."
            )

    selected = ", ".join(f"#{j + 1} AS c{place}" for place, j in enumerate(positions))
    arguments = "".join(f", {name} = ${name}" for name in settings)
    # A spreadsheet saves a blank row as separators alone. In a single column of texts, it is an empty document.
    skips_blanks = reader == "read_csv" and len(names) > 1
    filled = " OR ".join(f"#{j + 1} IS NOT NULL" for j in range(len(names))) if skips_blanks else "true"
    connection.execute(
        f"CREATE OR REPLACE TEMP TABLE chosen AS SELECT {selected} "
        f"FROM {reader}($file, hive_partitioning = false{arguments}) WHERE {filled}",
        settings | {"file": pattern},
    )
    stored = [kind for _, kind, *_ in connection.execute("DESCRIBE chosen").fetchall()]
    columns = [_fetch(connection, f"c{place}", stored[place], want) for place, want in enumerate(wanted)]
    return table_of(source, names, wanted, positions, columns), settings.get("header", True)


def _fetch(connection: "DuckDBPyConnection", column: str, stored: str, want: Wanted) -> "Labels | pd.Series[Any]":
    def select(expression: str) -> "pd.Series[Any]":
        return connection.execute(f"SELECT {expression} AS x FROM chosen").df()["x"]

    def all_rows(condition: str) -> bool:
        return not connection.execute(f"SELECT 1 FROM chosen WHERE ({condition}) IS NOT TRUE LIMIT 1").fetchall()

    if _NUMBER_TYPE.fullmatch(stored) or (want.kind == "time" and stored.startswith(("TIMESTAMP", "DATE"))):
        return select(column)
    # Columns of plain numbers are parsed here, for speed. Any other goes to Python as text, to be parsed or refused.
    if want.kind in ("label", "time") and all_rows(f"TRY_CAST({column} AS BIGINT)::VARCHAR = {column}::VARCHAR"):
        return select(f"{column}::BIGINT")
    if want.kind == "label":
        return _fetch_labels(connection, f"{column}::VARCHAR")
    if want.kind == "number" and all_rows(f"TRY_CAST({column} AS DOUBLE) IS NOT NULL"):
        return select(f"{column}::DOUBLE")
    return select(f"{column}::VARCHAR")


def _fetch_labels(connection: "DuckDBPyConnection", text: str) -> Labels:
    """Makes a Python string for each distinct label, not for each row."""
    connection.execute(f"CREATE OR REPLACE TEMP TABLE labels AS SELECT DISTINCT {text} AS x FROM chosen WHERE x <> ''")
    distinct = np.asarray(connection.execute("SELECT x FROM labels").fetchnumpy()["x"], dtype=object)
    query = f"SELECT chosen.rowid AS place, labels.rowid::INTEGER AS code FROM chosen JOIN labels ON {text} = x"
    joined = connection.execute(query).fetchnumpy()
    codes = np.full(connection.execute("SELECT count(*) FROM chosen").fetchall()[0][0], -1, np.int32)
    codes[np.asarray(joined["place"])] = joined["code"]
    return Labels(codes, distinct)
