"""Reading SciPy's sparse matrices."""

import sys
from contextlib import suppress
from typing import Any

import numpy as np

from kithrec._util.messages import quoted
from kithrec._util.resources import require_memory
from kithrec.data.graph import Graph
from kithrec.data.ids import Ids, as_id_array, as_texts, normalised, require_countable
from kithrec.data.sparse import LARGEST_VALUE, SparseRows, as_values
from kithrec.errors import InputError, InputTypeError


def is_sparse(value: object) -> bool:
    sparse = sys.modules.get("scipy.sparse")  # Whoever holds a sparse matrix has imported it.
    return sparse is not None and bool(sparse.issparse(value))


def read_matrix(matrix: Any, name: str) -> SparseRows:
    """Convert a matrix of any format and real dtype. Repeated pairs are summed, and stored zeros are left out."""
    if not is_sparse(matrix) or matrix.ndim != 2:
        found = f"{matrix.ndim}-D one" if is_sparse(matrix) else type(matrix).__name__
        raise InputTypeError(
            f"{name} must be a 2-D SciPy sparse matrix, not a {found}. Wrap a dense array in scipy.sparse.csr_array; "
            "read a table with Interactions.from_frame, and a file with Interactions.read."
        )
    if matrix.dtype.kind not in "biuf":
        raise InputTypeError(f"{name} holds {matrix.dtype} values. Give real numbers.")
    n_rows, n_columns = map(int, matrix.shape)
    require_countable(n_rows, "user")
    require_countable(n_columns, "item")
    job = f"A matrix of {n_rows:,} by {n_columns:,}"
    require_memory(24 * n_rows + 8 * n_columns + 24 * matrix.nnz, job, "Leave out its empty rows and columns.")
    if matrix.format == "csr":
        with suppress(ValueError):  # The slower way names the fault.
            return _read_rows(matrix)
    try:
        entries = matrix.tocoo(copy=False)
    except ValueError as error:
        raise InputError(f"{name} is malformed ({error}). Build it again.") from None
    if (bad := ~(np.abs(entries.data) <= np.float64(LARGEST_VALUE))).any():
        at = bad.argmax()
        raise InputError(
            f"{name} holds {entries.data[at]} at row {entries.row[at]}, column {entries.col[at]}. "
            f"Values must be finite, and below {LARGEST_VALUE:.0e}."
        )
    return SparseRows.from_triplets(entries.row, entries.col, entries.data, (n_rows, n_columns))


def _read_rows(matrix: Any) -> SparseRows:
    if (
        matrix.indices.dtype != np.int32
        and not 0 <= matrix.indices.min(initial=0) <= matrix.indices.max(initial=0) < 2**31
    ):
        raise ValueError
    if len(matrix.indptr) != matrix.shape[0] + 1:
        raise ValueError
    with np.errstate(over="ignore"):
        values = as_values(matrix.data)
    indptr = np.ascontiguousarray(matrix.indptr, np.int64)
    return SparseRows.from_terms((indptr, np.ascontiguousarray(matrix.indices, np.int32), values, int(matrix.shape[1])))


def read_graph(matrix: Any, n_users: int, directed: bool) -> Graph:
    links = read_matrix(matrix, "friends").likes()
    if links.shape != (n_users, n_users):
        raise InputError(
            f"The friends matrix is {links.n_rows:,} by {links.n_columns:,}. It needs a row and a column for each of "
            f"the {n_users:,} users, in the order of user_ids."
        )
    return Graph.from_links(links.row_numbers(), links.indices, n_users, directed)


def axis_ids(given: object, count: int, noun: str, as_text_always: bool, argument: str | None = None) -> Ids:
    """The IDs of a matrix's rows or columns, in the order given."""
    argument = argument or f"{noun}_ids"
    values = np.arange(count, dtype=np.int64) if given is None else normalised(as_id_array(given)).copy()
    ids = Ids(as_texts(values) if as_text_always else values)
    if len(ids) != count:
        raise InputError(
            f"{argument} has {len(ids):,} IDs for {count:,} {noun}s. Give one each; rows are users or documents."
        )
    if ids.are_text and (blank := ids.find_one("")) >= 0:
        raise InputError(f"{argument} has no ID at position {blank:,}. Fill it in.")
    if given is not None and (repeat := ids.first_repeat()) is not None:
        raise InputError(f"{argument} has {quoted(repeat)} more than once. Give each {noun} an ID of its own.")
    return ids
