"""What a signal is: a name, what it needs, the statistic that it counts, how it scores, and its reason.

There are three shapes. An ItemSignal is one number for each item, a VectorSignal the product of a user's vector with an
item's, and a ProductSignal a sum over the user's history. docs/contributing.md shows how to add one.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import KW_ONLY, dataclass
from enum import Flag, auto
from typing import ClassVar, Literal

from kithrec._util.arrays import Array, Positions
from kithrec.data.sparse import SparseRows
from kithrec.signals.blocks import UserBlock
from kithrec.signals.sources import ScaledRows, Sources
from kithrec.training.weights import Params

LARGEST_STATISTIC = 1e6  # A model file holds no counted value or tie of this size.
_SHARE_WHEN_BROWSED = 0.15
_LARGEST_SETTING = 100  # Under it, a usual weight or a sharpness always gives arrays that a model file can hold.


class Needs(Flag):
    """What the data must have. A fit leaves out the signals whose needs it does not meet."""

    NOTHING = 0
    TIMES = auto()
    ITEM_FEATURES = auto()
    USER_FEATURES = auto()
    BASKETS = auto()
    KINDS = auto()


@dataclass(frozen=True)
class Signal:
    name: str  # Model files keep its weights under it, so it never changes.
    meaning: str  # For `weights_`.
    usual_weight: float = 0  # Without data to learn from; and what little data pulls towards.
    _: KW_ONLY
    # How much each of the user's likes counts in a product or a direction. cpp/blend/history.hpp has the equations.
    # By "place" with no half-life, each counts 1. A half-life is in later events, of which only the last `span` count;
    # by "basket" it is in later baskets; and by "age" it is a share of the log's span.
    by: Literal["place", "age", "basket", "cart", "overlap"] = "place"
    half_life: float | None = None  # It needs times.
    span: int = 2**31 - 1
    kind: int | None = None  # The code of the only kind of event that it reads. TARGET stands for all the targets.
    # An item that has features and no user yet is scored by signals of its own.
    applies_to: Literal["used", "unused", "all"] = "used"

    needs: ClassVar[Needs] = Needs.NOTHING
    reason: ClassVar[str] = "similar to"  # What `reasons=True` says where it is the strongest cause.
    shared_statistic: ClassVar[str | None] = None  # Signals that give the same name count it once.
    is_in_base_units: ClassVar[bool] = (
        False  # Whether it grows with the base model's scores, and is scaled as they are.
    )

    def __post_init__(self) -> None:
        if not abs(self.usual_weight) < _LARGEST_SETTING:
            raise self.mistake(f"usual_weight must be between -{_LARGEST_SETTING} and {_LARGEST_SETTING}")
        if self.half_life is not None and not 0 < self.half_life < math.inf:
            raise self.mistake("half_life must be None, or positive and finite")

    def mistake(self, rule: str) -> ValueError:
        """Make the error for a fault in the signal's code or line. No input causes it, so it is no KithrecError."""
        return ValueError(f'The signal "{self.name}" ({type(self).__name__}): {rule}.')

    def is_available(self, present: Needs) -> bool:
        of_times = Needs.TIMES if self.half_life else Needs.NOTHING
        of_baskets = Needs.BASKETS if self.by in ("basket", "cart", "overlap") else Needs.NOTHING
        return (self.needs | of_times | of_baskets) in present

    @property
    def usual_weight_of_browsed(self) -> float:
        """Among the items that a user has browsed, what they did with each usually tells the most."""
        return self.usual_weight * (_SHARE_WHEN_BROWSED if self.kind is None else 1)

    @property
    def reads_cart(self) -> bool:
        return self.by in ("cart", "overlap")

    @property
    def statistic_name(self) -> str:
        return self.shared_statistic or self.name


class Counted(Signal, ABC):
    """A signal with a statistic of its own. A fit, an update and a cluster all make it from blocks of users.

    No one user may add more than a bounded amount, however many events they have: others see the result.
    """

    @abstractmethod
    def count(self, users: UserBlock, params: Params) -> Array:
        """Count over one block: for each item a number, or a row of them, of 0 or more. `params` are Blend's."""

    def merge(self, first: Array, second: Array) -> Array:
        """Join the counts of two blocks."""
        total: Array = first + second
        return total


class ItemSignal(Signal, ABC):
    """One number for each item, which is the same for every user."""

    reason = "popular"
    is_constant: ClassVar[bool] = False  # Then it only sets the level of a user's own items, or of unused ones.

    @abstractmethod
    def values(self, sources: Sources) -> Array:
        """Return each item's value, of about unit size. It may read other items only through `sources.norm`."""


class CountedItemSignal(Counted, ItemSignal):
    """An ItemSignal whose values are counted in the log, and kept in the model."""

    @abstractmethod
    def summarise(self, counts: Array, audiences: Array) -> Array:
        """Turn everyone's counts into each item's value."""

    def values(self, sources: Sources) -> Array:
        values: Array = sources.statistics.by_name[self.statistic_name]
        return values


class VectorSignal(Signal, ABC):
    """The product of a direction that stands for the user with a vector of the item."""

    @property
    def direction(self) -> Literal["vector", "unit vector", "profile", "placed", "described"]:
        """The base model's vector of the user, or their profile, or the mean of those vectors of their items."""
        return "unit vector" if self.half_life is None and not self.reads_cart else "placed"

    @abstractmethod
    def targets(self, sources: Sources) -> ScaledRows:
        """Return the items' vectors. Signals that return the same ones share a part of the search."""


@dataclass(frozen=True, kw_only=True)
class ProductSignal(Signal, ABC):
    """log(1 + sharpness · x / mean), where x sums ties[j, item] over the user's items j, faded by the half-life."""

    sharpness: float = 1
    is_squared: bool = False  # Whether each tie counts as its square, so that a strong one outweighs many weak ones.

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 < self.sharpness < _LARGEST_SETTING:
            raise self.mistake(f"sharpness must be above 0 and under {_LARGEST_SETTING}")

    @abstractmethod
    def ties(self, sources: Sources) -> SparseRows | None:
        """Return items × items, with positive values. None ties each item to itself alone."""


class CountedProductSignal(Counted, ProductSignal):
    """A ProductSignal whose ties are counted in the log, and kept in the model."""

    @abstractmethod
    def rows(
        self, users: UserBlock, items: Positions | None, counts: Array, params: Params, threads: int
    ) -> SparseRows:
        """Make the ties of the ascending `items`, by default all, from a block that has all their users.

        `counts` are everyone's. An update makes only the rows of the changed users' items.
        """

    def ties(self, sources: Sources) -> SparseRows:
        ties: SparseRows = sources.statistics.by_name[self.statistic_name]
        return ties
