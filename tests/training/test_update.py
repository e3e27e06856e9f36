"""An update reads its events as the training data was read, also after the model has been saved."""

import pandas as pd
import pytest

import kithrec as kr
from tests.support import interactions, refused, training_data, triples


@pytest.fixture
def saved(tmp_path):
    def saved(model):
        model.save(tmp_path / "model.kith")
        return kr.load(tmp_path / "model.kith")

    return saved


def history(model):
    return triples(training_data(model))


@pytest.mark.parametrize(
    ("log", "options", "today", "new"),
    [
        ("user,item\n1.0,5\n2.0,6\n", {}, "user,item\n1,6\n", (1, 6)),
        ("user,item\n1,5\n2,6\n", {}, "user,item\n1.0,6.0\n", (1, 6)),
        ("at,a,b\n90,1,5\n91,2,6\n", {"time": "at"}, "at,a,b\n92,1,6\n", (1, 6)),
        ("a,b\n1,5\n2,6\n", {}, "b,a\n6,1\n", (1, 6)),
        ("ann,x\nbo,y\n", {"header": False}, "ann,y\n", ("ann", "y")),
        ("ann,x\nbo,y\n", {"header": False}, "user,item\nann,y\n", ("ann", "y")),
        ("a^b\n1^5\n2^6\n", {"separator": "^"}, "a^b\n1^6\n", (1, 6)),
        ("a^b\n1^5\n2^6\n", {"separator": "^"}, "a,b\n1,6\n", (1, 6)),
        ("Title\na,b\n1,5\n2,6\n", {"skip_rows": 1}, "Title\na,b\n1,6\n", (1, 6)),
        ("Title\na,b\n1,5\n2,6\n", {"skip_rows": 1}, "a,b\n1,6\n", (1, 6)),
        (
            "user,item\n1,é\n2,x\n".encode("cp1252"),
            {"encoding": "cp1252"},
            "user,item\n2,é\n".encode("cp1252"),
            (2, "é"),
        ),
        ("user,item\n1,é\n2,x\n".encode("cp1252"), {"encoding": "cp1252"}, "user,item\n2,é\n", (2, "é")),
        ("a,b,n\n1,5,1\n2,6,1\n", {"where": [("n", ">", 0)]}, "a,b,n\n1,6,1\n2,5,-1\n", (1, 6)),
        ("a,b\n1,5\n2,6\n", {"skip_missing": True}, "a,b\n1,6\n,5\n", (1, 6)),
    ],
)
def test_the_days_file_adds_just_its_events(write, saved, log, options, today, new):
    model = saved(kr.Popularity().fit(kr.Interactions.read(write(log), **options)))
    before = history(model)
    assert history(model.update(write(today, "today.csv"))) == before | {new: 1}


@pytest.mark.parametrize("today", ["", "user,item,n\n", "user,item,n\n1,6,0\n"])
def test_a_day_with_no_events_changes_nothing(write, today):
    model = kr.Popularity().fit(kr.Interactions.read(write("user,item,n\n1,5,1\n2,6,1\n"), where=[("n", ">", 0)]))
    assert history(model.update(write(today, "today.csv"))) == {(1, 5): 1, (2, 6): 1}


def test_events_that_share_no_id_with_the_model_are_reported():
    model = kr.Popularity().fit(interactions((1, 5), (2, 6)))
    with pytest.warns(kr.KithrecWarning, match="None of the new events' users and items match"):
        model.update({"user": range(100, 110), "item": range(200, 210)})


def test_the_last_value_is_the_latest_whenever_it_arrives(saved, notes):
    def votes(*rows):
        return pd.DataFrame(rows, columns=["user", "item", "value", "time"]).astype({"time": "datetime64[s]"})

    first = votes((1, 5, 4, "2025-03-01"), (1, 6, 2, "2025-03-01"), (2, 5, 3, "2025-03-01"), (2, 6, 1, "2025-03-01"))
    days = [
        votes((1, 5, -1, "2025-02-01"), (1, 6, 0, "2025-03-05")),
        votes((1, 6, 5, "2025-03-03"), (2, 5, 1, "2025-03-02"), (3, 5, 2, "2025-01-01")),
    ]
    options = {"value": "value", "time": "time", "aggregate": "last"}
    model = kr.Popularity().fit(kr.Interactions.from_frame(first, **options))
    with pytest.warns(kr.KithrecWarning, match="the value 0"):
        model = saved(saved(model).update(days[0], refit=True)).update(days[1])
    assert history(model) == {(1, 5): 4, (2, 5): 1, (2, 6): 1, (3, 5): 2}
    assert "Left out 1 event older than" in notes.text
    model.update(remove_users=1).update(votes((1, 5, 1, "2020-01-01"), (2, 5, 9, "2020-01-01")))
    assert history(model) == {(2, 5): 1, (2, 6): 1, (3, 5): 2}
    with refused("only one has dates"):
        model.update({"user": [2], "item": [5], "value": [1], "time": [7]})


RATINGS = [(1, "a", 5, 1), (1, "b", 1, 2), (2, "a", 5, 3), (2, "b", 4, 4), (2, "c", 5, 5), (2, "d", 5, 6)]


def offered(model, user, **options):
    found = set(model.recommend(user, **options)["item"])
    assert found == set(model.recommend_arrays(user, **options)[0])
    return found


def test_a_rating_below_min_value_counts_as_seen_and_as_nothing_else(saved):
    model = saved(kr.WMF(factors=2, random_state=0).fit(interactions(*RATINGS, min_value=4)))
    likes = interactions(*(row for row in RATINGS if row[2] >= 4))
    assert (model.item_embeddings_ == kr.WMF(factors=2, random_state=0).fit(likes).item_embeddings_).all()
    assert (offered(model, 1), offered(model, 1, exclude_seen=False)) == ({"c", "d"}, set("abcd"))
    model.update({"user": [1], "item": ["c"], "value": [2]}, remove_items="a")
    assert offered(saved(model), 1) == offered(model.update(refit=True), 1) == {"d"}


def test_a_later_low_rating_does_not_leak_into_training():
    data = interactions(*RATINGS, (1, "c", 1, 9), (1, "d", 5, 8), min_value=4)
    assert offered(kr.Popularity().fit(kr.split.by_time(data, cutoff=7)[0]), 1) == {"c", "d"}
