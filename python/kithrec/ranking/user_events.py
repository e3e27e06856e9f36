"""The events that a caller gives as a `session`: one user's, or a table of many users'."""

import os
from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from kithrec._util.arrays import Array
from kithrec._util.messages import listed, option
from kithrec._util.paths import PathLike, shown
from kithrec.data.event_log import EventLog
from kithrec.data.ids import Ids, as_id_array, as_texts
from kithrec.data.interactions import Interactions
from kithrec.data.kinds import CLICK, is_idle_click, kind_word
from kithrec.data.readers.columns import ColumnRequest, Layout
from kithrec.data.readers.dialect import Dialect
from kithrec.data.readers.files import read_tables
from kithrec.data.readers.frames import column_names, read_frame
from kithrec.data.readers.listing import expanded
from kithrec.data.readers.parsing import map_values, parse_ids, parse_times, parse_values
from kithrec.data.readers.schema import EventSchema
from kithrec.data.readers.table import Categorical, Table
from kithrec.errors import InputError, InputTypeError
from kithrec.ranking.fitted import Fitted
from kithrec.ranking.user_items import columns_named, numbered_ids, warn_of_unknown

_TAKES = 'takes a list of items, oldest first, or a table with the column "item", and "user" for several users'


class UserEvents(NamedTuple):
    """A row of events for each user, in the order in which they happened, over a model's items."""

    users: Ids | None  # None where there is one row, which is of whoever is asked for.
    log: EventLog

    @classmethod
    def read(cls, given: Any, state: Fitted) -> "UserEvents":
        """Read whatever ``session=`` takes. Items that the model does not know are left out, with a warning."""
        if isinstance(given, UserEvents):
            return given
        frame, source = _as_frame(given, state.reading)
        table = read_frame(frame, _wanted_columns(column_names(frame, source), state.reading), source)
        items = parse_ids(table, "item")
        columns = state.items.find(items.distinct)
        warn_of_unknown(items.distinct[columns < 0], "item")
        users = None
        owners = np.zeros(table.n_rows, np.int32)
        if "user" in table.labels:
            users, owners = numbered_ids([parse_ids(table, "user")])
        schema = state.schema
        kinds = _kinds(table, schema)
        values = _values(table, schema)
        is_click = np.array([is_idle_click(word, schema.kinds) for word in kinds.distinct])
        if (click_value := (schema.value_map or {}).get(CLICK)) is not None:  # The training data had it, as a type.
            values[is_click[kinds.codes]] = click_value
            kinds.distinct[is_click] = ""
            is_click[:] = False
        kept = (columns[items.codes] >= 0) & ~is_click[kinds.codes]
        times = _times(table, state.reading)[kept] if "time" in table.plain and table.n_rows else None
        is_event = (values[kept] != 0) | (schema.value_map is None)  # A type with the value 0 is no interaction.
        words = kinds.distinct[kinds.codes[kept]] if schema.kinds or "kind" in table.labels else None
        events = schema.events(owners[kept], columns[items.codes[kept]], values[kept], times, is_event, words)
        return cls(users, EventLog.of(events, 1 if users is None else len(users)))

    def rows_of(self, user_ids: Array | None, count: int) -> EventLog:
        """Return the events of `count` users. One who is not in the table has none."""
        if self.users is None or user_ids is None:
            return self.log.take(np.full(count, 0 if self.users is None else -1))
        return self.log.take(self.users.find(user_ids))

    def for_users(self, user_ids: Array) -> "UserEvents":
        """Return the table with only these distinct users."""
        return UserEvents(Ids(user_ids), self.rows_of(user_ids, len(user_ids)))


