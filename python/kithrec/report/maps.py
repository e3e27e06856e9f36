"""What a map of documents or of items shows."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from kithrec._util.arrays import Array, Floats
from kithrec._util.limits import Integer
from kithrec._util.messages import counted, note, option, printable, quoted
from kithrec._util.paths import PathLike, shown
from kithrec.data.catalog.features import Features, LabelColumn
from kithrec.data.catalog.names import ItemNames, as_names, name_column, names_of, required_names
from kithrec.data.dataset import Dataset
from kithrec.data.ids import Ids, as_id_array, as_texts
from kithrec.data.sparse import SparseRows
from kithrec.errors import InputError, InputTypeError
from kithrec.models.base import Model
from kithrec.models.common.weighting import Weighting
from kithrec.models.internals import state_of
from kithrec.ranking.results import Results
from kithrec.report import map_layout
from kithrec.report.map_page import require_map_output, write_page

USUAL_POINTS = 5000

_POINTS = Integer(1, 50_000)
_WORDS_EACH = 40
_LONGEST_NOTE = 240
_LABEL_COUNTS = range(2, 41)  # Of a column that is chosen to colour the map.


class _Points(NamedTuple):
    noun: str
    total: int  # Before some were chosen.
    vectors: Floats
    names: Array
    notes: Sequence[str]  # Shown under a name.
    words: Sequence[str]  # The most telling first. Searched, and a few are shown.
    labels: Array | None


def write_map(
    model: Model, path: PathLike, *, labels: Any = None, names: ItemNames | None = None, points: int = USUAL_POINTS
) -> None:
    """Draw a model's documents, or else its items, as one page with search, labels and nearest neighbours.

    The page needs nothing but a browser. Making it needs the extra ``text``.

    Parameters
    ----------
    model
        A fitted one with vectors.
    path
        By convention it ends in ``.html``.
    labels
        What colours the points: a column of the catalogue, or a mapping of ID to label. By default the documents'
        folders, or a column of a few categories, or else groups that are found on the map.
    names
        Of the items. By default the catalogue's.
    points
        The most to draw, up to 50,000: the most popular items, or a random sample of documents.

    Raises
    ------
    InputError
        If the model has no vectors, or `labels` fit none of its IDs or columns.
    OSError
        If the file cannot be written.

    Examples
    --------
    >>> import pathlib
    >>> import kithrec as kr
    >>> notes = kr.Corpus.from_texts(["tea, jam, toast", "tea, jam", "rockets, orbit, moon", "rockets, moon"])
    >>> kr.write_map(kr.WMF(factors=2, random_state=0).fit(notes), "map.html")
    >>> pathlib.Path("map.html").exists()
    True
    """
    if not isinstance(model, Model):
        raise InputTypeError(f"write_map takes a fitted kithrec model first, not {quoted(model)}.")
    state = state_of(model)
    most = _POINTS("points", points)
    require_map_output(path)
    if not state.item_vectors.shape[1]:
        raise InputError(f"{state.model_name} has no vectors to draw. Use another model.")
    if state.tokeniser is not None:
        given = _folders(state.users) if labels is None else _labels(labels, state.users, None)
        write_document_map(path, state.as_dataset(), state.user_vectors, given, None, most)
        return

    index = state.cosine_index("item")
    rows = np.flatnonzero(index.has_direction)
    rows = rows[np.argsort(-state.popularity[rows], kind="stable")[:most]]
    catalogue = state.item_features
    if names is None and name_column(catalogue) is not None:
        names = required_names(catalogue, state.items)
    ids = as_texts(state.items.values[rows])
    shown_names = ids if (named := as_names(names)) is None else names_of(named, state.items.values[rows])
    given = _default_labels(catalogue, rows) if labels is None else _labels(labels, state.items, catalogue)[rows]
    notes = _descriptions(ids, catalogue and catalogue.take(rows))
    _write(path, _Points("item", len(state.items), index.directions[rows], shown_names, notes, [], given))


def write_document_map(
    path: PathLike,
    documents: Dataset,
    vectors: Floats,
    labels: Array | None,
    texts: Sequence[str] | None,
    most: int = USUAL_POINTS,
) -> None:
    """Draw a sample of the documents. Without `texts`, each is shown by its most telling words."""
    rows = np.sort(np.random.default_rng(0).permutation(np.flatnonzero(vectors.any(axis=1)))[:most])
    counts = documents.rows.take(rows)
    weights = counts.with_values(Weighting.fit("tfidf", documents.rows).weights(counts)) if counts.nnz else counts
    best = Results.of_rows(weights, _WORDS_EACH)
    parts = np.split(documents.items.values[best.items], np.searchsorted(best.queries, np.arange(1, len(rows))))
    words = [" ".join(map(str, part)) for part in parts]
    notes = [", ".join(map(str, part[:12])) for part in parts] if texts is None else [texts[row] for row in rows]
    names = as_texts(documents.users.values[rows])
    found = _Points(
        "document", len(vectors), vectors[rows], names, notes, words, None if labels is None else labels[rows]
    )
    _write(path, found, (weights, documents.items))


def _write(path: PathLike, points: _Points, words: tuple[SparseRows, Ids] | None = None) -> None:
    if not len(points.vectors):
        raise InputError(f"No {points.noun} has a vector, so there is nothing to draw.")
    places = map_layout.places(points.vectors)
    labels = points.labels
    if labels is None:
        groups = map_layout.groups(places)
        titles = _group_words(groups, *words) if words and words[0].nnz else _group_names(groups, points.names)
        labels = np.array(titles, object)[groups]
    codes, distinct = pd.factorize(pd.Series(labels, dtype=object).map(_shorten, na_action="ignore").replace("", None))
    nearest = map_layout.nearest(points.vectors)
    contents = {
        "noun": points.noun,
        "total": points.total,
        "x": places[:, 0].round(4).tolist(),
        "y": places[:, 1].round(4).tolist(),
        "names": list(map(_shorten, points.names)),
        "notes": list(map(_shorten, points.notes)),
        "words": list(points.words),
        "labels": list(distinct),
        "label": codes.tolist(),
        "nearest": [row[:count].tolist() for row, count in zip(nearest.items, nearest.counts, strict=True)],
        "cosines": nearest.scores.astype(float).round(2).tolist(),
    }
    write_page(path, contents)
    note(f"Drew {len(places):,} of the {counted(points.total, points.noun)} in {shown(path)}.")


def _shorten(text: object) -> str:
    line = " ".join(str(text)[: 4 * _LONGEST_NOTE].split())
    return printable(line if len(line) <= _LONGEST_NOTE else line[: _LONGEST_NOTE - 1] + "…")


def _group_words(groups: Array, weights: SparseRows, words: Ids) -> list[str]:
    """Return the three words that set each group apart."""
    shape = int(groups.max()) + 1, weights.n_columns
    shares = SparseRows.from_triplets(groups[weights.row_numbers()], weights.indices, None, shape).to_scipy().toarray()
    lead = shares / np.bincount(groups)[:, None] - (shape[0] > 1) * 2 * shares.sum(axis=0) / len(groups)
    return [", ".join(map(str, words.values[np.argsort(-row, kind="stable")[:3]])) for row in lead]


def _group_names(groups: Array, names: Array) -> list[str]:
    """Name each group after its first item, which is its most popular."""
    return [f"like {names[first]}" for first in np.unique(groups, return_index=True)[1]]


def _folders(ids: Ids) -> Array | None:
    folders = np.array([str(one).rpartition("/")[0] for one in ids.values], object)
    return folders if len(set(folders)) > 1 else None


def _labels(given: Any, ids: Ids, catalogue: Features | None) -> Array:
    if isinstance(given, str):
        if catalogue is None:
            raise InputError(
                f"{option('labels')} names a column, and the model has no catalogue. Give each ID's label."
            )
        return _column_labels(catalogue.require(given))
    if not isinstance(given, Mapping | pd.Series):
        raise InputTypeError(f"labels takes a column's name or a mapping of ID to label, not {quoted(given)}.")
    given = dict(given.items())
    rows = ids.find(as_id_array(list(given)))
    if not (rows >= 0).any():
        raise InputError(f"None of the labels is for one of the model's IDs, such as {quoted(ids.values[0])}.")
    labels = np.full(len(ids) + 1, None, object)
    labels[rows] = np.fromiter(given.values(), object, len(given))
    return labels[:-1]


def _column_labels(column: Any) -> Array:
    """Return a label for each row. Among several tags, it is the commonest that is on under half of the items."""
    if column.kind == "vector":
        raise InputError(f"The vectors of {quoted(column.name)} cannot be labels. Name another column.")
    if column.kind != "tags":
        return np.asarray(column.cells(), object)
    counts = column.members.column_counts()
    worth = np.where(2 * counts < column.members.n_rows, counts, 1 / counts)
    best = Results.of_rows(column.members.with_values(worth[column.members.indices]), 1)
    labels = np.full(column.members.n_rows, None, object)
    labels[best.queries] = column.labels[best.items]
    return labels


def _default_labels(catalogue: Features | None, rows: Array) -> Array | None:
    """Return the labels of the column that has the most values, among those with only a few."""
    columns = catalogue.take(rows).columns if catalogue else ()
    choices = [
        _column_labels(one) for one in columns if isinstance(one, LabelColumn) and one.kind in ("category", "tags")
    ]
    return max((one for one in choices if len(set(one)) in _LABEL_COUNTS), key=lambda one: len(set(one)), default=None)


def _descriptions(ids: Array, catalogue: Features | None) -> list[str]:
    name = name_column(catalogue)
    columns = [one for one in (catalogue.columns if catalogue else ()) if one.kind != "vector" and one is not name]
    cells = [[_cell(cell) for cell in column.cells()] for column in columns]
    return [" · ".join(filter(None, parts)) for parts in zip(ids, *cells, strict=True)]


def _cell(cell: object) -> str:
    if isinstance(cell, list):
        return ", ".join(cell)
    return "" if pd.isna(cell) is True else f"{cell:.15g}" if isinstance(cell, float) else str(cell)
