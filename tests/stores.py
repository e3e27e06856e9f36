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

from kithrec.storage.events.records import StoredEvent
from kithrec.storage.events.store import EventStore

PASSWORD = "Xq7@Zk9/Vw3?Jm5&Hy2=Pd8%Tn4:Rb6# é"


def until(condition, seconds=60):
    """Polls, and returns the first result that is true."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "It did not happen in time."
        time.sleep(0.02)
    return result


def event(user, item, value=None, *, key=None, kind=None, time=None, date=None, received=1.7e9):
    return StoredEvent(0, key, str(user), str(item), value, kind, time, date, received)


def append(address, *events):
    with EventStore(address, creates=True) as store:
        return store.append(events)


def stored(address):
    with EventStore(address) as store:
        return [one for part in store.between(0, store.position()[1]) for one in part]


def shows_password(text):
    return any(PASSWORD[start : start + 3] in text for start in range(0, 32, 4))


class Postgres:
    def __init__(self, programs, folder):
        self._programs = programs
        self._folder = folder
        self._as_owner = {"cwd": folder}
        if os.getuid() == 0:  # It refuses to run as root.
            import pwd

            accounts = {account.pw_name: account for account in pwd.getpwall()}
            owner = accounts.get("postgres") or accounts["nobody"]
            os.chown(folder, owner.pw_uid, owner.pw_gid)
            self._as_owner |= {"user": owner.pw_uid, "group": owner.pw_gid, "extra_groups": []}
        (folder / "password").write_text(PASSWORD, "utf-8")
        (folder / "password").chmod(0o644)
        options = ["-U", "kithrec", "--pwfile=password", "--auth=scram-sha-256", "-E", "UTF8", "--no-locale", "-N"]
        subprocess.run([programs / "initdb", "-D", "data", *options], check=True, capture_output=True, **self._as_owner)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]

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
