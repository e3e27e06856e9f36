"""What an immutable object derives from itself on first use."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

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


class lazy_property(Generic[_Owner, _Value]):
    """A `cached_property` with no lock. Python 3.11's has one for all instances, so threads would take turns."""

    def __init__(self, build: Callable[[_Owner], _Value]) -> None:
        self._build = build
        self.__doc__ = build.__doc__

    def __get__(self, owner: _Owner, _: type | None = None) -> _Value:
        if owner is None:
            return self  # type: ignore[return-value]
        value = vars(owner)[self._build.__name__] = self._build(owner)
        return value
