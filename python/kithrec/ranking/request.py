"""ListRequest: the options of a list, checked, and turned from the caller's IDs and columns into a model's numbers."""

import os
import pickle
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial, reduce
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np

from kithrec._util.arrays import Array, Mask, Positions, renumbering
from kithrec._util.limits import Choice, Integer, Real, flag
from kithrec._util.messages import counted, listed, option, quoted, warn
from kithrec.data.catalog.features import Features
from kithrec.data.catalog.matching import checked_caps, groups_of, meeting_all, require_few
from kithrec.data.ids import Ids
from kithrec.data.readers.conditions import checked_conditions
from kithrec.data.readers.table import Categorical
from kithrec.data.sparse import SparseRows
from kithrec.errors import InputError, InputTypeError
from kithrec.ranking.campaigns import Campaign, checked_boosts, checked_pins
from kithrec.ranking.denied_pairs import read_denied
from kithrec.ranking.fitted import Fitted
from kithrec.ranking.options import DEFAULT_LENGTH, AllOptions, ListOptions, Option, options_of
from kithrec.ranking.rules import Caps, Rules
from kithrec.ranking.tables import LIST_LENGTH
from kithrec.ranking.user_events import UserEvents
from kithrec.ranking.user_items import UserItems, ids_or_pairs, numbered_ids, warn_of_unknown

DEFAULTS = cast(AllOptions, {name: declared.default for name, declared in options_of(AllOptions).items()})

_NO_RULES = Rules()
_KEPT = 32  # Sets of rules, since a server gets the same few again and again.
_VISITS = "session", "cart"
_EVERY_CANDIDATE = 2**31 - 1
_DEEPEST_DIVERSE_PAGE = 1000  # The time of a diverse list grows as the square of its length.
_LIMITS: dict[str, Callable[[str, object], object]] = {"switch": flag, "count": Integer(0), "share": Real(0, 1)}


