"""The record of served lists, and of the events that the report reads."""

import json
import sqlite3
import time
from contextlib import closing, contextmanager

import pandas as pd
import pytest
import sqlalchemy as sql
from fastapi.testclient import TestClient

import kithrec as kr
from kithrec.cli.app import run
from kithrec.data.user_changes import digest_of
from kithrec.server import recorder
from kithrec.storage.events import lists, pruning
from kithrec.storage.events.store import EventStore
from kithrec.storage.events.tables import EXPERIMENTS, LISTS
from kithrec.storage.events.users import erase
from tests import stores
from tests.server import processes
from tests.stores import append, event, stored, until

address = stores.address
postgres = stores.postgres
launch = processes.launch

SLOTS = """\
[home]
n = 2
[home.variants.own]
external = true
[home.variants.ours]
[plain]
n = 1
"""
DAY = 24 * 3600


def rows(address, table=LISTS):
    with EventStore(address) as store, store.transaction() as connection:
        return connection.execute(sql.select(table).order_by(*table.primary_key)).all()


def a_list(user=None, visitor=None, served=None):
    served = served or time.time()
    return lists.ServedList(lists.new_list_id(served), served, None, None, None, "v", user, visitor, '["é\\u0000"]')


def record(address, *served):
    with EventStore(address, creates=True) as store:
        lists.record(store, served, ())


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    log = pd.DataFrame([(user, f"item-{(user + step) % 9}") for user in range(20) for step in range(3)])
    model = kr.WMF(factors=2, epochs=1, random_state=0).fit(
        kr.Interactions.from_frame(log.set_axis(["user", "item"], axis=1))
    )
    model.update(remove_items=["item-8"]).save("model.kith")
    (tmp_path / "slots.toml").write_text(SLOTS)
    return tmp_path


@contextmanager
def serving(address, **options):
    app = kr.server.create_app("model.kith", events=address, slots="slots.toml", **options)
    with TestClient(app, base_url="http://127.0.0.1") as client:
        yield client


def post(client, route, **body):
    response = client.post(f"/v1/{route}", json=body)
    assert response.status_code == 200, response.text
    return response.json()


def test_every_list_is_recorded_by_the_end(folder, address):
    with serving(address, token="first", read_token="second") as client:
        client.headers["authorization"] = "Bearer second"
        plain = client.get("/v1/recommendations", params={"user": "7.0"}).json()
        alike = client.get("/v1/similar", params={"item": "item-1", "visitor": "é"}).json()
        together = post(client, "bought-with", item="item-1")
        page = post(client, "page", slots=["home", "plain"], user=3, visitor="v")["slots"]
        unsplit = post(client, "recommendations", slot="home", user="null")
        post(client, "page", slots=["home"], user=3, preview=True)
        post(client, "recommendations", slot="home", user=3, preview="ours")
    (experiment,) = {row.experiment for row in rows(address, EXPERIMENTS)}
    assert [row[1:5] for row in rows(address, EXPERIMENTS)] == [(0, "home", "own", 0.5), (1, "home", "ours", 0.5)]
    found = {row.list_id: row for row in rows(address)}
    for answer, expected in [
        (plain, (None, None, None, "7", None)),
        (alike, (None, None, None, None, "é")),
        (together, (None, None, None, None, None)),
        (page["home"], ("home", page["home"]["variant"], experiment, "3", "v")),
        (page["plain"], ("plain", None, None, "3", "v")),
        (unsplit, ("home", "own", None, None, None)),
    ]:
        row = found.pop(answer["list_id"])
        assert (row.slot, row.variant, row.experiment, row.user_id, row.visitor) == expected
        assert json.loads(row.items) == [one["item"] for one in answer["items"]]
        assert row.model == (None if answer.get("external") else plain["version"])
        assert time.time() - 600 < row.served <= time.time()
    assert found == {}

    with serving(address, record=False) as client:
        assert post(client, "recommendations", slot="home", user=3)["list_id"]
    assert len(rows(address)) == 6


def test_an_experiment_is_its_slot_names_and_shares():
    even = lists.Experiment("home", ("a", "b"), (0.5, 0.5))
    others = even._replace(slot="cart"), even._replace(variants=("b", "a")), even._replace(shares=(0.9, 0.1))
    assert len({even.id, *(one.id for one in others)}) == 4
    assert even._replace(shares=(0.9, 1 - 0.9)).id == others[2].id


