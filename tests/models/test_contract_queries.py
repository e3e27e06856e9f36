from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal

import kithrec as kr
from kithrec.models.internals import state_of
from kithrec.models.recency import Habits
from kithrec.training.weights import ItemScores
from tests.reference import rank
from tests.support import interactions, refused, triples

USER = "jazz-fan-001"
OTHER = "folk-fan-002"
ITEM = "jazz-003"


def all_scores(model):
    users, items = np.meshgrid(model.user_ids_, model.item_ids_, indexing="ij")
    return model.score(users.ravel(), items.ravel()).reshape(users.shape)


def lists(table):
    return table.groupby("user", sort=False)["item"].agg(list).to_dict()


def test_a_score_is_the_sum_of_its_three_terms(model, train):
    assert {array.dtype for array in (model.user_embeddings_, model.item_embeddings_, model.item_bias_)} == {
        np.dtype("f4")
    }
    state = state_of(model)
    queries = state.stored_queries(np.arange(train.shape[0], dtype=np.int32), 1)
    sparse = np.zeros(train.shape) if queries.sparse is None else queries.sparse.to_scipy().toarray()
    terms = model.user_embeddings_, model.item_embeddings_, model.item_bias_
    has_nothing = ~(model.user_embeddings_.any(axis=1) | sparse.any(axis=1))
    shares = (train.matrix.toarray() > 0).mean(axis=0)
    popularity = model.item_bias_ if isinstance(state.weights, ItemScores | Habits) else shares
    if isinstance(model, kr.Blend):  # Its embeddings are its base model's. The dense signals fold into longer vectors.
        terms = queries.vectors, state.scorer.item_vectors, state.scorer.item_bias
    assert_allclose(all_scores(model), rank.scores(*terms, has_nothing, popularity, sparse), rtol=1e-5, atol=1e-5)
    assert_array_equal(model.score(USER, train.item_ids), all_scores(model)[0])


@pytest.mark.parametrize("n", [1, 7, 10**12])
@pytest.mark.parametrize("exclude_seen", [True, False])
@pytest.mark.parametrize("filtered", [True, False])
def test_lists_are_the_best_of_what_is_left(model, train, n, exclude_seen, filtered):
    dense = train.matrix.toarray()
    scores = all_scores(model)
    left_out = dense != 0 if exclude_seen else dense < 0
    options = {"exclude_seen": exclude_seen}
    if filtered:
        options |= {"allow": [*train.item_ids[:40], "not in the model"], "deny": set(train.item_ids[30:50])}
        left_out[:, 30:] = True
    expected = [
        (train.user_ids[row], train.item_ids[column], place, scores[row, column])
        for row, best in enumerate(rank.top_n(scores, left_out, n))
        for place, column in enumerate(best, 1)
    ]
    table = model.recommend(n=n, **options)
    assert table.columns.tolist() == ["user", "item", "rank", "score"]
    assert list(table.itertuples(index=False, name=None)) == expected
    everything = pd.MultiIndex.from_product([train.user_ids, train.item_ids[::-1]]).to_frame()
    assert_frame_equal(model.recommend(n=n, candidates=everything, **options), table)
    for user in (USER, "nobody", "glutton", "grump"):
        items, item_scores = model.recommend_arrays(user, n, **options)
        assert list(zip(items, item_scores, strict=True)) == [(row[1], row[3]) for row in expected if row[0] == user]


def test_users_come_in_the_order_asked(model):
    for form in (list, tuple, np.array, pd.Series, iter):
        assert model.recommend(form([OTHER, USER, OTHER]), 1)["user"].tolist() == [OTHER, USER, OTHER]
    assert model.recommend([]).shape == model.recommend(USER, allow=[]).shape == (0, 4)


def test_unknown_ids(model):
    with refused('does not know the user "stranger".*on_unknown="popular"', KeyError):
        model.recommend([USER, "stranger"])
    for query in (model.recommend_arrays, model.similar_users, model.similar_items, lambda it: model.score(USER, it)):
        with refused('"stranger"', KeyError):
            query("stranger")
    popular = lists(model.recommend("nobody"))["nobody"]
    assert lists(model.recommend(["stranger", USER], on_unknown="popular"))["stranger"] == popular
    assert model.recommend_arrays("stranger", on_unknown="popular")[0].tolist() == popular
    assert list(lists(model.recommend(["stranger", USER], on_unknown="skip"))) == [USER]


def test_candidates_are_each_users_own(model):
    candidates = {"item": ["unused", "gone", ITEM, "unused"], "user": [OTHER, OTHER, "nobody", OTHER]}
    with pytest.warns(kr.KithrecWarning, match="Ignored 1 candidate item.*gone"):
        assert lists(model.recommend(candidates=candidates)) == {OTHER: ["unused"], "nobody": [ITEM]}


def test_integer_ids_are_ids_and_not_rows(make):
    rows = [(1000 - 7 * user, 50 * (user % 4 + step)) for user in range(12) for step in (1, 2)]
    model = make().fit(interactions(*rows, friends={"a": [1000, 993], "b": [986, 979]}))
    table = model.recommend(1000)
    assert (set(table["item"]), table["user"].dtype, table["item"].dtype) == ({150, 200, 250}, np.int64, np.int64)
    for spelling in ("1000", " 1000", np.int16(1000), 1000.0):
        assert_frame_equal(model.recommend(spelling), table)
    for unknown in (0, "01000", 1000.5, 2**70):
        with refused("does not know the user", KeyError):
            model.recommend(unknown)
    assert model.recommend([1000, "x"], 1, on_unknown="popular")["user"].tolist() == [1000, "x"]


