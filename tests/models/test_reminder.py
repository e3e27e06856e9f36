"""The plain rules on a log with kinds, in cases worked by hand."""

import pandas as pd
import pytest

import kithrec as kr

# Half of the carted pairs were bought, and none of the viewed. Two users bought a, one bought e, and g was returned.
EVENTS = [
    ("x", "a", "cart", 1),
    ("x", "a", "buy", 2),
    ("y", "a", "buy", 3),
    ("y", "g", "buy", 4),
    ("y", "g", "return", 5),
    ("al", "b", "view", 6),
    ("al", "c", "cart", 7),
    ("al", "d", "view", 8),
    ("al", "b", "view", 9),
    ("al", "e", "buy", 9),
    *((user, "f", "view", 10) for user in "xyz"),
]


def read(events, time="time"):
    log = pd.DataFrame(events, columns=["user", "item", "kind", "time"])
    return kr.Interactions.from_frame(log, kind="kind", undo="return", time=time)


def listed(model, user, n=10, **options):
    return "".join(model.recommend(user, n, **options)["item"])


def test_the_best_kind_comes_first_then_the_latest_then_best_sellers():
    model = kr.Reminder().fit(read(EVENTS))
    assert listed(model, "al") == "cbdafg"
    assert listed(model, "y", 2) == "fe"
    assert "".join(model.recommend_for(n=2)["item"]) == "ae"


def test_the_log_decides_which_kind_is_best():
    swapped = {"view": "cart", "cart": "view"}
    events = [(user, item, swapped.get(kind, kind), time) for user, item, kind, time in EVENTS]
    assert listed(kr.Reminder().fit(read(events)), "al", 3) == "cbd"
    events += [(user, "h", kind, 11) for user in range(20) for kind in ("cart", "buy")]
    assert listed(kr.Reminder().fit(read(events)), "al", 3) == "bdc"


def test_without_times_the_item_that_converts_best_comes_first():
    events = [*EVENTS, ("w", "d", "view", 0), ("w", "d", "buy", 0)]
    assert listed(kr.Reminder().fit(read(events, time=None)), "al", 3) == "cdb"
    assert listed(kr.Reminder().fit(read(events)), "al", 3) == "cbd"


def test_a_session_an_update_and_a_file_keep_the_rule(tmp_path):
    kr.Reminder().fit(read(EVENTS)).save(tmp_path / "model.kith")
    model = kr.load(tmp_path / "model.kith")
    assert listed(model, "al", 4, session=["f"]) == "cfbd"
    model.update({"user": ["al", "al"], "item": ["c", "d"], "kind": ["buy", "view"], "time": [11, 12]})
    assert listed(model, "al", 3) == "dba"
    shares = model.explain("al", "d")
    assert (shares["id"][0], shares["share"].sum()) == ("d", pytest.approx(model.score("al", "d")[0]))


def test_with_no_kinds_it_lists_popular_items(small):
    lists = [rule().fit(small).recommend()[["user", "item"]] for rule in (kr.Reminder, kr.Popularity)]
    assert lists[0].equals(lists[1])


@pytest.mark.parametrize("time", ["time", None])
def test_the_other_rules_count_only_standing_target_events(time):
    data = read(EVENTS, time)
    assert kr.Popularity().fit(data).item_bias_.tolist() == [0.5, 0, 0, 0, 0.25, 0, 0]
    for rule in (kr.Trending, kr.Repeat):
        model = rule().fit(data)
        assert "".join(model.item_ids_[model.item_bias_ > 0]) == "ae"
    assert listed(model, "al", 2, exclude_seen=False) == "ea"
    assert (model.score("al", ["b", "c", "d"]) == 0).all()


@pytest.mark.parametrize("rule", [kr.Popularity, kr.Trending, kr.Repeat, kr.Reminder])
def test_a_log_whose_purchases_were_all_returned_still_gives_lists(rule):
    model = rule().fit(read([("y", "g", "buy", 4), ("y", "g", "return", 5), ("al", "b", "view", 6)]))
    assert listed(model, "al") == "bg"
