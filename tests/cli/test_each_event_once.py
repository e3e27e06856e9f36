"""An event counts once, whether it is exported, posted or both, and however often a job runs."""

import shutil
import time
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import kithrec as kr
from kithrec.models.internals import state_of
from kithrec.server.answers import User, batch_of
from kithrec.server.served import ServedModel
from kithrec.storage.events import users
from kithrec.storage.events.store import EventStore
from tests import stores
from tests.stores import append, event, stored
from tests.support import training_data, triples

postgres = stores.postgres
address = stores.address

STORE = "model.kith.events.sqlite"
DAY = 86_400
MARCH = 1709251200  # 2024-03-01.
PAST = [(f"u{n % 6}", f"i{n % 5}", MARCH - 1000 * n - 7, f"old-{n}") for n in range(12)]  # u0 has i0 and i1.


def export(name, rows, style="%Y-%m-%d %H:%M:%S"):
    frame = pd.DataFrame(rows, columns=["user", "item", "at", "line", "kind"][: len(rows[0])])
    frame["at"] = pd.to_datetime(frame["at"], unit="s").dt.strftime(style) if style else frame["at"]
    Path(name).parent.mkdir(exist_ok=True)
    frame.to_csv(name, index=False)
    return name


def sale(seconds, line=""):
    return "u0", "i4", MARCH + seconds, line


def post(seconds, key=None):
    append(STORE, event("u0", "i4", date=None if seconds is None else MARCH + seconds, key=key, received=MARCH + 100.0))


def pairs(model=None):
    return triples(training_data(model or kr.load("model.kith")))


def sales(model=None):
    return pairs(model).get(("u0", "i4"), 0)


@pytest.fixture
def update(cli):
    cli(f"fit {export('past.csv', PAST)} --time at --event-id line --model popularity -o model.kith")
    return lambda flags="": cli(f"update model.kith {flags} -o model.kith")


@pytest.mark.parametrize("order", ["posts first", "export first", "together", "fit"])
@pytest.mark.parametrize(
    ("posts", "rows", "count"),
    [
        ([(100,)], [(100,)], 1),
        ([(400,)], [(100,)], 1),
        ([(401,)], [(100,)], 2),
        ([(100,), (100,)], [(100,)], 2),
        ([(100,)], [(100,), (100,)], 2),
        ([(300,), (590,)], [(10,), (300,)], 2),
        ([(None,)], [(100,)], 2),  # The time at which it came is no evidence.
        ([(None, "a")], [(100, "a")], 1),
        ([(9000, "a")], [(100, "a")], 1),
        ([(100, "a")], [(100, "b")], 2),
        ([(100, "a")], [(110,)], 1),
        ([(DAY - 60,), (DAY + 5000,)], [(0,), (DAY,)], 2),  # Bare dates.
        ([(DAY + 5000,)], [(0,)], 2),
    ],
)
def test_posts_match_an_export_one_to_one(cli, update, order, posts, rows, count):
    for one in posts:
        post(*one)
    export("today.csv", [sale(*row) for row in rows])
    steps = {"posts first": [f"--events {STORE}", "today.csv"], "together": [f"today.csv --events {STORE}"]}
    if order == "fit":
        cli(f"fit past.csv today.csv --time at --event-id line --model popularity --events {STORE} -o model.kith")
    for flags in () if order == "fit" else steps.get(order, steps["posts first"][::-1]):
        update(flags)
    assert sales() == count


def test_a_match_is_used_up_and_reported(update):
    post(100)
    update(f"--events {STORE}")
    assert "Matched 1 event" in update(export("first.csv", [sale(90)])).err
    update(export("second.csv", [sale(110)]))
    assert sales() == 2
    post(95)
    post(96)
    update(f"--events {STORE} --refit")
    assert sales() == 3


def test_a_pending_post_of_an_exported_sale_is_not_in_the_list_twice(update):
    update(export("today.csv", [sale(100)]))
    post(130)
    post(5000)
    state = state_of(kr.load("model.kith"))
    with EventStore(STORE) as store:
        user = User(state.users.find_one("u0"), store.latest_of("u0", 0, 2, 10), False)
    assert batch_of(ServedModel.of(state, None, 0), user).history.to_scipy()[0, state.items.find_one("i4")] == 2


