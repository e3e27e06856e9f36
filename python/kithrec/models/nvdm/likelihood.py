"""Estimates of log p(x) under a fitted NVDM, for a batch of rows."""

from typing import NamedTuple

import numpy as np

from kithrec._util.arrays import Array, Floats

_LEAPFROG_STEPS = 5
_WANTED_ACCEPTANCE = 0.65


class Decoder(NamedTuple):
    likelihood: str
    item_vectors: Floats
    item_bias: Floats
    noise_variance: float

    def log_likelihood(self, z: Array, x: Array) -> tuple[Array, Array]:
        """Return log p(x | z) and its gradient in z. `z` is draws × rows × factors, and `x` is rows × items.

        The multinomial's is that of the words in one order, with no multinomial coefficient, as perplexity takes it.
        """
        scores = (z.reshape(-1, z.shape[2]).astype(np.float32) @ self.item_vectors.T).reshape(*z.shape[:2], -1)
        scores += self.item_bias
        if self.likelihood == "gaussian":
            residual = (x - scores) / np.float32(self.noise_variance)
            value = -(_total(residual * (x - scores)) + x.shape[1] * np.log(2 * np.pi * self.noise_variance)) / 2
        elif self.likelihood == "bernoulli":
            softplus = np.maximum(scores, 0) + np.log1p(np.exp(-np.abs(scores)))
            value = _total(x * scores - softplus)
            residual = x - np.exp(scores - softplus)
        else:
            scores -= scores.max(axis=2, keepdims=True)
            shares = np.exp(scores)
            lengths = _total(x)
            value = _total(x * scores) - lengths * np.log(totals := _total(shares))
            residual = x - shares * (lengths / totals).astype(np.float32)[..., None]
        return value, (residual.reshape(-1, x.shape[1]) @ self.item_vectors).reshape(z.shape)


def _total(terms: Array) -> Array:
    total: Array = terms.sum(axis=-1, dtype=np.float64)
    return total


def elbo(decoder: Decoder, x: Array, mean: Array, log_variance: Array, samples: int, rng: np.random.Generator) -> Array:
    z = mean + np.exp(log_variance / 2) * rng.standard_normal((samples, *mean.shape))
    bound: Array = decoder.log_likelihood(z, x)[0].mean(axis=0)
    return bound - _total(mean**2 + np.exp(log_variance) - log_variance - 1) / 2


def annealed_importance(
    decoder: Decoder, x: Array, mean: Array, log_variance: Array, chains: int, steps: int, rng: np.random.Generator
) -> Array:
    """Estimate log p(x) as in Neal 2001, along q^(1 − t)·p(x, z)^t, with one Hamiltonian move at each t.

    The chains move in u, where z = mean + deviation·u, so that q is N(0, I) and one step size suits every factor.
    """
    deviation = np.exp(log_variance / 2)

    def gain(u: Array) -> tuple[Array, Array]:
        """Return log p(x, z) − log q(z), and its gradient in u."""
        value, slope = decoder.log_likelihood(z := mean + deviation * u, x)
        return value + _total(u**2 - z**2 + log_variance) / 2, deviation * (slope - z) + u

    u = rng.standard_normal((chains, *mean.shape))
    value, slope = gain(u)
    log_weights = np.zeros(u.shape[:2])
    stride = np.full((len(mean), 1), 0.3)
    for t in np.arange(1, steps + 1) / steps:
        log_weights += value / steps
        size = stride * rng.uniform(0.5, 1.5, (*u.shape[:2], 1))
        momentum = rng.standard_normal(u.shape)
        before = t * value - _total(u**2 + momentum**2) / 2
        moved = u
        moved_slope = slope
        with np.errstate(all="ignore"):  # A move that overflows is refused.
            for _ in range(_LEAPFROG_STEPS):
                momentum = momentum + size / 2 * (t * moved_slope - moved)
                moved_value, moved_slope = gain(moved := moved + size * momentum)
                momentum = momentum + size / 2 * (t * moved_slope - moved)
            accepted = np.log(rng.random(before.shape)) < t * moved_value - _total(moved**2 + momentum**2) / 2 - before
        u = np.where(accepted[..., None], moved, u)
        slope = np.where(accepted[..., None], moved_slope, slope)
        value = np.where(accepted, moved_value, value)
        stride *= np.exp(0.2 * (accepted.mean(axis=0) - _WANTED_ACCEPTANCE))[:, None]
    estimate: Array = np.logaddexp.reduce(log_weights, axis=0) - np.log(chains)
    return estimate
