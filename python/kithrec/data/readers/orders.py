"""Tables with a row for each line of an order, which may give the order's own fields on one of its lines alone."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from kithrec._util.arrays import Array, Mask
from kithrec._util.messages import collected_warnings, option
from kithrec.data.readers.columns import ColumnRequest, order_names, squeezed
from kithrec.data.readers.guests import rows_among
from kithrec.data.readers.kind_columns import NO_BASKET
from kithrec.data.readers.parsing import DUMPED_NULL
from kithrec.data.readers.schema import EventSchema
from kithrec.data.readers.table import Categorical, Table
from kithrec.errors import InputError

Reader: TypeAlias = Callable[[list[ColumnRequest]], list[Table]]

_BLANKS = "", DUMPED_NULL, "NULL"
_OF_LINE = re.compile("(?<!on)line|item|product|sku|variant|quantity|qty|return")
_OF_ORDER = re.compile("order|customer|email|billing|shipping|financial|payment|paid|coupon|discountcode|cancel")
_ON_EVERY_ORDER = re.compile("status|state$|total|currency")
_VISIT = re.compile("session|visit|cart")
_MOST = 0.9  # The share of orders that must follow a pattern.
_CHANCE = 1e-3
_MOST_READ = 3  # Of the columns that may be keys, and of those that may show the layout.


def has_orders(table: Table) -> bool:
    return "basket" in table.names or bool(order_names(table.header))


def with_whole_lines(
    tables: list[Table], schema: EventSchema, wanted: list[ColumnRequest], read: Reader
) -> list[Table]:
    """Return the tables with each order's fields on all of its lines, and with the orders' keys as the label "order".

    Only tables that have blanks or guests need the keys, so only those are `read` again with the columns that may
    hold them. For conditions, a first column of any name may be the key, and a total or a status shows the layout.
    """
    if not tables:
        return tables
    first = tables[0]
    unused = [name for name in first.unused if all(table.unused.count(name) == 1 for table in tables)]
    keys = [name for name in order_names(first.header) if name in unused][:_MOST_READ]
    keys += [name for name in first.header[:1] if schema.where and name in unused and name not in keys]
    if not (keys or "basket" in first.names) or not any(_has_gaps(table, schema) for table in tables):
        return tables
    probes = [name for name in unused if schema.where and _ON_EVERY_ORDER.search(squeezed(name))][:_MOST_READ]
    names = list(dict.fromkeys(keys + probes))
    if set(names) <= first.others.keys():
        return [
            _completed(one, schema, keys, {name: Categorical.of(one.others[name]) for name in names}) for one in tables
        ]
    try:
        with collected_warnings():  # They were given the first time.
            more = [ColumnRequest(f"order {name}", "basket", name, "label", is_again=True) for name in names]
            again = read([*wanted, *more])
    except InputError:  # Such a column holds lists or records.
        return [_completed(table, schema, keys, {}) for table in tables]
    # All the cells come from the second reading, since a query may give its rows in another order.
    return [
        _completed(
            replace(new, layout=old.layout, unused=old.unused, labels={role: new.labels[role] for role in old.labels}),
            schema,
            keys,
            {name: new.labels[f"order {name}"] for name in names},
        )
        for old, new in zip(tables, again, strict=True)
    ]


def _fields(table: Table) -> Iterator[tuple[str, Any]]:
    """Yield the columns that may belong to an order as a whole, by role. One of the `others` is "other NAME"."""
    item = table.layout.positions["item"]
    for role, column in (table.labels | table.plain).items():
        if role != "event_id" and table.layout.positions[role] != item:
            yield role, column
    yield from ((f"other {name}", column) for name, column in table.others.items())


def _is_blank(column: "Categorical | pd.Series[Any]") -> Mask:
    if isinstance(column, Categorical):
        return rows_among(column, _BLANKS)
    return np.asarray(column.isna() if column.dtype.kind in "biufM" else column.isna() | column.isin(_BLANKS))


def _has_gaps(table: Table, schema: EventSchema) -> bool:
    columns = table.labels | table.plain | table.others
    return bool(schema.guests) or any(_is_blank(column).any() for column in columns.values())


def _completed(table: Table, schema: EventSchema, key_names: list[str], more: dict[str, Categorical]) -> Table:
    """Choose the orders' key, among the basket and those of `more` columns that `key_names` has, and fill the table."""
    users = table.labels["user"]
    members = np.where(rows_among(users, [*_BLANKS, *(schema.guests or ())]), -1, users.codes)
    columns = {name: more[name] for name in key_names if name in more}
    sure = {name for name in order_names(table.header) if name in columns and _is_numbered(columns[name])}
    if (basket := table.names.get("basket")) is not None:
        columns[basket] = table.labels["basket"]
        sure.add(basket)
    if not columns:
        return table
    given = {name: _continued(column, table) for name, column in columns.items()}
    sure -= {name for name in given if name != basket and squeezed(name) == "id" and not _joins_lines(given[name])}
    own = {name: _unshared(keys, members) for name, keys in given.items()}
    name = min(own, key=lambda name: (not _joins_lines(given[name]), name not in sure, (own[name] < 0).sum()))
    if not _VISIT.search(squeezed(name)):  # A visit's events share no fields.
        is_start = np.diff(given[name], prepend=-2) != 0
        is_start[1:] |= (members[1:] != members[:-1]) & (members[1:] >= 0) & (own[name][1:] < 0)
        runs = np.where(given[name] < 0, -1, np.cumsum(is_start) - 1)
        table = _filled(table, own[name], runs, name in sure, more)
    orders = Categorical(own[name], columns[name].distinct)
    return replace(table, labels=table.labels | {"order": orders}) if name in sure else table


