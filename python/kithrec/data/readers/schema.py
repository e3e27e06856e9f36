"""EventSchema: how a raw row becomes an event, by whichever route it comes, and what of that a model remembers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from kithrec._util.arrays import Array, Floats, Mask, Positions
from kithrec._util.limits import Choice, Real, flag
from kithrec._util.messages import option, quoted
from kithrec.data.events import EventColumns, Events
from kithrec.data.ids import as_id_array, as_texts
from kithrec.data.kind_values import valued
from kithrec.data.kinds import Kinds, is_other, is_undo, kind_key, kind_word
from kithrec.data.readers.columns import ColumnRequest, Layout
from kithrec.data.readers.conditions import Condition, checked_conditions
from kithrec.data.readers.dialect import Dialect
from kithrec.data.readers.kind_columns import KindRoles, basket_numbers
from kithrec.data.readers.options import ColumnOptions
from kithrec.data.readers.parsing import check_value_map
from kithrec.data.readers.table import Categorical
from kithrec.data.sparse import LARGEST_VALUE, as_values
from kithrec.data.time_units import in_scale, unix_unit
from kithrec.errors import InputError

_Events = TypeVar("_Events", bound=EventColumns)

NO_KINDS = "It was fitted to data with no kinds. Give only target events, or fit a new model."


def wants_text(ids: str) -> bool:
    return Choice("auto", "text")("ids", ids) == "text"


@dataclass(frozen=True, kw_only=True)
class EventSchema(ColumnOptions):
    """The options about columns and rows, checked. Files, frames, updates, posts and sessions all go by them."""

    where: Any = None  # A list of Conditions, once checked.
    # For later events: what was found in the training data.
    layout: Layout | None = None
    day_first: bool | None = None
    kinds: Kinds | None = None
    time_unit: int | None = None  # Where its times are Unix times, as `unix_unit` gives it.
    has_dates: bool = False
    retired: Sequence[str] = ()  # The items that an update removed, whose later events are left out.

    def __post_init__(self) -> None:
        """Checks the options, before any row is read."""
        wants_text(self.ids)
        Choice("sum", "max", "last")("aggregate", self.aggregate)
        Choice(".", ",")("decimal", self.decimal)
        flag("skip_missing", self.skip_missing)
        object.__setattr__(self, "where", [] if self.where is None else checked_conditions(self.where))
        for name in ("guests", "order_fields"):
            if (given := getattr(self, name)) is not None:
                object.__setattr__(self, name, list(dict.fromkeys(filter(None, as_texts(as_id_array(given))))))
        for name in ("min_value", "dislike_below"):
            if getattr(self, name) is not None:
                Real(-LARGEST_VALUE, LARGEST_VALUE)(name, getattr(self, name))
        for name in ("min_value", "dislike_below", "value_map", "date_format"):
            column = "time" if name == "date_format" else "value"
            has_other_use = self.where if name == "date_format" else self.kinds  # Conditions; events with no kind.
            if getattr(self, name) is not None and getattr(self, column) is None and not has_other_use:
                raise InputError(f"{option(name)} needs a {column} column. Name one with {option(column)}.")
        if self.value_map is not None:
            check_value_map(self.value_map)
        for name, named in zip(("target", "undo"), KindRoles.checked(self.target, self.undo), strict=True):
            if named and self.kinds is None and self.kind is None:
                raise InputError(f"{option(name)} needs a column of kinds. Name one with {option('kind')}.")
            if named and self.kinds and named.keys() != getattr(self.roles, f"{name}s").keys():
                raise InputError(f"The model's kinds are {self.kinds.describe()}. Leave out {option(name)}.")

    @cached_property
    def roles(self) -> KindRoles:
        if self.kinds is None:
            return KindRoles.checked(self.target, self.undo)
        return KindRoles.checked(self.kinds.targets, self.kinds.undos)

    @classmethod
    def of_model(cls, reading: Mapping[str, Any], log: EventColumns | None) -> "EventSchema":
        """Return the schema of later events, from how the training data was read and from its events."""
        times = log and log.times
        has_dates = times is not None and times.dtype.kind == "M"
        return replace(options_for_update(reading, {})[0], time_unit=unix_unit(times), has_dates=has_dates)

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

    def with_roles(self, values: Floats, codes: Array, is_event: Mask | bool = True) -> tuple[Floats, Mask | None]:
        """Apply the thresholds to events of these kinds. Undos and browsing get 1, until `valued` gives their own."""
        is_set = is_undo(codes)
        if self.value_map is None:  # The value of another kind can only say that it is a dislike.
            is_dislike = (values != 0) & (values < np.float32(max(self.dislike_below or 0, 0)))
            is_set |= is_other(codes) & ~is_dislike
        return self.with_thresholds(np.where(is_set, np.float32(1), values), is_event & ~is_set)

    def with_kinds(self, events: Events, codes: Array) -> Events:
        """Give the events those codes of `kinds`, and the values that go with them."""
        assert self.kinds is not None
        is_mapped = None if self.value_map is None else is_other(codes)
        return valued(replace(events, kinds=codes, is_mapped=is_mapped), self.kinds)

    def usual_values(self, codes: Array) -> Array:
        """Return the values of events of these kinds that have none of their own."""
        assert self.kinds is not None
        mapped = {kind_key(word): value for word, value in (self.value_map or {}).items()}
        by_code = np.full(256, self.like_value)
        for word, code in self.kinds.codes().items() if mapped else ():
            by_code[code] = mapped.get(kind_key(word), self.like_value)
        return np.asarray(by_code[codes])

    def events(
        self,
        users: Positions,
        items: Positions,
        values: Array,
        times: Array | None = None,
        is_event: Mask | bool = True,
        kinds: Sequence[object] | Array | None = None,
        baskets: Sequence[object] | Array | None = None,
        event_ids: Sequence[object] | None = None,
        routes: Array | None = None,
    ) -> Events:
        """Make merged events of rows that come as numbers, and not from a table. NaN stands for no value.

        `kinds` are words, where None is a target event, and an unknown one is refused. A basket or an ID may be None.
        """
        numbers, ids = (
            None if labels is None else basket_numbers(Categorical(np.arange(len(items)), as_id_array(labels)))
            for labels in (baskets, event_ids)
        )
        events = Events(users=users, items=items, times=times, baskets=numbers, event_ids=ids, routes=routes)
        if self.kinds is None:
            for word in filter(None, map(kind_word, () if kinds is None else kinds)):
                raise InputError(f"The model does not know the kind {quoted(word)}. {NO_KINDS}")
            values = as_values(np.where(np.isnan(values), self.like_value, values))
            values, is_low = self.with_thresholds(values, is_event)
            events = replace(events, values=values, is_low=is_low)
        else:
            codes = events.column("kinds") if kinds is None else self.kinds.encoded(kinds)
            values = as_values(np.where(np.isnan(values), self.usual_values(codes), values))
            values, is_low = self.with_roles(values, codes, is_event & ((values != 0) | (self.value_map is None)))
            events = self.with_kinds(replace(events, values=values, is_low=is_low), codes)
        return Events.merge([self.in_own_unit(events)], self.aggregate)

    def in_own_unit(self, events: _Events) -> _Events:
        """Bring dates and Unix times to the form of the training data's."""
        times = None if events.times is None else in_scale(events.times, self.time_unit, self.has_dates)
        return replace(events, times=times)

    @property
    def conditions(self) -> dict[str, Condition]:
        """The conditions, by the role of each one's column."""
        return {f"condition {number}": condition for number, condition in enumerate(self.where)}

    def wanted(self) -> list[ColumnRequest]:
        wanted = [ColumnRequest(role, role, getattr(self, role), "label", self.layout) for role in ("user", "item")]
        if self.value is not None and self.value_map is not None:
            wanted.append(ColumnRequest("value", "value", self.value, "label"))
        elif self.value is not None:
            wanted.append(ColumnRequest("value", "value", self.value, "number" if self.decimal == "." else "text"))
        if self.time is not None:
            wanted.append(ColumnRequest("time", "time", self.time, "time"))
        wanted += [
            ColumnRequest(role, role, column, "label")
            for role, column in (("kind", self.kind), ("basket", self.basket), ("event_id", self.event_id))
            if column is not None
        ]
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
        if self.kinds is not None:
            kept |= {"kind": self.kind} | self.kinds.recorded()
        kept |= {"guests": self.guests, "order_fields": self.order_fields}
        kept |= {"layout": layout._asdict(), "dialect": dialect.stated() or None}
        return _plain(kept)

    def saved_time_options(self, day_first: bool | None) -> dict[str, Any]:
        """The options that only a model with a log of events keeps."""
        of_times = {"time": self.time, "date_format": self.date_format, "day_first": day_first}
        return _plain(({} if self.time is None else of_times) | {"basket": self.basket, "event_id": self.event_id})


def _plain(options: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: int(given) if isinstance(given, np.integer) else given
        for name, given in options.items()
        if given is not None
    }


def options_for_update(reading: Mapping[str, Any], given: Mapping[str, Any]) -> tuple[EventSchema, Dialect]:
    """Return how to read later events: by the `given` options, and otherwise by a model's `reading`."""
    options = {name: value for name, value in (dict(reading) | dict(given)).items() if name not in ("dialect", "query")}
    options["layout"] = _layout(reading["layout"]) if "layout" in reading else None
    options["kinds"] = Kinds.of(reading)
    if reading and options["kinds"] is None and options.get("kind") is not None:
        raise InputError(f"The model cannot take {option('kind')}. {NO_KINDS}")
    of_file = {part.name: options.pop(part.name) for part in fields(Dialect) if part.name in options}
    training = Dialect(**reading["dialect"]) if "dialect" in reading else None
    return EventSchema(**options), Dialect(**of_file, training=training)


def _layout(kept: Mapping[str, Any]) -> Layout:
    names = {role: str(kept["names"][role]) for role in ("user", "item")}
    positions = {role: int(kept["positions"][role]) for role in names}
    return Layout(names, positions, int(kept["width"]), bool(kept["header"]))
