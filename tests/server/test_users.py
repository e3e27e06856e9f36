"""Erasures and merges, by commands and over HTTP. Two applications on one store stand for two workers."""

import os
import shutil
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pandas as pd
import pytest
from fastapi.testclient import TestClient

import kithrec as kr
from kithrec._util.file_locks import release, take_lock
from kithrec.cli.app import run
from kithrec.data.user_changes import digest_of
from kithrec.storage.events import store
from kithrec.storage.kept import kept_copies
from tests import stores
from tests.stores import PASSWORD, append, event, shows_password, stored, until
from tests.support import links, training_data, triples

postgres = stores.postgres
address = stores.address

GONE = "someone@example.com"
ITEMS = ["tea", "jam", "oats", "figs", "rice", "salt"]
USERS = [GONE, "guest-1", "guest-2", *(f"user-{number}" for number in range(9))]
ROWS = [
    (user, ITEMS[(n + step) % 6], f"2024-03-{n + 1:02} 1{step}:00") for n, user in enumerate(USERS) for step in (0, 1)
]
UPDATE = "update model.kith -o model.kith"


def export(name, rows):
    """Writes into a folder of its own, which is the shop's to clear."""
    pd.DataFrame(rows, columns=["user", "item", "at"]).to_csv(f"exports/{name}", index=False)
    return f"exports/{name}"


def fit(model="repeat"):
    return f"fit exports/all.csv --time at --model {model} -o model.kith"


def later():
    return f"{pd.Timestamp.now('UTC') + pd.Timedelta('2min'):%Y-%m-%d %H:%M}"


def items_of(user, path="model.kith"):
    return {item: value for (own, item), value in triples(training_data(kr.load(path))).items() if own == user}


def files_with(*texts):
    files = (file for file in Path().rglob("*") if file.is_file() and file.parent.name != "exports")
    return [file for file in files if any(text.encode() in file.read_bytes() for text in texts)]


class Worker:
    def __init__(self, client):
        self.client = client

    def send(self, user, item, **more):
        self.client.post("/v1/events", json={"events": [{"user": user, "item": item, **more}]}).raise_for_status()

    def merge(self, guest, account):
        return self.client.post("/v1/users/merge", json={"from": guest, "into": account})

    def erase(self, user):
        return self.client.delete("/v1/users", params={"user": user})

    def get(self, route, **query):
        return self.client.get(f"/v1/{route}", params=query).raise_for_status().json()

    def history(self, user):
        return {row["item"]: row["value"] for row in self.get("history", user=user)["items"]}


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs a command in a folder that has model.kith, and returns its messages."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PGPASSWORD", raising=False)
    for folder in ("exports", "temporary"):
        Path(folder).mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))

    def cli(command, status=0):
        assert run(command.split()) == status, capsys.readouterr().err
        return capsys.readouterr().err

    export("all.csv", ROWS)
    cli(fit())
    return cli


@pytest.fixture
def start(cli):
    with ExitStack() as stack:

        def start(events=None, path="model.kith", **options):
            client = TestClient(kr.server.create_app(path, events=events, **options), base_url="http://127.0.0.1")
            return Worker(stack.enter_context(client))

        yield start


def test_a_digest_never_changes_and_ignores_spelling():
    assert {digest_of(7), digest_of("7.0"), digest_of(" 7")} == {"7ecf1c08a6c7ed68"}
    assert digest_of("07") != digest_of(7)


