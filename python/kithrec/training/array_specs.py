"""How a model declares its arrays. Saving, loading, checking and matching them to new IDs all follow from that."""

import math
from typing import NamedTuple, TypeAlias

import numpy as np


class Axis(NamedTuple):
    """An axis whose length follows the number of users or of items, or else is the same wherever its name is."""

    side: str  # "user", "item", or any other name. A dense array must be the first to have one of those.
    each: int = 1  # Rows for each of them.


USERS = Axis("user")
ITEMS = Axis("item")


class DenseSpec(NamedTuple):
    """An array whose values lie strictly between `low` and `high`. Only its first axis may be an Axis."""

    shape: tuple[int | Axis, ...]
    low: float = -math.inf
    high: float = math.inf
    dtype: type = np.float32
    is_optional: bool = False  # Whether a fit, and so a file, may lack it.


class SparseSpec(NamedTuple):
    """SparseRows, with no stored zero. Its values lie strictly between `low` and `high`."""

    rows: Axis
    columns: Axis
    low: float = -1e14  # So that no sum of them overflows.
    high: float = 1e14
    is_optional: bool = False


Specs: TypeAlias = dict[str, DenseSpec | SparseSpec]
