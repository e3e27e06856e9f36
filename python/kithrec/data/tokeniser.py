"""Counting the words of texts. scikit-learn does the splitting and the counting."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from kithrec._util.extras import require_extra
from kithrec._util.limits import flag
from kithrec._util.messages import quoted
from kithrec.data.ids import Ids
from kithrec.data.matrices import is_sparse, read_matrix
from kithrec.data.sparse import SparseRows
from kithrec.errors import InputError, InputTypeError

# Thai, Lao, Myanmar, Khmer, kana and Han, which are written with no spaces between words.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3041-\u30fa\u30fc-\u30ff\u3400-\u9fff\U00020000-\U0003134f"
_UNSPACED_RUN = re.compile(f"[{_UNSPACED}]+")
_ASCII_WORD = re.compile(r"\w\w+", re.ASCII)


@cache
def _word_pattern() -> str:
    """Return the pattern of a word. `\\w` alone lacks combining marks, and would cut Hindi or pointed Arabic up."""
    marks = "".join(c for c in map(chr, range(0x300, 0x10000)) if unicodedata.category(c) in ("Mn", "Mc"))
    return rf"\w[\w{marks}]+|[{_UNSPACED}]"


def _character_pairs(run: re.Match[str]) -> str:
    return " " + " ".join(run[0][j : j + 2] for j in range(max(len(run[0]) - 1, 1))) + " "


def is_texts(given: Any) -> bool:
    """Whether `given` is one text, or a list or column that holds some."""
    if isinstance(given, list | tuple) or (len(getattr(given, "shape", ())) == 1 and not is_sparse(given)):
        return any(isinstance(row, str) for row in given)
    return isinstance(given, str)


def as_documents(texts: Any) -> list[str]:
    """Return the texts as a list of strings, in which a missing text is an empty one."""
    if isinstance(texts, str | bytes | Mapping) or not isinstance(texts, Iterable) or hasattr(texts, "columns"):
        raise InputTypeError(f"Expected a list of texts, not a {type(texts).__name__}. Give one string a document.")
    documents = list(texts.to_pylist() if hasattr(texts, "to_pylist") else texts)
    for place, text in enumerate(documents):
        if not isinstance(text, str):
            if pd.isna(text) is not True:
                raise InputTypeError(f"Text {place:,} is {quoted(text)}, of type {type(text).__name__}. Give strings.")
            documents[place] = ""
    return documents


@dataclass(frozen=True)
class Tokeniser:
    """How texts are split into words. With the vocabulary, it counts a new text as the old ones were counted."""

    lowercase: bool = True
    strip_accents: bool = False

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            object.__setattr__(self, name, flag(name, value))

    def normalised(self, text: str) -> str:
        if self.strip_accents and not text.isascii():
            # These marks are the accents of Latin, Greek and Cyrillic. Those of other scripts are part of the spelling.
            text = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text))
        text = unicodedata.normalize("NFKC", text)
        return unicodedata.normalize("NFC", text.lower()) if self.lowercase else text

    def _prepared(self, text: str) -> str:
        return _UNSPACED_RUN.sub(_character_pairs, self.normalised(text))

    def words(self, texts: Iterable[str]) -> list[list[str]]:
        """Return the words of each text, in order. Unlike counting, it needs no extra."""
        find = re.compile(_word_pattern()).findall
        return [
            _ASCII_WORD.findall(text.lower()) if self.lowercase and text.isascii() else find(self._prepared(text))
            for text in texts
        ]

    def _vectoriser(self, vocabulary: Sequence[str] | None) -> Any:
        require_extra("sklearn", "text", "Splitting texts into words")
        from sklearn.feature_extraction.text import CountVectorizer

        return CountVectorizer(
            lowercase=False, preprocessor=self._prepared, token_pattern=_word_pattern(), vocabulary=vocabulary
        )

    def counter(self, words: Ids) -> "Counter":
        return Counter(self._vectoriser(words.values.tolist()).fit([]))

    def count_all(self, texts: list[str], stop_words: str | Collection[str] | None) -> tuple[SparseRows, Ids]:
        """The counts of every word but the stop words, and those words in order."""
        vectoriser = self._vectoriser(None)
        stopped = self._stop_words(stop_words)
        if not any(map(vectoriser.build_analyzer(), texts)):
            raise InputError("None of the texts has a word of two letters or more. Check that they are the right ones.")
        counts = vectoriser.fit_transform(texts)
        words = vectoriser.get_feature_names_out()
        kept = np.flatnonzero([word not in stopped and (word.lower() not in stopped) for word in words])
        return read_matrix(counts[:, kept], "The counts"), Ids(words[kept])

    def _stop_words(self, given: str | Collection[str] | None) -> frozenset[str]:
        from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

        if isinstance(given, str) and given != "english":
            raise InputError(f'stop_words must be "english", a list of words or None, not {quoted(given)}.')
        words = ENGLISH_STOP_WORDS if isinstance(given, str) else as_documents([] if given is None else given)
        return frozenset(map(self.normalised, words))


@dataclass(frozen=True)
class Counter:
    """Counts the words of a fixed vocabulary."""

    _vectoriser: Any

    def __call__(self, texts: list[str]) -> SparseRows:
        return read_matrix(self._vectoriser.transform(texts), "The counts")
