"""Users' own IDs, and the row or column that each stands for."""

import re
import unicodedata
import zlib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from decimal import Decimal
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from kithrec._util.arrays import Array, Positions, read_only
from kithrec._util.messages import quoted
from kithrec.data.packed_texts import PackedTexts, as_utf8
from kithrec.errors import InputError, InputTypeError, TooLargeError, UnknownIdError

Id: TypeAlias = int | str | np.integer[Any]
OneOrMoreIds: TypeAlias = Id | Iterable[Id]

MOST_IDS = 2**31 - 1
_GUEST_SPAN = 2**48  # A guest's order has a row of its own, whose ID is below minus this, and above minus twice this.

_PLAIN_INTEGER = re.compile("0|-?[1-9][0-9]{0,18}")
_FLOAT_SPELLING = re.compile(r"(?:0|-?[1-9][0-9]{0,15})\.0+|-?[0-9]\.[0-9]{18}e\+[01][0-9]")  # Of pandas; of savetxt.
_BYTE_SPELLINGS = [
    chr(code) if 32 <= code < 127 and chr(code) not in "\\'\"" else f"\\x{code:02X}" for code in range(256)
]


def _spelled_bytes(value: bytes) -> str:
    """Return bytes as text, or else as DuckDB spells a BLOB, since trimming would make two keys one."""
    with suppress(UnicodeError):
        if (text := value.decode()).isprintable():
            return text
    return "".join(map(_BYTE_SPELLINGS.__getitem__, value))


def as_text(value: object) -> str:
    """The one spelling of an ID: trimmed and in NFC, with 7, 7.0 and "7" alike. A missing ID is ""."""
    if isinstance(value, str):
        return unicodedata.normalize("NFC", value.strip())
    if isinstance(value, bytes | bytearray | memoryview):
        return as_text(_spelled_bytes(bytes(value)))
    if isinstance(value, float | np.floating):
        if value != value:
            return ""
        if abs(float(value)) >= 2.0 ** (np.finfo(type(value)).nmant + 1):
            raise InputError(f"The ID {value} is a float that has lost its last digits. Keep IDs as integers or text.")
        return str(int(value)) if value == int(value) else str(value)
    if isinstance(value, Decimal) and value.is_finite() and value == int(value):
        return str(int(value))
    if isinstance(value, list | set | dict | np.ndarray):
        raise InputTypeError(f"An ID must be an integer or text, not a {type(value).__name__}. Give one ID at a time.")
    return "" if value is None else str(value)


def as_integer(text: str) -> int | None:
    """The int64 that `text` writes the plain way, if there is one."""
    return int(text) if _PLAIN_INTEGER.fullmatch(text) and -(2**63) <= int(text) < 2**63 else None


def as_whole_number(text: str) -> int | None:
    """Return the int64 that `text` writes, also as 17850.0 where a float could have held every digit."""
    if "." not in text:
        return as_integer(text)
    if _FLOAT_SPELLING.fullmatch(text) and (number := float(text)).is_integer() and abs(number) < 2**53:
        return int(number)
    return None


def as_integers_if_whole(groups: list[Array]) -> list[Array]:
    """Normalised `groups` as int64 if every ID of them all is a whole number, and otherwise as they are."""
    try:
        return [
            np.fromiter(map(as_whole_number, group), np.int64, len(group)) if group.dtype == object else group
            for group in groups
        ]
    except TypeError:  # At the first None.
        return groups


def _holds_int64(values: Array) -> bool:
    return values.dtype.kind == "i" or (values.dtype.kind == "u" and values.max(initial=0) < 2**63)


def as_texts(values: Array) -> Array:
    return np.fromiter(map(as_text, values), object, len(values))


def normalised(values: Array) -> Array:
    """The IDs as int64 where every one allows it, and as text otherwise."""
    if _holds_int64(values):
        return values.astype(np.int64, copy=False)
    texts = as_texts(values)
    try:
        return np.fromiter(map(as_integer, texts), np.int64, len(texts))
    except TypeError:  # At the first None.
        return texts


def as_id_array(ids: object) -> Array:
    """One ID or several, as an array in which no ID was converted to suit another."""
    if isinstance(ids, str | bytes | bytearray | memoryview) or not isinstance(ids, Iterable):
        ids = [ids]
    elif hasattr(ids, "__array__") and not isinstance(ids, Mapping):
        array = np.atleast_1d(np.asarray(ids))
        if array.ndim != 1:
            raise InputTypeError(f"Expected one ID or a list of them, not a table of shape {array.shape}.")
        return array
    array = np.fromiter(ids, object)
    if all(type(value) is int and abs(value) < 2**63 for value in array):
        return array.astype(np.int64)
    return array


def loose_spelling(text: str) -> str:
    """Return an ID without what tills and spreadsheets change: its case, leading zeros and a leading apostrophe."""
    text = text.removeprefix("'").casefold()
    digits = text.removesuffix(".0")
    return (digits.lstrip("0") or "0") if digits.isdecimal() else text


