"""New pickles fix no private name, and released ones need none of today's."""

import copy
import pickle
import pickletools
import sys
from importlib import import_module
from io import BytesIO
from pathlib import Path

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import kithrec as kr
from kithrec._util import array_files, old_pickles
from kithrec.storage import model_file
from tests.releases import surface
from tests.releases.answers import answers
from tests.releases.test_releases import FIRST_RELEASE, RELEASES, each_file, skip_if_pandas_is_older
from tests.support import run_python

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")

SECOND_RELEASE = Path(__file__).with_name("359b93b")
# What that release's users could also pickle: updated models, Blend on other bases, and the oldest protocol.
RARER = Path(__file__).with_name("c2fa5c1")
OF_RECORDS = FIRST_RELEASE, SECOND_RELEASE, RARER  # In later ones, a model's pickle holds its file.
WITH_FILES = [path for own in OF_RECORDS for path in sorted(own.glob("*.pickle")) if path.with_suffix(".kith").exists()]


class NameRecorder(pickle.Unpickler):
    def __init__(self, pickled):
        super().__init__(BytesIO(pickled))
        self.names = set()

    def find_class(self, module, name):
        if module.startswith("kithrec"):
            self.names.add(f"{module}.{name}")
        return super().find_class(module, name)


@each_file("*.pickle")
@pytest.mark.slow
def test_a_new_pickle_names_only_public_classes_and_gives_the_same_answers(path):
    skip_if_pandas_is_older(path)
    kept = pickle.loads(path.read_bytes())
    expected = answers(kept, path.stem, path.parent)  # Which also fills its caches.
    recorder = NameRecorder(pickle.dumps(kept))
    assert answers(recorder.load(), path.stem, path.parent) == expected
    assert recorder.names
    assert recorder.names <= surface.python_names().keys()


def test_every_public_class_is_pickled_by_its_public_name():
    for path in surface.python_names():
        module, _, name = path.rpartition(".")
        if module in surface.MODULES and isinstance(kind := getattr(import_module(module), name), type):
            assert kind.__module__ == ("kithrec.errors" if issubclass(kind, Exception) else module), path


@pytest.mark.parametrize("path", WITH_FILES, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_released_pickle_of_a_model_stands_for_that_releases_file(path, monkeypatch):
    files = []
    monkeypatch.setattr(model_file, "from_pickle", lambda file, _: files.append(file))
    pickle.loads(path.read_bytes())
    arrays, metadata = array_files.read(path.with_suffix(".kith"), lambda _: None)
    assert files[0].arrays.keys() == arrays.keys()
    for name, array in arrays.items():
        assert_array_equal(files[0].arrays[name], array, name, strict=True)
    for name in metadata.keys() - {"params", "checksums", "metadata_checksum"}:
        assert files[0].metadata[name] == metadata[name], name


@pytest.mark.parametrize("path", sorted(RARER.glob("*.kith")), ids=lambda path: path.stem)
def test_a_rarer_pickle_gives_the_lists_of_its_file(path):
    assert pickle.loads(path.with_suffix(".pickle").read_bytes()).recommend().equals(kr.load(path).recommend())


def test_a_released_comparison_keeps_what_friends_add():
    skip_if_pandas_is_older(path := RARER / "Comparison.pickle")
    (effect,) = pickle.loads(pickle.dumps(pickle.loads(path.read_bytes())))._findings.friends
    assert effect.history == "A full history"


class Unfitting:
    """Takes the place of one of today's classes, and fits no released pickle."""

    def __new__(cls, *_):
        raise AssertionError


@pytest.mark.parametrize("load", [pickle.load, joblib.load])
@pytest.mark.parametrize("is_gone", [False, True])
def test_a_released_pickle_opens_whatever_a_private_name_is_today(monkeypatch, load, is_gone):
    """The modules stand in for today's, so that kithrec's own code goes on with the classes that it imported."""
    expected = kr.load(SECOND_RELEASE / "shop-Blend.kith").fit_id_
    for module, _ in old_pickles._RECORDS.keys() | old_pickles._PUBLIC_PATHS:
        stand_in = type(import_module(module))(module)
        if not is_gone:
            vars(stand_in).update(dict.fromkeys([*old_pickles._PRIVATE, *old_pickles._PUBLIC], Unfitting))
        monkeypatch.setitem(sys.modules, module, stand_in)
    with (SECOND_RELEASE / "shop-Blend.pickle").open("rb") as stream:
        assert load(stream).fit_id_ == expected


def test_a_released_pickle_opens_in_a_new_process_and_todays_classes_still_pickle():
    code = """
        import importlib, pickle, sys
        from pathlib import Path
        print(*(type(pickle.loads(Path(path).read_bytes())).__name__ for path in sys.argv[1:]))
        importlib.reload(sys.modules["kithrec"])
        print(type(pickle.loads(Path(sys.argv[1]).with_name("EASE.pickle").read_bytes())).__name__)
        from kithrec.data.sparse import SparseRows
        print(type(pickle.loads(pickle.dumps(SparseRows.empty(1, 1)))) is SparseRows)
    """
    paths = [SECOND_RELEASE / "neighbours.pickle", *(release / "SocialWMF.pickle" for release in RELEASES)]
    assert run_python(code, *paths).split() == ["BM25Recommender", *["SocialWMF"] * len(RELEASES), "EASE", "True"]


def test_a_model_keeps_its_arguments_as_given_and_its_users_attributes(small):
    model = kr.Blend(base=kr.WMF(alpha=3), factors=2, epochs=1, random_state=np.random.default_rng(0)).fit(small)
    model.set_params(factors=-1).owner = "shop"
    for twin in (copy.deepcopy(model), pickle.loads(pickle.dumps(model, protocol=0))):
        assert (twin.base.alpha, twin.factors, twin.owner, twin.fit_id_) == (3, -1, "shop", model.fit_id_)
        assert twin.random_state.bit_generator.state == model.random_state.bit_generator.state


def test_a_model_always_gives_the_same_bytes_and_they_hold_its_file(small, tmp_path):
    model = kr.WMF(factors=2, epochs=1).fit(small)
    assert pickle.dumps(model) == pickle.dumps(model)
    (file,) = (value for _, value, _ in pickletools.genops(pickle.dumps(model)) if isinstance(value, bytes))
    (tmp_path / "model.kith").write_bytes(file)
    assert kr.load(tmp_path / "model.kith").fit_id_ == model.fit_id_


def test_a_damaged_or_newer_pickle_is_refused(small):
    model = kr.WMF(factors=2, epochs=1).fit(small)
    vectors = model.item_embeddings_.tobytes()
    with pytest.raises(kr.InputError, match="The pickle is damaged"):
        pickle.loads(pickle.dumps(model).replace(vectors, vectors[::-1]))
    with pytest.raises(kr.InputError, match=r"newer kithrec.*update your clone"):
        kr.WMF().__setstate__(model.__getstate__() | {"kithrec pickle": 99})
