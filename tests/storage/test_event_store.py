import random
import re
import shutil
import signal
import socket
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from urllib.parse import quote

import psycopg
import pytest
import sqlalchemy as sql

import kithrec as kr
from kithrec._util.database_addresses import parsed
from kithrec.errors import EventStoreError
from kithrec.server.pending import Pending
from kithrec.storage.events import engines, tables
from kithrec.storage.events.items import changes_after, store_changes
from kithrec.storage.events.store import EventStore
from kithrec.storage.events.tables import SCHEMA_VERSION
from tests import stores
from tests.stores import KEPT_EVENTS, PASSWORD, append, erase_now, event, shows_password, stored
from tests.support import refused

postgres = stores.postgres
address = stores.address

KEPT_FILES = Path(__file__).parent / "files"
EVENTS_OF_VERSION_1 = [one._replace(basket=None) for one in KEPT_EVENTS]


def execute(address, *statements):
    engine = engines.engine_for(parsed(address))
    with engine.begin() as connection:
        for statement in statements:
            connection.exec_driver_sql(statement)
    engine.dispose()


def test_events_come_back_as_they_were_sent(address):
    assert append(address, *(one._replace(number=0) for one in KEPT_EVENTS)) == 3
    assert stored(address) == KEPT_EVENTS
    with EventStore(address) as store:
        first, _, last = next(store.between(0, 3))
        assert store.latest_of("u1", 0, 3, 10) == [first, last]
        assert store.latest_of("u1", 0, 3, 1) == store.latest_of("u1", 1, 3, 10) == [last]
        assert set(store.users_between(1, 2)) == {"9223372036854775807"}


@pytest.mark.parametrize("version", range(1, SCHEMA_VERSION + 1))
def test_a_kept_store_of_each_schema_is_read_and_added_to(version, tmp_path):
    file = shutil.copy(KEPT_FILES / f"events-v{version}.sqlite", tmp_path)
    kept = EVENTS_OF_VERSION_1 if version == 1 else KEPT_EVENTS
    assert stored(file) == kept
    assert layout(file)[0] == version
    assert append(file, kept[0], event("u2", "b", basket="7")) == 1
    assert stored(file) == [*kept, event("u2", "b", basket="7")._replace(number=4)]
    append(tmp_path / "new")
    assert layout(file) == layout(tmp_path / "new")


def layout(address):
    """Return the store's version, and the columns and indexes of each table."""
    engine = engines.engine_for(parsed(address))
    with engine.begin() as connection:
        found = sql.inspect(connection)
        parts = {name: (found.get_columns(name), found.get_indexes(name)) for name in found.get_table_names()}
        version = tables.stored_version(connection)
    engine.dispose()
    return version, repr(sorted(parts.items()))


@pytest.fixture
def version_1(address):
    """A store with the tables and the rows that the first releases wrote."""
    number = "BIGINT" if address.startswith("postgresql") else "INTEGER"
    execute(
        address,
        "CREATE TABLE kithrec_store (only_row INTEGER NOT NULL PRIMARY KEY, schema_version INTEGER NOT NULL, "
        "identity TEXT NOT NULL, last_number BIGINT NOT NULL)",
        f"CREATE TABLE kithrec_events (number {number} NOT NULL PRIMARY KEY, event_id TEXT UNIQUE, "
        "user_id TEXT NOT NULL, item_id TEXT NOT NULL, value DOUBLE PRECISION, kind TEXT, time DOUBLE PRECISION, "
        "date DOUBLE PRECISION, received DOUBLE PRECISION NOT NULL)",
        "CREATE INDEX kithrec_events_by_user ON kithrec_events (user_id, number)",
        "INSERT INTO kithrec_store VALUES (1, 1, 'old', 3)",
        "INSERT INTO kithrec_events VALUES (1, 'order-1', 'u1', 'jazz-001', 2.5, NULL, NULL, 1709296200.25, "
        "1709296201.5), (2, NULL, '9223372036854775807', 'naïve 🎷', NULL, 'buy', 1e19, NULL, 1709296202), "
        "(3, '''; --', 'u1', '7', -1, NULL, NULL, NULL, 1709296203)",
    )
    return address


