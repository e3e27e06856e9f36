"""Documents as users, and words as items."""

from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np

from .._arrays import Array, read_only
from .._errors import InputError
from .._limits import Integer, Real
from .._messages import counted, listed, option, quoted, warn
from .._paths import PathLike, matches, shown
from ._assembly import Parts
from ._columns import Column
from ._dialect import Dialect
from ._files import read_files
from ._frames import read_frame
from ._ids import Id, Ids, as_id_array, normalised
from ._interactions import Interactions
from ._matrices import name_axis, read_matrix
from ._sparse import SparseRows
from ._text_sources import Documents, from_tables, read_folder, wanted_columns
from ._tokeniser import Tokeniser, as_documents


class Corpus(Interactions):
    """An :class:`Interactions` of documents × words, whose values are counts. A model fitted to one takes raw text.

    Documents keep the order in which they were given. Their IDs are `user_ids`, and the words are `item_ids`.

    Examples
    --------
    >>> import kithrec as kr
    >>> corpus = kr.Corpus.from_texts(["The cat sat.", "A café for cats, and a cat"], labels=["short", "long"])
    >>> corpus
    Corpus(2 documents, 4 words, 5 pairs)
    >>> corpus.item_ids.tolist()
    ['café', 'cat', 'cats', 'sat']
    """

    _labelled: tuple[Ids, Array] | None  # By ID, so that it still holds after `filter`.

    def __init__(self, *_: object, **__: object) -> None:
        raise InputError("Make a Corpus with Corpus.from_texts, .from_folder, .read, .from_frame or .from_matrix.")

    @classmethod
    def from_texts(
        cls,
        texts: Iterable[str],
        *,
        ids: Iterable[Id] | None = None,
        labels: Iterable[Any] | None = None,
        max_words: int | None = 10_000,
        min_documents: int = 1,
        max_share: float = 1.0,
        stop_words: Literal["english"] | Collection[str] | None = "english",
        lowercase: bool = True,
        strip_accents: bool = False,
        like: "Corpus | None" = None,
    ) -> Self:
        """Counts the words of each text. It needs the extra ``text``.

        A word is two or more letters or digits. Scripts written without spaces are cut into pairs of characters.

        Parameters
        ----------
        ids, labels
            One of each for every text. IDs default to 0, 1, 2, ... Models never see the labels.
        max_words, min_documents, max_share
            Of the words that are in at least `min_documents` and at most `max_share` of the documents, the `max_words`
            that are in the most are kept.
        stop_words
            Words to leave out: scikit-learn's English list, a list of your own, or None.
        lowercase, strip_accents
            Whether "Café" is "café", and whether that is "cafe".
        like
            Another corpus, whose words and way of counting replace the five options above. Use it for held-out texts.
        """
        most = None if max_words is None else Integer(1)("max_words", max_words)
        least, share = Integer(1)("min_documents", min_documents), Real(0, 1, True)("max_share", max_share)
        tokeniser, documents = Tokeniser(lowercase, strip_accents), as_documents(texts)
        if not documents:
            raise InputError("There are no texts. Give at least one.")
        names = _document_ids(ids, len(documents))
        if like is None:
            counts, words = _commonest(*tokeniser.count_all(documents, stop_words), least, share, most)
        elif isinstance(like, Corpus) and like._tokeniser is not None:
            tokeniser, words = like._tokeniser, like._items
            counts = tokeniser.counter(words)(documents)
        else:
            raise InputError(f"like must be a Corpus that has words, not {quoted(like)}.")
        warn_of_empty(counts, names.values)
        return cls._counted(counts, names, words, labels, tokeniser)

    @classmethod
    def from_folder(cls, path: PathLike, *, pattern: str = "*", encoding: str | None = None, **options: Any) -> Self:
        """Each file that matches `pattern`, at any depth, is a document. `options` are those of :meth:`from_texts`.

        Its ID is its path within the folder, and its label the sub-folder that it is in. `encoding` is UTF-8 if None.
        """
        return cls._from_documents(read_folder(path, pattern, encoding), options)

    @classmethod
    def read(
        cls,
        path: PathLike | Sequence[PathLike],
        *,
        text: Column = "text",
        id: Column | None = None,
        label: Column | None = None,
        separator: str | None = None,
        header: bool | None = None,
        skip_rows: int | None = None,
        encoding: str | None = None,
        quote: str = '"',
        format: str | None = None,
        sheet: str | int | None = None,
        **options: Any,
    ) -> Self:
        """Reads CSV, TSV, Parquet, JSON or Excel with a row for each document.

        `text`, `id` and `label` are columns. The layout is given as for :meth:`Interactions.read`, and `options` are
        those of :meth:`from_texts`.
        """
        dialect = Dialect(separator, header, skip_rows, encoding, quote, format, sheet)
        return cls._from_documents(read_documents(path, text, id, label, dialect), options)

    @classmethod
    def from_frame(
        cls, frame: Any, *, text: Column = "text", id: Column | None = None, label: Column | None = None, **options: Any
    ) -> Self:
        """As :meth:`read`, from a pandas, Polars or Arrow table."""
        table = read_frame(frame, wanted_columns(text, id, label), "The table")
        return cls._from_documents(from_tables([table]), options)

    @classmethod
    def from_matrix(  # type: ignore[override]
        cls,
        matrix: Any,
        *,
        words: Iterable[str] | None = None,
        ids: Iterable[Id] | None = None,
        labels: Iterable[Any] | None = None,
    ) -> Self:
        """Takes a sparse matrix of counts. Given `words`, a model counts them in new texts as `from_texts` does."""
        counts = read_matrix(matrix, "The matrix of counts")
        if (counts.values < 0).any():
            raise InputError("The matrix of counts has a negative value. Give how often each word occurs.")
        vocabulary = name_axis(words, counts.n_columns, "word", words is not None, "words")
        tokeniser = None if words is None else Tokeniser(all(word == word.lower() for word in vocabulary.values))
        if tokeniser and (phrases := [word for word in vocabulary.values if " " in word]):
            warn(f"New texts are counted word by word, so phrases such as {quoted(phrases[0])} will not be found.")
        return cls._counted(counts, _document_ids(ids, counts.n_rows), vocabulary, labels, tokeniser)

    @classmethod
    def _from_documents(cls, documents: Documents, options: dict[str, Any]) -> Self:
        options = {"ids": documents.ids, "labels": documents.labels} | options
        return cls.from_texts(documents.texts, **options)

    @classmethod
    def _counted(
        cls, counts: SparseRows, ids: Ids, words: Ids, labels: Iterable[Any] | None, tokeniser: Tokeniser | None
    ) -> Self:
        corpus = cls._of(Parts(counts, ids, words))
        corpus._tokeniser, corpus._labelled = tokeniser, None
        if labels is not None:
            if len(given := as_id_array(labels).copy()) != len(ids):
                raise InputError(f"There are {len(given):,} labels for {counted(len(ids), 'document')}. Give one each.")
            corpus._labelled = ids, given
        return corpus

    @property
    def labels(self) -> Array | None:
        """The label of each document, or None."""
        return None if self._labelled is None else read_only(self._labelled[1][self._labelled[0].find(self.user_ids)])

    def _summary(self) -> str:
        return ", ".join(map(counted, (*self.shape, self.nnz), ("document", "word", "pair")))