def _is_numbered(keys: Categorical) -> bool:
    """Whether the cells have digits, as orders' keys do and customers' names do not."""
    return any(character.isdecimal() for key in keys.distinct[:20] for character in str(key))


def _joins_lines(keys: Array) -> bool:
    return bool(np.bincount(keys + 1)[1:].max(initial=0) > 1)


def _continued(column: Categorical, table: Table) -> Array:
    """Return each row's key, or -1. Where the key itself is on an order's first line alone, the rest get it too.

    Every row without one must then leave its user, time and kind blank or as they were, which events do not.
    """
    has_key = ~rows_among(column, NO_BASKET)
    keys = np.where(has_key, column.codes, -1)
    if has_key.all() or not (has_key[0] or has_key[-1]) or len(column.distinct) < _MOST * has_key.sum():
        return keys
    places = pd.Series(np.arange(len(keys))).where(has_key)
    heads = (places.ffill() if has_key[0] else places.bfill()).to_numpy(np.int64)
    columns = table.labels | table.plain
    for role in columns.keys() & {"user", "time", "kind"}:
        codes = Categorical.of(columns[role]).codes
        is_as_before = (codes == codes[heads]) & (role != "user" or "time" in columns)
        if not (has_key | is_as_before | _is_blank(columns[role])).all():
            return keys
    return np.asarray(keys[heads])


def _unshared(keys: Array, members: Array) -> Array:
    """Return the keys, with -1 for any that two users have; and for all if many are, as ranks would be."""
    owners = np.full(keys.max(initial=0) + 2, -1)
    is_owned = (members >= 0) & (keys >= 0)
    owners[keys[is_owned]] = members[is_owned]
    is_shared = np.zeros(len(owners), bool)
    is_shared[keys[is_owned & (owners[keys] != members)]] = True
    return np.where(is_shared[keys] | (is_shared.sum() > (1 - _MOST) * (owners >= 0).sum()), -1, keys)


