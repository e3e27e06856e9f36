"""Sparse products and EASE, on dense matrices. A zero stands for no entry."""

import numpy as np


def highest(row, most, by_size=False):
    """With zeros in place of all but the `most` highest entries. Ties go to the lower column."""
    stored = np.flatnonzero(row)
    keys = np.abs(row[stored]) if by_size else row[stored]
    kept = stored[np.argsort(-keys, kind="stable")[:most]]
    result = np.zeros_like(row)
    result[kept] = row[kept]
    return result


def pruned(sums, skipped, column_scales, most):
    sums = sums * (1.0 if column_scales is None else column_scales)
    if skipped is not None:
        sums[np.arange(len(sums)), skipped] = 0
    return np.array([highest(row, most) for row in sums]).reshape(sums.shape)


def successors(users, items, is_in_row, weights, most_each, n_items):
    """Before pruning. `is_in_row` is rows × events."""
    following = np.zeros((len(users), n_items))
    for event in range(len(users)):
        for later in range(event + 1, min(event + len(weights) + 1, len(users))):
            if users[later] == users[event]:
                following[event, items[later]] += weights[later - event - 1]
    by_user = (is_in_row[:, users == user] @ following[users == user] for user in set(users))
    return sum(sums.clip(max=most_each) for sums in by_user)


def ease(likes, ridge):
    """B = I − P · diag(1 / diag P), with P = (XᵀX + diag(ridge))⁻¹."""
    likes = likes.astype(float)
    identity = np.eye(likes.shape[1])
    inverse = np.linalg.inv(likes.T @ likes + ridge * identity)
    return identity - inverse / np.diag(inverse)


def ease_columns(likes, targets, members, ridge):
    """Before pruning, a row for each target. `targets` and `members` are masks of blocks × items."""
    rows = []
    for wanted, inside in zip(targets, members, strict=True):
        weights = np.zeros((likes.shape[1], likes.shape[1]))
        weights[np.ix_(inside, inside)] = ease(likes[:, inside], ridge)
        rows.append(weights.T[wanted])
    return np.concatenate(rows)


def group_items(nearness, order, most):
    groups = np.full(len(order), -1)
    for item in order:
        if groups[item] < 0:
            groups[item] = groups.max() + 1
            groups[highest(nearness[item] * (groups < 0), most - 1) != 0] = groups[item]
    return groups
