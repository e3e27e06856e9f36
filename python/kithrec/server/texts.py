"""Many texts in a few flat arrays, which workers can share as they cannot share Python's strings."""

import re
import unicodedata
import zlib
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from kithrec._util.arrays import Array, Offsets, Positions
from kithrec.data.ids import Ids, as_text, as_whole_number

_MARKS = re.compile("[\u0300-\u036f]")


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


class PackedTexts(NamedTuple):
    utf8: Array
    offsets: Offsets

    @classmethod
    def of(cls, texts: Iterable[str]) -> "PackedTexts":
        encoded = list(map(_encoded, texts))
        return cls(np.frombuffer(b"".join(encoded), np.uint8), np.cumsum([0, *map(len, encoded)], dtype=np.int64))

    def at(self, rows: Array | list[int]) -> list[str]:
        memory = self.utf8.data
        spans = zip(self.offsets[rows].tolist(), self.offsets[1:][rows].tolist(), strict=True)
        return [str(memory[begin:end], "utf-8", "surrogatepass") for begin, end in spans]


class Keys(NamedTuple):
    """A model's IDs, as text. They are found as Ids finds them."""

    texts: PackedTexts
    hashes: Array  # In rising order.
    rows: Positions  # Of each hash.
    are_text: bool

    @classmethod
    def of(cls, ids: Ids) -> "Keys":
        texts = list(map(str, ids.values.tolist()))
        hashes = np.fromiter(map(_hash, texts), np.int64, len(texts))
        rows = np.argsort(hashes, kind="stable").astype(np.int32)
        return cls(PackedTexts.of(texts), hashes[rows], rows, ids.are_text)

    def find(self, wanted: object) -> int:
        """The row of an ID, or -1. 17850 and 17850.0 find each other, where only one of them is an ID."""
        text = as_text(wanted)
        key = _hash(text)
        place = int(self.hashes.searchsorted(key))
        found = -1
        while place < len(self.hashes) and self.hashes[place] == key:
            row = int(self.rows[place])
            (known,) = self.texts.at([row])
            if known == text:
                return row
            if _plain(known) == _plain(text):
                found = row
            place += 1
        return found

    def find_all(self, wanted: Iterable[object]) -> Positions:
        return np.fromiter(map(self.find, wanted), np.int32)

    def spelled(self, wanted: object) -> tuple[int, str]:
        """Its row, and its one spelling: the model's if it has one."""
        if (row := self.find(wanted)) >= 0:
            return row, self.texts.at([row])[0]
        return row, as_text(wanted) if self.are_text else _plain(as_text(wanted))


def _plain(text: str) -> str:
    return str(number) if "." in text and (number := as_whole_number(text)) is not None else text


def _hash(text: str) -> int:
    return zlib.crc32(_encoded(_plain(text)))


def _folded(text: str) -> str:
    """In lower case, with no accents, on one line."""
    plain = text if text.isascii() else _MARKS.sub("", unicodedata.normalize("NFKD", text))
    return " ".join(plain.casefold().split())


class Search(NamedTuple):
    lines: PackedTexts  # Folded, and the likeliest to be wanted first.
    rows: Positions  # Of each line.

    @classmethod
    def of(cls, texts: Iterable[str], rows: Array) -> "Search":
        return cls(PackedTexts.of(_folded(text) + "\n" for text in texts), rows.astype(np.int32))

    def matches(self, query: str, most: int) -> list[int]:
        """The first rows that have every word of the query, in any order and as part of any word."""
        if not (words := sorted(_folded(query).split(), key=len)):
            return list(self.rows[:most].tolist())
        rarest = re.compile(re.escape(_encoded(words.pop())))
        found: list[int] = []
        start = 0
        while len(found) < most and (match := rarest.search(self.lines.utf8.data, start)):
            line = int(self.lines.offsets.searchsorted(match.start(), "right")) - 1
            start = int(self.lines.offsets[line + 1])
            if not words or all(word in self.lines.at([line])[0] for word in words):
                found.append(int(self.rows[line]))
        return found