def read_documents(
    path: PathLike | Sequence[PathLike], text: Column, id: Column | None, label: Column | None, dialect: Dialect
) -> Documents:
    given: Sequence[Any] = path if isinstance(path, list | tuple) else [path]
    for file in (file for one in given for file in matches(one)):
        if Path(file).suffix.lower() in (".txt", ".md") and dialect.separator is None and dialect.format is None:
            raise InputError(
                f"{shown(file)} may be one document or many. If each file is one, give their folder. "
                f"If it is a table, name its separator with {option('separator')}."
            )
    return from_tables(read_files(path, wanted_columns(text, id, label), dialect))


def _document_ids(given: Iterable[Id] | None, count: int) -> Ids:
    return name_axis(None if given is None else normalised(as_id_array(given)), count, "document", False, "ids")


def _commonest(counts: SparseRows, words: Ids, least: int, share: float, most: int | None) -> tuple[SparseRows, Ids]:
    """By the number of documents, which one long table or attachment cannot swamp. Ties go by spelling."""
    documents = counts.column_counts()
    eligible = np.flatnonzero((documents >= least) & (documents <= share * counts.n_rows))
    kept = np.sort(eligible[np.argsort(-documents[eligible], kind="stable")[:most]])
    if not len(kept):
        remedy = f"Loosen {option('stop_words')}, {option('min_documents')} or {option('max_share')}."
        raise InputError(f"No word is left of the texts. {remedy}")
    numbers = np.full(len(words), -1, np.int32)
    numbers[kept] = np.arange(len(kept))
    return counts.with_columns(numbers, len(kept)), Ids(words.values[kept])


def warn_of_empty(counts: SparseRows, ids: Array) -> None:
    if len(empty := ids[counts.lengths() == 0]):
        warn(
            f"No word of the vocabulary is in {len(empty):,} of the {counted(len(ids), 'text')} ({listed(empty, 3)}). "
            "The vector of such a text is zero."
        )
