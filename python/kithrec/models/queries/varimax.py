"""The rotation under which each factor has a few large weights and many small ones (Kaiser 1958)."""

import numpy as np

from kithrec._util.arrays import Array, Floats

_MOST_ROUNDS = 100
_TOLERANCE = 1e-4


def varimax(weights: Floats) -> Array:
    """Return the rotated weights, with each factor's long tail positive and the heaviest factor first."""
    scaled = weights.astype(np.float64) / max(float(np.abs(weights).max()), 1e-30)
    rotation = np.eye(weights.shape[1])
    criterion = 0.0
    for _ in range(_MOST_ROUNDS):
        turned = scaled @ rotation
        squares = turned**2
        left, values, right = np.linalg.svd(scaled.T @ (turned * (squares - squares.mean(axis=0))))
        rotation = left @ right
        before = criterion
        criterion = values.sum()
        if criterion <= before * (1 + _TOLERANCE):
            break
    turned = weights @ rotation
    turned *= np.where((turned**3).sum(axis=0) < 0, -1, 1)
    return turned[:, np.argsort(-(turned**2).sum(axis=0), kind="stable")].astype(np.float32)