def guest_ids(baskets: Array) -> Array:
    """Return the ID for the guest of each order. It has 15 digits, which a spreadsheet keeps, and it is stored."""
    return np.asarray(-(_GUEST_SPAN + baskets % _GUEST_SPAN))


def require_countable(count: int, noun: str) -> None:
    if count > MOST_IDS:
        raise TooLargeError(f"The data has {count:,} {noun}s, and the limit is {MOST_IDS:,}. Use a part of it.")


class Ids:
    """Distinct, normalised IDs in row or column order."""

    _retired: tuple[str, ...] | None = None  # Not None where they are lenient.

    def __init__(self, values: Array) -> None:
        self.values = read_only(values)
        self.are_text = values.dtype == object

    def __len__(self) -> int:
        return len(self.values)

    def __reduce__(self) -> tuple[Any, ...]:
        return Ids, (self.values,), None if self._retired is None else {"_retired": self._retired}

    def lenient(self, retired: Iterable[str] | None = None) -> "Ids":
        """Return the same IDs, where one with no exact match finds the only one of its `loose_spelling`.

        The `retired` are no longer among them, and must not find another.
        """
        return self._with_retired(tuple(self._retired or () if retired is None else retired))

    def exact(self) -> "Ids":
        """Return the same IDs, not `lenient`."""
        return self._with_retired(None)

    def _with_retired(self, retired: tuple[str, ...] | None) -> "Ids":
        if retired == self._retired:
            return self
        copy = object.__new__(type(self))  # It shares the indexes that still hold.
        vars(copy).update({name: value for name, value in vars(self).items() if name != "_loose"}, _retired=retired)
        return copy

    @cached_property
    def _loose(self) -> tuple["_TextIndex", Array]:
        """An index of the loose spellings that only one ID has, and the positions of those IDs."""
        texts = [*self.texts(np.arange(len(self))), *(self._retired or ())]
        spellings = pd.Series(list(map(loose_spelling, texts)), dtype=object)
        positions = np.flatnonzero(~spellings.duplicated(keep=False).to_numpy()[: len(self)])
        return _TextIndex(spellings.to_numpy()[positions]), positions

    def respelled(self, wanted: Array) -> Array:
        """Return the normalised IDs `wanted`, with those that it finds in its own spelling."""
        found = self.find(wanted)
        if wanted.dtype != object and not self.are_text:
            return wanted
        spelled = as_texts(wanted)
        spelled[found >= 0] = self.texts(found[found >= 0])
        return spelled

    def take(self, positions: Array | list[int]) -> Array:
        """Return values[positions]. Code that serves one request uses this, since compact IDs have no `values` yet."""
        return self.values[positions]

    def texts(self, positions: Array | list[int]) -> list[str]:
        return list(map(str, self.values[positions].tolist()))

    def compact(self) -> "Ids":
        """Return the same IDs with their index built, all in flat arrays, which processes can share."""
        compact = _CompactIds(self) if self.are_text else self
        compact.find_one("")  # No ID is blank, so this builds the index of loose spellings.
        compact.find_one(0)
        return compact

    @cached_property
    def guests(self) -> Array:
        """The positions of the users who are only a guest's order. Models learn from them, and they get no lists."""
        numbers = self.values
        if self.are_text:
            found = (as_integer(text) if len(text) == 16 and text[0] == "-" else 0 for text in numbers)
            numbers = np.fromiter((number or 0 for number in found), np.int64, len(numbers))
        are_hashes = numbers.min(initial=0) <= -2 * _GUEST_SPAN  # Some of those would fall in any range.
        return np.flatnonzero((numbers <= -_GUEST_SPAN) & ~are_hashes)

    def without_guests(self, rows: Array) -> Array:
        """Return an array that has a row for each ID, less the rows of `guests`."""
        return np.delete(rows, self.guests, axis=0) if len(self.guests) else rows

    @cached_property
    def _by_text(self) -> "dict[str, int] | _TextIndex":
        return {text: position for position, text in enumerate(self.values)}

    @cached_property
    def _by_float_spelling(self) -> dict[int, int]:
        numbers = ((as_whole_number(text), position) for position, text in enumerate(self.values) if "." in text)
        return {number: position for number, position in numbers if number is not None}

    def two_spellings(self) -> tuple[str, str] | None:
        """Two text IDs that are one number, such as 7 and 7.0, if there are any."""
        for number, position in self._by_float_spelling.items() if self.are_text else ():
            if self._by_text.get(str(number), -1) >= 0:
                return str(number), self.values[position]
        return None

    @cached_property
    def _by_size(self) -> tuple[Array, Array]:
        order = np.argsort(self.values, kind="stable").astype(np.int32)
        return self.values[order], order

    def packed(self) -> dict[str, Array]:
        """Return the IDs as arrays of numbers, by the suffix of each one's name in a file."""
        if not self.are_text:
            return {"": self.values}
        utf8, offsets = PackedTexts.of(self.values)
        return {".utf8": utf8, ".offsets": offsets}

    def first_repeat(self) -> object | None:
        ordered = np.sort(self.values, kind="stable")
        repeats = ordered[1:][ordered[1:] == ordered[:-1]]
        return repeats[0] if len(repeats) else None

    def find_one(self, wanted: object) -> int:
        """The position of an ID, or -1. 17850 and 17850.0 find each other, where only one of them is an ID."""
        if (position := self.find_exactly(wanted)) >= 0 or self._retired is None:
            return position
        index, positions = self._loose
        place = index.get(loose_spelling(as_text(wanted)), -1)
        return -1 if place < 0 else int(positions[place])

    def find_exactly(self, wanted: object) -> int:
        text = as_text(wanted)
        if self.are_text and (position := self._by_text.get(text, -1)) >= 0:
            return position
        if self.are_text and isinstance(wanted, bytes):  # As model files of format 1 spell it.
            return self._by_text.get(as_text(wanted.decode(errors="backslashreplace")), -1)
        if (number := as_whole_number(text)) is None:
            return -1
        if self.are_text:
            return self._by_text.get(str(number), self._by_float_spelling.get(number, -1))
        ordered, order = self._by_size
        place = ordered.searchsorted(number)
        return int(order[place]) if place < len(ordered) and ordered[place] == number else -1

    def find(self, wanted: Array) -> Positions:
        """The position of each ID, or -1."""
        if wanted is vars(self).get("values"):  # Compact IDs may not have made theirs.
            return np.arange(len(self), dtype=np.int32)
        if self.are_text or not _holds_int64(wanted) or not len(self):
            return np.fromiter(map(self.find_one, wanted), np.int32, len(wanted))
        ordered, order = self._by_size
        wanted = wanted.astype(np.int64, copy=False)
        places = np.minimum(ordered.searchsorted(wanted), len(ordered) - 1)
        return np.where(ordered[places] == wanted, order[places], np.int32(-1))

    def require(self, wanted: Array, noun: str, remedy: str = "Check the ID.") -> Positions:
        positions = self.find(wanted)
        if len(unknown := wanted[positions < 0]):
            others = f", nor {len(unknown) - 1:,} more of those asked for" if len(unknown) > 1 else ""
            raise UnknownIdError(f"The model does not know the {noun} {quoted(unknown[0])}{others}. {remedy}")
        return positions