def _filled(table: Table, keys: Array, runs: Array, is_sure: bool, more: dict[str, Categorical]) -> Table:
    """Give each order's fields to all its lines. `runs` of one key stand in where exports overlap, or count again."""
    fields = dict(_fields(table))
    names = {role: table.names.get(role, role.removeprefix("other ")) for role in fields}
    blanks = {names[role]: _is_blank(column) for role, column in fields.items()}
    blanks |= {name: _is_blank(column) for name, column in more.items()}
    cells = {name: ~blank for name, blank in blanks.items() if blank.any() and not _OF_LINE.search(squeezed(name))}
    marks_lines = squeezed(table.names["item"]).startswith("line")
    grouping = {name: orders for orders in (runs, keys) for name in _of_orders(cells, orders, marks_lines)}
    grouping.pop(table.names["user"], None)
    if is_sure:  # An order has just one of each.
        grouping |= {table.names[role]: keys for role in ("user", "time") if role in fields}

    filled: dict[str, Any] = {}
    for role, column in fields.items():
        if names[role] not in grouping or (rows := _donors(blanks[names[role]], grouping[names[role]])) is None:
            continue
        if isinstance(column, Categorical):
            filled[role] = column._replace(codes=column.codes[rows]).compacted()
        elif role == "value":
            remedy = f"It is given once for each order, as a total is. Name a line's own with {option('value')}."
            raise table.refuse(role, blanks[names[role]], "nothing", remedy)
        else:
            filled[role] = column.iloc[rows]
    labels = {role: filled.get(role, column) for role, column in table.labels.items()}
    plain = {role: filled.get(role, column) for role, column in table.plain.items()}
    others = {name: filled.get(f"other {name}", column) for name, column in table.others.items()}
    spread = tuple(dict.fromkeys(names[role] for role in filled))
    return replace(table, labels=labels, plain=plain, others=others, spread=spread)


def _of_orders(cells: dict[str, Mask], orders: Array, marks_lines: bool) -> list[str]:
    """Return the columns that are given once for each order, of those whose filled `cells` are marked.

    One that every order has shows which lines are the first. A rarer one, which may be a line's own, must be on those
    lines alone: more often than by chance, or else with an order's name. With `marks_lines`, any name is an order's
    that does not say "line".
    """
    inside = orders >= 0
    orders = orders[inside]
    cells = {name: is_filled[inside] for name, is_filled in cells.items() if is_filled[inside].any()}
    if not cells:
        return []
    sizes = np.bincount(orders)
    edges = [~pd.Index(orders).duplicated(end) for end in ("first", "last")]

    def is_within(is_filled: Mask, lines: list[Mask]) -> bool:
        return any(not (is_filled & ~marked).any() for marked in lines)

    found = []
    chances = {}  # The logarithm of the chance that a line's own cells would all fall on first lines.
    for name, is_filled in cells.items():
        counts = np.bincount(orders[is_filled], minlength=len(sizes))
        if not (is_telling := (sizes > 1) & (counts > 0)).any() or (counts[is_telling] == 1).mean() < _MOST:
            continue
        is_named = _OF_ORDER.search(squeezed(name)) or _ON_EVERY_ORDER.search(squeezed(name))
        if (counts[sizes > 0] > 0).mean() >= _MOST and (is_named or is_within(is_filled, edges)):
            found.append(name)
        else:
            chances[name] = -np.log(sizes[is_telling]).sum()
    heads = [cells[name] for name in found]
    return found + [
        name
        for name, chance in chances.items()
        if (chance < np.log(_CHANCE) and is_within(cells[name], heads or edges))
        or ((marks_lines or _OF_ORDER.search(squeezed(name))) and is_within(cells[name], heads))
    ]


def _donors(is_blank: Mask, orders: Array) -> Array | None:
    """Return the row whose cell each row takes: its own, or for a blank its order's. None says that nothing changes."""
    filled = np.flatnonzero(~is_blank & (orders >= 0))
    donors = np.full(orders.max(initial=0) + 2, -1)
    donors[orders[filled]] = filled
    takes = is_blank & (donors[orders] >= 0)
    return np.where(takes, donors[orders], np.arange(len(orders))) if takes.any() else None


def edge_orders(table: Table) -> Sequence[object]:
    """Return the keys of the first and the last row, by which the pieces of one file tell that they cut an order."""
    if (orders := table.labels.get("order")) is None:
        return None, None
    return [orders.distinct[code] if code >= 0 else None for code in orders.codes[[0, -1]]]
