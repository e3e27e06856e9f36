"""The adapter, against the real library."""

import io
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse as sp
from implicit import evaluation
from implicit.cpu.als import AlternatingLeastSquares as Real

import kithrec as kr
from kithrec.compat.implicit import AlternatingLeastSquares as Ours
from tests.reference import als
from tests.support import refused

pytestmark = pytest.mark.filterwarnings("ignore:.*BLAS is configured")

SETTINGS = {"factors": 6, "regularization": 5.0, "alpha": 3.0, "iterations": 30, "random_state": 0}
ONE_FEW_MANY = pytest.mark.parametrize("rows", [3, np.int32(3), -2, [5, 1], np.arange(70)[::-1]], ids=str)


@pytest.fixture(scope="module")
def plays(small):
    """With dislikes, and confidences below 1."""
    matrix = sp.csr_matrix(small.matrix)
    matrix.data = np.log1p(matrix.data)
    matrix.data[::17] *= -1
    matrix.data[::5] /= 10
    return matrix


def fitted(kind, matrix, **settings):
    model = kind(**SETTINGS | settings)
    assert model.fit(matrix, show_progress=False) is None
    return model


@pytest.fixture
def pair(plays):
    """With the same factors."""
    ours = fitted(Ours, plays)
    real = Real(**SETTINGS)
    real.user_factors = ours.user_factors.copy()
    real.item_factors = ours.item_factors.copy()
    return ours, real


def assert_alike(ours, real):
    for own, theirs in zip(ours, real, strict=True):
        assert own.shape == theirs.shape
        np.testing.assert_allclose(own, theirs, rtol=0, atol=2e-4)


def test_a_long_fit_ends_at_a_minimum_of_implicits_objective(plays):
    ours = fitted(Ours, plays, iterations=400)
    real = Real(**SETTINGS)
    real.user_factors = ours.user_factors.copy()
    real.item_factors = ours.item_factors.copy()
    real.fit(plays, show_progress=False)
    assert_alike([ours.user_factors, ours.item_factors], [real.user_factors, real.item_factors])
    assert ours.user_factors.dtype == np.float32
    assert ours.item_factors.flags.c_contiguous


def test_the_callback_gets_implicits_loss_and_sees_the_factors(plays):
    calls = {Ours: [], Real: []}
    for kind, own in calls.items():
        model = kind(**SETTINGS | {"iterations": 60}, calculate_training_loss=True)
        model.fit(abs(plays), False, lambda *call, own=own, model=model: own.append((*call, model.user_factors.shape)))
    assert [(call[0], call[3]) for call in calls[Ours]] == [(call[0], call[3]) for call in calls[Real]]
    assert calls[Ours][-1][2] == pytest.approx(calls[Real][-1][2], rel=2e-3)


@ONE_FEW_MANY
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"N": 3, "filter_already_liked_items": False},
        {"filter_items": [0, 1, 2, 50]},
        {"items": range(20, 90)},
        {"items": [9, 4, 7], "filter_already_liked_items": False},
        {"recalculate_user": True},
    ],
    ids=str,
)
def test_recommend(pair, plays, rows, options):
    ours, real = (model.recommend(rows, plays[rows], **options) for model in pair)
    assert_alike(ours, real)
    assert (ours[0].dtype, ours[1].dtype) == (np.int32, np.float32)


@ONE_FEW_MANY
def test_similarity(pair, plays, rows):
    columns = plays.T.tocsr()[rows]
    for options in ({}, {"filter_items": [3, 4]}, {"items": range(30)}, {"recalculate_item": True}):
        assert_alike(*(model.similar_items(rows, N=5, item_users=columns, **options) for model in pair))
    for options in ({}, {"filter_users": [3, 4]}, {"users": range(30)}):
        assert_alike(*(model.similar_users(rows, 5, **options) for model in pair))


@ONE_FEW_MANY
def test_recalculation(pair, plays, rows):
    by_item = plays.T.tocsr()
    assert_alike(*([m.recalculate_user(rows, plays[rows]), m.recalculate_item(rows, by_item[rows])] for m in pair))


