"""Reading columns of one CSV, Parquet, JSON or Excel file through DuckDB.

File and column names reach SQL only as bound parameters; columns are selected by position.
"""

import re
import zlib
from collections.abc import Callable
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from kithrec._util.arrays import Array
from kithrec._util.duckdb_connection import is_interrupt, pattern_for
from kithrec._util.messages import option, printable
from kithrec._util.threads import elementwise
from kithrec.data.readers import delimited
from kithrec.data.readers.columns import ColumnRequest, choose, other_positions
from kithrec.data.readers.delimited import FileReading, Sniffed, Sniffer
from kithrec.data.readers.dialect import format_by_suffix, suffix_of
from kithrec.data.readers.plain_text import PlainText, is_gzip, transcoded, unpacked
from kithrec.data.readers.shape_checks import SAMPLE_COLUMNS, SAMPLE_ROWS, check_shape, may_have_other_shape
from kithrec.data.readers.sheets import sheet_as_csv
from kithrec.data.readers.table import Categorical, Table, table_of
from kithrec.errors import InputError, KithrecError, TooLargeError

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_PIECE_ROWS = 500_000
_NOT_TABLES = {".numbers", ".zip", ".bz2", ".xz", ".tar", ".npz", ".pkl", ".kith"}
_NUMBER_TYPE = re.compile("U?(TINYINT|SMALLINT|INTEGER|BIGINT)|FLOAT|DOUBLE")
_FEATURE_TYPE = re.compile(rf"{_NUMBER_TYPE.pattern}|BOOLEAN|(?!STRUCT|MAP).*\[\d*\]")  # Any other comes as text.


class _Scan(NamedTuple):
    """A call that reads a file, and the columns that it gives."""

    function: str
    arguments: dict[str, Any]
    names: list[str]
    types: list[str]
    sniffed: Sniffed | None = None

    def __str__(self) -> str:
        arguments = "".join(f", {name} = ${name}" for name in self.arguments if name != "file")
        return f"{self.function}($file, hive_partitioning = false{arguments})"


def read_file(file: Path, reading: FileReading, take: Callable[[Table], None] | None = None) -> Table | None:
    """Return the wanted columns of a file, or None if it has nothing in it.

    With `take`, that is only the last piece of a long file, and the earlier ones go to `take`.
    """
    import duckdb

    source = reading.source
    dialect = reading.dialect
    kind = dialect.format or format_by_suffix(file) or "csv"
    if dialect.format is None and suffix_of(file) in _NOT_TABLES:
        raise InputError(f"{source} is a {suffix_of(file)} file. Unpack it or save it as CSV, Parquet or JSON Lines.")
    if dialect.sheet is not None and kind != "excel":
        raise InputError(f"{source} is read as {kind}, and has no sheets. Leave out {dialect.option('sheet')}.")
    try:
        scan = _scan(file, kind, reading) if file.stat().st_size else None
        return None if scan is None else _read(scan, reading, take)
    except KithrecError:
        raise
    except duckdb.OutOfMemoryException:
        raise TooLargeError(f"{source} does not fit in memory. Read a part of it.") from None
    except (duckdb.Error, OSError, EOFError, zlib.error, UnicodeError) as error:
        if is_interrupt(error):
            raise KeyboardInterrupt from None
        cause = printable(str(error).partition("\n")[0][:200]).rstrip(".")
        general = InputError(
            f"Cannot read {source} as {kind}: {cause}. Check that it is whole.{delimited.other_formats(dialect)}"
        )
        raise (delimited.explain(str(error), source, dialect) if kind == "csv" else None) or general from None


