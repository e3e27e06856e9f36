"""Which rows of a table are events, and the count of those that are not."""

import re
from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from kithrec._util.arrays import Array, Floats, Mask, Positions
from kithrec._util.messages import counted, mid_sentence, note, option, quoted, warn
from kithrec.data.events import Events
from kithrec.data.ids import Ids, as_whole_number, guest_ids, normalised
from kithrec.data.kinds import TARGET, UNDO, is_other, is_target, is_undo, kind_word
from kithrec.data.readers.columns import about, likely_columns
from kithrec.data.readers.conditions import Spelling, passing
from kithrec.data.readers.guests import Census, rows_among, unknown_to
from kithrec.data.readers.kind_columns import basket_numbers, kind_codes, require_few_kinds, word_counts
from kithrec.data.readers.parsing import (
    NULL_WORDS,
    check_value_map,
    map_values,
    missing_ids,
    parse_values,
    refuse_missing,
    spelled,
    to_numbers,
)
from kithrec.data.readers.schema import EventSchema, wants_text
from kithrec.data.readers.shape_checks import warn_of_lists_in_cells
from kithrec.data.readers.table import Categorical, Table
from kithrec.data.sparse import LARGEST_VALUE
from kithrec.errors import InputError

_ROUNDED = re.compile(r"\d[.,]\d+[eE]\+(1[1-9]|[2-9]\d)")
_MAY_BE_ITEMS = {"NA", "None", "Null", "nan"}  # Words for null that are codes, bands and titles too.
_MOST_UNNAMED_LINES = 0.2  # More lines than this with no item suggest another column.


class RowCounts(NamedTuple):
    rows: int  # All that were read.
    failing: int  # The conditions.
    missing: int  # A user, an item or a kind.
    low: int  # Below min_value.
    zeros: int
    dislikes: int
    guests: int  # Kept, as the lines of guests' orders.
    unmapped: int  # Of a type with the value 0, and left out early.

    @classmethod
    def total(cls, counts_of_parts: list["RowCounts"]) -> "RowCounts":
        return cls(*map(sum, zip(*counts_of_parts, strict=True)))

    @property
    def kept(self) -> int:
        return self.rows - self.failing - self.missing - self.unmapped

    def report(self, schema: EventSchema, source: str) -> None:
        if self.failing:
            conditions = " and ".join(map(str, schema.where))
            note(f"Left out {counted(self.failing, 'row')} that do not meet {conditions}.")
        if self.missing:
            lacking = "no user or no item" if schema.kind is None else "no user, no item or no kind"
            note(f"Left out {counted(self.missing, 'row')} with {lacking}.")
        if self.guests:
            note(f"Took {counted(self.guests, 'row')} as guests' orders. Each is learned from, and gets no list.")
        if self.low:
            note(f"Left out {counted(self.low, 'row')} below {option('min_value', schema.min_value)}.")
        if schema.dislike_below is not None:
            threshold = option("dislike_below", schema.dislike_below)
            note(f"Took {counted(self.dislikes, 'row')} below {threshold} as dislikes.")
        if self.unmapped or 0 < self.zeros < self.kept:
            tell = warn if schema.value_map is None else note
            rows = counted(self.zeros + self.unmapped, "row")
            tell(f"Left out {rows} of {mid_sentence(source)} with the value 0, which means no interaction.")

    def require_some(self, schema: EventSchema, source: str, names: dict[str, str]) -> None:
        if self.failing == self.rows:
            conditions = " and ".join(map(str, schema.where))
            raise InputError(f"No row of {mid_sentence(source)} meets {conditions}. Check {option('where')}.")
        if self.unmapped and not self.kept:
            raise InputError(f"No interaction is left of {mid_sentence(source)}: all its values come to zero.")
        if not self.kept:
            raise InputError(
                f"No row of {mid_sentence(source)} that is left has both a user and an item. Check the columns "
                f"{quoted(names['user'])} and {quoted(names['item'])}, or name others with {option('user')} and "
                f"{option('item')}."
            )


class FilteredRows(NamedTuple):
    table: Table  # With normalised IDs, none of them missing.
    values: Floats  # Zero for an event that is no interaction.
    low: Mask | None  # The events below min_value, if there are any.
    row_counts: RowCounts

    def kind_counts(self, schema: EventSchema) -> Counter[str]:
        """Count the rows of each kind. A kind that only `value_map` names may come later, and has 0."""
        if "kind" not in self.table.labels:
            return Counter()
        counts = word_counts(self.table.labels["kind"])
        places = self.table.layout.positions
        if schema.value_map is not None and places["value"] == places["kind"]:
            counts.update(dict.fromkeys(filter(None, map(kind_word, schema.value_map)), 0))
        return counts

    def events(self, schema: EventSchema, users: Positions, items: Positions) -> Events:
        """Return the rows as events with no times, not yet merged. With kinds, `schema` has the whole log's."""
        labels = self.table.labels
        baskets, ids = (basket_numbers(labels[role]) if role in labels else None for role in ("basket", "event_id"))
        events = Events(users=users, items=items, values=self.values, is_low=self.low, baskets=baskets, event_ids=ids)
        if schema.kinds is None or "kind" not in labels:
            return events
        return schema.with_kinds(events, kind_codes(labels["kind"], schema.kinds))


