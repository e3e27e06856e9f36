"""Which column of a table plays which role."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Literal, NamedTuple

import numpy as np

from kithrec._util.messages import listed, mid_sentence, option, quoted
from kithrec.data.ids import as_text
from kithrec.data.readers.options import Column
from kithrec.errors import InputError, InputTypeError

# Names that plainly say a column's role, once case, spaces and punctuation are gone. The second group marks a key.
_KEY = "(id|no|number|key|code|uuid|idx)"
_USUAL_NAMES = {
    "user": re.compile(f"(user|username|customer|visitor|member|client|buyer|reviewer|follower){_KEY}?"),
    "item": re.compile(f"(item|product|article|movie|film|book|artist|track|song|sku|isbn|asin|stock(?=code)){_KEY}?"),
    "friend": re.compile(f"(friend|contact|followee|followed){_KEY}?"),
    "rank": re.compile("(?=.)(score|prediction|)(rank|position)?"),
    "name": re.compile("(?:item|product|article|movie|film|book|artist|track|song)?(name|title|description)()"),
}
# The other names that shops' tools give them, the best first. The last group of each role is often no ID at all.
_EXPORTED_NAMES = {
    "user": [
        f"(customer|buyer)(user)?{_KEY}|customer(user|sk)",
        f".*(customer|buyer|user)(id|sk)|(account|shopper){_KEY}",
        ".*(userpseudo|anonymous|distinct|visitor)id",
        "(customer|buyer|user|billing|contact|order)?e?mail(address)?(billing)?",
    ],
    "item": [
        f".*(product|listing){_KEY}|productsk|itemsitemid",
        "(?!.*parent).*sku(code|id)?",
        "variantid|upc|ean|gtin|barcode",
        "(line|order)?(items?|product)(name|title)",
    ],
}
_TIME_OR_TYPE = re.compile(
    ".*(date|time|timestamp|tstamp|status|quantity|qty|price|amount|total|currency)|(created|updated|paid)at"
    "|(event|entity|action|record)?type|event(name)?|action"
)
ORDER_NOUNS = "order", "basket", "invoice", "transaction", "receipt", "sale", "cart", "session", "visit"  # Best first.
ORDER_NAME = re.compile(
    f"(?:user|sales|ecommerce|properties|(?!first|last|prev|parent).+(?=order(?:id|number)))?({'|'.join(ORDER_NOUNS)})(id|uuid|key|no|num|number|ref|name|)"
)
VAGUE_KEY = re.compile("name|id|no|number|ref|reference|(increment|entity)id")
_OF_A_SHOP = re.compile("total|status|billing|shipping|financial|payment|order|lineitem")


class AbsentColumnError(InputError):
    """A table lacks the column that was named for a role."""

    role: str
    names: Sequence[object]  # The columns that it has.


class Layout(NamedTuple):
    """Where the roles were found in a table."""

    names: dict[str, str]
    positions: dict[str, int]
    width: int
    header: bool  # Whether the names are the table's own.


class Preview(NamedTuple):
    """A look at a file's first rows, with those of its other columns whose `squeezed` names match."""

    rows: int
    names: re.Pattern[str]


class ColumnRequest(NamedTuple):
    """A column to read."""

    role: str  # "user", "item", "value", ...
    option: str  # The option that names it.
    column: Column | None  # None leaves it to `choose`.
    kind: Literal["label", "number", "time", "text"]  # A label repeats, and comes back as Labels.
    training: Layout | None = None  # For later events: the layout of the training data.
    if_unnamed: str | None = None  # Where only a plain name will do for the column: the remedy if none has one.
    with_others: bool = False  # Whether every column that has no role is read too, as in a table of features.
    preview: Preview | None = None
    is_again: bool = False  # Whether the table was read without it before, and so its notes were given.

    @property
    def is_condition(self) -> bool:
        """Whether the column is read for a condition. It may have another role too."""
        return self.role.startswith("condition")

    @property
    def is_auxiliary(self) -> bool:
        """Whether the column stays free for the roles: that of a condition, or one that may hold the orders' keys."""
        return self.is_condition or self.role.startswith("order ")


@contextmanager
def about(role: str) -> Iterator[None]:
    """Mark any error as one about the column of `role`, so that a caller who only guessed it can do without."""
    try:
        yield
    except InputError as error:
        error.role = role
        raise


def is_position(column: Column | None) -> bool:
    return isinstance(column, int | np.integer) or (isinstance(column, str) and column.isdecimal())