def _scan(file: Path, kind: str, reading: FileReading) -> _Scan | None:
    connection, source, _, dialect, scratch = reading
    if kind == "parquet":
        file = unpacked(file, scratch / "unpacked") if is_gzip(file) else file
        return _describe_scan(connection, "read_parquet", {"file": pattern_for(file, scratch)})
    if kind == "excel":
        file = sheet_as_csv(file, source, dialect, scratch / "sheet")
        dialect = replace(dialect, separator=",", quote='"', format="excel")
    elif dialect.encoding is not None:
        file = transcoded(file, source, dialect, scratch / "utf-8")
    text = PlainText.of(file, kind == "json", dialect.quote, scratch)
    if text.is_blank:
        return None
    if kind == "json":
        arguments = text.arguments(scratch)
        found = _describe_scan(
            connection, "read_json", arguments | {"map_inference_threshold": -1, "field_appearance_threshold": 0}
        )
        if found.names == ["json"] and not connection.execute(f"FROM {found} LIMIT 1", found.arguments).fetchall():
            return None
        # DuckDB takes a dict of just "key" and "value" for a map, so there is one more column than the file has.
        as_text = dict.fromkeys([*found.names, "_" * (max(map(len, found.names)) + 1)], "VARCHAR")
        return found._replace(arguments=arguments | {"columns": as_text})
    sniffed = Sniffer(*reading._replace(dialect=dialect)).sniff(text)
    return _Scan("read_csv", sniffed.arguments(), sniffed.names, ["VARCHAR"] * len(sniffed.names), sniffed)


def _describe_scan(connection: "DuckDBPyConnection", function: str, arguments: dict[str, Any]) -> _Scan:
    columns = connection.execute(f"DESCRIBE FROM {_Scan(function, arguments, [], [])}", arguments).fetchall()
    return _Scan(function, arguments, [column[0] for column in columns], [column[1] for column in columns])


def _read(scan: _Scan, reading: FileReading, take: Callable[[Table], None] | None) -> Table:
    connection, source, wanted, dialect, _ = reading
    names = scan.names
    sniffed = scan.sniffed
    every = [f"#{j + 1}" for j in range(len(scan.names))]
    positions, is_by_place = choose(source, names, wanted)
    for request, j in zip(wanted, positions, strict=True):
        if scan.types[j].endswith(("]", ")")) and not scan.types[j].startswith(("DECIMAL", "ENUM")):
            raise InputError(
                f"{source} holds lists or records where the {request.role} should be. "
                f"Give one pair a row, or name another column with {option(request.option)}."
            )
    if is_by_place and may_have_other_shape(wanted, len(names)):
        as_text = ", ".join(f"{column}::VARCHAR AS c{j}" for j, column in enumerate(every[:SAMPLE_COLUMNS]))
        check_shape(
            source, connection.execute(f"SELECT {as_text} FROM {scan} LIMIT {SAMPLE_ROWS}", scan.arguments).df()
        )

    selected = [f"{every[j]} AS c{place}" for place, j in enumerate(positions)]
    rest = other_positions(names, wanted, positions)
    selected += [
        f"{every[j]}{'' if _FEATURE_TYPE.fullmatch(scan.types[j]) or sniffed else '::VARCHAR'} AS other{j}"
        for j in rest
    ]
    if may_swallow := sniffed is not None and sniffed.text.has_quote:
        spanning = ", ".join(f"CASE WHEN contains({column}, chr(10)) THEN {column} END" for column in every)
        selected.append(f"coalesce({spanning}) AS spanning")
    # A spreadsheet saves a blank row as separators alone. In a single column of texts, it is an empty document.
    skips_blanks = sniffed is not None and len(names) > 1
    filled = " OR ".join(f"{column} IS NOT NULL" for column in every) if skips_blanks else "true"
    limit = f" LIMIT {preview.rows}" if (preview := wanted[0].preview) else ""
    connection.execute(
        f"CREATE OR REPLACE TEMP TABLE chosen AS SELECT {', '.join(selected)} FROM {scan} WHERE {filled}{limit}",
        scan.arguments,
    )
    if sniffed is not None and may_swallow:
        fields = connection.execute(f"SELECT spanning FROM chosen WHERE spanning NOT NULL LIMIT {SAMPLE_ROWS}")
        delimited.warn_of_swallowed_rows([field for (field,) in fields.fetchall()], sniffed, source, dialect)
    stored = [kind for _, kind, *_ in connection.execute("DESCRIBE chosen").fetchall()]

    def fetched() -> Table:
        columns = [_fetch(connection, f"c{place}", stored[place], request) for place, request in enumerate(wanted)]
        others = {j: connection.execute(f"SELECT other{j} AS x FROM chosen").df()["x"] for j in rest}
        header = sniffed is None or sniffed.settings["header"]
        return table_of(source, names, header, wanted, positions, columns, others)

    if take is None or (n_rows := connection.execute("SELECT count(*) FROM chosen").fetchall()[0][0]) <= _PIECE_ROWS:
        return fetched()

    def piece(start: int) -> Table:
        stop = min(start + _PIECE_ROWS, n_rows)
        connection.execute(
            f"CREATE OR REPLACE TEMP TABLE chosen AS FROM whole WHERE rowid >= {start} AND rowid < {stop}"
        )
        return replace(fetched(), row_numbers=np.arange(start, stop))

    connection.execute("ALTER TABLE chosen RENAME TO whole")
    *earlier, last = range(0, n_rows, _PIECE_ROWS)
    for start in earlier:
        take(piece(start))
    return piece(last)


