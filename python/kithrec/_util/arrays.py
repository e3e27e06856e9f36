"""Names for the array types that cross module boundaries."""

from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[np.float32]
Positions: TypeAlias = NDArray[np.int32]  # Row or column numbers. Where it is allowed, -1 means "none".
Offsets: TypeAlias = NDArray[np.int64]
Mask: TypeAlias = NDArray[np.bool_]

_A = TypeVar("_A", bound=Array)


def read_only(array: _A) -> _A:
    """A view through which a caller cannot change what kithrec holds."""
    view = array.view()
    view.flags.writeable = False
    return view


def gather(values: _A, positions: Array, absent: object = 0) -> _A:
    """values[positions], with `absent` wherever the position is -1."""
    result: _A = np.full((len(positions), *values.shape[1:]), absent, values.dtype)  # type: ignore[assignment]
    present = positions >= 0
    result[present] = values[positions[present]]
    return result


def renumbering(kept: Mask) -> Positions:
    """Return each position's new number once those that are not `kept` are gone, and -1 for those."""
    return np.where(kept, np.cumsum(kept) - 1, -1).astype(np.int32)


def distinct_values(column: Any) -> tuple[Array, Array]:
    """Return the codes and the distinct values. pandas 2's factorize merges texts that differ only after a NUL."""
    import pandas as pd

    codes, distinct = pd.factorize(column)
    distinct = np.asarray(distinct)
    if distinct.dtype == object and "\0" in "".join([one for one in distinct if isinstance(one, str)]):
        # With a value that is not text among them, it compares Python's objects.
        codes, distinct = pd.factorize(np.append(np.asarray(column, object), np.array([None], object)))
        return codes[:-1], distinct
    return codes, distinct


def unit_rows(vectors: Floats) -> Floats:
    """Scale each row to length 1. A row of zeros stays so."""
    norms = np.sqrt(np.einsum("ij,ij->i", vectors, vectors, dtype=np.float64))[:, None]
    unit: Floats = np.divide(vectors, norms, out=np.zeros_like(vectors), where=norms > 0, casting="same_kind")
    return unit
