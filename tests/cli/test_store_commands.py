import shutil
import sqlite3
import threading
import time
from contextlib import closing
from pathlib import Path

import pytest
import sqlalchemy as sql

import kithrec as kr
from kithrec.storage.events.items import store_changes
from kithrec.storage.events.store import EventStore
from kithrec.storage.events.users import StoredUsers, merge
from kithrec.storage.releases import MOST_KEPT, accept
from kithrec.training.posted_items import RETIRED
from tests import stores
from tests.stores import append, event, stored, until

postgres = stores.postgres
address = stores.address


def position(address):
    with EventStore(address) as store:
        return store.position()


def users(address):
    return [one.user for one in stored(address)]


def test_a_backup_is_of_one_moment_while_events_come(cli, address):
    append(address, *(event(user, "tea") for user in range(12_000)))
    done = threading.Event()

    def post():
        while not done.is_set():
            append(address, event("late", "tea"), event("late", "jam"))

    (poster := threading.Thread(target=post)).start()
    try:
        until(lambda: position(address)[1] > 12_000)
        cli(f"backup {address} -o backup.sqlite")
    finally:
        done.set()
        poster.join()
    identity, last = position("backup.sqlite")
    assert (identity, last % 2) == (position(address)[0], 0)
    assert stored("backup.sqlite") == stored(address)[:last]
    assert Path("backup.sqlite").stat().st_mode & 0o777 == 0o600
    assert "replaces no file" in cli(f"backup {address} -o backup.sqlite", 2).err


def test_a_restore_and_a_backup_keep_every_table(cli, address):
    append("first.sqlite", *stores.KEPT_EVENTS)
    with closing(sqlite3.connect("first.sqlite")) as connection:
        connection.executescript("CREATE TABLE kithrec_more (note TEXT); INSERT INTO kithrec_more VALUES ('é')")
    cli(f"restore first.sqlite {address}")
    cli(f"backup {address} -o second.sqlite")
    for copy in (address, "second.sqlite"):
        assert (stored(copy), position(copy)) == (stored("first.sqlite"), position("first.sqlite"))
        with EventStore(copy) as store, store.transaction() as connection:
            assert connection.scalar(sql.text("SELECT note FROM kithrec_more")) == "é"
    assert append(address, stores.KEPT_EVENTS[0], event("next", "tea")) == 1
    assert "is in use" in cli(f"restore first.sqlite {address}", 2).err
    assert users(address)[-1] == "next"


def test_a_store_of_version_1_is_backed_up_and_restored_whole(cli, address):
    shutil.copy(Path(__file__).parents[1] / "storage/files/events-v1.sqlite", "old.sqlite")
    cli("backup old.sqlite -o backup.sqlite")
    cli(f"restore backup.sqlite {address}")
    assert stored(address) == stored("old.sqlite") != []
    assert append(address, event("next", "tea", basket="7")) == 1


def test_pruning_takes_only_old_absorbed_events_that_have_another_copy(cli, address, small):
    item = small.item_ids[0]
    append(address, event("saved", item), event("recent", item, received=time.time()))
    cli(f"backup {address} -o backup.sqlite")
    append(address, event("unsaved", item))
    cli(f"update model.kith --events {address} -o model.kith")
    append(address, event("pending", item))
    prune = f"prune model.kith --events {address} --older-than 30"
    assert "--only-copy" in cli(prune, 2).err
    append("other.sqlite", event("saved", item))
    assert "not a backup" in cli(f"{prune} --backup other.sqlite", 2).err
    assert "1 old event that the backup lacks" in cli(f"{prune} --backup backup.sqlite").err
    assert users(address) == ["recent", "unsaved", "pending"]
    cli(f"{prune} --only-copy")
    assert users(address) == ["recent", "pending"]
    cli(f"update model.kith --events {address} -o model.kith")
    assert {"saved", "pending"} <= set(kr.load("model.kith").user_ids_)


def test_a_merged_guests_events_are_pruned_and_the_merge_is_backed_up(cli, address, small):
    append(address, event("guest", small.item_ids[0]))
    with EventStore(address) as store:
        merge(store, "guest", small.user_ids[0], time.time())
    cli(f"update model.kith --events {address} -o model.kith")
    cli(f"backup {address} -o backup.sqlite")
    cli(f"prune model.kith --events {address} --older-than 1 --backup backup.sqlite")
    assert (users(address), users("backup.sqlite")) == ([], ["guest"])
    with EventStore("backup.sqlite") as backup:
        assert StoredUsers(backup).catch_up().accounts == {"guest": small.user_ids[0]}


def test_a_posted_retirement_outlasts_a_rollback_and_a_restore(cli, address, small):
    accept("model.kith")
    retired = small.item_ids[:60].tolist()
    with EventStore("first.sqlite", creates=True) as store:
        store_changes(store, {(item, RETIRED): True for item in retired})
    cli("update model.kith --events first.sqlite -o model.kith")
    cli("rollback model.kith")
    cli(f"restore first.sqlite {address}")
    cli(f"backup {address} -o backup.sqlite")
    cli("update model.kith --events backup.sqlite -o model.kith")
    assert set(kr.load("model.kith").item_ids_) == set(small.item_ids[60:])


def test_a_store_is_not_its_own_backup(cli):
    append(store := "model.kith.events.sqlite", event("one", "tea"))
    assert "not a backup" in cli(f"prune model.kith --older-than 1 --backup {store}", 2).err


def test_pruning_keeps_what_a_rollback_would_need(cli, address, small):
    accept("model.kith")
    for night in range(MOST_KEPT + 1):
        append(address, event(f"night-{night}", small.item_ids[0]))
        cli(f"update model.kith --events {address} -o model.kith")
    cli(f"prune model.kith --events {address} --older-than 1 --only-copy")
    assert users(address) == ["night-2", "night-3"]
    for _ in range(MOST_KEPT - 1):
        cli("rollback model.kith")
    cli(f"update model.kith --events {address} -o model.kith")
    assert {f"night-{night}" for night in range(4)} <= set(kr.load("model.kith").user_ids_)


@pytest.mark.filterwarnings("ignore::kithrec.KithrecWarning")
def test_pruning_keeps_an_event_that_waits_for_a_fit(cli, address):
    kr.Popularity().fit(kr.Interactions.from_frame({"user": [1, 2], "item": [7, 8]})).save("model.kith")
    append(address, event(1, 8), event(2, "not-a-number"))
    cli(f"update model.kith --events {address} -o model.kith")
    cli(f"prune model.kith --events {address} --older-than 1 --only-copy")
    assert users(address) == ["2"]
