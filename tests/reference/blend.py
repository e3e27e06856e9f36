"""Blend's sum of signals and its softmax loss, on dense matrices."""

import numpy as np

from tests.reference.neighbours import highest


def sum_signals(signals, of_new, of_own, is_own, own_values):
    """Users × items. A signal is (history, related or None, scale, most)."""
    total = own_values.astype(float)
    for number, (history, related, scale, most) in enumerate(signals):
        sums = history.astype(float) if related is None else history.astype(float) @ related
        new = np.array([highest(row, most) for row in sums * ~is_own])
        total += of_own[:, [number]] * np.log1p(scale * sums * is_own)
        total += of_new[:, [number]] * np.log1p(scale * new)
    return total


def softmax_loss(features, offsets, targets, weights):
    """−Σ t log p over one user's candidates."""
    scores = offsets + features.astype(float) @ weights
    return float(targets @ (np.logaddexp.reduce(scores) - scores))


def softmax_derivatives(features, offsets, targets, weights):
    """The gradient and the Hessian of `softmax_loss` by the weights."""
    features = features.astype(float)
    scores = offsets + features @ weights
    shares = np.exp(scores - np.logaddexp.reduce(scores))
    centred = features - shares @ features
    total = targets.sum(dtype=float)
    return (total * shares - targets) @ features, total * (centred.T * shares) @ centred
