import json
import os
import signal
import socket
from functools import partial

import psutil
import pytest

from kithrec.cli.app import run
from tests import stores
from tests.server import processes
from tests.stores import shows_password, stored, until

pytestmark = processes.only_on_linux
postgres = stores.postgres
address = stores.address
model_file = processes.model_file
launch = processes.launch
serve = processes.serve


def refuses_connections(server):
    parent = psutil.Process(server.process.pid)
    sockets = [one for process in (parent, *parent.children()) for one in processes.sockets_of(process)]
    return all(one.status != psutil.CONN_LISTEN for one in sockets)


def test_an_event_shows_on_every_worker_and_their_metrics_add_up(serve, address, small):
    server = serve("--events", address, workers=2)
    user = small.user_ids[0]
    taken = []

    def take_the_first():
        until(lambda: not set(taken) & set(server.listed(user)))
        taken.append(server.listed(user)[0])
        assert server.post(user, taken[-1]) == 200
        assert taken[-1] not in server.listed(user)
        server.listed("stranger")

    server.each_worker(take_the_first)
    server.each_worker(lambda: until(lambda: server.history(user).keys() >= set(taken)))
    for name, labels in [
        ("events_total", {}),
        ("unknown_users_total", {}),
        ("pending_events", {}),
        ("requests_total", {"route": "/v1/events", "status": "200"}),
        ("request_seconds_count", {"route": "/v1/events"}),
    ]:
        count = partial(server.metric, name, **labels)
        until(lambda count=count: count() >= 2)
        assert server.each_worker(count) == [2, 2]
    files = [file.stat() for file in server.temporary.glob(f".kithrec-*/*_{server.workers()[0].pid}.db")]
    assert [file.st_size for file in files] == [1 << 17] * 3  # Written out, so that a full disk is no danger.
    assert not shows_password(server.log)


def test_killed_workers_are_replaced_and_their_counts_kept(serve, small):
    server = serve(workers=2)
    assert server.post("newcomer", small.item_ids[0]) == 200
    for worker in server.workers():
        worker.kill()
    until(lambda: server.log.count("ended with status -9, and is replaced") == 2)
    server.await_workers()
    assert server.history("newcomer") == {small.item_ids[0]: 1}
    assert server.metric("events_total") == 1
    owners = {file.stem.rpartition("_")[2] for file in server.temporary.glob(".kithrec-*/counter_*")}
    assert owners == {str(process.pid) for process in (server.process, *server.workers())}


def test_workers_end_and_tidy_up_when_their_parent_is_killed(serve):
    server = serve(workers=2)
    server.process.kill()
    assert server.ended() == -signal.SIGKILL
    assert list(server.temporary.iterdir()) == []


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize(("ending", "status"), [(signal.SIGTERM, 0), (signal.SIGINT, 130)])
def test_a_request_in_flight_is_answered_before_the_end(serve, model_file, small, workers, ending, status):
    server = serve(workers=workers)
    body = json.dumps({"events": [{"user": "newcomer", "item": small.item_ids[0]}]})
    with socket.create_connection(("127.0.0.1", server.port), 60) as client, client.makefile("rb") as answer:
        head = f"Host: localhost\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
        client.sendall(f"POST /v1/events HTTP/1.1\r\n{head}\r\nExpect: 100-continue\r\n\r\n".encode())
        assert answer.readline() + answer.readline() == b"HTTP/1.1 100 Continue\r\n\r\n"
        (os.killpg if ending == signal.SIGINT else os.kill)(server.process.pid, ending)  # As a terminal sends Ctrl-C.
        until(lambda: refuses_connections(server))
        assert server.process.poll() is None
        client.sendall(body.encode())
        assert answer.readline() == b"HTTP/1.1 200 OK\r\n"
    assert server.ended() == status
    assert len(server.log.splitlines()) == 1, server.log
    assert [one.user for one in stored(f"{model_file}.events.sqlite")] == ["newcomer"]
    assert list(server.temporary.iterdir()) == []


def test_sigterm_while_the_model_loads_leaves_nothing(launch, model_file):
    server = launch("serve", model_file, "--port", 0, "--workers", 2)
    until(lambda: list(server.temporary.glob("kithrec-serve-*")) and psutil.Process(server.process.pid).children())
    server.process.terminate()
    assert server.ended() == 0
    assert list(server.temporary.iterdir()) == []


