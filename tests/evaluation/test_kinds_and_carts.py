"""With kinds, only standing target events are the truth; with baskets, carts are cut from them."""

import pandas as pd
import pytest

import kithrec as kr
from kithrec.data.interactions import as_dataset
from kithrec.evaluation import carts
from kithrec.models.internals import algorithm_of, state_of
from kithrec.selection.cart_scorer import CartScorer
from kithrec.training.ranker import StateRanker
from kithrec.training.validation import objective
from tests.support import funnel, read_funnel, refused

TRAIN = [
    ("al", "b", "view"),
    ("al", "c", "cart"),
    ("al", "e", "buy"),
    ("bo", "a", "cart"),
    ("bo", "a", "buy"),
    ("bo", "d", "view"),
    ("cy", "a", "buy"),
]
TEST = [
    ("al", "b", "buy"),  # Browsed.
    ("al", "a", "buy"),  # Discovered.
    ("al", "new", "buy"),  # Discovered, and unknown to the model.
    ("al", "e", "buy"),  # Repeated.
    ("al", "c", "view"),
    ("bo", "d", "buy"),
    ("bo", "d", "return"),
    ("bo", "c", "buy"),  # Discovered: looking at it in the test does not count.
    ("bo", "c", "view"),
    ("cy", "e", "cart"),
]
BOUGHT = {"user": ["al"] * 4 + ["bo"], "item": ["b", "a", "new", "e", "c"]}
LISTS = {"user": ["al"] * 3 + ["bo"] * 3, "item": list("cbadeb"), "rank": [1, 2, 3] * 2}  # As Reminder makes them.


def read(events):
    return kr.Interactions.from_frame(
        pd.DataFrame(events, columns=["user", "item", "kind"]), kind="kind", undo="return"
    )


@pytest.mark.parametrize("test", [read(TEST), kr.Interactions.from_frame(BOUGHT)], ids=["kinds", "no kinds"])
@pytest.mark.parametrize("of_lists", [False, True])
def test_purchases_are_the_truth_and_discoveries_are_scored_apart(test, of_lists):
    system, options = (LISTS, {"train": read(TRAIN)}) if of_lists else (kr.Reminder().fit(read(TRAIN)), {})
    result = kr.evaluate(system, test, metrics=["recall@3", "mrr@3", "coverage@3"], **options)
    assert result.per_user["recall@3"].to_dict() == {"al": 2 / 3, "bo": 0}
    assert (result.dropped_pairs, result.unknown_items) == (1, 1)
    assert result.discovery.to_dict("index") == {
        "browsed": {"share": 1 / 4, "users": 1, "recall@3": 1, "mrr@3": 1 / 2},
        "discovered": {"share": 3 / 4, "users": 2, "recall@3": 1 / 4, "mrr@3": 1 / 6},
    }


def test_repeats_are_a_third_part():
    found = kr.evaluate(kr.Repeat().fit(read(TRAIN)), read(TEST), metrics="recall@1", exclude_seen=False).discovery
    assert found["share"].to_dict() == {"browsed": 0.2, "discovered": 0.6, "repeated": 0.2}
    assert found["recall@1"].tolist() == [0, 0, 1]


def test_a_history_tells_what_a_new_user_browsed():
    model = kr.Reminder().fit(read(TRAIN))
    test = kr.Interactions.from_frame({"user": ["di"], "item": ["d"]})
    found = kr.evaluate(model, test, metrics="recall@1", history=read([("di", "d", "view"), ("di", "e", "buy")]))
    assert found.discovery.to_dict("index") == {"browsed": {"share": 1, "users": 1, "recall@1": 1}}


def test_a_test_with_no_standing_purchase_is_refused_and_plain_data_has_no_parts(small):
    with refused("no target event"):
        kr.evaluate(kr.Reminder().fit(read(TRAIN)), read(TEST[4:7]))
    train, test = kr.split.per_user(small, random_state=0)
    assert kr.evaluate(kr.Popularity().fit(train), test).discovery is None


def purchases_alone(data):
    targets = as_dataset(data).targets().to_scipy()
    return kr.Interactions.from_matrix(targets, user_ids=data.user_ids, item_ids=data.item_ids)


