"""Reading the files of one table, each as the first was read."""

import hashlib
import re
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from kithrec._util.arrays import Mask
from kithrec._util.duckdb_connection import connect
from kithrec._util.messages import collected_warnings, counted, listed, note, warn
from kithrec._util.paths import PathLike, shown
from kithrec._util.remote import Place, fetched
from kithrec._util.scratch import scratch_folder
from kithrec.data.readers.columns import AbsentColumnError, ColumnRequest, Layout, Preview
from kithrec.data.readers.delimited import FileReading
from kithrec.data.readers.dialect import Dialect
from kithrec.data.readers.listing import DataFile, expanded
from kithrec.data.readers.single_file import read_file
from kithrec.data.readers.table import Categorical, Table, report_itemless
from kithrec.errors import InputError


def empty_input_error(files: Sequence[DataFile]) -> InputError:
    return InputError(f"{files[0].source if files else 'The list of files'} is empty. It needs rows of data.")


def read_files(paths: PathLike | Sequence[PathLike], wanted: list[ColumnRequest], dialect: Dialect) -> list[Table]:
    """Return a table for each file that has rows, and refuse if none has."""
    if not (tables := read_tables(files := expanded(paths), wanted, dialect)):
        raise empty_input_error(files)
    are_json = all(dialect.format_of(Path(file.place.name)) == "json" for file in files)
    keys = dict.fromkeys(name for table in tables for name in table.others if are_json or "." in name)
    for table in tables:  # A key may be in only some of the files.
        for key in [key for key in keys if key not in table.others]:
            table.others[key] = pd.Series([None] * table.n_rows)
            table.absent[key] = np.ones(table.n_rows, bool)
    return tables


def read_tables(
    files: Sequence[DataFile],
    wanted: list[ColumnRequest],
    dialect: Dialect,
    first: tuple[str, Layout] | None = None,
    take: Callable[[Table], None] | None = None,
) -> list[Table]:
    """Read the files that have rows, like the `first` that was read before them.

    With `take`, the tables go to it in place of the list, and a long file comes in pieces.
    """
    tables: list[Table] = []
    blank = []
    known_keys: list[str] = []
    itemless: Counter[str] = Counter()

    def keep(table: Table) -> None:
        itemless[table.names[wanted[:2][-1].role]] += table.itemless
        if table.n_rows:
            (take or tables.append)(_without_repeated_headers(table, dialect))

    with connect() as connection, scratch_folder() as scratch:
        for file in files:
            if first is not None and first[1].header:  # By name, in case the columns come in another order.
                wanted = [request._replace(column=first[1].names[request.role]) for request in wanted]
                known_keys = list(first[1].names.values())
            reading = FileReading(
                connection, file.source, wanted, dialect, scratch, file.partition, known_keys, take and keep
            )
            with fetched(file.place) as local:
                table = _read_part(local, reading, file.siblings)
                if table is not None and take is None and {"user", "item"} <= table.names.keys():
                    table = replace(table, digest=_digest(local, table, reading))
            if table is None:
                blank.append(file.source)
                continue
            if table.n_rows:
                first = first or (table.source, table.layout)
            if table.n_rows and first and table.layout.header != first[1].header:
                with_header, without = (table.source, first[0])[:: 1 if table.layout.header else -1]
                raise InputError(
                    f"{with_header} seems to have a header, and {without} none. "
                    f"Make them alike, or pass {dialect.option('header', False)}."
                )
            keep(table)
    if blank and first is not None:
        warn(f"There is nothing in {listed(blank, 3)}. Check that the export finished.")
    for name, count in itemless.items():
        report_itemless(count, name, wanted)
    return tables


def _read_part(file: Path, reading: FileReading, siblings: Sequence[Place]) -> Table | None:
    """Read one file of a table. A key that only its siblings have joins `known_keys`, and has nothing in it here."""
    dialect = reading.dialect
    try:
        return (
            _read_like_training_file(file, reading, dialect.training) if dialect.training else read_file(file, reading)
        )
    except AbsentColumnError as error:
        request = next(request for request in reading.wanted if request.role == error.role)
        name = str(request.column)
        may_be_key = dialect.format_of(file) == "json" or (dialect.format_of(file) == "parquet" and "." in name)
        if not may_be_key or name in reading.known_keys or len(siblings) < 2:
            raise
        look = request._replace(kind="text", with_others=False, preview=Preview(1, re.compile("")))
        for sibling in siblings:
            with fetched(sibling) as local, suppress(AbsentColumnError):
                if read_file(local, reading._replace(wanted=[look], source=shown(sibling), partition={})) is not None:
                    break
        else:
            raise
    reading.known_keys.append(name)
    return _read_part(file, reading, siblings)


