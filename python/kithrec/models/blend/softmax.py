"""Minimising a listwise softmax loss, in which each weight is linear in the user's context, by Newton's method."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kithrec._native import kernels
from kithrec._native.padding import padded_copy
from kithrec._util.arrays import Array, Floats, Mask, Offsets
from kithrec.models.blend.mixture import LARGEST_WEIGHT, weights_at

# On the change of a weight over one standard deviation of a context. On validation data, the few such slopes of a log
# of bare pairs could be learned, and most of the hundreds that times or kinds bring were noise.
_RIDGE_OF_FEW_SLOPES = 10.0
_RIDGE_OF_MANY_SLOPES = 2000.0
_FEW_SLOPES = 40
_LEAST_DEVIATION = 1e-3
_MOST_STEPS = 25
_TOLERANCE = 1e-3  # Of the loss, for each user.


class Ridge(NamedTuple):
    """The penalty on a weight's distance from its prior, times its signal's spread. A user's targets count about 1."""

    strength: float = 3.0
    least_spread: float = 0.03


USUAL_RIDGE = Ridge()


class Candidates(NamedTuple):
    """What some users chose from."""

    context: Floats  # Users × contexts. The first column is 1.
    indptr: Offsets  # Where each user's start.
    features: Array  # Candidates × signals, padded and in half precision.
    offsets: Floats  # Added to the scores.
    targets: Floats
    has_outside_option: bool = False  # Whether each user's first candidate stands for many others.

    def has_target(self) -> Mask:
        return np.diff(np.searchsorted(np.flatnonzero(self.targets), self.indptr)) > 0

    def derivatives(self, weights: Floats, factors: Floats, threads: int) -> tuple[Array, Floats, Floats]:
        """Return each user's loss and gradient at their row of `weights`, and their Hessians summed by `factors`."""
        arrays = self.indptr, self.features.view(np.uint16), self.offsets, self.targets
        losses, gradients, hessians = kernels.softmax_derivatives(*arrays, padded_copy(weights), factors, threads)
        signals = slice(weights.shape[1])
        return losses, gradients[:, signals], hessians.reshape(-1, *gradients.shape[1:] * 2)[:, signals, signals]


def fit_weights(
    parts: Sequence[Candidates], prior: Floats, start: Floats, threads: int, penalty: Ridge = USUAL_RIDGE
) -> tuple[Floats, Floats]:
    """Return the weights, which like `prior` and `start` are contexts × signals, and the signals' covariance.

    A context that is the same for everyone keeps its weights in `prior`.
    """
    weights = prior.copy()
    context = np.vstack([part.context[part.has_target()] for part in parts])
    if not (prior.size and len(context)):
        return weights, np.zeros((prior.shape[1],) * 2, np.float32)
    rows = np.flatnonzero((context.std(axis=0, dtype=np.float64) > _LEAST_DEVIATION) | (np.arange(len(prior)) == 0))
    # Contexts that are left out still add their slopes to the weights.
    fixed = np.zeros_like(prior)
    fixed[0] = np.delete(context[0], rows) @ np.delete(prior, rows, axis=0)
    parts = [part._replace(context=part.context[:, rows]) for part in parts]
    found, covariance = _minimised(
        parts, context[:, rows], (prior + fixed)[rows], (start + fixed)[rows], threads, penalty
    )
    weights[rows] = found - fixed[rows]
    return weights, covariance


def _minimised(
    parts: Sequence[Candidates], context: Floats, prior: Floats, start: Floats, threads: int, penalty: Ridge
) -> tuple[Floats, Floats]:
    """Fit the weights. `context` is that of the users who have a target."""
    n_contexts, n_signals = prior.shape
    covariance = _covariance(parts, n_signals, threads)
    # In standard terms, weights = change · standard, so that the ridge treats every context alike.
    deviations = context.std(axis=0, dtype=np.float64)
    change = np.diag(1 / np.where(deviations > _LEAST_DEVIATION, deviations, np.inf))
    change[0] = -context.mean(axis=0, dtype=np.float64) * change.diagonal()
    change[0, 0] = 1
    standard_contexts = [np.einsum("uc,cd->ud", part.context, change) for part in parts]
    slopes = (n_contexts - 1) * np.count_nonzero(covariance.diagonal())
    of_slopes = _RIDGE_OF_FEW_SLOPES if slopes <= _FEW_SLOPES else _RIDGE_OF_MANY_SLOPES
    strengths = np.where(np.arange(n_contexts), of_slopes, penalty.strength)
    ridge = np.outer(strengths, np.maximum(covariance.diagonal(), penalty.least_spread**2))

    def weights_of(shift: Array) -> Floats:
        return np.asarray((prior + change @ shift).clip(-LARGEST_WEIGHT, LARGEST_WEIGHT), np.float32)

    # The Hessian is Σ (context ⊗ context) ⊗ the user's own, and each pair of contexts is needed only once.
    firsts, seconds = np.triu_indices(n_contexts)
    products = [np.ascontiguousarray(one[:, firsts] * one[:, seconds], np.float32) for one in standard_contexts]
    places = np.zeros((n_contexts, n_contexts), int)
    places[firsts, seconds] = places[seconds, firsts] = np.arange(len(firsts))

    def derivatives(shift: Array, with_hessian: bool) -> tuple[float, Array, Array]:
        weights = weights_of(shift)
        loss = (ridge * shift**2).sum() / 2
        gradient = ridge * shift
        hessians = np.zeros((len(firsts) * with_hessian, n_signals, n_signals))
        for part, standard, factors in zip(parts, standard_contexts, products, strict=True):
            found = part.derivatives(weights_at(part.context, weights), factors[:, : len(hessians)], threads)
            loss += found[0].sum()
            gradient += np.einsum("uc,us->cs", standard, found[1])
            hessians += found[2]
        return loss, gradient, hessians

    shift = np.linalg.lstsq(change, start - prior)[0]
    tolerance = _TOLERANCE * len(context)
    for _ in range(_MOST_STEPS):
        loss, gradient, hessians = derivatives(shift, True)
        system = hessians[places].transpose(0, 2, 1, 3).reshape(ridge.size, -1) + np.diag(ridge.ravel())
        step = np.linalg.solve(system, gradient.ravel()).reshape(shift.shape)
        while (step * gradient).sum() > tolerance:
            if (there := derivatives(shift - step, False))[0] < loss:
                shift -= step
                gradient = there[1]  # The last Hessian is enough to tell whether this is the end.
                step = np.linalg.solve(system, gradient.ravel()).reshape(shift.shape)
                break
            step /= 2
        if not (expected := (step * gradient).sum()) > tolerance:
            return weights_of(shift - step if expected > 0 else shift), covariance
    return weights_of(shift), covariance


def _covariance(parts: Sequence[Candidates], n_signals: int, threads: int) -> Floats:
    """Find the features' covariance. With no weights and no offsets, a user's Hessian is that times their targets."""
    total = np.zeros((n_signals, n_signals))
    for part in parts:
        offsets = np.zeros_like(part.offsets)
        if part.has_outside_option:
            offsets[part.indptr[:-1]] = -30
        ones = np.ones((len(part.context), 1), np.float32)
        weights = np.zeros((len(ones), n_signals), np.float32)
        total += part._replace(offsets=offsets).derivatives(weights, ones, threads)[2][0]
    return np.asarray(total / sum(part.targets.sum() for part in parts), np.float32)
