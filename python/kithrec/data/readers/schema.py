"""EventSchema: how a raw row becomes an event, by whichever route it comes, and what of that a model remembers."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, TypeVar

import numpy as np

from kithrec._util.arrays import Array, Floats, Mask, Positions
from kithrec._util.limits import Choice, Real, flag
from kithrec._util.messages import option
from kithrec.data.events import EventColumns, Events
from kithrec.data.readers.columns import ColumnRequest, Layout
from kithrec.data.readers.conditions import Condition, checked_conditions
from kithrec.data.readers.dialect import Dialect
from kithrec.data.readers.options import ColumnOptions
from kithrec.data.readers.parsing import check_value_map
from kithrec.data.sparse import LARGEST_VALUE, as_values
from kithrec.data.time_units import in_unit, unix_unit
from kithrec.errors import InputError

_Events = TypeVar("_Events", bound=EventColumns)


def wants_text(ids: str) -> bool:
    return Choice("auto", "text")("ids", ids) == "text"


@dataclass(frozen=True, kw_only=True)
class EventSchema(ColumnOptions):
    """The options about columns and rows, checked. Files, frames, updates, posts and sessions all go by them."""

    where: Any = None  # A list of Conditions, once checked.
    # For later events: what was found in the training data.
    layout: Layout | None = None
    day_first: bool | None = None
    time_unit: int | None = None  # Where its times are Unix times, as `unix_unit` gives it.

    def __post_init__(self) -> None:
        """Checks the options, before any row is read."""
        wants_text(self.ids)
        Choice("sum", "max", "last")("aggregate", self.aggregate)
        Choice(".", ",")("decimal", self.decimal)
        flag("skip_missing", self.skip_missing)
        object.__setattr__(self, "where", [] if self.where is None else checked_conditions(self.where))
        for name in ("min_value", "dislike_below"):
            if getattr(self, name) is not None:
                Real(-LARGEST_VALUE, LARGEST_VALUE)(name, getattr(self, name))
        for name in ("min_value", "dislike_below", "value_map", "date_format"):
            column = "time" if name == "date_format" else "value"
            may_serve_conditions = name == "date_format" and self.where
            if getattr(self, name) is not None and getattr(self, column) is None and not may_serve_conditions:
                raise InputError(f"{option(name)} needs a {column} column. Name one with {option(column)}.")
        if self.value_map is not None:
            check_value_map(self.value_map)

    @classmethod
    def of_model(cls, reading: Mapping[str, Any], log: EventColumns | None) -> "EventSchema":
        """Return the schema of later events, from how the training data was read and from its events."""
        return replace(options_for_update(reading, {})[0], time_unit=unix_unit(log and log.times))

    @property
    def like_value(self) -> float:
        """The value of an event that has none: the least that is a like, or 1."""
        return max([1.0, *(bound for bound in (self.min_value, self.dislike_below) if bound is not None)])

    def with_thresholds(self, values: Floats, is_event: Mask | bool = True) -> tuple[Floats, Mask | None]:
        """Return the values with dislikes negative and zeros for those below `min_value`; and which those are."""
        is_dislike = np.zeros(len(values), bool)
        if self.dislike_below is not None:
            is_dislike = is_event & (values < np.float32(self.dislike_below))
            values = np.where(is_dislike, np.minimum(values, np.float32(-1)), values)
        if self.min_value is None:
            return values, None
        is_low = is_event & ~is_dislike & (values < np.float32(self.min_value))
        return (np.where(is_low, np.float32(0), values), is_low) if is_low.any() else (values, None)

    def events(
        self,
        users: Positions,
        items: Positions,
        values: Array,
        times: Array | None = None,
        is_event: Mask | bool = True,
    ) -> Events:
        """Make merged events of rows that come as numbers, and not from a table. NaN stands for no value."""
        values, is_low = self.with_thresholds(as_values(np.where(np.isnan(values), self.like_value, values)), is_event)
        events = Events(users=users, items=items, times=times, values=values, is_low=is_low)
        return Events.merge([self.in_own_unit(events)], self.aggregate)

    def in_own_unit(self, events: _Events) -> _Events:
        """Bring Unix times to the unit of the training data's."""
        return events if events.times is None else replace(events, times=in_unit(events.times, self.time_unit))

    @property
    def conditions(self) -> dict[str, Condition]:
        """The conditions, by the role of each one's column."""
        return {f"condition {number}": condition for number, condition in enumerate(self.where)}

    def wanted(self) -> list[ColumnRequest]:
        wanted = [ColumnRequest(role, role, getattr(self, role), "label", self.layout) for role in ("user", "item")]
        if self.value_map is not None:
            wanted.append(ColumnRequest("value", "value", self.value, "label"))
        elif self.value is not None:
            wanted.append(ColumnRequest("value", "value", self.value, "number" if self.decimal == "." else "text"))
        if self.time is not None:
            wanted.append(ColumnRequest("time", "time", self.time, "time"))
        return wanted + [
            ColumnRequest(role, "where", condition.column, "label") for role, condition in self.conditions.items()
        ]

    def saved_options(self, layout: Layout, dialect: Dialect, day_first: bool | None) -> dict[str, Any]:
        """The options on which IDs and values depend, as JSON can hold them. A model keeps them as its `reading`."""
        kept: dict[str, Any] = {"user": self.user, "item": self.item, "value": self.value, "aggregate": self.aggregate}
        if self.value is not None or self.where:
            kept["decimal"] = self.decimal
            kept["min_value"] = None if self.min_value is None else float(self.min_value)
            kept["dislike_below"] = None if self.dislike_below is None else float(self.dislike_below)
            kept["value_map"] = None if self.value_map is None else check_value_map(self.value_map)
        if self.aggregate == "last":
            kept["time"] = self.time
        if self.aggregate == "last" or self.where:
            kept |= {"date_format": self.date_format, "day_first": day_first}
        kept |= {"where": list(map(list, self.where)) or None, "skip_missing": bool(self.skip_missing) or None}
        kept |= {"layout": layout._asdict(), "dialect": dialect.stated() or None}
        return _plain(kept)

    def saved_time_options(self, day_first: bool | None) -> dict[str, Any]:
        if self.time is None:
            return {}
        return _plain({"time": self.time, "date_format": self.date_format, "day_first": day_first})


def _plain(options: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: int(given) if isinstance(given, np.integer) else given
        for name, given in options.items()
        if given is not None
    }


def options_for_update(reading: Mapping[str, Any], given: Mapping[str, Any]) -> tuple[EventSchema, Dialect]:
    """Return how to read later events: by the `given` options, and otherwise by a model's `reading`."""
    options = {name: value for name, value in (dict(reading) | dict(given)).items() if name != "dialect"}
    options["layout"] = _layout(reading["layout"]) if "layout" in reading else None
    of_file = {part.name: options.pop(part.name) for part in fields(Dialect) if part.name in options}
    training = Dialect(**reading["dialect"]) if "dialect" in reading else None
    return EventSchema(**options), Dialect(**of_file, training=training)


def _layout(kept: Mapping[str, Any]) -> Layout:
    names = {role: str(kept["names"][role]) for role in ("user", "item")}
    positions = {role: int(kept["positions"][role]) for role in names}
    return Layout(names, positions, int(kept["width"]), bool(kept["header"]))
