"""What posted changes to items do to a model's catalogue. Of a post and a table, the later one stands.

Each cell of a catalogue has a date, so nothing records which posts a model has absorbed. They hold alike after an
update, a fresh fit or a rollback.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from kithrec._util.arrays import Array
from kithrec._util.messages import collected_warnings, quoted, warn
from kithrec.data.catalog.feature_rows import FeatureRows, changed
from kithrec.data.catalog.features import FeatureColumn, Features, Variants
from kithrec.data.catalog.joint_values import Groups, is_offer
from kithrec.data.catalog.variant_keys import find_variants, key_columns
from kithrec.data.ids import Ids, as_whole_number
from kithrec.data.readers.feature_cells import Cells
from kithrec.data.readers.table import Categorical
from kithrec.errors import InputError
from kithrec.training.new_events import extended_ids
from kithrec.training.state import FittedState

RETIRED = ""  # The field that says whether an item is retired. No column has that name.

_OF_VARIANT = "\x1f"  # In a field, between the column and a variant's keys as JSON.
_SOURCE = "The store of posted items"


class ItemChange(NamedTuple):
    item: str
    field: str  # As `posted_fields` gives it, or RETIRED.
    value: Any  # As `plain_cells` gives it.
    number: int  # Of its post, in the order of the commits.
    received: float  # In seconds from 1970.


class _Posted(NamedTuple):
    row: int
    cells: dict[str, Any]  # One column's, and the keys of its variant if it has one.
    received: float


def column_of(catalogue: Features, old: FeatureColumn, values: Sequence[Any]) -> FeatureColumn:
    """Return the values as a column like `old`. Where a file's reader would warn and leave a gap, it raises."""
    is_numeric = old.kind == "number" and all(value is None or type(value) in (int, float) for value in values)
    series = pd.Series(values, dtype=float if is_numeric else object)
    decimal = catalogue.reading.get("decimal", ".")
    with collected_warnings() as doubts:
        column = Cells(_SOURCE, old.name, series, decimal, "", old, catalogue.style(old.name)).column(old.kind)
    if doubts or not old.can_take(column):
        raise InputError(f"A value does not fit the column {quoted(old.name)}.")
    return column


def posted_fields(catalogue: Features, rows: Sequence[tuple[str, Mapping[str, Any]]]) -> Iterator[dict[str, str]]:
    """Yield, for each posted item and row, the field under which to store each cell.

    A row with a SKU or an option is a variant's, if the model has variants or the item has other such rows. Then
    those keys are no cells, but a part of the field of each cell that variants have.
    """
    variants = catalogue.variants
    names = [key.name for key in key_columns(catalogue)]
    own = {one.name for one in catalogue.columns if is_offer(one)} | set(variants.table.kinds() if variants else ())
    keys = [{name: row[name] for name in names if _is_one_value(row.get(name))} for _, row in rows]
    distinct = {(item, repr(key)) for (item, _), key in zip(rows, keys, strict=True) if key}
    counts = Counter(item for item, _ in distinct)
    for (item, row), key in zip(rows, keys, strict=True):
        fields = {name: name for name in row}
        if key and (variants or counts[item] > 1):
            of_variant = [name for name in row if name in own and name not in names] or list(key)[:1]
            fields = {name: name for name in row if name not in names}
            fields |= {name: name + _OF_VARIANT + json.dumps(key) for name in of_variant}
        yield fields


def _is_one_value(cell: Any) -> bool:
    return len(cell) == 1 if isinstance(cell, list) else cell is not None


def require_clear_variants(state: FittedState[Any], cells: Mapping[tuple[str, str], Any]) -> None:
    """Refuse cells, by item and field, whose keys fit several of a product's variants."""
    if (catalogue := state.item_features) is not None and catalogue.variants is not None:
        changes = (ItemChange(item, field, value, 0, 0) for (item, field), value in cells.items())
        for names, posted in _by_columns(state.items, changes).items():
            if len(names) > 1:
                find_variants(catalogue.variants, _posted_rows(catalogue, posted))


def plain_cells(column: FeatureColumn) -> list[Any]:
    """Return a column's cells as JSON can hold them, in a form that reads the same in any batch and any locale."""
    cells = zip(column.cells().tolist(), column.present, strict=True)
    return [(cell.tolist() if column.kind == "vector" else cell) if is_present else None for cell, is_present in cells]


