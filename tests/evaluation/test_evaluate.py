from math import log2

import numpy as np
import pytest

import kithrec as kr
from kithrec.evaluation import evaluator
from tests.reference.metrics import metrics
from tests.support import interactions, refused


@pytest.fixture(scope="module")
def model():
    """Ranks a, b, c, d, e, f in that order. Of those, "ann" has seen none, and "bo" has seen a."""
    crowd = [(f"u{user}", item) for count, item in enumerate("fedcba", 2) for user in range(count)]
    return kr.Popularity().fit(interactions(*crowd, ("ann", "z"), ("bo", "a")))


def test_a_case_worked_by_hand(model):
    # Ann's list is a b c, with hits at ranks 1 and 3 of her 4 items. Bo's is b c d, with his one item at rank 2.
    test = interactions(*[("ann", item) for item in "acef"], ("bo", "c"))
    expected = {
        "recall@3": (2 / 4 + 1) / 2,
        "capped_recall@3": (2 / 3 + 1) / 2,
        "precision@3": (2 / 3 + 1 / 3) / 2,
        "map@3": ((1 + 2 / 3) / 3 + 1 / 2) / 2,
        "ndcg@3": ((1 + 1 / 2) / (1 + 1 / log2(3) + 1 / 2) + 1 / log2(3)) / 2,
        "hit_rate@1": 1 / 2,
        "mrr@3": (1 + 1 / 2) / 2,
        "coverage@3": 4 / 7,
        "precision@100": (4 / 100 + 1 / 100) / 2,
        "coverage@100": 1,
    }
    result = kr.evaluate(model, test, metrics=expected)
    assert dict(result) == pytest.approx(expected)
    assert result.per_user["recall@3"].to_dict() == {"ann": 0.5, "bo": 1}


def test_unknown_items_are_misses_and_unknown_users_get_popular_items(model):
    result = kr.evaluate(
        model, interactions(("ann", "a"), ("ann", "new"), ("bo", "new"), ("cy", "a")), metrics="recall@1"
    )
    assert result.per_user["recall@1"].to_dict() == {"ann": 0.5, "bo": 0, "cy": 1}
    assert (result.unknown_items, result.unknown_users) == (2, 1)
    assert "1 user unknown to the model" in repr(result)


def test_pairs_left_out_of_the_ranking_leave_the_truth_too(model):
    test = interactions(("bo", "a"), ("bo", "b"), ("bo", "c"), ("ann", "z"))
    result = kr.evaluate(model, test, metrics=["recall@1"], exclude=interactions(("bo", "b")))
    assert (result.per_user["recall@1"].to_dict(), result.dropped_pairs) == ({"bo": 1}, 3)
    repeats = kr.evaluate(model, test, metrics=["recall@1"], exclude_seen=False)
    assert (repeats["recall@1"], repeats.dropped_pairs) == (pytest.approx(1 / 6), 0)


def test_a_held_out_dislike_is_no_hit(model):
    test = interactions(("ann", "a", -1), ("ann", "b", 1), ("bo", "b", -1))
    assert kr.evaluate(model, test, metrics=["mrr@5"]).per_user["mrr@5"].to_dict() == {"ann": 0.5}


def test_metrics_match_the_reference_across_batches_and_id_orders(small, monkeypatch):
    monkeypatch.setattr(evaluator, "_BATCH_CELLS", 100)
    train, test = kr.split.per_user(small, test_size=0.4, random_state=0)
    model = kr.WMF(random_state=0).fit(train)
    held = test.to_frame()
    lists = model.recommend(n=7).groupby("user")["item"].agg(list)
    expected = {user: metrics(lists[user], set(rows["item"]), 7) for user, rows in held.groupby("user")}
    names = {f"{kind}@7": kind for kind in metrics([], {0}, 1)}
    for form in (test, test.matrix, kr.Interactions.from_frame(held)):
        found = kr.evaluate(model, form, metrics=names).per_user.rename(columns=names)
        assert found.to_dict("index") == {user: pytest.approx(values) for user, values in expected.items()}


def test_history_encodes_its_users_afresh(small):
    train, history, test = kr.split.new_users(small, random_state=0)
    model = kr.WMF(random_state=0).fit(train)
    lists = model.recommend_for(history, n=5).groupby("user")["item"].agg(list)
    expected = [metrics(lists[user], set(rows["item"]), 5)["ndcg"] for user, rows in test.to_frame().groupby("user")]
    assert kr.evaluate(model, test, history=history, metrics="ndcg@5")["ndcg@5"] == pytest.approx(np.mean(expected))
    assert kr.evaluate(model, test, metrics="ndcg@5")["ndcg@5"] < np.mean(expected)


@pytest.mark.parametrize(
    ("test", "options", "message"),
    [
        (interactions(("ann", "a")), {"metrics": ["recall"]}, '"recall" is not a metric'),
        (interactions(("ann", "a")), {"metrics": ["recall@0"]}, "is not a metric"),
        (interactions(("ann", "a")), {"metrics": ["auc@5"]}, "The names are recall, capped_recall"),
        (interactions(("ann", "a")), {"metrics": []}, "metrics is empty"),
        (interactions(("bo", "a")), {}, "seen in training.*exclude_seen=False"),
        (interactions(("bo", "b", -1)), {}, "has no like"),
        (interactions(("a", "bo")), {}, "knows none of the held-out items"),
        (interactions(("ann", "a")).matrix, {}, "is 1 by 1, and the model needs 9 by 7"),
        ("test.csv", {}, "must be an Interactions"),
    ],
)
def test_bad_input(model, test, options, message):
    with refused(message):
        kr.evaluate(model, test, **options)
