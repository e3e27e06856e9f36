"""The kinds of event in a log, such as views, carts and purchases, and the codes that stand for them."""

import unicodedata
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from kithrec._util.arrays import Array, Mask
from kithrec._util.messages import listed, quoted
from kithrec.data.ids import as_text, as_whole_number
from kithrec.errors import InputError

# A kind's code is its role plus its place among the kinds of that role. So an event with no kind, 0, is a target event,
# and a code tells its role with no table. cpp/blend/history.hpp has the same three.
TARGET = 0
OTHER = 64
UNDO = 128
MOST_KINDS = 32

CLICK = "click"  # Every model takes this kind. Unless its training data had it, it changes nothing.


def is_target(codes: Array) -> Mask:
    return codes < OTHER


def is_other(codes: Array) -> Mask:
    return (codes >= OTHER) & (codes < UNDO)


def is_undo(codes: Array) -> Mask:
    return codes >= UNDO


def kind_word(cell: object) -> str:
    """Return a kind as text: trimmed, and with 4, 4.0 and "4" alike. A missing kind is ""."""
    text = as_text(cell)
    return "" if text == "\\N" else text if (number := as_whole_number(text)) is None else str(number)


def kind_key(cell: object) -> str:
    """Return what the spellings of one kind share. Case, full-width letters and a closing period do not matter."""
    key = unicodedata.normalize("NFKC", kind_word(cell)).casefold()
    return key.rstrip(".") or key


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

    def words(self) -> Array:
        """Return an array that a code indexes, to give its word."""
        words = np.full(256, "", object)
        codes = self.codes()
        words[list(codes.values())] = list(codes)
        return words

    def encoded(self, words: Iterable[object]) -> Array:
        """Return each word's code. None and a blank are a target event, and an unknown word is refused."""
        known = {"": TARGET} | {kind_key(word): code for word, code in self.codes().items()}
        words = list(words)
        codes = {word: known.get(kind_key(word)) for word in dict.fromkeys(words)}
        if unknown := [quoted(kind_word(word)) for word, code in codes.items() if code is None]:
            raise InputError(
                f"The model does not know the kind {listed(unknown, 3)}. Its kinds are "
                f"{listed(list(map(quoted, self.codes())), MOST_KINDS)}. Use those, or fit a new model."
            )
        return np.fromiter(map(codes.__getitem__, words), np.uint8, len(words))

    def recorded(self) -> dict[str, Any]:
        """Return the entry of `reading` that `of` reads."""
        return {"kinds": {name: list(part) for name, part in self._asdict().items()}}

    def describe(self) -> str:
        """Return the kinds and their roles, as a phrase."""
        parts = [f"{word} (target)" for word in self.targets] + list(self.others)
        return ", ".join(parts + [f"{word} (undo)" for word in self.undos])


def is_idle_click(word: object, kinds: Kinds | None) -> bool:
    """Whether the word is "click", and is not among a model's `kinds`."""
    return kind_key(word) == CLICK and CLICK not in map(kind_key, kinds.codes() if kinds else ())


def name_for_kind(name: str, kind: int) -> str:
    """Return the name under which a model keeps something of one kind. It has no text of the user's."""
    return f"{'target' if kind == TARGET else f'kind {kind - OTHER}'}: {name}"


def shown_name(name: str, kinds: Kinds | None) -> str:
    """Put the log's own word into a name that `name_for_kind` made. Any other name stays as it is."""
    rest = name.partition(": ")[2]
    words = [] if kinds is None else [(TARGET, ", ".join(kinds.targets)), *enumerate(kinds.others, OTHER)]
    return next((f"{word}: {rest}" for kind, word in words if name == name_for_kind(rest, kind)), name)
