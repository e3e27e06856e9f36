from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import kithrec as kr
from kithrec.cli.app import run
from kithrec.models.internals import state_of
from tests import stores
from tests.stores import append, event, shows_password, stored
from tests.support import links, training_data, triples

postgres = stores.postgres
address = stores.address

STORE = "model.kith.events.sqlite"
UPDATE = f"update model.kith -o model.kith --events {STORE}"
DAY = 86_400
MARCH = 1709251200  # 2024-03-01.
TIMES = {"none": None, "numbers": np.arange(48) * 10, "dates": pd.date_range("2024-01-01", periods=48)}


def pairs(path="model.kith"):
    return triples(training_data(kr.load(path)))


def events_of(user):
    state = state_of(kr.load("model.kith"))
    theirs = state.histories.log.take(np.array([state.users.find_one(user)]))
    return list(zip(state.items.values[theirs.items].tolist(), theirs.numeric_times().tolist(), strict=True))


def write_log(times="none", values=4):
    """Users 0 to 11 with four of the items 100 to 107 each. User 0 has 100 to 103. Returns the flags that read it."""
    rows = np.arange(48)
    frame = pd.DataFrame({"user": rows // 4, "item": 100 + (rows // 4 + rows % 4) % 8, "value": values})
    (frame if TIMES[times] is None else frame.assign(time=TIMES[times])).to_csv("log.csv", index=False)
    return "log.csv --value value" + ("" if times == "none" else " --time time")


@pytest.fixture(params=["update", "fit"])
def absorb(request, cli):
    """Fits with the flags, takes in the store's events in one of the two ways, and returns the pairs that changed."""

    def absorb(flags, *events):
        cli(f"fit {flags} -o model.kith")
        before = pairs()
        append(STORE, *events)
        cli(UPDATE if request.param == "update" else f"fit {flags} -o model.kith --events {STORE}")
        after = pairs()
        assert "has 0 events" in cli(UPDATE).err
        assert pairs() == after
        return {pair: after.get(pair) for pair in before.keys() | after.keys() if before.get(pair) != after.get(pair)}

    return absorb


def test_each_event_counts_once_however_often_the_commands_run(cli, address, small):
    expected = Counter(triples(small))
    old = next(iter(expected))
    for command in [
        "update model.kith",
        "update model.kith --refit",
        "fit plays.csv --value value",
        "update model.kith",
    ]:
        append(address, event(*old, 2), event("newcomer", "new item"))
        expected.update({old: 2, ("newcomer", "new item"): 1})
        for _ in range(2):
            assert not shows_password(cli(f"{command} -o model.kith --events {address}").err)
            assert pairs() == expected


def test_the_record_survives_other_updates_and_is_kept_for_each_store(cli):
    append(STORE, event("a", "x"))
    append("second", event("a", "x", 10))
    Path("more.csv").write_text("user,item,value\na,x,100\n")
    cli(UPDATE)
    cli("update model.kith more.csv --value value -o model.kith --events second")
    kr.load("model.kith").update({"user": ["b"], "item": ["x"]}, refit=True).save("model.kith")
    cli(UPDATE)
    cli("update model.kith -o model.kith --events second")
    assert pairs()["a", "x"] == 111


def test_a_failed_update_absorbs_nothing(cli):
    append(STORE, event("a", "x"))
    cli(f"{UPDATE} --remove-item misspelt", 2)
    cli(UPDATE)
    assert pairs()["a", "x"] == 1


@pytest.mark.parametrize("times", TIMES)
@pytest.mark.parametrize("model", ["wmf", "blend"])
def test_new_users_and_items_with_any_kind_of_time(absorb, times, model):
    events = event(0, 100, 2, time=1000), event(50, 100, date=MARCH), event(2**63 - 1, -5)
    changed = absorb(f"{write_log(times)} --model {model}", *events)
    assert changed == {(0, 100): 6, (50, 100): 1, (2**63 - 1, -5): 1}


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        ("numbers", [(102, 500), (101, 900), (103, 900)]),
        ("dates", [(102, MARCH), (101, MARCH + DAY), (103, MARCH + 2 * DAY)]),
    ],
)
def test_events_take_their_place_in_time(absorb, times, expected):
    absorb(
        f"{write_log(times)} --model blend",
        event(50, 101, time=900, date=MARCH + DAY),
        event(50, 102, time=500, date=MARCH),
        event(50, 103, received=MARCH + 2 * DAY),
    )
    assert events_of(50) == expected


