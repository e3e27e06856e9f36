"""What an immutable object derives from itself on first use."""

from collections.abc import Callable
from typing import Any, TypeVar

_Owner = TypeVar("_Owner")
_Value = TypeVar("_Value")


class Cache(dict[object, Any]):
    """Values built on first use. With no lock, threads that race only repeat the work."""

    def get_or_build(self, build: Callable[[_Owner, int], _Value], owner: _Owner, threads: int) -> _Value:
        if build not in self:
            self[build] = build(owner, threads)
        value: _Value = self[build]
        return value

    def __reduce__(self) -> tuple[type["Cache"], tuple[()]]:
        return Cache, ()  # A pickle or a deep copy starts empty.
