"""Blend's softmax loss, on dense matrices."""

import numpy as np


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