def test_a_training_row_encodes_to_its_users_vector(model, train):
    assert_allclose(model.transform(train), model.user_embeddings_, atol=2e-4)


def test_new_rows_are_matched_by_id(model, train):
    history = {item: value for (user, item), value in triples(train).items() if user == USER}
    expected = model.transform([history])
    assert expected.shape == (1, model.item_embeddings_.shape[1])
    assert_array_equal(model.transform(train.matrix[:1]), expected)
    newcomer = interactions(*[("new", *pair) for pair in history.items()])
    assert_array_equal(model.transform(newcomer), expected)
    assert_frame_equal(model.recommend_for(newcomer).drop(columns="user"), model.recommend_for(history))
    assert not set(model.recommend_for(list(history), n=1000)["item"]) & set(history)
    assert model.transform([]).shape == (0, expected.shape[1])


def test_an_empty_history_gets_popular_items(model):
    popular = model.recommend("nobody").drop(columns="user")
    assert_frame_equal(model.recommend_for([]), popular)
    assert_frame_equal(model.recommend_for(), popular)
    with pytest.warns(kr.KithrecWarning, match="Ignored 1 item that the model does not know: gone"):
        assert_frame_equal(model.recommend_for("gone"), popular)


def test_a_new_users_dislike_is_never_recommended(model):
    favourite = model.recommend_for([ITEM])["item"][0]
    assert favourite not in set(model.recommend_for({ITEM: 1, favourite: -1}, n=1000, exclude_seen=False)["item"])


WITHOUT_NEIGHBOURS = pytest.mark.models(where=lambda kind: kind not in (kr.ItemKNN, kr.EASE))


@pytest.mark.filterwarnings("ignore:.*learned no vector")
@pytest.mark.parametrize("side", [pytest.param("item", marks=WITHOUT_NEIGHBOURS), "user"])
def test_similarity_is_cosine_without_the_query_itself(model, side):
    vectors = getattr(model, f"{side}_embeddings_").astype(float)
    ids = getattr(model, f"{side}_ids_")
    has_direction = vectors.any(axis=1) & (ids != "unused")  # That item has only its random start, if anything.
    ids = ids[has_direction]
    vectors = vectors[has_direction]
    unit = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    cosines = pd.DataFrame(unit @ unit.T - 9 * np.eye(len(ids)), ids, ids)
    table = getattr(model, f"similar_{side}s")(n=5)
    assert table.columns.tolist() == [side, "similar", "rank", "score"]
    assert_allclose(table["score"], -np.sort(-cosines, axis=1)[:, :5].ravel(), atol=1e-5)
    assert_allclose(
        table["score"], [cosines.at[pair] for pair in zip(table[side], table["similar"], strict=True)], atol=1e-5
    )


def test_similarity_to_a_user_with_no_vector_is_flagged(model):
    with pytest.warns(kr.KithrecWarning, match=r"no vector for 1 user \(nobody\)"):
        assert model.similar_users("nobody").empty


@pytest.mark.parametrize(
    ("query", "message"),
    [
        (lambda model: model.recommend(USER, n=0), "n must be a whole number of at least 1, not 0"),
        (lambda model: model.recommend_arrays(USER, n=2.5), "n must be"),
        (lambda model: model.recommend_arrays([USER]), "one ID at a time"),
        (lambda model: model.recommend_arrays(USER, on_unknown="ignore"), "on_unknown must be one of"),
        (lambda model: model.recommend(USER, exclude_seen="no"), "True or False"),
        (lambda model: model.score([USER, USER], [ITEM] * 3), "2 users and 3 items"),
        (lambda model: model.recommend_for({ITEM: np.nan}), "finite"),
        (lambda model: model.transform(["a text"]), "not texts"),
        (lambda model: model.transform(interactions((1, 1)).matrix), "the model needs 1 by 91"),
    ],
)
def test_bad_queries(model, query, message):
    with refused(message):
        query(model)


def test_a_query_before_fit(make, train, tmp_path):
    model = make()
    queries = [model.recommend, model.recommend_for, model.similar_items, model.similar_users, lambda: model.params_]
    queries += [lambda: model.score(1, 1), lambda: model.transform(train), lambda: kr.evaluate(model, train)]
    for query in [*queries, lambda: model.recommend_arrays(1), lambda: model.save(tmp_path / "model.kith")]:
        with refused("not fitted yet. Call fit first"):
            query()


def test_queries_change_neither_their_arguments_nor_the_model(model, train):
    matrix = train.matrix
    users = train.user_ids.copy()
    before = model.recommend()
    model.transform(matrix)
    table = model.recommend(users)
    table.loc[:, "score"] = 0
    model.recommend_arrays(USER)[1][:] = 0
    model.params_.clear()
    assert (matrix != train.matrix).nnz == 0
    assert_array_equal(users, train.user_ids)
    assert not model.item_embeddings_.flags.writeable
    assert_frame_equal(model.recommend(), before)


def test_many_threads_may_ask_at_once(make, model, train):
    fresh = make().fit(train)
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda user: fresh.recommend_arrays(user)[0].tolist(), train.user_ids))
    assert answers == list(lists(model.recommend()).values())