def test_an_erasure_over_http_shows_on_every_worker_and_is_absorbed(address, cli, start):
    first = start(address)
    second = start(address)
    first.send(GONE, "figs")
    first.send("user-0", "tea")
    until(lambda: "figs" in second.history(GONE))
    assert GONE in {row["user"] for row in second.get("audience", item="salt")["users"]}
    assert first.erase(GONE).json() == {"erased": True}
    assert first.history(GONE) == {}
    assert [one.user for one in stored(address)] == ["user-0"]
    until(lambda: second.get("recommendations", user=GONE)["unknown_user"])
    assert second.get("users", search="example")["users"] == []
    assert GONE not in {row["user"] for row in second.get("audience", item="salt")["users"]}

    second.send(GONE, "oats", time="2024-04-01T00:00:00Z")  # A late retry.
    assert GONE not in cli(f"{UPDATE} --events {address}")
    assert kept_copies("model.kith")
    assert files_with(GONE) == []
    assert not shows_password(Path("model.kith.erasures").read_text())

    second.send(GONE, "rice")
    assert second.history(GONE) == {"rice": 1}
    for _ in range(2):
        cli(f"{UPDATE} --events {address}")
        assert items_of(GONE) == {"rice": 1}
    assert start(address).history(GONE) == {"rice": 1}


def test_merges_chain_and_count_each_event_once(address, cli, start):
    first = start(address)
    second = start(address)
    first.send("guest-1", "salt", time="2024-04-01T10:00:00Z")
    cli(f"{UPDATE} --events {address}")
    first.send("guest-3", "tea")
    for guest, into in ("guest-1", "guest-2"), ("guest-2", "account"), ("guest-3", "guest-1"), ("guest-1", "account"):
        assert first.merge(guest, into).status_code == 200
    assert first.merge("account", "guest-1").json() == {"user": "account"}
    assert first.merge("guest-1", "user-0").status_code == 409
    first.send("guest-2", "rice")
    expected = {"jam": 1, "oats": 2, "figs": 1, "salt": 1, "tea": 1, "rice": 1}
    until(lambda: first.history("account") == second.history("account") == second.history("guest-1") == expected)
    assert second.get("users", search="guest")["users"] == []

    cli(f"{UPDATE} --events {address}")
    assert items_of("account") == expected
    assert not {"guest-1", "guest-2", "guest-3"} & set(kr.load("model.kith").user_ids_)
    assert start(address).history("account") == expected
    cli(f"{UPDATE} {export('new.csv', [('guest-1', 'tea', '2024-04-02 10:00')])} --events {address}")
    assert items_of("account") == expected | {"tea": 2}
    cli(f"{fit()} --events {address}")
    assert items_of("account") == expected


@pytest.mark.parametrize("how", ["http", "command"])
def test_erasing_an_account_erases_its_guests(address, cli, start, how):
    worker = start(address)
    worker.send("guest-3", "tea")
    for guest, into in ("guest-3", "guest-1"), ("guest-1", GONE), ("guest-2", "user-0"):
        worker.merge(guest, into).raise_for_status()
    if how == "http":
        worker.client.request("DELETE", "/v1/users", json={"user": GONE}).raise_for_status()
    else:
        cli(f"{UPDATE} --remove-user {GONE} --events {address}")
    until(lambda: worker.history("guest-1") == worker.history("guest-3") == {})
    cli(f"{fit()} --events {address}")
    assert files_with(GONE, "guest-1", "guest-3") == []
    assert stored(address) == []
    assert set(items_of("user-0")) == {"oats", "figs", "rice"}


def test_a_store_out_of_reach_fails_the_command_until_it_is_back_or_forgotten(cli, start, postgres, monkeypatch):
    start(database := postgres.new_database()).send(GONE, "figs")
    for name in ("moved.db", "other.db"):
        append(name, event(GONE, "tea"))
        cli(f"{UPDATE} --events {name}")
    Path("moved.db").unlink()
    said = cli(f"{UPDATE} --remove-user {GONE}", 2)
    assert all(part in said for part in ("--forget-store", "moved.db", database.rpartition("@")[2]))
    assert files_with(GONE) == []
    assert "moved.db" not in cli(f"{UPDATE} --forget-store moved.db", 2).splitlines()[-1]
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    cli(f"{UPDATE} --remove-user {GONE}")
    assert stored(database) == []
    assert "remembers no store" in cli(f"{UPDATE} --forget-store moved.db", 2)


