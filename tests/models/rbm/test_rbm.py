import copy
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

import kithrec as kr
from kithrec.models.internals import state_of
from kithrec.models.rbm import training
from tests.reference import rbm
from tests.support import arrays_of, interrupted_after, refused

RBMS = [kr.RBM, kr.SocialRBMWing, kr.SocialRBMDeep]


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
    extra = arrays_of(model)
    friends = small.friends.toarray()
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
    learned = state_of(model).weights
    machine = rbm.Machine(
        learned.item_vectors,
        learned.item_bias,
        *(getattr(learned, name) for name in ("hidden_bias", "social_weights", "social_bias")),
    )
    exists = np.repeat(small.friends.toarray() + np.eye(120), group_size, axis=1) > 0
    expected = [
        rbm.mean_field(rbm.only(machine, own), x, 4)[0]
        for x, own in zip(small.matrix.toarray() > 0, exists, strict=True)
    ]
    assert_allclose(model.user_embeddings_, expected, atol=1e-5)

    scrambled = np.where(exists[0][:, None], machine.top, np.float32(7))
    twin = copy.copy(model)
    twin._fitted = replace(state_of(model), weights=replace(learned, social_weights=scrambled))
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
    monkeypatch.setattr(training, "_SHORT_EPOCH", 0)
    settings = {"factors": 8, "batch_size": 1, "gibbs_steps": 1000, "threads": 1, "random_state": 0}
    model = kr.RBM(epochs=10**6, **settings)
    delay = 0.3
    while not hasattr(model, "params_"):
        delay *= 2
        assert delay < 60
        with interrupted_after(delay):
            model.fit(small)
    assert kr.RBM(epochs=model.params_["epochs"], **settings).fit(small).fit_id_ == model.fit_id_
