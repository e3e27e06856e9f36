"""Each change to a model takes effect or fails aloud, and each query sees one state."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import kithrec as kr
from tests.support import refused


def test_updates_from_several_threads_all_take_effect(make, train):
    model = make().fit(train)
    users = [f"new-{number}" for number in range(24)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda user: model.update({"user": [user], "item": [train.item_ids[0]]}), users))
    assert set(model.user_ids_) == {*train.user_ids, *users}


def test_a_callback_cannot_start_a_change_that_would_be_lost(small):
    with refused("callback cannot fit or update"):
        kr.WMF(epochs=2).fit(small, callback=lambda model, _: model.update(remove_users=small.user_ids[0]))


def test_saving_an_update_does_not_undo_someone_elses(small, tmp_path):
    path = tmp_path / "model.kith"
    (ann, bo, cy) = small.user_ids[:3]
    kr.Popularity().fit(small).save(path)
    first = kr.load(path)
    second = kr.load(path)
    first.update(remove_users=ann).save(path)
    with refused("changed after this model was loaded", OSError):
        second.update(remove_users=bo).save(path)
    first.update(remove_users=cy).save(path)
    assert set(small.user_ids) - set(kr.load(path).user_ids_) == {ann, cy}


@pytest.mark.skipif(sys.platform == "win32", reason="there the later command fails aloud, and does not wait")
@pytest.mark.slow
def test_commands_that_update_one_file_take_turns(small, tmp_path):
    kr.WMF(epochs=1).fit(small).save(path := tmp_path / "model.kith")
    command = [sys.executable, "-m", "kithrec", "update", path, "-o", path, "--remove-user"]
    running = [subprocess.Popen([*command, user]) for user in small.user_ids[:3]]
    assert [process.wait(120) for process in running] == [0, 0, 0]
    assert kr.load(path).user_ids_.tolist() == small.user_ids[3:].tolist()


QUERIES = {
    "recommend": lambda model, text: model.recommend(),
    "recommend_arrays": lambda model, text: model.recommend_arrays(3),
    "recommend_arrays for a stranger": lambda model, text: model.recommend_arrays(-5, on_unknown="popular"),
    "recommend_for": lambda model, text: model.recommend_for(text.split()[:2]),
    "similar_items": lambda model, text: model.similar_items(),
    "nearest_words": lambda model, text: model.nearest_words(text.split()[0]),
    "score": lambda model, text: model.score(3, text.split()[0]),
    "explain": lambda model, text: model.explain(3, text.split()[0]),
    "transform": lambda model, text: model.transform([text]),
    "complete": lambda model, text: model.complete(text),
    "nearest_documents": lambda model, text: model.nearest_documents(text),
    "exposure": lambda model, text: model.exposure(3),
}


@pytest.mark.parametrize("query", QUERIES.values(), ids=QUERIES)
def test_a_query_reads_the_models_state_once(texts, query, monkeypatch):
    """An update swaps the state whole, so a second reading might find other IDs."""
    model = kr.ExpoMF(factors=3, epochs=1).fit(kr.Corpus.from_texts(texts))
    state = kr.ExpoMF._state
    readings = []
    monkeypatch.setattr(kr.ExpoMF, "_state", property(lambda own: readings.append(own is model) or state.fget(own)))
    query(model, texts[0])
    assert sum(readings) == 1