def _fetch(
    connection: "DuckDBPyConnection", column: str, stored: str, request: ColumnRequest
) -> "Categorical | pd.Series[Any]":
    def select(expression: str) -> "pd.Series[Any]":
        return connection.execute(f"SELECT {expression} AS x FROM chosen").df()["x"]

    def all_rows(condition: str) -> bool:
        return not connection.execute(f"SELECT 1 FROM chosen WHERE ({condition}) IS NOT TRUE LIMIT 1").fetchall()

    if _NUMBER_TYPE.fullmatch(stored) or (request.kind == "time" and stored.startswith(("TIMESTAMP", "DATE"))):
        return select(column)
    # Columns of plain numbers are parsed here, for speed. Any other goes to Python as text, to be parsed or refused.
    if request.kind in ("label", "time") and all_rows(f"TRY_CAST({column} AS BIGINT)::VARCHAR = {column}::VARCHAR"):
        return select(f"{column}::BIGINT")
    if request.kind == "label":
        return _fetch_labels(connection, f"{column}::VARCHAR")
    if request.kind == "number" and all_rows(f"TRY_CAST({column} AS DOUBLE) IS NOT NULL"):
        return select(f"{column}::DOUBLE")
    return select(f"{column}::VARCHAR")


def _fetch_labels(connection: "DuckDBPyConnection", text: str) -> Categorical:
    """Return a column of labels, with a Python string for each distinct one and not for each row.

    They are sorted, or a message that gives an example would give another from run to run.
    """
    query = f"SELECT DISTINCT {text} AS x FROM chosen WHERE x <> '' ORDER BY x"
    connection.execute(f"CREATE OR REPLACE TEMP TABLE labels AS {query}")
    distinct = np.asarray(connection.execute("SELECT x FROM labels").fetchnumpy()["x"], dtype=object)

    def hashes(of: str, table: str, salt: int) -> Array:
        salted = f"{of} || '{salt}'" if salt else of
        return np.asarray(connection.execute(f"SELECT hash({salted}) AS x FROM {table}").fetchnumpy()["x"])

    # Looking up hashes is quicker than a join. They must tell all the labels apart, and from a blank and a null.
    for salt in count():
        blanks = hashes("x", "(VALUES (''), (NULL::VARCHAR)) AS blanks(x)", salt)
        if (index := pd.Index(np.append(hashes("x", "labels", salt), blanks))).is_unique:
            break
    codes = elementwise(lambda run: index.get_indexer(pd.Index(run)).astype(np.int32), hashes(text, "chosen", salt))
    codes[codes >= len(distinct)] = -1
    return Categorical(codes, distinct)
