"""Tables that hold who used what in another shape than a row for each pair, and would be misread as one."""

import re
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from kithrec._util.messages import listed, mid_sentence, option, quoted, warn
from kithrec.data.readers.columns import ColumnRequest, likely_columns, squeezed
from kithrec.data.readers.kind_columns import OTHER_KIND, PLAIN_TARGET
from kithrec.data.readers.table import Categorical, Table
from kithrec.errors import InputError

SAMPLE_ROWS = 2000
SAMPLE_COLUMNS = 50
BASKETS = "If each line is a basket, or a user and their list of items, give a row for each pair instead."

_MARKS = {"": "0", "false": "0", "no": "0", "na": "0", "nan": "0", "?": "0", "true": "1", "yes": "1", "x": "1"}
_HIGHEST_RATING = 10
_FEW_WORDS = 5
_NOT_IDS = {
    "e-mail addresses": r"[^@\s]+@[^@\s]+\.[a-z]+",
    "dates": r"(\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/.]\d\d?[-/.](\d\d){1,2}|\d\d?(?=:))([t ,]*\d*:\d\d.*)?",
    "amounts": r"-?[$£€¥] ?[\d.,]+|-?[\d.,]+ ?[$£€¥]|-?\d{1,5}[.,]\d\d",
    "types of event": f"{PLAIN_TARGET.pattern}|{OTHER_KIND.pattern}|rate|track|page|user|item|paid|refunded",
}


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


def check_columns(table: Table, roles: Sequence[str], read: Callable[[ColumnRequest], Categorical]) -> None:
    """Refuse a table if the columns that were guessed for `roles` hold something else than users or items.

    A plain name is believed, unless another column has a likely one too. `read` gives one more column.
    """
    for role in roles if table.layout.width > 2 else ():
        name = table.names[role]
        rivals = [table.unused[group[0]] for group in likely_columns(role, table.unused)]
        is_named = bool(likely_columns(role, [name]))
        if is_named and not (role == "item" and rivals):
            continue
        fault = _key_fault(table, role)
        if fault and not is_named and (not table.unused or _has_ratings_third(table, read)):
            fault = None  # A test set may have one rating for each user.
        if fault := fault or (None if is_named else _cell_fault(table, role)):
            other = f", such as {quoted(rivals[0])}" if rivals else ""
            raise InputError(
                f"Column {quoted(name)} of {mid_sentence(table.source)} seems to hold {fault}, and not {role}s. "
                f"Name the columns with {option('user')} and {option('item')}{other}."
            )


def _has_ratings_third(table: Table, read: Callable[[ColumnRequest], Categorical]) -> bool:
    """Whether the third column has ratings, and so cannot hold the items."""
    cells = pd.Series(read(ColumnRequest("third", "value", 2, "label", is_again=True)).distinct)
    return bool(pd.to_numeric(cells, errors="coerce").between(0, _HIGHEST_RATING).all())


def _key_fault(table: Table, role: str) -> str | None:
    """Tell a column that numbers the rows, or each order's lines."""
    codes, distinct = table.labels[role]
    is_serial = distinct.dtype.kind == "i" and len(distinct) > 0 and np.ptp(distinct) < len(distinct)
    is_line = squeezed(table.names[role]) in ("id", "item", "itemid") and (role == "item" or is_serial)
    if len(distinct) == len(codes) >= (5 if is_line and is_serial else 20 if is_serial else 200):
        return "the key of each row"
    first = codes[:SAMPLE_ROWS]
    if role == "item" and is_line and is_serial and len(first) >= 5 and distinct.min() == 1 and len(distinct) < 100:
        numbers = distinct[first]
        if ((numbers[1:] == 1) | (np.diff(numbers) == 1)).all() and (numbers == 1).sum() > 2:
            return "the number of each line in its order"
    return None


def _cell_fault(table: Table, role: str) -> str | None:
    codes, distinct = table.labels[role]
    cells = [str(cell).strip().lower() for cell in distinct[:SAMPLE_ROWS]]
    for fault, pattern in _NOT_IDS.items():
        is_possible = "mail" not in fault or not any("@" in str(one) for one in table.labels["user"].distinct[-20:])
        if is_possible and 2 * sum(bool(re.fullmatch(pattern, cell)) for cell in cells) > len(cells):
            return fault
    if len(cells) <= _FEW_WORDS and len(codes) >= 200 and not any(map(re.compile(r"\d").search, cells)):
        return f"a few words ({listed(cells)})"
    pairs = pd.DataFrame({side: table.labels[side].codes[:SAMPLE_ROWS] for side in ("user", "item")})
    users = pairs["user"].nunique()
    if role == "item" and len(pairs) - users >= 20 and len(pairs.drop_duplicates()) == users > _FEW_WORDS:
        return f"one value for each {quoted(table.names['user'])}, as an order has one customer"
    return None
