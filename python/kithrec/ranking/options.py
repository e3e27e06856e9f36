"""The options of lists, declared once. Python's keywords, the flags, a cluster's and the HTTP fields come from here.

It imports nothing heavy, so that ``kithrec --help`` stays quick. `ListRequest` checks the values.
"""

import inspect
from collections.abc import Callable
from functools import cache
from typing import Annotated, Any, Literal, NamedTuple, TypeAlias, TypedDict, TypeVar

from kithrec.data.readers.options import Where

_Function = TypeVar("_Function", bound=Callable[..., Any])

Kind: TypeAlias = Literal[
    "switch", "count", "share", "choice", "items", "events", "conditions", "caps", "columns", "boosts", "pins"
]


class Option(NamedTuple):
    """An option's declaration. Its kind says how it is checked, how a flag writes it, and how JSON does."""

    kind: Kind
    help: str
    default: Any = None
    choices: tuple[str, ...] = ()


class _Unstated(int):
    """A default that can be told from the same number given outright."""


DEFAULT_LENGTH: int = _Unstated(10)


class RuleOptions(TypedDict, total=False):
    """The options of every list of items."""

    allow: Annotated[Any, Option("items", "The only items that may appear.")]
    deny: Annotated[Any, Option("items", "Items that may not appear.")]
    where: Annotated[Where | None, Option("conditions", "Conditions on the catalogue that an item must all meet.")]
    max_per: Annotated[Any, Option("caps", "The most items in a list with one value of a column.")]
    diversity: Annotated[float | None, Option("share", "How far to prefer items unlike those above them.")]


class PageOptions(RuleOptions, total=False):
    """The options of a list that comes a page at a time."""

    offset: Annotated[int, Option("count", "How many of the first items to pass over, for a later page.", 0)]


class OneItemOptions(PageOptions, total=False):
    """The options of one item's similar items."""

    same: Annotated[Any, Option("columns", "Columns of the catalogue whose value an item must share.")]


class SimilarOptions(OneItemOptions, total=False):
    """The options of Model.similar_items."""

    approximate: Annotated[
        bool, Option("switch", "For every item of a large catalogue: quicker, and may miss some.", False)
    ]


class UserOptions(PageOptions, total=False):
    """The options of every list for a user. A cluster takes these."""

    exclude_seen: Annotated[bool, Option("switch", "Whether to leave out what a user already has.", True)]
    only_seen: Annotated[bool, Option("switch", "Only what a user has had before, to buy again.", False)]
    boost: Annotated[Any, Option("boosts", "Multiplies the odds of the items that meet a condition.")]
    pin: Annotated[Any, Option("pins", "Fixes the rank of an item.")]
    session: Annotated[Any, Option("events", "What a user has just done, oldest first.")]
    cart: Annotated[Any, Option("items", "What is in a user's cart.")]


class KnownUserOptions(UserOptions, total=False):
    """The options of Model.recommend_arrays."""

    on_unknown: Annotated[
        Literal["raise", "popular", "skip"],
        Option("choice", "What an unknown user gets.", "raise", ("raise", "popular", "skip")),
    ]


class GuestOptions(UserOptions, total=False):
    """The options of Model.recommend_for."""

    candidates: Annotated[Any, Option("items", "The items to rank, in place of the whole catalogue.")]
    reasons: Annotated[bool, Option("switch", "Add each row's strongest cause.", False)]


class ListOptions(KnownUserOptions, GuestOptions, total=False):
    """The options of Model.recommend."""


class AllOptions(ListOptions, SimilarOptions, total=False):
    """Every option that a request can hold."""


@cache
def options_of(record: type) -> dict[str, Option]:
    """Return the options that one of the classes above declares, by name."""
    return {name: annotation.__metadata__[0] for name, annotation in record.__annotations__.items()}


def shows_options(record: type) -> Callable[[_Function], _Function]:
    """Show the options of `record` as keywords in a function's signature, to `help` and to notebooks."""

    def decorate(function: Any) -> Any:
        signature = inspect.signature(function)
        *named, rest = signature.parameters.values()
        keywords = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=option.default)
            for name, option in options_of(record).items()
        ]
        takes_others = rest.annotation is Any
        function.__signature__ = signature.replace(parameters=[*named, *keywords, *[rest] * takes_others])
        return function

    return decorate
