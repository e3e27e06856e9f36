"""A large array with a few rows replaced or added, which costs only those rows until someone needs all of it."""

from typing import Any, NamedTuple, cast

import numpy as np

from kithrec._util.arrays import Array, Floats, gather

_LEAST_BYTES = 1 << 24  # A smaller array is copied in a few milliseconds.
_MOST_SHARE = 1 / 64


class Parts(NamedTuple):
    base: Floats
    rows: Array  # Ascending. They include all those past the end of `base`.
    values: Floats


class Patched:
    """An array and its changed rows. Its value never changes; threads that race to join them only repeat the work."""

    def __init__(self, base: Floats) -> None:
        self.parts = Parts(base, np.empty(0, np.int64), base[:0])

    def __len__(self) -> int:
        base, rows, _ = self.parts
        return max(len(base), int(rows[-1]) + 1 if len(rows) else 0)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return Patched, (self.whole(),)

    def take(self, rows: Array) -> Floats:
        """Return the given rows; -1 gives zeros."""
        base, patched, values = self.parts
        if not len(patched):
            return gather(base, rows)
        places = np.searchsorted(patched, rows).clip(max=len(patched) - 1)
        is_patched = patched[places] == rows
        taken = gather(base, np.where(is_patched, -1, rows))
        taken[is_patched] = values[places[is_patched]]
        return taken

    def with_rows(self, rows: Array, values: Floats) -> "Patched":
        """Return the array with `values` in `rows`, which are distinct and leave no gap past the end."""
        base, old_rows, old_values = self.parts
        rows, firsts = np.unique(np.concatenate([rows, old_rows]), return_index=True)
        patched = Patched(base)
        patched.parts = Parts(base, rows, np.concatenate([values, old_values])[firsts])
        return patched

    def grown(self, length: int) -> "Patched":
        """Return the array with rows of zeros added, up to `length`."""
        rows = np.arange(len(self), length)
        return self.with_rows(rows, self.take(np.full(len(rows), -1))) if len(rows) else self

    def settled(self) -> "Patched":
        """Join the patch to the array now, unless it is a small share of a large one."""
        base, rows, _ = self.parts
        if base.nbytes < _LEAST_BYTES or len(rows) > _MOST_SHARE * len(base):
            self.whole()
        return self

    def deferred(self) -> Floats:
        """Return itself, typed as an array. Use that only as the value of a patchable field."""
        return cast(Floats, self)

    def whole(self) -> Floats:
        base, rows, values = self.parts
        if not len(rows):
            return base
        whole = np.empty((len(self), *base.shape[1:]), base.dtype)
        whole[: len(base)] = base
        whole[rows] = values
        self.parts = Patched(whole).parts
        return whole


class _Field:
    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, instance: object, owner: type | None = None) -> Floats:
        if instance is None:
            raise AttributeError(self._name)  # It has no default.
        stored: Floats | Patched = vars(instance)[self._name]
        return stored.whole() if isinstance(stored, Patched) else stored

    def __set__(self, instance: object, value: "Floats | Patched") -> None:
        vars(instance)[self._name] = value


def patchable() -> Any:
    """Declares a dataclass's field that may be given a Patched's `deferred()`, and always reads as a whole array."""
    return _Field()


def as_patched(instance: object, name: str) -> Patched:
    """Return a patchable field as it is stored, without joining it."""
    stored = vars(instance)[name]
    return stored if isinstance(stored, Patched) else Patched(stored)
