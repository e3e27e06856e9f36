"""Reading columns of data frames: pandas' and dicts as they are, and anyone else's through Narwhals."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from kithrec._util.arrays import Array
from kithrec.data.readers.columns import ColumnRequest
from kithrec.data.readers.fields import LISTS, Fields, Route, Selection
from kithrec.data.readers.shape_checks import SAMPLE_COLUMNS, SAMPLE_ROWS, check_shape, may_have_other_shape
from kithrec.data.readers.table import JSON_TEXT, Table, report_itemless
from kithrec.errors import InputError, InputTypeError

_BATCH_ROWS = 10_000


def as_frame(given: Any, source: str) -> Any:
    """Return a table that can be read more than once. A query is run, and a stream is read to its end."""
    if isinstance(given, Mapping | pd.DataFrame):
        return given
    import narwhals as nw

    frame = nw.from_native(given, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        return frame.collect("pandas").to_native() if frame.implementation.is_duckdb() else frame.collect()
    if isinstance(frame, nw.DataFrame):
        return frame
    if hasattr(given, "__arrow_c_stream__") and hasattr(given, "schema"):
        return nw.from_arrow(given, backend="pyarrow")
    raise InputTypeError(
        f"{source} must be a pandas, Polars, Arrow or DuckDB table, or a dict of columns, not a {type(given).__name__}."
    )


def _as_series(column: Any) -> "pd.Series[Any]":
    """Return a column as a Series, in which records, lists and a matrix's rows are Python's own."""
    if isinstance(column, pd.Series):
        arrow = getattr(column.dtype, "pyarrow_dtype", None)
        if arrow is None or not (arrow.num_fields or hasattr(arrow, "extension_name")):  # Such as Arrow's uuid.
            return column
        return _as_series(column.array.__arrow_array__().to_pylist())  # type: ignore[attr-defined]
    if hasattr(column, "__arrow_c_stream__"):
        return _from_narwhals(column)
    if isinstance(column, list | tuple) or np.ndim(column) == 2:
        return pd.Series(np.fromiter(column, object))  # NumPy would turn [1, 2.5] or [1, "a"] into one type.
    return pd.Series(np.atleast_1d(column), copy=False)


def _from_narwhals(given: Any) -> "pd.Series[Any]":
    import narwhals as nw

    column = nw.from_native(given, series_only=True)
    dtype = column.dtype
    is_whole = (dtype.is_integer() or dtype.is_boolean()) and not column.null_count()  # A null would make them floats.
    if not (is_whole or dtype.is_float() or dtype.is_temporal() or dtype in (nw.String, nw.Categorical, nw.Enum)):
        return pd.Series(np.fromiter(column.to_list(), object))
    if column.implementation.is_pyarrow():
        return pd.Series(column.to_native().to_pandas())  # Arrow's own conversion keeps a dictionary's nulls.
    series = pd.Series(column.to_numpy(), copy=False)  # Polars' own to_pandas needs pyarrow.
    zone = getattr(dtype, "time_zone", None)
    return series if zone is None else pd.to_datetime(series, utc=True).dt.tz_convert(zone)


def _as_feature(series: "pd.Series[Any]") -> "pd.Series[Any]":
    if "date" in str(getattr(series.dtype, "pyarrow_dtype", "")):
        return pd.Series(np.fromiter(series.tolist(), object))
    is_whole = infer_dtype(series) == "integer" and series.hasnans  # As floats, long ones would be rounded.
    return (series if is_whole else series.infer_objects()).reset_index(drop=True)


def _column(frame: Any, j: int) -> Any:
    if isinstance(frame, Mapping):
        return list(frame.values())[j]
    return frame.iloc[:, j] if isinstance(frame, pd.DataFrame) else frame[frame.columns[j]]


def _parsed(cell: Any) -> Any:
    """Return a cell with JSON text parsed. Its decimals stay text, since they may be IDs."""
    if isinstance(cell, list) and cell and all(isinstance(entry, tuple) and len(entry) == 2 for entry in cell):
        return dict(cell)  # A map, as Arrow gives it.
    if isinstance(cell, str) and cell.lstrip()[:1] in ("[", "{"):
        with suppress(ValueError):
            return json.loads(cell, parse_float=str)
    return cell


def _fields_of(frame: Any, wanted: Sequence[ColumnRequest]) -> Fields:
    """Find the columns and fields, in as many rows as it takes to meet the wanted ones."""
    fields = Fields(frame if isinstance(frame, Mapping) else frame.columns, wanted)
    for j in fields.usable_columns():
        column = _column(frame, j)
        is_flat = isinstance(column, str | bytes) or getattr(getattr(column, "dtype", None), "kind", "O") in "biufM"
        if is_flat or not hasattr(column, "__getitem__"):
            continue
        rows = getattr(column, "iloc", column)
        for start in range(0, len(column), _BATCH_ROWS):
            head = _as_series(rows[start : start + 1]).dropna()
            if len(head) and not _is_nested(head.iloc[0]):
                break
            for cell in _as_series(rows[start : start + _BATCH_ROWS]):
                fields.add((j,), _parsed(cell))
            if fields.has_wanted():
                break
    return fields


def _is_nested(cell: object) -> bool:
    if isinstance(cell, str):
        return cell in ("[]", "{}") or JSON_TEXT.match(cell) is not None
    return isinstance(cell, (dict, *LISTS))


def column_names(frame: Any, source: str) -> list[Any]:
    """Return the names of a table's columns, and the dotted ones of its fields."""
    return _fields_of(as_frame(frame, source), []).names


