"""Boltzmann machines small enough to enumerate, from their energy function alone.

An RBM is a machine with no top units. `top` has a row for each top unit that exists.
"""

from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.special import entr, expit, logsumexp, softmax


class Machine(NamedTuple):
    weights: np.ndarray
    visible_bias: np.ndarray
    hidden_bias: np.ndarray
    top: np.ndarray
    top_bias: np.ndarray

    @classmethod
    def random(cls, rng, visible, hidden, top=0, scale=1.0):
        shapes = (visible, hidden), visible, hidden, (top, hidden), top
        return cls(*(rng.normal(0, scale, shape).astype(np.float32).astype(float) for shape in shapes))

    def flat(self):
        return np.concatenate([part.ravel() for part in self])

    def like(self, flat):
        parts = np.split(flat, np.cumsum([part.size for part in self])[:-1])
        return Machine(*(new.reshape(old.shape) for new, old in zip(parts, self, strict=True)))

    def minus_energy(self, x, h, t):
        """Eq. 1 and 13."""
        return (
            x @ self.weights @ h + t @ self.top @ h + x @ self.visible_bias + h @ self.hidden_bias + t @ self.top_bias
        )

    def log_joint(self):
        """Indexed by the states of the visible, the middle and the top layer."""
        layers = [states(len(bias)) for bias in (self.visible_bias, self.hidden_bias, self.top_bias)]
        table = np.reshape([self.minus_energy(*state) for state in product(*layers)], [len(layer) for layer in layers])
        return table - logsumexp(table)


def states(units):
    return np.array(list(product([0.0, 1.0], repeat=units))).reshape(2**units, units)


def state_number(x):
    return int(x @ 2 ** np.arange(len(x))[::-1])


def log_likelihood(machine, x):
    return logsumexp(machine.log_joint()[state_number(x)])


def hidden_given(machine, x):
    return softmax(logsumexp(machine.log_joint()[state_number(x)], axis=1)) @ states(len(machine.hidden_bias))


def visible_given(machine, h):
    return softmax(logsumexp(machine.log_joint()[:, state_number(h)], axis=1)) @ states(len(machine.visible_bias))


def statistics(x, h, t):
    """The derivative of minus the energy by each parameter."""
    return Machine(np.outer(x, h), x, h, np.outer(t, h), t).flat()


def expected_statistics(machine, probabilities):
    layers = [states(len(bias)) for bias in (machine.visible_bias, machine.hidden_bias, machine.top_bias)]
    return sum(p * statistics(*state) for p, state in zip(probabilities.ravel(), product(*layers), strict=True))


def after_one_sweep(machine, hidden_means):
    """The joint distribution after drawing h from the means, x and t from h, and h again from those."""
    joint = np.exp(machine.log_joint())
    hidden = states(len(hidden_means))
    start = np.where(hidden, hidden_means, 1 - hidden_means).prod(axis=1)
    outer = np.einsum("h,xht->xt", start / joint.sum(axis=(0, 2)), joint)
    return outer[:, None, :] * joint / joint.sum(axis=1, keepdims=True)


def mean_field(machine, x, rounds=200):
    """Eq. 16 and 17."""
    top = np.full(len(machine.top_bias), 0.5)
    for _ in range(rounds):
        middle = expit(x @ machine.weights + top @ machine.top + machine.hidden_bias)
        top = expit(machine.top @ middle + machine.top_bias)
    return middle, top


def lower_bound(machine, x, middle, top):
    """Eq. 15, with its bias terms, and its entropy terms the right way up."""
    means = np.concatenate([middle, top])
    minus_log_z = machine.log_joint()[0, 0, 0]  # The state of all zeros has no energy.
    return machine.minus_energy(x, middle, top) + (entr(means) + entr(1 - means)).sum() + minus_log_z


def only(machine, units):
    return machine._replace(top=machine.top[units], top_bias=machine.top_bias[units])


def penalty(machine, data, exists, sparsity, top_sparsity):
    """Eq. 11 and 14."""
    middles = np.zeros((len(data), len(machine.hidden_bias)))
    tops = np.zeros(exists.shape)
    for user, x in enumerate(data):
        middles[user], tops[user, exists[user]] = mean_field(only(machine, exists[user]), x)
    used = exists.any(axis=0)
    means = middles.mean(axis=0), tops.sum(axis=0)[used] / exists.sum(axis=0)[used]
    return -sum(
        weight * ((target - mean) ** 2).sum()
        for mean, (target, weight) in zip(means, (sparsity, top_sparsity), strict=True)
    )


def finite_differences(function, machine):
    flat = machine.flat()
    return (
        np.array(
            [
                function(machine.like(flat + step)) - function(machine.like(flat - step))
                for step in 1e-5 * np.eye(len(flat))
            ]
        )
        / 2e-5
    )


def eager_step(machine, velocity, gradient, rate, momentum, decay):
    """Every parameter moves at every step. Returns the new machine and velocity."""
    decays = Machine(*(part * (part.ndim == 2) for part in machine)).flat()
    velocity = momentum * velocity + rate * (gradient - decay * decays)
    return machine.like(machine.flat() + velocity), velocity
