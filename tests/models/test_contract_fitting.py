import copy
import multiprocessing
import pickle
import sys

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal

import kithrec as kr
from kithrec.data.interactions import as_dataset
from kithrec.models.internals import algorithm_of, state_of
from kithrec.training.array_specs import Axis, DenseSpec
from tests.models.kinds import with_epochs
from tests.support import arrays_of, interrupted_after, refused, training_data, triples, uses_friends


def assert_same(first, second):
    for name in ("user_embeddings_", "item_embeddings_", "item_bias_", "user_ids_", "item_ids_"):
        assert_array_equal(getattr(first, name), getattr(second, name), strict=True)
    assert_frame_equal(first.recommend(), second.recommend(), check_exact=True)


def assert_same_on_other_threads(first, second):
    """PyTorch's sums depend on the number of threads. kithrec's own kernels give the same bits."""
    if isinstance(first, kr.NVDM):
        assert_allclose(first.user_embeddings_, second.user_embeddings_, atol=1e-3)
        assert_allclose(first.item_embeddings_, second.item_embeddings_, atol=1e-3)
    else:
        assert_same(first, second)
        assert first.fit_id_ == second.fit_id_


@pytest.fixture(scope="module")
def large():
    """Large enough that every kernel has several blocks."""
    return kr.datasets.synthetic(users=4500, items=900, events=30_000, friends=4, random_state=0)


def test_scikit_learns_conventions(kind, make, train):
    assert set(kind().get_params().values()) == {None}
    model = make()
    given = model.get_params()
    assert not hasattr(model, "params_")
    assert model.fit(train) is model
    assert model.get_params() == given
    assert None not in model.params_.values()
    assert_same(kind(**model.params_).fit(train), model)
    assert model.set_params(threads=3).get_params()["threads"] == 3
    with refused('no parameter "factor". It has '):
        model.set_params(factor=3)
    with pytest.raises(TypeError):
        kind(3)


@pytest.mark.parametrize(
    "wrong",
    [-1, np.nan, np.inf, 10**400, "many", [1]],
    ids=["negative", "nan", "inf", "past any upper limit", "text", "list"],
)
def test_each_parameter_has_limits_that_fit_checks(kind, model, train, wrong):
    for name in kind().get_params():
        twin = copy.copy(model).set_params(**{name: wrong})
        with refused(f"^{name} must be"):
            twin.fit(train)
        assert twin.params_ == model.params_


def test_the_weights_are_as_declared(model, train):
    lengths = dict(zip(("user", "item"), train.shape, strict=True))
    specs = state_of(model).weights.specs(model.params_)
    arrays = arrays_of(model)
    assert specs.keys() >= arrays.keys() >= {name for name, spec in specs.items() if not spec.is_optional}
    for name, array in arrays.items():
        if isinstance(spec := specs[name], DenseSpec):
            shape = tuple(
                size.each * lengths.setdefault(size.side, found) if isinstance(size, Axis) else size
                for size, found in zip(spec.shape, array.shape, strict=True)
            )
            assert (name, array.dtype, array.shape, array.flags.c_contiguous) == (name, spec.dtype, shape, True)
        else:
            assert (name, array.shape) == (name, (lengths[spec.rows.side], lengths[spec.columns.side]))


def test_it_is_tuned_around_what_was_given(kind, small):
    quick = {"factors": 4, "epochs": 2, "pretraining_epochs": 1}
    given = {name: value for name, value in quick.items() if name in kind().get_params()}
    model = kind(**given)
    found = kr.tune(model, small, trials=3, random_state=0)
    assert not hasattr(model, "params_")
    assert given.items() <= found.model.params_.items()
    assert not given.keys() & set(found.trials)
    searched = algorithm_of(kind).search_space(as_dataset(small).rows, found.model.params_).keys() - given.keys()
    assert len(found.trials) == (3 if searched else 1)
    assert triples(training_data(found.model)) == triples(small)
    assert found.score == found.trials["score"].max() >= found.default_score


@with_epochs
def test_the_defaults_beat_popularity(kind):
    train, test = kr.split.per_user(
        kr.datasets.synthetic(users=600, items=500, events=15_000, friends=6, random_state=1), random_state=0
    )
    baseline = kr.evaluate(kr.Popularity().fit(train), test)["ndcg@20"]
    assert kr.evaluate(kind(random_state=0).fit(train), test)["ndcg@20"] > 1.5 * baseline


def test_the_same_seed_gives_the_same_bits_on_any_number_of_threads(make, large):
    one, two, five = (make(threads=threads, factors=11, epochs=2).fit(large) for threads in (1, 2, 5))
    assert_same_on_other_threads(one, two)
    assert_same_on_other_threads(one, five)


@with_epochs
def test_another_seed_gives_another_fit(make, model, train):
    assert make(random_state=1).fit(train).fit_id_ != model.fit_id_


