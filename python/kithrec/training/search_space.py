"""The values that `tune` may try for a parameter."""

from typing import Any, NamedTuple, TypeAlias


class LinearRange(NamedTuple):
    """A range that is searched evenly."""

    low: float
    high: float


class LogRange(NamedTuple):
    """A range that is searched evenly in the logarithm, and in whole numbers if `whole`."""

    low: float
    high: float
    whole: bool = False

    @classmethod
    def around(cls, default: float, below: float, above: float) -> "Range":
        return cls(default / below, default * above)


class Choices(NamedTuple):
    options: tuple[str | int, ...]


Range: TypeAlias = LinearRange | LogRange | Choices


def factor_range(defaults: dict[str, Any]) -> Range:
    return LogRange(max(defaults["factors"] // 4, 1), 4 * defaults["factors"], whole=True)
