"""Stores of events for tests: a SQLite file, and a PostgreSQL cluster of the tests' own."""

import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

import psutil
import psycopg
import pytest

from kithrec.data.user_changes import digest_of
from kithrec.storage.events.records import StoredEvent
from kithrec.storage.events.store import EventStore
from kithrec.storage.events.users import erase

PASSWORD = "Xq7@Zk9/Vw3?Jm5&Hy2=Pd8%Tn4:Rb6# é"


KEPT_EVENTS = [
    StoredEvent(1, "order-1", "u1", "jazz-001", 2.5, None, None, 1709296200.25, 1709296201.5),
    StoredEvent(2, None, "9223372036854775807", "naïve 🎷", None, "buy", 1e19, None, 1709296202.0, "order 7"),
    StoredEvent(3, "'; --", "u1", "7", -1.0, None, None, None, 1709296203.0),
]


def until(condition, seconds=60):
    """Polls, and returns the first result that is true."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "It did not happen in time."
        time.sleep(0.02)
    return result


def event(user, item, value=None, *, key=None, kind=None, time=None, date=None, received=1.7e9, basket=None):
    return StoredEvent(0, key, str(user), str(item), value, kind, time, date, received, basket)


def append(address, *events):
    with EventStore(address, creates=True) as store:
        return store.append(events)[0]


def stored(address):
    with EventStore(address) as store:
        return [one._replace(writer=None) for part in store.between(0, store.position()[1]) for one in part]


def erase_now(store, users):
    """Returns the count of events deleted."""
    count, _ = erase(store, dict.fromkeys(map(digest_of, users), time.time()), users)
    store.wipe()
    return count


def shows_password(text):
    return any(PASSWORD[start : start + 3] in text for start in range(0, 32, 4))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def program(name):
    """The program's path. The test skips without it."""
    return shutil.which(name) or shutil.which(name, path="/usr/sbin") or pytest.skip(f"needs {name}")


def as_owner_of(folder):
    """Popen's options for a program that works in `folder`, and refuses to run as root."""
    if os.getuid() != 0:
        return {"cwd": folder}
    import pwd

    accounts = {account.pw_name: account for account in pwd.getpwall()}
    owner = accounts.get("postgres") or accounts["nobody"]
    os.chown(folder, owner.pw_uid, owner.pw_gid)
    return {"cwd": folder, "user": owner.pw_uid, "group": owner.pw_gid, "extra_groups": []}


@contextmanager
def daemon(command, port, files):
    """Runs a command in a new folder that has `files`, from when it listens on that port of loopback."""

    def is_listening():
        assert process.poll() is None, Path(folder, "output").read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with tempfile.TemporaryDirectory() as folder, Path(folder, "output").open("w") as log:
        for name, text in files.items():
            Path(folder, name).write_text(text, "utf-8")
            Path(folder, name).chmod(0o644)
        with subprocess.Popen(command, stdout=log, stderr=log, env={"HOME": folder}, **as_owner_of(folder)) as process:
            try:
                until(is_listening)
                yield
            finally:
                process.kill()


class Postgres:
    def __init__(self, programs, folder):
        self._programs = programs
        self._folder = folder
        self._as_owner = as_owner_of(folder)
        (folder / "password").write_text(PASSWORD, "utf-8")
        (folder / "password").chmod(0o644)
        options = ["-U", "kithrec", "--pwfile=password", "--auth=scram-sha-256", "-E", "UTF8", "--no-locale", "-N"]
        subprocess.run([programs / "initdb", "-D", "data", *options], check=True, capture_output=True, **self._as_owner)
        self.port = free_port()

    def start(self):
        settings = [f"--port={self.port}", "--listen_addresses=127.0.0.1", "--unix_socket_directories="]
        with (self._folder / "log").open("w") as log:
            command = [self._programs / "postgres", "-D", "data", "--shared_buffers=8MB", "-F", *settings]
            self._process = subprocess.Popen(command, stdout=log, stderr=log, **self._as_owner)
        until(lambda: self._process.poll() is not None or "ready to accept" in self._log())
        assert self._process.poll() is None, self._log()

    def _log(self):
        return (self._folder / "log").read_text()

    def stop(self):
        self._process.send_signal(signal.SIGINT)
        self._process.wait(60)

    @contextmanager
    def stopped(self):
        self.stop()
        try:
            yield
        finally:
            self.start()

    @contextmanager
    def frozen(self):
        main = psutil.Process(self._process.pid)
        main.suspend()
        until(lambda: main.status() == psutil.STATUS_STOPPED)
        children = main.children()
        try:
            for child in children:
                with suppress(psutil.NoSuchProcess):
                    child.suspend()
            yield
        finally:
            for process in (*children, main):
                with suppress(psutil.NoSuchProcess):
                    process.resume()

    def address(self, database):
        return f"postgresql://kithrec:{quote(PASSWORD, safe='')}@127.0.0.1:{self.port}/{database}"

    def new_database(self, options=""):
        name = f"events_{secrets.randbelow(10**9)}"
        with psycopg.connect(self.address("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} {options}")
        return self.address(name)

    @contextmanager
    def pooled(self, sessions):
        """The address of a new database, through a PgBouncer that gives each transaction any of so many sessions."""
        port = free_port()
        settings = f"""
[databases]
* = host=127.0.0.1 port={self.port}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = plain
auth_file = users
pool_mode = transaction
default_pool_size = {sessions}
server_round_robin = 1
"""
        with daemon([program("pgbouncer"), "ini"], port, {"ini": settings, "users": f'"kithrec" "{PASSWORD}"\n'}):
            yield self.new_database().replace(f":{self.port}/", f":{port}/")


@pytest.fixture(scope="module")
def postgres():
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if found is None or os.name != "posix":
        pytest.skip("needs PostgreSQL's initdb, on PATH or under /usr/lib/postgresql")
    with tempfile.TemporaryDirectory() as folder:  # Another user cannot enter pytest's own.
        cluster = Postgres(Path(found).resolve().parent, Path(folder))
        cluster.start()
        yield cluster
        cluster.stop()


@pytest.fixture(params=["sqlite", "postgresql"])
def address(request, tmp_path):
    """Of a store that is yet to be made."""
    if request.param == "sqlite":
        return str(tmp_path / "events.sqlite")
    return request.getfixturevalue("postgres").new_database()
