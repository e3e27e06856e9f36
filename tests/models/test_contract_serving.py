"""What every model gives to a server, a vector index, and someone who asks why."""

import copy
import multiprocessing
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import faiss
import numpy as np
import pandas as pd
import pytest

import kithrec as kr
from kithrec.models.internals import state_of
from kithrec.ranking import tables
from kithrec.training.weights import ItemScores, Weights
from tests.models.kinds import with_dense_scores
from tests.support import links, refused, table, triples, uses_friends

FAN = "jazz-fan-001"


def test_explain_lists_the_likes_and_friends_behind_a_score(model, train):
    item = model.recommend(FAN, 1)["item"].item()
    shares = model.explain(FAN, item)
    score = model.score(FAN, item).item()
    assert list(shares) == ["kind", "id", "share", "method"] + ["signal"] * isinstance(model, kr.Blend)
    if isinstance(state_of(model).weights, ItemScores) or isinstance(model, kr.Reminder):  # This data has no kinds.
        assert shares[["kind", "share"]].to_numpy().tolist() == [["popularity", score]]
        return
    liked = {one: value for (user, one), value in triples(train).items() if user == FAN}
    friends = {friend for user, friend in links(train) if user == FAN} if uses_friends(model) else set()
    named = shares.dropna()
    assert set(named.query("kind == 'item'")["id"]) == set(liked)
    assert set(named.query("kind == 'friend'")["id"]) == friends
    assert named["share"].is_monotonic_decreasing
    if type(state_of(model).weights).exact_shares is not Weights.exact_shares:
        assert set(shares["method"]) == {"exact"}
        assert "remainder" not in set(shares["kind"])
        assert shares["share"].sum() == pytest.approx(score) == model.explain(FAN, item, n=2)["share"].sum()
    else:
        assert set(shares["method"]) == {"leave-one-out"}
        first = named.query("kind == 'item'").iloc[0]
        less = train.matrix
        less[train.user_ids.tolist().index(FAN), train.item_ids.tolist().index(first["id"])] = 0
        without = kr.Interactions.from_matrix(
            less, user_ids=train.user_ids, item_ids=train.item_ids, friends=train.friends
        )
        lists = (model.recommend_for(data, allow=item).set_index("user") for data in (train, without))
        fall = np.subtract(*(table["score"][FAN] for table in lists))
        assert first["share"] == pytest.approx(fall, abs=1e-4)


def test_explain_names_popularity_and_unknown_ids(model):
    assert model.explain("nobody", "jazz-001")["kind"].tolist() == ["popularity"]
    with refused("does not know the item", KeyError):
        model.explain(FAN, "polka")


def test_explain_shows_what_an_update_moved(small):
    model = kr.WMF(random_state=0).fit(small).update(table(*[(f"new {j}", "jazz-001") for j in range(50)]))
    shares = model.explain(FAN, "jazz-001")
    assert shares["kind"].iloc[-1] == "remainder"
    assert shares["share"].sum() == pytest.approx(model.score(FAN, "jazz-001").item())


@with_dense_scores
def test_faiss_finds_the_same_lists(model, tmp_path):
    model.export(tmp_path / "vectors.npz")
    with np.load(tmp_path / "vectors.npz") as saved:
        users, items, user_ids, item_ids = (saved[f"{s}_{p}"] for p in ("vectors", "ids") for s in ("user", "item"))
        assert saved["fit_id"] == model.fit_id_
    index = faiss.IndexFlatIP(items.shape[1])
    index.add(items)
    asked = user_ids != "grump"  # An index knows nothing of dislikes.
    scores, found = index.search(users[asked], 10)
    own = model.recommend(user_ids[asked], 10, exclude_seen=False)
    np.testing.assert_allclose(scores.ravel(), own["score"], atol=1e-5)
    # Where the items differ, they tie.
    np.testing.assert_allclose(model.score(own["user"], item_ids[found.ravel()]), own["score"], atol=1e-5)


