"""Reading columns of one CSV, Parquet, JSON or Excel file through DuckDB."""

import json
import re
import shutil
import zlib
from collections.abc import Callable
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from kithrec._util.arrays import Array, Mask
from kithrec._util.duckdb_connection import is_interrupt, pattern_for
from kithrec._util.messages import printable
from kithrec._util.threads import elementwise
from kithrec.data.ids import as_text
from kithrec.data.readers import delimited
from kithrec.data.readers.columns import ColumnRequest
from kithrec.data.readers.delimited import FileReading, Sniffed, Sniffer
from kithrec.data.readers.dialect import suffix_of
from kithrec.data.readers.fields import Selection
from kithrec.data.readers.plain_text import PlainText, is_gzip, opened, transcoded
from kithrec.data.readers.scans import LIST_FAULT, Scan
from kithrec.data.readers.shape_checks import SAMPLE_COLUMNS, SAMPLE_ROWS, check_shape, may_have_other_shape
from kithrec.data.readers.sheets import sheet_as_csv
from kithrec.data.readers.table import Categorical, Table, table_of
from kithrec.errors import InputError, KithrecError, TooLargeError

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_PIECE_ROWS = 500_000
_NOT_TABLES = {".numbers", ".zip", ".bz2", ".xz", ".tar", ".npz", ".pkl", ".kith"}
_NUMBER_TYPE = re.compile("U?(TINYINT|SMALLINT|INTEGER|BIGINT)|FLOAT|DOUBLE")
_FEATURE_TYPE = re.compile(rf"{_NUMBER_TYPE.pattern}|BOOLEAN|(?!MAP).*\[\d*\]")  # Any other comes as text.


def read_file(file: Path, reading: FileReading, take: Callable[[Table], None] | None = None) -> Table | None:
    """Return the wanted columns of a file, or None if it has nothing in it.

    With `take`, that is only the last piece of a long file, and the earlier ones go to `take`.
    """
    import duckdb

    source = reading.source
    dialect = reading.dialect
    kind = dialect.format_of(file)
    if dialect.format is None and suffix_of(file) in _NOT_TABLES:
        raise InputError(f"{source} is a {suffix_of(file)} file. Unpack it or save it as CSV, Parquet or JSON Lines.")
    if dialect.sheet is not None and kind != "excel":
        raise InputError(f"{source} is read as {kind}, and has no sheets. Leave out {dialect.option('sheet')}.")
    selection = None
    try:
        scan, sniffed = _open(file, kind, reading) if file.stat().st_size else (None, None)
        if scan is None or (selection := _select(scan, reading)) is None:
            return None
        _load(scan, sniffed, selection, reading)
        return _fetch_table(selection, sniffed is None or sniffed.settings["header"], reading, take)
    except KithrecError:
        raise
    except duckdb.OutOfMemoryException:
        raise TooLargeError(f"{source} does not fit in memory. Read a part of it.") from None
    except (duckdb.Error, OSError, EOFError, zlib.error, UnicodeError) as error:
        if is_interrupt(error):
            raise KeyboardInterrupt from None
        if (fault := LIST_FAULT.search(str(error))) and selection:
            raise selection.list_error(source, reading.wanted, list(selection.steps)[int(fault[1])]) from None
        if "maximum_object_size" in str(error):
            raise InputError(f"{source} has a record of over 16 MB. Save it with one event a line.") from None
        cause = printable(str(error).partition("\n")[0][:200]).rstrip(". ")
        cause = re.sub(r"at byte \d+ in line", "near line", cause)  # DuckDB may count a line of JSON too many.
        general = InputError(
            f"Cannot read {source} as {kind}: {cause}. Check that it is whole.{delimited.other_formats(dialect)}"
        )
        raise (delimited.explain(str(error), source, dialect) if kind == "csv" else None) or general from None


def _open(file: Path, kind: str, reading: FileReading) -> tuple[Scan | None, Sniffed | None]:
    connection, source, wanted, dialect, scratch, partition, _ = reading
    if kind == "parquet":
        if is_gzip(file):
            with opened(file) as packed, (file := scratch / "unpacked").open("wb") as copy:
                shutil.copyfileobj(packed, copy)
        return Scan(connection, "read_parquet", {"file": pattern_for(file, scratch)}), None
    if kind == "excel":
        file = sheet_as_csv(file, source, dialect, scratch / "sheet")
        dialect = replace(dialect, separator=",", quote='"', format="excel")
    elif dialect.encoding is not None:
        file = transcoded(file, source, dialect, scratch / "utf-8")
    if (text := PlainText.of(file, kind == "json", dialect.quote, scratch)) is None:
        return None, None
    if kind == "json":
        return Scan(connection, "read_json_objects", text.arguments(scratch) | {"format": "auto"}), None
    # The name of a folder says nothing of whether its files have a header.
    own = [w for w in wanted if str(w.column).casefold() not in map(str.casefold, partition)] or wanted
    sniffed = Sniffer(*reading._replace(wanted=own, dialect=dialect)).sniff(text)
    scan = Scan(connection, "read_csv", sniffed.arguments())
    scan.names = sniffed.names
    scan.may_hold_json = any(re.search(r'\{\s*\\?"', line) for line in text.head)
    return scan, sniffed


