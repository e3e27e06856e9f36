import numpy as np
import pytest
from scipy import stats

from bench.experiments import Shop, error_rates
from kithrec.experiments.sequences import Sums, difference, growth_needed, is_split_wrong


def sums_of(y, x=None):
    x = np.ones(len(y)) if x is None else x
    parts = len(y), np.count_nonzero(y), np.count_nonzero(y), y.sum(), y @ y, x.sum(), x @ x, x @ y
    return Sums(*map(np.float64, parts))


@pytest.mark.parametrize(
    "shop",
    [
        Shop(users=4000),
        Shop((0.9, 0.1), 8000, prices="Pareto"),
        Shop((1 / 3,) * 3, 4000),
        Shop((0.5, 0.5), 500, 365, 1),
    ],
)
def test_daily_looks_seldom_find_a_winner_among_equals(shop):
    rates = error_rates(shop, gain=0, runs=100)
    assert rates["has an interval"] == 1
    assert rates["better"] + rates["worse"] <= 0.05 < 0.15 < rates["a daily z-test misses"]
    assert rates["split flagged"] <= 0.01


def test_a_true_gain_is_covered_every_day_and_found():
    rates = error_rates(Shop(users=20_000), gain=1.0, runs=100)
    assert rates["interval misses"] <= 0.05
    assert rates["better"] > 0.8
    assert rates["worse"] == 0


def test_the_bound_is_where_the_normal_mixture_reaches_one_over_alpha():
    rng = np.random.default_rng(0)
    y = (rng.random(4000) < 0.1) * rng.exponential(size=4000)
    estimate, low, high = difference(sums_of(y), sums_of(y), comparisons=2)
    z = high / np.sqrt(2 * y.var(ddof=1) / len(y))
    information = 2 * np.count_nonzero(y) / 100
    assert (estimate, low) == (0, -high)
    assert stats.norm.pdf(z, scale=np.sqrt(1 + information)) / stats.norm.pdf(z) == pytest.approx(2 / 0.05)


def test_a_ratios_variance_is_that_of_a_bootstrap_over_users():
    rng = np.random.default_rng(0)
    lists = rng.geometric(0.1, 2000).astype(float)
    clicks = rng.binomial(lists.astype(int), rng.beta(0.3, 2, 2000)).astype(float)
    drawn = rng.integers(2000, size=(1000, 2000))
    resampled = clicks[drawn].sum(axis=1) / lists[drawn].sum(axis=1)
    assert sums_of(clicks, lists).variance() / 2000 == pytest.approx(resampled.var(), rel=0.12)


@pytest.mark.parametrize(
    ("control", "variant"),
    [([], []), ([1], []), ([1], [2]), ([0] * 99, [0] * 99), ([0.1] * 99, [0.1] * 99), ([5] * 9 + [0] * 99, [0] * 99)],
)
def test_too_little_gives_no_interval(control, variant):
    assert np.isnan(difference(*(sums_of(np.array(y, float)) for y in (control, variant)), 1)[1:]).all()


def test_a_variant_that_sells_nothing_is_worse():
    assert difference(sums_of(np.arange(1000.0) % 5 // 4), sums_of(np.zeros(1000)), 1).high < 0


def test_with_the_growth_that_was_forecast_a_gain_of_five_percent_is_found_four_times_in_five():
    y = np.arange(1000.0) % 10 // 9
    users = round(1000 * growth_needed(sums_of(y), sums_of(y), 1))
    buyers = np.random.default_rng(0).binomial(users, [[0.0975], [0.1025]], (2, 2000)).astype(float)
    control, variant = (Sums.per_user(np.full(2000, float(users)), *[count] * 4) for count in buyers)
    assert (difference(control, variant, 1).low > 0).mean() == pytest.approx(0.8, abs=0.03)


def test_the_split_is_judged_by_its_bayes_factor():
    shares = np.array([0.7, 0.2, 0.1])
    counts = np.random.default_rng(0).multinomial(900, [0.64, 0.25, 0.11], 200)
    factors = stats.dirichlet_multinomial.pmf(counts, 100 * shares, 900) / stats.multinomial.pmf(counts, 900, shares)
    assert 0.1 < (factors > 1000).mean() < 0.9
    assert (is_split_wrong(counts, shares) == (factors > 1000)).all()
    assert is_split_wrong(np.array([[0, 0], [9, 0], [9, 1]]), [1.0, 0.0]).tolist() == [False, False, True]
