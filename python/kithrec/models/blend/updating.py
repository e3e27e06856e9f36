"""Bringing a fitted Blend up to date with a change to its data."""

from dataclasses import replace

import numpy as np

from kithrec._util.arrays import Positions
from kithrec._util.messages import note, option
from kithrec.data.sparse import SparseRows
from kithrec.models.blend.bases import base_algorithm
from kithrec.models.blend.weights import BlendWeights
from kithrec.signals.counting import LocalUsers, count_statistics
from kithrec.signals.statistics import Statistics
from kithrec.signals.trend import best_half_life
from kithrec.training.update import Change
from kithrec.training.weights import Factors


def updated(weights: BlendWeights, change: Change, threads: int) -> BlendWeights:
    """Renew the base model and the statistics. The changed users' items get new ties, so a new item gets in."""
    data = change.data
    if not change.has_only_features:
        base = _updated_base(weights, change, threads)
        theirs = data.rows.take(change.users).indices
        items = np.union1d(change.items, theirs).astype(np.int32)
        weights = weights.realigned(change.old_user_rows, change.old_item_rows).with_base(base)
        counted = count_statistics(weights.signals, LocalUsers.of(data, items), weights.params, best_half_life(data))
        weights = replace(weights, statistics=_with_ties_renewed(weights.statistics, counted, items))
    audiences = weights.statistics.audiences
    is_new = (audiences == 0) | (change.old_item_rows < 0)
    content = weights.content.with_items(
        weights.item_describer, data, change.described_items, audiences, is_new, threads
    )
    profiles = weights.profiles.with_users(weights.user_describer, data.user_features, change.described_users, threads)
    if len(change.described_items) and not content.is_present:
        note(f"Rules read the new features at once, and Blend after {option('refit', True)}.")
    if content is weights.content and profiles is weights.profiles:
        return weights
    return replace(weights, content=content, profiles=profiles)


def _updated_base(weights: BlendWeights, change: Change, threads: int) -> Factors:
    """Update the base model. One that cannot place new items need not place those that only have features."""
    algorithm = base_algorithm(weights.params["base"])
    if not algorithm.places_new_items:
        change = change._replace(new_items=change.new_items[np.isin(change.new_items, change.items)])
    base: Factors = algorithm.update(weights.base, change, threads)
    return base


def _with_ties_renewed(old: Statistics, new: Statistics, items: Positions) -> Statistics:
    """Complete `new`, whose matrices have only the rows of `items`, with the other rows of `old`."""
    ties = {
        name: old.by_name[name].with_rows(items, rows, rows.n_columns)
        for name, rows in new.by_name.items()
        if isinstance(rows, SparseRows)
    }
    return new._replace(by_name={**new.by_name, **ties})