def _followed(columns: dict[Route, "pd.Series[Any]"], selection: Selection) -> tuple[dict[Route, Array], Array]:
    """Return the cells at each step into a column's records, and the frame's row that each comes from."""
    rows = np.arange(len(next(iter(columns.values()))))
    nodes: dict[Route, Array] = {}
    for route, step in selection.steps.items():
        if len(route) > 1:
            values = (cell.get(route[-1]) if isinstance(cell, dict) else None for cell in nodes[route[:-1]])
            nodes[route] = np.fromiter(values, object)
        elif step != "keep":
            nodes[route] = columns[route].to_numpy(object)[rows]
        if step != "keep":
            members = [list(one) or [None] if isinstance(one, LISTS) else [one] for one in map(_parsed, nodes[route])]
            lengths = np.fromiter(map(len, members), np.int64)
            if step == "only" and (lengths > 1).any():
                raise selection.list_error(route)
            rows = rows.repeat(lengths)
            nodes = {earlier: cells.repeat(lengths) for earlier, cells in nodes.items()}
            nodes[route] = np.fromiter(chain.from_iterable(members), object)
    return nodes, rows


def read_frame(frame: Any, wanted: Sequence[ColumnRequest], source: str) -> Table:
    frame = as_frame(frame, source)
    selection = (fields := _fields_of(frame, wanted)).select(source)
    columns = {route: _as_series(_column(frame, route[0])) for route in selection.steps if len(route) == 1}
    if len({len(column) for column in columns.values()}) > 1:
        raise InputError(f"{source} has columns of different lengths. Give each a value for every row.")
    if selection.is_by_place and may_have_other_shape(wanted, width := len(fields.columns)):
        sample = [_as_series(_column(frame, j)).iloc[:SAMPLE_ROWS] for j in range(min(width, SAMPLE_COLUMNS))]
        texts = [series.astype(object).map(_cell_text).reset_index(drop=True) for series in sample]
        check_shape(source, pd.concat(texts, axis=1, ignore_index=True))
    rows = None
    itemless = 0
    inner = {}
    if set(selection.steps.values()) != {"keep"}:
        nodes, rows = _followed(columns, selection)
        kept = ~pd.isna(nodes[selection.needed]) if selection.needed else np.ones(len(rows), bool)
        rows = rows[kept]
        itemless = len(kept) - len(rows)
        columns = {route: column.iloc[rows] for route, column in columns.items()}
        inner = {route: pd.Series(cells[kept], dtype=object) for route, cells in nodes.items()}
    whole = inner | columns  # As a feature, a column keeps its lists.
    features = {j: _as_feature(whole[selection.routes[j]]) for j in selection.others}
    table = selection.table(True, [(columns | inner)[route] for route in selection.chosen], features)
    report_itemless(itemless, table.names[wanted[:2][-1].role], wanted)
    return replace(table, row_numbers=rows, itemless=itemless)


def _cell_text(cell: object) -> str:
    return "" if pd.isna(cell) is True else str(cell)