def test_types_of_event_have_the_models_values(absorb):
    flags = f"{write_log(values='view')} --value-map view=1,buy=5"
    events = event(0, 100, kind="buy"), event(0, 107, kind="view"), event(0, 106, 3), event(70, 170, kind="wish")
    assert absorb(flags, *events) == {(0, 100): 6, (0, 107): 1, (0, 106): 3}
    assert 70 not in kr.load("model.kith").user_ids_


def test_a_type_with_no_value_cancels_nothing(absorb):
    assert absorb(f"{write_log()} --aggregate last", event(0, 100, kind="wish"), event(0, 101, 2)) == {(0, 101): 2}


def test_thresholds_hold_for_stored_events(absorb):
    events = event(0, 104, 1), event(0, 105, 2.5), event(0, 106, 5), event(0, 107)
    changed = absorb(f"{write_log()} --min-value 3 --dislike-below 2", *events)
    assert changed == {(0, 104): -1, (0, 106): 5, (0, 107): 3}
    assert kr.load("model.kith").recommend(0)["item"].tolist() == []  # 105 counts as seen.


@pytest.mark.parametrize("times", TIMES)
def test_the_last_value_stands(absorb, times):
    events = event(0, 100, 1), event(0, 100, 2), event(0, 101, 0), event(11, 103, 5, time=-1, date=0)
    late = {(11, 103): 5} if times == "none" else {}
    assert absorb(f"{write_log(times)} --aggregate last", *events) == {(0, 100): 2, (0, 101): None} | late


def test_friends_and_features_stay_with_their_ids(absorb):
    Path("friends.csv").write_text("user,friend\n0,1\n10,2\n")
    Path("items.csv").write_text("item,price\n" + "".join(f"{item},{item}\n" for item in range(100, 108)))
    flags = f"{write_log()} --model social-wmf --friends friends.csv --item-features items.csv"
    assert absorb(flags, event(-1, 5)) == {(-1, 5): 1}
    model = kr.load("model.kith")
    assert links(training_data(model)) == {(0, 1), (1, 0), (10, 2), (2, 10)}
    assert model.recommend(0, where=[("price", "==", 106)])["item"].tolist() == [106]


def test_text_ids_wait_for_the_next_fit_of_a_model_of_integers(cli):
    cli(f"fit {write_log()} -o model.kith")
    append(STORE, event("guest", 100), event(0, "007"), event(0, 2**63), event(0, 107))
    assert "Left 3 stored events for the next fit" in cli(UPDATE).err
    assert (len(pairs()), pairs()[0, 107]) == (49, 1)
    cli(f"fit {write_log()} -o model.kith --events {STORE}")
    assert (len(pairs()), pairs()["guest", "100"], pairs()["0", "007"], pairs()["0", "100"]) == (52, 1, 1, 4)


@pytest.mark.parametrize("is_blended", [False, True])
def test_an_rbms_new_items_wait_for_the_next_fit(cli, small, is_blended):
    base = kr.RBM(factors=4, epochs=1, random_state=0)
    (kr.Blend(base=base, random_state=0) if is_blended else base).fit(small).save("model.kith")
    old = small.item_ids[0]
    append(STORE, event("newcomer", "new item"), event("newcomer", old))
    assert "Left 1 stored event for the next fit" in cli(UPDATE).err
    assert pairs() == triples(small) | {("newcomer", old): 1}
    cli(f"fit plays.csv --value value --model rbm --set epochs=1 -o model.kith --events {STORE}")
    assert pairs() == triples(small) | {("newcomer", old): 1, ("newcomer", "new item"): 1}


