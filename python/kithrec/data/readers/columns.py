"""Which column of a table plays which role."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from kithrec._util.messages import listed, mid_sentence, option, quoted, warn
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

    @property
    def is_condition(self) -> bool:
        """Whether the column is read for a condition. It may have another role too."""
        return self.role.startswith("condition")


def is_position(column: Column | None) -> bool:
    return isinstance(column, int | np.integer) or (isinstance(column, str) and column.isdecimal())


def needs_several(wanted: Sequence[ColumnRequest]) -> bool:
    return len(wanted) > 1 or wanted[0].with_others


def other_positions(names: Sequence[object], wanted: Sequence[ColumnRequest], positions: list[int]) -> list[int]:
    if (preview := wanted[0].preview) is not None:
        taken = [j for request, j in zip(wanted, positions, strict=True) if not request.is_condition]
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
    return bool(unnamed) and _by_name(names, unnamed, list(range(len(names)))) is not None


def _by_place(source: str, names: Sequence[object], unnamed: list[ColumnRequest], free: list[int]) -> list[int]:
    training = unnamed[0].training
    if training and training.width == len(names) and {training.positions[w.role] for w in unnamed} <= set(free):
        return [training.positions[request.role] for request in unnamed]
    if len(free) < len(unnamed):
        raise InputError(
            f"{source} has no column left for the {unnamed[len(free)].role}. Its columns are {listed(names)}."
        )
    for request, taken in zip(unnamed, free, strict=False):
        likelier = [j for j in plainly_named(request.role, names) if j in free]
        if likelier and not plainly_named(request.role, [names[taken]]):
            warn(
                f"The {request.role} was taken from column {quoted(names[taken])} of {mid_sentence(source)}, "
                f"though it has a column {quoted(names[likelier[0]])}. Name the columns with "
                f"{' and '.join(dict.fromkeys(option(other.option) for other in unnamed))}."
            )
    return free[: len(unnamed)]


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
    taken = {places.get(request.role) for request in wanted if not request.is_condition}
    unnamed = [request for request in wanted if request.role not in places]
    free = [j for j in range(len(names)) if j not in taken]
    by_name = _by_name(names, unnamed, free)
    found = _by_place(source, names, unnamed, free) if by_name is None else by_name
    places |= {request.role: j for request, j in zip(unnamed, found, strict=True)}
    positions = [places[request.role] for request in wanted]
    if len(positions) > 1 and positions[0] == positions[1]:
        raise InputError(
            f"The {wanted[0].role} and the {wanted[1].role} are both column {quoted(names[positions[0]])} "
            f"of {mid_sentence(source)}. Name two different columns."
        )
    return positions, by_name is None
