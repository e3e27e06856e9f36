import pickle
from unittest.mock import patch

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kithrec as kr
from kithrec._native import kernels
from kithrec.data.sparse import SparseRows
from kithrec.models.als.solver import TRAINING, rotated
from kithrec.models.expomf.em import ItemSolver, Prior, UserSolver
from kithrec.models.expomf.sample import Sampling
from tests.reference import expomf
from tests.support import as_csr, new_trainer

SETTINGS = {"factors": 6, "precision": 10.0, "sample_size": 128, "random_state": 0}


@pytest.fixture(scope="module")
def data():
    return kr.datasets.synthetic(users=500, items=700, events=15_000, tastes=6, random_state=0)


def long_tailed(rng, count):
    return (rng.normal(0, 0.2, (count, 5)) * rng.lognormal(0, 0.7, (count, 1))).astype(np.float32)


def weights_of_all(sample):
    weights = np.zeros(len(sample.kept))
    weights[sample.kept] = sample.weights
    return weights


@pytest.mark.parametrize("size", [40, 299, 300])
@pytest.mark.parametrize("for_items", [False, True])
def test_the_sampled_step_is_the_dense_one_with_weights(size, for_items):
    rng = np.random.default_rng(0)
    likes = rng.random((30, 300)) < 0.1
    exposure = np.full(30, 0.2) if for_items else rng.uniform(0.01, 0.9, 300)
    prior = Prior.of(exposure, 10)
    solver = (ItemSolver if for_items else UserSolver).of(long_tailed(rng, 300), prior, 1, Sampling(size, 0), 1)
    columns = solver[0].vectors
    rows = np.zeros((30, columns.shape[1]), np.float32)
    rows[:, :5] = long_tailed(rng, 30)
    row_odds = prior.odds if for_items else np.ones(30, np.float32)
    pull, _ = solver.sample.e_step(SparseRows(*as_csr(likes)), rows, row_odds, 10, 1)
    weights = weights_of_all(solver.sample)
    expected = expomf.sampled_pull(likes, rows[:, :5], columns[:, :5], 0.2 if for_items else exposure, 10, weights)
    assert np.count_nonzero(weights) == size
    assert_allclose(pull[:, :5], expected, rtol=1e-3, atol=1e-4)


def test_an_items_expected_exposures_are_right_on_average():
    rng = np.random.default_rng(0)
    likes = rng.random((10, 300)) < 0.1
    users, items = (long_tailed(rng, count) for count in (300, 10))
    exposure = rng.uniform(0.01, 0.9, 10)
    draws = []
    for seed in range(400):
        solver = ItemSolver.of(users, Prior.of(exposure, 10), 1, Sampling(40, seed), 1)
        draws.append(solver.step(SparseRows(*as_csr(likes)), rotated(items, solver.rotation, 1), TRAINING, 1))
    expected = expomf.posterior(likes, items @ users.T, exposure[:, None], 10).sum(axis=1)
    assert (np.abs(np.mean(draws, axis=0) - expected) <= 4 * np.std(draws, axis=0) / np.sqrt(len(draws))).all()
    assert_allclose(np.mean(draws, axis=0), expected, rtol=0.01)


def test_a_columns_weight_is_one_on_average():
    rng = np.random.default_rng(0)
    items = long_tailed(rng, 60)
    prior = Prior.of(rng.uniform(0.1, 0.9, 60), 1)
    draws = [weights_of_all(UserSolver.of(items, prior, 1, Sampling(40, seed), 1).sample) for seed in range(2000)]
    errors = np.std(draws, axis=0) / np.sqrt(len(draws))
    assert (np.abs(np.mean(draws, axis=0) - 1) <= 4 * errors).all()


@pytest.mark.parametrize("nonzero", [0, 3])
@pytest.mark.parametrize("scale", [1, 1e-21])
def test_vectors_of_zeros_are_left_out(nonzero, scale):
    items = long_tailed(np.random.default_rng(0), 100) * np.float32(scale)
    items[nonzero:] = 0
    sample = UserSolver.of(items, Prior.of(np.full(100, 0.3), 1), 1, Sampling(40, 0), 1).sample
    assert weights_of_all(sample).tolist() == [1] * nonzero + [0] * (100 - nonzero)
    assert_allclose(sample.calibration, np.eye(5), atol=0.01)


@pytest.mark.parametrize("prior", ["constant", "frequency", "learned"])
def test_a_sampled_fit_gains_what_a_dense_em_does(data, prior):
    model = kr.ExpoMF(prior=prior, epochs=1, threads=1, **SETTINGS).fit(data)
    trainer = new_trainer(model, data)
    likes = data.matrix.toarray() > 0
    mean = model.params_["mean_exposure"]
    ridge = model.params_["regularization"]
    beta = (1 + len(likes) * mean, 1 + len(likes) * (1 - mean)) if prior == "learned" else None
    start = dense = [part.astype(float) for part in trainer._state[:3]]
    for _ in range(15):
        trainer.run_epoch()
        dense = expomf.epoch(likes, *dense, 10, ridge, beta)
    first, exact, own = (
        expomf.log_posterior(likes, *state[:3], 10, ridge, beta or (1, 1)) for state in (start, dense, trainer._state)
    )
    assert (own - first) / (exact - first) > 0.995


def test_a_weak_ridge_and_the_least_sample_do_not_diverge(data):
    settings = SETTINGS | {"precision": 100, "regularization": 0.01, "mean_exposure": 0.1, "epochs": 60}
    fits = [kr.ExpoMF(**settings | {"sample_size": size}).fit(data) for size in (1, 700)]
    sampled, whole = (np.linalg.norm(model.user_embeddings_ @ model.item_embeddings_.T) for model in fits)
    assert sampled < 2 * whole


def test_the_pairs_visited_follow_users_plus_items(data):
    with patch.object(kernels, "exposure_step", wraps=kernels.exposure_step) as step:
        kr.ExpoMF(epochs=2, **SETTINGS).fit(data).update({"user": [500], "item": [data.item_ids[0]]})
    assert {call.args[0].n_columns for call in step.call_args_list} == {128}


@pytest.mark.parametrize("prior", ["frequency", "learned"])
def test_a_history_gives_one_vector_by_every_route(data, prior):
    model, other = (kr.ExpoMF(prior=prior, threads=threads, **SETTINGS).fit(data) for threads in (1, 3))
    assert_array_equal(model.user_embeddings_, other.user_embeddings_)
    history = data.item_ids[data.matrix[[7]].indices]
    for each in model, pickle.loads(pickle.dumps(model)):
        assert_allclose(each.transform([history])[0], model.user_embeddings_[7], atol=1e-5)
    updated = model.update({"user": [500] * len(history), "item": history})
    assert_allclose(updated.transform([history])[0], updated.user_embeddings_[-1], atol=1e-5)
    for item in data.item_ids[:5]:
        shares = updated.explain(500, item, n=len(history)).query("kind == 'item'")["share"]
        assert_allclose(shares.sum(), updated.score(500, [item])[0], atol=1e-5)


def test_a_restored_fit_draws_the_same_samples(data):
    model = kr.ExpoMF(prior="learned", epochs=1, threads=1, **SETTINGS).fit(data)
    first, second = (new_trainer(model, data) for _ in range(2))
    first.run_epoch()
    second.restore(first.checkpoint_arrays())
    for trainer in first, second:
        trainer.run_epoch()
    assert_array_equal(first._state.items, second._state.items)