def test_events_keep_what_the_report_reads(folder):
    sale = {"user": 1, "visitor": "v", "item": "item-5", "id": "o-1", "list_id": "unheard of", "revenue": 9.5}
    with serving("events.sqlite") as client:
        before = post(client, "recommendations", user=2)["items"]
        click = {"user": 2, "item": before[0]["item"], "kind": "click", "list_id": "x"}
        guests = [{"visitor": "cookie", "item": "new"}, {"user": "null", "visitor": "cookie", "item": "item-1"}]
        left_out = [{"user": 2, "item": "item-8"}, {"visitor": "null", "item": "item-1"}]
        answer = post(client, "events", events=[sale, click, *guests, *left_out])
        assert answer == {"stored": 4, "duplicates": 0, "left_out": 2, "reasons": {"retired": 1, "placeholder": 1}}
        assert post(client, "events", events=[sale])["duplicates"] == 1
        assert post(client, "recommendations", user=2)["items"] == before
        for bad in (
            '"revenue": 1',
            '"user": 1, "revenue": NaN',
            '"user": 1, "revenue": 1e300',
            '"user": 1, "revenue": "9"',
        ):
            body = f'{{"events": [{{"item": "item-1", {bad}}}]}}'
            assert (
                client.post("/v1/events", content=body, headers={"content-type": "application/json"}).status_code == 422
            )
    assert [(one.user, one.item, one.list_id, one.visitor, one.revenue) for one in stored("events.sqlite")] == [
        ("2", "item-8", None, None, None),  # The site's own lists may sell it.
        ("1", "item-5", "unheard of", "v", 9.5),
        ("2", click["item"], "x", None, None),
        ("cookie", "new", None, "cookie", None),
        ("cookie", "item-1", None, "cookie", None),
    ]
    (folder / "log.csv").write_text("user,item\n1,item-1\n2,item-2\n")
    assert run(["fit", "log.csv", "--model", "popularity", "--events", "events.sqlite", "-o", "fresh.kith"]) == 0
    assert sorted(kr.load("fresh.kith").user_ids_) == [1, 2]


def test_an_erasure_takes_lists_with_those_of_guests_and_those_that_wait(folder, address):
    waiting = [a_list("1"), a_list(visitor="cookie"), a_list("2", "cookie")]
    with serving(address) as client:
        for asker in {"user": 1}, {"visitor": "cookie"}, {"user": 2, "visitor": "cookie"}, {"visitor": "another"}:
            post(client, "recommendations", **asker)
            post(client, "events", events=[{"item": "item-1", "kind": "click", **asker}])
        until(lambda: len(rows(address)) == 4)
        post(client, "users/merge", **{"from": "cookie", "into": 1})
        client.delete("/v1/users", params={"user": 1}).raise_for_status()
        record(address, *waiting, *waiting)
        post(client, "recommendations", user=1, visitor="cookie")
        until(lambda: len(rows(address)) == 4)
        post(client, "events", events=[{"user": 1, "item": "item-1"}])  # They have come back.
        post(client, "recommendations", user=1)
    assert [(row.user_id, row.visitor) for row in rows(address)] == [
        ("2", None),
        ("2", None),
        (None, "another"),
        (None, None),
        ("1", None),
    ]
    assert [(one.user, one.visitor) for one in stored(address)] == [("2", None), ("another", "another"), ("1", None)]


def test_an_erasure_by_digest_alone_finds_someone_with_only_lists(address):
    record(address, a_list("al"), a_list(visitor="bo"), kept := a_list("cy"))
    with EventStore(address) as store:
        erase(store, {digest_of("al"): time.time(), digest_of("bo"): time.time()})
    assert rows(address) == [kept]


def test_a_command_erases_a_visitor_who_has_only_lists(folder, address):
    record(address, a_list(visitor="cookie"), a_list(visitor="biscuit"), kept := a_list("1"))
    (folder / "gone.txt").write_text("biscuit\n2\n")
    for flags in ["--remove-user", "cookie"], ["--remove-users", "gone.txt"]:
        assert run(["update", "model.kith", "--events", address, *flags, "-o", "model.kith"]) == 0
    assert rows(address) == [kept]


def test_an_id_that_comes_with_another_revenue_or_list_is_no_retry(folder):
    line = {"user": 1, "item": "item-5", "id": "order-1"}
    lines = [line | {"revenue": 10}, line | {"revenue": 12}, line | {"revenue": 14}]
    clicks = [line | {"id": "c", "kind": "click", "list_id": name} for name in "xy"]
    with serving("events.sqlite") as client:
        assert post(client, "events", events=[*lines, *clicks])["stored"] == 5
        assert post(client, "events", events=[*lines, *clicks, line])["stored"] == 0


@pytest.mark.parametrize("placeholder", ["anonymous", "undefined", "(not set)"])
def test_a_placeholder_gives_way_to_the_visitor_and_is_never_merged(folder, placeholder):
    guest = {"user": placeholder, "visitor": "cookie"}
    with serving("events.sqlite") as client:
        post(client, "recommendations", slot="home", **guest)
        post(client, "events", events=[{"item": "item-1", **guest}])
        for merge in {"from": placeholder, "into": 1}, {"from": "cookie", "into": placeholder}:
            assert client.post("/v1/users/merge", json=merge).status_code == 422
    assert [(row.user_id, row.visitor) for row in rows("events.sqlite")] == [(None, "cookie")]
    assert [one.user for one in stored("events.sqlite")] == ["cookie"]


