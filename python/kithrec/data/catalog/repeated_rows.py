"""Making one row for each ID, from a catalogue or a feed that has several."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from kithrec._util.arrays import Array, Positions, gather
from kithrec._util.messages import quoted
from kithrec.data.catalog.features import FeatureColumn, Features, LabelColumn
from kithrec.data.readers.times import parse_dates
from kithrec.data.sparse import SparseRows
from kithrec.data.time_units import as_dates

_TIME_OF_CHANGE = re.compile(r"(?i).*(updated?|modified|changed|checked|timestamp).*|as.?of|date|time|date.?time|at|ts")
_TITLE = re.compile(r"(?i).*(title|name)")  # No change clears one, so a row without it continues another.
_VARIANT = re.compile(r"(?i).*(sku|variant|variation|option|image).*|size|colou?r")


def latest_rows(table: Features, owners: Positions, n_ids: int) -> tuple[Features, str]:
    """Return each ID's latest row, and a sentence that says so. Row j of `table` is of the ID owners[j], or -1.

    The latest is the last, unless a column such as "updated_at" says otherwise. Two layouts list parts of one record
    instead of changes to it: a row for each tag, and a row for each variant, whose blanks are the product's values.
    """
    rows = np.flatnonzero(owners >= 0)
    if np.bincount(owners[rows], minlength=1).max() < 2:
        return table.take(_last_rows(rows, owners, n_ids)), ""
    rule = "The last row of each stands"
    for column in table.columns:
        if _TIME_OF_CHANGE.fullmatch(column.name) and (times := _times(column)) is not None:
            rows = rows[np.argsort(times[rows].view(np.int64), kind="stable")]  # NaT is the least, as an integer.
            rule = f"The latest row of each, by {quoted(column.name)}, stands"
            break
    varying = [column.name for column in table.columns if column.kind != "vector" and _varies(column, owners)]
    last = _last_rows(rows, owners, n_ids)
    last_filled = {column.name: _last_rows(rows[column.present[rows]], owners, n_ids) for column in table.columns}
    titles = (column.name for column in table.columns if column.kind == "text" and _TITLE.fullmatch(column.name))
    has_variants = any(map(_VARIANT.fullmatch, varying)) or any(
        ((last_filled[name] >= 0) & (last_filled[name] != last)).any() for name in titles
    )
    columns: list[FeatureColumn] = []
    for column in table.columns:
        has_one_each = column.kind == "tags" and "separator" not in table.style(column.name)
        is_listed = has_one_each and (set(varying) <= {column.name} or not column.name.lower().endswith("s"))
        if isinstance(column, LabelColumn) and is_listed:
            columns.append(_united(column, owners, n_ids))
            rule += f", with the {quoted(column.name)} of all"
        else:
            columns.append(column.take(last_filled[column.name] if has_variants else last))
    return replace(table, columns=tuple(columns)), f"{rule}."


def _last_rows(rows: Array, owners: Positions, n_ids: int) -> Array:
    chosen = np.full(n_ids, -1)
    chosen[owners[rows]] = rows  # The last assignment to a place stands.
    return chosen


def _times(column: FeatureColumn) -> Array | None:
    """Return each row's time as datetime64, if the column holds dates or Unix times."""
    if isinstance(column, LabelColumn):
        if column.kind != "date":
            return None
        return gather(parse_dates(pd.Series(column.labels, dtype="string"), None), column.codes, "NaT")
    return as_dates(np.nan_to_num(column.values)) if column.kind == "number" else None


def _varies(column: FeatureColumn, owners: Positions) -> bool:
    """Whether the rows of some ID have different values."""
    values = column.codes if isinstance(column, LabelColumn) else pd.factorize(column.values)[0]
    is_filled = (values >= 0) & (owners >= 0)
    pairs = pd.unique(owners[is_filled].astype(np.int64) << 32 | values[is_filled])
    return len(pairs) > len(pd.unique(owners[is_filled]))


def _united(column: LabelColumn, owners: Positions, n_ids: int) -> LabelColumn:
    ids = owners[column.members.row_numbers()]
    shape = n_ids, len(column.labels)
    members = SparseRows.from_triplets(ids[ids >= 0], column.members.indices[ids >= 0], None, shape, "max")
    return replace(column, members=members).take(np.arange(n_ids))
