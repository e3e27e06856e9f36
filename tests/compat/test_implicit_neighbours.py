"""The item-item adapters, against dense formulas and the real library."""

import inspect
import io
import pickle
import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from implicit import evaluation
from implicit import nearest_neighbours as theirs
from numpy.testing import assert_allclose, assert_array_equal

from kithrec.compat import implicit as ours
from tests.reference import item_item, neighbours, rank
from tests.support import refused

pytestmark = pytest.mark.filterwarnings("ignore::implicit.utils.ParameterWarning")

NAMES = ["ItemItemRecommender", "CosineRecommender", "TFIDFRecommender", "BM25Recommender"]
WEIGHTINGS = [
    *zip(NAMES, [np.asarray, item_item.cosine, item_item.tfidf, item_item.bm25], [{}] * 4, strict=True),
    ("BM25Recommender", item_item.bm25, {"K1": 100, "B": 1}),
    ("BM25Recommender", item_item.bm25, {"K1": 0.5, "B": 0.1}),
]
ONE_FEW_MANY = pytest.mark.parametrize("rows", [3, np.int32(3), -2, [5, 1], np.arange(70)[::-1]], ids=str)
NO_SCORE = np.finfo(np.float32).min


@pytest.fixture(scope="module")
def plays():
    """With no two values alike, so that nothing ties, and with an empty user and an empty item."""
    rng = np.random.default_rng(0)
    dense = rng.lognormal(size=(120, 90)) * (rng.random((120, 90)) < 0.08)
    dense[1] = 0
    dense[:, 5] = 0
    return sp.csr_matrix(dense)


def fitted(library, matrix, name="CosineRecommender", **settings):
    model = getattr(library, name)(**settings)
    assert model.fit(matrix, show_progress=False) is None
    return model


@pytest.fixture
def pair(plays):
    return fitted(ours, plays), fitted(theirs, plays)


def assert_alike(own, real):
    assert (own[0].dtype, own[1].dtype) == (np.int32, np.float64)
    assert own[0].shape == own[1].shape == real[0].shape
    assert_array_equal(own[0], real[0])
    assert_allclose(own[1], real[1], rtol=1e-5)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("method", ["__init__", "fit", "recommend", "similar_items", "similar_users", "save", "load"])
def test_the_arguments_are_implicits(name, method):
    own, real = (inspect.signature(getattr(getattr(library, name), method)).parameters for library in (ours, theirs))
    assert [(one.name, one.default) for one in own.values()] == [(one.name, one.default) for one in real.values()]


@pytest.mark.parametrize(("name", "weigh", "settings"), WEIGHTINGS)
@pytest.mark.parametrize("most", [1, 7, 500])
def test_the_similarities_are_the_formulas_and_implicits(plays, name, weigh, settings, most):
    before = plays.copy()
    own = fitted(ours, plays, name, K=most, **settings).similarity
    weights = weigh(plays.toarray(), **settings)
    assert (type(own), own.dtype) == (sp.csr_matrix, np.float64)
    assert (plays != before).nnz == 0
    assert_allclose(own.toarray(), neighbours.pruned(weights.T @ weights, None, None, most), rtol=1e-5)
    assert_allclose(own.toarray(), fitted(theirs, plays, name, K=most, **settings).similarity.toarray(), rtol=1e-5)


def test_the_cosine_takes_dislikes_and_values_of_any_size(plays):
    signed = plays.toarray() * np.random.default_rng(0).choice([-1, 1], plays.shape)
    wanted = item_item.cosine(signed).T @ item_item.cosine(signed)
    for scale in (1e-30, 1, 1e30):
        assert_allclose(fitted(ours, sp.coo_array(signed * scale), K=90).similarity.toarray(), wanted, atol=1e-6)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("dense", [np.zeros((0, 0)), np.zeros((3, 3)), np.eye(2), np.ones((1, 1))], ids=str)
def test_tiny_matrices_give_finite_similarities_and_empty_lists(name, dense):
    """A user who has all items but one has an idf of zero."""
    matrix = sp.csr_array(dense)
    model = fitted(ours, matrix, name)
    assert np.isfinite(model.similarity.data).all()
    assert model.recommend(np.arange(len(dense)), matrix, N=2)[0].tolist() == [[-1, -1]] * len(dense)
    assert model.similar_items(7)[0].size == 0


def test_a_large_catalogue_takes_linear_memory_and_has_the_same_bits_on_any_threads(capsys):
    rng = np.random.default_rng(0)
    pairs = np.repeat(np.arange(2000), 100), rng.integers(20_000, size=200_000)
    matrix = sp.csr_array((np.ones(200_000), pairs))
    model = ours.ItemItemRecommender(K=5, num_threads=1)
    tracemalloc.start()
    model.fit(matrix)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6  # The whole product has 20 million entries.
    assert "20000/20000" in capsys.readouterr().err
    assert (model.similarity != fitted(ours, matrix, "ItemItemRecommender", K=5, num_threads=3).similarity).nnz == 0
    some = np.arange(0, 20_000, 1111)
    sums = (matrix[:, some].T @ matrix).toarray()
    assert_array_equal(model.similarity[some].toarray(), neighbours.pruned(sums, None, None, 5))


