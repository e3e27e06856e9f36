"""Events that come after a model's training, read as its training data was."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from kithrec._util.messages import mid_sentence, note, quoted, warn
from kithrec._util.paths import is_paths
from kithrec.data.dataset import Dataset
from kithrec.data.ids import Ids
from kithrec.data.kinds import MOST_KINDS, kind_key
from kithrec.data.readers.assembly import assemble, new_files
from kithrec.data.readers.columns import AbsentColumnError, ColumnRequest
from kithrec.data.readers.event_tables import read_events
from kithrec.data.readers.files import empty_input_error, read_tables
from kithrec.data.readers.frames import as_frame, column_names, read_frame
from kithrec.data.readers.friends import FriendsSource
from kithrec.data.readers.listing import expanded
from kithrec.data.readers.orders import Reader
from kithrec.data.readers.schema import EventSchema, options_for_update
from kithrec.data.readers.table import Table
from kithrec.errors import InputError, KithrecError


def read_later_events(
    given: Any,
    reading: Mapping[str, Any],
    options: Mapping[str, Any],
    known: tuple[Ids, Ids],
    given_before: Collection[str] = (),
    accounts: Mapping[str, str] | None = None,
) -> Dataset | None:
    """Read files or a table, or return None for no new rows.

    `reading`, `known` and the digests of the files `given_before` are the model's; `options` win.
    """
    schema, dialect = options_for_update(reading, options)
    optional = {"time", "kind", "basket", "event_id"} - options.keys()
    if is_paths(given):
        if not (files := expanded(given)):
            raise empty_input_error(files)
        source = files[0].source
        read: Reader = partial(read_tables, files, dialect=dialect)
    else:
        source = "The table"
        names = column_names(frame := as_frame(given, source), source)
        read = lambda wanted: [read_frame(frame, wanted, source)] if names else []  # noqa: E731
        optional |= {"where"}  # A program may have chosen its events already.
        if schema.aggregate == "last" and "time" not in names:  # Its times decide how they merge.
            optional -= {"time"}
    schema, tables = _with_present_columns(schema, optional, read, known[0])
    if not tables or not tables[0].n_rows:
        note(f"{source} has no rows, so there are no new events.")
        return None
    tables = list(new_files(tables, schema, given_before).values())
    return assemble(tables, schema, dialect, FriendsSource(), known, accounts) if tables else None


def _with_present_columns(
    schema: EventSchema, optional: set[str], read: Reader, users: Ids
) -> tuple[EventSchema, list[Table]]:
    """Return the tables and the schema that fits them: `optional` roles may be absent, or named as by `to_frame`."""
    try:
        return read_events(read, schema, users)
    except AbsentColumnError as error:
        shares_column = schema.kind is not None and schema.value == schema.kind
        role = "kind" if error.role == "value" and shares_column else error.role
        role = "where" if role in schema.conditions else role
        if role not in optional:
            raise
        absent = getattr(schema, role)
        column = role if role in error.names and absent != role else None
        changes: dict[str, Any] = {role: column} | ({"value": column} if role == "kind" and shares_column else {})
        if role == "where":
            changes[role] = [test for name, test in schema.conditions.items() if name != error.role]
        if changes.get("time", schema.time) is None and not changes.get("where", schema.where):
            changes["date_format"] = None
        schema, tables = _with_present_columns(replace(schema, **changes), optional, read, users)
        if any(str(absent).casefold() in map(str.casefold, table.unused) for table in tables):
            raise  # Only some of the files lack it.
    if tables and column is None and role == "kind":
        _refuse_renamed_kinds(schema, tables[0], read)
    if tables and column is None and role in ("time", "kind"):
        tell = warn if tables[0].unused and role == "time" else note
        outcome = "all are target events" if role == "kind" else "its events count as the latest"
        tell(f"There is no column {quoted(absent)} in {mid_sentence(tables[0].source)}, so {outcome}.")
    return schema, tables


def _refuse_renamed_kinds(schema: EventSchema, table: Table, read: Reader) -> None:
    """Refuse a table whose kinds are in a column of another name, since its views would be taken for purchases."""
    assert schema.kinds is not None
    keys = set(map(kind_key, schema.kinds.others + schema.kinds.undos))
    for name in table.unused if keys else ():
        try:
            words = read([*schema.wanted(), ColumnRequest("kind", "kind", name, "label")])[0].labels["kind"].distinct
            found = keys.intersection(map(kind_key, words)) if len(words) <= MOST_KINDS else set()
        except KithrecError:  # It holds lists, or the like.
            continue
        if found:
            raise InputError(
                f"{table.source} lacks the model's column of kinds, but has {quoted(min(found))} in column "
                f'{quoted(name)}. If those are the kinds, name the column "kind"; otherwise remove it.'
            )
