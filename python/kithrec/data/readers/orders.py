"""Tables with a row for each line of an order, which may give the order's own fields on one of its lines alone."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from kithrec._util.arrays import Array, Mask
from kithrec._util.messages import collected_warnings, option
from kithrec.data.readers.columns import ColumnRequest, order_names, order_noun, position_of, squeezed
from kithrec.data.readers.guests import rows_among
from kithrec.data.readers.parsing import DUMPED_NULL, NO_ID
from kithrec.data.readers.schema import EventSchema
from kithrec.data.readers.table import Categorical, Table
from kithrec.errors import InputError

Reader: TypeAlias = Callable[[list[ColumnRequest]], list[Table]]

_BLANKS = "", DUMPED_NULL, "NULL"  # Not a word such as None, which may be a status.
_OF_LINE = re.compile("(?<!on)line|item|product|sku|variant|quantity|qty|return")
_OF_ORDER = re.compile("order|customer|email|billing|shipping|financial|payment|paid|coupon|discountcode|cancel")
_ON_EVERY_ORDER = re.compile("status|state$|total|currency")
_VISIT = re.compile("session|visit|cart")
_MOST = 0.9  # The share of orders that must follow a pattern.
_CHANCE = 1e-3
_MOST_READ = 3  # Of the columns that may be keys, and of those that may show the layout.


def _says(name: str, *patterns: re.Pattern[str]) -> bool:
    return any(pattern.search(squeezed(name)) for pattern in patterns)


def with_whole_lines(tables: list[Table], schema: EventSchema, read: Reader) -> list[Table]:
    """Return the tables with each order's fields on all of its lines, and with the orders' keys as the label "order".

    Only tables that have blanks or guests need the keys, so only those are `read` again with the columns that may
    hold them. For conditions, a first column of any name may be the key, and a total or a status shows the layout.
    """
    first = tables[0]
    for name in (schema.order_fields or ()) if schema.layout is None else ():  # A later file may lack the model's.
        position_of(first.source, first.header, ColumnRequest("order field", "order_fields", name, "label"))
    unused = [name for name in first.unused if all(table.unused.count(name) == 1 for table in tables)]
    keys = [name for name in order_names(first.header) if name in unused][:_MOST_READ]
    keys += [name for name in first.header[:1] if schema.where and name in unused and name not in keys]
    columns = (column for table in tables for column in _columns(table).values())
    if not (keys or "basket" in first.names) or not (schema.guests or any(_is_blank(one).any() for one in columns)):
        return tables
    names = keys + [name for name in unused if schema.where and _says(name, _ON_EVERY_ORDER)][:_MOST_READ]
    if set(names) <= first.others.keys():
        return [_whole(one, schema, keys, {name: Categorical.of(one.others[name]) for name in names}) for one in tables]
    more = {name: ColumnRequest(f"order {name}", "basket", name, "label", is_again=True) for name in names}
    try:
        with collected_warnings():  # They were given the first time.
            again = read([*schema.wanted(), *more.values()])
    except InputError:  # Such a column holds lists or records.
        return [_whole(table, schema, [], {}) for table in tables]
    # All the cells come from the second reading, since a query may give its rows in another order.
    return [
        _whole(
            replace(new, layout=old.layout, unused=old.unused, labels={role: new.labels[role] for role in old.labels}),
            schema,
            keys,
            {name: new.labels[request.role] for name, request in more.items()},
        )
        for old, new in zip(tables, again, strict=True)
    ]


def _columns(table: Table) -> dict[str, Any]:
    """Return the columns by role. Those with none are by position, since a name may be a role's too."""
    return table.labels | table.plain | {str(j): column for j, column in enumerate(table.others.values())}


def _is_blank(column: "Categorical | pd.Series[Any]") -> Mask:
    if isinstance(column, Categorical):
        return rows_among(column, _BLANKS)
    return np.asarray(column.isna() if column.dtype.kind in "biufM" else column.isna() | column.isin(_BLANKS))


