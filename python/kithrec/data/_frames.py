"""Reading columns of pandas, Polars and Arrow tables."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from .._errors import InputError, InputTypeError
from ._table import Table, Wanted, choose, table_of


def _as_series(column: Any) -> "pd.Series[Any]":
    if isinstance(column, pd.Series):
        return column
    if isinstance(column, list | tuple):
        return pd.Series(column, dtype=object)  # NumPy would turn [1, 2.5] or [1, "a"] into one type.
    if hasattr(column, "to_pandas") and hasattr(column, "num_chunks"):
        return pd.Series(column.to_pandas())  # Arrow's own conversion keeps the nulls of a dictionary column.
    return pd.Series(np.asarray(column), copy=False)


def read_frame(frame: Any, wanted: Sequence[Wanted], source: str) -> Table:
    if isinstance(frame, Mapping):
        names = list(frame)
    elif hasattr(frame, "column_names"):
        names = list(frame.column_names)
    elif hasattr(frame, "__array__") and hasattr(frame, "columns"):
        names = list(frame.columns)
    else:
        raise InputTypeError(
            f"{source} must be a pandas, Polars or Arrow table, or a dict of columns, not a {type(frame).__name__}."
        )
    positions = choose(source, names, wanted)
    columns = [_as_series(frame.iloc[:, j] if isinstance(frame, pd.DataFrame) else frame[names[j]]) for j in positions]
    if len({len(column) for column in columns}) > 1:
        raise InputError(f"{source} has columns of different lengths. Give each a value for every row.")
    return table_of(source, names, wanted, positions, columns)