def _digest(file: Path, table: Table, reading: FileReading) -> str:
    with file.open("rb") as stream:
        digest = hashlib.file_digest(stream, "sha256")
    places = table.layout.positions
    read = places["user"], places["item"], places.get("value"), table.n_rows, reading.dialect.sheet
    folders = [reading.partition[name] for name in table.names.values() if name in reading.partition]
    digest.update(repr((*read, *folders)).encode())  # Two days' parts may have the same bytes.
    return digest.hexdigest()[:20]


def _read_like_training_file(file: Path, reading: FileReading, training: Dialect) -> Table | None:
    """Read by the training file's options under those given now, and failing that, by fewer of them.

    UTF-8 comes first, because most other encodings would read it without an error, as other letters.
    """
    dialect = reading.dialect
    trained = training.stated() | {"header": None}
    options = product((trained, trained | {"skip_rows": None}, {}), (None, training.encoding))
    failures: dict[str | None, InputError] = {}
    for way in dict.fromkeys(replace(dialect, **kept | {"encoding": one} | dialect.stated()) for kept, one in options):
        try:
            with collected_warnings() as warnings:
                table = read_file(file, attempt := reading._replace(dialect=way))
                if way.skip_rows != dialect.skip_rows and not _had_title(table, file, attempt):
                    continue
        except InputError as error:
            failures.setdefault(way.encoding, error)
            continue
        for message in warnings:
            warn(message)
        return table
    raise failures.get(training.encoding) or next(iter(failures.values()))


def _had_title(table: Table | None, file: Path, reading: FileReading) -> bool:
    """Whether the rows that were skipped, as in the training file, were not rows of data."""
    if table is None or (layout := reading.wanted[0].training) is None:
        return table is not None
    if layout.header:
        return all(table.names[role] == layout.names[role] for role in ("user", "item"))
    try:
        with collected_warnings() as warnings:
            whole = read_file(file, reading._replace(dialect=replace(reading.dialect, skip_rows=None)))
    except InputError:
        return True
    if warnings or whole is None or whole.layout.header:
        return True
    return all(label.distinct.dtype == object for label in whole.labels.values())


def _as_header_cell(cell: object) -> str:
    """Return a cell as a header would have it, without the byte-order mark and quotes that joining files leaves."""
    return str(cell).strip('\ufeff" ')


def _rows_among(column: Categorical, names: set[str]) -> Mask:
    return column.rows_with(np.array([_as_header_cell(cell) in names for cell in column.distinct], bool))


def _without_repeated_headers(table: Table, dialect: Dialect) -> Table:
    """Drop the headers of files that were joined end to end. Their cells are found in no row of data."""
    columns = table.labels
    if not table.layout.header or not columns or any(column.distinct.dtype != object for column in columns.values()):
        return table
    header = {*table.names.values(), *table.unused}
    found = [_rows_among(column, header) for column in columns.values()]
    if not (repeats := found[0]).any() or any((column != repeats).any() for column in found):
        return table
    rows = table.select(repeats)
    values = {role: column.distinct for role, column in rows.labels.items()} | rows.plain
    names = table.names | {f"other {name}": name for name in rows.others}
    values |= {f"other {name}": column for name, column in rows.others.items()}
    cells = {role: set(map(_as_header_cell, column)) for role, column in values.items()}
    if len(cells) < 2 or not all(cell <= header for cell in cells.values()) or repeats.all():
        return table
    if any(column != {names[role]} for role, column in cells.items()):
        remedy = f"Give the parts as separate files. If the first row is data, pass {dialect.option('header', False)}."
        raise table.refuse(next(iter(columns)), repeats, "its header again, in another order,", remedy)
    note(f"Left out {counted(rows.n_rows, 'row')} of {table.source} that only repeat the header.")
    return table.select(~repeats)
