from dataclasses import replace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import expit, logsumexp, softmax

import kithrec as kr
from kithrec._util import extras
from kithrec.data.interactions import as_dataset
from kithrec.models.internals import state_of
from kithrec.models.nvdm.likelihood import Decoder
from tests.support import arrays_of, new_trainer, refused, run_python

LIKELIHOODS = ["multinomial", "bernoulli", "gaussian"]


@pytest.fixture(scope="module")
def counts(small):
    return kr.Corpus.from_matrix(small.matrix.minimum(4))


def fitted(data, **settings):
    return kr.NVDM(**{"factors": 3, "epochs": 10, "dropout": 0, "threads": 1, "random_state": 0} | settings).fit(data)


def log_likelihood(model, x, z):
    """log p(x | z) for one row and many z, by SciPy."""
    scores = z @ model.item_embeddings_.T.astype(float) + model.item_bias_
    if model.params_["likelihood"] == "multinomial":
        return np.log(softmax(scores, axis=1)) @ x
    if model.params_["likelihood"] == "bernoulli":
        return stats.bernoulli.logpmf(x > 0, expit(scores)).sum(axis=1)
    return stats.norm.logpdf(np.log2(1 + x), scores, np.sqrt(noise_variance(model))).sum(axis=1)


def noise_variance(model):
    return float(np.exp(arrays_of(model)["log_noise_variance"][0]))


def test_annealed_importance_sampling_finds_the_linear_gaussian_likelihood(counts):
    model = fitted(counts, likelihood="gaussian", epochs=4, learning_rate=0.02)
    rows = counts.matrix[:8]
    weights = model.item_embeddings_.astype(float)
    covariance = weights @ weights.T + noise_variance(model) * np.eye(len(weights))
    exact = stats.multivariate_normal(model.item_bias_, covariance).logpdf(np.log2(1 + rows.toarray()))
    gap = exact - model.elbo(rows, samples=2000)
    assert gap.min() > 0
    assert gap.mean() > 0.5  # So the ELBO would not pass the next check.
    assert_allclose(model.log_likelihood(rows, steps=200, chains=32), exact, atol=0.1)


@pytest.mark.parametrize("likelihood", LIKELIHOODS)
def test_estimates_against_quadrature(counts, likelihood):
    model = fitted(counts, likelihood=likelihood, factors=1, hidden_layers=1, hidden_size=8)
    rows = counts.matrix[:4]
    z, step = np.linspace(-8, 8, 4001, retstep=True)
    joint = np.array([log_likelihood(model, x, z[:, None]) for x in rows.toarray()]) + stats.norm.logpdf(z)
    assert_allclose(model.log_likelihood(rows, chains=64), logsumexp(joint, axis=1) + np.log(step), atol=0.15)
    mean, log_variance = state_of(model).weights.posterior(as_dataset(counts).rows, 1)
    q = stats.norm(mean[:4], np.exp(log_variance[:4] / 2))
    assert_allclose(model.elbo(rows, samples=10_000), (q.pdf(z) * (joint - q.logpdf(z))).sum(axis=1) * step, atol=0.15)


@pytest.mark.parametrize("likelihood", LIKELIHOODS)
def test_the_samplers_gradient_against_finite_differences(likelihood):
    rng = np.random.default_rng(0)
    decoder = Decoder(likelihood, *(rng.normal(size=size).astype("f4") for size in ((9, 2), 9)), 0.7)
    z = rng.normal(size=(3, 4, 2))
    x = (rng.random((4, 9)) < 0.4).astype("f4")
    moved = [[decoder.log_likelihood(z + sign * step, x)[0] for step in 0.01 * np.eye(2)] for sign in (1, -1)]
    assert_allclose(decoder.log_likelihood(z, x)[1], np.moveaxis(np.subtract(*moved) / 0.02, 0, 2), atol=0.01)


