"""What posted changes to items do to a model's catalogue. Of a post and a table, the later one stands.

Each cell of a catalogue has a date, so nothing records which posts a model has absorbed. They hold alike after an
update, a fresh fit or a rollback.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from kithrec._util.messages import collected_warnings, quoted, warn
from kithrec.data.catalog.feature_rows import FeatureRows
from kithrec.data.catalog.features import FeatureColumn, Features
from kithrec.data.catalog.parents import with_parents
from kithrec.data.catalog.repeated_rows import require_all_variants
from kithrec.data.ids import Ids, as_whole_number
from kithrec.data.readers.feature_cells import Cells
from kithrec.data.readers.table import Categorical
from kithrec.errors import InputError
from kithrec.training.new_events import extended_ids
from kithrec.training.state import FittedState

RETIRED = ""  # The field that says whether an item is retired. No column has that name.

_SOURCE = "The store of posted items"


class ItemChange(NamedTuple):
    item: str
    field: str  # A column of the catalogue, or RETIRED.
    value: Any  # As `plain_cells` gives it.
    number: int  # Of its post, in the order of the commits.
    received: float  # In seconds from 1970.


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


def require_whole_products(state: FittedState[Any], cells: Mapping[tuple[str, str], Any]) -> None:
    """Refuse cells, by item and column, that are those of only some of a product's variants."""
    if (catalogue := state.item_features) is None:
        return
    for old in (one for one in catalogue.columns if catalogue.style(one.name).get("of_variants")):
        sent = {state.items.find_one(item): value for (item, name), value in cells.items() if name == old.name}
        if sent := {row: value for row, value in sent.items() if row >= 0}:
            places = np.full(len(state.items), -1)
            places[list(sent)] = np.arange(len(sent))
            new = replace(catalogue, columns=(column_of(catalogue, old, list(sent.values())).take(places),))
            require_all_variants(catalogue, new, {old.name: places >= 0}, state.items, "The post")


def plain_cells(column: FeatureColumn) -> list[Any]:
    """Return a column's cells as JSON can hold them, in a form that reads the same in any batch and any locale."""
    cells = zip(column.cells().tolist(), column.present, strict=True)
    return [(cell.tolist() if column.kind == "vector" else cell) if is_present else None for cell, is_present in cells]


def with_changes(catalogue: Features, items: Ids, changes: Iterable[ItemChange], dated: Features) -> Features:
    """Return the catalogue with those changes to `items` that are later than their cells in the table `dated`."""
    by_field: dict[str, dict[int, ItemChange]] = defaultdict(dict)
    for change in changes:
        if change.field != RETIRED and (row := items.find_one(change.item)) >= 0:
            by_field[change.field][row] = change
    before = catalogue
    is_given = {}
    for field, of_rows in by_field.items():
        if (old := dated.find(field)) is None:
            continue
        dates = dated.dates(old.name)
        if not (later := {row: change for row, change in of_rows.items() if change.received > dates[row]}):
            continue
        try:
            column = column_of(dated, old, [change.value for change in later.values()])
        except InputError:
            warn(f"Left out the posted changes to {quoted(old.name)}, which this model has as {old.kind}.")
            continue
        places = np.full(len(items), -1, np.int32)
        places[list(later)] = np.arange(len(later))
        received = np.array([change.received for change in later.values()])
        catalogue = catalogue.overlaid(replace(dated, columns=(column,), changed_at={old.name: received}), places)
        is_given[old.name] = places >= 0
    return with_parents(catalogue, items, is_given, before) if is_given else catalogue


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
    return FeatureRows(_SOURCE, "item", ids, catalogue.take(rows), {name: same[rows] for name, same in is_same.items()})
