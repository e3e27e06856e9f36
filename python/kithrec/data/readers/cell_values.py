"""What one cell of a table of features holds: a text, tags or a vector."""

import json
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from kithrec._util.arrays import Array
from kithrec.data.ids import as_text
from kithrec.data.readers.parsing import DUMPED_NULL

_GAPS = {"", DUMPED_NULL, "NULL", "null", "NaN", "nan", "<NA>", "#N/A", "[]"}
_LIST_MEMBER = re.compile(r"""(?:"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)')(:?)|([^,\s\[\]{}][^,\[\]{}]*)""")
_LISTS = list, tuple, set, frozenset, np.ndarray
NESTED = dict, *_LISTS


def text_of(cell: object) -> str:
    """Return a cell as text, with "" for a gap."""
    if not isinstance(cell, str):
        if isinstance(cell, bool | np.bool_):
            return str(cell).lower()
        if isinstance(cell, float | np.floating) and not abs(float(cell)) < 2**24:  # `as_text` refuses these as IDs.
            return "" if cell != cell else f"{cell:.15g}"
        if cell is pd.NA or cell is pd.NaT or cell is np.ma.masked:
            return ""
    return "" if (text := as_text(cell)) in _GAPS else text


def is_bracketed(text: str) -> bool:
    """Whether the text is one list or record, which "[New] Tea [500 g]" is not."""
    return text[0] + text[-1] in ("[]", "{}") and (text[1] in "[{\"'" or not re.search(r"[\]}]", text[:-1]))


def tags_in_text(text: str) -> Iterator[str]:
    """Yield the tags in the text of a list or a record, as JSON, Python, DuckDB or PostgreSQL writes it."""
    key = ""
    for double, single, colon, bare in _LIST_MEMBER.findall(text):
        member = text_of(re.sub(r"\\(u[\da-fA-F]{4}(?:\\ud[c-f]..)?|.)", _unescaped, double + single + bare))
        if colon:
            key = f"{member}="
        elif member and bare != "None":
            yield key + member


def _unescaped(found: re.Match[str]) -> str:
    try:
        return str(json.loads(f'"{found[0]}"'))
    except ValueError:
        return found[1]


def tags_in(cell: Any, key: str = "") -> Iterator[str]:
    """Yield what is in a list, however deep. A record's fields come as "colour=red"."""
    if isinstance(cell, dict):
        for name, member in cell.items():
            yield from tags_in(member, f"{name}=")
    elif isinstance(cell, _LISTS) and cell is not np.ma.masked:
        for member in cell:
            is_entry = isinstance(member, tuple) and len(member) == 2  # Of a map, as Arrow gives it.
            yield from tags_in(member[1], f"{member[0]}=") if is_entry else tags_in(member, key)
    elif text := text_of(cell):
        yield key + text


def as_vector(cell: Any) -> Array | None:
    """Return the cell as a vector, which is empty for a gap, or None if it is no vector."""
    if isinstance(cell, dict):
        cell = list(cell.values())
    elif not isinstance(cell, _LISTS):
        cell = text_of(cell).strip("[]{}").replace(",", " ").split()
    try:
        vector = np.ma.filled(np.ma.asarray(cell, np.float64), np.nan) if np.ma.isMA(cell) else np.asarray(cell, float)
    except (TypeError, ValueError):
        return None
    if vector.ndim == 1 and np.isnan(vector).all():
        return vector[:0]
    return vector.astype(np.float32) if vector.ndim == 1 and (np.abs(vector) < 1e18).all() else None
