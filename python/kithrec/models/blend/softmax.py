"""Minimising a listwise softmax loss, in which each weight is linear in the user's context, by Newton's method."""

from typing import NamedTuple

import numpy as np

from kithrec._native import kernels
from kithrec._native.padding import padded, padded_copy
from kithrec._util.arrays import Array, Floats, Offsets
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
    indptr: Offsets  # Where each user's start.
    features: Floats  # Candidates × signals, padded.
    offsets: Floats  # Added to the scores.
    targets: Floats


def fit_weights(
    candidates: Candidates, context: Floats, prior: Floats, start: Floats, threads: int, penalty: Ridge = USUAL_RIDGE
) -> tuple[Floats, Floats]:
    """Return the weights, which like `prior` and `start` are contexts × signals, and the signals' covariance.

    The first column of `context` is 1. One that is the same for everyone keeps its weights in `prior`.
    """
    # A signal that no candidate has, or a context that nobody differs in, would only take time.
    columns = np.flatnonzero(candidates.features[:, : prior.shape[1]].any(axis=0))
    weights = prior.copy()
    covariance = np.zeros((prior.shape[1],) * 2, np.float32)
    if not (len(columns) and len(context)):
        return weights, covariance
    rows = np.flatnonzero((context.std(axis=0, dtype=np.float64) > _LEAST_DEVIATION) | (np.arange(len(prior)) == 0))
    features = padded(len(candidates.features), len(columns))
    features[:, : len(columns)] = candidates.features[:, columns]
    # Contexts that are left out still add their slopes to the weights.
    fixed = np.zeros_like(prior)
    fixed[0] = np.delete(context[0], rows) @ np.delete(prior, rows, axis=0)
    chosen = np.ix_(rows, columns)
    found, covariance[np.ix_(columns, columns)] = _minimised(
        candidates._replace(features=features),
        context[:, rows],
        (prior + fixed)[chosen],
        (start + fixed)[chosen],
        threads,
        penalty,
    )
    weights[chosen] = found - fixed[chosen]
    return weights, covariance


def _minimised(
    candidates: Candidates, context: Floats, prior: Floats, start: Floats, threads: int, penalty: Ridge
) -> tuple[Floats, Floats]:
    n_contexts, n_signals = prior.shape
    covariance = _covariance(candidates, n_signals, threads)
    # In standard terms, weights = change · standard, so that the ridge treats every context alike.
    deviations = context.std(axis=0, dtype=np.float64)
    change = np.diag(1 / np.where(deviations > _LEAST_DEVIATION, deviations, np.inf))
    change[0] = -context.mean(axis=0, dtype=np.float64) * change.diagonal()
    change[0, 0] = 1
    standard_context = np.einsum("uc,cd->ud", context, change)
    of_slopes = _RIDGE_OF_FEW_SLOPES if prior[1:].size <= _FEW_SLOPES else _RIDGE_OF_MANY_SLOPES
    strengths = np.where(np.arange(n_contexts), of_slopes, penalty.strength)
    ridge = np.outer(strengths, np.maximum(covariance.diagonal(), penalty.least_spread**2))

    def weights_of(shift: Array) -> Floats:
        return np.asarray((prior + change @ shift).clip(-LARGEST_WEIGHT, LARGEST_WEIGHT), np.float32)

    # The Hessian is Σ (context ⊗ context) ⊗ the user's own, and each pair of contexts is needed only once.
    firsts, seconds = np.triu_indices(n_contexts)
    products = np.ascontiguousarray(standard_context[:, firsts] * standard_context[:, seconds], np.float32)
    places = np.zeros((n_contexts, n_contexts), int)
    places[firsts, seconds] = places[seconds, firsts] = np.arange(len(firsts))

    def derivatives(shift: Array, with_hessian: bool) -> tuple[float, Array, Array]:
        by_user = padded_copy(weights_at(context, weights_of(shift)))
        factors = products if with_hessian else products[:, :0]
        losses, gradients, hessians = kernels.softmax_derivatives(*candidates, by_user, factors, threads)
        loss = losses.sum() + (ridge * shift**2).sum() / 2
        gradient = np.einsum("uc,us->cs", standard_context, gradients[:, :n_signals]) + ridge * shift
        return loss, gradient, hessians.reshape(-1, *by_user.shape[1:] * 2)[:, :n_signals, :n_signals]

    shift = np.linalg.lstsq(change, start - prior)[0]
    for _ in range(_MOST_STEPS):
        loss, gradient, hessians = derivatives(shift, True)
        system = hessians[places].transpose(0, 2, 1, 3).reshape(ridge.size, -1) + np.diag(ridge.ravel())
        step = np.linalg.solve(system, gradient.ravel()).reshape(shift.shape)
        while (expected := (step * gradient).sum()) > _TOLERANCE * len(context):
            if derivatives(shift - step, False)[0] < loss:
                break
            step /= 2
        if not expected > _TOLERANCE * len(context):
            return weights_of(shift - step if expected > 0 else shift), covariance
        shift -= step
    return weights_of(shift), covariance


def _covariance(candidates: Candidates, n_signals: int, threads: int) -> Floats:
    """Find the features' covariance. With no weights and no offsets, a user's Hessian is that times their targets."""
    zeros = np.zeros((len(candidates.indptr) - 1, candidates.features.shape[1]), np.float32)
    plain = candidates._replace(offsets=np.where(candidates.features.any(axis=1), 0, -30).astype(np.float32))
    total = kernels.softmax_derivatives(*plain, zeros, np.ones((len(zeros), 1), np.float32), threads)[2]
    mean = total / max(candidates.targets.sum(), 1e-9)
    return np.asarray(mean.reshape(zeros.shape[1], -1)[:n_signals, :n_signals], np.float32)