def filter_rows(whole: Table, schema: EventSchema, known: tuple[Ids, Ids] | None = None) -> FilteredRows:
    """Return the rows that are events. `known` holds a model's users and items, for events after its training."""
    table = whole
    for role, condition in schema.conditions.items():
        is_time = schema.time is None or table.layout.positions[role] == table.layout.positions["time"]
        spelling = Spelling(schema.decimal, schema.date_format if is_time else None, schema.day_first)
        table = table.select(passing(table, role, condition, spelling))
    n_passing = table.n_rows
    users, items = known or (None, None)
    table = _without_unmapped(table, schema, items)
    n_mapped = table.n_rows
    table, n_guests = _with_users(table, schema, users)
    table = _with_items(table, schema, items)
    if schema.kind is not None:
        with about("kind"):
            table = _with_kinds(table, schema)
    warn_of_lists_in_cells(table)
    values, low = _values(table, schema)
    n_low = 0 if low is None else int(low.sum())
    zeros = len(values) - int(np.count_nonzero(values)) - n_low
    dislikes = 0 if schema.dislike_below is None else int(np.count_nonzero(values < 0))
    left_out = whole.n_rows - n_passing, n_mapped - table.n_rows
    counts = RowCounts(whole.n_rows, *left_out, n_low, zeros, dislikes, n_guests, n_passing - n_mapped)
    return FilteredRows(table, values, low, counts)


def _without_unmapped(table: Table, schema: EventSchema, known: Ids | None) -> Table:
    """Leave out the rows of a type with the value 0 whose item has no other row, as a search or a page has none."""
    types = [word for word, value in check_value_map(schema.value_map or {}).items() if not value]
    if "value" not in table.labels or not (types := [word for word in types if schema.roles.role(word) != UNDO]):
        return table
    items = table.labels["item"]
    is_zero = rows_among(table.labels["value"], types)
    is_item = np.bincount(items.codes[~is_zero] + 1, minlength=len(items.distinct) + 1)[1:] > 0
    if known is not None:
        is_item |= known.find(items.distinct) >= 0
    is_item |= schema.aggregate == "last" and known is None  # A zero may then cancel an event of another file.
    return table.select(~is_zero | items.rows_with(is_item))


def _spelled(table: Table, role: str, schema: EventSchema, known: Ids | None) -> tuple[Table, Mask | None]:
    """Return the table with a column's IDs normalised, and the rows that have none."""
    labels = spelled(table.labels[role], known)
    if labels.distinct.dtype == object and not wants_text(schema.ids):
        _warn_of_rounding(table, role, labels.distinct)
    return replace(table, labels=table.labels | {role: labels}), missing_ids(labels)


def _without(table: Table, role: str, rows: Mask) -> Table:
    """Leave out the rows whose ID is none, after which the other IDs may all be integers."""
    table = table.select(~rows)
    labels = table.labels[role]
    return replace(table, labels=table.labels | {role: Categorical(labels.codes, normalised(labels.distinct))})


def _refuse_blanks(table: Table, role: str, blank: Mask) -> InputError:
    skip = option("skip_missing", True)
    other = next((table.unused[group[0]] for group in likely_columns(role, table.unused)), None)
    remedy = f"Fill it in, name another column with {option(role, other)}, or leave such rows out with {skip}."
    return refuse_missing(table, role, table.labels[role], blank, remedy)


def _warn_of_left_out(table: Table, role: str, rows: Mask, remedy: str) -> None:
    labels = table.labels[role]
    code = labels.codes[rows.argmax()]
    fault = f"the {role} {quoted(str(labels.distinct[code]))}" if code >= 0 else f"no {role}"
    remedy = f"Such rows were left out, which {option('skip_missing', True)} confirms. {remedy}"
    warn(str(table.refuse(role, rows, fault, remedy)).rstrip())


def _with_items(table: Table, schema: EventSchema, known: Ids | None) -> Table:
    """Leave out the rows with no item. An order may have a few, for a tip or a fee, or one for its own fields."""
    table, blank = _spelled(table, "item", schema, known)
    items = table.labels["item"]
    if blank is not None and not schema.skip_missing:
        orders = table.labels["order"].codes if "order" in table.labels else np.full(len(blank), -1)
        has_heads = (orders >= 0).all() and (np.bincount(orders[blank], minlength=orders.max() + 1) == 1).all()
        if (orders[blank] < 0).any() or not (has_heads or blank.sum() <= max(_MOST_UNNAMED_LINES * len(blank), 1)):
            raise _refuse_blanks(table, "item", blank)
        _warn_of_left_out(table, "item", blank, "")
    if items.distinct.dtype == object and not wants_text(schema.ids):
        census = Census.of(items)
        words = set(unknown_to(known, census.null_words()))
        as_id = f"If it is an ID, pass {option('ids', 'text')}."
        if not (schema.skip_missing or census.is_among_keys()) and (kept := words & _MAY_BE_ITEMS):
            remedy = f"If that means no item, pass {option('skip_missing', True)}. {as_id}"
            warn(str(table.refuse("item", rows_among(items, kept), f"the item {quoted(min(kept))}", remedy)))
            words -= kept
        if words:
            nulls = rows_among(items, words)
            blank = nulls if blank is None else blank | nulls
            if not schema.skip_missing:
                _warn_of_left_out(table, "item", nulls, as_id)
    return table if blank is None else _without(table, "item", blank)


