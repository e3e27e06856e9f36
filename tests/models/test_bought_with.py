import numpy as np
import pandas as pd
import pytest

import kithrec as kr
from kithrec.models.queries import bought_with
from tests.reference import item_lists as reference
from tests.support import funnel, read_funnel, refused

pytestmark = pytest.mark.filterwarnings("ignore:Nothing is bought with")


def lines_of(*orders):
    """Each order is a user and a text of items."""
    rows = [(user, number, item) for number, (user, items) in enumerate(orders, 1) for item in items.split(",")]
    return pd.DataFrame(rows, columns=["user", "basket", "item"])


def fitted(lines, **options):
    return kr.Popularity().fit(kr.Interactions.from_frame(lines, basket="basket", **options))


def assert_matches(table, lines):
    assert len(table) > 20
    for item in lines["item"].unique():
        own = table[table["item"] == item]
        assert dict(zip(own["other"], own["score"], strict=True)) == pytest.approx(
            reference.bought_with(lines, item), abs=1e-5
        )
        assert own["score"].is_monotonic_decreasing
        assert own["rank"].tolist() == list(range(1, len(own) + 1))


@pytest.fixture(scope="module")
def lines():
    return funnel(size=3000).dropna(subset="basket").astype({"basket": int})[["user", "basket", "item"]]


@pytest.fixture(scope="module")
def shop(lines):
    items = np.arange(40)
    return fitted(lines, item_features=pd.DataFrame({"item": items, "price": items, "brand": np.array([*"abcd"] * 10)}))


def test_every_model_uses_the_baskets(make, lines, tmp_path):
    friends = pd.DataFrame({"user": range(59), "friend": range(1, 60)})
    model = make().fit(kr.Interactions.from_frame(lines, basket="basket", friends=friends))
    model.save(tmp_path / "model.kith")
    pd.testing.assert_frame_equal(kr.load(tmp_path / "model.kith").bought_with(), fitted(lines).bought_with())


def test_scores_equal_the_reference_in_batches_of_any_size(shop, lines, monkeypatch):
    assert_matches(table := shop.bought_with(n=100), lines)
    monkeypatch.setattr(bought_with, "_BATCH_PAIRS", 100)
    pd.testing.assert_frame_equal(shop.bought_with(n=100), table)
    assert shop.bought_with([3, 1, 3], 1)["item"].tolist() == [3, 1, 3]
    assert shop.bought_with([]).columns.tolist() == ["item", "other", "rank", "score"]


def test_neither_a_bestseller_nor_a_substitute_goes_with_an_item():
    rng = np.random.default_rng(0)
    orders = []
    for user in range(600):
        for _ in range(3):
            extras = [f"case {user % 6}"] * (rng.random() < 0.4) + ["bag"] * (rng.random() < 0.8)
            orders.append((user, ",".join([f"phone {user % 6}{rng.choice(['a', 'b'])}", *extras])))
    assert fitted(lines_of(*orders)).bought_with("phone 2a")["other"].tolist() == ["case 2"]


def test_a_habit_of_one_user_is_one_vote():
    orders = [(1, "tea,jam")] * 30 + [(0, "tea,cup"), (2, "tea,cup")] + [(user, "oats") for user in range(3, 300)]
    assert fitted(lines_of(*orders)).bought_with("tea")["other"].tolist() == ["cup", "jam"]


@pytest.mark.parametrize(
    ("first", "second", "are_twins"),
    [
        ("Milk 1L", "milk, 500 ml", True),
        ("SMALL JAM JAR", "JAM JAR LARGE", True),
        ("Shirt (M)", "Shirt XL", True),
        ("Boot size 9", "Boot size 10", True),
        ("Mug", "Mug", True),
        ("Clock, red", "Green clock", True),
        ("Red cup", "Red saucer", False),
        ("Saga 1", "Saga 2", False),
        ("Phone 128 GB", "Phone case", False),
        ("Learn C", "Learn C++", False),
        ("Small", "Large", False),
        (None, None, False),
    ],
)
def test_the_same_thing_in_another_size_or_colour_is_left_out(first, second, are_twins):
    names = pd.DataFrame({"item": [*"abc"], "name": [first, second, "Oats"]})
    model = fitted(lines_of((1, "a,b"), (2, "c")), item_features=names)
    assert model.bought_with("a")["other"].tolist() == ([] if are_twins else ["b"])