class ListRequest(NamedTuple):
    """What is asked of one model, whichever users it is asked for."""

    n: int
    options: AllOptions = DEFAULTS  # Every one, checked. Of "items", each is an array of IDs or a UserItems.
    rules: Rules = _NO_RULES  # What holds for everyone.
    campaign: Campaign | None = None
    # What holds for each user alone, over the model's items:
    allowed: UserItems | None = None
    denied: tuple[UserItems, Positions] | None = (
        None  # Over its own items, as it may be large; and theirs in the model.
    )
    candidates: UserItems | None = None
    new_candidates: UserItems | None = None  # Those that the model does not know, and no rule for everyone bars.
    is_exclusion_stated: bool = True  # False where exclude_seen was left to its default.
    # What users are doing now, over the model's items:
    session: UserEvents | None = None
    cart: UserItems | None = None

    @classmethod
    def of(
        cls,
        state: Fitted,
        n: int,
        given: Mapping[str, Any],
        record: type = ListOptions,
        threads: int = 1,
    ) -> "ListRequest":
        """Check the `given` options, which `record` must declare."""
        length = n if n is DEFAULT_LENGTH else LIST_LENGTH("n", n)
        if not given:
            return cls(length)
        declared = options_of(record)
        checked: dict[str, Any] = {}
        for name, value in given.items():
            if name not in declared:
                raise InputTypeError(f"This list does not take {option(name)}. Its options are {listed(declared, 30)}.")
            if value is not declared[name].default:
                checked[name] = _checked(name, declared[name], value, state)
        options: Any = DEFAULTS | checked
        if options["only_seen"]:
            options["exclude_seen"] = False
        if options["diversity"] and options["offset"] > _DEEPEST_DIVERSE_PAGE:
            raise InputError(f"With {option('diversity')}, {option('offset')} may be up to {_DEEPEST_DIVERSE_PAGE:,}.")
        request = cls(length, options, *_rules_and_campaign(state, options, threads))
        if request.campaign:
            warn_of_unknown(request.campaign.unknown, "pinned item")
        if "allow" in checked or "deny" in checked:
            request = request._with_allow_and_deny(state.items)
        if "session" in checked or "cart" in checked:
            request = request._with_visits(state.items)
        if "candidates" in checked:
            is_stated = "exclude_seen" in given or options["only_seen"]
            request = request._with_candidates(state)._replace(is_exclusion_stated=is_stated)
        return request

    @property
    def last_rank(self) -> int:
        return min(self.options["offset"] + self.n, _EVERY_CANDIDATE)

    @property
    def depth(self) -> int:
        """How many results the search must find for each list."""
        return self.campaign.depth(self.last_rank) if self.campaign else self.last_rank

    def tables(self) -> dict[str, UserItems | UserEvents]:
        """Return the options that were given as tables of users and items, by name."""
        tables = {name: value for name, value in self.options.items() if isinstance(value, UserItems | UserEvents)}
        return {name: table for name, table in tables.items() if table.users is not None}

    def refuse_pairs(self, why: str) -> None:
        for name, table in self.tables().items():
            if name not in _VISITS or table.users:
                raise InputError(f"{option(name)} has pairs of user and item, and {why}. Give it the items alone.")

    def visitors(self) -> Array | None:
        """Return the distinct users of the tables of sessions and carts, or None if neither is a table."""
        groups = [table.users for table in (self.session, self.cart) if table and table.users is not None]
        if not groups:
            return None
        return numbered_ids([Categorical(np.arange(len(users)), users.values) for users in groups])[0].values

    def require_tables_for(self, count: int) -> None:
        """Refuse a session or a cart that does not say whose it is, if `count` users are asked for."""
        for name, visit in zip(_VISITS, (self.session, self.cart), strict=True):
            if count > 1 and visit and visit.users is None:
                raise InputError(
                    f"A list of items in {option(name)} is one user's, and {count:,} users were asked for. "
                    'Name one user, or give a table with the columns "user" and "item".'
                )

    def warn_of_strangers(self, known: Ids) -> None:
        """Warn of a table that has no `known` user, since its IDs are then likely of another kind."""
        for name, table in self.tables().items():
            users = table.users.values if table.users else ()
            if name in ("allow", "deny") and len(users) and not any(known.find_one(user) >= 0 for user in users):
                warn(f"The model knows none of the users of {option(name)} ({listed(users, 3)}). Check their IDs.")

    def _with_allow_and_deny(self, items: Ids) -> "ListRequest":
        """IDs that the model does not know are ignored, since such lists often come from a newer catalogue."""
        mask = self.rules.allowed
        pairs: dict[str, Any] = {}
        for name, given in (("allow", self.options["allow"]), ("deny", self.options["deny"])):
            if given is None:
                continue
            columns = items.find(given.items.values if isinstance(given, UserItems) else given)
            if len(columns) and columns.max() < 0 and self.options["candidates"] is None:
                warn(f"The model knows none of the items of {option(name)}. Check their IDs.")
            if isinstance(given, UserItems):
                pairs[name] = (given, columns) if name == "deny" else given.with_items(items, columns)
            else:
                is_open = np.full(len(items), name == "deny")
                is_open[columns[columns >= 0]] = name == "allow"
                mask = is_open if mask is None else mask & is_open
        rules = self.rules if mask is self.rules.allowed else replace(self.rules, allowed=mask)
        return self._replace(rules=rules, allowed=pairs.get("allow"), denied=pairs.get("deny"))

    def _with_visits(self, items: Ids) -> "ListRequest":
        """Return the request with its session and its cart. A list with nothing in it is as good as none."""
        session = self.options["session"]
        if (cart := self.options["cart"]) is not None:
            cart = cart if isinstance(cart, UserItems) else UserItems.for_everyone(cart)
            columns = items.find(cart.items.values)
            warn_of_unknown(cart.items.values[columns < 0], "item")
            cart = cart.with_items(items, columns) if cart.users is not None or len(columns) else None
        is_empty = session is not None and session.users is None and not len(session.log)
        return self._replace(session=None if is_empty else session, cart=cart)

    def _with_candidates(self, state: Fitted) -> "ListRequest":
        """Return the request with its candidates looked up. With exclude_seen=False, the list holds all of them."""
        given = self.options["candidates"]
        table = given if isinstance(given, UserItems) else UserItems.for_everyone(given)
        columns = state.items.find(table.items.values)
        request = self._replace(candidates=table.with_items(state.items, columns))
        is_new = columns < 0
        if self.options["exclude_seen"]:
            if len(new := table.items.values[is_new]):
                warn(
                    f"Ignored {counted(len(new), 'candidate item')} that the model does not know: {listed(new, 3)}. "
                    f"With {option('exclude_seen', False)} they come last."
                )
            return request
        is_new &= not self.options["only_seen"]
        if is_new.any() and (is_new := is_new & _open_to_new_items(state, self.options, table.items)).any():
            request = request._replace(
                new_candidates=table.with_items(Ids(table.items.values[is_new]), renumbering(is_new))
            )
        return request._replace(n=_EVERY_CANDIDATE) if self.n is DEFAULT_LENGTH else request


