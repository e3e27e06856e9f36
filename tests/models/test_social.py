import copy
from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

import kithrec as kr
from kithrec.models import _rbm_training
from tests.reference import rbm
from tests.support import interactions, interrupted_after, refused

RBMS = [kr.RBM, kr.SocialRBMWing, kr.SocialRBMDeep]
SOCIAL = [kr.SocialWMF, kr.SocialRBMWing, kr.SocialRBMDeep]


@pytest.fixture(scope="module")
def planted():
    return kr.datasets.synthetic(users=600, items=400, events=15_000, tastes=6, friends=10, random_state=0)


def recall(model, test):
    return kr.evaluate(model, test, metrics="recall@20")["recall@20"]


def quick(kind, **settings):
    settings = {"factors": 5, "epochs": 3, "pretraining_epochs": 2, "initial_scale": 0.5, "random_state": 0} | settings
    return kind(**{name: value for name, value in settings.items() if name in kind().get_params()})


@pytest.mark.parametrize("kind", RBMS)
def test_the_papers_preset(kind):
    params = kind.paper(epochs=7).get_params()
    expected = {
        "factors": 100,
        "batch_size": 100,
        "learning_rate": 0.003,
        "momentum": 0.8,
        "weight_decay": 0.001,
        "gibbs_steps": 1,
    }
    assert params.items() >= (expected | {"epochs": 7}).items()
    assert (kind.paper().epochs, params.get("pretraining_epochs", 500), params.get("mean_field_steps", 15)) == (
        1000,
        500,
        15,
    )
    with refused('no parameter "rate"'):
        kind.paper(rate=1)


def test_visible_biases_start_at_each_items_log_odds(small):
    model = kr.RBM(learning_rate=1e-12, epochs=1).fit(small)
    assert_allclose(expit(model.item_bias_), ((small.matrix > 0).sum(axis=0) + 0.1) / 120.2, rtol=1e-5)


def test_wings_vectors_follow_equation_12(small):
    model = quick(kr.SocialRBMWing).fit(small)
    extra, friends = model._state.learned.extra, small.friends.toarray()
    from_items = (small.matrix > 0) @ model.item_embeddings_ + extra["hidden_bias"]
    assert_allclose(
        model.user_embeddings_, expit(from_items + (friends + np.eye(120)) @ extra["social_weights"]), atol=1e-5
    )

    # A newcomer with the first user's items and friends has no unit of their own.
    frame = small.to_frame().query("user == 'jazz-fan-001'").assign(user="new")
    newcomer = kr.Interactions.from_frame(
        frame, friends={"a": ["new"] * int(friends[0].sum()), "b": small.user_ids[friends[0] > 0]}
    )
    found = model.transform(newcomer)[newcomer.user_ids == "new"][0]
    assert_allclose(found, expit(from_items[0] + friends[0] @ extra["social_weights"]), atol=1e-5)


@pytest.mark.parametrize("group_size", [1, 3])
def test_deeps_vectors_are_the_mean_field_over_a_users_own_circle(small, group_size):
    model = quick(kr.SocialRBMDeep, group_size=group_size, mean_field_steps=4).fit(small)
    learned = model._state.learned
    machine = rbm.Machine(
        learned.item_vectors,
        learned.item_bias,
        *(learned.extra[name] for name in ("hidden_bias", "social_weights", "social_bias")),
    )
    exists = np.repeat(small.friends.toarray() + np.eye(120), group_size, axis=1) > 0
    expected = [
        rbm.mean_field(rbm.only(machine, own), x, 4)[0]
        for x, own in zip(small.matrix.toarray() > 0, exists, strict=True)
    ]
    assert_allclose(model.user_embeddings_, expected, atol=1e-5)

    scrambled = np.where(exists[0][:, None], machine.top, np.float32(7))
    twin = copy.copy(model)
    twin._fitted = replace(model._state, learned=learned._replace(extra=learned.extra | {"social_weights": scrambled}))
    assert_array_equal(twin.transform(small)[0], model.user_embeddings_[0])
    assert not np.allclose(twin.transform(small)[1:], model.user_embeddings_[1:])


@pytest.mark.parametrize("kind", RBMS)
def test_the_penalty_pulls_activity_to_its_target(kind, small):
    means = [
        kind(factors=10, epochs=60, sparsity_target=target, sparsity_penalty=5, random_state=0)
        .fit(small)
        .user_embeddings_.mean()
        for target in (0.1, 0.7)
    ]
    assert_allclose(means, [0.1, 0.7], atol=0.05)