def needs_several(wanted: Sequence[ColumnRequest]) -> bool:
    return len(wanted) > 1 or wanted[0].with_others


def other_positions(names: Sequence[object], wanted: Sequence[ColumnRequest], positions: list[int]) -> list[int]:
    if (preview := wanted[0].preview) is not None:
        taken = [j for request, j in zip(wanted, positions, strict=True) if not request.is_auxiliary]
        return [j for j, name in enumerate(names) if j not in taken and preview.names.fullmatch(squeezed(name))]
    return [j for j in range(len(names)) if j not in positions] if wanted[0].with_others else []


def names_a_column(wanted: Sequence[ColumnRequest]) -> bool:
    return any(request.column is not None and not is_position(request.column) for request in wanted)


def _matches(names: Sequence[object], column: Column) -> list[int]:
    """Return the positions of the columns of that name, or else of that name in any case and spacing."""
    matches = [j for j, name in enumerate(names) if name == column]
    if not matches and isinstance(column, str):
        matches = [j for j, name in enumerate(names) if as_text(name).casefold() == as_text(column).casefold()]
    return matches


def position_of(source: str, names: Sequence[object], wanted: ColumnRequest) -> int:
    """Finds a column by name, else by position from 0."""
    column = wanted.column
    if isinstance(column, bool) or not isinstance(column, str | int | np.integer):
        raise InputTypeError(f"{option(wanted.option)} takes a column's name or position, not {quoted(column)}.")
    if len(matches := _matches(names, column)) > 1:
        raise InputError(f"{source} has several columns named {quoted(column)}. Choose one by its position, from 0.")
    if matches:
        return matches[0]
    if is_position(column) and 0 <= int(column) < len(names):
        return int(column)
    error = AbsentColumnError(
        f"{source} has no column {quoted(column)}. Its columns are {listed(names)}. "
        f"Name one with {option(wanted.option)}."
    )
    error.role = wanted.role
    error.names = names
    raise error


def squeezed(name: object) -> str:
    """Return a name without its case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", str(name)).lower()


def plainly_named(role: str, names: Sequence[object]) -> list[int]:
    """Return the columns whose names say `role`, and only the keys among them if there are any."""
    found = [_USUAL_NAMES[role].fullmatch(squeezed(name)) for name in names]
    keys = [j for j, match in enumerate(found) if match and match[2]]
    return keys or [j for j, match in enumerate(found) if match]


def likely_columns(role: str, names: Sequence[object]) -> list[list[int]]:
    """Return the groups of columns whose names suggest `role`, the best first."""
    plain = plainly_named(role, names)
    words = list(map(squeezed, names))
    groups = [[j for j, word in enumerate(words) if re.fullmatch(one, word)] for one in _EXPORTED_NAMES.get(role, ())]
    return [group for group in ([plain, *groups] if len(plain) == 1 else [*groups[:-1], plain, *groups[-1:]]) if group]


def order_noun(name: object) -> str | None:
    """Return the one of ORDER_NOUNS whose key a column's name says that it is."""
    return match[1] if (match := ORDER_NAME.fullmatch(squeezed(name))) else None


def order_names(names: Sequence[str]) -> list[str]:
    """Return the likely names of an order's key, the best first. A shop's export may begin with a bare "Name"."""
    nouns = ORDER_NOUNS[: ORDER_NOUNS.index("cart")]
    is_vague = VAGUE_KEY.fullmatch(squeezed(names[0])) and any(_OF_A_SHOP.search(squeezed(name)) for name in names)
    return [name for noun in nouns for name in names if order_noun(name) == noun] + [names[0]] * bool(is_vague)


def _by_name(names: Sequence[object], unnamed: list[ColumnRequest], free: list[int]) -> list[int] | None:
    """Return the unnamed roles' columns, if the training data's names or plain ones settle them all."""
    as_trained = [
        _matches(names, request.training.names[request.role]) if request.training and request.training.header else []
        for request in unnamed
    ]
    for choices in (as_trained, [plainly_named(request.role, names) for request in unnamed]):
        choices = [[j for j in choice if j in free] for choice in choices]
        if all(len(choice) == 1 for choice in choices) and len({choice[0] for choice in choices}) == len(choices):
            return [choice[0] for choice in choices]
    return None


