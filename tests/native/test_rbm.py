import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from scipy.stats import binom

from kithrec._native.padding import padded_copy
from kithrec.models.rbm.training import _Layer
from tests.reference import rbm
from tests.reference.rbm import Machine
from tests.support import as_csr

NO_PENALTY = (0, 0)


def train(
    kernels, machine, data, exists=None, *, schedule=(1, 0, 0), batch=None, gibbs=1, sparsity=(NO_PENALTY,) * 2, scale=1
):
    """One epoch in the order of `data`. By default it is one step that adds the gradient."""
    factors = len(machine.hidden_bias)
    step = np.zeros(1, np.int64)
    visible = _Layer.of(machine.weights, machine.visible_bias)
    top = _Layer.of(machine.top, machine.top_bias)
    bias = padded_copy(np.stack([machine.hidden_bias, np.zeros(factors)]))
    middle = (factors, bias, sparsity[0])
    upper = None if exists is None else (top, as_csr(exists), sparsity[1], 200)
    epoch = np.arange(len(data), dtype=np.int32), batch or len(data), schedule, gibbs, 0, step
    if scale == "top only":
        kernels.rbm_pretrain_top(padded_copy(data), middle, upper, epoch, 2)
    else:
        kernels.rbm_train(as_csr(data), visible, scale, middle, upper, epoch, True, 2)
    (weights, visible_bias), (top, top_bias) = (
        kernels.rbm_read_out(layer, schedule, step[0], 1) for layer in (visible, top)
    )
    return Machine(weights[:, :factors], visible_bias, bias[0, :factors], top[:, :factors], top_bias)


def mean_gradient(kernels, machine, x, users=100_000, **options):
    """Over many users who all have the row x, and all the top units."""
    exists = np.ones((users, len(machine.top))) if len(machine.top) else None
    return train(kernels, machine, np.tile(x, (users, 1)), exists, **options).flat() - machine.flat()


