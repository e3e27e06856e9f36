"""Reading columns of one CSV, Parquet, JSON or Excel file through DuckDB."""

import json
import re
import shutil
import zlib
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from kithrec._util.arrays import Array, Mask
from kithrec._util.duckdb_connection import is_interrupt, pattern_for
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
from kithrec.data.readers.table import Categorical, Table
from kithrec.errors import InputError, KithrecError, TooLargeError

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_PIECE_ROWS = 500_000
_NOT_TABLES = {".numbers", ".zip", ".bz2", ".xz", ".zst", ".tar", ".avro", ".orc", ".xml", ".npz", ".pkl", ".kith"}
_JSON_CELL = re.compile(r'[{[]\s*\\?"|"\[\d+, ?\d')
_NUMBER_TYPE = re.compile("U?(TINYINT|SMALLINT|INTEGER|BIGINT)|FLOAT|DOUBLE")
_FEATURE_TYPE = re.compile(rf"{_NUMBER_TYPE.pattern}|BOOLEAN|(?!MAP).*\[\d*\]")  # Any other comes as text.


def read_file(file: Path, reading: FileReading) -> Table | None:
    """Return the wanted columns of a file, or None if it has nothing in it."""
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
        return _fetch_table(selection, sniffed is None or sniffed.settings["header"], reading)
    except KithrecError:
        raise
    except duckdb.OutOfMemoryException:
        raise TooLargeError(f"{source} does not fit in memory. Read a part of it.") from None
    except (duckdb.Error, OSError, EOFError, zlib.error, UnicodeError) as error:
        if is_interrupt(error):
            raise KeyboardInterrupt from None
        if (fault := LIST_FAULT.search(str(error))) and selection:
            raise selection.list_error(list(selection.steps)[int(fault[1])]) from None
        raise delimited.explain(str(error), kind, source, dialect) from None


def _open(file: Path, kind: str, reading: FileReading) -> tuple[Scan | None, Sniffed | None]:
    connection, source, wanted, dialect, scratch, *_ = reading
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
    own = [w for w in wanted if str(w.column).casefold() not in map(str.casefold, reading.partition)] or wanted
    sniffed = Sniffer(*reading._replace(wanted=own, dialect=dialect)).sniff(text)
    scan = Scan(connection, "read_csv", sniffed.arguments())
    scan.names = sniffed.names
    scan.may_hold_json = any(map(_JSON_CELL.search, text.head))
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
    """Read the file into the table `whole`."""
    wanted = reading.wanted
    routes = selection.chosen
    every = [f"#{j + 1}" for j in range(len(scan.types))]
    more = {}
    if sniffed is not None and sniffed.text.has_quote:
        more["spanning"] = f"coalesce({', '.join(f'CASE WHEN contains({x}, chr(10)) THEN {x} END' for x in every)})"
    elif scan.is_json and wanted[0].with_others:
        more["shape"] = "json_structure(record)::VARCHAR"
    # A spreadsheet saves a blank row as separators alone. In a single column of texts, it is an empty document.
    filled = " OR ".join(f"{column} IS NOT NULL" for column in every) if sniffed and len(every) > 1 else "true"
    limit = f" LIMIT {preview.rows}" if (preview := wanted[0].preview) else ""

    def load(id_keys: list[str]) -> None:
        query, cells = scan.query(selection.steps, id_keys, "".join(f", {x} AS {n}" for n, x in more.items()), filled)
        selected = [*more, *(f"{cells[route]} AS wanted{place}" for place, route in enumerate(routes))]
        for j in selection.others:
            column, *keys = route = selection.routes[j]
            is_typed = not keys and column < len(scan.types) and _FEATURE_TYPE.fullmatch(scan.types[column])
            selected.append(f"{cells[route] if keys else f'c{column}'}{'' if is_typed else '::VARCHAR'} AS other{j}")
        selected += ["source_row"] * ("each" in selection.steps.values())
        selected += [f"{cells[selection.needed]} IS NULL AS has_no_item"] if selection.needed else []
        scan.run(f"CREATE OR REPLACE TEMP TABLE whole AS SELECT {', '.join(selected)} FROM ({query}){limit}")

    ids = {j: route for j, route in enumerate(routes) if wanted[j].kind == "label" and not wanted[j].is_condition}
    keys = [(scan.names[column], *below)[-1] for column, *below in ids.values() if column < len(scan.names)]
    # Keeping the text of decimals takes as long as the parsing, so flat JSON is first read on the chance of none.
    is_flat = scan.is_json and keys and "each" not in selection.steps.values()
    load([] if is_flat else keys)
    decimals = ", ".join(f"CASE WHEN contains(wanted{j}, '.') THEN TRY_CAST(wanted{j} AS DOUBLE) END" for j in ids)
    if is_flat and scan.run(f"SELECT 1 FROM whole WHERE coalesce({decimals}) NOT NULL LIMIT 1").fetchall():
        load(keys)
    if sniffed is not None and more:
        cells = scan.run(f"SELECT spanning FROM whole WHERE spanning NOT NULL LIMIT {SAMPLE_ROWS}").fetchall()
        delimited.warn_of_swallowed_rows([cell for (cell,) in cells], sniffed, reading.source, reading.dialect)


