"""Finding items or users by the words of their names."""

import re
import unicodedata
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from kithrec._util.arrays import Array, Positions
from kithrec.data.packed_texts import PackedTexts, as_utf8

_ACCENTS = re.compile("[\u0300-\u036f]")


def _folded(text: str) -> str:
    """Return the text in lower case, with no accents, on one line."""
    plain = text if text.isascii() else _ACCENTS.sub("", unicodedata.normalize("NFKD", text))
    return " ".join(plain.casefold().split())


class WordSearch(NamedTuple):
    lines: PackedTexts  # Folded, and the likeliest to be wanted first.
    rows: Positions  # Of each line.

    @classmethod
    def of(cls, texts: Iterable[str], rows: Array) -> "WordSearch":
        return cls(PackedTexts.of(_folded(text) + "\n" for text in texts), rows.astype(np.int32))

    def matches(self, query: str, most: int) -> list[int]:
        """Return the first rows that have every word of the query, in any order and as part of any word."""
        if not (words := sorted(_folded(query).split(), key=len)):
            return list(self.rows[:most].tolist())
        longest = re.compile(re.escape(as_utf8(words.pop())))
        found: list[int] = []
        start = 0
        while len(found) < most and (match := longest.search(self.lines.utf8.data, start)):
            line = int(self.lines.offsets.searchsorted(match.start(), "right")) - 1
            start = int(self.lines.offsets[line + 1])
            if not words or all(word in self.lines.take([line])[0] for word in words):
                found.append(int(self.rows[line]))
        return found