def test_partial_fits_grow_the_model_and_renew_what_it_derived(pair, plays):
    def state(model):
        return model.user_factors, model.item_factors, model.user_norms, model.item_norms, model.XtX, model.YtY

    for model in pair:
        state(model)
        model.partial_fit_users([2, 125], plays[[7, 8]])
        model.partial_fit_items([1, 92], plays.T.tocsr()[[3, 4]])
        state(model)
        model.partial_fit_users([0], plays[[9]])
    assert_alike(*map(state, pair))


def test_explain(pair, plays):
    (total, shares, weights), (real_total, real_shares, real_weights) = (m.explain(4, plays, 11, N=4) for m in pair)
    assert total == pytest.approx(real_total, abs=1e-4)
    assert_alike([np.array(shares)], [np.array(real_shares)])
    assert pair[0].explain(4, plays, 11, real_weights)[0] == pytest.approx(total, abs=1e-4)
    assert pair[1].explain(4, plays, 11, weights)[0] == pytest.approx(total, abs=1e-4)


@pytest.mark.parametrize("rows", [[0], list(range(60))])
def test_a_list_keeps_its_length_and_never_shows_a_seen_item(pair, plays, rows):
    ids, scores = pair[0].recommend(rows, plays[rows], N=100)
    assert ids.shape == (len(rows), 100)
    assert sorted(ids[0][ids[0] >= 0]) == sorted(set(range(90)) - set(plays[0].indices))
    assert (scores[ids < 0] == np.finfo(np.float32).min).all()


def test_implicits_evaluation_accepts_it(pair, plays):
    train, test = evaluation.train_test_split(abs(plays), random_state=0)
    ours, real = (evaluation.ranking_metrics_at_k(model, train, test, K=5, show_progress=False) for model in pair)
    assert ours == pytest.approx(real)
    assert evaluation.precision_at_k(pair[0], train, test, K=5, show_progress=False) == ours["precision"] > 0.1