@ONE_FEW_MANY
@pytest.mark.parametrize(
    "options",
    [{}, {"N": 3}, {"N": 100, "filter_already_liked_items": False}, {"recalculate_user": True}],
    ids=str,
)
def test_recommend(pair, plays, rows, options):
    assert_alike(*(model.recommend(rows, plays[rows], **options) for model in pair))


@pytest.mark.parametrize("never", [[], range(0, 90, 2), [-1, 4, 500]], ids=str)
def test_filtered_lists_are_implicits_and_no_longer_than_asked(pair, plays, never):
    rows = np.arange(70)
    own, real = (model.recommend(rows, plays[rows], filter_items=list(never), N=4) for model in pair)
    assert_alike(own, real)
    assert_alike(pair[0].recommend(3, plays[3], filter_items=set(never), N=4), (real[0][3], real[1][3]))


@ONE_FEW_MANY
def test_candidates_without_a_score_come_last(pair, plays, rows):
    options = {"items": np.array([0, 5, 9, 20, 33, 41, 60, 89]), "N": 6, "filter_already_liked_items": False}
    assert_alike(*(model.recommend(rows, plays[rows], **options) for model in pair))


@pytest.mark.parametrize("seed", range(4))
def test_lists_match_a_full_sort_and_never_show_a_seen_item(seed):
    """Whole numbers make ties and negative scores common, and there are more users than one batch takes."""
    rng = np.random.default_rng(seed)
    dense = rng.integers(-2, 3, (2500, 30)) * (rng.random((2500, 30)) < rng.random((2500, 1)) ** 3)
    model = fitted(ours, sp.csr_array(dense[:25]), "ItemItemRecommender", K=6)
    mask = rng.random(30) < 0.6
    options = [{}, {"filter_items": ~mask}, {"items": mask}, {"items": np.flatnonzero(mask).repeat(2)}][seed]
    exact = dense @ model.similarity.toarray()
    left_out = (dense != 0) | (~mask if options else False) | (False if "items" in options else exact == 0)
    exact[exact == 0] = np.finfo(np.float64).min
    found, scores = model.recommend(np.arange(2500), sp.csr_array(dense), N=12, **options)
    assert found.tolist() == [row + [-1] * (12 - len(row)) for row in rank.top_n(exact, left_out, 12)]
    assert_array_equal(scores, np.where(found < 0, NO_SCORE, np.take_along_axis(exact, found, axis=1)))


@ONE_FEW_MANY
@pytest.mark.parametrize("options", [{}, {"N": 30}, {"N": 4, "filter_items": [3, 4]}], ids=str)
def test_similar_items(pair, rows, options):
    assert_alike(*(model.similar_items(rows, **options) for model in pair))


def test_similar_items_among_candidates_and_of_newer_items(pair):
    own, real = (model.similar_items(3, 40, items=np.arange(30)) for model in pair)
    assert sorted(own[0]) == list(range(30))
    assert_array_equal(own[0][own[1] > 0], real[0][real[1] > 0])
    assert_allclose(own[1], real[1], rtol=1e-5)
    assert_alike(*(model.similar_items([90, 3]) for model in pair))
    assert_alike(*(model.similar_items(90) for model in pair))


def test_implicits_evaluation_accepts_it(plays):
    train, test = evaluation.train_test_split(plays, random_state=0)
    models = (fitted(library, train, "BM25Recommender") for library in (ours, theirs))
    own, real = (evaluation.ranking_metrics_at_k(model, train, test, K=5, show_progress=False) for model in models)
    assert own == pytest.approx(real)
    assert own["precision"] > 0


@pytest.mark.parametrize(("writer", "reader"), [(ours, theirs), (theirs, ours), (ours, ours)])
@pytest.mark.parametrize("name", NAMES)
def test_files_go_both_ways(plays, tmp_path, writer, reader, name):
    model = fitted(writer, plays, name, K=15)
    stream = io.BytesIO()
    model.save(str(tmp_path / "knn"))
    model.save(stream)
    stream.seek(0)
    for source in (str(tmp_path / "knn"), tmp_path / "knn.npz", stream):
        loaded = getattr(reader, name).load(source)
        assert (type(loaded).__name__, loaded.K) == (name, 15)
        assert (loaded.similarity != model.similarity).nnz == 0
        assert_alike(loaded.recommend(3, plays[3]), model.recommend(3, plays[3]))

    getattr(writer, name)(K=4).save(tmp_path / "unfitted.npz")
    loaded = getattr(reader, name).load(tmp_path / "unfitted.npz")
    assert (loaded.K, loaded.similarity) == (4, None)


