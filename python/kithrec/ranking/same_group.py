"""The items that share an item's value in some columns of the catalogue."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from kithrec._util.arrays import Array, Mask, Positions
from kithrec._util.messages import counted, listed, option, warn
from kithrec.data.catalog.features import Features
from kithrec.data.catalog.matching import groups_of


def same_groups(catalogue: Features, names: list[str], items: Positions, ids: Array) -> Iterator[tuple[Array, Mask]]:
    """Yield the places of those `items` that have the same values, and the catalogue's items that share them.

    Those share a value in each of the named columns; on tags, at least one. A warning gives the `ids` with a gap.
    """
    columns = [groups_of(catalogue, name, "same") for name in names]
    by_values: dict[tuple[tuple[int, ...], ...], list[int]] = defaultdict(list)
    for place, item in enumerate(items.tolist()):
        by_values[tuple(tuple(column.row(item).indices.tolist()) for column in columns)].append(place)
    if lacking := [place for values, places in by_values.items() if not all(values) for place in places]:
        whom = f"{counted(len(lacking), 'item')} ({listed(ids[lacking], 3)})"
        warn(f"The column of {option('same')} has a gap for {whom}, so they have no similar items.")
    members = [column.transposed() for column in columns]
    for values, places in by_values.items():
        if all(values):
            is_member = np.zeros((len(columns), columns[0].n_rows), bool)
            for marks, groups, own in zip(is_member, members, values, strict=True):
                marks[groups.take(np.array(own)).indices] = True
            yield np.array(places), np.logical_and.reduce(is_member)