@pytest.mark.parametrize("fault", ["stopped", "frozen"])
def test_lists_come_while_the_database_is_away(serve, postgres, small, fault):
    server = serve("--events", postgres.new_database())
    first, second = small.item_ids[:2]
    assert server.post("newcomer", first, id="1") == 200
    before = [server.listed(user) for user in ("newcomer", small.user_ids[0])]
    with getattr(postgres, fault)():
        assert server.post("newcomer", second, id="2") == 503
        until(lambda: server.get("/health") == {"status": "ok", "events": "unavailable"})
        assert [server.listed(user) for user in ("newcomer", small.user_ids[0])] == before
    until(lambda: server.post("newcomer", second, id="2") == 200)
    assert server.history("newcomer") == {first: 1, second: 1}
    until(lambda: server.get("/health")["events"] == "ok" and "Refusing events" in server.log)
    with getattr(postgres, fault)():
        until(lambda: server.get("/health")["events"] == "unavailable")
        server.process.terminate()
        assert server.ended() == 0
    assert not shows_password(server.log)


def test_a_server_starts_before_its_database(serve, postgres, small):
    address = postgres.new_database()
    with postgres.stopped():
        server = serve("--events", address)
        assert len(server.listed(small.user_ids[0])) == 10
        assert server.post("newcomer", small.item_ids[0]) == 503
    assert server.post("newcomer", small.item_ids[0]) == 200
    until(lambda: "can be used again" in server.log)
    assert not shows_password(server.log)


def test_lists_come_while_the_disk_is_full(serve, small):
    server = serve()
    first, second = small.item_ids[:2]
    assert server.post("newcomer", first) == 200
    before = server.listed("newcomer")
    process = psutil.Process(server.process.pid)
    limits = process.rlimit(psutil.RLIMIT_FSIZE)
    process.rlimit(psutil.RLIMIT_FSIZE, (0, limits[1]))
    assert server.post("newcomer", second) == 503
    assert server.listed("newcomer") == before
    until(lambda: "Refusing events" in server.log)
    process.rlimit(psutil.RLIMIT_FSIZE, limits)
    assert server.post("newcomer", second) == 200
    assert server.history("newcomer") == {first: 1, second: 1}


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "shop.invalid"])
def test_an_open_address_with_no_token_is_refused_before_it_is_bound(model_file, monkeypatch, capsys, host):
    monkeypatch.delenv("KITHREC_TOKEN", raising=False)
    monkeypatch.setattr("kithrec.server.workers.listening", lambda *_: pytest.fail("It would have listened."))
    assert run(["serve", str(model_file), "--host", host]) == 2
    assert "--token-file" in capsys.readouterr().err


@pytest.mark.parametrize("blank", ["", " \n"])
def test_a_blank_token_is_an_error_unless_it_is_waived(model_file, monkeypatch, capsys, blank):
    started = []
    monkeypatch.setattr("kithrec.cli.commands.serve.run_server", lambda settings, *_: started.append(settings.token))
    monkeypatch.setenv("KITHREC_TOKEN", blank)
    assert run(["serve", str(model_file)]) == 2
    assert "KITHREC_TOKEN is set, and empty" in capsys.readouterr().err
    assert run(["serve", str(model_file), "--no-token"]) == 0
    monkeypatch.setenv("KITHREC_TOKEN", "s3cret\n")
    (file := model_file.with_name("token")).write_text(blank)
    assert run(["serve", str(model_file), "--token-file", str(file)]) == 2
    assert "token is empty" in capsys.readouterr().err
    assert run(["serve", str(model_file)]) == 0
    assert started == [None, "s3cret"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("model.kith --port {taken}", "Choose another --host or --port"),
        ("model.kith --port 0 --events mysql://me:Xq7@127.0.0.1/shop", "The address of a database is"),
        ("model.kith --port 0 --events model.kith", "is not a store of events"),
        ("model.kith --port 0 --events missing/events", "no store of events"),
        ("missing.kith --port 0", "missing.kith"),
        ("damaged.kith --port 0", "damaged.kith"),
    ],
)
def test_refusals_at_the_start_take_one_line_and_leave_nothing(model_file, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(model_file.parent)
    monkeypatch.setattr("tempfile.tempdir", str(model_file.parent))
    monkeypatch.setattr("kithrec.server.workers.run_here", lambda *_: pytest.fail("It would have served."))
    model_file.with_name("damaged.kith").write_bytes(model_file.read_bytes()[:-9])
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert run(["serve", *arguments.format(taken=taken.getsockname()[1]).split()]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not shows_password(line)
    assert sorted(file.name for file in model_file.parent.iterdir()) == ["damaged.kith", "model.kith"]


def test_the_demo_serves_a_shop_and_leaves_nothing(launch):
    server = launch("demo", "--serve", "--port", 0).ready()
    assert "<html" in server.get("/")
    user = server.get("/v1/users")["users"][0]
    best = server.listed(user)[0]
    assert server.post(user, best) == 200
    assert best not in server.listed(user)
    server.process.send_signal(signal.SIGINT)
    assert server.ended() == 130
    assert "This shop is synthetic" in server.log
    assert list(server.temporary.iterdir()) == []
