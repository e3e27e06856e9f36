"""The rows of a shop's export before its cells are parsed: which belong to one product, and what they share."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from kithrec._util.arrays import Array, Mask, Positions, distinct_values, gather
from kithrec.data.catalog import column_names as names
from kithrec.data.catalog.joint_values import Groups
from kithrec.data.catalog.parents import parent_rows
from kithrec.data.ids import as_texts

Columns: TypeAlias = "dict[str, pd.Series[Any]]"

_ROW_TYPE = names.ColumnName("^(item|(item |row |record )?type)$")
_CHILD_LIST = names.ColumnName("(variations|variants|children|associated skus|child skus)$")
_CHILD = re.compile(r"(?:^|[|,])\s*(?:sku=)?([^,|=]+)(?=[|,]|$)")  # Of "A,B", or of "sku=A,size=S|sku=B,size=M".


class ProductRows(NamedTuple):
    columns: Columns
    absent: dict[str, Mask]  # By column, the rows that say nothing of it, so that an update keeps what the model has.


def _texts(cells: "pd.Series[Any]") -> Array:
    """Return the cells as trimmed texts, with "" for a gap."""
    codes, distinct = distinct_values(cells.astype("string") if cells.dtype.kind in "Of" else cells)
    texts = as_texts(distinct)
    return gather(np.array([text.removesuffix(".0") for text in texts], object), codes, "")


def _is_blank(cells: "pd.Series[Any]") -> Mask:
    is_empty = cells.astype("string").eq("").fillna(False) if cells.dtype.kind == "O" else False
    return np.asarray(cells.isna() | is_empty, bool)


def _taken(cells: "pd.Series[Any]", rows: Array, where: Mask) -> "pd.Series[Any]":
    """Return the cells, with those of `rows` in the marked places."""
    return cells.iloc[np.where(where & (rows >= 0), rows, np.arange(len(rows)))].reset_index(drop=True)


def _records(cell: Any) -> list[dict[str, Any]]:
    if isinstance(cell, str) and re.match(r'\[\s*\{\s*"', cell):
        try:
            cell = json.loads(cell)
        except ValueError:
            return []
    return [one for one in cell if isinstance(one, dict)] if isinstance(cell, list | np.ndarray) else []


def _fields(record: dict[str, Any], start: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        yield from _fields(value, f"{start}{key}.") if isinstance(value, dict) else [(start + key, value)]


def with_a_row_for_each_variant(table: ProductRows) -> ProductRows:
    """Spread a column that lists each product's variants as records. Their fields get names such as "variants.sku"."""
    for name in names.VARIANT_LIST.among(table.columns):
        if any(lists := list(map(_records, table.columns[name]))):
            break
    else:
        return table
    rows = np.repeat(np.arange(len(lists)), [len(records) or 1 for records in lists])
    records = [dict(_fields(record)) for records in lists for record in records or [{}]]
    columns = {other: one.iloc[rows].reset_index(drop=True) for other, one in table.columns.items() if other != name}
    absent = {other: marks[rows] for other, marks in table.absent.items() if other != name}
    for key in dict.fromkeys(key for record in records for key in record):
        columns[f"{name}.{key}"] = pd.Series(np.fromiter((record.get(key) for record in records), object))
        absent[f"{name}.{key}"] = np.array([key not in record for record in records])
    return ProductRows(columns, absent)


def ids_in(columns: Columns, name: str) -> "pd.Series[Any]":
    """Return a column as IDs. In a column of groups, a product that is in none stands for itself."""
    own = names.SKU.among(columns) if "sku" in name.lower() else names.ID.among(columns)
    if not (names.GROUP.matches(name) and own):
        return columns[name]
    groups = _texts(columns[name])
    return pd.Series(np.where(np.isin(groups, ("", "0")), _texts(columns[own[0]]), groups), dtype=object)


