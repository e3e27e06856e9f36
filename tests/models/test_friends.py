import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import kithrec as kr
from tests.support import interactions, refused

SOCIAL = [kr.SocialWMF, kr.SocialRBMWing, kr.SocialRBMDeep]


@pytest.fixture(scope="module")
def planted():
    return kr.datasets.synthetic(users=600, items=400, events=15_000, tastes=6, friends=10, random_state=0)


def recall(model, test):
    return kr.evaluate(model, test, metrics="recall@20")["recall@20"]


def quick(kind, **settings):
    settings = {"factors": 5, "epochs": 3, "pretraining_epochs": 2, "initial_scale": 0.5, "random_state": 0} | settings
    return kind(**{name: value for name, value in settings.items() if name in kind().get_params()})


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
    own = plain.user_embeddings_.astype(float)
    friends = train.friends.toarray()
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
