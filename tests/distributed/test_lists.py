from contextlib import nullcontext

import pandas as pd
import pytest

import kithrec as kr
from kithrec.distributed import lists
from tests.support import funnel_data, funnel_log, refused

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


@pytest.mark.parametrize(("kind", "with_seen"), [(kr.ItemKNN, False), (kr.Popularity, True), (kr.WMF, False)])
def test_diversity_goes_by_every_user_and_not_by_those_of_a_part(client, files, tmp_path, monkeypatch, kind, with_seen):
    monkeypatch.setattr(lists, "_PART_USERS", 40)
    model = kind().fit(kr.Interactions.read(files))
    seen = files if with_seen else None
    kr.distributed.write_recommendations(model, tmp_path / "lists", client, 6, diversity=0.7, seen=seen)
    found = pd.read_parquet(tmp_path / "lists").sort_values(["user", "rank"], ignore_index=True)
    pd.testing.assert_frame_equal(found, model.recommend(n=6, diversity=0.7), check_dtype=False, check_exact=True)


def test_a_damaged_model_file_gives_no_lists(client, files, tmp_path):
    kr.WMF().fit(kr.Interactions.read(files)).save(path := tmp_path / "m.kith")
    contents = bytearray(path.read_bytes())
    contents[len(contents) // 2] ^= 1
    path.write_bytes(contents)
    with refused("damaged"):
        kr.distributed.write_recommendations(path, tmp_path / "lists", client)
    assert [own.name for own in tmp_path.iterdir()] == ["m.kith"]


@pytest.mark.parametrize("name", ["allow", "deny"])
@pytest.mark.parametrize("with_seen", [False, True])
def test_pairs_hold_for_each_user_alone(client, files, tmp_path, monkeypatch, name, with_seen):
    monkeypatch.setattr(lists, "_PART_USERS", 40)
    model = kr.WMF(factors=4).fit(kr.Interactions.read(files))
    model.save(path := tmp_path / "m.kith")
    longer = model.recommend(n=6)
    pairs = longer.query("rank in (1, 3, 5)").sample(frac=1, random_state=0)
    seen = files if with_seen else None
    kr.distributed.write_recommendations(path, tmp_path / "lists", client, 3, seen=seen, **{name: pairs})
    found = pd.read_parquet(tmp_path / "lists").sort_values(["user", "rank"])
    assert found["item"].tolist() == longer["item"][longer["rank"] % 2 == (name == "allow")].tolist()


def test_an_option_that_would_do_nothing_is_refused(client, files, tmp_path):
    model = kr.Popularity().fit(kr.Interactions.read(files))
    with refused("how to read seen="):
        kr.distributed.write_recommendations(model, tmp_path / "lists", client, aggregate="max")


@pytest.mark.parametrize("kind", [kr.WMF, kr.Blend])
def test_sessions_and_carts_hold_for_each_user_and_guest(client, tmp_path, monkeypatch, kind):
    monkeypatch.setattr(lists, "_PART_USERS", 20)
    model = kind(random_state=0).fit(funnel_data(funnel_log()))
    visits = {"session": funnel_log(users=90, rows=70).drop(columns="day"), "cart": funnel_log(users=99, rows=50)}
    kr.distributed.write_recommendations(model, tmp_path / "lists", client, 4, on_unknown="popular", **visits)
    found = pd.read_parquet(tmp_path / "lists").sort_values(["user", "rank"], ignore_index=True)
    expected = model.recommend(n=4, on_unknown="popular", **visits).sort_values(["user", "rank"], ignore_index=True)
    assert found["user"].nunique() > len(model.user_ids_) + 20  # The guests fill two parts.
    pd.testing.assert_frame_equal(found, expected, check_dtype=False)
    with refused("from their session or cart", KeyError):
        kr.distributed.write_recommendations(model, tmp_path / "other", client, **visits)
    with refused("one user's"):
        kr.distributed.write_recommendations(model, tmp_path / "other", client, cart=["i01"])


def test_campaigns_pages_and_buying_again(client, tmp_path, monkeypatch):
    monkeypatch.setattr(lists, "_PART_USERS", 25)
    catalogue = {"product": [f"i{number:02}" for number in range(30)], "margin": range(30)}
    model = kr.Blend(random_state=0).fit(funnel_data(funnel_log(), item_features=catalogue))
    model.write_recommendations(sent := tmp_path / "sent.parquet", n=2)
    campaign = {"boost": [(("margin", ">", 20), 3)], "pin": {"i05": 3}, "offset": 1, "deny": sent}
    for folder, rules in (("a", campaign), ("b", {"only_seen": True})):
        kr.distributed.write_recommendations(model, tmp_path / folder, client, 4, **rules)
        found = pd.read_parquet(tmp_path / folder).sort_values(["user", "rank"], ignore_index=True)
        pd.testing.assert_frame_equal(found, model.recommend(n=4, **rules), check_dtype=False)
