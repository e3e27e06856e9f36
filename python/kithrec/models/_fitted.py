"""Everything that a fit leaves behind. It never changes, so a model swaps it whole and any thread may read it."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np

from .._arrays import Array, Floats
from .._errors import InputError
from ..data._assembly import Parts
from ..data._blocks import Blocks
from ..data._corpus import Corpus
from ..data._events import Events
from ..data._graph import Graph
from ..data._ids import Ids
from ..data._interactions import Interactions
from ..data._latest import LatestTimes
from ..data._sparse import SparseRows
from ..data._tokeniser import Tokeniser

_T = TypeVar("_T")

_LARGEST = 1e14  # A sum of 2³¹ squares of it fits in float32.


class Learned(NamedTuple):
    """score(u, i) = user_vectors[u] · item_vectors[i] + item_bias[i], unless user_vectors[u] is zero.

    A zero vector means that the model has nothing to go on, and the user is ranked for by popularity.
    """

    user_vectors: Floats
    item_vectors: Floats
    item_bias: Floats
    extra: dict[str, Floats]  # What else the model needs to encode a new row.


def is_bounded(*vectors: Floats) -> bool:
    """Holds for the vectors of every fit, update and loaded file, so that no score or Gram matrix overflows."""
    return all(own.min(initial=0) >= -_LARGEST and own.max(initial=0) <= _LARGEST for own in vectors)


@dataclass(frozen=True, eq=False)
class Fitted:
    users: Ids
    items: Ids
    history: SparseRows | None  # None in a model saved without histories.
    graph: Graph | None  # Kept only by models that use it, and only beside the histories.
    popularity: Floats  # The share of users who like each item.
    params: dict[str, Any]
    learned: Learned
    validation_scores: tuple[float, ...] = ()
    tokeniser: Tokeniser | None = None  # Where the items are words.
    reading: dict[str, Any] = field(default_factory=dict)  # The options by which the training data was read.
    low: SparseRows | None = None  # Pairs below min_value, which count as seen. Kept only beside the histories.
    latest: LatestTimes | None = None  # Likewise, where repeats merge by "last" and have times.
    _derived: dict[object, Any] = field(default_factory=dict, init=False)

    def derived(self, build: Callable[["Fitted", int], _T], threads: int) -> _T:
        """build(self, threads), computed on first use. Threads that race only repeat the work."""
        if build not in self._derived:
            self._derived[build] = build(self, threads)
        result: _T = self._derived[build]
        return result

    def histories(self, job: str, remedy: str = "Use a file saved with them.") -> SparseRows:
        if self.history is None:
            raise InputError(f"This model was saved without histories and friends, and {job} needs them. {remedy}")
        return self.history

    def as_data(self) -> Interactions:
        """The training data. Without histories, it has the IDs and no pairs."""
        rows = SparseRows.empty(len(self.users), len(self.items)) if self.history is None else self.history
        if self.tokeniser is not None:
            return Corpus._counted(rows, self.users, self.items, None, self.tokeniser)
        low = self.low and Events(self.low.row_numbers(), self.low.indices, self.low.values, None, "max")
        return Interactions._of(Parts(rows, self.users, self.items, self.graph, None, self.reading, low))

    def without_histories(self) -> "Fitted":
        return replace(self, history=None, graph=None, low=None, latest=None)

    @cached_property
    def fit_id(self) -> str:
        return checksum(self.learned.user_vectors, self.learned.item_vectors, self.learned.item_bias)[:16]

    def __reduce__(self) -> tuple[type["Fitted"], tuple[object, ...]]:
        return Fitted, tuple(getattr(self, part.name) for part in fields(self) if part.init)


def checksum(*arrays: Array) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(f"{array.dtype.name}{list(array.shape)}".encode())
        digest.update(np.ascontiguousarray(array).reshape(-1).data)
    return digest.hexdigest()


def _like_counts(rows: SparseRows) -> Array:
    return rows.likes().column_counts()


def popularity(history: SparseRows | Blocks) -> Floats:
    counts = history.total(_like_counts) if isinstance(history, Blocks) else _like_counts(history)
    return np.asarray(counts / history.shape[0], np.float32)
