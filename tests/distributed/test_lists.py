from contextlib import nullcontext

import pandas as pd
import pytest

import kithrec as kr
from kithrec.distributed import lists
from tests.support import refused

pytestmark = pytest.mark.filterwarnings("ignore:Left out")


@pytest.mark.parametrize(("kind", "min_value"), [(kr.WMF, None), (kr.RBM, None), (kr.Popularity, None), (kr.WMF, 2)])
def test_lists_for_everyone(client, files, tmp_path, kind, min_value):
    model = kind().fit(kr.Interactions.read(files, value="value", min_value=min_value))
    with nullcontext() if min_value else pytest.warns(kr.KithrecWarning, match="Dislikes"):
        model.save(tmp_path / "m.kith", histories=False)
    bare = kr.load(tmp_path / "m.kith")
    expected = model.recommend(n=4, deny="jazz-001")
    for folder, source, seen in (("a", model, None), ("b", bare, files)):
        kr.distributed.write_recommendations(source, tmp_path / folder, client, 4, deny="jazz-001", seen=seen)
        found = pd.read_parquet(tmp_path / folder).sort_values(["user", "rank"], ignore_index=True)
        pd.testing.assert_frame_equal(found, expected, check_dtype=False, check_exact=True)
    with refused("seen="):
        kr.distributed.write_recommendations(bare, tmp_path / "c", client)
    with refused("new folder", OSError):
        kr.distributed.write_recommendations(model, tmp_path / "a", client)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a", "b", "m.kith"]
    (tmp_path / "ordinary").mkdir()
    assert (tmp_path / "a").stat().st_mode == (tmp_path / "ordinary").stat().st_mode


@pytest.mark.parametrize("kind", [kr.WMF, kr.Blend, kr.ItemKNN, kr.EASE, kr.Repeat, kr.Trending, kr.ExpoMF])
def test_lists_from_a_file_that_is_read_in_slices(client, files, tmp_path, monkeypatch, kind):
    monkeypatch.setattr(lists, "_PART_USERS", 40)
    model = kind().fit(kr.Interactions.read(files, value="value", time="time"))
    model.save(path := tmp_path / "m.kith")
    kr.distributed.write_recommendations(path, tmp_path / "lists", client, 4)
    assert len(list((tmp_path / "lists").iterdir())) == 4
    found = pd.read_parquet(tmp_path / "lists").sort_values(["user", "rank"], ignore_index=True)
    pd.testing.assert_frame_equal(found, model.recommend(n=4), check_dtype=False)


def test_a_damaged_model_file_gives_no_lists(client, files, tmp_path):
    kr.WMF().fit(kr.Interactions.read(files)).save(path := tmp_path / "m.kith")
    contents = bytearray(path.read_bytes())
    contents[len(contents) // 2] ^= 1
    path.write_bytes(contents)
    with refused("damaged"):
        kr.distributed.write_recommendations(path, tmp_path / "lists", client)
    assert [own.name for own in tmp_path.iterdir()] == ["m.kith"]
