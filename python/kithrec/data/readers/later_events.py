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
from kithrec.data.readers.columns import AbsentColumnError, ColumnRequest, position_of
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
    if is_paths(given):
        if not (files := expanded(given)):
            raise empty_input_error(files)
        optional = {"time", "kind", "basket", "event_id"} - options.keys()
        schema, tables = _with_present_columns(schema, optional, partial(read_tables, files, dialect=dialect), known[0])
        source = files[0].source
    else:
        source = "The table"
        given = as_frame(given, source)
        names = column_names(given, source)
        schema = _for_columns(schema, names)
        schema, tables = _with_present_columns(
            schema,
            {"kind", "basket", "event_id"} - options.keys(),
            lambda wanted: [read_frame(given, wanted, source)] if names else [],
            known[0],
        )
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
        if role not in optional:
            raise
        absent = getattr(schema, role)
        column = role if role in error.names and absent != role else None
        changes: dict[str, Any] = {role: column} | ({"value": column} if role == "kind" and shares_column else {})
        if role == "time" and not (column or schema.where):
            changes["date_format"] = None
        schema, tables = _with_present_columns(replace(schema, **changes), optional, read, users)
        if any(_has_column(table.unused, absent) for table in tables):  # Only some of the files lack it.
            raise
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


def _has_column(names: list[str], column: object) -> bool:
    return str(column).casefold() in map(str.casefold, names)


def _for_columns(schema: EventSchema, names: list[Any]) -> EventSchema:
    """Return the schema without the conditions, and the time, whose columns are not among `names`.

    A program may have chosen its events already. It need not say when they happened, unless that decides how they
    merge.
    """
    present = [request.role for request in schema.wanted() if _is_among(request, names)]
    if schema.time not in (None, "time") and "time" not in present and "time" in names:
        return _for_columns(replace(schema, time="time"), names)  # As `to_frame` names it.
    kept = [condition for role, condition in schema.conditions.items() if role in present]
    time = schema.time if "time" in present or schema.aggregate == "last" else None
    if time is None and schema.time is not None and names:
        has_other_columns = len(names) > len(present) + 2 + len(
            {str(one) for one in (schema.value, schema.kind, schema.basket, schema.event_id) if one is not None}
        )
        tell = warn if has_other_columns else note
        tell(f"The table has no column {quoted(schema.time)}, so its events count as the latest.")
    return replace(schema, where=kept, time=time, date_format=schema.date_format if kept or time is not None else None)


def _is_among(request: ColumnRequest, names: list[Any]) -> bool:
    if not (request.is_condition or request.role == "time"):
        return False
    try:
        position_of("", names, request)
    except InputError:
        return False
    return True