@pytest.mark.parametrize("likelihood", LIKELIHOODS)
@pytest.mark.parametrize("layers", [0, 2])
def test_pytorch_follows_the_slope_of_the_bound_that_the_arrays_report(counts, likelihood, layers):
    model = fitted(counts, likelihood=likelihood, hidden_layers=layers, hidden_size=10, epochs=1)
    trainer = new_trainer(model, counts)
    state = state_of(model)
    trainer.run_epoch()
    trainer._optimiser.zero_grad()
    trainer._differentiate(np.tile(np.arange(counts.shape[0]), 200), 1.0, np.random.default_rng(0))

    def loss(name, step):
        weights = trainer.weights(False)
        moved = weights.arrays() | {name: weights.arrays()[name] + step}
        model._fitted = replace(state, weights=weights.from_arrays(weights.params, moved))
        return -model.elbo(counts, samples=50).sum()

    slopes = {name: array.grad.numpy() / 200 for name, array in trainer._tensors.items() if array.grad is not None}
    assert len(slopes) == 4 + 2 * layers + (likelihood == "gaussian")
    for name, slope in slopes.items():
        step = 0.01 * slope / np.linalg.norm(slope)
        assert (loss(name, step) - loss(name, -step)) / 0.02 == pytest.approx(np.linalg.norm(slope), rel=0.1), name


def test_beta_and_its_annealing_hold_the_posterior_to_the_prior(counts):
    def spread(**settings):
        return np.square(fitted(counts, learning_rate=0.03, **settings).user_embeddings_).mean()

    assert spread(beta=1, anneal_epochs=0) < spread(beta=1, anneal_epochs=50) < spread(beta=0)


def test_perplexity(counts):
    model = fitted(counts)
    assert model.perplexity(counts) == pytest.approx(np.exp(-np.mean(model.elbo(counts) / counts.matrix.sum(axis=1))))
    assert model.perplexity(counts) < 0.8 * counts.shape[1]  # Uniform guessing has the vocabulary's size.
    with refused('needs likelihood="multinomial"'):
        fitted(counts, likelihood="gaussian", epochs=1).perplexity(counts)
    with refused("no perplexity"):
        model.perplexity([[]])


def test_only_a_corpus_is_read_as_counts(counts):
    plain = counts.matrix
    ones = counts.matrix > 0
    assert fitted(plain, epochs=1).fit_id_ == fitted(ones, epochs=1).fit_id_
    twice = [fitted(kr.Corpus.from_matrix(matrix), epochs=1, weighting="binary").fit_id_ for matrix in (plain, ones)]
    assert twice[0] != twice[1]


def test_early_stopping_on_the_bound_of_held_out_documents(counts):
    train, held_out = (kr.Corpus.from_matrix(part) for part in (counts.matrix[:40], counts.matrix[40:]))
    model = kr.NVDM(factors=20, epochs=300, anneal_epochs=0, learning_rate=0.03, dropout=0, random_state=0)
    scores = model.fit(train, validation=held_out, metric="elbo").validation_scores_
    assert model.params_["epochs"] == np.argmax(scores) + 1 == len(scores) - 5
    assert model.elbo(held_out).mean() == pytest.approx(max(scores))
    with refused("needs held-out documents or users"):
        model.fit(*(parts := kr.split.per_user(counts))[:1], validation=parts[1], metric="elbo")


def test_fitting_leaves_pytorch_as_it_was(counts):
    threads = torch.get_num_threads()
    state = torch.get_rng_state()
    with torch.no_grad():
        fitted(counts, epochs=1, threads=threads + 1, device=torch.device("cpu"))
    assert torch.get_num_threads() == threads
    assert_array_equal(torch.get_rng_state(), state)


def test_clear_errors(counts, monkeypatch):
    with refused('cannot use the device "cuda:99"'):
        fitted(counts, device="cuda:99")
    with refused("diverged in epoch .*smaller learning_rate"):
        fitted(counts, learning_rate=100, weight_decay=100)
    monkeypatch.setattr(extras, "find_spec", lambda _: None)
    with refused(r"pip install 'kithrec\[neural\]'", ImportError):
        fitted(counts)


def test_a_fitted_model_works_without_pytorch(counts, tmp_path):
    (model := fitted(counts, hidden_layers=1)).save(tmp_path / "model.kith")
    code = """
        import sys
        sys.modules["torch"] = None
        import kithrec as kr
        model = kr.load(sys.argv[1])
        print(model.recommend_for([1, 2])["item"].tolist(), model.log_likelihood([[1, 2]], steps=3))
    """
    expected = f"{model.recommend_for([1, 2])['item'].tolist()} {model.log_likelihood([[1, 2]], steps=3)}"
    assert run_python(code, tmp_path / "model.kith") == expected
