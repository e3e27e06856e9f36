"""The rotation under which each factor has a few large weights and many small ones (Kaiser 1958)."""

import numpy as np

from .._arrays import Array, Floats

_MOST_ROUNDS, _TOLERANCE = 100, 1e-4


def varimax(weights: Floats) -> Array:
    """The rotated weights, with each factor's long tail positive and the heaviest factor first."""
    scaled = weights.astype(np.float64) / max(float(np.abs(weights).max()), 1e-30)
    rotation, criterion = np.eye(weights.shape[1]), 0.0
    for _ in range(_MOST_ROUNDS):
        turned = scaled @ rotation
        squares = turned**2
        left, values, right = np.linalg.svd(scaled.T @ (turned * (squares - squares.mean(axis=0))))
        rotation, before, criterion = left @ right, criterion, values.sum()
        if criterion <= before * (1 + _TOLERANCE):
            break
    turned = weights @ rotation
    turned *= np.where((turned**3).sum(axis=0) < 0, -1, 1)
    return turned[:, np.argsort(-(turned**2).sum(axis=0), kind="stable")].astype(np.float32)
