"""Columns of kinds and of baskets: the role of each kind, and the number of each basket."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from kithrec._util.arrays import Array
from kithrec._util.messages import listed, option, quoted
from kithrec.data.ids import as_id_array, as_text, as_whole_number, normalised
from kithrec.data.kinds import MOST_KINDS, OTHER, TARGET, UNDO, Kinds, kind_key, kind_word
from kithrec.data.readers.parsing import NO_ID
from kithrec.data.readers.table import Categorical
from kithrec.errors import InputError

PLAIN_TARGET = re.compile("buys?|bought|purchase[sd]?|order(s|ed)?|transactions?")
OTHER_KIND = re.compile(
    "(page.?|product.?)?view(s|ed|.?item)?|pv|click(s|ed)?|(add(ed)?.?to.?)?(cart|basket|wishlist)s?"
    "|impression|return|refund"
)


def is_plain_target(word: object) -> bool:
    """Whether a kind is plainly called buy, purchase, order or transaction."""
    return PLAIN_TARGET.fullmatch(kind_key(word)) is not None


class KindRoles(NamedTuple):
    """The kinds that the options `target` and `undo` name, by their keys. They tell any word's role."""

    targets: dict[str, str]  # Empty where plain names decide.
    undos: dict[str, str]

    @classmethod
    def checked(cls, target: Any, undo: Any) -> "KindRoles":
        roles = cls(_named("target", target), _named("undo", undo))
        for key in roles.targets.keys() & roles.undos.keys():
            raise InputError(f"{quoted(key)} is in both {option('target')} and {option('undo')}. Give it one role.")
        return roles

    def role(self, word: object) -> int:
        if (key := kind_key(word)) in self.undos:
            return UNDO
        return TARGET if (key in self.targets if self.targets else is_plain_target(key)) else OTHER

    def kinds(self, counts: Mapping[str, int], source: str) -> Kinds:
        """Return the kinds of a log with those counts of words, in their commonest spellings, with no values yet."""
        spellings: dict[str, str] = {}
        totals: Counter[str] = Counter()
        for word in sorted(counts, key=lambda word: (-counts[word], word)):
            totals[spellings.setdefault(kind_key(word), word)] += counts[word]
        words = sorted(totals, key=lambda word: (-totals[word], word))
        words += [word for key, word in self.undos.items() if key not in spellings]
        require_few_kinds(words, source)
        targets, others, undos = (
            tuple(word for word in words if self.role(word) == role) for role in (TARGET, OTHER, UNDO)
        )
        present = listed([quoted(word) for word in words if totals[word]], MOST_KINDS)
        for absent in (word for key, word in self.targets.items() if not totals[spellings.get(key, "")]):
            raise InputError(
                f"{source} has no event of the kind {quoted(absent)}. Its kinds are {present}. "
                f"Check {option('target')}."
            )
        if not any(totals[word] for word in targets):
            raise InputError(
                f"{source} has the kinds {present}, and none is plainly a purchase. "
                f"Name those that lists should lead to with {option('target')}."
            )
        return Kinds(targets, others, undos, (1.0,) * len(others))


def _named(name: str, given: Any) -> dict[str, str]:
    words = [] if given is None else list(map(kind_word, as_id_array(given)))
    if "" in words or (name == "target" and given is not None and not words):
        raise InputError(f"{option(name)} is blank. Name a kind of event, or leave it out.")
    return {kind_key(word): word for word in words}


def require_few_kinds(words: Iterable[object], source: str) -> None:
    keys = set()
    for word in words:
        keys.add(kind_key(word))
        if len(keys - {""}) > MOST_KINDS:
            raise InputError(
                f"{source} has more than {MOST_KINDS} kinds of event, such as {listed(sorted(keys), 3)}. "
                f"Check {option('kind')}, or keep fewer with {option('where')}."
            )


def word_counts(column: Categorical) -> Counter[str]:
    counts: Counter[str] = Counter()
    for word, count in zip(column.distinct, column.counts().tolist(), strict=True):
        counts[kind_word(word)] += count
    return +counts


def kind_codes(column: Categorical, kinds: Kinds) -> Array:
    """Return each row's code. A row with no kind is a target event."""
    return np.asarray(np.append(kinds.encoded(column.distinct), np.uint8(TARGET))[column.codes])


def _hashed(text: str) -> int:
    """Return a number that is never 0, and has 15 digits, which a float or a spreadsheet keeps. It is stored."""
    digest = hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=6).digest()
    return 2**48 + int.from_bytes(digest, "little")


BASKET_ZERO = _hashed("0")  # 0 itself means no basket.


def _basket_number(basket: object) -> int:
    if (text := as_text(basket)) in NO_ID:
        return 0
    number = as_whole_number(text)
    return _hashed(text) if number is None else number or BASKET_ZERO


def basket_numbers(column: Categorical) -> Array:
    """Return each row's basket as int64, or 0 for none. One ID gives one number, in any file and on any machine."""
    distinct = normalised(column.distinct)
    if distinct.dtype == object:
        numbers = np.fromiter(map(_basket_number, distinct), np.int64, len(distinct))
    else:
        numbers = np.where(distinct == 0, BASKET_ZERO, distinct)
    return np.asarray(np.append(numbers, 0)[column.codes])