@pytest.mark.parametrize("kind", RBMS)
def test_a_wide_layer_gives_the_same_bits_on_any_team(kind):
    data = kr.datasets.synthetic(users=300, items=20_000, events=20_000, friends=6, random_state=0)
    assert (
        len({quick(kind, threads=threads, initial_scale=1.5, gibbs_steps=2).fit(data).fit_id_ for threads in (1, 2, 5)})
        == 1
    )


@pytest.mark.parametrize("kind", RBMS)
def test_divergence_names_the_epoch_and_the_remedy(kind, small):
    with refused(r"diverged in epoch \d+.*smaller learning_rate"):
        quick(kind, epochs=50, learning_rate=50, weight_decay=50).fit(small)


def test_ctrl_c_inside_a_long_epoch_goes_back_to_the_one_before(small, monkeypatch):
    monkeypatch.setattr(_rbm_training, "_SHORT_EPOCH", 0)
    settings = {"factors": 8, "batch_size": 1, "gibbs_steps": 1000, "threads": 1, "random_state": 0}
    model, delay = kr.RBM(epochs=10**6, **settings), 0.3
    while not hasattr(model, "params_"):
        delay *= 2
        assert delay < 60
        with interrupted_after(delay):
            model.fit(small)
    assert kr.RBM(epochs=model.params_["epochs"], **settings).fit(small).fit_id_ == model.fit_id_


@pytest.mark.parametrize("kind", SOCIAL)
def test_newcomers_get_their_friends_taste(kind, planted):
    train, test = kr.split.cold_users(planted, random_state=0)
    model = kind(random_state=0).fit(train)
    assert recall(model, test) > 1.2 * recall(kr.Popularity().fit(train), test)
    for taste in (0, 1):
        assert (model.recommend_for(friends=range(taste, 90, 6), n=10)["item"] % 6 == taste).sum() >= 5
    with pytest.warns(kr.KithrecWarning, match="Ignored 1 friend"):
        model.recommend_for([3], friends=[1, 9999])


@pytest.mark.parametrize("kind", SOCIAL)
def test_how_a_graph_is_written_does_not_matter(kind):
    rows = [(user, item) for user in range(6) for item in (user, user + 1)]
    tidy = {"a": [0, 1, 9], "b": [1, 2, 0]}
    untidy = {"a": [1, 0, 0, 2, 3, 0], "b": [0, 1, 1, 1, 3, 9]}
    first, second = (quick(kind).fit(interactions(*rows, friends=friends)) for friends in (tidy, untidy))
    assert first.fit_id_ == second.fit_id_
    assert first.user_embeddings_.any(axis=1).all()  # User 9 has only a friend, and user 5 only items.
    assert quick(kind).fit(interactions(*rows, friends=tidy, directed=True)).fit_id_ != first.fit_id_
    with refused(f"{kind.__name__} needs a friendship graph"):
        quick(kind).fit(interactions(*rows))


@pytest.mark.parametrize("kind", SOCIAL)
def test_a_user_with_100_000_friends(kind):
    n = 100_001
    likes = sp.coo_array((np.ones(2000), (np.arange(2000) // 2, np.arange(2000) % 50)), shape=(n, 50))
    star = sp.coo_array((np.ones(n - 1), (np.zeros(n - 1, int), np.arange(1, n))), shape=(n, n))
    model = quick(kind, epochs=2).fit(kr.Interactions.from_matrix(likes, friends=star))
    assert np.isfinite(model.recommend([0, n - 1])["score"]).sum() == 20


def test_social_wmf_adds_a_fading_mean_of_friends_to_wmf(small):
    train = kr.split.cold_users(small, keep=0, random_state=0)[0]
    plain = kr.WMF(random_state=0).fit(train)
    social = kr.SocialWMF(friend_strength=0.7, friend_fade=9, random_state=0).fit(train)
    own, friends = plain.user_embeddings_.astype(float), train.friends.toarray()
    weights = own.any(axis=1) / np.sqrt(np.maximum(friends.sum(axis=0), 1))
    counted = friends * weights + 0.5 * weights / np.count_nonzero(weights)
    lean = 0.7 / (1 + ((train.matrix > 0).sum(axis=1) / 9) ** 2) * (friends @ weights > 0)
    assert_array_equal(social.item_embeddings_, plain.item_embeddings_)
    assert_allclose(social.user_embeddings_, own + (lean / counted.sum(axis=1))[:, None] * (counted @ own), atol=1e-5)


def test_social_wmf_trusts_a_graph_only_as_far_as_it_helps(planted):
    real, random = (
        kr.SocialWMF(random_state=0).fit(data) for data in (planted, kr.social.rewire(planted, random_state=0))
    )
    assert real.params_["friend_strength"] >= 0.25
    assert random.params_["friend_strength"] == 0
    assert random.fit_id_ == kr.WMF(random_state=0).fit(planted).fit_id_
