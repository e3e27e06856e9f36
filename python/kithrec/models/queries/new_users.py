"""People and texts that a query describes in the caller's IDs, as a UserBatch in the model's numbers."""

from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Any

import numpy as np
import pandas as pd

from kithrec._util.arrays import Array, Mask, Positions
from kithrec._util.limits import as_float
from kithrec._util.messages import quoted, warn
from kithrec.data.catalog.features import Features
from kithrec.data.corpus import warn_of_empty
from kithrec.data.ids import Ids, OneOrMoreIds, as_id_array
from kithrec.data.interactions import as_dataset, has_ids
from kithrec.data.matrices import is_sparse
from kithrec.data.readers.columns import plainly_named
from kithrec.data.readers.feature_tables import FeatureSource
from kithrec.data.sparse import LARGEST_VALUE, SparseRows
from kithrec.data.tokeniser import Counter, Tokeniser, as_documents, is_texts
from kithrec.errors import InputError, InputTypeError
from kithrec.ranking.user_batch import UserBatch
from kithrec.ranking.user_items import warn_of_unknown
from kithrec.training.state import FittedState


def _numbered(rows: Sequence[Any], known: Ids, noun: str) -> tuple[Positions, Positions, Array, Mask]:
    """Number rows that are each one ID, several, or a mapping of ID to value, as `FittedState.guests` takes them."""
    rows = [_counts_or_ids(row, known, noun) if isinstance(row, pd.Series) else row for row in rows]
    ids = [as_id_array(row).astype(object) for row in rows]
    values = [value for row, row_ids in zip(rows, ids, strict=True) for value in _values(row, len(row_ids))]
    wanted = as_id_array([one for row_ids in ids for one in row_ids])
    columns = known.find(wanted)
    warn_of_unknown(wanted[columns < 0], noun)
    owners = np.repeat(np.arange(len(rows), dtype=np.int32), [len(row_ids) for row_ids in ids])
    found = columns >= 0
    is_ordered = np.array([not isinstance(row, Mapping | Set) for row in rows], bool)
    return owners[found], columns[found], np.array(values, float)[found], is_ordered


def _counts_or_ids(series: "pd.Series[Any]", known: Ids, noun: str) -> Any:
    """Return a Series as a mapping if it has numbers under an index of IDs, as value_counts gives; else as it is."""
    index = series.index
    if series.dtype.kind not in "biuf" or isinstance(index, pd.RangeIndex | pd.MultiIndex | pd.DatetimeIndex):
        return series
    in_index, in_values = ((known.find(np.asarray(part)) >= 0).sum() for part in (index, series))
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
        return [np.nan] * length
    for key, value in row.items():
        if not abs(as_float(value)) <= LARGEST_VALUE:
            raise InputError(f"The value of {quoted(key)} is {quoted(value)}. Give a finite number.")
    return [float(value) for value in row.values()]


def rows_of_one(state: FittedState[Any], items: object, friends: OneOrMoreIds | None) -> UserBatch:
    """Return a batch of one person who is not in the model, from the items that they used and whom they follow."""
    guest = state.guests(*_numbered([[] if items is None else items], state.items, "item"))
    if friends is None:
        return guest
    owners, followed, *_ = _numbered([as_id_array(friends)], state.users, "friend")
    if len(followed) and not state.weights.follows_friends:
        warn(f"{state.model_name} does not use friends, so they were ignored.")
    return guest._replace(links=SparseRows.from_triplets(owners, followed, None, (1, len(state.users)), "max"))


def features_of_one(state: FittedState[Any], given: object) -> Features | None:
    """Return one person's features in the model's columns, read as an update's would be."""
    if not isinstance(given, Mapping):
        raise InputTypeError(f'features takes a mapping such as {{"age": 31}}, not {quoted(given)}.')
    if (trained := state.user_features) is None or not state.weights.reads_features:
        warn(f"This {state.model_name} did not learn from users' features, so they were ignored.")
        return None
    cells = {trained.require(name, "table of users").name: [value] for name, value in given.items()}
    table = FeatureSource("user", {trained.id_name: [0]} | cells).read(state.users, trained) if cells else None
    return table and table.features.arranged_as(trained)


def require_tokeniser(state: FittedState[Any]) -> Tokeniser:
    if state.tokeniser is None:
        raise InputTypeError(
            "This model encodes rows of items, not texts. Pass a list of lists, or fit it to a Corpus."
        )
    return state.tokeniser


def _word_counter(state: FittedState[Any], threads: int) -> Counter:
    return require_tokeniser(state).counter(state.items)


def rows_of_texts(state: FittedState[Any], texts: Any) -> UserBatch:
    count_words = state.cache.get_or_build(_word_counter, state, 1)
    counts = count_words(as_documents([texts] if isinstance(texts, str) else texts))
    warn_of_empty(counts, np.arange(counts.n_rows))
    return state.new_rows(counts)


def rows_of_many(state: FittedState[Any], given: Any) -> UserBatch:
    """Return a batch from whatever Model.transform takes."""
    if is_texts(given):
        return rows_of_texts(state, given)
    if isinstance(given, list | tuple):
        if any(isinstance(row, str | bytes) or not isinstance(row, Iterable) for row in given):
            raise InputTypeError("Each new row is a list of items, not a single ID. Pass a list of lists.")
        return state.guests(*_numbered(given, state.items, "item"))
    if is_sparse(given) and given.ndim == 1:
        given = given.reshape(1, -1)
    data = as_dataset(given, "The new data", items=state.items)
    if not has_ids(given):
        return state.new_rows(data.rows)
    rows = state.rows_in(data, data.users.values)
    if rows.history.nnz < data.rows.nnz:
        is_unknown = state.items.find(data.items.values) < 0
        warn_of_unknown(data.items.values[is_unknown & (data.rows.column_counts() > 0)], "item")
    return rows