def test_writers_that_start_together_migrate_once_and_a_reader_follows(version_1):
    together = threading.Barrier(4)

    def write(writer):
        with EventStore(version_1, creates=True) as store:
            store.position()
            together.wait()
            return store.append([event("u", "a", basket=str(writer))])

    with EventStore(version_1) as reader, ThreadPoolExecutor(4) as pool:
        assert list(reader.between(0, 3)) == [EVENTS_OF_VERSION_1]
        assert layout(version_1)[0] == 1
        assert list(pool.map(write, range(4))) == [[1]] * 4
        assert reader.position() == ("old", 7)
        assert sorted(one.basket for one in reader.latest_of("u", 0, 7, 10)) == list("0123")
    assert stored(version_1)[:3] == EVENTS_OF_VERSION_1
    assert layout(version_1)[0] == SCHEMA_VERSION


def test_a_reader_sees_posted_items_once_another_has_migrated_the_store(version_1):
    with EventStore(version_1) as reader, EventStore(version_1) as writer:
        assert changes_after(reader, 0) == []
        store_changes(writer, {("tea", "stock"): 3})
        (change,) = changes_after(reader, 0)
        assert change[:3] == ("tea", "stock", 3)
        assert changes_after(reader, change.number) == changes_after(writer, change.number) == []


def test_a_migration_that_fails_changes_nothing(version_1, monkeypatch):
    before = layout(version_1)
    with monkeypatch.context() as patch:
        patch.setitem(tables.ADDITIONS, 2, [*tables.ADDITIONS[2], tables.STORE])
        with pytest.raises(EventStoreError, match="already exists"):
            append(version_1, event("u", "a"))
    assert layout(version_1) == before
    assert append(version_1, event("u", "a", basket="b")) == 1


def test_a_retry_counts_once_and_leaves_no_gap(address):
    assert append(address, event("u", "a", key="1"), event("u", "a", key="1"), event("u", "c"), event("u", "c")) == 3
    assert append(address, event("u", "a", key="1", received=1.8e9)) == append(address) == 0
    assert append(address, event("u", "a", key="1"), event("u", "f", key="2")) == 1
    assert [(one.number, one.item) for one in stored(address)] == [(1, "a"), (2, "c"), (3, "c"), (4, "f")]


