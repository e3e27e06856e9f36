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


def unit_rows(vectors: Floats) -> Floats:
    """A row of zeros stays so."""
    norms = np.sqrt(np.einsum("ij,ij->i", vectors, vectors, dtype=np.float64))[:, None]
    unit: Floats = np.divide(vectors, norms, out=np.zeros_like(vectors), where=norms > 0, casting="same_kind")
    return unit