@pytest.mark.parametrize(
    "dense",
    [
        np.ones((1, 1)),
        np.ones((1, 5)),
        np.ones((5, 1)),
        np.ones((6, 4)),
        np.eye(5),
        np.diag([0, 0, 2.0]),
        np.array([[1e30, 1e-30], [1, -1e30]]),
        np.diag([1e-38, 1e-60, 1e-300]),
    ],
    ids=["one pair", "one user", "one item", "identical rows", "nothing shared", "empty rows", "huge", "tiny"],
)
@pytest.mark.parametrize("factors", [None, 20])
def test_degenerate_data_trains(make, dense, factors):
    dense = np.pad(dense, [(0, 1), (0, 0)])  # A friend for the first user.
    friends = sp.coo_array(([1], ([0], [len(dense) - 1])), shape=(len(dense),) * 2)
    model = make(factors=factors).fit(kr.Interactions.from_matrix(sp.csr_array(dense), friends=friends))
    table = model.recommend(exclude_seen=False)
    assert len(table) == (dense >= 0).sum()
    assert np.isfinite(table["score"]).all()


def test_a_bare_matrix_trains_unless_friends_are_needed(kind, make, model, train):
    if uses_friends(kind):
        with refused("needs a friendship graph"):
            make().fit(train.matrix)
    else:
        assert_array_equal(make().fit(train.matrix.tocoo()).item_embeddings_, model.item_embeddings_)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (sp.csr_array((3, 3)), "has no like"),
        (sp.csr_array((0, 0)), "has no like"),
        (-sp.eye_array(3), "has no like"),
        ("plays.csv", "Interactions.read"),
    ],
)
def test_bad_data_leaves_the_model_as_it_was(model, data, message):
    twin = copy.copy(model)
    with refused(message):
        twin.fit(data)
    assert_same(twin, model)


@with_epochs
def test_a_callback_sees_each_epoch_and_can_stop(make, model, train):
    seen = []

    def watch(watched, epoch):
        seen.append((epoch, watched.params_["epochs"], len(watched.recommend("nobody"))))
        return epoch == 4

    assert_same(make(epochs=9).fit(train, callback=watch), model)
    assert seen == [(epoch, epoch, 10) for epoch in (1, 2, 3, 4)]


@with_epochs
def test_a_callback_that_fails_leaves_the_model_as_it_was(model, small):
    twin = copy.copy(model)
    with pytest.raises(ZeroDivisionError):
        twin.fit(small, callback=lambda _, epoch: 1 / (epoch - 2) > 0)
    assert_same(twin, model)


@with_epochs
def test_early_stopping_keeps_the_best_epoch(make, small):
    train, validation = kr.split.per_user(small, random_state=0)
    model = make(epochs=500).fit(train, validation=validation, metric="recall@5", patience=2)
    scores = model.validation_scores_
    best = model.params_["epochs"]
    assert (best, len(scores)) == (np.argmax(scores) + 1, best + 2)
    assert kr.evaluate(model, validation, metrics="recall@5")["recall@5"] == max(scores)
    assert_same(make(epochs=best).fit(train), model)


@with_epochs
def test_progress_shows_only_when_asked(make, train, capsys):
    make().fit(train)
    assert capsys.readouterr() == ("", "")
    make().fit(train, progress=True)
    assert "100%" in capsys.readouterr().err


@with_epochs
def test_ctrl_c_keeps_the_last_whole_epoch(make, small):
    model = make(epochs=1_000_000)
    delay = 0.1
    while not hasattr(model, "params_"):  # An interrupt before the first epoch ends leaves the model unfitted.
        delay *= 2
        assert delay < 30
        with interrupted_after(delay):
            model.fit(small)
    assert_array_equal(model.item_embeddings_, make(epochs=model.params_["epochs"]).fit(small).item_embeddings_)


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*multi-threaded.*:DeprecationWarning")
def test_a_forked_child_fits_and_answers(make, large):
    parent = make(threads=2, epochs=1).fit(large)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: assert_same_on_other_threads(make(threads=2, epochs=1).fit(large), parent)
    )
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0


@pytest.mark.parametrize(
    "seed", [None, 2**64 - 1, np.int32(3), np.random.default_rng(0), np.random.RandomState(0)], ids=type
)
def test_files_pickles_and_copies_round_trip(kind, make, train, tmp_path, seed):
    model = make(random_state=seed, factors=np.int64(5), threads=np.uint8(2)).fit(train)
    model.recommend()
    model.save(tmp_path / "model.kith")
    for twin in (kr.load(tmp_path / "model.kith"), pickle.loads(pickle.dumps(model)), copy.deepcopy(model)):
        assert (type(twin), twin.params_, twin.fit_id_) == (kind, model.params_, model.fit_id_)
        assert_same(twin, model)
        assert_array_equal(twin.transform(train), model.transform(train))
