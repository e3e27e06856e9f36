"""The values that `tune` may try for a parameter."""

from typing import Any, NamedTuple, TypeAlias


class Span(NamedTuple):
    """Searched evenly."""

    low: float
    high: float


class Scale(NamedTuple):
    """Searched evenly in the logarithm, and in whole numbers if `whole`."""

    low: float
    high: float
    whole: bool = False

    @classmethod
    def around(cls, default: float, below: float, above: float) -> "Range":
        return cls(default / below, default * above)


class OneOf(NamedTuple):
    options: tuple[str | int, ...]


Range: TypeAlias = Span | Scale | OneOf


def factor_range(defaults: dict[str, Any]) -> Range:
    return Scale(max(defaults["factors"] // 4, 1), 4 * defaults["factors"], whole=True)