def test_validation_tuning_and_comparing_score_purchases():
    data = read_funnel(funnel())
    train, test = kr.split.by_time(data)
    model = kr.WMF(factors=4, epochs=1, random_state=0).fit(train, validation=test, metric="recall@5")
    expected = kr.evaluate(model, purchases_alone(test), metrics="recall@5")
    assert model.validation_scores_ == [pytest.approx(expected["recall@5"])]

    found = kr.tune(kr.Trending(), train, validation=test, trials=1, metric="recall@5")
    assert found.default_score == kr.evaluate(found.model, purchases_alone(test), metrics="recall@5")["recall@5"]

    result = kr.compare(data, models="reminder", metric="recall@5", random_state=0)
    expected = kr.evaluate(kr.Reminder().fit(train), purchases_alone(test), metrics="recall@5")
    assert result.table.set_index("model")["recall@5"]["Reminder"] == expected["recall@5"]
    row = result.breakdown.set_index("model").loc["Reminder"]
    assert row[["browsed", "discovered"]].tolist() == expected.discovery["recall@5"].tolist()
    assert f"already browsed {expected.discovery['share']['browsed']:.0%}" in result.to_html()


def test_validation_on_new_users_hides_only_purchases():
    """Each new user viewed, and then bought, the same five items. The rule finds whichever is hidden."""
    users = range(1000, 1010)
    events = [(user, item, kind) for user in users for item in "abcde" for kind in ("view", "buy")]
    train = read([*TRAIN, *(("x", item, "buy") for item in "fghij")])
    model = kr.Reminder().fit(train)
    score = objective(algorithm_of(model), as_dataset(train), as_dataset(read(events)), "recall@1")
    assert score(state_of(model)) == 1


def baskets(*orders, **options):
    lines = [(user, item, time, number) for number, (user, items, time) in enumerate(orders) for item in items]
    frame = pd.DataFrame(lines, columns=["user", "item", "time", "order"])
    return as_dataset(kr.Interactions.from_frame(frame, time="time", **options))


def halves(train, held, seed=0):
    parts = carts.cut_baskets(train, held, seed)
    return {
        user: tuple("".join(held.items.values[part.rows.row(row).indices]) for part in parts)
        for row, user in enumerate(held.users.values)
        if parts[0].rows.lengths()[row]
    }


@pytest.mark.parametrize("options", [{}, {"basket": "order"}])
def test_a_cart_is_half_of_a_known_users_first_large_basket(options, monkeypatch):
    train = baskets(("al", "a", 1), ("bo", "a", 1), ("cy", "a", 1), **options)
    orders = ("al", "abbc", 2), ("al", "defgh", 3), ("al", "abcd", 4), ("bo", "abcd", 3), ("cy", "abc", 3)
    held = baskets(*orders, ("stranger", "abcd", 3), **options)
    found = halves(train, held)
    assert {user: (len(cart), "".join(sorted(cart + rest))) for user, (cart, rest) in found.items()} == {
        "al": (2, "defgh"),
        "bo": (2, "abcd"),
    }
    assert halves(train, held) == found
    assert any(halves(train, held, seed) != found for seed in (1, 2, 3))
    monkeypatch.setattr(carts, "MOST_CARTS", 1)
    assert len(halves(train, held)) == 1


def test_a_basket_column_beats_times_and_chance_ties_make_no_baskets():
    train = baskets(("al", "a", 1))
    assert carts.cut_baskets(train, baskets(("al", "ab", 2), ("al", "cd", 2), basket="order"), 0) is None
    assert carts.cut_baskets(train, baskets(("al", "ab", 2), ("al", "cd", 2)), 0) is not None
    singles = [("al", "e", time) for time in range(3, 8)]
    assert carts.cut_baskets(train, baskets(("al", "abcd", 2), *singles), 0) is None


def test_views_and_returned_items_are_in_no_cart():
    events = [("al", item, "buy") for item in "abcde"] + [("al", "f", "view"), ("al", "e", "return")]
    frame = pd.DataFrame(events, columns=["user", "item", "kind"]).assign(order=1)
    held = as_dataset(kr.Interactions.from_frame(frame, kind="kind", undo="return", basket="order"))
    assert sorted("".join(halves(held, held)["al"])) == list("abcd")


def test_carts_are_scored_beside_the_plain_rules():
    """Twelve best sellers fill Popularity's ten places. Only other users' baskets tell what goes with w, x, y or z."""
    sellers = [(f"fan{number}", "abcdefghijkl", 1) for number in range(3)]
    train = baskets(*sellers, ("bo", "wxyz", 1), ("al", "a", 1), basket="order")
    scorer = CartScorer.of(train, baskets(("al", "wxyz", 2), basket="order"))
    popular = StateRanker(state_of(kr.Popularity().fit(train)))
    quality = scorer.quality({"Popularity": scorer.scores(popular)})
    assert quality.table.to_numpy().tolist() == [["Popularity", 0, 0], ["Repeat", 0, 0], ["Bought together", 1, 1]]
    assert quality.carts == 1