@pytest.mark.parametrize("flags", ["", "--refit"])
@pytest.mark.parametrize("times", ["numbers", "dates"])
@pytest.mark.parametrize("model", ["popularity", "wmf", "mf", "expomf", "rbm", "nvdm", "item-knn", "ease", "blend"])
@pytest.mark.slow
def test_no_event_that_a_server_takes_blocks_an_update(cli, model, times, flags):
    cli(f"fit {write_log(times)} --model {model} -o model.kith")
    batches = [
        [event(60, 160, 0)],
        [event(61, 161, -1e6), event(0, 100, -4)],
        [event(62, 162, 1), event(62, 162, -1), event(63, 100, 5e-324)],
        [event(1, 101, 1e6)] * 1000,
        [event(2, 100, time=1e19, date=7.2e9), event(3, 100, time=-1e19, date=-8.5e9), event("é" * 500, "x" * 500)],
        [event(4, 100, kind="wish"), event(64, 100)],
    ]
    for batch in batches:
        append(STORE, *batch)
        cli(f"{UPDATE} {flags}")
    assert (pairs()[64, 100], pairs()[1, 101]) == (1, pytest.approx(1e9, rel=1e-4))
    assert np.isfinite(kr.load("model.kith").recommend([1, 2, 64])["score"]).all()


@pytest.mark.parametrize("field", ["time", "date"])
def test_a_fit_needs_no_file(cli, field):
    append(STORE, *(event(n // 3, f"i{n % 5}", **{field: 1000 - n}) for n in range(30)))
    cli(f"fit --events {STORE} --model blend -o model.kith")
    append(STORE, event(0, "i4", **{field: 2000}))
    cli(UPDATE)
    assert events_of(0) == [("i2", 998), ("i1", 999), ("i0", 1000), ("i4", 2000)]


def test_refusals(cli, texts):
    assert "no store of events" in cli(UPDATE, 2).err
    assert "Missing argument" in cli("fit -o other.kith", 2).err
    append(STORE)
    assert "no events" in cli(f"fit --events {STORE} -o other.kith", 2).err
    assert not shows_password(cli("update model.kith -o model.kith --events mysql://me:Xq7@127.0.0.1/shop", 2).err)
    kr.WMF(factors=2, epochs=1).fit(kr.Corpus.from_texts(texts)).save("model.kith")
    assert "documents takes no events" in cli(UPDATE, 2).err


@pytest.mark.parametrize("how", ["--remove-user 3.0 --remove-user 50 --remove-user guest", "--remove-users gone.txt"])
def test_erasing_purges_the_default_store_and_the_one_named(cli, address, how):
    cli(f"fit {write_log()} -o model.kith")
    Path("gone.txt").write_text("3.0\n50\nguest\n")
    append(STORE, event(3, 100), event(50, 100), event(4, 100))
    append(address, event(3, 100), event("guest", 100), event(51, 100))
    cli(f"update model.kith -o model.kith --events {address} {how}")
    assert [one.user for one in stored(STORE) + stored(address)] == ["4", "51"]
    assert kr.load("model.kith").user_ids_.tolist() == [0, 1, 2, *range(4, 12), 51]


@pytest.mark.parametrize("flags", ["", f"--events {STORE}"])
def test_a_user_whom_only_the_store_has_is_erased(cli, small, flags):
    append(STORE, event("passer-by", small.item_ids[0]))
    assert "does not know" in cli(f"update model.kith -o model.kith --remove-user misspelt {flags}", 2).err
    assert "Erased 1 stored event" in cli(f"update model.kith -o model.kith --remove-user passer-by {flags}").err
    assert pairs() == triples(small)
    assert not any(b"passer-by" in file.read_bytes() for file in Path().iterdir())


@pytest.mark.parametrize("output", ["model.kith", "other.kith"])
def test_python_erases_stored_events_when_it_saves(cli, small, output):
    gone, kept = small.user_ids[:2]
    append(STORE, event(gone, "x"), event(kept, "x"))
    model = kr.load("model.kith").update(remove_users=[gone])
    assert len(stored(STORE)) == 2
    model.save(output)
    assert [one.user for one in stored(STORE)] == [kept]


@pytest.mark.parametrize("stray", ["postgresql://me:s3cret@127.0.0.1/db", "password=s3cret"])
def test_a_usage_error_repeats_no_password(capsys, stray):
    assert run(["serve", "m.kith", stray]) == 2
    message = capsys.readouterr().err
    assert "***" in message
    assert "s3cret" not in message