def _checked(name: str, declared: Option, value: Any, state: Fitted) -> object:
    if declared.kind in _LIMITS:
        return _LIMITS[declared.kind](name, value)
    if declared.kind == "choice":
        return Choice(*declared.choices)(name, value)
    if declared.kind == "items":
        if isinstance(value, str) and "." in value and state.items.find_one(value) < 0 and os.access(value, os.F_OK):
            value = Path(value)  # Such as "sent.csv", which is no item.
        if name == "deny" and isinstance(value, os.PathLike):
            return read_denied(value, state.reading, state.users)
        return ids_or_pairs(name, value, state.reading)
    if declared.kind == "events":
        return UserEvents.read(value, state)
    # A site sends the same few rules again and again, and checking them takes a tenth as long as a list does.
    check = partial(_checked_rules, name, declared, value, state)
    try:
        key = name, pickle.dumps(value)
    except (TypeError, AttributeError, pickle.PicklingError):  # Such as a generator.
        return check()
    return _kept(state, Option, key, check)


def _checked_rules(name: str, declared: Option, value: Any, state: Fitted) -> object:
    if declared.kind == "pins":
        return checked_pins(value)
    rules = _CATALOGUE_CHECKS[declared.kind](value)
    require_few(rules, name)
    if rules and declared.kind == "boosts" and not state.weights.scores_are_log_odds:
        raise InputError(
            f"{option(name)} multiplies odds, and the scores of {state.model_name} are not log-odds. "
            f"Use Blend, or {option('pin')}."
        )
    if rules and state.item_features is None:
        raise InputError(
            f"{option(name)} reads the catalogue, and this model has none. Give it one with "
            f"{option('item_features')}, in a fit or an update."
        )
    for column in rules if declared.kind == "columns" else ():  # So that a wrong name is refused at once.
        groups_of(cast(Features, state.item_features), column, name)
    return rules


def _checked_columns(given: Any) -> list[str]:
    names = [given] if isinstance(given, str) else given
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
        raise InputTypeError(f"{option('same')} takes the name of a column, or a list of them, not {quoted(given)}.")
    return list(names)


_CATALOGUE_CHECKS: dict[str, Callable[[Any], list[Any]]] = {
    "conditions": checked_conditions,
    "caps": checked_caps,
    "boosts": checked_boosts,
    "columns": _checked_columns,
}


def _kept(state: Fitted, sort: type, key: object, build: Callable[[], Any]) -> Any:
    """Return what `build` makes, from among the model's last few results of that `sort` if it is there."""
    kept: dict[object, Any] = state.cache.setdefault(sort, {})
    if (found := kept.get(key)) is None:
        if len(kept) >= _KEPT:
            kept.clear()
        found = kept[key] = build()
    return found


def _rules_and_campaign(state: Fitted, options: AllOptions, threads: int) -> tuple[Rules, Campaign | None]:
    conditions = options["where"]
    caps = options["max_per"]
    diversity = options["diversity"] or 0.0
    boosts = options["boost"] or []
    pins = options["pin"] or {}
    if not (conditions or caps or diversity or boosts or pins):
        return _NO_RULES, None

    def build() -> tuple[Rules, Campaign | None]:
        catalogue = cast(Features, state.item_features)
        boosted = ((meeting_all(catalogue, tests), factor) for tests, factor in boosts)
        campaign = Campaign.of(state.scorer, state.items, boosted, pins) if boosts or pins else None
        rules = Rules(
            meeting_all(catalogue, conditions) if conditions else None,
            _caps(catalogue, caps) if caps else None,
            diversity,
            state.item_directions(threads) if diversity else None,
            len(campaign.pin_ranks) if campaign else 0,
        )
        return rules, campaign

    return cast(
        tuple[Rules, Campaign | None], _kept(state, Rules, repr((conditions, caps, diversity, boosts, pins)), build)
    )


def _caps(catalogue: Features, caps: list[tuple[Any, int]]) -> Caps:
    groups = [groups_of(catalogue, name, "max_per") for name, _ in caps]
    limits = np.repeat(np.array([most for _, most in caps], np.int32), [part.n_columns for part in groups])
    return Caps(reduce(SparseRows.hstack, groups), limits)


def _open_to_new_items(state: Fitted, options: AllOptions, items: Ids) -> Mask:
    """Return which of `items` the rules for everyone let through, if the catalogue has only gaps for them."""
    is_open = np.ones(len(items), bool)
    if (conditions := options["where"]) and (catalogue := state.item_features):
        gap_first = np.arange(-1, len(state.items))
        is_open &= _kept(state, Rules, repr(conditions), lambda: meeting_all(catalogue.take(gap_first), conditions)[0])
    for given, is_wanted in ((options["allow"], True), (options["deny"], False), (options["cart"], False)):
        if isinstance(given, np.ndarray):
            is_open &= np.isin(np.arange(len(items)), items.find(given)) == is_wanted
    return is_open
