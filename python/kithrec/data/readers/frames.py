"""Reading columns of pandas, Polars and Arrow tables."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from kithrec.data.readers.columns import ColumnRequest, choose, other_positions
from kithrec.data.readers.shape_checks import SAMPLE_COLUMNS, SAMPLE_ROWS, check_shape, may_have_other_shape
from kithrec.data.readers.table import Table, table_of
from kithrec.errors import InputError, InputTypeError


def _as_series(column: Any) -> "pd.Series[Any]":
    if isinstance(column, pd.Series):
        is_extension = hasattr(getattr(column.dtype, "pyarrow_dtype", None), "extension_name")  # Such as Arrow's uuid.
        return pd.Series(column.tolist(), dtype=object) if is_extension else column
    if isinstance(column, list | tuple):
        return pd.Series(column, dtype=object)  # NumPy would turn [1, 2.5] or [1, "a"] into one type.
    if hasattr(column, "to_pandas") and hasattr(column, "num_chunks"):
        return pd.Series(column.to_pandas())  # Arrow's own conversion keeps the nulls of a dictionary column.
    series = pd.Series(np.asarray(column), copy=False)
    zone = getattr(getattr(column, "dtype", None), "time_zone", None)  # Polars gives NumPy the times in UTC.
    return series if zone is None else series.dt.tz_localize("UTC").dt.tz_convert(zone)


def _as_feature(column: Any) -> "pd.Series[Any]":
    """Return a column of features as a Series. A matrix gives a vector for each row."""
    dtype = getattr(column, "dtype", None)
    if len(getattr(column, "shape", ())) == 2 or getattr(dtype, "is_nested", bool)():
        return pd.Series(np.fromiter(column.to_list() if hasattr(column, "to_list") else column, object))
    if (arrow := getattr(dtype, "pyarrow_dtype", None)) is not None and (arrow.num_fields or "date" in str(arrow)):
        return pd.Series(np.fromiter(column.tolist(), object))
    series = _as_series(column).infer_objects().reset_index(drop=True)
    if series.dtype.kind == "f" and "int" in str(getattr(column, "type", dtype)).lower():  # Nulls made them floats.
        return pd.Series(column.to_pylist() if hasattr(column, "to_pylist") else column.to_list(), dtype=object)
    return series


def column_names(frame: Any, source: str) -> list[Any]:
    if isinstance(frame, Mapping):
        return list(frame)
    if hasattr(frame, "column_names"):
        return list(frame.column_names)
    if hasattr(frame, "__array__") and hasattr(frame, "columns"):
        return list(frame.columns)
    raise InputTypeError(
        f"{source} must be a pandas, Polars or Arrow table, or a dict of columns, not a {type(frame).__name__}."
    )


def read_frame(frame: Any, wanted: Sequence[ColumnRequest], source: str) -> Table:
    names = column_names(frame, source)

    def column(j: int) -> Any:
        return frame.iloc[:, j] if isinstance(frame, pd.DataFrame) else frame[names[j]]

    positions, is_by_place = choose(source, names, wanted)
    columns = [_as_series(column(j)) for j in positions]
    others = {j: _as_feature(column(j)) for j in other_positions(names, wanted, positions)}
    if len({len(column) for column in (*columns, *others.values())}) > 1:
        raise InputError(f"{source} has columns of different lengths. Give each a value for every row.")
    if is_by_place and may_have_other_shape(wanted, len(names)):
        sample = [_as_series(column(j)).iloc[:SAMPLE_ROWS] for j in range(min(len(names), SAMPLE_COLUMNS))]
        texts = [series.astype(object).map(_cell_text).reset_index(drop=True) for series in sample]
        check_shape(source, pd.concat(texts, axis=1, ignore_index=True))
    return table_of(source, names, True, wanted, positions, columns, others)


def _cell_text(cell: object) -> str:
    return "" if pd.isna(cell) is True else str(cell)
