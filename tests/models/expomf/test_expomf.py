import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import kithrec as kr
from tests.reference import expomf
from tests.support import new_trainer, refused

SETTINGS = {"factors": 5, "mean_exposure": 0.3, "regularization": 2.0, "random_state": 0}


@pytest.mark.parametrize("precision", [1.0, 6.0])
@pytest.mark.parametrize("prior", ["constant", "frequency", "learned"])
def test_it_climbs_to_where_a_dense_em_does(small, prior, precision):
    model = kr.ExpoMF(prior=prior, precision=precision, prior_strength=0.5, epochs=1, threads=1, **SETTINGS).fit(small)
    trainer = new_trainer(model, small)
    likes = small.matrix.toarray() > 0
    beta = (1 + 0.5 * len(likes) * 0.3, 1 + 0.5 * len(likes) * 0.7) if prior == "learned" else None

    def height(state):
        return expomf.log_posterior(likes, *state[:3], precision, 2.0, beta or (1, 1))

    dense = [part.astype(float) for part in trainer._state[:3]]
    own_path = [height(dense)]
    dense_path = [height(dense)]
    for _ in range(80):
        trainer.run_epoch()
        dense = expomf.epoch(likes, *dense, precision, 2.0, beta)
        own_path.append(height(trainer._state))
        dense_path.append(height(dense))
    assert np.diff(dense_path).min() > -1e-8
    assert np.diff(own_path).min() > -2e-3  # float32 rounding, in a sum of thousands.
    gains = np.subtract(own_path, own_path[0]) / np.maximum(np.subtract(dense_path, dense_path[0]), 1e-9)
    assert gains[10] > 0.99
    assert gains[-1] > 0.999
    for _ in range(400):
        trainer.run_epoch()
    users, items, exposure = (part.astype(float) for part in trainer._state[:3])
    moved = expomf.epoch(likes, users, items, exposure, precision, 2.0, beta)
    assert_allclose(moved[0] @ moved[1].T, users @ items.T, atol=0.01)
    assert_allclose(moved[2], exposure, atol=1e-3)


def test_folding_in_nears_the_em_solution(small):
    model = kr.ExpoMF(**SETTINGS).fit(small)
    likes = small.matrix.toarray() > 0
    users = np.zeros_like(model.user_embeddings_)
    items = model.item_embeddings_.astype(float)
    for _ in range(30):
        users = expomf.m_step(likes, expomf.posterior(likes, users @ items.T, 0.3, 1), items, 1, 2.0)
    assert_allclose(model.user_embeddings_, users, atol=0.01)


@pytest.mark.parametrize("ranking", ["preference", "click"])
def test_exposure_follows_bayes_rule_and_the_prior_follows_frequency(small, ranking):
    model = kr.ExpoMF(prior="frequency", precision=3, ranking=ranking, **SETTINGS | {"mean_exposure": 0.05}).fit(small)
    likes = small.matrix.toarray() > 0
    user = small.user_ids[7]
    table = model.exposure(user)
    assert (table["item"].tolist(), table["seen"].tolist()) == (small.item_ids.tolist(), likes[7].tolist())
    assert_allclose(table["prior"], (0.05 * likes.sum(axis=0) / likes.sum(axis=0).mean()).clip(1e-6), rtol=1e-5)
    weight = table["prior"] if ranking == "click" else 1
    expected = expomf.posterior(likes[7], model.score(user, small.item_ids) / weight, table["prior"], 3)
    assert_allclose(table["posterior"], expected, rtol=1e-4)
    with refused("does not know the user", KeyError):
        model.exposure("stranger")


@pytest.mark.parametrize("prior", ["frequency", "learned"])
@pytest.mark.parametrize("step", ["fit", "update", "refit"])
def test_the_expected_click_is_the_prior_times_the_preference(small, prior, step):
    user = small.user_ids[7]
    today = {"user": [*small.user_ids[:3], "new"], "item": ["fresh"] * 3 + [small.item_ids[0]]}
    models = [kr.ExpoMF(prior=prior, ranking=ranking, **SETTINGS).fit(small) for ranking in ("preference", "click")]
    plain, click = models if step == "fit" else (model.update(today, refit=step == "refit") for model in models)
    exposure = plain.exposure(user)["prior"].to_numpy()
    items = plain.item_ids_
    assert_allclose(click.score(user, items), exposure * plain.score(user, items), atol=1e-4)
    assert_allclose(click.transform([items[:5]]), plain.transform([items[:5]]), atol=1e-4)
    shares = [model.explain(user, items[3]).query("kind == 'item'")["share"] for model in (plain, click)]
    assert_allclose(shares[1], exposure[3] * shares[0], atol=1e-4)


def test_the_default_ranking_follows_the_prior(small):
    chosen = [
        kr.ExpoMF(prior=prior, epochs=1).fit(small).params_["ranking"] for prior in (None, "frequency", "learned")
    ]
    assert chosen == ["preference", "click", "preference"]


def test_it_sees_likes_alone_as_ones(small):
    values = small.matrix
    values.data[::7] *= -1
    assert kr.ExpoMF(**SETTINGS).fit(values).fit_id_ == kr.ExpoMF(**SETTINGS).fit(values > 0).fit_id_


@pytest.mark.filterwarnings("error")  # Or the fit would go on.
def test_a_run_of_hours_says_so_first():
    with pytest.raises(kr.KithrecWarning, match=r"500,000 × 500,000 pairs.*about 15\.8 hours"):
        kr.ExpoMF(factors=4, epochs=81, sample_size=500_000, threads=1).fit(sp.eye_array(500_000))