def test_a_restored_store_and_an_old_model_are_cleared_again(cli, start):
    append(store := "model.kith.events.sqlite", event(GONE, "figs"))
    for name in (store, "model.kith"):
        shutil.copy(name, "exports")
    cli(f"{UPDATE} --remove-user {GONE}")
    for name in (store, "model.kith"):
        shutil.copy(Path("exports", name), name)
    cli(UPDATE)
    assert files_with(GONE) == []
    for name in (store, "model.kith"):
        shutil.copy(Path("exports", name), name)
    assert start().history(GONE) == {}
    until(lambda: stored(store) == [])


def test_an_erasure_outlasts_a_rollback(cli, start):
    start()
    cli(f"{UPDATE} --remove-user {GONE}")
    cli("rollback model.kith")
    assert files_with(GONE) == []


@pytest.mark.parametrize("model", ["repeat", "wmf", "blend"])
@pytest.mark.parametrize("how", ["fit", "update", "python fit", "python update"])
def test_only_rows_dated_after_an_erasure_count(cli, model, how):
    cli(fit(model))
    cli(f"{UPDATE} --remove-user {GONE} --remove-user user-0")
    path = export("all.csv", [*ROWS, (GONE, "salt", later())])
    data = kr.Interactions.read(path, time="at")
    if how == "python fit":
        type(kr.load("model.kith"))().fit(data).save("model.kith")
    elif how == "python update":
        kr.load("model.kith").update(data).save("model.kith")
    else:
        cli(fit(model) if how == "fit" else f"{UPDATE} {path}")
    assert items_of(GONE) == {"salt": 1}
    assert files_with("user-0") == []


def test_rows_with_no_date_bring_nobody_back(cli):
    pairs = pd.DataFrame(ROWS, columns=["user", "item", "at"]).assign(at=range(len(ROWS)))
    pairs.to_csv("exports/all.csv", index=False)
    Path("exports/friends.csv").write_text(f"user,friend\n{GONE},user-0\nuser-1,user-2\n")
    Path("exports/people.csv").write_text(f"user,town\n{GONE},Atlantis\nuser-1,Leeds\n")
    sides = "--friends exports/friends.csv --user-features exports/people.csv"
    cli(f"{UPDATE} --remove-user {GONE}")
    for command in (fit("social-wmf"), f"{UPDATE} exports/all.csv"):
        cli(f"{command} {sides}")
        assert files_with(GONE, "Atlantis") == []
        assert links(training_data(kr.load("model.kith"))) == {("user-1", "user-2"), ("user-2", "user-1")}


@pytest.mark.slow
def test_a_fit_on_a_cluster_brings_nobody_back(cli):
    cli(f"{UPDATE} --remove-user {GONE}")
    with kr.distributed.local_cluster(1) as client:
        kr.distributed.fit_to_file(kr.WMF(factors=4, epochs=1), "exports/all.csv", client, "model.kith")
    assert set(kr.load("model.kith").user_ids_) == set(USERS) - {GONE}
    assert files_with(GONE) == []


def test_a_model_without_histories_loses_the_vector(cli, start):
    cli(f"{fit('wmf')} --no-histories")
    model = kr.load("model.kith")
    before = model.recommend("user-0", exclude_seen=False)
    start().erase(GONE).raise_for_status()
    model.save("model.kith")
    assert files_with(GONE) == []
    pd.testing.assert_frame_equal(kr.load("model.kith").recommend("user-0", exclude_seen=False), before)


def test_a_copied_folder_erases_from_its_own_store(cli, tmp_path_factory, monkeypatch):
    append(original := Path("other.db").absolute(), event(GONE, "tea"))
    cli(f"{UPDATE} --events other.db")
    monkeypatch.chdir(shutil.copytree(".", tmp_path_factory.mktemp("copy") / "shop"))
    cli(f"{UPDATE} --remove-user {GONE}")
    assert (len(stored(original)), stored("other.db")) == (1, [])