@pytest.mark.usefixtures("cli")
@pytest.mark.parametrize("options", [{}, {"time": "at"}, {"event_id": "line"}])
@pytest.mark.parametrize("model", [kr.Popularity, kr.WMF, kr.Blend])
def test_a_file_counts_once_by_any_name(options, model):
    shutil.copy(export("exports/orders.csv", PAST), "exports/orders (1).csv")
    model().fit(kr.Interactions.read("exports", **options)).save("model.kith")
    fitted = kr.load("model.kith").update("exports")
    assert sum(pairs(fitted).values()) == len(PAST)
    export("today.csv", [sale(1, "a"), sale(1, "b")])
    for given in "today.csv", "today.csv", kr.Interactions.read("today.csv", **options):
        assert sales(fitted.update(given)) == 2


@pytest.mark.usefixtures("cli")
def test_some_files_given_before_are_refused_where_rows_cannot_be_matched():
    model = kr.Popularity().fit(kr.Interactions.read(export("past.csv", PAST)))
    both = ["past.csv", export("today.csv", [sale(1)])]
    with pytest.raises(kr.InputError, match="already had 1 file"):
        model.update(kr.Interactions.read(both))
    assert sum(pairs(model.update(both)).values()) == len(PAST) + 1


@pytest.mark.usefixtures("cli")
def test_the_parts_of_a_split_are_not_taken_for_their_file():
    train, test = kr.split.per_user(data := kr.Interactions.read(export("past.csv", PAST)), random_state=0)
    assert pairs(kr.Popularity().fit(train).update(test)) == triples(data)


@pytest.mark.usefixtures("cli")
def test_overlapping_files_keep_the_most_that_any_one_has():
    files = [export(f"{n}.csv", [*PAST[n:], *[sale(5)] * count]) for n, count in enumerate([1, 3, 0, 2, 1])]
    found = triples(kr.Interactions.read(files, time="at"))
    assert (found["u0", "i4"], sum(found.values())) == (3, len(PAST) + 3)


def test_an_id_names_one_event_only_with_its_content():
    rows = {"user": list("aaaaa"), "item": list("xxyyy"), "line": [1, 1, 1, None, None]}
    assert triples(kr.Interactions.from_frame(rows, event_id="line")) == {("a", "x"): 1, ("a", "y"): 3}


def test_a_return_at_the_time_of_its_sale_is_another_event():
    rows = {"user": ["a", "b"], "item": ["x", "x"], "n": [3, 1], "at": [5, 5]}
    model = kr.Popularity().fit(kr.Interactions.from_frame(rows, value="n", time="at"))
    assert pairs(model.update({"user": ["a"], "item": ["x"], "n": [-1], "at": [5]}))["a", "x"] == 2


def test_a_reused_id_is_stored_and_its_retry_is_not(address):
    lines = [event("a", "x", key="order"), event("a", "y", key="order"), event("a", "y", 2, key="order")]
    for batch in lines[:2], lines, lines:
        append(address, *batch)
    assert [(one.key, one.item, one.value) for one in stored(address)] == [
        (one.key, one.item, one.value) for one in lines
    ]


@pytest.mark.parametrize("absorbed_before_the_copy", [False, True])
def test_copies_of_a_store_share_only_what_came_before_the_copy(update, absorbed_before_the_copy):
    post(None)
    if absorbed_before_the_copy:
        update(f"--events {STORE}")
    shutil.copy(STORE, "copy.sqlite")
    for night in (1, 2):
        post(None)
        post(None)
        append("copy.sqlite", event("u0", "i4"))
        for store in STORE, "copy.sqlite", STORE, "copy.sqlite":
            update(f"--events {store}")
        assert sales() == 1 + 3 * night


def test_a_retry_that_reached_another_store_counts_once(update):
    for store in STORE, "other.sqlite":
        append(store, event("u0", "i4", key="a"))
        update(f"--events {store}")
    assert sales() == 1


def test_a_retired_item_stays_out_until_the_catalogue_lists_it(update):
    update("--remove-item i4")
    post(100)
    assert "retired" in update(f"{export('today.csv', [sale(7), *PAST])} --events {STORE} --refit").err
    assert "i4" not in (model := kr.load("model.kith")).item_ids_
    assert sales(model.update("past.csv", item_features={"id": ["i4"], "stock": [1]})) == 0
    assert sales(model.update(export("later.csv", [sale(8)]))) == 1


@pytest.mark.parametrize("style", ["%Y-%m-%d %H:%M:%S", None])
def test_a_wrong_clock_fixes_no_vote(cli, style):
    frame = pd.read_csv(export("votes.csv", [*PAST, ("u0", "i4", 4_070_908_800, "")], style))  # In 2099.
    frame.assign(vote=1).to_csv("votes.csv", index=False)
    cli("fit votes.csv --time at --value vote --aggregate last --model popularity -o model.kith")
    now = time.time()
    votes = [event("u1", "i0", 1, time=now * 1e6 * 50), event("u2", "i0", 1), event("u2", "i0", -1, date=now + 5)]
    append(STORE, *(one._replace(received=now) for one in [*votes, event("u0", "i4", -1, date=now)]))
    cli(f"update model.kith --events {STORE} -o model.kith")
    assert [pairs()[pair] for pair in [("u1", "i0"), ("u2", "i0"), ("u0", "i4")]] == [1, -1, -1]


