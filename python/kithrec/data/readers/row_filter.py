"""Which rows of a table are events, and the count of those that are not."""

import re
from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kithrec._util.arrays import Array, Floats, Mask, Positions
from kithrec._util.messages import counted, mid_sentence, note, option, quoted, warn
from kithrec.data.events import Events
from kithrec.data.ids import Ids, as_whole_number, normalised
from kithrec.data.kinds import TARGET, is_other, is_target, is_undo, kind_word
from kithrec.data.readers.conditions import Spelling, passing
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


class RowCounts(NamedTuple):
    rows: int  # All that were read.
    failing: int  # The conditions.
    missing: int  # A user, an item or a kind.
    low: int  # Below min_value.
    zeros: int
    dislikes: int

    @classmethod
    def total(cls, counts_of_parts: list["RowCounts"]) -> "RowCounts":
        return cls(*(sum(row_counts[j] for row_counts in counts_of_parts) for j in range(len(cls._fields))))

    @property
    def kept(self) -> int:
        return self.rows - self.failing - self.missing

    def report(self, schema: EventSchema, source: str) -> None:
        if self.failing:
            conditions = " and ".join(map(str, schema.where))
            note(f"Left out {counted(self.failing, 'row')} that do not meet {conditions}.")
        if self.missing:
            lacking = "no user or no item" if schema.kind is None else "no user, no item or no kind"
            note(f"Left out {counted(self.missing, 'row')} with {lacking}.")
        if self.low:
            note(f"Left out {counted(self.low, 'row')} below {option('min_value', schema.min_value)}.")
        if schema.dislike_below is not None:
            threshold = option("dislike_below", schema.dislike_below)
            note(f"Took {counted(self.dislikes, 'row')} below {threshold} as dislikes.")
        if 0 < self.zeros < self.kept:
            tell = warn if schema.value_map is None else note
            rows = counted(self.zeros, "row")
            tell(f"Left out {rows} of {mid_sentence(source)} with the value 0, which means no interaction.")

    def require_some(self, schema: EventSchema, source: str) -> None:
        if self.failing == self.rows:
            conditions = " and ".join(map(str, schema.where))
            raise InputError(f"No row of {mid_sentence(source)} meets {conditions}. Check {option('where')}.")
        if not self.kept:
            raise InputError(
                f"No row of {mid_sentence(source)} that is left has both a user and an item. Check the columns."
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
    for role, ids in zip(("user", "item"), known or (None, None), strict=True):
        table = _with_ids(table, role, schema, ids)
    if schema.kind is not None:
        table = _with_kinds(table, schema)
    warn_of_lists_in_cells(table)
    values, low = _values(table, schema)
    n_low = 0 if low is None else int(low.sum())
    zeros = len(values) - int(np.count_nonzero(values)) - n_low
    dislikes = 0 if schema.dislike_below is None else int(np.count_nonzero(values < 0))
    counts = RowCounts(whole.n_rows, whole.n_rows - n_passing, n_passing - table.n_rows, n_low, zeros, dislikes)
    return FilteredRows(table, values, low, counts)


def _with_ids(table: Table, role: str, schema: EventSchema, known: Ids | None) -> Table:
    labels = spelled(table.labels[role], known)
    skip = option("skip_missing", True)
    missing = missing_ids(labels)
    if missing is not None and not schema.skip_missing:
        raise refuse_missing(table, role, labels, missing, f"Fill it in, or leave such rows out with {skip}.")
    if labels.distinct.dtype == object and not wants_text(schema.ids):
        _warn_of_rounding(table, role, labels.distinct)
        if (nulls := _null_words(labels, known)) is not None:
            rows = labels.rows_with(nulls)
            if schema.skip_missing:
                missing = rows if missing is None else missing | rows
            elif rows.sum() > 1:
                fault = f"the {role} {quoted(labels.distinct[nulls][0])}"
                remedy = f"If that means no {role}, pass {skip}; {option('ids', 'text')} confirms it as an ID."
                warn(str(table.refuse(role, rows, fault, remedy)))
    table = replace(table, labels=table.labels | {role: labels})
    if missing is None:
        return table
    table = table.select(~missing)
    labels = table.labels[role]
    return replace(table, labels=table.labels | {role: Categorical(labels.codes, normalised(labels.distinct))})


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


def _null_words(labels: Categorical, known: Ids | None) -> Mask | None:
    """Return the IDs such as NULL that mean no ID: where the rest are numbers, or one is the commonest of all."""
    words = set(NULL_WORDS)
    nulls = np.fromiter((text in words for text in labels.distinct), bool, len(labels.distinct))
    if known is not None:
        nulls[nulls] = known.find(labels.distinct[nulls]) < 0
    if not nulls.any():
        return None
    others = labels.distinct[~nulls & (labels.distinct != "")]
    counts = labels.counts()
    is_commonest = counts[nulls].max() > max(counts[~nulls].max(initial=0), 1)
    return (
        nulls if is_commonest or (len(others) and all(as_whole_number(other) is not None for other in others)) else None
    )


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
