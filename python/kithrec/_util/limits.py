"""The values that a parameter may take, declared as data. Calling a limit checks a value and returns it plain."""

import math
import numbers
import secrets
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from typing import TypeAlias

import numpy as np

from kithrec._util.messages import quoted
from kithrec.errors import InputError, InputTypeError

Limit: TypeAlias = Callable[[str, object], object]
RandomState: TypeAlias = int | np.random.Generator | np.random.RandomState | None


def as_float(value: object) -> float:
    """Return a real number as a float. Anything else, or too large, gives NaN, which fails every comparison."""
    try:
        return float(value) if isinstance(value, numbers.Real | Decimal | np.bool_) else math.nan
    except OverflowError:
        return math.nan


def _refusal(name: str, value: object, wanted: str, right_type: bool) -> InputError:
    return (InputError if right_type else InputTypeError)(f"{name} must be {wanted}, not {quoted(value)}.")


@dataclass(frozen=True)
class Integer:
    low: int
    high: int | None = None

    def __call__(self, name: str, value: object) -> int:
        whole = isinstance(value, int | np.integer) and not isinstance(value, bool)
        if isinstance(value, int | np.integer) and whole:
            number = int(value)
            if self.low <= number and (self.high is None or number <= self.high):
                return number
        span = f"of at least {self.low:,}" if self.high is None else f"from {self.low:,} to {self.high:,}"
        raise _refusal(name, value, f"a whole number {span}", whole)


@dataclass(frozen=True)
class Real:
    low: float
    high: float
    above_low: bool = False
    below_high: bool = False

    def __call__(self, name: str, value: object) -> float:
        real = isinstance(value, numbers.Real) and not isinstance(value, bool)
        number = as_float(value) if real else math.nan
        left_out = (self.above_low and number == self.low) or (self.below_high and number == self.high)
        if self.low <= number <= self.high and not left_out:
            return number
        lower = "above" if self.above_low else "at least"
        upper = "below" if self.below_high else "at most"
        raise _refusal(name, value, f"a number, {lower} {self.low:g} and {upper} {self.high:g}", real)


class Choice:
    def __init__(self, *options: str) -> None:
        self.options = options

    def __call__(self, name: str, value: object) -> str:
        if isinstance(value, str) and value in self.options:
            return str(value)
        raise _refusal(name, value, "one of " + ", ".join(map(quoted, self.options)), isinstance(value, str))


def flag(name: str, value: object) -> bool:
    if isinstance(value, bool | np.bool_):
        return bool(value)
    raise _refusal(name, value, "True or False", right_type=False)


def seed(name: str, value: object) -> int:
    """An integer seed: the one given, a draw from the generator given, or a fresh one for None."""
    if value is None:
        return secrets.randbits(32)
    if isinstance(value, np.random.Generator | np.random.RandomState):
        return int.from_bytes(value.bytes(4), "little")
    return Integer(0, 2**64 - 1)(name, value)


share = Real(0, 1, above_low=True, below_high=True)