def _whole(table: Table, schema: EventSchema, key_names: list[str], more: dict[str, Categorical]) -> Table:
    """Choose the orders' key, among the basket and those of `more` columns that `key_names` has, and fill the table."""
    users = table.labels["user"]
    members = np.where(rows_among(users, [*_BLANKS, *(schema.guests or ())]), -1, users.codes)
    basket = table.names.get("basket")
    columns = {name: more[name] for name in key_names} | ({basket: table.labels["basket"]} if basket else {})
    if not columns:
        return table
    given = {name: _continued(column, table) for name, column in columns.items()}
    own = {name: _unshared(keys, members) for name, keys in given.items()}
    joins_lines = {name: np.bincount(keys + 1)[1:].max(initial=0) > 1 for name, keys in given.items()}

    def is_sure(name: str) -> bool:
        """Orders' keys have digits, as customers' names do not. A bare "id" may be a line's."""
        is_numbered = re.search(r"\d", str(columns[name].distinct[:20].tolist())) is not None
        is_named = name in order_names(table.header) and (squeezed(name) != "id" or joins_lines[name])
        return name == basket or (is_named and is_numbered)

    name = min(own, key=lambda name: (not joins_lines[name], not is_sure(name), (own[name] < 0).sum()))
    if not _says(name, _VISIT):  # A visit's events share no fields.
        # Runs of one key stand in for orders where exports overlap, or count their orders again.
        is_start = np.diff(given[name], prepend=-2) != 0
        is_start[1:] |= (members[1:] != members[:-1]) & (members[1:] >= 0) & (own[name][1:] < 0)
        runs = np.where(given[name] < 0, -1, np.cumsum(is_start) - 1)
        table = _filled(table, schema, own[name], runs, is_sure(name), more)
    orders = Categorical(own[name], columns[name].distinct)
    return replace(table, labels=table.labels | {"order": orders}) if is_sure(name) else table


def _continued(column: Categorical, table: Table) -> Array:
    """Return each row's key, or -1. Where the key itself is on an order's first line alone, the rest get it too.

    Every row without one must then leave its user, time and kind blank or as they were, which events do not.
    """
    has_key = ~rows_among(column, NO_ID)
    keys = np.where(has_key, column.codes, -1)
    if has_key.all() or not (has_key[0] or has_key[-1]) or len(column.distinct) < _MOST * has_key.sum():
        return keys
    places = pd.Series(np.arange(len(keys))).where(has_key)
    heads = (places.ffill() if has_key[0] else places.bfill()).to_numpy(np.int64)
    columns = _columns(table)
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


def _filled(
    table: Table, schema: EventSchema, keys: Array, runs: Array, is_sure: bool, more: dict[str, Categorical]
) -> Table:
    """Give each order's fields to all its lines, and refuse a column that is read and may be one of them."""
    columns = _columns(table)
    names = table.names | {str(j): name for j, name in enumerate(table.others)}
    own = names["item"], names.get("event_id")
    blanks = {name: _is_blank(column) for name, column in more.items()}
    blanks |= {names[role]: _is_blank(column) for role, column in columns.items() if names[role] not in own}
    marks_lines = squeezed(names["item"]).startswith("line")
    stated = [*map(squeezed, schema.order_fields or ())]
    spread = {name: keys for name in blanks if squeezed(name) in stated}
    doubted: dict[str, Array] = {}
    for orders in runs, keys:
        for name, is_plain in _once_an_order(blanks, orders, marks_lines).items():
            (spread if is_plain or squeezed(name) in stated else doubted)[name] = orders
    spread.pop(names["user"], None)
    if is_sure:  # An order has just one of each.
        spread |= {names[role]: keys for role in ("user", "time") if role in columns}

    changed = []
    for role, column in columns.items():
        if (name := names[role]) in spread and (rows := _donors(blanks[name], spread[name])) is not None:
            if role == "value" and role in table.plain:
                remedy = f"It is given once for each order, as a total is. Name a line's own with {option('value')}."
                raise table.refuse(role, blanks[name], "nothing", remedy)
            is_label = isinstance(column, Categorical)
            columns[role] = column._replace(codes=column.codes[rows]).compacted() if is_label else column.iloc[rows]
            changed.append(name)
        elif name in doubted.keys() - spread and role in ("kind", *schema.conditions) and schema.order_fields is None:
            remedy = (
                f"The order's other lines are blank there. If it holds for them too, pass "
                f"{option('order_fields', name)}. If it is that line's own, pass {option('order_fields', '')}."
            )
            raise table.refuse(role, ~blanks[name], "a value on an order's first line alone", remedy)
    labels, plain = ({role: columns[role] for role in part} for part in (table.labels, table.plain))
    others = {name: columns[str(j)] for j, name in enumerate(table.others)}
    return replace(table, labels=labels, plain=plain, others=others, spread=tuple(dict.fromkeys(changed)))


