"""Placeholders that a shop writes for everyone who did not sign in, told from the IDs of real users."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from typing import NamedTuple

import numpy as np

from kithrec._util.arrays import Mask
from kithrec._util.messages import option
from kithrec.data.ids import Ids, as_text, as_texts, as_whole_number
from kithrec.data.readers.parsing import NULL_WORDS
from kithrec.data.readers.table import Categorical
from kithrec.errors import InputError

NO_ID_WORDS = [*NULL_WORDS, "undefined", "(not set)", "(none)", "00000000-0000-0000-0000-000000000000"]
_NO_ID = frozenset(map(str.lower, NO_ID_WORDS))
_GUEST = re.compile(r"\(?(guests?|anonymous|walk.?in)(.?(user|customer|checkout))?(@.*)?\)?|not (logged|signed) in")
_MAY_BE_NAMES = {"unknown", "anon", "-", "gast", "invité", "invitado", *_NO_ID}
_NUMBERS = {"0", "-1"}
_SUSPECT = re.compile(
    rf"\s*({_GUEST.pattern}|(0|-1)(\.0)?|{'|'.join(map(re.escape, sorted(_MAY_BE_NAMES)))})\s*", re.IGNORECASE
)
_CODE = re.compile(r"[\d@]")  # Numbers, keys and e-mail addresses have one, and words have none.
_SAMPLED = 100
_CROWD_SHARE = 0.2  # No one customer has so many of a shop's lines.
_LEAST_SHARE = 0.02  # Of all rows, before an ID's count says anything.


class Census(NamedTuple):
    """The rows of the IDs that may be placeholders, and of the first and the busiest others. Those of parts add up."""

    counts: Counter[str]
    rows: int

    @classmethod
    def of(cls, column: Categorical) -> "Census":
        distinct = column.distinct
        if distinct.dtype.kind in "iuf":
            is_suspect = (distinct == 0) | (distinct == -1)
        else:
            is_suspect = np.fromiter(map(_SUSPECT.fullmatch, map(str, distinct)), bool, len(distinct))
        if not is_suspect.any():
            return cls(Counter(), len(column.codes))
        counts = column.counts()
        sizes = distinct if distinct.dtype.kind in "iuf" else np.array([len(str(one)) for one in distinct])
        last = min(_SAMPLED, len(distinct) - 1)
        for key in sizes, -counts:
            is_suspect[np.argpartition(key, last)[: last + 1]] = True
        found = zip(as_texts(distinct[is_suspect]), counts[is_suspect].tolist(), strict=True)
        return cls(Counter({text: count for text, count in found if text}), len(column.codes))

    @classmethod
    def total(cls, parts: Iterable["Census"]) -> "Census":
        counts, rows = zip(*parts, strict=True)
        return cls(sum(counts, Counter[str]()), sum(rows))

    def others(self) -> dict[str, int]:
        return {text: count for text, count in self.counts.items() if not _SUSPECT.fullmatch(text)}

    def null_words(self) -> list[str]:
        """Return the words such as NULL that mean no ID here."""
        return [text for text in self.counts if is_null_word(text) and self._stands_out(text)]

    def _stands_out(self, word: str) -> bool:
        """Whether a word is the commonest ID of all, or stands among numbers, keys or e-mail addresses."""
        others = self.others()
        is_commonest = self.counts[word] > max(others.values(), default=1)
        return (is_commonest and self.counts[word] > 1) or (bool(others) and all(map(_CODE.search, others)))

    def guests(self, has_orders: bool, is_filtered: bool, source: str) -> list[str]:
        """Return the IDs other than `null_words` that stand for guests. With `is_filtered`, a condition tests IDs."""
        if len(self.others()) < 2:
            return []
        found = []
        for text, count in self.counts.items():
            word = text.lower()
            if word.removesuffix(".0") in _NUMBERS:
                is_guest = self._is_placeholder(text, has_orders, is_filtered, source)
            elif _GUEST.fullmatch(word):
                is_guest = count > 1 or self._stands_out(text)
            else:
                is_guest = word in _MAY_BE_NAMES - _NO_ID and self._stands_out(text)
            found += [text] * is_guest
        return found

    def _is_placeholder(self, text: str, has_orders: bool, is_filtered: bool, source: str) -> bool:
        """Whether 0 or -1 is no user, by where the other IDs begin and by how many more rows it has."""
        others = self.others()
        count = self.counts[text]
        numbers = sorted(number for other in others if (number := as_whole_number(other)) is not None)[:10]
        if count < 2 or (numbers and numbers[0] < 0):
            return False
        if not numbers or text.startswith("-") or (len(numbers) > 2 and numbers[0] > 50 * np.median(np.diff(numbers))):
            return True
        excess = count / max(others.values()) if count >= _LEAST_SHARE * self.rows else 0
        if numbers[-1] > 1.2 * len(numbers):  # The users are not numbered 0, 1, 2...
            return excess > 1 if has_orders else excess > 3
        if has_orders and excess > 3 and count >= _CROWD_SHARE * self.rows:
            return True
        if excess <= 5 or count < 20 or len(numbers) < 10 or is_filtered:
            return False
        raise InputError(
            f"In {source}, user 0 has {count:,} rows, {excess:.0f} times as many as any other. If it stands for "
            f"guests, pass {option('guests', '0')}. If it is a real user, pass {option('guests', '')}."
        )


def is_null_word(text: str) -> bool:
    return text.lower() in _NO_ID


def rows_among(column: Categorical, texts: Collection[str]) -> Mask:
    """Return the rows whose ID is one of `texts`, or is blank if "" is among them."""
    distinct = column.distinct
    if distinct.dtype.kind in "iuf":
        marked = np.isin(distinct, [number for text in texts if (number := as_whole_number(text)) is not None])
    else:
        wanted = {*texts, *(f"{text}.0" for text in _NUMBERS.intersection(texts))}
        cells = (cell.strip() if isinstance(cell, str) and cell.isascii() else as_text(cell) for cell in distinct)
        marked = np.fromiter(map(wanted.__contains__, cells), bool, len(distinct))
    return column.rows_with(marked, absent="" in texts) if marked.any() else (column.codes < 0) & ("" in texts)


def unknown_to(known: Ids | None, texts: Iterable[str]) -> list[str]:
    """Return the texts that are not the IDs of a model."""
    return [text for text in texts if known is None or known.find_one(text) < 0]