def are_named(names: Sequence[object], wanted: Sequence[ColumnRequest]) -> bool:
    """Whether `names` is surely the header: it has each column that the user named, or else says each role."""
    if names_a_column(wanted):
        return all(_matches(names, w.column) for w in wanted if w.column is not None and not is_position(w.column))
    unnamed = [request for request in wanted if request.column is None]
    if len(unnamed) > 1 and all(likely_columns(request.role, names) for request in unnamed):
        return True
    return bool(unnamed) and _by_name(names, unnamed, list(range(len(names)))) is not None


def _suits_its_place(role: str, names: Sequence[object], place: int, likely: list[list[int]]) -> bool:
    """Whether the header gives no reason against taking the column at `place` for `role`."""
    word = squeezed(names[place])
    if plainly_named(role, [word]) or (likely and place in likely[0]):
        return True
    if role not in _EXPORTED_NAMES:
        return not likely
    if likely:  # A key of any name but an order's is better than an e-mail address or a title.
        is_weak = re.fullmatch(_EXPORTED_NAMES[role][-1], squeezed(names[likely[0][0]])) is not None
        return is_weak and word.endswith("id") and not (order_noun(word) or VAGUE_KEY.fullmatch(word))
    is_other = likely_columns("item" if role == "user" else "user", [word]) or _TIME_OR_TYPE.fullmatch(word)
    return len(names) < 3 or not (is_other or (role == "item" and order_noun(word)))


def _by_guess(source: str, names: Sequence[object], unnamed: list[ColumnRequest], free: list[int]) -> list[int]:
    """Return the first free columns where the header leaves no doubt of them, and else those with likely names."""
    training = unnamed[0].training
    if training and training.width == len(names) and {training.positions[w.role] for w in unnamed} <= set(free):
        return [training.positions[request.role] for request in unnamed]
    if len(free) < len(unnamed):
        raise InputError(
            f"{source} has no column left for the {unnamed[len(free)].role}. Its columns are {listed(names)}."
        )
    open_names = [name if j in free else "" for j, name in enumerate(names)]
    likely = {request.role: likely_columns(request.role, open_names) for request in unnamed}
    first = dict(zip(likely, free, strict=False))
    plain = {role: j for role, j in first.items() if plainly_named(role, [names[j]])}
    best = {role: groups[0][0] for role, groups in likely.items() if groups and len(groups[0]) == 1} | plain
    if (plain or len(best) < 2) and all(_suits_its_place(role, names, j, likely[role]) for role, j in first.items()):
        return list(first.values())
    left = [j for j in free if j not in best.values()]
    if len(left) == 1 or not likely.keys() <= _EXPORTED_NAMES.keys():
        best |= dict(zip([role for role in likely if role not in best], left, strict=False))
    if len(set(best.values())) == len(likely):
        return [best[role] for role in likely]
    role = next((role for role in likely if role not in best), unnamed[0].role)
    rivals = [quoted(names[j]) for group in likely[role][:1] for j in group]
    cause = f"It may be {' or '.join(rivals)}" if rivals else f"Its columns are {listed(names, 30)}"
    options = " and ".join(dict.fromkeys(option(request.option) for request in unnamed))
    raise InputError(f"{source} does not make plain which column has the {role}. {cause}. Name them with {options}.")


def choose(source: str, names: Sequence[object], wanted: Sequence[ColumnRequest]) -> tuple[list[int], bool]:
    """Return the position of each wanted column, and whether any was taken for its place alone."""
    places = {request.role: position_of(source, names, request) for request in wanted if request.column is not None}
    for request in wanted:
        if request.if_unnamed is not None:
            if len(named := plainly_named(request.role, names)) != 1:
                raise InputError(
                    f"{source} has no one column for the {request.role}, among {listed(names)}. {request.if_unnamed}"
                )
            places[request.role] = named[0]
    taken = {places.get(request.role) for request in wanted if not request.is_auxiliary}
    unnamed = [request for request in wanted if request.role not in places]
    free = [j for j in range(len(names)) if j not in taken]
    by_name = _by_name(names, unnamed, free)
    found = _by_guess(source, names, unnamed, free) if by_name is None else by_name
    places |= {request.role: j for request, j in zip(unnamed, found, strict=True)}
    positions = [places[request.role] for request in wanted]
    if len(positions) > 1 and positions[0] == positions[1]:
        raise InputError(
            f"The {wanted[0].role} and the {wanted[1].role} are both column {quoted(names[positions[0]])} "
            f"of {mid_sentence(source)}. Name two different columns."
        )
    return positions, by_name is None and found == free[: len(found)]