@pytest.mark.parametrize(("name", "read"), [("v.parquet", pd.read_parquet), ("v.csv", pd.read_csv)])
@with_dense_scores
def test_export_as_a_table(model, tmp_path, name, read):
    arrays = model.export(tmp_path / name, names={"jazz-001": "Blue"})
    rows = read(tmp_path / name)
    assert rows["id"].tolist() == [*model.user_ids_, *model.item_ids_]
    assert rows.query("id == 'jazz-001'")["name"].item() == "Blue"
    both = np.vstack([arrays["user_vectors"], arrays["item_vectors"]])
    np.testing.assert_array_equal(rows.filter(like="factor_").to_numpy(np.float32), both)


def test_a_file_without_histories_answers_what_it_can(model, tmp_path):
    with pytest.warns(kr.KithrecWarning, match="Dislikes"):
        model.save(tmp_path / "bare.kith", histories=False)
    assert b"history." not in (tmp_path / "bare.kith").read_bytes()
    assert b"friends." not in (tmp_path / "bare.kith").read_bytes()
    bare = kr.load(tmp_path / "bare.kith")
    weights = state_of(bare).weights
    if (
        type(weights).stored_queries is Weights.stored_queries or weights.has_sparse_term
    ):  # The model ranks from the history itself.
        with refused("saved without histories"):
            bare.recommend(FAN, exclude_seen=False)
    else:
        assert bare.recommend(FAN, exclude_seen=False).equals(model.recommend(FAN, exclude_seen=False))
    assert bare.recommend_for(["jazz-001"]).equals(model.recommend_for(["jazz-001"]))
    queries = [lambda: bare.recommend(FAN), lambda: bare.recommend_arrays(FAN), lambda: bare.update(remove_users=FAN)]
    for query in queries + [lambda: bare.explain(FAN, "jazz-001")] * (not isinstance(weights, ItemScores)):
        with refused("saved without histories"):
            query()


def answers(model, user):
    items, scores = model.recommend_arrays(user)
    return items.tolist(), scores.tolist(), model.recommend_for(items[:3].tolist())["item"].tolist()


def test_many_threads_get_the_same_answers(model, tmp_path):
    model.save(tmp_path / "m.kith")
    loaded = kr.load(tmp_path / "m.kith")
    users = model.user_ids_[:64]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda user: answers(loaded, user), users)) == [answers(model, user) for user in users]


def test_a_query_during_an_update_sees_one_state_or_the_other(small):
    model = kr.WMF(random_state=0).fit(small)
    users = small.user_ids[1:40]
    twin = copy.deepcopy(model)
    states = [twin.recommend(FAN)] + [twin.update(remove_users=user).recommend(FAN) for user in users if user != FAN]
    with ThreadPoolExecutor(1) as pool:
        updates = pool.submit(lambda: [model.update(remove_users=user) for user in users if user != FAN])
        while not updates.done():
            assert any(map(model.recommend(FAN).equals, states))
    assert updates.result()[-1].fit_id_ == twin.fit_id_


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_a_forked_worker_answers(model):
    expected = model.recommend()
    context = multiprocessing.get_context("fork")
    child = context.Process(target=lambda: pd.testing.assert_frame_equal(model.recommend(), expected), daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0


@pytest.mark.parametrize(("name", "read"), [("all.parquet", pd.read_parquet), ("all.csv.gz", pd.read_csv)])
def test_streamed_lists_are_those_of_recommend(model, tmp_path, monkeypatch, name, read):
    monkeypatch.setattr(tables, "_BATCH_ROWS", 200)
    model.write_recommendations(tmp_path / name, n=5, deny=iter(["jazz-001"]))
    expected = model.recommend(n=5, deny="jazz-001")
    pd.testing.assert_frame_equal(read(tmp_path / name), expected, check_dtype=False, atol=1e-6)


def test_streaming_takes_no_more_memory_for_more_users(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "_BATCH_ROWS", 5000)
    model = kr.WMF(factors=4, epochs=1).fit(kr.datasets.synthetic(users=2000, items=200, events=20_000, random_state=0))
    peaks = []
    for count in (500, 500, 2000):
        tracemalloc.start()
        model.write_recommendations(tmp_path / "all.parquet", model.user_ids_[:count], n=50)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.5 * peaks[1]
