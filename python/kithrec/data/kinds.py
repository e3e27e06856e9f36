"""The kinds of event in a log, such as views, carts and purchases, and the codes that stand for them."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from kithrec._util.arrays import Array, Mask

# A kind's code is its role plus its place among the kinds of that role. So an event with no kind, 0, is a target event,
# and a code tells its role with no table. cpp/blend/signals.hpp has the same three.
TARGET = 0
OTHER = 64
UNDO = 128
MOST_KINDS = 32


def is_target(codes: Array) -> Mask:
    return codes < OTHER


def is_other(codes: Array) -> Mask:
    return (codes >= OTHER) & (codes < UNDO)


def is_undo(codes: Array) -> Mask:
    return codes >= UNDO


class Kinds(NamedTuple):
    """The log's own words for its kinds, by role."""

    targets: tuple[str, ...]
    others: tuple[str, ...]  # The commonest first.
    undos: tuple[str, ...]
    values: tuple[float, ...]  # What an event of each of `others` counts in the matrix, beside a target event's 1.

    @classmethod
    def of(cls, reading: Mapping[str, Any]) -> "Kinds | None":
        """Return the kinds that a Dataset's or a model's `reading` records, if it has any."""
        kept = reading.get("kinds")
        return kept and cls(*(tuple(kept[name]) for name in cls._fields))

    def codes(self) -> dict[str, int]:
        roles = (TARGET, self.targets), (OTHER, self.others), (UNDO, self.undos)
        return {name: role + place for role, names in roles for place, name in enumerate(names)}