def _by_columns(items: Ids, changes: Iterable[ItemChange]) -> dict[tuple[str, ...], list[_Posted]]:
    """Group the changes by their column and the names of their keys. Those to whole products come first."""
    groups = defaultdict(list)
    for change in changes:
        if change.field != RETIRED and (row := items.find_one(change.item)) >= 0:
            name, _, keys = change.field.partition(_OF_VARIANT)
            cells = {name: change.value} | json.loads(keys or "{}")
            # Of one post, a variant's cell is later than its product's.
            groups[tuple(cells)].append(
                _Posted(row, cells, np.nextafter(change.received, np.inf) if keys else change.received)
            )
    return {names: groups[names] for names in sorted(groups, key=len)}


def _posted_rows(catalogue: Features, posted: list[_Posted]) -> Variants:
    """Return the changes to one column as a table, in which the last of each item and key stands."""
    last = {(one.row, repr(list(one.cells.values())[1:])): one for one in posted}
    posted = sorted(last.values(), key=lambda one: (one.row, one.received))
    columns = [
        column_of(catalogue, catalogue.require(key), [one.cells[key] for one in posted]) for key in posted[0].cells
    ]
    dates = {columns[0].name: np.array([one.received for one in posted])}
    table = replace(catalogue.only(columns), changed_at=dates, read_at=0)
    return Variants(table, np.array([one.row for one in posted], np.int32))


def with_changes(catalogue: Features, items: Ids, changes: Iterable[ItemChange], dated: Features) -> Features:
    """Return the catalogue with those changes to `items` that are later than their cells in the table `dated`."""
    of_products = catalogue
    for (field, *keys), posted in _by_columns(items, changes).items():
        if (old := dated.find(field)) is None:
            continue
        dates = dated.dates(old.name)
        if not (posted := [one for one in posted if keys or one.received > dates[one.row]]):
            continue
        try:
            rows = _posted_rows(catalogue, posted)
            new = _later_variants(catalogue, rows, of_products.dates(old.name)) if keys else rows
        except InputError:
            warn(f"Left out the posted changes to {quoted(old.name)}, which this model has as {old.kind}.")
            continue
        if new is None:
            continue
        places = Groups(np.arange(len(new.owners)), new.owners, len(items)).last()
        cells = replace(new.table.only(new.table.columns[:1]).placed(places), variants=new if keys else None)
        catalogue = changed(catalogue, cells, items)
        of_products = of_products if keys else catalogue
    return catalogue


def _later_variants(catalogue: Features, new: Variants, product_dates: Array) -> Variants | None:
    """Return the posted variants that are later than their cells, or for an unknown one than its product's."""
    name = new.table.columns[0].name
    dates = product_dates[new.owners]
    if (known := catalogue.variants) is not None:
        found = find_variants(known, new)
        dates = np.where(found >= 0, known.table.dates(name)[found], dates)
    rows = np.flatnonzero(new.table.dates(name) > dates)
    return Variants(new.table.take(rows), new.owners[rows]) if len(rows) else None


def retired_items(changes: Iterable[ItemChange]) -> set[str]:
    return {change.item for change in changes if change.field == RETIRED and change.value}


def new_items(state: FittedState[Any], changes: Collection[ItemChange]) -> list[str]:
    """Return the items that the changes add. A fit's table is the whole catalogue, so an older post adds none."""
    if (catalogue := state.item_features) is None:
        return []
    posted = {one.item for one in changes if one.field != RETIRED and one.received > catalogue.read_at}
    unknown = (
        item for item in posted - retired_items(changes) - {*state.schema.retired} if state.items.find_one(item) < 0
    )
    return sorted(item for item in unknown if state.items.are_text or as_whole_number(item) is not None)


def changed_rows(state: FittedState[Any], changes: Iterable[ItemChange], new: Sequence[str]) -> FeatureRows | None:
    """Return, for an update, the cells of the `new` items and those that the changes alter; or None."""
    if (old := state.item_features) is None:
        return None
    items = extended_ids(state.items, "item", np.array(new, object)).lenient(state.schema.retired)
    rows = np.arange(len(items))
    old = old.take(np.where(rows < len(state.items), rows, -1))
    catalogue = with_changes(old, items, changes, old)
    is_same = {name: catalogue.dates(name) == old.dates(name) for name in old.kinds()}
    if not len(rows := rows[~np.logical_and.reduce(list(is_same.values()))]):
        return None
    ids = Categorical(np.arange(len(rows), dtype=np.int32), items.take(rows))
    return FeatureRows(_SOURCE, "item", ids, replace(catalogue, absent=is_same).take(rows))