def test_bm25s_constants_survive_a_file_and_a_pickle(plays, tmp_path):
    model = fitted(ours, plays, "BM25Recommender", K=9, K1=7.5, B=0.25)
    model.save(tmp_path / "bm25")
    for twin in (ours.BM25Recommender.load(tmp_path / "bm25"), pickle.loads(pickle.dumps(model))):
        assert (twin.K, twin.K1, twin.B) == (9, 7.5, 0.25)
        assert_alike(twin.recommend(3, plays[3]), model.recommend(3, plays[3]))


@pytest.mark.parametrize(
    "changes",
    [
        {"K": None},
        {"K": "many"},
        {"data": None},
        {"data": np.array([print, print], object)},
        {"data": [1, np.nan]},
        {"data": [1.0]},
        {"indices": [0, 2]},
        {"indices": [0, -1]},
        {"indices": [0.5, 1]},
        {"indptr": [0, 2, 1]},
        {"indptr": [0, 2, 0]},
        {"indptr": [0, 1, 3]},
        {"shape": [2, 3]},
        {"shape": 2},
    ],
    ids=lambda changes: next(iter(changes)),
)
def test_a_damaged_file_is_refused_and_no_pickle_runs(tmp_path, changes):
    arrays = {"K": 2, "shape": [2, 2], "data": [1.0, 1.0], "indptr": [0, 1, 2], "indices": [0, 1]}
    np.savez(tmp_path / "good.npz", **arrays)
    np.savez(tmp_path / "bad.npz", **{name: value for name, value in (arrays | changes).items() if value is not None})
    assert ours.CosineRecommender.load(tmp_path / "good.npz").similarity.nnz == 2
    with refused("not an item-item model"):
        ours.CosineRecommender.load(tmp_path / "bad.npz")


def test_the_similarities_may_be_changed_and_replaced(pair, plays):
    model = pair[0]
    assert model.similar_items(3)[0][0] == 3
    model.similarity.setdiag(0)
    assert 3 not in model.similar_items(3, 90)[0]
    model.similarity = sp.eye_array(90, k=1, dtype=np.int8)
    assert model.similar_items(3)[0].tolist() == [4]
    model.similarity = plays
    with refused("items × items"):
        model.similar_items(3)


def test_what_implicit_does_not_implement_is_refused_alike(pair, plays):
    for model in pair:
        with pytest.raises(NotImplementedError):
            model.similar_users(0)
        with pytest.raises(NotImplementedError):
            model.similar_items(0, recalculate_item=True, item_users=plays.T.tocsr()[0])
        with pytest.raises(NotImplementedError):
            model.fit(plays, callback=print)


@pytest.mark.parametrize("setting", [{"K": 0}, {"K": 2.5}, {"K1": -1}, {"B": 1.5}, {"num_threads": -1}], ids=str)
def test_a_setting_out_of_range_is_named(plays, setting):
    with refused(f"^{next(iter(setting))} must be"):
        fitted(ours, plays, "BM25Recommender", **setting)


def test_mistakes_in_a_fit_are_named(plays):
    with refused("counts must be a 2-D SciPy sparse matrix", TypeError):
        fitted(ours, plays.toarray())
    with refused("counts holds nan"):
        fitted(ours, plays * np.nan)
    with refused("too large for float32"):
        fitted(ours, plays * 1e25, "ItemItemRecommender")
    for name in ("TFIDFRecommender", "BM25Recommender"):
        with refused("cannot be negative"):
            fitted(ours, -plays, name)


def test_mistakes_in_a_query_are_named(pair, plays):
    model = pair[0]
    with refused("This BM25Recommender is not fitted"):
        ours.BM25Recommender().recommend(0, plays[0])
    with refused(r"120 rows for 1 IDs.*user_items\[ids\]"):
        model.recommend(0, plays)
    with refused("uses column 90.*Fit it again"):
        model.recommend(0, sp.hstack([plays[0], [[1.0]]], format="csr"))
    with refused("N must be"):
        model.recommend(0, plays[0], N=-1)
    with refused("items has 90", IndexError):
        model.recommend(0, plays[0], items=[90])
    with refused("not both"):
        model.recommend(0, plays[0], items=[1], filter_items=[2])
    with refused("itemid has -91", IndexError):
        model.similar_items(-91)
    with refused("itemid takes row numbers", IndexError):
        model.similar_items("tea")
    with refused("scores are not finite"):
        model.recommend(0, sp.csr_array(np.full((1, 90), 3e38)), filter_already_liked_items=False)