class _TextIndex:
    """Finds the position of a text as a dict would, by a binary search of hashes."""

    def __init__(self, texts: Array) -> None:
        self.texts = PackedTexts.of(texts)
        hashes = np.fromiter(map(zlib.crc32, map(as_utf8, texts)), np.int64, len(texts))
        self._positions = np.argsort(hashes, kind="stable").astype(np.int32)
        self._hashes = hashes[self._positions]

    def get(self, text: str, default: int) -> int:
        utf8, offsets = self.texts
        key = zlib.crc32(wanted := as_utf8(text))
        for place in range(self._hashes.searchsorted(key), self._hashes.size):
            if self._hashes[place] != key:
                break
            position = int(self._positions[place])
            if utf8.data[offsets[position] : offsets[position + 1]] == wanted:
                return position
        return default


class _CompactIds(Ids):
    """Text IDs that become Python's strings only as they are asked for."""

    _by_text: _TextIndex

    def __init__(self, ids: Ids) -> None:
        self.are_text = True
        self._by_text = _TextIndex(ids.values)
        self._by_float_spelling = ids._by_float_spelling
        self._retired = ids._retired
        self.guests = ids.guests

    def __len__(self) -> int:
        return self._by_text.texts.offsets.size - 1

    @cached_property
    def values(self) -> Array:  # type: ignore[override]
        return read_only(self.take(np.arange(len(self))))

    def take(self, positions: Array | list[int]) -> Array:
        return np.array(self.texts(positions), object)

    def texts(self, positions: Array | list[int]) -> list[str]:
        return self._by_text.texts.take(positions)


def numbered(integers: Array) -> tuple[Positions, Array]:
    """Return each integer's position among the distinct ones, and those in order."""
    if not len(integers) or integers.min() < 0 or integers.max() >= 4 * len(integers):
        positions, distinct = pd.factorize(integers, sort=True)
        return positions.astype(np.int32), distinct
    present = np.zeros(int(integers.max()) + 1, bool)  # Serial numbers index a table, far smaller than a hash's.
    present[integers] = True
    return (np.cumsum(present, dtype=np.int32) - np.int32(1))[integers], np.flatnonzero(present)


def merge(groups: list[Array], noun: str, as_text_always: bool = False) -> tuple[Ids, list[Positions]]:
    """The sorted IDs of all the normalised `groups`, and the position among them of each group's."""
    if as_text_always or any(group.dtype == object for group in groups):
        groups = [group if group.dtype == object else as_texts(group) for group in groups]
        distinct = np.fromiter(sorted({text for group in groups for text in group}), object)  # As UTF-8 bytes sort.
        places = {text: position for position, text in enumerate(distinct)}
        positions = [np.fromiter(map(places.__getitem__, group), np.int32, len(group)) for group in groups]
    else:
        inverse, distinct = numbered(np.concatenate(groups))
        positions = np.split(inverse, np.cumsum([len(group) for group in groups[:-1]], dtype=int))
    require_countable(len(distinct), noun)
    return Ids(distinct), positions