def _with_users(table: Table, schema: EventSchema, known: Ids | None) -> tuple[Table, int]:
    """Give each guest's order a user of its own, and count their rows. A guest's row in no order is left out."""
    table, blank = _spelled(table, "user", schema, known)
    if blank is None and not schema.guests:
        return table, 0
    users = table.labels["user"]
    blank = np.zeros(table.n_rows, bool) if blank is None else blank
    is_guest = blank | rows_among(users, schema.guests or ())
    orders = basket_numbers(table.labels["order"]) if "order" in table.labels else np.zeros(table.n_rows, np.int64)
    is_lost = is_guest & (orders == 0)
    if schema.skip_missing:
        is_lost |= blank | rows_among(users, set(NULL_WORDS).intersection(schema.guests or ()))
    elif (is_lost & blank).any():
        raise _refuse_blanks(table, "user", is_lost & blank)
    elif is_lost.any():
        remedy = (
            f"It stands for guests, whose orders count with {option('basket')}. If not, pass {option('guests', '')}."
        )
        _warn_of_left_out(table, "user", is_lost, remedy)
    is_guest &= ~is_lost
    places, ids = pd.factorize(guest_ids(orders[is_guest]))
    codes = users.codes.copy()
    codes[is_guest] = len(users.distinct) + places
    users = Categorical(codes, np.concatenate([users.distinct, ids], dtype=users.distinct.dtype)).compacted()
    return _without(replace(table, labels=table.labels | {"user": users}), "user", is_lost), len(places)


def _with_kinds(table: Table, schema: EventSchema) -> Table:
    """Check the column of kinds. Only in later events is a row with no kind a target event."""
    column = table.labels["kind"]
    if schema.kinds is None:
        require_few_kinds(column.distinct, table.source)
    missing = column.rows_with(np.array([not kind_word(word) for word in column.distinct], bool), absent=True)
    if schema.skip_missing:
        return table.select(~missing)
    if schema.kinds is None and missing.any():
        remedy = f"Fill it in, or leave such rows out with {option('skip_missing', True)}."
        raise table.refuse("kind", missing, "no kind", remedy)
    return table


def _warn_of_rounding(table: Table, role: str, distinct: Array) -> None:
    rounded = (text for text in distinct if "+" in text and _ROUNDED.fullmatch(text) and as_whole_number(text) is None)
    if (example := next(rounded, None)) is not None:
        warn(
            f"{table.source} has {role} IDs such as {quoted(example)}. A spreadsheet or a float column rounded them, "
            f"so several may have become one. Export them as text; {option('ids', 'text')} confirms them as they are."
        )


def _values(table: Table, schema: EventSchema) -> tuple[Floats, Mask | None]:
    if schema.value is None and schema.kinds is not None and schema.value_map is not None:
        return schema.with_thresholds(schema.usual_values(np.zeros(table.n_rows, np.uint8)).astype(np.float32))
    if schema.value is None or not table.n_rows:
        return np.ones(table.n_rows, np.float32), None
    if schema.kind is not None:
        return _values_of_kinds(table, schema)
    if schema.value_map is None:
        values = parse_values(table, schema.decimal)
    else:
        values = map_values(table, check_value_map(schema.value_map))
    is_event = True if schema.value_map is None else values != 0  # A type with the value 0 is no interaction at all.
    return schema.with_thresholds(values, is_event)


def _values_of_kinds(table: Table, schema: EventSchema) -> tuple[Floats, Mask | None]:
    """Read the values of a table with kinds, in which only a target event must have a number."""
    column = table.labels["kind"]
    if schema.kinds is None:
        roles = np.array([*map(schema.roles.role, column.distinct), TARGET], np.uint8)[column.codes]
    else:
        roles = kind_codes(column, schema.kinds)
    values = np.ones(table.n_rows, np.float32)
    if schema.value_map is not None:
        value_map = check_value_map(schema.value_map)
        if schema.kinds is not None and schema.value == schema.kind:
            value_map.setdefault("", float(schema.usual_values(np.array([TARGET]))[0]))
        values[~is_undo(roles)] = map_values(table.select(~is_undo(roles)), value_map)
        return schema.with_roles(values, roles, values != 0)
    values[is_target(roles)] = parse_values(table.select(is_target(roles)), schema.decimal)
    others = to_numbers(table.plain["value"][is_other(roles)], schema.decimal).to_numpy(np.float64, na_value=np.nan)
    values[is_other(roles)] = np.where(np.abs(others) <= LARGEST_VALUE, others, 0)
    return schema.with_roles(values, roles)