def sampled(kernels, weights, bias, hidden, steps, schedule=(0, 0, 0), velocity=None):
    layer = _Layer.of(weights, bias)
    if velocity is not None:
        layer.rows[:, layer.rows.shape[1] // 2 :][:, : weights.shape[1]], layer.scalars[:, 1] = velocity
    return kernels.rbm_count_samples(layer, schedule, padded_copy(hidden), steps, 0, 2)


def assert_binomial(counts, trials, probabilities):
    """No count, nor any unit's total, is further out than chance allows at this many comparisons."""
    tails = np.minimum(binom.cdf(counts, trials, probabilities), binom.sf(counts - 1, trials, probabilities))
    assert tails.min() > 1e-3 / counts.size
    for axis in (0, 1, None):
        spread = np.sqrt((trials * probabilities * (1 - probabilities)).sum(axis) + 4)
        assert np.abs((counts - trials * probabilities).sum(axis) / spread).max() < 5


def test_visible_samples_follow_the_energy_function(kernels, rng):
    machine = Machine.random(rng, 5, 3)._replace(visible_bias=np.array([-7, -5, -3, 0, 2.0]))
    counts = sampled(kernels, machine.weights, machine.visible_bias, rbm.states(3), 100_000)
    assert_binomial(counts, 100_000, np.array([rbm.visible_given(machine, h) for h in rbm.states(3)]))


@pytest.mark.parametrize(("factors", "scale"), [(13, 0.01), (13, 0.3), (13, 3), (100, 0.1)])
@pytest.mark.slow
def test_sample_frequencies_match_the_dense_probabilities(kernels, rng, factors, scale):
    """Enough units for several parts, on both sides of the switch from thinning to tiles."""
    weights = rng.normal(0, scale, (4500, factors))
    bias = rng.uniform(-11, -1, 4500)
    hidden = rng.random((9, factors)) < 0.5
    assert_binomial(sampled(kernels, weights, bias, hidden, 3000), 3000, expit(hidden @ weights.T + bias))


def test_rounding_a_tile_loses_no_samples(kernels, rng):
    """The biases cancel weights so large that each one's rounding is a good part of what is left."""
    weights = rng.integers(-100, 400, (150, 100)).astype(float)
    hidden = np.tile(rng.random(100) < 0.5, (7, 1))
    inputs = rng.integers(-5, 3, 150)
    counts = sampled(kernels, weights, inputs - weights @ hidden[0], hidden, 500)
    assert_binomial(counts, 500, np.tile(expit(inputs), (7, 1)))


@pytest.mark.parametrize("schedule", [(0.1, 0.9, 0.02), (1, 0.9, 0.3)], ids=["lazy", "eager"])
def test_samples_stay_exact_while_idle_weights_drift(kernels, rng, schedule):
    """Many copies of three units. The weights rise far above where they start, and with much decay they swing back."""
    copies = 20_000
    steps = 40
    hidden = rbm.states(2)
    machine = Machine(
        np.array([[0, 0], [-3, -3], [1, -2.0]]), np.array([-9, -7, -8.0]), np.zeros(2), np.zeros((0, 2)), np.zeros(0)
    )
    start = machine._replace(weights=np.array([[0.2, 0.2], [0, 0], [-0.1, 0.3]]), visible_bias=np.array([0.1, 0, 0.1]))
    tiled = [np.tile(part, (copies, 1)[: part.ndim]) for part in (*machine[:2], *start[:2])]
    counts = sampled(kernels, *tiled[:2], hidden, steps, schedule, tiled[2:]).reshape(4, copies, 3).sum(axis=1)
    expected = 0
    velocity = start.flat()
    for _ in range(steps):
        expected += copies * expit(hidden @ machine.weights.T + machine.visible_bias)
        machine, velocity = rbm.eager_step(machine, velocity, 0, *schedule)
    assert (np.abs(counts - expected) < 4.5 * np.sqrt(expected + 1)).all()


@pytest.mark.parametrize("top", [0, 2], ids=["RBM", "Deep"])
def test_one_sweep_gives_the_gradient_of_cd_1(kernels, rng, top):
    machine = Machine.random(rng, 4, 3, top)._replace(visible_bias=np.array([-5, 0, -1, 1.0]))
    x = np.array([1, 0, 1, 0.0])
    middle, upper = rbm.mean_field(machine, x)
    expected = rbm.statistics(x, middle, upper) - rbm.expected_statistics(machine, rbm.after_one_sweep(machine, middle))
    assert_allclose(mean_gradient(kernels, machine, x), expected, atol=0.007)


def test_a_long_chain_gives_the_exact_gradient(kernels, rng):
    machine = Machine.random(rng, 4, 3, scale=1.5)
    x = np.array([1, 0, 1, 0.0])
    exact = rbm.finite_differences(lambda moved: rbm.log_likelihood(moved, x), machine)
    assert_allclose(mean_gradient(kernels, machine, x, gibbs=40), exact, atol=0.007)
    assert np.abs(mean_gradient(kernels, machine, x) - exact).max() > 0.02


def test_deeps_long_chain_reaches_the_models_own_statistics(kernels, rng):
    machine = Machine.random(rng, 3, 2, 2)
    x = np.array([1, 0, 1.0])
    expected = rbm.statistics(x, *rbm.mean_field(machine, x)) - rbm.expected_statistics(
        machine, np.exp(machine.log_joint())
    )
    assert_allclose(mean_gradient(kernels, machine, x, gibbs=30), expected, atol=0.007)


def test_pretraining_the_lower_layer_doubles_its_input(kernels, rng):
    machine = Machine.random(rng, 3, 2)
    x = np.array([1, 0, 1.0])
    twice = machine._replace(weights=np.tile(machine.weights, (2, 1)), visible_bias=np.tile(machine.visible_bias, 2))
    up = lambda visible: rbm.hidden_given(twice, np.tile(visible, 2))  # noqa: E731
    chain = rbm.after_one_sweep(machine, up(x)).sum(axis=(1, 2))
    expected = rbm.statistics(x, up(x), x[:0]) - sum(
        p * rbm.statistics(v, up(v), x[:0]) for p, v in zip(chain, rbm.states(3), strict=True)
    )
    assert_allclose(mean_gradient(kernels, machine, x, scale=2), expected, atol=0.007)


def test_pretraining_the_top_layer_doubles_its_input(kernels, rng):
    machine = Machine.random(rng, 0, 3, 2)
    observed = np.array([0.9, 0.2, 0.5])
    up = lambda middle: expit(machine.top @ middle + machine.top_bias)  # noqa: E731
    chance = lambda state, means: np.where(state, means, 1 - means).prod()  # noqa: E731
    expected = rbm.statistics(observed[:0], observed, up(observed)) - sum(
        chance(t, up(observed))
        * chance(h, expit(2 * t @ machine.top + machine.hidden_bias))
        * rbm.statistics(h[:0], h, up(h))
        for t in rbm.states(2)
        for h in rbm.states(3)
    )
    assert_allclose(mean_gradient(kernels, machine, observed, scale="top only"), expected, atol=0.007)


@pytest.mark.parametrize(
    ("top", "sparsity"), [(0, [(0.1, 2), NO_PENALTY]), (4, [(0.1, 2), NO_PENALTY]), (4, [NO_PENALTY, (0.8, 3)])]
)
@pytest.mark.slow
def test_each_penalty_matches_finite_differences(kernels, rng, top, sparsity):
    """Two steps from one seed draw the same samples, so they differ by the penalty's gradient alone."""
    machine = Machine.random(rng, 5, 3, top)
    data = rng.random((6, 5)) < 0.5
    exists = rng.random((6, top)) < 0.6
    with_penalty, without = (
        train(kernels, machine, data, exists if top else None, sparsity=s) for s in (sparsity, [NO_PENALTY] * 2)
    )
    expected = rbm.finite_differences(lambda moved: rbm.penalty(moved, data, exists, *sparsity), machine)
    assert_allclose(with_penalty.flat() - without.flat(), expected, atol=2e-5)


@pytest.mark.parametrize(
    "schedule", [(0.01, 0.8, 0.1), (0.02, 0, 0.5), (0.05, 0.9, 1)], ids=["lazy", "no momentum", "eager"]
)
@pytest.mark.parametrize(("top", "factors"), [(0, 5), (30, 5), (0, 100)], ids=["RBM", "Deep", "RBM of 100"])
def test_lazy_updates_match_eager_ones(kernels, rng, schedule, top, factors):
    """Huge biases make every sample certain. Some rows wait hundreds of steps between gradients."""
    huge = 10 * factors + 600 * (factors / 5) * schedule[0] / (1 - schedule[1])  # More than 600 steps can wear down.
    on = np.arange(40) < 2
    top_on = np.arange(top) % 2 == 0
    machine = Machine.random(rng, 40, factors, top, 0.3)._replace(
        visible_bias=np.where(on, huge, -huge), top_bias=np.where(top_on, 60.0, -60)
    )
    data = rng.random((1200, 40)) < np.geomspace(0.5, 0.001, 40)
    exists = rng.random((1200, top)) < np.geomspace(0.3, 0.001, top)
    found = train(kernels, machine, data, exists if top else None, schedule=schedule, batch=2)
    velocity = 0
    for batch in np.arange(1200).reshape(-1, 2):
        gradient = 0
        for user in batch:
            t = exists[user] * top_on * 1.0
            for x, sign in ((data[user] * 1.0, 0.5), (on * 1.0, -0.5)):
                gradient += sign * rbm.statistics(
                    x, expit(x @ machine.weights + t @ machine.top + machine.hidden_bias), t
                )
        machine, velocity = rbm.eager_step(machine, velocity, gradient, *schedule)
    assert_allclose(found.flat(), machine.flat(), atol=1e-4, rtol=1e-5)


def infer(kernels, machine, x, exists, rounds):
    inputs = padded_copy((x @ machine.weights + machine.hidden_bias)[None])
    top = padded_copy(machine.top)
    kernels.rbm_mean_field(
        as_csr(exists[None]), top, machine.top_bias.astype(np.float32), len(machine.hidden_bias), rounds, inputs, 1
    )
    return inputs[0, : len(machine.hidden_bias)].astype(float)


@pytest.mark.parametrize("seed", range(5))
def test_the_mean_field_bound_never_falls_and_stays_under_the_likelihood(kernels, seed):
    whole = Machine.random(np.random.default_rng(seed), 3, 3, 5, 2)
    x = np.array([1, 1, 0.0])
    exists = np.arange(5) % 2 == 0
    machine = rbm.only(whole, exists)
    bounds = []
    for rounds in range(1, 12):
        middle = infer(kernels, whole, x, exists, rounds)
        assert_allclose(middle, rbm.mean_field(machine, x, rounds)[0], atol=1e-5)
        bounds.append(rbm.lower_bound(machine, x, middle, expit(machine.top @ middle + machine.top_bias)))
    assert (np.diff(bounds) > -1e-6).all()
    assert bounds[0] < bounds[-1] <= rbm.log_likelihood(machine, x)


def test_units_that_do_not_exist_for_a_user_play_no_part_in_training(kernels, rng):
    machine = Machine.random(rng, 5, 3, 4)
    data = rng.random((50, 5)) < 0.5
    exists = rng.random((50, 4)) < [0.5, 0.5, 0.5, 0]
    other = machine._replace(top=np.vstack([machine.top[:3], [99, -99, 99]]))
    first, second = (
        train(kernels, start, data, exists, batch=5, sparsity=[(0.1, 1)] * 2) for start in (machine, other)
    )
    assert (rbm.only(first, [0, 1, 2]).flat() == rbm.only(second, [0, 1, 2]).flat()).all()
    assert second.top[3].tolist() == [99, -99, 99]
