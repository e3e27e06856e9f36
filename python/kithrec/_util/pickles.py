"""What a pickle of a public class holds: the class's public name, and a versioned form that has only plain data.

Plain data is that of Python, NumPy, SciPy and pandas, and other public classes. The keys of a form are a stored format.
"""

from dataclasses import fields, is_dataclass
from typing import Any, TypeVar

from kithrec._util.old_pickles import Record
from kithrec._util.version import UPGRADE_ADVICE
from kithrec.errors import InputError

_Class = TypeVar("_Class", bound=type)
_Object = TypeVar("_Object")

_VERSION_KEY = "kithrec pickle"  # The pickles of the first two releases lack it.
_VERSION = 1


def exported(kind: _Class) -> _Class:
    """Make pickles name a class as `kithrec.Name`, whichever module defines it.

    `inspect.getsource` goes by the same attribute, so it finds the source of the methods, but not that of the class.
    """
    kind.__module__ = "kithrec"
    return kind


def new_form(**entries: Any) -> dict[str, Any]:
    """Return the state for a `__getstate__`."""
    return {_VERSION_KEY: _VERSION} | entries


def is_released(state: dict[str, Any]) -> bool:
    """Return whether a state is from before the forms, and so is the object's attributes with records among them."""
    return _VERSION_KEY not in state


def read_form(state: dict[str, Any]) -> dict[str, Any]:
    """Return the entries that `new_form` was given. A released state gives its attributes, less their underscores."""
    if is_released(state):
        return {name.removeprefix("_"): as_plain(value) for name, value in state.items()}
    if state[_VERSION_KEY] > _VERSION:
        raise InputError(f"This pickle comes from a newer kithrec. {UPGRADE_ADVICE}")
    return {name: value for name, value in state.items() if name != _VERSION_KEY}


def as_plain(value: Any) -> Any:
    """Return `value` with a dict of fields in place of each record, named tuple and dataclass, at any depth."""
    if isinstance(value, Record):
        value = vars(value)
    elif isinstance(value, tuple) and hasattr(value, "_asdict"):
        value = value._asdict()
    elif is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in fields(value)}
    if type(value) is dict:
        return {name: as_plain(part) for name, part in value.items()}
    return type(value)(map(as_plain, value)) if type(value) in (list, tuple) else value


def shallow_copy(original: _Object, without: tuple[str, ...] = ()) -> _Object:
    """Return a copy that shares the original's attributes, where `copy.copy` would go through the form."""
    twin = object.__new__(type(original))
    vars(twin).update({name: value for name, value in vars(original).items() if name not in without})
    return twin
