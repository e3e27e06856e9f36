"""Documents as users, and words as items."""

from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np

from kithrec._util.arrays import Array, read_only
from kithrec._util.limits import Integer, Real
from kithrec._util.messages import counted, listed, option, quoted, warn
from kithrec._util.paths import PathLike, matches, shown
from kithrec._util.pickles import exported
from kithrec.data.dataset import Dataset
from kithrec.data.ids import Id, Ids, as_id_array, normalised
from kithrec.data.interactions import Interactions, as_dataset, has_ids
from kithrec.data.matrices import axis_ids, read_matrix
from kithrec.data.readers.dialect import Dialect
from kithrec.data.readers.files import read_files
from kithrec.data.readers.frames import read_frame
from kithrec.data.readers.options import Column, Format
from kithrec.data.readers.text_sources import Documents, from_tables, read_folder, wanted_columns
from kithrec.data.sparse import SparseRows
from kithrec.data.tokeniser import Tokeniser, as_documents
from kithrec.errors import InputError


@exported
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
        It raises InputError if no word is left.

        Parameters
        ----------
        texts
            One for each document.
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
            Another corpus, whose words and way of counting replace the six options above. Use it for held-out texts.

        Examples
        --------
        >>> import kithrec as kr
        >>> kr.Corpus.from_texts(["Tea and jam", "tea, tea"]).matrix.toarray().tolist()
        [[1.0, 1.0], [0.0, 2.0]]
        """
        most = None if max_words is None else Integer(1)("max_words", max_words)
        least = Integer(1)("min_documents", min_documents)
        share = Real(0, 1, True)("max_share", max_share)
        tokeniser = Tokeniser(lowercase, strip_accents)
        documents = as_documents(texts)
        if not documents:
            raise InputError("There are no texts. Give at least one.")
        names = _document_ids(ids, len(documents))
        if like is None:
            counts, words = _commonest_words(*tokeniser.count_all(documents, stop_words), least, share, most)
        elif has_ids(like) and (other := as_dataset(like)).tokeniser is not None:
            tokeniser = other.tokeniser
            words = other.items
            counts = tokeniser.counter(words)(documents)
        else:
            raise InputError(f"like must be a Corpus that has words, not {quoted(like)}.")
        warn_of_empty(counts, names.values)
        return cls._from_counts(counts, names, words, labels, tokeniser)

    @classmethod
    def from_folder(cls, path: PathLike, *, pattern: str = "*", encoding: str | None = None, **options: Any) -> Self:
        """Reads a folder in which each file is a document.

        A document's ID is its path within the folder, and its label the sub-folder that it is in.

        Parameters
        ----------
        path, pattern
            The folder, and the names of the files to read, at any depth.
        encoding
            By default UTF-8.
        **options
            Those of :meth:`from_texts`.

        Examples
        --------
        >>> import pathlib
        >>> import kithrec as kr
        >>> pathlib.Path("notes/food").mkdir(parents=True)
        >>> _ = pathlib.Path("notes/food/a.txt").write_text("Tea and jam")
        >>> kr.Corpus.from_folder("notes").user_ids.tolist()
        ['food/a.txt']
        """
        return cls.from_texts(**read_folder(path, pattern, encoding)._asdict() | options)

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
        format: Format | None = None,
        sheet: str | int | None = None,
        **options: Any,
    ) -> Self:
        """Reads CSV, TSV, Parquet, JSON or Excel with a row for each document.

        Parameters
        ----------
        path
            A file, a glob, a folder of parts, or a list of them.
        text, id, label
            Columns, by name or by position from 0.
        separator, header, skip_rows, encoding, quote, format, sheet
            As for :meth:`Interactions.read`.
        **options
            Those of :meth:`from_texts`.

        Examples
        --------
        >>> import pathlib
        >>> import kithrec as kr
        >>> _ = pathlib.Path("notes.csv").write_text("key,text\\n1,Tea and jam\\n2,Green tea\\n")
        >>> kr.Corpus.read("notes.csv", id="key")
        Corpus(2 documents, 3 words, 4 pairs)
        """
        dialect = Dialect.of(locals())
        return cls.from_texts(**read_documents(path, text, id, label, dialect)._asdict() | options)

    @classmethod
    def from_frame(
        cls, frame: Any, *, text: Column = "text", id: Column | None = None, label: Column | None = None, **options: Any
    ) -> Self:
        """Takes a pandas, Polars or Arrow table, or a dict of columns, with a row for each document.

        The other arguments are as for :meth:`read`.

        Examples
        --------
        >>> import kithrec as kr
        >>> kr.Corpus.from_frame({"text": ["Tea and jam"], "topic": ["food"]}, label="topic").labels.tolist()
        ['food']
        """
        table = read_frame(frame, wanted_columns(text, id, label), "The table")
        return cls.from_texts(**from_tables([table])._asdict() | options)

    @classmethod
    def from_matrix(  # type: ignore[override]
        cls,
        matrix: Any,
        *,
        words: Iterable[str] | None = None,
        ids: Iterable[Id] | None = None,
        labels: Iterable[Any] | None = None,
    ) -> Self:
        """Takes counts that are already made. None may be negative.

        Parameters
        ----------
        matrix
            Any SciPy sparse matrix of documents × words.
        words
            One for each column. With them, a model counts new texts as :meth:`from_texts` does.
        ids, labels
            One of each for every row.

        Examples
        --------
        >>> import scipy.sparse
        >>> import kithrec as kr
        >>> kr.Corpus.from_matrix(scipy.sparse.eye_array(2), words=["tea", "jam"])
        Corpus(2 documents, 2 words, 2 pairs)
        """
        counts = read_matrix(matrix, "The matrix of counts")
        if (counts.values < 0).any():
            raise InputError("The matrix of counts has a negative value. Give how often each word occurs.")
        vocabulary = axis_ids(words, counts.n_columns, "word", words is not None, "words")
        tokeniser = None if words is None else Tokeniser(all(word == word.lower() for word in vocabulary.values))
        if tokeniser and (phrases := [word for word in vocabulary.values if " " in word]):
            warn(f"New texts are counted word by word, so phrases such as {quoted(phrases[0])} will not be found.")
        return cls._from_counts(counts, _document_ids(ids, counts.n_rows), vocabulary, labels, tokeniser)

    @classmethod
    def _from_counts(
        cls, counts: SparseRows, ids: Ids, words: Ids, labels: Iterable[Any] | None, tokeniser: Tokeniser | None
    ) -> Self:
        given = None if labels is None else as_id_array(labels).copy()
        if given is not None and len(given) != len(ids):
            raise InputError(f"There are {len(given):,} labels for {counted(len(ids), 'document')}. Give one each.")
        by_id = None if given is None else (ids, given)
        return cls._wrap(Dataset(counts, ids, words, is_text=True, tokeniser=tokeniser, labels=by_id))

    @property
    def labels(self) -> Array | None:
        """The label of each document, or None."""
        if self._dataset.labels is None:
            return None
        ids, labels = self._dataset.labels
        return read_only(labels[ids.find(self.user_ids)])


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
    return axis_ids(None if given is None else normalised(as_id_array(given)), count, "document", False, "ids")


def _commonest_words(
    counts: SparseRows, words: Ids, least: int, share: float, most: int | None
) -> tuple[SparseRows, Ids]:
    """Keep the words that are in the most documents, which one long table cannot swamp. Ties go by spelling."""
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