def test_without_baskets_it_uses_histories_and_says_so(lines):
    few = lines.head(300)
    model = kr.Popularity().fit(kr.Interactions.from_frame(few[["user", "item"]]))
    with pytest.warns(kr.KithrecWarning, match="no baskets, so each user's history"):
        assert_matches(model.bought_with(n=100), few.assign(basket=1))


def test_events_at_one_time_are_a_basket_for_a_model_that_keeps_times(lines):
    model = kr.Trending().fit(kr.Interactions.from_frame(lines, time="basket"))
    assert_matches(model.bought_with(n=100), lines)


def test_only_standing_target_events_count():
    log = funnel(size=6000).sort_values("time", kind="stable").assign(basket=lambda log: log["time"] // 10 + 1)
    standing = {}
    for row in log.itertuples():
        own = standing.setdefault((row.user, row.item), [])
        if row.kind == "buy":
            own.append(row.Index)
        elif row.kind == "return" and own:
            own.pop()
    model = kr.Popularity().fit(read_funnel(log))
    assert_matches(model.bought_with(n=100), log.loc[[index for own in standing.values() for index in own]])


def test_it_follows_updates_and_erasures(lines):
    model = kr.WMF(factors=4, random_state=0).fit(kr.Interactions.from_frame(lines[:1500], basket="basket"))
    model.bought_with()
    assert_matches(model.update(lines[1500:]).bought_with(n=100), lines)
    model.update(remove_users=[3, 4], remove_items=2)
    assert_matches(model.bought_with(n=100), lines.query("user not in (3, 4) and item != 2"))


def test_rules_choose_from_every_companion(shop):
    whole = shop.bought_with(n=100)

    def assert_first(expected, **options):
        found = shop.bought_with(n=3, **options)[["item", "other"]].to_numpy().tolist()
        assert found == expected.groupby("item").head(3)[["item", "other"]].to_numpy().tolist() != []

    assert_first(whole.query("other >= 25"), where=[("price", ">=", 25)])
    assert_first(whole.query("other in (5, 6, 30)"), allow=[5, 6, 7, 30], deny=[7])
    assert_first(whole.assign(brand=whole["other"] % 4).drop_duplicates(["item", "brand"]), max_per=("brand", 1))
    page = whole.query("2 < rank <= 5").reset_index(drop=True)
    pd.testing.assert_frame_equal(shop.bought_with(n=3, offset=2), page)
    assert len(shop.bought_with(n=100, diversity=0.5)) == len(whole)


def test_of_very_many_baskets_a_sample_counts(monkeypatch):
    monkeypatch.setattr(bought_with, "_MOST_BASKETS", 300)
    model = fitted(lines_of(*((user, ["tea,cup", "tea,jam", "oats", "oats"][user % 4]) for user in range(4000))))
    assert model.bought_with("tea")["score"].tolist() == pytest.approx([0.27, 0.27], abs=0.08)


def test_what_it_cannot_answer(shop, tmp_path):
    with pytest.warns(kr.KithrecWarning, match=r"Nothing is bought with 1 item \(oats\)"):
        assert fitted(lines_of((1, "tea,cup"), (2, "oats"))).bought_with("oats").empty
    with pytest.raises(kr.UnknownIdError):
        shop.bought_with(99)
    with refused("no one user"):
        shop.bought_with(1, deny=pd.DataFrame({"user": [1], "item": [2]}))
    shop.save(tmp_path / "model.kith", histories=False)
    with refused("without histories"):
        kr.load(tmp_path / "model.kith").bought_with(1)
