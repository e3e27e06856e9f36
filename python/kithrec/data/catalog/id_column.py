"""Which column of a table of features holds the IDs that the events have, and how it spells them."""

import re
from typing import Any

import numpy as np
import pandas as pd

from kithrec._util.arrays import Array
from kithrec._util.messages import counted, note, option, quoted
from kithrec.data.catalog import column_names as names
from kithrec.data.catalog.features import Variants, first_labels, folded
from kithrec.data.catalog.product_rows import Columns, ids_in
from kithrec.data.catalog.variant_keys import names_a_variant
from kithrec.data.ids import Ids, as_text, loose_spelling
from kithrec.data.readers.columns import plainly_named
from kithrec.errors import InputError

_ROW_NUMBERS = re.compile(r"column\d+|Unnamed: \d+|__index_level_\d+__|index|")
_SAMPLE = 1000
_AS_IN_THE_EVENTS, _FIRST_KEY, _KEY, _FIRST, _ROW_NUMBER, _OTHER = range(6)


def _spellings(cells: Any) -> set[str]:
    return {text.strip() for text in pd.Series(cells).dropna().astype(str).unique().tolist()}


def _loosely(texts: set[str]) -> set[str]:
    return {loose_spelling(text if text.isascii() else as_text(text)) for text in texts}


def _are_alike(first: "pd.Series[Any]", second: "pd.Series[Any]") -> bool:
    return bool((first.astype(str) == second.astype(str)).all())


def _rank(name: str, place: int, noun: str, event_column: str) -> int:
    if event_column and (folded(name) == folded(event_column) or len(names.SKU.among([name, event_column])) == 2):
        return _AS_IN_THE_EVENTS
    if plainly_named(noun, [name]) or (names.ITEM_KEY if noun == "item" else names.ID).matches(name):
        return _KEY if place else _FIRST_KEY
    return {-1: _ROW_NUMBER, 0: _FIRST}.get(place, _OTHER)


def id_column(columns: Columns, known: Ids, noun: str, event_column: str, source: str, index: Any = None) -> str:
    """Return the column that has the most of the `known` IDs. Refuse a frame whose unnamed `index` has them.

    Quantities and other tables' keys match integers by chance, so there a column's name and place count too.
    """
    first = next(iter(columns))
    start = int(len(columns) > 1 and _ROW_NUMBERS.fullmatch(first) is not None)
    ranks = {name: _rank(name, j - start, noun, event_column) for j, name in enumerate(columns)}
    if [name for name in columns if ranks[name] < _OTHER] == [first] and index is None and not known.are_text:
        return first
    exact = set(known.texts(np.arange(len(known))))
    loose = _loosely(exact)

    def found(cells: Any) -> set[str]:
        return loose & _loosely(_spellings(cells))

    def are_words(ids: set[str]) -> bool:
        return not all(map(str.isdecimal, ids))

    candidates = [name for name, one in columns.items() if ranks[name] < _OTHER or are_words(found(one[:_SAMPLE]))]
    held = {name: found(ids_in(columns, name)) for name in candidates}
    counts = {name: len(ids) for name, ids in held.items()}
    most = max(counts.values())
    if index is not None and ranks[first] > _KEY and 0 < len(found(index)) >= most:
        raise InputError(f"{source} has IDs that seem to be in its index, which needs a name. Give it one.")
    if tied := [name for name in candidates if counts[name] == most and are_words(held[name])]:
        return min(tied, key=lambda name: (-len(exact & _spellings(columns[name])), ranks[name]))
    likely = [name for name in candidates if 2 * counts[name] >= most]
    chosen = min(likely, key=lambda name: (ranks[name], -counts[name]))
    for other in likely:
        is_as_likely = counts[other] == counts[chosen] > 0 and plainly_named(noun, [chosen, other]) == [1]
        is_rival = counts[other] > counts[chosen] or (is_as_likely and not _are_alike(columns[chosen], columns[other]))
        if ranks[chosen] != _AS_IN_THE_EVENTS and ranks[other] <= _KEY and is_rival:
            raise InputError(
                f"{source} has {counts[chosen]:,} of the {noun}s in its column {quoted(chosen)}, and {counts[other]:,} "
                f"in {quoted(other)}. Name its column of IDs with {option(noun + '_feature_id')}."
            )
    return chosen


def products_of_skus(columns: Columns, variants: Variants, known: Ids) -> "pd.Series[Any] | None":
    """Return the product of each row of a feed that names only variants, by SKUs that no other product has."""
    for name, cells in columns.items():
        if (key := variants.table.find(name)) and names_a_variant(variants.table, key.name):
            pairs = pd.DataFrame({"sku": map(loose_spelling, first_labels(key)), "id": known.texts(variants.owners)})
            products = pairs[key.present].drop_duplicates().drop_duplicates("sku", keep=False).set_index("sku")["id"]
            if (ids := cells.map(lambda sku: loose_spelling(str(sku).strip())).map(products)).notna().any():
                return ids.astype(object)
    return None


def joined_items(given: Array, catalogue: Ids) -> Array:
    """Return the `given` IDs in the catalogue's spelling, and say how many had another case or other leading zeros."""
    spelled = catalogue.respelled(given)
    changed = np.flatnonzero(spelled != given.astype(spelled.dtype))
    if joined := [j for j in changed if catalogue.find_exactly(given[j]) < 0 and spelled[j] != str(given[j])]:
        note(
            f"Joined {counted(len(joined), 'item ID')} to one that differs only by case or leading zeros, such as "
            f"{quoted(given[joined[0]])} to {quoted(spelled[joined[0]])}."
        )
    return spelled
