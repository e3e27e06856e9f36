"""From a table of features to a sparse row of weighted terms for each item or user, whose product is their likeness.

A term is a word, a tag, a category or a range of numbers. Each column's part of a row has the length √weight, and the
weights sum to 1, so the product of two rows is a weighted mean of the columns' cosines.
"""

import hashlib
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np
import pandas as pd

from kithrec._util.arrays import Array, Floats, unit_rows
from kithrec.data.catalog.features import FeatureColumn, Features, LabelColumn, NumberColumn
from kithrec.data.readers.times import parse_dates
from kithrec.data.sparse import SparseRows
from kithrec.data.tokeniser import Tokeniser
from kithrec.training.array_specs import Axis, DenseSpec, Specs

_MOST_TERMS = 100_000
_KNOTS = 9
_TEXTS_AT_ONCE = 50_000
_LONGEST_TEXT = 20_000  # In characters. The rest would add little.


class Descriptions(NamedTuple):
    terms: SparseRows
    vectors: Floats  # The ready-made ones, side by side. Often there are none.

    @property
    def present(self) -> Array:
        return np.asarray((self.terms.lengths() > 0) | self.vectors.any(axis=1))

    def take(self, rows: Array) -> "Descriptions":
        return Descriptions(self.terms.take(rows), self.vectors[rows])


class ColumnTerms(NamedTuple):
    """The terms of one column, and how often each row has them."""

    counts: SparseRows  # Rows × keys.
    keys: Array  # A hash of each term and of the column's place, as int64.


class Describer(NamedTuple):
    """What it takes to describe new rows as the training rows were. Columns go by their place in the table."""

    vocabulary: Array  # The keys, in rising order.
    idf: Floats
    column_weights: Floats
    knots: Array  # Columns × quantiles, of numbers and dates.
    centres: Floats  # The mean vectors of the columns that have a weight, side by side.

    @staticmethod
    def specs(noun: str) -> Specs:
        terms = Axis(f"{noun} term")
        columns = Axis(f"{noun} column")
        return {
            "vocabulary": DenseSpec((terms,), dtype=np.int64),
            "idf": DenseSpec((terms,), 0, 100),
            "column_weights": DenseSpec((columns,), -1e-30, 2),
            "knots": DenseSpec((columns, _KNOTS), dtype=np.float64),
            "centres": DenseSpec((Axis(f"{noun} vector"),), -2, 2),
        }

    @classmethod
    def empty(cls) -> "Describer":
        none = np.empty(0, np.float32)
        return cls(np.empty(0, np.int64), none, none, np.empty((0, _KNOTS)), none)

    def can_describe(self, features: Features) -> bool:
        read = [column for column, weight in zip(features.columns, self.column_weights, strict=False) if weight]
        widths = [one.values.shape[1] for one in read if isinstance(one, NumberColumn) and one.kind == "vector"]
        return len(self.column_weights) <= len(features.columns) and sum(widths) == len(self.centres)

    def describe(self, features: Features) -> Descriptions:
        """Return the description of each row of `features`, which begins with the training table's columns."""
        read = {place: features.columns[place] for place in np.flatnonzero(self.column_weights).tolist()}
        terms = {j: column_terms(one, j, self.knots[j]) for j, one in read.items() if one.kind != "vector"}
        return self.assembled(features, terms)

    def assembled(self, features: Features, terms: dict[int, ColumnTerms]) -> Descriptions:
        n_rows = len(features.columns[0].present)
        rows = SparseRows.empty(n_rows, len(self.vocabulary))
        vectors = [np.empty((n_rows, 0), np.float32)]
        for place in np.flatnonzero(self.column_weights).tolist():
            column = features.columns[place]
            length = np.sqrt(self.column_weights[place])
            if isinstance(column, NumberColumn) and column.kind == "vector":
                start = sum(part.shape[1] for part in vectors)
                vectors.append(length * centred(column, self.centres[start : start + column.values.shape[1]]))
            elif len(self.vocabulary):
                counts, keys = terms[place]
                found = np.searchsorted(self.vocabulary, keys).clip(max=len(self.vocabulary) - 1)
                numbers = np.where(self.vocabulary[found] == keys, found, -1).astype(np.int32)
                part = tf_idf(counts.with_columns(numbers, len(self.vocabulary)), self.idf)
                rows = rows.plus(part.with_values(part.values * length))
        return Descriptions(rows, np.hstack(vectors))