def _once_an_order(blanks: dict[str, Mask], orders: Array, marks_lines: bool) -> dict[str, bool]:
    """Return the columns that are filled on orders' first lines alone, and whether each plainly is the order's.

    One that every order has shows which lines are the first. A rarer one is plain if chance would not put it there,
    or if there is such a column and its own name is an order's. With `marks_lines`, so is any that does not say "line".
    """
    inside = orders >= 0
    orders = orders[inside]
    sizes = np.bincount(orders)
    cells = {name: ~blank[inside] for name, blank in blanks.items()}
    is_tidy = any(filled.all() and _says(name, _ON_EVERY_ORDER) for name, filled in cells.items())
    counts = {name: np.bincount(orders[cell], minlength=len(sizes)) for name, cell in cells.items() if not cell.all()}
    telling = {name: (sizes > 1) & (count > 0) for name, count in counts.items()}
    once = [name for name, some in telling.items() if some.any() and (counts[name][some] == 1).mean() >= _MOST]
    edges = [~pd.Index(orders).duplicated(end) for end in ("first", "last") if once]

    def is_within(name: str, lines: list[Mask]) -> bool:
        return any(not (cells[name] & ~marked).any() for marked in lines)

    found = {}
    for name in once:
        is_named = _says(name, _OF_ORDER, _ON_EVERY_ORDER) and not _says(name, _OF_LINE)
        if (counts[name][sizes > 0] > 0).mean() >= _MOST and (is_named or is_within(name, edges)):
            found[name] = not _says(name, _OF_LINE)
    heads = [cells[name] for name, is_plain in found.items() if is_plain]
    for name in (name for name in once if name not in found and is_within(name, heads or edges)):
        if np.log(sizes[telling[name]]).sum() > -np.log(_CHANCE):  # Each order's cell had that many lines to fall on.
            found[name] = not _says(name, _OF_LINE)
        elif not _says(name, _OF_LINE) and (heads or not is_tidy):
            found[name] = bool(heads) and (marks_lines or _says(name, _OF_ORDER))
    return found


def _donors(is_blank: Mask, orders: Array) -> Array | None:
    """Return the row whose cell each row takes: its own, or for a blank its order's. None says that nothing changes."""
    filled = np.flatnonzero(~is_blank & (orders >= 0))
    donors = np.full(orders.max(initial=0) + 2, -1)
    donors[orders[filled]] = filled
    takes = is_blank & (donors[orders] >= 0)
    return np.where(takes, donors[orders], np.arange(len(orders))) if takes.any() else None


def require_key(table: Table, schema: EventSchema) -> None:
    """Refuse a condition on a column that looks like a first line's, in a table where no order's key was found.

    Such a column is never blank where the user changes. For a line's own column, that is unlikely.
    """
    if schema.order_fields is not None or "basket" in table.names or any(map(order_noun, table.header)):
        return
    for role in schema.conditions:
        if (name := table.names[role]) in table.spread or not (blank := _is_blank(table.labels[role])).any():
            continue
        users = table.labels["user"].codes
        starts = (np.diff(users, prepend=-1) != 0) & (users >= 0)
        most_chance = 0.1 if _says(name, _ON_EVERY_ORDER) else _CHANCE
        if not blank[starts].any() and (1 - blank.mean()) ** starts.sum() < most_chance:
            remedy = (
                f"It may be given on each order's first line alone. If so, name the orders' column with "
                f"{option('basket')}. If not, pass {option('order_fields', '')}."
            )
            raise table.refuse(role, blank, "a blank", remedy)


def edge_orders(table: Table) -> Sequence[object]:
    """Return the keys of the first and the last row, by which the pieces of one file tell that they cut an order."""
    if (orders := table.labels.get("order")) is None:
        return None, None
    return [orders.distinct[code] if code >= 0 else None for code in orders.codes[[0, -1]]]
