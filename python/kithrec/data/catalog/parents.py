"""Variants that are items of their own, and name their parent: what each takes from the other."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from kithrec._util.arrays import Array, Mask, Positions, gather
from kithrec.data.catalog import column_names as names
from kithrec.data.catalog.features import FeatureColumn, Features, first_labels, with_cells
from kithrec.data.catalog.joint_values import Groups, is_offer, stock_levels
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
    # Links that reach no row without one are to something else, such as a category, or to the first of a group.
    is_top = np.isin(distinct, ("", "0"))[codes]
    is_parent = is_top | gather(is_top, rows, False)
    return np.where(gather(is_parent, rows, False) & ~is_top, rows, -1).astype(np.int32)


def with_parents(table: Features, ids: Ids, new: Features, before: Features | None) -> Features:
    """Return the table with each child's gaps filled from its parent, and each parent's stock from its children.

    `new` has the cells that have just been set, in the table that was `before`.
    """
    link = next((one for one in table.columns if names.PARENT.matches(one.name) and one.kind != "vector"), None)
    if link is None:
        return table
    others = [one for one in table.columns if names.ID.matches(one.name) or names.SKU.matches(one.name)]
    keys = {one.name: first_labels(one) for one in others if one.kind != "vector"}
    parents = parent_rows(link.name, first_labels(link), {table.id_name: as_texts(ids.values)} | keys)
    table = table.with_columns(
        _inherited(one, parents, new.given(one.name), before.find(one.name) if before else None)
        for one in table.columns
        if not names.ITEM_KEY.matches(one.name)
    )
    children = Groups(np.flatnonzero(parents >= 0), parents, len(ids))
    offered = children.offered(table)
    return table.with_columns(
        _rolled_up(one, children, offered, new.given(one.name)) for one in table.columns if is_offer(one)
    )


def _inherited(column: FeatureColumn, parents: Positions, is_given: Mask, old: FeatureColumn | None) -> FeatureColumn:
    """Fill the children's gaps, and change with a parent those cells that were the same as its own."""
    is_stock = stock_levels(column) is not None
    # A parent's earlier stock or price may have come from its children, and no child takes a sibling's.
    is_own = column.present & is_given if is_offer(column) else column.present
    takes = gather(is_own, parents, False) & ~column.present
    left = np.flatnonzero(gather(is_own & is_given, parents, False) & ~is_given)
    if old is not None and old.kind != "vector" and len(left):
        is_same = old.take(left).cells() == old.take(parents[left]).cells()
        if is_stock:  # It was shared, and not their sum, only if two or more had it.
            is_same &= np.bincount(parents[left], is_same, len(parents))[parents[left]] > 1
        takes[left[is_same]] = True
    return column.take(np.where(takes, parents, np.arange(len(parents)))) if takes.any() else column


def _rolled_up(column: FeatureColumn, children: Groups, offered: Groups, is_given: Mask) -> FeatureColumn:
    """Give the parents that have no stock or price of their own those of their children, where any has changed."""
    joint = children.joint(column, offered)
    has_own = is_given & (column.present if (levels := stock_levels(column)) is None else levels > 0)
    takes = (is_given | children.any(is_given)) & ~has_own & joint.present
    return with_cells(column, joint, np.where(takes, np.arange(len(takes)), -1))