def with_shared_fields(table: ProductRows, id_name: str) -> ProductRows:
    """Give variants the fields that only their product's row has, where that row does not become their parent item.

    Where it does, they name it in a column of parents.
    """
    if (by_type := _parents_by_type(table.columns)) is None:  # Else a variant may have the ID of another product.
        table = _filled_from_first_rows(table, id_name)
    columns = dict(table.columns)
    ids = columns[id_name] = ids_in(columns, id_name)
    link = next((name for name in names.PARENT.among(columns) if name != id_name), None)
    if link is not None:
        keys = {name: _texts(columns[name]) for name in (id_name, *names.ID.among(columns), *names.SKU.among(columns))}
        parents = parent_rows(link, _texts(columns[link]), keys)
        for name in names.STOCK.among(columns):  # A variant that draws on its parent's stock says just that.
            columns[name] = columns[name].mask(_texts(columns[name]) == "parent")
    elif by_type is not None:
        parents, is_part = by_type
        if not names.SKU.matches(id_name):  # Variants are then numbered apart from products, and would collide.
            ids = _taken(ids, parents, parents >= 0)
        ids = ids.astype(object).mask(is_part)
    elif (parents := _parents_by_list(columns)).max() < 0:
        return ProductRows(columns, table.absent)
    has_no_id = _is_blank(ids)
    if (is_orphan := gather(has_no_id, parents, False)).any():
        for name, cells in columns.items():
            if not names.ITEM_KEY.matches(name):
                columns[name] = _taken(cells, parents, is_orphan & _is_blank(cells))
    columns[id_name] = _taken(ids, parents, has_no_id & (link is not None))
    if link is None and names.SKU.matches(id_name):
        columns["parent"] = pd.Series(gather(_texts(ids), parents, ""), dtype=object)
        return ProductRows(columns, table.absent | {"parent": parents < 0})  # An update may lack a child's parent.
    return ProductRows(columns, table.absent)


def _filled_from_first_rows(table: ProductRows, id_name: str) -> ProductRows:
    """Fill the product's fields in the rows that have its handle and no title, from the row that has both."""
    columns = dict(table.columns)
    handle = next(iter(names.HANDLE.among(columns) + names.ID.among(columns)), None)
    title = next(iter(names.TITLE.among(columns)), None)
    if handle is None or title is None:
        return table
    is_later = _is_blank(columns[title]) & ~table.absent.get(title, np.False_)
    if not is_later.any():
        return table
    products, distinct = pd.factorize(pd.Series(_texts(columns[handle])).mask(_is_blank(columns[handle])))
    titled = np.flatnonzero(~is_later & (products >= 0))
    firsts = gather(Groups(titled[::-1], products, len(distinct)).last(), products, -1)
    is_later &= (firsts >= 0) | names.HANDLE.matches(handle)
    absent = dict(table.absent)
    for name, cells in table.columns.items():
        is_gap = is_later & _is_blank(cells)
        if not names.OF_ONE_VARIANT.matches(name) and 2 * is_gap.sum() > is_later.sum():
            absent[name] = absent.get(name, np.False_) | (is_gap & (firsts < 0))
            if handle != id_name:
                columns[name] = _taken(cells, firsts, is_gap)
    return ProductRows(columns, absent)


def _parents_by_type(columns: Columns) -> tuple[Positions, Mask] | None:
    """Return the product above each row that a column calls a variant, and mark the rows of pictures and the like."""
    for name in _ROW_TYPE.among(columns):
        types = pd.Series(_texts(columns[name]), dtype=str).str.lower()
        is_product = (types == "product").to_numpy()
        is_variant = types.isin(("variant", "sku")).to_numpy()
        is_part = types.isin(("image", "video", "rule")).to_numpy()
        for other in names.TITLE.among(columns) + names.PRICE.among(columns):  # A video may also be for sale.
            is_part = is_part & (_is_blank(columns[other]) | (types == "rule").to_numpy())
        if is_product[0] and not is_product.all() and (is_product | is_variant | is_part).all():
            above = np.maximum.accumulate(np.where(is_product, np.arange(len(types)), 0))
            return np.where(is_variant, above, -1).astype(np.int32), is_part
    return None


def _parents_by_list(columns: Columns) -> Positions:
    """Return the row that lists each row's SKU among its variants, or -1."""
    listing = {
        child.strip(): row
        for name in _CHILD_LIST.among(columns)
        for row, cell in enumerate(columns[name])
        if isinstance(cell, str)
        for child in _CHILD.findall(cell)
    }
    if not (listing and (skus := names.SKU.among(columns))):
        return np.full(1, -1, np.int32)
    return np.array([listing.get(sku, -1) for sku in _texts(columns[skus[0]])], np.int32)
