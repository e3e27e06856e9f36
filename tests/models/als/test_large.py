"""The ways that large models take, on small ones with the thresholds lowered."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kithrec as kr
from kithrec._native import kernels
from kithrec._util import patched, threads
from kithrec.data import sparse
from kithrec.data.blocks import LocalMatrix
from kithrec.models.als import solver
from kithrec.models.internals import state_of
from kithrec.training.data import popularity_of

SETTINGS = {"factors": 40, "alpha": 10, "regularization": 20, "epochs": 6, "random_state": 0}


@pytest.fixture(scope="module")
def data():
    return kr.datasets.synthetic(users=600, items=500, events=20_000, random_state=0)


def loss(model, data):
    users = model.user_embeddings_.astype(float)
    items = model.item_embeddings_.astype(float)
    values = data.matrix.toarray()
    errors = (1 + 10 * np.log2(1 + values)) * ((values > 0) - users @ items.T) ** 2
    return errors.sum() + 20 * (np.square(users).sum() + np.square(items).sum())


def test_packed_factors_reach_the_loss_of_floats(data, monkeypatch):
    floats = kr.WMF(**SETTINGS).fit(data)
    monkeypatch.setattr(solver, "_LEAST_PACKED_BYTES", 0)
    packed = kr.WMF(**SETTINGS).fit(data)
    assert packed.fit_id_ != floats.fit_id_
    assert loss(packed, data) == pytest.approx(loss(floats, data), rel=3e-4)
    assert_allclose(packed.transform(data), packed.user_embeddings_, atol=1e-4)


def test_a_packed_fit_is_the_same_on_any_team_when_watched_and_when_resumed(data, monkeypatch, tmp_path):
    monkeypatch.setattr(solver, "_LEAST_PACKED_BYTES", 0)
    expected = kr.WMF(**SETTINGS, threads=1).fit(data).fit_id_
    assert kr.WMF(**SETTINGS, threads=3).fit(data, callback=lambda *_: None).fit_id_ == expected
    kr.WMF(**SETTINGS | {"epochs": 2}).fit(data, checkpoint=tmp_path / "state")
    assert kr.WMF(**SETTINGS).fit(data, checkpoint=tmp_path / "state").fit_id_ == expected


def test_heavy_confidences_keep_floats(data, monkeypatch):
    heavy = SETTINGS | {"alpha": 1e6, "epochs": 1}
    expected = kr.WMF(**heavy).fit(data).fit_id_
    monkeypatch.setattr(solver, "_LEAST_PACKED_BYTES", 0)
    assert kr.WMF(**heavy).fit(data).fit_id_ == expected


@pytest.mark.parametrize("model", [kr.WMF(weighting="bm25"), kr.WMF(weighting="scaled-tfidf"), kr.Blend()], ids=repr)
@pytest.mark.parametrize("times", [False, True])
def test_passes_in_blocks_give_the_fit_of_one_pass(monkeypatch, model, times):
    log = kr.datasets.synthetic(users=200, items=150, events=5000, times=times, random_state=0)
    model = copy.deepcopy(model).set_params(random_state=0, epochs=2, threads=3)
    expected = model.fit(log).recommend()
    monkeypatch.setattr(sparse, "_BLOCK_ENTRIES", 300)
    monkeypatch.setattr(threads, "_RUN", 300)
    pd.testing.assert_frame_equal(model.fit(log).recommend(), expected)


@pytest.mark.parametrize("weighting", ["log", "bm25"])
def test_updates_that_copy_no_factors_give_the_lists_of_those_that_do(data, monkeypatch, tmp_path, weighting):
    plain = kr.WMF(factors=8, weighting=weighting, random_state=0).fit(data)
    model = copy.deepcopy(plain)
    model.recommend([0])
    events = [(3, 7), (3, 499), (900, 7), (5, 700), (900, 700), (4, 7)]
    for user, item in events:
        plain.update({"user": [user], "item": [item]})

    monkeypatch.setattr(patched, "_LEAST_BYTES", 0)
    with monkeypatch.context() as patch:
        indexed = []
        build = kernels.build_catalogue
        patch.setattr(
            kernels, "build_catalogue", lambda items, *rest: indexed.append(len(items)) or build(items, *rest)
        )
        for user, item in events:
            assert item not in model.update({"user": [user], "item": [item]}).recommend_arrays(user, 600)[0]
        asked = [{"n": 600}, {"n": 3}, {"n": 2, "allow": [7, 8, 700]}, {"deny": [7, 1], "exclude_seen": False}]
        found = [model.recommend([3, 4, 5, 6, 900], **options) for options in asked]
        assert max(indexed) <= 3
    assert len(patched.as_patched(state_of(model).weights, "item_vectors").parts.rows) == 3

    model.save(tmp_path / "m.kith")
    for whole in (kr.load(tmp_path / "m.kith"), pickle.loads(pickle.dumps(model)), model):
        for table, options in zip(found, asked, strict=True):
            pd.testing.assert_frame_equal(whole.recommend([3, 4, 5, 6, 900], **options), table, check_exact=True)
    assert_allclose(model.user_embeddings_, plain.user_embeddings_, atol=1e-4)
    assert_allclose(model.item_embeddings_, plain.item_embeddings_, atol=1e-4)
    assert_array_equal(state_of(model).popularity, popularity_of(LocalMatrix(state_of(model).histories.pairs)))
