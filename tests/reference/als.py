"""Weighted matrix factorisation on dense arrays, straight from its definition."""

import numpy as np


def targets_and_confidence(values, weights, alpha):
    return (values > 0).astype(float), 1 + alpha * weights * (values != 0)


def solve(targets, confidence, fixed, ridge):
    fixed = fixed.astype(float)
    ridge = np.broadcast_to(ridge, len(targets))
    rows = [
        np.linalg.solve(fixed.T @ (c[:, None] * fixed) + penalty * np.eye(fixed.shape[1]), fixed.T @ (c * p))
        for p, c, penalty in zip(targets, confidence, ridge, strict=True)
    ]
    return np.array(rows)


def conjugate_gradients(signed, fixed, ridge, steps):
    """One row, from zero: the best vector in the Krylov space of that many steps, preconditioned by YᵀY + λI."""
    fixed = fixed.astype(float)
    confidence = np.maximum(np.abs(signed), 1)
    matrix = fixed.T @ (confidence[:, None] * fixed) + ridge * np.eye(fixed.shape[1])
    right = fixed.T @ np.maximum(signed, 0)
    diagonal = (fixed**2).sum(axis=0) + ridge
    space = [np.linalg.matrix_power(matrix / diagonal[:, None], power) @ (right / diagonal) for power in range(steps)]
    basis = np.linalg.qr(np.transpose(space))[0]
    return basis @ np.linalg.solve(basis.T @ matrix @ basis, basis.T @ right)


def row_losses(targets, confidence, solved, fixed, ridge):
    solved = solved.astype(float)
    return (confidence * (targets - solved @ fixed.T) ** 2).sum(axis=1) + ridge * (solved**2).sum(axis=1)


def loss(targets, confidence, users, items, user_ridge, item_ridge):
    item_penalty = (item_ridge * (items.astype(float) ** 2).sum(axis=1)).sum()
    return row_losses(targets, confidence, users, items, user_ridge).sum() + item_penalty


def fit(targets, confidence, factors, user_ridge, item_ridge, epochs):
    items = np.random.default_rng(0).normal(size=(targets.shape[1], factors))
    for _ in range(epochs):
        users = solve(targets, confidence, items, user_ridge)
        items = solve(targets.T, confidence.T, users, item_ridge)
    return solve(targets, confidence, items, user_ridge), items


def weights(values, weighting):
    size = np.abs(values).astype(float)
    users = size.any(axis=1).sum()
    having = (size > 0).sum(axis=0)
    length = size.sum(axis=1, keepdims=True) / (size.sum() / users)
    return {
        "binary": size > 0,
        "linear": size,
        "log": np.log2(1 + size),
        "tfidf": np.log2(1 + size) * (1 + np.log((1 + users) / (1 + having))),
        "bm25": np.log(1 + (users - having + 0.5) / (having + 0.5))
        * size
        * 2.2
        / (size + 1.2 * (0.25 + 0.75 * length)),
    }[weighting]