def test_refusals(start):
    worker = start()
    assert worker.client.delete("/v1/users").status_code == 422
    assert worker.client.request("DELETE", "/v1/users?user=a", json={"user": "b"}).status_code == 422
    assert [worker.erase(user).status_code for user in (" ", "a\0", "never seen")] == [422, 422, 200]
    assert worker.client.post("/v1/users/merge", json={"guest": "a", "into": "b"}).status_code == 422
    Path("model.kith.erasures").write_text("{")
    with pytest.raises(kr.InputError, match="damaged"):
        kr.load("model.kith").save("model.kith")


def test_a_retry_with_no_time_does_not_bring_back_an_erased_user(address, start):
    worker = start(address)
    for _ in range(2):
        worker.send(GONE, "figs", id="order-1")
        worker.send(GONE, "rice", id="order-1")
        worker.erase(GONE).raise_for_status()
    worker.send(GONE, "rice", id="order-1")
    assert stored(address) == []
    worker.send(GONE, "figs", id="order-2")
    assert worker.history(GONE).keys() == {"figs"}


def test_a_server_leaves_the_rewriting_of_a_large_store_to_the_next_save(cli, start, monkeypatch):
    def wipe(self, **options):
        wiped.append(real_wipe(self, **options))
        return wiped[-1]

    wiped = []
    real_wipe = store.EventStore.wipe
    monkeypatch.setattr(store, "_QUICK_TO_REWRITE", 0)
    monkeypatch.setattr(store.EventStore, "wipe", wipe)
    worker = start()
    worker.send(GONE, "figs")
    worker.erase(GONE).raise_for_status()
    assert stored("model.kith.events.sqlite") == []
    assert not any(wiped)
    for _ in range(2):
        cli(f"{UPDATE} --events model.kith.events.sqlite")
    assert sum(wiped) == 1


@pytest.fixture
def with_variant(cli, start):
    """A server whose variant is a plain rule, fitted on one more user."""
    Path("rules").mkdir()
    cli(f"fit {export('more.csv', [*ROWS, ('old-timer', *ROWS[0][1:])])} --model popularity -o rules/best.kith")
    Path("slots.toml").write_text('[home.variants.a]\n[home.variants.b]\nmodel = "rules/best.kith"')
    return start(slots="slots.toml")


def test_an_erasure_reaches_a_variants_file_and_its_copies(cli, with_variant):
    def version():
        body = {"slot": "home", "preview": "b"}
        return with_variant.client.post("/v1/recommendations", json=body).json()["version"]

    before = version()
    cli(f"{UPDATE} --remove-user {GONE} --remove-user old-timer")
    assert len(kr.load("rules/best.kith").user_ids_) == len(USERS) - 1
    until(lambda: version() != before)
    assert files_with(GONE, "old-timer") == []
    cli("fit exports/more.csv --model popularity -o rules/best.kith")
    assert files_with(GONE, "old-timer") == []


@pytest.mark.usefixtures("with_variant")
def test_an_erasure_waits_for_no_other_models_update(cli):
    take_lock(descriptor := os.open("rules/best.kith", os.O_RDWR), wait=True)
    assert "best.kith until the next save" in cli(f"{UPDATE} --remove-user {GONE}")
    release(descriptor)
    cli(f"{UPDATE} --events model.kith.events.sqlite")
    assert GONE not in kr.load("rules/best.kith").user_ids_


def test_pruning_spares_what_a_variants_model_lacks(cli, with_variant):
    def prune_after_updates_of(file):
        for item in ITEMS[:3]:  # So that every kept copy has the first event.
            with_variant.send("user-0", item)
            cli(f"update {file} --events model.kith.events.sqlite -o {file}")
        return cli("prune model.kith --older-than 0 --only-copy")

    assert "best.kith" in prune_after_updates_of("model.kith")
    assert [one.number for one in stored("model.kith.events.sqlite")] == [1, 2, 3]
    prune_after_updates_of("rules/best.kith")
    assert [one.number for one in stored("model.kith.events.sqlite")] == [2, 3, 4, 5, 6]
