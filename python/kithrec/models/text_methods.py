"""The public methods of Model that are about documents and words, and their documentation."""

from collections.abc import Iterable

import pandas as pd

from kithrec.models.internals import ModelBase
from kithrec.models.queries import texts as text_queries


class TextMethods(ModelBase):
    """Each hands its work to `queries.texts`."""

    def nearest_documents(self, texts: str | Iterable[str], n: int = 10) -> pd.DataFrame:
        """Return the `n` training documents nearest to each new text, by cosine. The model must be of a `Corpus`.

        The columns are ``text, document, rank, score``, where ``text`` is the position among those asked. A text with
        no known word gets no rows, and a warning.

        Examples
        --------
        >>> import kithrec as kr
        >>> notes = kr.Corpus.from_texts(["tea, jam, toast", "tea, jam", "rockets, orbit, moon", "rockets, moon"])
        >>> model = kr.WMF(factors=2, random_state=0).fit(notes)
        >>> model.nearest_documents("Rockets reach orbit", n=1)["document"].item() in (2, 3)
        True
        """
        return text_queries.nearest_documents(self._state, self._threads, texts, n)

    def nearest_words(self, words: str | Iterable[str], n: int = 10) -> pd.DataFrame:
        """Return the `n` nearest words to each of `words`, which may be in any case. The model must be of a `Corpus`.

        The columns are ``word, similar, rank, score``, as from :meth:`similar_items`.

        Examples
        --------
        >>> import kithrec as kr
        >>> notes = kr.Corpus.from_texts(["tea, jam, toast", "tea, jam", "rockets, orbit, moon", "rockets, moon"])
        >>> model = kr.WMF(factors=2, random_state=0).fit(notes)
        >>> sorted(model.nearest_words("Tea", n=2)["similar"])
        ['jam', 'toast']
        """
        return text_queries.nearest_words(self._state, self._threads, words, n)

    def complete(self, texts: str | Iterable[str], n: int = 10) -> pd.DataFrame:
        """Return the `n` words that each text lacks and most suggests. The model must be of a `Corpus`.

        The columns are ``text, word, rank, score``, where ``text`` is the position among those asked.

        Examples
        --------
        >>> import kithrec as kr
        >>> notes = kr.Corpus.from_texts(["tea, jam, toast", "tea, jam", "rockets, orbit, moon", "rockets, moon"])
        >>> model = kr.WMF(factors=2, random_state=0).fit(notes)
        >>> model.complete("tea and toast", n=1)["word"].item()
        'jam'
        """
        return text_queries.complete(self._state, self._threads, texts, n)

    def top_words(self, n: int = 10, *, rotate: bool = False) -> pd.DataFrame:
        """Return the words, or items, of each factor. A factor is a contrast, so both of its ends are listed.

        Parameters
        ----------
        n
            The most words for each end.
        rotate
            Whether first to turn the factors (by varimax) until each reads as one topic, and to list only that end.
            They are then not the columns of the vectors.

        Returns
        -------
        pandas.DataFrame
            Columns ``factor, sign, word, rank, weight``, where ``sign`` is 1 or -1.

        Examples
        --------
        >>> import kithrec as kr
        >>> notes = kr.Corpus.from_texts(["tea, jam, toast", "tea, jam", "rockets, orbit, moon", "rockets, moon"])
        >>> model = kr.WMF(factors=2, random_state=0).fit(notes)
        >>> sorted(model.top_words(n=3, rotate=True).groupby("factor")["word"].agg(sorted))
        [['jam', 'tea', 'toast'], ['moon', 'orbit', 'rockets']]
        """
        return text_queries.top_words(self._state, n, rotate)
