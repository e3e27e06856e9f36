"""Variants that are items of their own, and name their parent: what each takes from the other."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from kithrec._util.arrays import Array, Mask, Positions, gather
from kithrec.data.catalog import column_names as names
from kithrec.data.catalog.features import FeatureColumn, Features, NumberColumn, as_tags, with_cells
from kithrec.data.catalog.stock import best_rows, is_price, joint_stock, offered_rows, stock_levels
from kithrec.data.ids import Ids, as_texts, loose_spelling


def parent_rows(name: str, links: Array, keys: Mapping[str, Array]) -> Positions:
    """Return the row that each of the `links` in the column `name` names, by one of the `keys` columns; or -1.

    All are texts, with "" for a gap. A link such as "id:20" is to an ID, and one that could be either is to a SKU.
    """
    codes, distinct = pd.factorize(links)
    wanted = pd.Series(list(map(loose_spelling, distinct)), dtype=object)
    is_id = wanted.str.startswith("id:").to_numpy(bool)
    found = np.full(len(distinct), -1)
    for key in sorted(keys, key=lambda key: names.SKU.matches(key) == name.lower().endswith("id")):
        is_open = (found < 0) & (distinct != "") & ~(is_id & names.SKU.matches(key))
        if is_open.any():
            spellings = list(map(loose_spelling, keys[key]))
            firsts = dict(zip(reversed(spellings), reversed(range(len(spellings))), strict=True))
            found[is_open] = [firsts.get(link.removeprefix("id:"), -1) for link in wanted[is_open]]
    rows = found[codes]
    is_sibling = gather(rows, rows, -1) == rows  # A row that names itself is only the first of a group.
    return np.where(is_sibling, -1, rows).astype(np.int32)


def _texts(column: FeatureColumn) -> Array:
    tags = as_tags(column)
    return gather(tags.labels, tags.codes, "")


def with_parents(table: Features, ids: Ids, is_given: Mapping[str, Mask], before: Features | None) -> Features:
    """Return the table with each child's gaps filled from its parent, and each parent's stock from its children.

    `is_given` marks the cells that have just been set, in the table that was `before`.
    """
    link = next((one for one in table.columns if names.PARENT.matches(one.name) and one.kind != "vector"), None)
    if link is None:
        return table
    others = [one for one in table.columns if names.ID.matches(one.name) or names.SKU.matches(one.name)]
    keys = {table.id_name: as_texts(ids.values)} | {one.name: _texts(one) for one in others if one.kind != "vector"}
    parents = parent_rows(link.name, _texts(link), keys)
    nowhere = np.zeros(len(ids), bool)
    given = {name: is_given.get(name, nowhere) for name in table.kinds()}
    columns = [
        one
        if names.ITEM_KEY.matches(one.name)
        else _inherited(one, parents, given[one.name], before and before.find(one.name))
        for one in table.columns
    ]
    table = replace(table, columns=tuple(columns))
    offered = offered_rows(table, np.flatnonzero(parents >= 0), parents, len(ids))
    return replace(table, columns=tuple(_rolled_up(one, parents, given[one.name], offered) for one in columns))


def _inherited(column: FeatureColumn, parents: Positions, is_given: Mask, old: FeatureColumn | None) -> FeatureColumn:
    """Fill the children's gaps, and change with a parent those cells that were the same as its own."""
    is_stock = stock_levels(column) is not None
    # A parent's earlier stock or price may have come from its children, and no child takes a sibling's.
    is_own = column.present & is_given if is_stock or is_price(column) else column.present
    takes = gather(is_own, parents, False) & ~column.present
    left = np.flatnonzero(gather(is_own & is_given, parents, False) & ~is_given)
    if old is not None and old.kind != "vector" and len(left):
        is_same = old.take(left).cells() == old.take(parents[left]).cells()
        if is_stock:  # It was shared, and not their sum, only if two or more had it.
            is_same &= np.bincount(parents[left], is_same, len(parents))[parents[left]] > 1
        takes[left[is_same]] = True
    return column.take(np.where(takes, parents, np.arange(len(parents)))) if takes.any() else column


def _rolled_up(column: FeatureColumn, parents: Positions, is_given: Mask, offered: Array) -> FeatureColumn:
    """Give the parents that have no stock or price of their own those of their children, where any has changed."""
    children = np.flatnonzero(parents >= 0)
    has_news = is_given | (np.bincount(parents[children], is_given[children], len(parents)) > 0)
    if (levels := stock_levels(column)) is not None:
        joint = joint_stock(column, children, parents, len(parents))
        takes = has_news & ~(is_given & (levels > 0))
    elif isinstance(column, NumberColumn) and is_price(column):
        joint = column.take(best_rows(offered, -column.values, parents, len(parents)))
        takes = has_news & ~(is_given & column.present)
    else:
        return column
    return with_cells(column, joint, np.where(takes & joint.present, np.arange(len(parents)), -1))
