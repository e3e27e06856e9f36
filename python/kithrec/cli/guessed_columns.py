"""The columns of time, kind and basket that a command takes though the user did not name them.

Names make the candidates, the first rows choose among them, and the reader has the last word: a column that it
refuses is left out, so that a guess never stops a file from being read.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from kithrec._util.arrays import Array
from kithrec._util.messages import collected_warnings, listed, note, option, quoted, warn
from kithrec.data.events import as_numbers
from kithrec.data.ids import Ids
from kithrec.data.kinds import MOST_KINDS, kind_key
from kithrec.data.readers.columns import (
    ORDER_NAME,
    ORDER_NOUNS,
    VAGUE_KEY,
    ColumnRequest,
    Preview,
    order_names,
    order_noun,
    squeezed,
)
from kithrec.data.readers.dialect import Dialect
from kithrec.data.readers.event_tables import read_events
from kithrec.data.readers.files import read_tables
from kithrec.data.readers.kind_columns import OTHER_KIND, is_plain_target
from kithrec.data.readers.listing import DataFile
from kithrec.data.readers.options import FileOptions, names_of
from kithrec.data.readers.parsing import parse_times, stripped
from kithrec.data.readers.row_filter import filter_rows
from kithrec.data.readers.schema import EventSchema
from kithrec.data.readers.table import Table
from kithrec.data.time_units import unix_unit
from kithrec.errors import InputError

_Data = TypeVar("_Data")

ROLES = "time", "kind", "basket"
FIRST_ROWS = 50_000
_EVENT = "event|action|interaction|activity|behaviou?r|transaction"
_KEYS = "id", "uuid", "key"
# These patterns read names as `squeezed` leaves them.
_NAMES = {
    "time": re.compile(
        rf"(({_EVENT}|order|invoice|purchase|sale|review|rating|click|unix(review)?|collector|derived)?"
        "(date|time|datetime|timestamp|tstamp|ts)"
        "|(order)?(created|occurred|ordered|purchased|placed)(at|on|date)|date(created|ordered))(utc|gmt|ms)?"
    ),
    "kind": re.compile(rf"({_EVENT})(type|kind|name)|event|action|interaction|activity|behaviou?r|type|kind"),
    "basket": re.compile(f"{ORDER_NAME.pattern}|{VAGUE_KEY.pattern}"),
}
_ANY_NAME = re.compile("|".join(pattern.pattern for pattern in _NAMES.values()))
_VAGUE_NAMES = "type", "kind"  # As often the product's as the event's.
_HAS_TARGET = 3  # The highest likelihood of a column of kinds.
_LEAST_REPEATS = 20  # Of items among users, before a column is said to describe the items.


class Guess(NamedTuple):
    """What became of one role."""

    column: str
    fault: str | None = None  # Why the column is left.


def read_with_guesses(
    guesses: dict[str, Guess], options: Mapping[str, Any], read: Callable[[dict[str, Any]], _Data]
) -> _Data:
    """Call `read` with the `guesses` added to the `options`, and again without any that it refuses."""
    guesses = dict(guesses)
    for role, (column, fault) in guesses.items():
        if fault and _is_needed(role, options):
            raise InputError(f"Column {quoted(column)} was not taken for the {role}. {fault} {_remedy(role)}")
    while True:
        taken = {role: column for role, (column, fault) in guesses.items() if fault is None}
        try:
            data = read({**options, **taken})
            break
        except InputError as error:
            if (blamed := error.role) not in taken or _is_needed(blamed, options):
                raise
            guesses[blamed] = Guess(taken[blamed], str(error))
    if taken:
        flags = " ".join(option(role, column) for role, column in taken.items())
        note(f"Took {flags} by name. {option('guess_columns', False)} turns that off.")
    for role, (column, fault) in guesses.items():
        if fault:
            tell = warn if role == "kind" else note
            tell(f"Did not take column {quoted(column)} for the {role}. {fault} {_remedy(role)}")
    return data


def _remedy(role: str) -> str:
    if role == "kind":
        return f"Without {option('kind')} and {option('target')}, every row counts as a purchase, even a view."
    return f"{option(role)} names the column."


def _is_needed(role: str, options: Mapping[str, Any]) -> bool:
    """Whether an option that the user gave has no meaning without this role."""
    if role == "kind":
        return "target" in options or "undo" in options
    return role == "time" and "date_format" in options and "where" not in options


def guess_columns(
    files: Iterable[DataFile], options: Mapping[str, Any], is_alone: bool, users: Ids | None = None
) -> dict[str, Guess]:
    """Return, by role, the column that the first rows suggest, for each role that `options` leave open.

    `files` are taken only until one has rows. `is_alone` says that there is just one. `users` are a model's.
    """
    roles = [role for role in ROLES if role not in options]
    try:
        sample = _first_rows(files, options, is_alone, users) if roles else None
    except InputError:
        if any(_is_needed(role, options) for role in roles):
            raise
        return {}  # The reader will say more.
    if sample is None:
        return {}
    choices = {"time": sample.time, "kind": sample.kind, "basket": sample.basket}
    found = {
        role: choices[role](names)
        for role in roles
        if (names := [name for name in sample.names if _NAMES[role].fullmatch(squeezed(name))])
    }
    return {role: guess for role, guess in found.items() if guess is not None}


def _first_rows(
    files: Iterable[DataFile], options: Mapping[str, Any], is_alone: bool, users: Ids | None
) -> "_Sample | None":
    """Return the first rows that are events, if the file has a plainly named column with no role yet."""
    kept = ["user", "item", "time", "where", "skip_missing", "guests", "order_fields", "ids", "decimal"]
    kept += ["date_format"] * ("where" in options)
    schema = EventSchema(**{name: options[name] for name in kept if name in options})
    named = [
        ColumnRequest(role, role, options[role], "label") for role in ("value", "kind", "basket") if role in options
    ]
    dialect = Dialect(**{name: options[name] for name in names_of(FileOptions) if name in options})

    def read(file: DataFile, wanted: list[ColumnRequest]) -> list[Table]:
        user = wanted[0]._replace(preview=Preview(FIRST_ROWS, _ANY_NAME))
        return read_tables([file], [user, *wanted[1:], *named], dialect)

    with collected_warnings():  # The reader gives them again.
        found = (read_events(partial(read, file), schema, users) for file in files)
        schema, tables = next((pair for pair in found if pair[1]), (schema, []))
        if not tables or not (first := tables[0]).layout.header or not first.others:
            return None
        try:
            passing = filter_rows(first, schema).table
        except InputError:  # A basket that is yet to be guessed may make guests' orders of the rows with no user.
            passing = filter_rows(first, replace(schema, skip_missing=True)).table
    return _Sample(passing if passing.n_rows else first, options, is_alone and first.n_rows < FIRST_ROWS)


class _Sample:
    """A file's first rows, which choose among the candidates for each role. None passes them over without a word."""

    def __init__(self, table: Table, options: Mapping[str, Any], is_whole: bool) -> None:
        self.names = list(table.others)
        self._is_whole = is_whole  # Whether the log has no other rows.
        self._table = table
        self._options = options
        self._pairs = pd.DataFrame({role: table.labels[role].codes for role in ("user", "item")})

    def _rows(self, name: str) -> pd.DataFrame:
        """Return the user, item and cell of the rows where the column is filled."""
        rows = self._pairs.assign(cell=stripped(self._table.others[name]).fillna("").to_numpy())
        return rows[rows["cell"] != ""]

    def _describes_items(self, name: str) -> bool:
        """Whether the cells differ between items, and never for one item, whoever its user."""
        rows = self._rows(name).drop_duplicates()
        items = rows["item"].nunique()
        is_fixed = len(rows.drop_duplicates(["item", "cell"])) == items
        return is_fixed and len(rows) - items >= _LEAST_REPEATS and rows["cell"].nunique() > 1

    def time(self, names: list[str]) -> Guess | None:
        times = {}
        faults = []
        for name in names:
            try:
                times[name] = self._times(name)
            except InputError as error:
                faults.append(Guess(name, str(error)))
        if not times:
            return faults[0]
        finest = max(times, key=lambda name: len(np.unique(times[name])))
        for name, other in times.items():
            if (np.diff(other[np.lexsort((other, times[finest]))]) < 0).any():
                return Guess(finest, f"Column {quoted(name)} puts the events in another order.")
        return Guess(finest)

    def _times(self, name: str) -> Array:
        layout = self._table.layout._replace(names={"time": name})
        table = Table(self._table.source, layout, {}, {"time": self._table.others[name]}, [], self._table.row_numbers)
        times = parse_times([table], "time", self._options.get("date_format"), None)[0]
        if self._describes_items(name):
            raise InputError("Each item has one date there, as if of its release.")
        if squeezed(name) == "time" and times.dtype.kind != "M" and unix_unit(times) is None:
            steps = pd.Series(times).groupby(self._pairs["user"]).diff()
            if (steps < 0).any() and (steps > 0).any() and np.median(times) - times.min() < np.ptp(times) / 4:
                raise InputError("Its numbers are mostly small and in no order, as durations are.")
        return as_numbers(times)

    def kind(self, names: list[str]) -> Guess | None:
        cells = {name: sorted(self._rows(name)["cell"].unique()) for name in names}
        asked = set(map(kind_key, self._options.get("target", ())))

        def likelihood(name: str) -> int:
            if len(set(map(kind_key, cells[name]))) > MOST_KINDS or self._describes_items(name):
                return 0
            if any(kind_key(cell) in asked if asked else is_plain_target(cell) for cell in cells[name]):
                return _HAS_TARGET
            if any(OTHER_KIND.fullmatch(squeezed(cell)) for cell in cells[name]):
                return 2
            return int(squeezed(name) not in _VAGUE_NAMES)

        scores = {name: likelihood(name) for name in names}
        name, *rivals = (name for name in names if scores[name] == max(scores.values()))
        if not scores[name]:
            return None
        if rivals:
            return Guess(name, f"Column {quoted(rivals[0])} may hold the kinds as well.")
        if asked or scores[name] == _HAS_TARGET:
            return Guess(name)
        is_chosen = any(kind_key(column) == kind_key(name) for column, *_ in self._options.get("where", ()))
        if len(cells[name]) < 2 and (self._is_whole or is_chosen):
            return None
        if not self._is_whole and not all(map(str.isdecimal, cells[name])):
            return Guess(name)  # The first purchase may come later.
        return Guess(name, f"None of its kinds ({listed(cells[name])}) is plainly a purchase.")

    def basket(self, names: list[str]) -> Guess | None:
        ranked = []
        for name in names:
            noun, suffix = (ORDER_NAME.findall(squeezed(name)) or [("order", "")])[0]
            rows = self._rows(name).drop_duplicates()
            owners = rows.drop_duplicates(["cell", "user"])
            joins_items = len(owners) < len(rows)
            if not order_noun(name):  # Only its place and its cells say that it is an order's.
                is_key = name in order_names(self._table.header) and rows["cell"].str.contains(r"\d").all()
                if not (is_key and joins_items and owners["cell"].is_unique):
                    continue
            fault = None
            is_id = suffix in _KEYS or name == "basket"  # As `split` writes any key.
            if rows["cell"].nunique() < 2 and self._is_whole:
                fault = "It tells no two baskets apart."
            elif not is_id and owners["cell"].duplicated(keep=False).sum() > len(owners) / 2:
                fault = "Users share its values, as they would a rank or a count."
            elif not is_id and not joins_items and self._is_whole:
                fault = "It joins no two items."
            ranked.append((fault is not None, not joins_items and len(rows) > 0, ORDER_NOUNS.index(noun), name, fault))
        return Guess(*min(ranked)[-2:]) if ranked else None
