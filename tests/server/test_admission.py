"""Posted events obey the schema of the training data."""

import time

import pandas as pd
import pytest

import kithrec as kr

LOG = pd.DataFrame(
    {
        "customer": [1, 1, 2, 2, 3, 3],
        "product": ["tea", "jam", "tea", "oats", "figs", "jam"],
        "quantity": 1,
        "event": ["buy", "view", "buy", "buy", "buy", "buy"],
        "at": range(1_700_000_000, 1_700_000_006),
        "country": "UK",
    }
)
WHERE = [
    ("product", "not in", ["POSTAGE", "FEE"]),
    ("customer", ">", 0),
    ("quantity", "<", 100),
    ("event", "!=", "ping"),
    ("at", ">=", "2020-01-01"),
    ("country", "==", "UK"),
]


@pytest.fixture(scope="module")
def server(serve):
    data = kr.Interactions.from_frame(LOG, value="quantity", kind="event", time="at", where=WHERE, skip_missing=True)
    return serve(kr.Popularity().fit(data).update(remove_items=["figs"]))


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"user": "NULL"}, "placeholder"),
        ({"user": ""}, "placeholder"),
        ({"user": "undefined"}, "placeholder"),
        ({"item": "figs"}, "retired"),
        ({"item": "POSTAGE"}, "condition"),
        ({"user": 0}, "condition"),
        ({"user": "guest"}, "condition"),
        ({"value": 100}, "condition"),
        ({"kind": "ping"}, "condition"),
        ({"time": 1_500_000_000_000}, "condition"),
        ({"time": "2019-12-31T23:00:00Z"}, "condition"),
    ],
)
def test_what_the_training_data_would_not_have_had_is_left_out_and_counted(server, fields, reason):
    good = {"user": 1, "item": "oats", "value": 99, "kind": "buy", "time": 1_700_000_100}
    answer = server.post("events", events=[good | fields, good, {"user": 2, "item": "jam"}])
    assert answer == {"stored": 2, "duplicates": 0, "left_out": 1, "reasons": {reason: 1}}


@pytest.mark.parametrize("wrong", ["2099-01-01T00:00:00Z", "9999-01-01", 4_070_908_800, 9e12])
def test_a_wrong_clock_loses_only_its_own_time(server, wrong):
    events = [{"user": 9, "item": "tea", "time": wrong}, {"user": 9, "item": "jam", "time": time.time() * 1000}]
    assert server.post("events", events=events) == {"stored": 2, "duplicates": 0, "wrong_times": 1}
    assert {row["item"] for row in server.get("history", user=9)["items"]} == {"tea", "jam"}


def test_a_model_remembers_its_placeholder_for_guests_and_shows_no_guest_as_a_user(serve):
    log = {"user": ["0", "0", "al", "bo", "cy"], "item": ["tea", "jam", "tea", "jam", "tea"], "order": [1, 1, 2, 3, 4]}
    server = serve(kr.Popularity().fit(kr.Interactions.from_frame(log, basket="order")))
    answer = server.post("events", events=[{"user": user, "item": "jam"} for user in (0, "null", "al")])
    assert answer == {"stored": 1, "duplicates": 0, "left_out": 2, "reasons": {"placeholder": 2}}
    assert server.get("users", search="")["users"] == ["al", "bo", "cy"]
