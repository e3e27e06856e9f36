"""Tables that hold who used what in another shape than a row for each pair, and would be misread as one."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from kithrec._util.messages import option, quoted, warn
from kithrec.data.readers.columns import ColumnRequest
from kithrec.data.readers.table import Table
from kithrec.errors import InputError

SAMPLE_ROWS = 2000
SAMPLE_COLUMNS = 50
BASKETS = "If each line is a basket, or a user and their list of items, give a row for each pair instead."

_MARKS = {"": "0", "false": "0", "no": "0", "na": "0", "nan": "0", "?": "0", "true": "1", "yes": "1", "x": "1"}
_HIGHEST_RATING = 10


def may_have_other_shape(wanted: Sequence[ColumnRequest], width: int) -> bool:
    roles = {request.role: request.column for request in wanted}
    return width > 2 and "user" in roles and roles.get("item", "") is None


def check_shape(source: str, sample: pd.DataFrame) -> None:
    """Refuse a wide table or one of baskets, by the first rows of a table whose item column has no name."""
    cells = sample.astype("string").fillna("").apply(lambda column: column.str.strip())
    cells = cells.loc[(cells != "").any(axis=1), (cells != "").any() | (cells.shape[1] > 4)]
    remedy = f"If it is pairs after all, name the columns with {option('user')} and {option('item')}."
    if len(cells) >= 3 and _is_wide(cells):
        raise InputError(
            f"{source} looks like a wide table, with a column for each item. Give a row for each pair, as pandas' "
            f"melt makes, or pass a matrix to Interactions.from_matrix. {remedy}"
        )
    if len(cells) >= 3 and _is_baskets(cells):
        raise InputError(f"{source} has items in every column. {BASKETS} {remedy}")


def _is_wide(cells: pd.DataFrame) -> bool:
    """Whether each user has one row, and then three or more columns of ratings, or of counts with gaps."""
    if cells.shape[1] < 4 or not cells.iloc[:, 0].is_unique:
        return False
    texts = pd.Series(cells.iloc[:, 1:].to_numpy().ravel()).str.lower().replace(_MARKS)
    numbers = pd.to_numeric(texts, errors="coerce").to_numpy(float).reshape(len(cells), -1)
    if np.isnan(numbers).any():
        return False
    are_ratings = (np.abs(numbers) <= _HIGHEST_RATING).all() and len(set(numbers[:, 0])) < len(numbers)
    return bool(are_ratings or min((numbers == 0).mean(), (numbers[:, 0] == 0).mean()) >= 0.25)


def _is_baskets(cells: pd.DataFrame) -> bool:
    """Whether rows are filled from the left, and the later columns hold the values that the first two do."""
    filled = (cells != "").to_numpy(bool)
    later = cells.iloc[:, 2:].to_numpy().ravel()
    if (filled[:, 1:] & ~filled[:, :-1]).any() or not len(later := later[later != ""]):
        return False
    lengths = len(set(filled.sum(axis=1)))
    is_text = pd.to_numeric(pd.Series(later), errors="coerce").isna().mean() > 0.5
    if not (lengths >= 3 or (is_text and (lengths == 2 or cells.shape[1] >= 4))):
        return False
    early = set(cells.iloc[:, :2].to_numpy().ravel())
    third = cells.iloc[filled[:, 2], 2]
    return bool(min(pd.Series(later).isin(early).mean(), third.isin(early).mean()) >= 0.3)


def warn_of_lists_in_cells(table: Table) -> None:
    """Warn if each user has one row, and their item is a list of parts that recur in other rows."""
    users = table.labels["user"]
    items = table.labels["item"].distinct
    if items.dtype != object or len(users.distinct) < len(users.codes) or len(items) < 3:
        return
    lists = [re.split(r"\s*[,;|]\s*", str(cell).strip("[]{}() ")) for cell in items[:SAMPLE_ROWS]]
    parts = [part for list in lists for part in list]
    if 2 * sum(len(list) > 1 for list in lists) > len(lists) and 3 * len(set(parts)) <= 2 * len(parts):
        example = next(cell for cell, pieces in zip(items, lists, strict=False) if len(pieces) > 1)
        warn(f"{table.source} has items such as {quoted(example)}, and each was taken as one item. {BASKETS}")
