"""The features that an update brings, laid over the model's."""

from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from kithrec._util.arrays import Array, Mask
from kithrec._util.messages import counted, listed, mid_sentence, note, option, quoted, warn
from kithrec.data.catalog.feature_rows import FeatureRows, changed
from kithrec.data.catalog.features import Features, folded
from kithrec.data.catalog.id_column import joined_items
from kithrec.data.ids import Ids, loose_spelling, normalised
from kithrec.data.readers.feature_tables import FeatureSource
from kithrec.errors import InputError

_FEW_IDS = 4


class NewFeatures(NamedTuple):
    noun: str
    old: Features | None
    table: FeatureRows | None  # As it was given.
    of_events: tuple[Features, Array] | None  # Those that came with an Interactions, and its IDs.

    @classmethod
    def read(
        cls, noun: Literal["user", "item"], given: Any, known: Ids, old: Features | None, of_events: Any
    ) -> "NewFeatures":
        if isinstance(given, FeatureRows):
            return cls(noun, old, given, of_events)
        source = given if isinstance(given, FeatureSource) else FeatureSource(noun, given)
        table = source.read(known, old)
        if noun == "item" and of_events is not None:
            of_events = of_events[0], _in_model_spelling(of_events[1], known)
        if table is None:
            return cls(noun, old, None, of_events)
        if noun == "item":
            table = table._replace(ids=table.ids._replace(distinct=_in_model_spelling(table.ids.distinct, known)))
        key = table.features.id_name
        is_all_new = (old is None or folded(old.id_name) != folded(key)) and known.find(table.ids.distinct).max() < 0
        if is_all_new and old and old.find(key):
            raise InputError(
                f"{table.source} names its {noun}s by {quoted(key)}, and the model by {quoted(old.id_name)}. "
                f"Add that column, or fit with {option(noun + '_feature_id', key)}."
            )
        if is_all_new and len(table.ids.distinct) > _FEW_IDS:
            warn(
                f"{table.source} has only new {noun}s: its column {quoted(key)} has IDs such as "
                f"{quoted(table.ids.distinct[0])}, and the model has {quoted(known.values[0])}. Check the column."
            )
        return cls(noun, old, table, of_events)

    def ids(self) -> list[Array]:
        groups = [] if self.table is None else [self.table.ids.distinct]
        return groups if self.of_events is None else [*groups, self.of_events[1][self.of_events[0].present]]

    def applied(self, ids: Ids, n_old: int) -> tuple[Features | None, Mask]:
        """Return the features of `ids`, whose first `n_old` are the model's, and which of their rows were given."""
        features = self.old
        if features is not None and len(ids) > n_old:
            features = features.take(np.where(np.arange(len(ids)) < n_old, np.arange(len(ids)), -1))
        is_given = np.zeros(len(ids), bool)
        if self.of_events is not None:
            new, their_ids = self.of_events
            rows = np.full(len(ids) + 1, -1, np.int32)
            rows[np.where(new.present, ids.find(their_ids), -1)] = np.arange(len(their_ids))
            new = new if features is None else _conformed(features, new)
            features = changed(features, new.placed(rows[:-1]), ids, self.noun)
            is_given |= rows[:-1] >= 0
        if (table := self.table) is not None:
            positions = ids.find(table.ids.distinct)
            if len(unknown := table.ids.distinct[positions < 0]):
                warn(
                    f"Left out {counted(len(unknown), 'new item')} of {mid_sentence(table.source)} "
                    f"({listed(unknown, 3)}), which this model cannot place without training. "
                    f"Pass {option('refit', True)} to add them."
                )
            features, is_listed = table.laid_over(features, ids, positions)
            is_given |= is_listed
            known = int(is_listed[:n_old].sum())
            note(
                f"{table.source} has {counted(known, table.noun)} of the model's, and {is_listed.sum() - known:,} new."
            )
        return features, is_given


def _in_model_spelling(given: Array, known: Ids) -> Array:
    """Return a catalogue's IDs as the model spells them. Two that it lists side by side, "a1" and "A1", stay two."""
    if given.dtype != object and not known.are_text:
        return given
    is_alone = ~pd.Index([loose_spelling(str(one)) for one in given]).duplicated(keep=False)
    spelled = given.astype(object)
    spelled[is_alone] = joined_items(given[is_alone], known.lenient())
    return normalised(spelled)


def _conformed(old: Features, new: Features) -> Features:
    """Return a table that was read without the model, under the names and kinds that the model has for its columns."""
    shared = [one for one in new.arranged_as(old).columns if new.find(one.name)]
    variants = new.variants and new.variants._replace(table=_conformed(old, new.variants.table))
    return replace(new, columns=(*shared, *(one for one in new.columns if not old.find(one.name))), variants=variants)