class TermCounts(NamedTuple):
    """A training table's terms, before its columns have weights."""

    features: Features
    knots: Array
    terms: dict[int, ColumnTerms]  # By the place of each column that is no vector.

    @classmethod
    def of(cls, features: Features) -> "TermCounts":
        knots = np.array([_knots(column) for column in features.columns])
        columns = enumerate(features.columns)
        return cls(features, knots, {j: column_terms(one, j, knots[j]) for j, one in columns if one.kind != "vector"})

    def column_rows(self, place: int) -> SparseRows | Floats:
        """Return rows of unit length, from the column at `place` alone."""
        column = self.features.columns[place]
        if place not in self.terms:
            assert isinstance(column, NumberColumn)
            return centred(column, _centre(column))
        counts = self.terms[place].counts
        return tf_idf(counts, _idf(counts.column_counts(), counts.n_rows))

    def described(self, weights: Floats, least_rows: int) -> tuple[Describer, Descriptions]:
        """Return a describer with these column `weights`, and its rows. A term needs `least_rows` rows to count."""
        parts = [part for place, part in self.terms.items() if weights[place]]
        keys = np.concatenate([np.empty(0, np.int64), *(part.keys for part in parts)])
        counts = np.concatenate([np.empty(0, np.int64), *(part.counts.column_counts() for part in parts)])
        kept = np.lexsort((keys, -counts))[: min(_MOST_TERMS, np.count_nonzero(counts >= least_rows))]
        vocabulary, firsts = np.unique(keys[kept], return_index=True)
        centres = [
            _centre(column)
            for column, weight in zip(self.features.columns, weights, strict=True)
            if weight and isinstance(column, NumberColumn) and column.kind == "vector"
        ]
        idf = _idf(counts[kept[firsts]], len(self.features.columns[0].present))
        describer = Describer(vocabulary, idf, weights, self.knots, np.concatenate([np.empty(0, np.float32), *centres]))
        return describer, describer.assembled(self.features, self.terms)


def _idf(counts: Array, n_rows: int) -> Floats:
    return np.asarray(np.log((n_rows + 1) / np.maximum(counts, 1)) + 0.01, np.float32)


def tf_idf(counts: SparseRows, idf: Floats) -> SparseRows:
    weighted = counts.with_values(counts.values * idf[counts.indices])
    lengths = np.sqrt(weighted.with_values(np.square(weighted.values)).row_sums())
    return weighted.with_values(weighted.values / np.repeat(lengths, weighted.lengths()))


def _centre(column: NumberColumn) -> Floats:
    """Return the shared part of an encoder's vectors, which says nothing. One row more keeps a lone vector's own."""
    return np.asarray(unit_rows(column.values).sum(axis=0, dtype=np.float64) / (column.present.sum() + 1), np.float32)


def centred(column: NumberColumn, centre: Floats) -> Floats:
    return unit_rows((unit_rows(column.values) - centre) * column.present[:, None])


def _numbers(column: FeatureColumn) -> Array:
    if isinstance(column, NumberColumn):
        return column.values
    dates = parse_dates(pd.Series(column.labels, dtype="string"), None).astype("datetime64[s]")
    return np.append(np.where(np.isnat(dates), np.nan, dates.view(np.int64)), np.nan)[column.codes]


def _knots(column: FeatureColumn) -> Array:
    if column.kind not in ("number", "date") or np.isnan(numbers := _numbers(column)).all():
        return np.zeros(_KNOTS)
    return np.asarray(np.nanquantile(numbers, np.linspace(0, 1, _KNOTS), method="nearest").clip(-1e300, 1e300))


def _keys(place: int, texts: Iterable[str]) -> Array:
    digests = (hashlib.blake2b(f"{place} {text}".encode(errors="replace"), digest_size=8).digest() for text in texts)
    return np.frombuffer(b"".join(digests), "<i8").astype(np.int64)


def column_terms(column: FeatureColumn, place: int, knots: Array) -> ColumnTerms:
    if column.kind in ("number", "date"):
        return _ranges(_numbers(column), place, np.unique(knots))
    assert isinstance(column, LabelColumn)
    if column.kind != "text":
        return ColumnTerms(column.members, _keys(place, map(str.casefold, column.labels)))
    numbers: dict[str, int] = {}
    parts = list(_numbered_words(column.labels, numbers))
    owners, words = (np.concatenate([np.empty(0, np.int32), *(part[j] for part in parts)]) for j in range(2))
    counts = SparseRows.from_triplets(owners, words, None, (len(column.labels), len(numbers))).take(column.codes)
    return ColumnTerms(counts.with_values(1 + np.log(counts.values)), _keys(place, numbers))


def _numbered_words(texts: Array, numbers: dict[str, int]) -> Iterator[tuple[Array, Array]]:
    """Yield each word's text and number, in parts, so that few are Python's strings at once. `numbers` grows."""
    for start in range(0, len(texts), _TEXTS_AT_ONCE):
        lists = Tokeniser(strip_accents=True).words(
            text[:_LONGEST_TEXT] for text in texts[start : start + _TEXTS_AT_ONCE]
        )
        codes, distinct = pd.factorize(np.fromiter(chain.from_iterable(lists), object))
        known = np.array([numbers.setdefault(word, len(numbers)) for word in distinct], np.int32)
        yield np.arange(start, start + len(lists), dtype=np.int32).repeat(list(map(len, lists))), known[codes]


def _ranges(numbers: Array, place: int, knots: Array) -> ColumnTerms:
    """Share each number between the two knots around it, so that near numbers are alike, whatever their scale."""
    rows = np.flatnonzero(~np.isnan(numbers))
    places = np.interp(numbers[rows], knots, np.arange(len(knots)))
    lower = places.astype(np.int32)
    shares = np.round(places - lower, 3)
    columns = np.concatenate([lower, lower + 1])
    counts = SparseRows.from_triplets(
        np.tile(rows, 2), columns, np.concatenate([1 - shares, shares]), (len(numbers), _KNOTS + 1)
    )
    return ColumnTerms(counts, _keys(place, map(str, range(_KNOTS + 1))))
