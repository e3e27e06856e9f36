"""How a command shows the items of its result: by ID, by name, or with columns of the catalogue."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from kithrec._util.arrays import distinct_values
from kithrec.cli.output import write
from kithrec.data.catalog.features import FeatureColumn, Features
from kithrec.data.catalog.names import ItemNames, required_names, with_names
from kithrec.data.ids import Ids
from kithrec.errors import InputError
from kithrec.training.state import FittedState


class ItemDisplay(NamedTuple):
    items: Ids
    names: ItemNames | None
    keep_ids: bool
    columns: Features | None
    whole: frozenset[str] = frozenset()  # The columns to show as integers.

    @classmethod
    def of(
        cls, state: FittedState[Any], names: ItemNames | None, keep_ids: bool, shown: list[str] | None
    ) -> "ItemDisplay":
        catalogue = state.item_features
        if keep_ids and names is None:
            names = required_names(catalogue, state.items)
        if not shown:
            return cls(state.items, names, keep_ids, None)
        if catalogue is None:
            raise InputError("--show reads the catalogue, and this model has none. Give it one with --item-features.")
        wanted = [name for text in shown for name in ([text] if catalogue.find(text) else text.split(","))]
        columns = tuple(dict.fromkeys(map(catalogue.require, wanted)))
        whole = frozenset(column.name for column in columns if _is_whole(column))
        return cls(state.items, names, keep_ids, Features(columns, catalogue.id_name), whole)

    def write(self, tables: Iterable[pd.DataFrame], path: str | None, raw: bool) -> None:
        write(map(self._applied, tables), path, raw)

    def _applied(self, table: pd.DataFrame) -> pd.DataFrame:
        shown = with_names(self.names, table, self.keep_ids)
        if self.columns is None or "item" not in table:
            return shown
        codes, ids = distinct_values(table[next(name for name in ("similar", "other", "item") if name in table)])
        for column in self.columns.take(self.items.find(ids)).columns:
            cells: Any = pd.array(column.cells(), "Int64") if column.name in self.whole else column.cells()
            if column.kind in ("tags", "vector"):
                cells = np.array([None if cell is None else "|".join(map(str, cell)) for cell in cells], object)
            shown = shown.assign(**{f"item_{column.name}" if column.name in shown else column.name: cells[codes]})
        return shown


def _is_whole(column: FeatureColumn) -> bool:
    if column.kind != "number":
        return False
    numbers = column.cells()[column.present]
    return bool(((numbers % 1 == 0) & (np.abs(numbers) < 2**53)).all())
