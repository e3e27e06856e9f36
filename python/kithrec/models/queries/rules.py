"""From the arguments that restrict a list, in the caller's IDs and columns, to the scorer's rules."""

from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from kithrec._util.arrays import Mask
from kithrec._util.limits import Real
from kithrec._util.messages import option, warn
from kithrec.data.catalog.features import Features
from kithrec.data.catalog.matching import checked_caps, groups_of, meeting, require_few
from kithrec.data.ids import Ids, OneOrMoreIds, as_id_array
from kithrec.data.readers.conditions import Condition, checked_conditions
from kithrec.data.sparse import SparseRows
from kithrec.errors import InputError
from kithrec.ranking.rules import Caps, Rules
from kithrec.training.state import FittedState

_NO_RULES = Rules()
_DIVERSITY = Real(0, 1)
_KEPT = 32  # Sets of rules, since a server gets the same few again and again.


class RuleArguments(NamedTuple):
    """As Model.recommend describes them."""

    allow: OneOrMoreIds | None = None
    deny: OneOrMoreIds | None = None
    where: Any = None
    max_per: Any = None
    diversity: float | None = None

    @property
    def are_given(self) -> bool:
        return any(argument is not None for argument in self)

    def rules(self, state: FittedState[Any], threads: int) -> Rules:
        if not self.are_given:
            return _NO_RULES
        conditions = [] if self.where is None else checked_conditions(self.where)
        caps = [] if self.max_per is None else checked_caps(self.max_per)
        for name, given in (("where", conditions), ("max_per", caps)):
            require_few(given, name)
            if given and state.item_features is None:
                raise InputError(
                    f"{option(name)} reads the catalogue, and this model has none. Give it one with "
                    f"{option('item_features')}, in a fit or an update."
                )
        diversity = 0.0 if self.diversity is None else _DIVERSITY("diversity", self.diversity)
        kept: dict[str, Rules] = state.cache.setdefault(Rules, {})
        if (rules := kept.get(key := repr((conditions, caps, diversity)))) is None:
            if len(kept) >= _KEPT:
                kept.clear()
            rules = kept[key] = _catalogue_rules(state, conditions, caps, diversity, threads)
        if (allowed := allowed_items(state.items, self.allow, self.deny)) is None:
            return rules
        return Rules(
            allowed if rules.allowed is None else allowed & rules.allowed, rules.caps, diversity, rules.directions
        )


def _catalogue_rules(
    state: FittedState[Any], conditions: list[Condition], caps: list[tuple[Any, int]], diversity: float, threads: int
) -> Rules:
    catalogue = state.item_features
    directions = state.item_directions(threads) if diversity else None
    if catalogue is None:
        return Rules(None, None, diversity, directions)
    allowed = reduce(np.logical_and, map(partial(meeting, catalogue), conditions)) if conditions else None
    return Rules(allowed, _caps(catalogue, caps) if caps else None, diversity, directions)


def _caps(catalogue: Features, caps: list[tuple[Any, int]]) -> Caps:
    groups = [groups_of(catalogue, name) for name, _ in caps]
    limits = np.repeat(np.array([most for _, most in caps], np.int32), [part.n_columns for part in groups])
    return Caps(reduce(SparseRows.hstack, groups), limits)


def allowed_items(items: Ids, allow: OneOrMoreIds | None, deny: OneOrMoreIds | None) -> Mask | None:
    """IDs that the model does not know are ignored, since such lists often come from a newer catalogue."""
    if allow is None and deny is None:
        return None
    allowed = np.full(len(items), allow is None)
    for name, given in (("allow", allow), ("deny", deny)):
        if given is not None:
            found = items.find(as_id_array(given))
            allowed[found[found >= 0]] = name == "allow"
            if len(found) and found.max() < 0:
                warn(f"The model knows none of the items of {option(name)}. Check their IDs.")
    return allowed
