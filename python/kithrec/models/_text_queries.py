"""What a model of documents answers besides."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from .._errors import InputError
from .._limits import flag
from ..data._ids import as_id_array, as_text
from . import _ranking, _requests
from ._queries import LIST_LENGTH, Queries, result_table
from ._varimax import varimax


class TextQueries(Queries):
    def nearest_documents(self, texts: str | Iterable[str], n: int = 10) -> pd.DataFrame:
        """The training documents nearest to each new text by cosine, as columns ``text, document, rank, score``.

        ``text`` is the position among those asked. A text with no known word gets no rows, and a warning.
        """
        fitted, n = self._state, LIST_LENGTH("n", n)
        vectors = self._vectors(fitted, _requests.counted_texts(fitted, texts))
        asked = np.flatnonzero(vectors.any(axis=1))
        found = _ranking.nearest_to(fitted, "user", vectors[asked], None, n, self._thread_count())
        return result_table("text", asked, "document", fitted.users, found.flattened())

    def nearest_words(self, words: str | Iterable[str], n: int = 10) -> pd.DataFrame:
        """:meth:`similar_items`, for words in any case, as columns ``word, similar, rank, score``."""
        fitted = self._state
        spelled = [_requests.tokeniser_of(fitted).normalised(as_text(word)) for word in as_id_array(words)]
        fitted.items.require(np.array(spelled, object), "word", "It may be a stop word, or too rare to be kept.")
        return self._holding(fitted).similar_items(spelled, n).rename(columns={"item": "word"})

    def complete(self, texts: str | Iterable[str], n: int = 10) -> pd.DataFrame:
        """The words that each text lacks and most suggests, as columns ``text, word, rank, score``."""
        fitted = self._state
        rows = _requests.counted_texts(fitted, texts)
        vectors = self._vectors(fitted, rows)
        found = _ranking.top_n(fitted, vectors, rows.history, None, LIST_LENGTH("n", n), self._thread_count())
        return result_table("text", np.arange(len(vectors)), "word", fitted.items, found.flattened())

    def top_words(self, n: int = 10, *, rotate: bool = False) -> pd.DataFrame:
        """The words of each factor, as columns ``factor, sign, word, rank, weight``.

        A factor is a contrast, so both of its ends are listed: `n` words with ``sign`` 1, and `n` with -1.
        `rotate` first turns the factors (by varimax) until each reads as one topic, and lists only that end. They are
        then not the columns of the vectors.
        """
        fitted, n = self._state, LIST_LENGTH("n", n)
        weights = fitted.learned.item_vectors
        if not weights.size:
            raise InputError(f"{type(self).__name__} has no factors, and so no top words. Use another model.")
        ends, weights = [], varimax(weights) if flag("rotate", rotate) else weights
        for factor, column in enumerate(weights.T):
            for sign in (1,) if rotate else (1, -1):
                best = np.argsort(-sign * column, kind="stable")[:n]
                best = best[sign * column[best] > 0]
                ranked = {"word": fitted.items.values[best], "rank": np.arange(len(best)) + 1, "weight": column[best]}
                ends.append(pd.DataFrame({"factor": factor, "sign": sign} | ranked))
        return pd.concat(ends, ignore_index=True)
