"""ExpoMF from the equations of Liang et al. 2016, over dense users × items arrays."""

import numpy as np


def density_at_zero(scores, precision):
    return np.sqrt(precision / (2 * np.pi)) * np.exp(-precision * scores**2 / 2)


def posterior(likes, scores, prior, precision):
    met_and_passed = prior * density_at_zero(scores, precision)
    return np.where(likes, 1, met_and_passed / (met_and_passed + 1 - prior))


def log_posterior(likes, users, items, prior, precision, ridge, beta=(1, 1)):
    """With exposure summed out, up to a constant. `beta` is the (a, b) of the prior on each μ."""
    scores = users.astype(float) @ items.astype(float).T
    prior = prior.astype(float)
    pairs = np.where(
        likes, prior * density_at_zero(1 - scores, precision), prior * density_at_zero(scores, precision) + 1 - prior
    )
    of_prior = ((beta[0] - 1) * np.log(prior) + (beta[1] - 1) * np.log(1 - prior)).sum()
    return np.log(pairs).sum() - ridge * ((users**2).sum() + (items**2).sum()) / 2 + of_prior


def m_step(likes, exposed, fixed, precision, ridge):
    matrices = precision * np.einsum("ui,ik,il->ukl", exposed, fixed, fixed) + ridge * np.eye(fixed.shape[1])
    return np.linalg.solve(matrices, precision * (likes @ fixed)[..., None])[..., 0]


def epoch(likes, users, items, prior, precision, ridge, beta=None):
    users = m_step(likes, posterior(likes, users @ items.T, prior, precision), items, precision, ridge)
    exposed = posterior(likes, users @ items.T, prior, precision)
    items = m_step(likes.T, exposed.T, users, precision, ridge)
    if beta is not None:
        prior = (beta[0] + exposed.sum(axis=0) - 1) / (sum(beta) + len(users) - 2)
    return users, items, prior


def sampled_pull(likes, users, items, prior, precision, weights, floor=1e-3):
    """Σ (p⁰ − p)·s·y from the items with a weight, times Ĝ⁻¹G, where G = Σ p⁰·y yᵀ and Ĝ is its weighted sum."""
    scores = users @ items.T
    gap = posterior(likes, 0 * scores, prior, precision) - posterior(likes, scores, prior, precision)
    neutral = posterior(False, 0, prior, precision)
    whole, estimate = ((items.T * neutral * each) @ items for each in (1, weights))
    ridge = floor * np.trace(whole) / len(whole) * np.eye(len(whole))
    return (weights * gap * scores) @ items @ np.linalg.solve(estimate + ridge, whole + ridge)
