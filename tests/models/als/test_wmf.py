import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import kithrec as kr
from kithrec._native import kernels
from kithrec.data.sparse import SparseRows
from kithrec.models.als import solver
from kithrec.models.internals import state_of
from tests.reference import als
from tests.support import as_csr, interrupted_after, refused


@pytest.fixture(scope="module")
def values(small):
    """Counts, a tenth of them dislikes."""
    dense = small.matrix.toarray()[:60]
    return dense * np.random.default_rng(0).choice([1, -1], dense.shape, p=[0.9, 0.1])


def problem(values, weighting, alpha, regularization, exponent):
    targets, confidence = als.targets_and_confidence(values, als.weights(values, weighting), alpha)
    totals = confidence.sum(axis=1), confidence.sum(axis=0)
    return targets, confidence, *(regularization * (total / total.mean()) ** exponent for total in totals)


@pytest.mark.parametrize("weighting", ["binary", "linear", "log", "bm25", "tfidf"])
@pytest.mark.parametrize("exponent", [0, 0.7])
def test_users_solve_the_stated_objective_with_dislikes(values, weighting, exponent):
    settings = {"alpha": 4, "regularization": 3, "regularization_exponent": exponent, "weighting": weighting}
    model = kr.WMF(factors=10, epochs=2, random_state=0, **settings).fit(sp.csr_array(values))
    targets, confidence, ridge, _ = problem(values, weighting, 4, 3, exponent)
    expected = als.solve(targets, confidence, model.item_embeddings_, ridge)
    assert_allclose(model.user_embeddings_, expected, atol=1e-4)
    assert_allclose(model.transform(sp.csr_array(values[:3])), expected[:3], atol=1e-4)


@pytest.mark.parametrize("exponent", [0, 1])
def test_the_loss_falls_to_that_of_exact_alternation(values, exponent):
    targets, confidence, *ridges = problem(values, "log", 4, 8, exponent)
    losses = []
    model = kr.WMF(
        factors=4,
        alpha=4,
        regularization=8,
        regularization_exponent=exponent,
        weighting="log",
        epochs=40,
        random_state=0,
    )
    model.fit(
        sp.csr_array(values),
        callback=lambda it, _: losses.append(
            als.loss(targets, confidence, it.user_embeddings_, it.item_embeddings_, *ridges)
        ),
    )
    assert (np.diff(losses) < 1e-6 * losses[0]).all()
    assert losses[-1] <= 1.001 * als.loss(targets, confidence, *als.fit(targets, confidence, 4, *ridges, 100), *ridges)
    assert_allclose(
        model.item_embeddings_, als.solve(targets.T, confidence.T, model.user_embeddings_, ridges[1]), atol=2e-3
    )


def test_new_rows_are_solved_against_a_fits_items_with_no_copy_of_them(values):
    model = kr.WMF(factors=16, alpha=4, regularization=1, random_state=0).fit(sp.csr_array(values))
    items = state_of(model).weights.item_vectors
    turn = np.linalg.qr(np.random.default_rng(0).normal(size=(16, 16)))[0].astype(np.float32)
    rows = state_of(model).weights.user_problem(SparseRows(*as_csr(values)))
    direct = solver.RowEncoder.of(items, 1)
    turned = solver.RowEncoder.of(items @ turn, 1)
    assert direct.items.vectors is items
    assert_allclose(direct.encode(rows, 1) @ turn, turned.encode(rows, 1), atol=1e-4)


def test_mf_is_the_shrunken_svd_of_the_likes(values):
    model = kr.MF(factors=4, regularization=1.5, epochs=100, random_state=0).fit(sp.csr_array(values))
    left, singular, right = np.linalg.svd(values > 0)
    assert_allclose(
        model.user_embeddings_ @ model.item_embeddings_.T, left[:, :4] * (singular[:4] - 1.5) @ right[:4], atol=1e-3
    )


def test_the_default_weighting_gives_a_single_event_weight_one(values):
    ones = sp.csr_array(values > 0)
    default, binary = (kr.WMF(weighting=weighting, random_state=0).fit(ones) for weighting in (None, "binary"))
    assert_array_equal(default.item_embeddings_, binary.item_embeddings_)


def test_too_much_ridge_is_noticed(small):
    with pytest.warns(kr.KithrecWarning, match="regularization=1e\\+06 shrinks every factor to zero"):
        model = kr.WMF(regularization=1e6).fit(small)
    assert np.isfinite(model.recommend()["score"]).all()


def test_divergence_names_the_epoch_and_the_remedy(small):
    model = kr.WMF(weighting="linear", alpha=1e9)
    with refused('diverged in epoch 1.*weighting="log"'):
        model.fit(small.matrix * 1e30)
    assert not hasattr(model, "params_")
    with refused("too large for this model"):
        model.set_params(alpha=100).fit(small).recommend_for({"jazz-001": 3e38})


def test_the_limit_on_factors(small):
    with refused("factors must be a whole number from 1 to 2,048, not 100000"):
        kr.WMF(factors=100_000).fit(small)


def test_friends_are_not_ignored_in_silence(small):
    with pytest.warns(kr.KithrecWarning, match="WMF does not use friends"):
        kr.WMF().fit(small).recommend_for(friends=["jazz-fan-001"])


@pytest.mark.parametrize("threads", [1, 2])
def test_ctrl_c_stops_inside_a_half_epoch(threads):
    rng = np.random.default_rng(0)
    rows = as_csr(rng.uniform(2, 1e4, (20_000, 200)))
    fixed = rng.normal(size=(200, 512)).astype(np.float32)
    solution = np.zeros((20_000, 512), np.float32)
    with interrupted_after(0.2):
        kernels.solve_rows(
            rows, fixed, np.ones(512, np.float32), np.ones(20_000, np.float32), solution, 100, 0, 1, threads
        )
    assert (solution[0].any(), solution[-1].any()) == (True, False)


@pytest.mark.real_data
@pytest.mark.parametrize(("values", "least"), [(False, 0.275), (True, 0.26)])
def test_the_defaults_on_lastfm(values, least):
    data = kr.datasets.lastfm(values=values)
    recalls = []
    for seed in range(5):
        train, test = kr.split.per_user(data, random_state=seed)
        recalls.append(kr.evaluate(kr.WMF(random_state=seed).fit(train), test)["recall@20"])
    assert np.mean(recalls) >= least


def test_very_unequal_histories_get_bm25_unless_the_scale_is_given(small):
    heavy = sp.vstack([sp.eye_array(90), np.ones((2, 90))], format="csr")
    cases = [(small, {}), (heavy, {}), (heavy, {"alpha": 3}), (heavy, {"regularization": 0.5})]
    assert [kr.WMF(**given).fit(data).params_["weighting"] for data, given in cases] == ["log", "bm25", "log", "log"]
