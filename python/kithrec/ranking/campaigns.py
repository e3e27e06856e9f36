"""Boosts, which multiply the odds of some items, and pins, which fix an item's rank."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from kithrec._util.arrays import Array, Floats, Mask, Positions
from kithrec._util.limits import Integer, Real
from kithrec._util.messages import option, quoted
from kithrec.data.catalog.matching import require_few
from kithrec.data.ids import Ids, as_id_array
from kithrec.data.readers.conditions import Condition, checked_conditions
from kithrec.errors import InputError, InputTypeError
from kithrec.ranking.queries import Queries
from kithrec.ranking.results import Results
from kithrec.ranking.scorer import ABOVE_ALL, Scorer

LARGEST_FACTOR = 1e12
LAST_RANK = 10**6

_FACTOR = Real(0, LARGEST_FACTOR, above_low=True)
_LEAST_POPULARITY = 1e-4  # As a share of the highest. No factor could lift an item from zero.
_LARGEST_LIFT = 60  # Its exponential is under ABOVE_ALL.


class Boost(NamedTuple):
    conditions: list[Condition]
    factor: float


def checked_boosts(boost: Any) -> list[Boost]:
    """Return the boosts, from one pair of a condition and a factor, or a list of them. A pair may have several."""
    given = [boost] if _is_pair(boost) and not isinstance(boost[1], list | tuple) else boost
    if not isinstance(given, list | tuple) or not all(_is_pair(one) and _are_conditions(one[0]) for one in given):
        raise InputTypeError(
            f'{option("boost")} takes conditions with factors, as in [(("margin", ">", 0.4), 2)], not {quoted(boost)}.'
        )
    boosts = [
        Boost(checked_conditions([test] if _is_condition(test) else test), _FACTOR("The factor of a boost", factor))
        for test, factor in given
    ]
    require_few((condition for one in boosts for condition in one.conditions), "boost")
    return boosts


def _is_pair(given: Any) -> bool:
    return isinstance(given, list | tuple) and len(given) == 2


def _is_condition(given: Any) -> bool:
    return isinstance(given, list | tuple) and len(given) == 3 and isinstance(given[1], str)


def _are_conditions(given: Any) -> bool:
    return _is_condition(given) or (isinstance(given, list | tuple) and bool(given) and all(map(_is_condition, given)))


def checked_pins(pin: Any) -> dict[Any, int]:
    """Return each pinned item's rank, in the order of the ranks."""
    if not isinstance(pin, Mapping):
        raise InputTypeError(f'{option("pin")} takes a rank for each item, such as {{"sku-1": 2}}, not {quoted(pin)}.')
    require_few(pin, "pin")
    by_rank: dict[int, Any] = {}
    for item, rank in pin.items():
        if (other := by_rank.setdefault(Integer(1, LAST_RANK)("The rank of a pin", rank), item)) is not item:
            raise InputError(f"{option('pin')} puts {quoted(other)} and {quoted(item)} at rank {rank}. Move one.")
    return {by_rank[rank]: rank for rank in sorted(by_rank)}


class Campaign(NamedTuple):
    """The boosts and pins of a request. Both only change the items' bias, so the search keeps every rule by itself."""

    scorer: Scorer  # With the boosts.
    search: Scorer  # With the pinned items above all others too, in the order of their ranks.
    pin_ranks: list[int]  # Ascending.
    rank_of: Positions  # For each item, and last for the item -1: the rank of its pin, or 0.
    unknown: Array  # The IDs of the pinned items that the model lacks.

    @classmethod
    def of(cls, scorer: Scorer, items: Ids, boosts: Iterable[tuple[Mask, float]], pins: dict[Any, int]) -> "Campaign":
        """Make the campaign from the items and the factor of each boost, and from checked pins."""
        lifts = np.zeros(len(items))
        for is_boosted, factor in boosts:
            lifts[is_boosted] += np.log(factor)
        if lifts.any():
            bias = (scorer.item_bias + lifts).astype(np.float32)
            scorer = scorer.with_bias(bias, _boosted_popularity(scorer.popularity, lifts))

        ids = as_id_array(list(pins))
        columns = items.find(ids)
        pinned = columns[columns >= 0]
        ranks = np.array(list(pins.values()), np.int32)[columns >= 0]
        rank_of = np.zeros(len(items) + 1, np.int32)
        rank_of[pinned] = ranks
        if len(twice := pinned[rank_of[pinned] != ranks]):
            raise InputError(
                f"{option('pin')} names the item {quoted(items.values[twice[0]])} twice. Give it one rank."
            )
        search = scorer
        if len(pinned):
            bias = scorer.item_bias.copy()
            popularity = scorer.popularity.copy()
            bias[pinned] = popularity[pinned] = ABOVE_ALL * np.arange(len(pinned) + 1, 1, -1)
            search = scorer.with_bias(bias, popularity)
        return cls(scorer, search, ranks.tolist(), rank_of, ids[columns < 0])

    def depth(self, last_rank: int) -> int:
        """Return how many results of `search` fill a list up to `last_rank`. Pins past it come among the first too."""
        return last_rank + sum(rank > last_rank for rank in self.pin_ranks)

    def placed(self, found: Results, queries: Queries, threads: int) -> Results:
        """Move the pinned items from the head of each list to their ranks, or to its end, with their real scores."""
        wanted = self.rank_of[found.items]
        if not len(pins := wanted.nonzero()[0]):
            return found
        owners = found.queries[pins].astype(np.int32)
        scores = found.scores.copy()
        scores[pins] = self.scorer.score_pairs(queries, owners, found.items[pins], threads)
        # A list's j-th pin comes after (its rank − j) others. The k-th of the others comes between k − 1 and k.
        keys = found.ranks - (np.bincount(owners, minlength=len(queries.vectors)) + 0.5)[found.queries]
        keys[pins] = wanted[pins] - found.ranks[pins]
        order = np.lexsort((keys, found.queries))
        return Results(found.queries, found.items[order], found.ranks, scores[order])


def _boosted_popularity(popularity: Floats, lifts: Array) -> Floats:
    """A stranger's scores are in proportion to the odds, and no logarithms, so the factors multiply them."""
    floors = np.where(lifts > 0, _LEAST_POPULARITY * (popularity.max() or 1), 0)
    return np.asarray(np.maximum(popularity, floors) * np.exp(lifts.clip(-_LARGEST_LIFT, _LARGEST_LIFT)), np.float32)
