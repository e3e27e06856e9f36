"""Which column of a table of features holds the IDs that the events have, and how it spells them."""

import re
from typing import Any

import numpy as np
import pandas as pd

from kithrec._util.arrays import Array, Positions, distinct_values
from kithrec._util.messages import counted, note, option, quoted
from kithrec.data.catalog import column_names as names
from kithrec.data.catalog.features import folded
from kithrec.data.catalog.product_rows import Columns, ids_in
from kithrec.data.ids import Ids
from kithrec.data.readers.columns import plainly_named
from kithrec.errors import InputError

_ROW_NUMBERS = re.compile(r"column\d+|Unnamed: \d+|__index_level_\d+__|index|")
_SAMPLE = 1000
_AS_IN_THE_EVENTS, _FIRST_KEY, _KEY, _FIRST, _ROW_NUMBER, _OTHER = range(6)


def _found(cells: "pd.Series[Any]", known: Ids) -> Positions:
    """Return the positions of the `known` IDs that are among the cells."""
    found = known.find(distinct_values(cells.astype("string"))[1])
    return np.unique(found[found >= 0])


def _rank(name: str, place: int, noun: str, event_column: str) -> int:
    if event_column and (folded(name) == folded(event_column) or len(names.SKU.among([name, event_column])) == 2):
        return _AS_IN_THE_EVENTS
    if plainly_named(noun, [name]) or (names.ITEM_KEY if noun == "item" else names.ID).matches(name):
        return _KEY if place else _FIRST_KEY
    return _OTHER if place else _FIRST


def id_column(columns: Columns, known: Ids, noun: str, event_column: str, source: str, index: Any = None) -> str:
    """Return the column of IDs. Refuse a frame whose unnamed `index` seems to have them."""
    chosen = _likeliest(columns, known, noun, event_column, source)
    is_key = _rank(chosen, 0, noun, event_column) < _FIRST
    if not is_key and index is not None and 0 < len(_found(index, known)) >= len(_found(columns[chosen], known)):
        raise InputError(f"{source} has IDs that seem to be in its index, which needs a name. Give it one.")
    return chosen


def _likeliest(columns: Columns, known: Ids, noun: str, event_column: str, source: str) -> str:
    """Return the column that has the most of the `known` IDs.

    Quantities and other tables' keys match integers by chance, so there a column's name and place count too.
    """
    first = next(iter(columns))
    start = int(_ROW_NUMBERS.fullmatch(first) is not None)
    ranks = {name: _rank(name, max(j - start, 0), noun, event_column) for j, name in enumerate(columns)}
    if start and len(columns) > 1:
        ranks[first] = _ROW_NUMBER
    lenient = known.lenient()

    def has_words(name: str) -> bool:
        found = _found(columns[name].iloc[:_SAMPLE], lenient) if known.are_text else []
        return not all(map(str.isdecimal, known.texts(found)))

    if len(candidates := [name for name in columns if ranks[name] < _OTHER or has_words(name)]) == 1:
        return candidates[0]
    counts = {name: len(_found(ids_in(columns, name), lenient)) for name in candidates}
    most = max(counts.values())
    if known.are_text and any(has_words(name) for name in candidates if counts[name] == most):
        tied = [name for name in candidates if counts[name] == most]
        return min(tied, key=lambda name: (len(tied) > 1 and -len(_found(ids_in(columns, name), known)), ranks[name]))
    likely = [name for name in candidates if 2 * counts[name] >= most]
    chosen = min(likely, key=lambda name: (ranks[name], -counts[name]))
    for other in likely:
        if ranks[chosen] != _AS_IN_THE_EVENTS and ranks[other] <= _KEY and counts[other] > counts[chosen]:
            raise InputError(
                f"{source} has {counts[chosen]:,} of the {noun}s in its column {quoted(chosen)}, and {counts[other]:,} "
                f"in {quoted(other)}. Name its column of IDs with {option(noun + '_feature_id')}."
            )
    return chosen


def joined_items(given: Array, catalogue: Ids) -> Array:
    """Return the `given` IDs in the catalogue's spelling, and say how many had another case or other leading zeros."""
    spelled = catalogue.respelled(given)
    changed = np.flatnonzero(spelled != given.astype(object)) if spelled.dtype == object else []
    if joined := [j for j in changed if catalogue.find_exactly(given[j]) < 0 and spelled[j] != str(given[j])]:
        note(
            f"Joined {counted(len(joined), 'item ID')} to one that differs only by case or leading zeros, such as "
            f"{quoted(given[joined[0]])} to {quoted(spelled[joined[0]])}."
        )
    return spelled