def _fetch_table(selection: Selection, header: bool, reading: FileReading) -> Table:
    """Return the table `whole`, or its last piece if the others have a taker. The view `chosen` shows each in turn."""
    connection, _, wanted, *_, take = reading
    stored = {name: kind for name, kind, *_ in connection.execute("DESCRIBE whole").fetchall()}
    ((n_rows,),) = connection.execute("SELECT count(*) FROM whole").fetchall()
    itemless = connection.execute("DELETE FROM whole WHERE has_no_item").fetchall()[0][0] if selection.needed else 0

    def fetched(condition: str, itemless: int) -> Table:
        number = "source_row" if "source_row" in stored else "rowid"
        connection.execute(f"CREATE OR REPLACE TEMP VIEW chosen AS SELECT *, {number} AS number FROM whole {condition}")
        rows = _selected(connection, "number").to_numpy() if condition or "source_row" in stored else None
        columns = [_fetch(connection, f"wanted{j}", stored[f"wanted{j}"], request) for j, request in enumerate(wanted)]
        others = {j: _selected(connection, f"other{j}") for j in selection.others}
        table = selection.table(header, columns, others)
        absent = _absent_keys(_fetch_labels(connection, "shape"), selection) if "shape" in stored else {}
        return replace(table, row_numbers=rows, itemless=itemless, absent=absent)

    start = 0
    while take is not None and start + _PIECE_ROWS < n_rows:
        take(fetched(f"WHERE rowid BETWEEN {start} AND {start + _PIECE_ROWS - 1}", 0))
        start += _PIECE_ROWS
    return fetched(f"WHERE rowid >= {start}" if start else "", itemless)


def _absent_keys(shapes: Categorical, selection: Selection) -> dict[str, Mask]:
    """Mark the records that lack a key which others have, which is not the same as a null."""

    def lacks(shape: Any, key: str, *below: str) -> bool:
        return isinstance(shape, dict) and (key not in shape or (bool(below) and lacks(shape[key], *below)))

    records = list(map(json.loads, shapes.distinct))
    routes = {as_text(selection.names[j]): selection.routes[j] for j in selection.others}
    marks = {name: [lacks(one, selection.names[j], *keys) for one in records] for name, (j, *keys) in routes.items()}
    return {name: shapes.rows_with(np.array(some)) for name, some in marks.items() if any(some) and not all(some)}


def _selected(connection: "DuckDBPyConnection", expression: str) -> "pd.Series[Any]":
    return connection.execute(f"SELECT {expression} AS x FROM chosen").df()["x"]


def _fetch(
    connection: "DuckDBPyConnection", column: str, stored: str, request: ColumnRequest
) -> "Categorical | pd.Series[Any]":
    select = partial(_selected, connection)

    def all_rows(condition: str) -> bool:
        return not connection.execute(f"SELECT 1 FROM chosen WHERE ({condition}) IS NOT TRUE LIMIT 1").fetchall()

    if _NUMBER_TYPE.fullmatch(stored) or (request.kind == "time" and stored.startswith(("TIMESTAMP", "DATE"))):
        return select(column)
    if request.kind == "label" and stored.startswith("DECIMAL"):  # A warehouse pads whole numbers with zeros.
        column = rf"regexp_replace({column}::VARCHAR, '\.0+$', '')"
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