def _as_frame(given: Any, reading: Mapping[str, Any]) -> tuple[Any, str]:
    """Return a session as a table of any library's, and what messages call it."""
    source = f"The table of {option('session')}"
    if isinstance(given, os.PathLike):
        return _read_file(given, reading), shown(given)
    if isinstance(given, Interactions):
        return given.to_frame(), source
    if isinstance(given, Mapping):
        if any(isinstance(cells, str) or not isinstance(cells, Iterable) for cells in given.values()):
            raise InputTypeError(f"{option('session')} {_TAKES}. Give each column of this one as a list.")
        return given or {"item": []}, source
    if hasattr(given, "columns"):
        return given if column_names(given, source) else {"item": []}, source
    if isinstance(given, Set):
        raise InputTypeError(f"{option('session')} {_TAKES}. A set has no order.")
    if isinstance(given, pd.Series) and columns_named("user", given.index.names, reading):
        raise InputTypeError(f"{option('session')} {_TAKES}. Call reset_index() on a Series with users in its index.")
    rows = as_id_array(given)
    if rows.dtype == object and any(isinstance(row, Mapping) for row in rows):
        records = [row if isinstance(row, Mapping) else {"item": row} for row in rows]
        names = dict.fromkeys(name for record in records for name in record)
        return {name: [record.get(name) for record in records] for name in names}, source
    if len(rows) and isinstance(rows[0], list | tuple):
        raise InputTypeError(f"{option('session')} {_TAKES}, not a list of rows. Make a table of them.")
    return {"item": pd.Series(rows, dtype=rows.dtype if rows.dtype.kind in "iuf" else object)}, source


def _read_file(path: PathLike, reading: Mapping[str, Any]) -> pd.DataFrame:
    layout = Layout(**reading["layout"]) if "layout" in reading else None
    wanted = [ColumnRequest("item", "session", None, "text", layout, with_others=True)]
    tables = read_tables(expanded(path), wanted, Dialect(header=True))
    parts = [pd.DataFrame({table.names["item"]: table.plain["item"], **table.others}) for table in tables]
    return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame({"user": [], "item": []})


def _wanted_columns(names: Sequence[Any], reading: Mapping[str, Any]) -> list[ColumnRequest]:
    """Find each column by the name of its role, or else by the training data's. Only the item is needed."""
    found = {role: columns_named(role, names, reading) for role in ("item", "user")}
    if len(found["item"]) != 1 or len(found["user"]) > 1:
        raise InputTypeError(f"{option('session')} {_TAKES}. This one has {listed(names)}. Rename them.")
    trained = reading.get("layout", {}).get("names", {})
    spelled = [str(name).strip().casefold() for name in names]
    has_values = trained.get("value") not in (None, trained.get("kind"))
    for role in ("kind", "time", "value") if has_values else ("kind", "time"):
        aliases = (alias.casefold() for alias in (role, trained.get(role, role)))
        found[role] = [spelled.index(alias) for alias in aliases if alias in spelled]
    if has_values and found["kind"] == found["value"]:  # The types of a value_map were in a column called "kind".
        del found["kind"]
    forms: dict[str, Any] = {"time": "time", "value": "label" if reading.get("value_map") else "number"}
    return [
        ColumnRequest(role, "session", names[places[0]], forms.get(role, "label"))
        for role, places in found.items()
        if places
    ]


def _times(table: Table, reading: Mapping[str, Any]) -> Array:
    """Parse times in the training data's format, or else in a form that needs none."""
    try:
        return parse_times([table], "time", reading.get("date_format"), reading.get("day_first"))[0]
    except InputError:
        return parse_times([table], "time", None, reading.get("day_first"))[0]


def _kinds(table: Table, schema: EventSchema) -> Categorical:
    """Return each row's kind. One with none has the commonest that is no target, or "" if there is no such kind."""
    usual = schema.kinds.others[0] if schema.kinds and schema.kinds.others else ""
    column = table.labels.get("kind", Categorical(np.full(table.n_rows, -1), np.empty(0, object)))
    return Categorical(column.codes, np.array([kind_word(cell) or usual for cell in (*column.distinct, "")], object))


def _values(table: Table, schema: EventSchema) -> Array:
    """Return each row's value, or NaN where it has none."""
    values = np.full(table.n_rows, np.nan)
    if (column := table.labels.get("value")) is not None:
        has_value = column.rows_with(as_texts(column.distinct) != "")
        values[has_value] = map_values(table.select(has_value), dict(schema.value_map or {}))
    elif "value" in table.plain:
        has_value = table.plain["value"].notna().to_numpy()
        values[has_value] = parse_values(table.select(has_value), schema.decimal)
    return values
