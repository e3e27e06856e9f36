"""Placeholders that a shop writes for everyone who did not sign in, told from the IDs of real users."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kithrec._util.arrays import Mask
from kithrec._util.messages import mid_sentence, option
from kithrec.data.ids import Ids, as_text, as_texts, as_whole_number
from kithrec.data.readers.columns import order_names, squeezed
from kithrec.data.readers.parsing import NULL_WORDS
from kithrec.data.readers.schema import EventSchema, wants_text
from kithrec.data.readers.table import Categorical, Table
from kithrec.errors import InputError

_GUEST = re.compile(
    r"\(?(guests?|anonymous|walk.?in)(.?(user|customer|checkout))?(@.*)?\)?|not (logged|signed) in", re.IGNORECASE
)
_MAY_BE_NAMES = re.compile("none|null|undefined|unknown|anon|-|gast|invité|invitado", re.IGNORECASE)
_NUMBERS = "0", "-1"
_SUSPECT = re.compile(
    rf"\s*((?i:{_GUEST.pattern}|{_MAY_BE_NAMES.pattern})|(0|-1)(\.0)?|{'|'.join(map(re.escape, NULL_WORDS))})\s*"
)
_KEY = re.compile(r"-?[1-9]\d*(\.0)?|.+@.+|(?=.*\d).{5,}")  # No word is of one series with such IDs.
_SAMPLED = 100
_LEAST_SHARE = 0.02  # Of all rows, before user 0's count says anything.
# By the signs that user 0 is a placeholder: the rows that raise doubt, and the multiple of the busiest other user's.
_DOUBTFUL = (20, 5), (8, 3), (2, 1)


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

    def others(self) -> dict[str, int]:
        return {text: count for text, count in self.counts.items() if not _SUSPECT.fullmatch(text)}

    def is_among_keys(self) -> bool:
        """Whether the other IDs are all integers, e-mail addresses, or codes of five characters or more."""
        return bool(others := self.others()) and all(map(_KEY.fullmatch, others))

    def stands_out(self, word: str) -> bool:
        return word[0] in "(<#" or self.is_among_keys() or self.counts[word] > max(self.others().values(), default=1)

    def null_words(self) -> list[str]:
        """Return the words such as NULL that mean no ID here."""
        return [text for text in self.counts if text in NULL_WORDS and self.stands_out(text)]


def with_found_guests(
    schema: EventSchema, parts: Iterable[Census], first: Table, users: Ids | None = None
) -> EventSchema:
    """Return the schema with the placeholders that the `parts` of a log show. A model's `users` are none of those."""
    if schema.guests == []:
        return schema
    counts, rows = zip(*parts, strict=True)
    census = Census(sum(counts, Counter[str]()), sum(rows))
    suspects = unknown_to(users, census.counts.keys() - census.others().keys())
    found = set() if wants_text(schema.ids) else set(census.null_words()).intersection(suspects)
    if schema.guests is None and len(census.others()) > 1:
        found |= {text for text in suspects if _is_placeholder(text, census, first, schema)}
    return (
        replace(schema, guests=sorted({*found, *(schema.guests or ())})) if found - {*(schema.guests or ())} else schema
    )


def _is_placeholder(text: str, census: Census, table: Table, schema: EventSchema) -> bool:
    """Whether a suspect ID stands for guests. A user 0 who may be real is never taken for them, but asked about."""
    count = census.counts[text]
    if text.removesuffix(".0") not in _NUMBERS:
        return text not in NULL_WORDS and (census.stands_out(text) or (count > 1 and bool(_GUEST.fullmatch(text))))
    others = census.others()
    lowest = sorted(number for other in others if (number := as_whole_number(other)) is not None)[:10]
    if count < 2 or (lowest and lowest[0] < 0):
        return False
    if not lowest or text.startswith("-") or (len(lowest) > 2 and lowest[0] > 50 * np.median(np.diff(lowest))):
        return True
    has_orders = "basket" in table.names or bool(order_names(table.header))
    if has_orders and any(re.search("billing|email", squeezed(name)) for name in table.header):
        return True  # Only a shop's own export has those, and its database counts customers from 1.
    signs = has_orders + (lowest[-1] > 2 * len(lowest))
    least_rows, most_excess = _DOUBTFUL[signs]
    excess = count / max(others.values())
    is_filtered = table.layout.positions["user"] in map(table.layout.positions.get, schema.conditions)
    is_busy = count >= max(least_rows, _LEAST_SHARE * census.rows) and excess > most_excess
    if is_busy and (signs or len(lowest) == 10) and not is_filtered:
        raise InputError(
            f"In {mid_sentence(table.source)}, user 0 has {count:,} rows, {excess:.1f} times as many as any other. "
            f"If it stands for guests, pass {option('guests', '0')}. If it is a real user, pass {option('guests', '')}."
        )
    return False


def rows_among(column: Categorical, texts: Collection[str]) -> Mask:
    """Return the rows whose ID is one of `texts`, or is blank if "" is among them."""
    distinct = column.distinct
    if distinct.dtype.kind in "iuf":
        marked = np.isin(distinct, [number for text in texts if (number := as_whole_number(text)) is not None])
    else:
        wanted = {*texts, *(f"{text}.0" for text in _NUMBERS if text in texts)}
        cells = (cell.strip() if isinstance(cell, str) and cell.isascii() else as_text(cell) for cell in distinct)
        marked = np.fromiter(map(wanted.__contains__, cells), bool, len(distinct))
    return column.rows_with(marked, absent="" in texts) if marked.any() else (column.codes < 0) & ("" in texts)


def unknown_to(known: Ids | None, texts: Iterable[str]) -> list[str]:
    """Return the texts that are not the IDs of a model."""
    return [text for text in texts if known is None or known.find_one(text) < 0]
