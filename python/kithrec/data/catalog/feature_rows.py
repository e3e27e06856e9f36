"""A table of features with its rows as they came, and how they become the rows of a model's items or users."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kithrec._util.arrays import Mask, Positions
from kithrec._util.messages import counted, note, option, quoted
from kithrec.data.catalog.features import Features
from kithrec.data.catalog.parents import with_parents
from kithrec.data.catalog.repeated_rows import one_row_each
from kithrec.data.catalog.variant_rows import with_variants
from kithrec.data.ids import Ids
from kithrec.data.readers.table import Categorical
from kithrec.errors import InputError


class FeatureRows(NamedTuple):
    source: str
    noun: str
    ids: Categorical
    features: Features

    def laid_over(self, old: Features | None, ids: Ids, positions: Positions) -> tuple[Features, Mask]:
        """Return `old` with a row of this table for each ID, and which it has. Its own are at `positions` in `ids`."""
        rows = np.append(positions, np.int32(-1))[self.ids.codes]
        counts = np.bincount(rows + 1, minlength=len(ids) + 1)[1:]
        new, rule = one_row_each(self.features, rows, len(ids), self.noun)
        if repeated := int((counts > 1).sum()):
            note(f"{self.source} repeats {counted(repeated, self.noun)}. {rule}")
        table = changed(old, new, ids, self.noun)
        taken = table.only(table.require(name) for name in new.kinds())
        note(f"{self.source}: took {self.noun} from {quoted(new.id_name)}; {_described(taken, counts > 0)}.")
        return table, counts > 0

    def check_match(self, ids: Ids, is_listed: Mask, is_known: Mask, known_as: str) -> None:
        """Refuse a table that has none of the IDs marked `is_known`, which messages introduce by `known_as`."""
        if not (is_listed & is_known).any():
            raise InputError(
                f"{self.source} matches none of the {self.noun}s: its column {quoted(self.features.id_name)} has IDs "
                f"such as {quoted(ids.values[is_listed][0])}, and {known_as} {quoted(ids.values[is_known][0])}. "
                f"Name its column of IDs with {option(self.noun + '_feature_id')}."
            )
        both, unused, lacking = map(
            np.count_nonzero, (is_listed & is_known, is_listed & ~is_known, ~is_listed & is_known)
        )
        note(
            f"{self.source} describes {counted(int(both), self.noun)} with events and {unused:,} without; "
            f"{lacking:,} with events are not in it."
        )


def changed(old: Features | None, new: Features, ids: Ids, noun: str = "item") -> Features:
    """Return `old` with the changes in `new`, and what follows for variants and parents. Both have the rows `ids`."""
    table = replace(new, absent={}) if old is None else old.overlaid(new)
    return with_parents(with_variants(table, old, new), ids, new, old) if noun == "item" else table


def _described(features: Features, is_listed: Mask) -> str:
    """Return each column's name, kind and count of gaps. A wide export's empty columns are only counted."""
    parts = []
    for column in (one for one in features.columns if one.present.any()):
        gaps = int((is_listed & ~column.present).sum())
        parts.append(f"{quoted(column.name)} as {column.kind}" + (f" ({counted(gaps, 'gap')})" if gaps else ""))
    if empty := len(features.columns) - len(parts):
        parts.append(counted(empty, "empty column"))
    return ", ".join(parts)