def history(model):
    state = state_of(model)
    log = state.histories.log
    ids = state.users.values[log.row_numbers()], state.items.values[log.items]
    return Counter(zip(*ids, log.numeric_times(), state.kinds.words()[log.column("kinds")], strict=True))


@pytest.mark.parametrize("seed", range(9))
def test_any_order_of_exports_posts_and_reruns_gives_one_clean_fit(cli, seed):
    rng = np.random.default_rng(seed)
    has_ids = seed % 3 == 0
    style = ["%Y-%m-%d %H:%M:%S", None, "%Y-%m-%d"][seed // 3]
    # Each pair's events are at the same moment or far apart, so only one matching is right.
    moments = np.sort(MARCH + 4000 + 1000 * rng.integers(5, size=80) + DAY * rng.integers(6, size=80))
    rows = [
        (f"u{rng.integers(3)}", f"i{rng.integers(3)}", int(at), f"e{n}", str(rng.choice(["buy", "view"])))
        for n, at in enumerate(moments)
    ]
    past = [(*row, ["buy", "view"][n % 2]) for n, row in enumerate(PAST)]
    fit = f"--time at --kind kind {'--event-id line' * has_ids} --model {['wmf', 'popularity'][seed % 2]}"
    cli(f"fit {export('past.csv', past, style)} {fit} -o model.kith")
    append(STORE, event("u0", "i0", kind="click"))
    spans = [(day, day + rng.integers(1, 4)) for day in range(6)]
    files = [
        export(f"{first}.csv", [row for row in rows if first <= (row[2] - MARCH) // DAY < end], style)
        for first, end in spans
    ]
    posts = [
        event(user, item, key=line, kind=kind, date=at + float(rng.integers(-200, 200)))
        for user, item, at, line, kind in rows
        if rng.random() < 0.7
    ]
    steps = [*files, *rng.choice(files, 2), *[f"--events {STORE}"] * 3, f"{files[0]} {files[3]} --events {STORE}"]
    for step in rng.permutation(steps):
        append(STORE, *(posts[n] for n in rng.integers(len(posts), size=10)))  # Some are retries.
        cli(f"update model.kith {step} {'--refit' * (rng.random() < 0.2)} -o model.kith")
    append(STORE, *posts)
    cli(f"update model.kith --events {STORE} -o model.kith")
    cli(f"fit {export('all.csv', past + rows, style)} {fit} -o clean.kith")
    cli(f"fit past.csv {' '.join(files)} --events {STORE} {fit} -o fresh.kith")
    assert history(kr.load("model.kith")) == history(kr.load("clean.kith")) == history(kr.load("fresh.kith"))


def test_a_guests_post_and_their_accounts_row_count_once_when_they_are_merged(update):
    append(STORE, event("guest", "i4", date=MARCH + 100.0), event("guest", "i4", date=MARCH + 110.0))
    update(f"{export('today.csv', [sale(90)])} --events {STORE}")
    with EventStore(STORE) as store:
        users.merge(store, "guest", "u0", time.time())
    update(f"--events {STORE}")
    assert sales() == 2


@pytest.mark.parametrize("line", ["", "sale-1"])
@pytest.mark.parametrize("command", ["update model.kith", "fit past.csv --time at --event-id line --model popularity"])
def test_a_sale_that_is_exported_under_a_guest_and_then_their_account_counts_once(cli, update, command, line):
    with EventStore(STORE, creates=True) as store:
        users.merge(store, "guest", "u0", time.time())
    in_one_file = [("guest", *sale(500)[1:]), sale(500)]  # These stay two.
    files = (
        export("monday.csv", [("guest", *sale(90, line)[1:])]),
        export("tuesday.csv", [sale(90, line), *in_one_file]),
    )
    cli(f"{command} {' '.join(files)} -o model.kith")
    assert sales() == 3


def test_a_late_merge_joins_a_guests_row_and_their_accounts_by_their_id(update):
    update(export("monday.csv", [("guest", *sale(90, line)[1:]) for line in ("sale-1", "sale-2")]))
    update(export("tuesday.csv", [sale(90, "sale-1"), sale(90, "sale-3")]))
    with EventStore(STORE, creates=True) as store:
        users.merge(store, "guest", "u0", time.time())
    update(f"--events {STORE}")
    assert sales() == 3