def test_a_batch_is_stored_whole_or_not_at_all(address):
    with pytest.raises(EventStoreError):
        append(address, event("u", "a"), event("u", "b", received=None))
    append(address, event("u", "c"))
    assert [(one.number, one.item) for one in stored(address)] == [(1, "c")]


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_an_acknowledged_event_outlives_its_killed_writer(address):
    code = """
import itertools, sys
from kithrec.storage.events.store import EventStore, StoredEvent
store = EventStore(sys.argv[1], creates=True)
for n in itertools.count():
    store.append([StoredEvent(0, None, str(n), item, None, None, None, None, 0.0) for item in "ab"])
    print(n, flush=True)
"""
    with subprocess.Popen([sys.executable, "-c", code, address], stdout=subprocess.PIPE, text=True) as writer:
        acknowledged = [writer.stdout.readline() for _ in range(20)]
        writer.send_signal(signal.SIGKILL)
        acknowledged += writer.stdout.readlines()
    found = [(int(one.user), one.item) for one in stored(address)]
    assert len(found) // 2 - len(acknowledged) in (0, 1)
    assert found == [(n, item) for n in range(len(found) // 2) for item in "ab"]


def test_writers_that_start_together_make_one_store_and_a_follower_misses_nothing(address):
    together = threading.Barrier(5)

    def write(writer):
        with EventStore(address, creates=True) as store:
            together.wait()
            batches = ([event(writer, n, key=f"{writer}-{n}"), event("all", n, key=str(n))] for n in range(15))
            return sum(store.append(batch)[0] for batch in batches)

    followed = []
    with ThreadPoolExecutor(4) as pool, EventStore(address, creates=True) as store:
        writers = [pool.submit(write, writer) for writer in range(4)]
        together.wait()
        through = 0
        is_done = False
        while not is_done:
            is_done = all(writer.done() for writer in writers)
            last = store.position()[1]
            followed += [one for part in store.between(through, last) for one in part]
            through = last
    assert sum(writer.result() for writer in writers) == len({one.key for one in followed}) == 75
    assert [one.number for one in followed] == list(range(1, 76))


@pytest.mark.parametrize("held_at", ["begin", "commit"])
def test_numbers_follow_the_commits_whoever_began_first(address, held_at):
    is_held = threading.Event()
    may_go = threading.Event()

    def hold(_):
        is_held.set()
        may_go.wait(60)

    with EventStore(address, creates=True) as slow, EventStore(address) as other, ThreadPoolExecutor(2) as pool:
        slow.position()
        other.position()
        sql.event.listen(slow._engine, held_at, hold)
        first = pool.submit(slow.append, [event("slow", "a")])
        assert is_held.wait(60)
        second = pool.submit(other.append, [event("quick", "a")])
        if held_at == "begin":
            second.result()
        seen = [one.user for one in stored(address)]
        last = other.position()[1]
        may_go.set()
        assert first.result() == second.result() == [1]
    assert (seen, last) == ((["quick"], 1) if held_at == "begin" else ([], 0))
    assert [one.user for one in stored(address)] == (["quick", "slow"] if held_at == "begin" else ["slow", "quick"])


def test_a_long_backlog_is_read_in_parts_and_followed_in_bounded_memory(tmp_path, monkeypatch):
    monkeypatch.setattr("kithrec.storage.events.store._ROWS_AT_ONCE", 7)
    monkeypatch.setattr("kithrec.server.pending._MOST_TO_FOLLOW", 50)
    monkeypatch.setattr("kithrec.server.pending._MOST_KEPT", 60)
    with EventStore(tmp_path / "events", creates=True) as store:
        pending = Pending(store, {store.position()[0]: 0})
        for numbers in (range(100), range(100, 140), range(140, 210)):
            store.append([event(n % 10, n) for n in numbers])
            pending.catch_up()
            for user in range(10):
                assert [int(one.item) for one in pending.fetch(str(user))] == list(range(user, numbers.stop, 10))
                assert pending._size <= 60
    assert [one.number for one in stored(tmp_path / "events")] == list(range(1, 211))


def test_a_databases_own_defaults_change_nothing(postgres):
    address = postgres.new_database("ENCODING SQL_ASCII TEMPLATE template0")
    settings = "default_transaction_isolation = serializable", "synchronous_commit = off"
    execute(address, *(f"ALTER DATABASE {address.rpartition('/')[2]} SET {setting}" for setting in settings))
    with EventStore(address, creates=True) as store, ThreadPoolExecutor(4) as pool:
        store.append(KEPT_EVENTS)
        assert list(pool.map(store.append, [[event("u", "a")]] * 40)) == [[1]] * 40
        with store.transaction() as connection:
            assert connection.exec_driver_sql("SHOW synchronous_commit").scalar() == "on"
    assert stored(address)[:3] == KEPT_EVENTS


def test_a_newer_schema_is_refused(address):
    append(address, event("u", "a"))
    execute(address, f"UPDATE kithrec_store SET schema_version = {SCHEMA_VERSION + 1}")
    with refused(f"schema version {SCHEMA_VERSION + 1}.*update your clone"):
        append(address, event("u", "b"))


@pytest.mark.parametrize("is_noticed_first", [False, True])
def test_a_restored_store_gives_no_number_that_a_model_has_absorbed(address, is_noticed_first):
    append(address, *(event("u", item) for item in "abcde"))
    with EventStore(address) as store:
        absorbed = dict([store.position()])
        pending = Pending(store, absorbed)
        pending.catch_up()
        execute(address, "DELETE FROM kithrec_events WHERE number > 2", "UPDATE kithrec_store SET last_number = 2")
        if is_noticed_first:
            pending.catch_up()
        store.append([event("u", "f")], absorbed=absorbed)
        pending.catch_up()
        assert [(one.number, one.item) for one in pending.fetch("u")] == [(6, "f")]


@pytest.mark.skipif(sys.platform == "win32", reason="an open file cannot be removed")
@pytest.mark.parametrize("is_replaced", [False, True])
def test_nothing_is_acknowledged_into_a_file_that_has_lost_its_name(tmp_path, is_replaced):
    file = tmp_path / "events"
    append(tmp_path / "backup", event("u", "a"))
    with EventStore(file, creates=True) as store:
        store.append([event("u", "a")])
        (tmp_path / "backup").replace(file) if is_replaced else file.unlink()
        with pytest.raises(EventStoreError, match="removed or replaced"):
            store.append([event("u", "b")])


def test_erasing_keeps_the_others_and_reuses_no_number(address):
    append(address, event("a", "x"), event("b", "x"), event("a", "y"))
    with EventStore(address) as store:
        assert erase_now(store, ["a", "nobody", "\0", "\ud800"]) == 2
        assert erase_now(store, list(map(str, range(40_000)))) == 0
        store.append([event("c", "x")])
    assert [(one.number, one.user) for one in stored(address)] == [(2, "b"), (4, "c")]


def test_erasing_leaves_no_trace_in_the_files_while_a_server_has_them_open(tmp_path):
    generator = random.Random(0)
    users = [f"person-{generator.getrandbits(48):012x}" for _ in range(4000)]
    with EventStore(tmp_path / "events", creates=True) as server:
        for _ in range(200):
            server.append([event(generator.choice(users), "x") for _ in range(100)])
        with EventStore(tmp_path / "events") as store:
            erase_now(store, users[:2000])
        contents = b"".join(file.read_bytes() for file in tmp_path.iterdir())
    left = {one.user for one in stored(tmp_path / "events")}
    assert set(re.findall("person-[0-9a-f]{12}", contents.decode("latin-1"))).isdisjoint(users[:2000])
    assert len(left) > 1950


def test_erasing_warns_if_a_reader_keeps_the_old_bytes(tmp_path, monkeypatch):
    monkeypatch.setattr(engines, "_SECONDS", 0.05)
    append(tmp_path / "events", event("a", "x"))
    with closing(sqlite3.connect(tmp_path / "events")) as reader, EventStore(tmp_path / "events") as store:
        reader.executescript("PRAGMA journal_mode = WAL; BEGIN")
        reader.execute("SELECT * FROM kithrec_events").fetchall()
        with pytest.warns(kr.KithrecWarning, match="bytes may remain"):
            assert erase_now(store, ["a"]) == 1


def test_a_copy_of_the_one_file_has_every_acknowledged_event(tmp_path):
    """With no -shm file, hosts that share the folder need only share its locks."""
    (live := tmp_path / "live").mkdir()
    with EventStore(live / "events", creates=True) as store:
        for count in range(1, 4):
            store.append([event("u", count)])
            assert [file.name for file in live.iterdir()] == ["events"]
            assert len(stored(shutil.copy(live / "events", tmp_path))) == count


def test_a_write_ahead_log_that_a_killed_server_left_is_taken_into_the_file(tmp_path):
    (left := tmp_path / "left").mkdir()
    append(tmp_path / "events", event("u", "a"))
    with closing(sqlite3.connect(tmp_path / "events")) as old_server:
        old_server.executescript("PRAGMA journal_mode = WAL; SELECT * FROM kithrec_store")
        append(tmp_path / "events", event("u", "b"))
        for name in ("events", "events-wal"):
            shutil.copy(tmp_path / name, left)
    with EventStore(left / "events") as store:
        store.append([event("u", "c")])
        assert [file.name for file in left.iterdir()] == ["events"]
    assert [one.item for one in stored(left / "events")] == ["a", "b", "c"]


def test_a_wait_for_a_locked_file_ends_when_the_lock_does_or_in_an_error(tmp_path, monkeypatch):
    append(file := tmp_path / "events", event("u", "a"))
    with closing(sqlite3.connect(file)) as other, EventStore(file) as store:
        store.position()
        other.execute("BEGIN EXCLUSIVE")
        with monkeypatch.context() as patch:
            patch.setattr(engines, "_SECONDS", 0.05)
            with pytest.raises(EventStoreError, match="locked"):
                store.append([event("u", "b")])
        monkeypatch.setattr(engines.time, "sleep", lambda _: other.rollback())
        assert store.append([event("u", "c")]) == [1]
    assert [(one.number, one.item) for one in stored(file)] == [(1, "a"), (2, "c")]


def test_an_old_sqlite_is_enough(tmp_path):
    """Before 3.35 it has no RETURNING, and before 3.32 a statement takes 999 parameters."""
    statements = []

    def as_old(connection, _):
        connection.setlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER, 999)
        connection.set_trace_callback(statements.append)

    with EventStore(tmp_path / "events", creates=True) as store:
        sql.event.listen(store._engine, "connect", as_old)
        batch = [event(n, "a", key=str(n)) for n in range(1000)]
        assert [*store.append(batch), *store.append(batch), erase_now(store, [one.user for one in batch])] == [
            1000,
            0,
            1000,
        ]
    assert statements
    assert "RETURNING" not in " ".join(statements)


@pytest.mark.parametrize("sessions", [1, 3])
def test_a_pooler_may_give_each_transaction_another_session(postgres, sessions):
    def write(writer):
        with EventStore(address, creates=True) as store:
            return sum(store.append([event(writer, n, key=f"{writer}-{n}"), event(writer, n)])[0] for n in range(25))

    with postgres.pooled(sessions) as address, ThreadPoolExecutor(4) as pool:
        assert list(pool.map(write, range(4))) == [50] * 4
        assert [one.number for one in stored(address)] == list(range(1, 201))
        with EventStore(address) as store, store.transaction() as connection:
            assert connection.exec_driver_sql("SHOW lock_timeout").scalar() == "4s"
        with psycopg.connect(address, autocommit=True, prepare_threshold=None) as another_client:
            for _ in range(sessions):
                for name, default in [("lock_timeout", "0"), ("idle_in_transaction_session_timeout", "0")]:
                    assert another_client.execute(f"SHOW {name}").fetchone() == (default,)
                assert not another_client.execute("SELECT name FROM pg_prepared_statements").fetchall()


def test_every_form_of_address_that_libpq_takes_names_the_same_store(postgres, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    url = postgres.new_database()
    database = url.rpartition("/")[2]
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        hosts = f"127.0.0.1:{deaf.getsockname()[1]},127.0.0.1:{postgres.port}"
        failover = url.replace(f"127.0.0.1:{postgres.port}", hosts)
        assert append(failover, event("u", "a")) == 1
    assert EventStore(failover).name == f"postgresql://{hosts}/{database}"
    append(url.replace(quote(PASSWORD, safe=""), quote(PASSWORD, safe="/?=:# ")), event("u", "b"))
    keywords = f"host=127.0.0.1 port={postgres.port} dbname={database} user=kithrec"
    append(f"{keywords} password='{PASSWORD}'", event("u", "c"))
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    append(keywords, event("u", "d"))
    assert [one.item for one in stored(url)] == list("abcd")
    assert not list(tmp_path.iterdir())
    assert parsed("day=1/events.sqlite") == tmp_path / "day=1/events.sqlite"


def test_what_is_no_store_is_refused_and_left_as_it_was(tmp_path, write):
    log = write("user,item\n" * 100)
    other = tmp_path / "shop.db"
    execute(other, "CREATE TABLE orders (id)")
    before = other.read_bytes()
    for path in (log, tmp_path, tmp_path / "missing" / "events"):
        with refused("store of events.* Check the path"):
            append(path)
    with refused("no store of events"):
        stored(tmp_path / "missing")
    with refused("no events of kithrec's"):
        stored(other)
    assert (log.read_text(), other.read_bytes()) == ("user,item\n" * 100, before)
    assert sorted(file.name for file in tmp_path.iterdir()) == ["plays.csv", "shop.db"]


@pytest.mark.skipif(sys.platform == "win32", reason="no such names")
@pytest.mark.parametrize("prefix", ["", "sqlite:///"])
def test_a_file_may_have_any_name(tmp_path, prefix):
    file = tmp_path / "a:b@c?d%20 password=é"
    append(f"{prefix}{file}", event("u", "a"))
    assert list(tmp_path.iterdir()) == [file]


@pytest.mark.parametrize(
    "text",
    [
        f"postgresql://me:{PASSWORD}@127.0.0.1/shop",
        "postgresql://me:Xq7@Zk9/Vw3@127.0.0.1/shop",
        "postgresql://me:Xq7@Zk9?Vw3@127.0.0.1/shop",
        "postgresql://127.0.0.1:1/shop?password=Xq7@Zk9",
        "postgresql://127.0.0.1/shop?password=Xq7&Zk9=Vw3",
        "postgresql://me:Xq7/shop",
        "postgresql://me:Xq7@127.0.0.1:99999/shop",
        "postgresql://me:Xq7@127.0.0.1/shop?port=none",
        "postgresql:/me:Xq7@127.0.0.1/shop",
        " postgresql://me:Xq7@127.0.0.1/shop",
        "'postgresql://me:Xq7@127.0.0.1/shop'",
        "jdbc:postgresql://127.0.0.1/shop?password=Xq7",
        "mysql://me:Xq7@127.0.0.1/shop",
        "my-name:Xq7@127.0.0.1/shop",
        "//me:Xq7@127.0.0.1/shop",
        "host=127.0.0.1 password=Xq7 Zk9",
        "host=127.0.0.1;password=Xq7",
        "Server=127.0.0.1;Database=shop",
        "sqlite://",
        "sqlite:///:memory:",
        "",
    ],
)
def test_a_bad_address_is_refused_without_being_repeated(text):
    with pytest.raises(kr.InputError, match="The address of a database is") as caught:
        parsed(text)
    assert not shows_password(str(caught.value))
    assert caught.value.__context__ is None


@pytest.mark.parametrize("scheme", ["postgres", "postgresql+psycopg2"])
def test_a_password_works_in_the_query_too(postgres, scheme):
    database = postgres.new_database().rpartition("/")[2]
    text = f"{scheme}://kithrec@127.0.0.1:{postgres.port}/{database}?password={quote(PASSWORD, safe='')}"
    assert append(text, event("u", "a")) == 1
    with EventStore(text) as store:
        assert store.name == f"postgresql://127.0.0.1:{postgres.port}/{database}"


def test_no_failure_to_connect_shows_the_password(postgres):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        good = postgres.address("postgres")
        for text, cause in [
            (good.replace("Xq7", "Xq7x"), "authentication failed"),
            (postgres.address("missing"), "does not exist"),
            (good.replace(f":{postgres.port}/", f":{deaf.getsockname()[1]}/"), "connection"),
            (f"{good}?sslmode={quote(PASSWORD, safe='')}", "sslmode"),
        ]:
            with pytest.raises(EventStoreError, match=cause) as caught:
                stored(text)
            assert not shows_password(str(caught.value))
            assert caught.value.__suppress_context__
