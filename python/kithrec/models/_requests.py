"""From the arguments of a query, in the caller's IDs, to rows and masks in the model's numbering."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._arrays import Array, Mask, Positions
from .._errors import InputError, InputTypeError
from .._limits import as_float
from .._messages import counted, listed, option, quoted, warn
from ..data._columns import Wanted, plainly_named
from ..data._corpus import warn_of_empty
from ..data._frames import read_frame
from ..data._graph import Graph
from ..data._ids import Ids, OneOrMoreIds, as_id_array, merge
from ..data._interactions import Interactions, as_interactions
from ..data._matrices import is_sparse
from ..data._parsing import parse_ids
from ..data._sparse import LARGEST_VALUE, SparseRows
from ..data._tokeniser import Counter, Tokeniser, as_documents, is_texts
from ._fitted import Fitted


class NewRows(NamedTuple):
    """People described by what they used and whom they follow."""

    history: SparseRows  # Over the model's items.
    links: SparseRows  # Over the model's users.
    own: Positions  # Which of the model's users each one is, or -1 for someone new.

    @classmethod
    def of_strangers(cls, fitted: Fitted, history: SparseRows, links: SparseRows | None = None) -> "NewRows":
        links = SparseRows.empty(history.n_rows, len(fitted.users)) if links is None else links
        return cls(history, links, np.full(history.n_rows, -1, np.int32))

    @classmethod
    def of_training(cls, history: SparseRows, graph: Graph | None) -> "NewRows":
        links = SparseRows.empty(history.n_rows, history.n_rows) if graph is None else graph.links
        return cls(history, links, np.arange(history.n_rows, dtype=np.int32))

    @classmethod
    def of_users(cls, fitted: Fitted, data: Interactions, user_ids: Array) -> "NewRows":
        """If `data` has no graph, users whom the model knows keep the friends that they had in training."""
        own, links = fitted.users.find(user_ids), data._links_for(user_ids, fitted.users)
        if data._graph is None and fitted.graph is not None:
            links = fitted.graph.links.take(own)
        elif data._graph is None and "votes" in fitted.learned.extra and (own >= 0).any():
            fitted.histories("encoding a known user with their friends", "Give the new data a friendship graph.")
        return cls(data._rows_for(user_ids, fitted.items), links, own)

    def take(self, rows: Array) -> "NewRows":
        return NewRows(self.history.take(rows), self.links.take(rows), self.own[rows])

    def circle(self) -> SparseRows:
        """Whom each one follows, and themselves if the model knows them."""
        known = np.flatnonzero(self.own >= 0)
        return self.links.union(SparseRows.from_triplets(known, self.own[known], None, self.links.shape))


def allowed_items(items: Ids, allow: OneOrMoreIds | None, deny: OneOrMoreIds | None) -> Mask | None:
    """IDs that the model does not know are ignored, since such lists often come from a newer catalogue."""
    if allow is None and deny is None:
        return None
    allowed = np.full(len(items), allow is None)
    for name, given in (("allow", allow), ("deny", deny)):
        if given is not None:
            found = items.find(as_id_array(given))
            allowed[found[found >= 0]] = name == "allow"
            if len(found) and found.max() < 0:
                warn(f"The model knows none of the items of {option(name)}. Check their IDs.")
    return allowed


def _warn_unknown(unknown: Array, noun: str) -> None:
    if len(unknown):
        warn(f"Ignored {counted(len(unknown), noun)} that the model does not know: {listed(unknown, 3)}.")


def _listed_rows(rows: Sequence[Any], known: Ids, noun: str) -> SparseRows:
    """Each row is one ID, several, or a mapping of ID to value."""
    rows = [_counts_or_ids(row, known, noun) if isinstance(row, pd.Series) else row for row in rows]
    ids = [as_id_array(row).astype(object) for row in rows]
    values = [value for row, own in zip(rows, ids, strict=True) for value in _values(row, len(own))]
    wanted = as_id_array([one for own in ids for one in own])
    columns = known.find(wanted)
    _warn_unknown(wanted[columns < 0], noun)
    owners, found = np.repeat(np.arange(len(rows)), [len(own) for own in ids]), columns >= 0
    return SparseRows.from_triplets(owners[found], columns[found], np.array(values)[found], (len(rows), len(known)))


def _counts_or_ids(series: "pd.Series[Any]", known: Ids, noun: str) -> Any:
    """A column of IDs, or what value_counts and groupby give: numbers under an index of IDs."""
    index = series.index
    if series.dtype.kind not in "biuf" or isinstance(index, pd.RangeIndex | pd.MultiIndex | pd.DatetimeIndex):
        return series
    in_index, in_values = ((known.find(np.asarray(own)) >= 0).sum() for own in (index, series))
    is_counts = in_index > in_values
    if in_index == in_values > 0 or (index.name is None and index.dtype.kind == "i" and in_values):
        # Small integers fit both ways, so the names decide. The row numbers of a filtered frame have none.
        is_counts = index.name is not None and index.is_unique and not plainly_named(noun, [series.name])
        is_counts = is_counts or series.name in ("count", "proportion")
    if not is_counts:
        return series
    return series.groupby(level=0, sort=False, observed=True).sum().to_dict()


def _values(row: object, length: int) -> list[float]:
    if not isinstance(row, Mapping):
        return [1.0] * length
    for key, value in row.items():
        if not abs(as_float(value)) <= LARGEST_VALUE:
            raise InputError(f"The value of {quoted(key)} is {quoted(value)}. Give a finite number.")
    return [float(value) for value in row.values()]


def one_person(fitted: Fitted, items: object, friends: OneOrMoreIds | None) -> NewRows:
    links = _listed_rows([[] if friends is None else as_id_array(friends)], fitted.users, "friend")
    history = _listed_rows([[] if items is None else items], fitted.items, "item")
    return NewRows.of_strangers(fitted, history, links.with_values(np.ones(links.nnz)))


def tokeniser_of(fitted: Fitted) -> Tokeniser:
    if fitted.tokeniser is None:
        raise InputTypeError(
            "This model encodes rows of items, not texts. Pass a list of lists, or fit it to a Corpus."
        )
    return fitted.tokeniser


def _counter(fitted: Fitted, threads: int) -> Counter:
    return tokeniser_of(fitted).counter(fitted.items)


def counted_texts(fitted: Fitted, texts: Any) -> NewRows:
    counts = fitted.derived(_counter, 1)(as_documents([texts] if isinstance(texts, str) else texts))
    warn_of_empty(counts, np.arange(counts.n_rows))
    return NewRows.of_strangers(fitted, counts)


def many_people(fitted: Fitted, new_rows: Any) -> NewRows:
    if is_texts(new_rows):
        return counted_texts(fitted, new_rows)
    if isinstance(new_rows, list | tuple):
        if any(isinstance(row, str | bytes) or not isinstance(row, Iterable) for row in new_rows):
            raise InputTypeError("Each new row is a list of items, not a single ID. Pass a list of lists.")
        return NewRows.of_strangers(fitted, _listed_rows(new_rows, fitted.items, "item"))
    if is_sparse(new_rows) and new_rows.ndim == 1:
        new_rows = new_rows.reshape(1, -1)
    data = as_interactions(new_rows, "The new data", items=fitted.items)
    if data is not new_rows:
        return NewRows.of_strangers(fitted, data._rows)
    rows = NewRows.of_users(fitted, data, data.user_ids)
    if rows.history.nnz < data.nnz:
        _warn_unknown(data.item_ids[(fitted.items.find(data.item_ids) < 0) & (data._rows.column_counts() > 0)], "item")
    return rows


def candidate_rows(fitted: Fitted, candidates: Any, users: Array | None) -> tuple[Array, SparseRows]:
    """The users, as given or else in order of first appearance, and each one's candidate items."""
    frame = candidates.to_frame() if isinstance(candidates, Interactions) else candidates
    names = frame if isinstance(frame, Mapping) else getattr(frame, "column_names", getattr(frame, "columns", ()))
    wanted = [Wanted(role, "candidates", role if role in list(names) else None, "label") for role in ("user", "item")]
    table = read_frame(frame, wanted, "The table of candidates")
    owners, offered = parse_ids(table, "user"), parse_ids(table, "item")
    listed_users, (row_of,) = merge([owners.distinct], "user")
    column_of = fitted.items.find(offered.distinct)
    _warn_unknown(offered.distinct[column_of < 0], "candidate item")
    rows, columns = row_of[owners.codes], column_of[offered.codes]
    shape = len(listed_users), len(fitted.items)
    matrix = SparseRows.from_triplets(rows[columns >= 0], columns[columns >= 0], None, shape)
    if users is None:
        users = listed_users.values[np.fromiter(dict.fromkeys(row_of.tolist()), np.int64)]
    return users, matrix.take(listed_users.find(users))
