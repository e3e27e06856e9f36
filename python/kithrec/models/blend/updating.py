"""Bringing a fitted Blend up to date with a change to its data."""

from dataclasses import replace

import numpy as np

from kithrec._util.arrays import Positions
from kithrec._util.messages import note, option
from kithrec.data.sparse import SparseRows
from kithrec.models.blend.bases import base_algorithm
from kithrec.models.blend.small_updates import is_small, patched
from kithrec.models.blend.weights import BlendWeights
from kithrec.signals.counting import LocalUsers, count_statistics
from kithrec.signals.statistics import Statistics
from kithrec.signals.trend import best_half_life
from kithrec.training.update import Change
from kithrec.training.weights import Factors


def updated(weights: BlendWeights, change: Change, threads: int) -> BlendWeights:
    """Renew the base model and the statistics. The changed users' items get new ties, so a new item gets in."""
    data = change.data
    if len(change.described_items) and not weights.content.is_present:
        note(f"Rules read the new features at once, and Blend after {option('refit', True)}.")
    if not change.has_only_features:
        base = _updated_base(weights, change, threads)
        if is_small(weights, change) and not _places_items(weights, change):
            return patched(weights, base, change, threads)
        weights = weights.realigned(change.old_user_rows, change.old_item_rows).with_base(base)
        weights = _counted_in_full(weights, change)
    elif weights.statistics.backlog is not None and _places_items(weights, change):
        weights = _counted_in_full(weights, change)
    audiences = weights.statistics.audiences
    is_new = (audiences == 0) | (change.old_item_rows < 0)
    content = weights.content.with_items(
        weights.item_describer, data, change.described_items, audiences, is_new, threads
    )
    profiles = weights.profiles.with_users(weights.user_describer, data.user_features, change.described_users, threads)
    if content is weights.content and profiles is weights.profiles:
        return weights
    return replace(weights, content=content, profiles=profiles)


def _places_items(weights: BlendWeights, change: Change) -> bool:
    """Tell whether features are given for an item that has no place by them yet."""
    rows = change.old_item_rows[change.described_items]
    content = weights.content
    return content.is_present and bool((rows < 0).any() or not content.predictions[rows].any(axis=1).all())


def _counted_in_full(weights: BlendWeights, change: Change) -> BlendWeights:
    """Count the whole log, and make the ties of the changed users' items, and of those that small updates left."""
    data = change.data
    old = weights.statistics.whole()
    is_due = np.zeros(len(data.items), bool) if old.backlog is None else old.backlog.is_waiting.copy()
    is_due[change.items] = True
    is_due[data.rows.take(change.users).indices] = True
    items = np.flatnonzero(is_due).astype(np.int32)
    counted = count_statistics(weights.signals, LocalUsers.of(data, items), weights.params, best_half_life(data))
    return replace(weights, statistics=_with_ties_renewed(old, counted, items))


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
