import json
import os
import shutil
import stat
import sys
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import kithrec as kr
from kithrec._util import array_files
from kithrec._util.array_files import checksum
from kithrec.models.internals import algorithm_of
from kithrec.storage import migrations
from kithrec.storage.migrations import FORMAT_VERSION
from tests.support import interactions, refused, run_python, training_data

KEPT_FILES = Path(__file__).parent / "files"


@pytest.fixture
def path(tmp_path):
    data = interactions(("ann", 1), ("ann", 2), ("bo", 2), ("cy", 3))
    kr.WMF(factors=2, weighting="tfidf", random_state=0).fit(data).save(tmp_path / "model.kith")
    return tmp_path / "model.kith"


def rewrite(path, arrays=None, **metadata):
    """As a faulty writer would, with checksums that hold."""
    with safe_open(path, "numpy") as file:
        metadata = file.metadata() | metadata
    arrays = {name: array for name, array in (load_file(path) | (arrays or {})).items() if array is not None}
    metadata["checksums"] = json.dumps({name: checksum(array) for name, array in arrays.items()})
    save_file(arrays, path, metadata | {"metadata_checksum": array_files.metadata_checksum(metadata)})


def test_each_format_has_kept_files_of_every_model_that_the_one_before_had():
    models = [{path.stem for path in KEPT_FILES.glob(f"v{version}/*.kith")} for version in range(1, FORMAT_VERSION + 1)]
    assert models[0]
    assert all(earlier <= later for earlier, later in pairwise(models))


def test_a_change_of_format_is_one_migration(path, monkeypatch):
    """As if a next version had renamed an array to the name that it has now."""
    expected = kr.load(path).recommend()
    rewrite(path, {"popularity": None, "shares": load_file(path)["popularity"]})
    with refused("is damaged"):
        kr.load(path)

    def rename(file):
        file.arrays["popularity"] = file.arrays.pop("shares")

    monkeypatch.setitem(migrations.MIGRATIONS, FORMAT_VERSION, rename)
    monkeypatch.setattr(migrations, "FORMAT_VERSION", FORMAT_VERSION + 1)
    assert kr.load(path).recommend().equals(expected)


@pytest.mark.parametrize(
    "kept", sorted(KEPT_FILES.glob("v*/*.kith")), ids=lambda path: f"{path.parent.name}/{path.stem}"
)
def test_kept_files_still_give_their_answers(kept):
    model = kr.load(kept)
    expected = json.loads(kept.with_suffix(".json").read_text())
    assert (type(model).__name__, model.params_) == (kept.stem, algorithm_of(model).added_params | expected["params"])
    pd.testing.assert_frame_equal(model.recommend(n=2), pd.DataFrame(expected["lists"]), check_dtype=False, atol=1e-5)
    assert_allclose(model.transform([{1: 2, 4: 1}]), expected["new_row"], atol=1e-4)


def test_any_text_survives_as_an_id(tmp_path):
    ids = ["a\0b", "😀", "line\nbreak", "=1+1", "007", "x" * 10_000]
    kr.Popularity().fit(interactions(*zip(ids, ids, strict=True))).save(tmp_path / "model.kith")
    assert kr.load(tmp_path / "model.kith").item_ids_.tolist() == sorted(ids)


def test_every_cut_and_every_changed_byte_is_refused(path):
    whole = path.read_bytes()
    spoiled = [whole[:size] for size in range(0, len(whole), 7)] + [whole + b"\0"]
    spoiled += [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in range(len(whole))]
    for contents in spoiled:
        path.write_bytes(contents)
        with refused("model.kith is damaged or is not a kithrec model"):
            kr.load(path)


@pytest.mark.parametrize(
    "arrays",
    [
        {"history.indices": np.array([0, 1, 1, 3], np.int32)},
        {"history.indices": np.array([1, 0, 1, 2], np.int32)},
        {"history.indptr": np.array([0, 3, 2, 4])},
        {"user_ids.offsets": np.array([0, 3, 5, 99])},
        {"user_ids.utf8": np.full(7, 255, np.uint8)},
        {"item_ids": np.array([1, 1, 3])},
        {"item_vectors": np.ones((3, 3), np.float32)},
        {"item_vectors": np.full((3, 2), np.nan, np.float32)},
        {"item_vectors": np.full((3, 2), 1e20, np.float32)},
        {"history.values": np.zeros(4, np.float32)},
        {"extra.idf": np.full(3, -1, np.float32)},
        {"extra.mean_confidence": np.zeros(1, np.float32)},
        {"item_bias": np.zeros(3)},
        {"popularity": None},
        {"extra.idf": None},
        {"surplus": np.zeros(1, np.float32)},
    ],
)
def test_arrays_that_do_not_fit_together_are_refused(path, arrays):
    rewrite(path)
    kr.load(path)
    rewrite(path, arrays)
    with refused("is damaged"):
        kr.load(path)


@pytest.mark.parametrize(
    ("metadata", "message"),
    [
        ({"format_version": "99"}, "format version 99, and this kithrec reads up to 3. Upgrade"),
        ({"model": "os.system"}, 'does not have, "os.system"'),
        ({"model": "MF"}, "is damaged"),
        ({"params": '{"alpha": -1}'}, "is damaged"),
        ({"params": "[1]"}, "is damaged"),
        ({"fitted_params": '{"factors": 2}'}, "is damaged"),
    ],
)
def test_descriptions_that_cannot_be_followed(path, metadata, message):
    rewrite(path, **metadata)
    with refused(message):
        kr.load(path)


@pytest.mark.parametrize("exposure", [-1, 1])
def test_an_exposure_that_is_no_probability_is_refused(path, exposure):
    shutil.copy(KEPT_FILES / "v1/ExpoMF.kith", path)
    rewrite(path, {"extra.exposure": np.full_like(load_file(path)["extra.exposure"], exposure)})
    with refused("extra.exposure is out of range"):
        kr.load(path)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_history_whose_confidence_overflows_is_not_explained(path):
    kr.WMF(factors=2, alpha=9, weighting="linear").fit(training_data(kr.load(path))).save(path)
    rewrite(path, {"history.values": np.full(4, 3e38, np.float32)})
    with refused("too large to explain"):
        kr.load(path).explain("ann", 3)


@pytest.mark.parametrize("weighting", ["linear", "bm25"])
def test_the_smallest_values_make_a_file_that_loads(path, weighting):
    matrix = sp.csr_array(np.array([[1e-45, 1e-60, 0], [0, 1e-45, 1e-45], [1e-60, 0, 0]]))
    kr.WMF(factors=1, alpha=1, weighting=weighting).fit(matrix).save(path)
    assert len(kr.load(path).recommend(n=1)) == 3


def test_missing_files_and_folders(path):
    with refused("does not exist", FileNotFoundError):
        kr.load(path.with_name("other.kith"))
    with refused("its folder does not exist", FileNotFoundError):
        kr.load(path).save(path.parent / "nowhere" / "model.kith")


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX modes and limits")
def test_a_new_file_follows_the_umask_and_a_full_disk_keeps_the_old_one(path):
    os.umask(umask := os.umask(0))
    assert stat.S_IMODE(path.stat().st_mode) == 0o666 & ~umask
    before = path.read_bytes()
    code = """
        import resource, sys, kithrec as kr
        model = kr.WMF().fit(kr.datasets.synthetic())
        resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))
        try:
            model.save(sys.argv[1])
        except kr.KithrecError as error:
            print(error)
    """
    assert "File too large" in run_python(code, path)
    assert (path.read_bytes(), list(path.parent.iterdir())) == (before, [path])
