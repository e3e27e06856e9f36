"""How a model declares its arrays. Saving, loading, checking and matching them to new IDs all follow from that."""

import math
from typing import Literal, NamedTuple, TypeAlias

import numpy as np


class Axis(NamedTuple):
    """An axis whose length follows the number of users or of items."""

    side: Literal["user", "item"]
    each: int = 1  # Rows for each of them.

    def length(self, n_users: int, n_items: int) -> int:
        return self.each * (n_users if self.side == "user" else n_items)


USERS = Axis("user")
ITEMS = Axis("item")


class DenseSpec(NamedTuple):
    """An array whose values lie strictly between `low` and `high`. Only its first axis may be an Axis."""

    shape: tuple[int | Axis, ...]
    low: float = -math.inf
    high: float = math.inf
    dtype: type = np.float32


class SparseSpec(NamedTuple):
    """SparseRows, with no stored zero."""

    rows: Axis
    columns: Axis


Specs: TypeAlias = dict[str, DenseSpec | SparseSpec]