@pytest.mark.parametrize(("writer", "reader"), [(Ours, Real), (Real, Ours), (Ours, Ours)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_files_go_both_ways(plays, tmp_path, writer, reader, dtype):
    model = fitted(writer, plays, dtype=dtype)
    stream = io.BytesIO()
    model.save(str(tmp_path / "als"))
    model.save(stream)
    stream.seek(0)
    for source in (str(tmp_path / "als"), tmp_path / "als.npz", stream):
        loaded = reader.load(source)
        assert {name: getattr(loaded, name) for name in SETTINGS} == SETTINGS
        assert loaded.dtype == loaded.item_factors.dtype == dtype
        assert_alike(loaded.recommend(1, plays[1]), model.recommend(1, plays[1]))


@pytest.mark.parametrize("writer", [Ours, Real])
def test_a_generator_as_the_seed_needs_no_pickle(plays, tmp_path, writer):
    fitted(writer, plays, random_state=np.random.default_rng(0)).save(tmp_path / "als.npz")
    assert Ours.load(tmp_path / "als.npz").random_state is None


def test_a_file_that_is_no_model_is_refused_and_no_pickle_runs(tmp_path, write):
    np.savez(tmp_path / "pickled.npz", dtype="float32", user_factors=np.array([print], object))
    np.savez(tmp_path / "other.npz", x=1)
    for path in (tmp_path / "pickled.npz", tmp_path / "other.npz", write("text", "text.npz")):
        with refused("not an ALS model"):
            Ours.load(path)


def test_factors_may_be_changed_replaced_and_pickled(pair, plays):
    model = pair[0]
    model.item_factors[7] = 100 * model.user_factors[0]
    assert model.recommend(0, None, 1, filter_already_liked_items=False)[0].tolist() == [7]
    model.similar_items(0)
    model.item_factors = model.item_factors[:5] * 2
    assert pickle.loads(pickle.dumps(model)).similar_items(0, 1)[1] == pytest.approx([1])


def test_a_second_fit_goes_on_in_the_same_basis(pair, plays):
    model = pair[0]
    before = pair[0].item_factors.copy()
    model.iterations = 1
    model.fit(plays, show_progress=False)
    np.testing.assert_allclose(model.item_factors, before, atol=0.02)


@pytest.mark.parametrize("regularization", [0, 0.01])
@pytest.mark.parametrize("shape", [(1, 1), (3, 4), (40, 30)])
def test_defaults_fit_tiny_matrices(shape, regularization):
    likes = np.eye(*shape) + np.eye(*shape, k=1)
    model = Ours(regularization=regularization, random_state=0)
    model.fit(sp.csr_array(likes), show_progress=False)
    np.testing.assert_allclose(model.user_factors @ model.item_factors.T, likes, atol=0.3)


def test_mistakes_are_named(pair, plays):
    model = pair[0]
    with refused("not fitted"):
        Ours().recommend(0, plays[0])
    with refused(r"120 rows for 1 IDs.*user_items\[ids\]"):
        model.recommend(0, plays)
    with refused("userid has 120", IndexError):
        model.recommend(120, plays[0])
    with refused("items has -1", IndexError):
        model.recommend(0, plays[0], items=[-1])
    with refused("not both"):
        model.recommend(0, plays[0], items=[1], filter_items=[2])
    with refused("Set it to None"):
        model.fit(plays[:5])
    with refused("diverged"):
        Ours(alpha=1e9).fit(plays * 1e30, show_progress=False)
    with pytest.warns(kr.KithrecWarning, match="CPU"):
        Ours(use_gpu=True)


def test_raw_counts_times_forty_reach_implicits_loss():
    rng = np.random.default_rng(7)
    used = rng.random((500, 300)) < 2 / np.arange(2, 302) ** 0.8
    confidence = 40 * np.ceil(rng.lognormal(5, 2, used.shape)) * used
    losses = []
    for kind in (Ours, Real):
        model = kind(factors=16, random_state=0)
        model.fit(sp.csr_matrix(confidence, dtype=np.float32), show_progress=False)
        losses.append(als.loss(used, np.maximum(confidence, 1), model.user_factors, model.item_factors, 0.01, 0.01))
    assert losses[0] < losses[1]


@pytest.mark.parametrize("rows", [[3], list(range(60))])
def test_float16_factors_answer_as_their_float32_copies(plays, rows):
    plays = sp.hstack([plays, sp.csr_matrix((120, 1))], format="csr")
    narrow = fitted(Ours, plays, dtype=np.float16)
    wide = Ours(**SETTINGS)
    wide.user_factors = narrow.user_factors.astype("f4")
    wide.item_factors = narrow.item_factors.astype("f4")
    assert narrow.item_factors.dtype == np.float16
    assert_alike(narrow.similar_items(rows), wide.similar_items(rows))
    assert_alike(narrow.recommend(rows, plays[rows], N=100), wide.recommend(rows, plays[rows], N=100))


def test_a_transposed_matrix_is_named(plays):
    with refused("transposed"):
        fitted(Ours, plays[:50].T.tocsr()).recommend(0, plays[0])
    with pytest.warns(kr.KithrecWarning, match="transposed"):
        fitted(Ours, plays.T.tocsr()).recommend(0, plays[0])


def test_a_mask_may_stand_for_row_numbers(pair, plays):
    model = pair[0]
    mask = np.arange(90) % 3 == 0
    assert_alike(*(own.recommend(2, plays[2], filter_items=mask) for own in pair))
    assert_alike(model.similar_items(2, 40, items=mask), model.similar_items(2, 40, items=np.flatnonzero(mask)))
    with refused("mask of 89 values", IndexError):
        model.recommend(2, plays[2], filter_items=mask[1:])


def test_candidates_ignore_items_newer_than_the_model(pair, plays):
    live = sp.hstack([plays[2], [[1.0]]], format="csr")
    candidates = np.arange(0, 90, 2)
    assert_alike(*(own.recommend(2, live.copy(), items=candidates) for own in pair))
    with refused("uses column 90.*Fit it again"):
        pair[0].recommend(2, live)


def test_partial_fits_from_several_threads_all_take_effect(pair, plays):
    model = pair[0]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda row: model.partial_fit_users([120 + row * 500], plays[row]), range(100)))
    assert_alike([model.user_factors[120::500]], [model.recalculate_user(range(100), plays[:100])])