def _select(scan: Scan, reading: FileReading) -> Selection | None:
    """Choose the columns and fields. JSON with no records gives None."""
    source = reading.source
    wanted = reading.wanted
    fields = scan.fields(wanted, reading.partition)
    if not scan.names:
        if scan.run(f"{scan.columns([0])} LIMIT 1").fetchall():
            raise InputError(f"{source} holds no JSON records. Give an object for each row, with a key a field.")
        return None
    if not all(w.column is not None and fields.lacks(w.column) for w in wanted[:2]):  # Or it is another table.
        fields.assume(name for name in reading.known_keys if scan.is_json or "." in name)
    selection = fields.select(source)
    if selection.is_by_place and may_have_other_shape(wanted, width := len(scan.names)):
        sample = scan.columns(range(min(width, SAMPLE_COLUMNS)))
        check_shape(source, scan.run(f"SELECT COLUMNS(*)::VARCHAR FROM ({sample}) LIMIT {SAMPLE_ROWS}").df())
    return selection


def _load(scan: Scan, sniffed: Sniffed | None, selection: Selection, reading: FileReading) -> None:
    """Read the file into the table `chosen`."""
    wanted = reading.wanted
    nodes = {route: f"n{number}" for number, route in enumerate(selection.steps)}
    routes = [selection.routes[j] for j in selection.positions]
    selected = [f"{nodes[route]} AS wanted{place}" for place, route in enumerate(routes)]
    for j in selection.others:
        column, *keys = route = selection.routes[j]
        is_typed = not keys and column < len(scan.types) and _FEATURE_TYPE.fullmatch(scan.types[column])
        selected.append(f"{nodes[route] if keys else f'c{column}'}{'' if is_typed else '::VARCHAR'} AS other{j}")
    selected += ["source_row"] * ("each" in selection.steps.values())
    selected += [f"{nodes[selection.needed]} IS NULL AS has_no_item"] if selection.needed else []
    every = [f"#{j + 1}" for j in range(len(scan.types))]
    more = ""
    if sniffed is not None and sniffed.text.has_quote:
        spanning = ", ".join(f"CASE WHEN contains({column}, chr(10)) THEN {column} END" for column in every)
        more = f", coalesce({spanning}) AS spanning"
        selected.append("spanning")
    elif scan.is_json and wanted[0].with_others:
        more = ", json_structure(record)::VARCHAR AS shape"
        selected.append("shape")
    # A spreadsheet saves a blank row as separators alone. In a single column of texts, it is an empty document.
    filled = " OR ".join(f"{column} IS NOT NULL" for column in every) if sniffed and len(every) > 1 else "true"
    ids = [route for w, route in zip(wanted, routes, strict=True) if w.kind == "label" and not w.is_condition]
    id_keys = [route[-1] if len(route) > 1 else scan.names[route[0]] for route in ids if route[0] < len(scan.names)]
    limit = f" LIMIT {preview.rows}" if (preview := wanted[0].preview) else ""
    query = scan.query(selection, id_keys, more, filled)
    scan.run(f"CREATE OR REPLACE TEMP TABLE chosen AS SELECT {', '.join(selected)} FROM ({query}){limit}")
    if sniffed is not None and more:
        cells = scan.run(f"SELECT spanning FROM chosen WHERE spanning NOT NULL LIMIT {SAMPLE_ROWS}").fetchall()
        delimited.warn_of_swallowed_rows([cell for (cell,) in cells], sniffed, reading.source, reading.dialect)


def _fetch_table(
    selection: Selection, header: bool, reading: FileReading, take: Callable[[Table], None] | None
) -> Table:
    connection, source, wanted, *_ = reading
    stored = {name: kind for name, kind, *_ in connection.execute("DESCRIBE chosen").fetchall()}

    def number(query: str) -> int:
        return int(connection.execute(query).fetchall()[0][0])

    def fetched(rows: Array | None) -> Table:
        itemless = number("DELETE FROM chosen WHERE has_no_item") if selection.needed else 0
        if "source_row" in stored:
            rows = np.asarray(connection.execute("SELECT source_row AS x FROM chosen").fetchnumpy()["x"])
        columns = [_fetch(connection, f"wanted{j}", stored[f"wanted{j}"], request) for j, request in enumerate(wanted)]
        others = {j: connection.execute(f"SELECT other{j} AS x FROM chosen").df()["x"] for j in selection.others}
        table = table_of(source, selection.names, header, wanted, selection.positions, columns, others)
        absent = _absent_keys(_fetch_labels(connection, "shape"), selection) if "shape" in stored else {}
        return replace(table, row_numbers=rows, itemless=itemless, absent=absent)

    if take is None or (n_rows := number("SELECT count(*) FROM chosen")) <= _PIECE_ROWS:
        return fetched(None)
    connection.execute("ALTER TABLE chosen RENAME TO whole")
    for start in range(0, n_rows, _PIECE_ROWS):
        stop = min(start + _PIECE_ROWS, n_rows)
        connection.execute(
            f"CREATE OR REPLACE TEMP TABLE chosen AS FROM whole WHERE rowid BETWEEN {start} AND {stop - 1}"
        )
        piece = fetched(np.arange(start, stop))
        if stop < n_rows:
            take(piece)
    connection.execute("DROP TABLE whole")
    return piece


def _absent_keys(shapes: Categorical, selection: Selection) -> dict[str, Mask]:
    """Mark the records that lack a key which others have, which is not the same as a null."""

    def lacks(shape: Any, key: str, *below: str) -> bool:
        return isinstance(shape, dict) and (key not in shape or (bool(below) and lacks(shape[key], *below)))

    records = list(map(json.loads, shapes.distinct))
    routes = {as_text(selection.names[j]): selection.routes[j] for j in selection.others}
    marks = {name: [lacks(one, selection.names[j], *keys) for one in records] for name, (j, *keys) in routes.items()}
    return {name: shapes.rows_with(np.array(some)) for name, some in marks.items() if any(some) and not all(some)}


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