def test_a_locked_store_delays_no_list_and_losses_are_counted(folder, monkeypatch, caplog):
    monkeypatch.setattr(recorder, "MOST_BYTES", 1000)
    with serving("events.sqlite") as client, closing(sqlite3.connect("events.sqlite")) as report:
        report.execute("BEGIN")
        report.execute("SELECT * FROM kithrec_store").fetchall()  # A reader, for whom every commit must wait.
        for _ in range(5):
            post(client, "recommendations", user=1)
        time.sleep(1)  # For the recorder to begin waiting.
        with closing(sqlite3.connect("events.sqlite", timeout=1)) as reader:
            assert reader.execute("SELECT count(*) FROM kithrec_lists").fetchall() == [(0,)]
        assert "kithrec_lists_lost_total 3.0" in client.get("/metrics").text
        report.rollback()
        until(lambda: "kithrec_lists_recorded_total 2.0" in client.get("/metrics").text)
    assert caplog.text.count("not recorded") == 1


def test_a_server_deletes_old_lists_and_no_event(folder, address, monkeypatch):
    monkeypatch.setattr(pruning, "_AT_ONCE", 2)
    old = time.time() - 91 * DAY
    record(address, *(a_list("1", served=old) for _ in range(3)), recent := a_list("1", served=old + 2 * DAY))
    append(address, event(1, "item-1", kind="click", received=old))
    with serving(address):
        until(lambda: rows(address) == [recent])
    assert len(stored(address)) == 1


def test_pruning_spares_what_the_report_needs_and_a_backup_has_it_all(folder, address, capsys):
    start = time.time() - 9 * DAY
    append(address, event(1, "item-5", received=start - 1), event(1, "item-6", received=start + 1))
    record(address, served := a_list("1", served=start))
    assert run(["backup", address, "-o", "backup.sqlite"]) == 0
    assert run(["restore", "backup.sqlite", "restored.sqlite"]) == 0
    assert rows("restored.sqlite") == [served]
    assert run(["update", "model.kith", "--events", address, "-o", "model.kith"]) == 0
    prune = ["prune", "model.kith", "--events", address, "--older-than", "1", "--only-copy"]
    assert run(prune) == 0
    assert "1 old event that the report needs" in capsys.readouterr().err
    assert [one.item for one in stored(address)] == ["item-6"]
    assert run([*prune, "--lists"]) == 0
    assert stored(address) == rows(address) == []


@processes.only_on_linux
def test_two_workers_agree_and_record_everything_through_a_restart(folder, address, launch):
    def start():
        flags = "--port", 0, "--workers", 2, "--slots", "slots.toml", "--events", address
        server = launch("serve", "model.kith", *flags).ready()
        server.await_workers()
        return server

    def variants(noun, people):
        answers = [server.get("/v1/recommendations", slot="home", **{noun: one}) for one in people]
        served.extend(answers)
        return [answer.get("variant") for answer in answers]

    def stop():
        server.process.terminate()
        assert server.ended() == 0
        assert len(rows(address)) == len(served)
        assert list(server.temporary.iterdir()) == []

    served = []
    guests = [f"cookie-{number}" for number in range(12)]
    kr.load("model.kith").save("other.kith")
    server = start()
    (folder / "slots.toml").write_text(SLOTS.replace("ours]", 'other]\nmodel = "other.kith"'))
    until(lambda: server.log.count("Serving the slots") == 2)
    expected = variants("visitor", guests)
    assert set(expected) == {"own", "other"}
    assert variants("user", range(12)) != expected
    for account, guest in enumerate(guests):
        assert server.request("/v1/events", {"events": [{"visitor": guest, "item": "item-1"}]})[0] == 200
        assert server.request("/v1/users/merge", {"from": guest, "into": account})[0] == 200
    until(lambda: server.each_worker(lambda: variants("user", range(12))) == [expected] * 2)
    stop()

    assert run(["update", "model.kith", "--events", address, "-o", "model.kith"]) == 0
    server = start()
    assert server.each_worker(lambda: variants("user", range(12))) == [expected] * 2
    stop()
    assert len({row.experiment for row in rows(address)}) == 1


@pytest.mark.parametrize(
    ("seconds", "is_behind", "pause"),
    [(0.005, False, 0.05), (0.1, False, 0.4), (0.1, True, 0.2), (0.5, False, 1), (30, False, 2), (30, True, 2)],
)
def test_a_quick_store_gets_batches_often_and_a_slow_one_is_left_to_events(seconds, is_behind, pause):
    assert recorder.pause_after(seconds, is_behind) == pytest.approx(pause)
