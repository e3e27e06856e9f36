"""Real servers for tests, each on a free port of loopback, in a process group and a temporary folder of its own."""

import http.client
import json
import os
import re
import signal
import subprocess
import sys
import threading
from contextlib import closing, contextmanager, suppress
from urllib.parse import urlencode

import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

import kithrec as kr
from tests.stores import until

only_on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs fork, signals and /proc")


def without_list_id(fields):
    """No two lists have the same ID, and most tests compare whole answers."""
    return {name: value for name, value in fields.items() if name != "list_id"}


class Server:
    def __init__(self, arguments, temporary):
        self.temporary = temporary
        environment = {name: value for name, value in os.environ.items() if name != "KITHREC_TOKEN"}
        self.process = subprocess.Popen(
            [sys.executable, "-m", "kithrec", *map(str, arguments)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            env=environment | {"TMPDIR": str(temporary), "OMP_NUM_THREADS": "1"},
            start_new_session=True,
        )
        self.log = ""
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self):
        for line in self.process.stdout:
            self.log += line

    def ready(self):
        pattern = r"at http://127\.0\.0\.1:(\d+)/"
        until(lambda: re.search(pattern, self.log) or not self._reader.is_alive())
        found = re.search(pattern, self.log)
        assert found, self.log
        self.port = int(found[1])
        self.get("/health")
        return self

    def ended(self):
        """Its status, once every process that could write to its log has gone."""
        until(lambda: not self._reader.is_alive())
        return self.process.wait(60)

    def kill(self):
        if self._reader.is_alive():
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
        self.ended()
        self.process.stdout.close()

    def connection(self):
        return closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60))

    def request(self, path, body=None):
        with self.connection() as connection:
            content = None if body is None else json.dumps(body)
            connection.request("GET" if body is None else "POST", path, content, {"content-type": "application/json"})
            response = connection.getresponse()
            return response.status, response.read().decode()

    def get(self, path, **query):
        status, text = self.request(f"{path}?{urlencode(query)}")
        assert status == 200, text
        return text if path in ("/", "/metrics") else json.loads(text, object_hook=without_list_id)

    def post(self, user, item, **more):
        return self.request("/v1/events", {"events": [{"user": user, "item": item, **more}]})[0]

    def history(self, user):
        return {one["item"]: one["value"] for one in self.get("/v1/history", user=user, n=1000)["items"]}

    def listed(self, user):
        return [one["item"] for one in self.get("/v1/recommendations", user=user)["items"]]

    def fit_id(self):
        return self.get("/v1/model")["fit_id"]

    def metric(self, name, **labels):
        samples = (one for family in text_string_to_metric_families(self.get("/metrics")) for one in family.samples)
        return sum(
            one.value for one in samples if one.name == f"kithrec_{name}" and labels.items() <= one.labels.items()
        )

    def workers(self):
        def found():
            children = psutil.Process(self.process.pid).children()
            with suppress(psutil.NoSuchProcess):
                return sum(child.status() != psutil.STATUS_ZOMBIE for child in children) == 2 and children

        return until(found)

    def answering_workers(self):
        """Makes one request, and returns a list of the worker that took it."""
        with self.connection() as connection:
            connection.request("GET", "/health")
            connection.getresponse().read()
            mine = connection.sock.getsockname()
            return [worker for worker in self.workers() if mine in [one.raddr for one in sockets_of(worker)]]

    def await_workers(self):
        answered = set()
        until(lambda: answered.update(self.answering_workers()) or len(answered) == 2)

    def each_worker(self, job):
        """What `job` returns while each worker in turn is the only one that runs."""
        workers = self.workers()
        results = []
        for worker in workers:
            until(lambda: not self.metric("lists_waiting"))  # One that is stopped as it stores them keeps the lock.
            with _suspended([other for other in workers if other != worker]):
                results.append(job())
        return results


def sockets_of(process):
    try:
        return process.net_connections()
    except (psutil.NoSuchProcess, psutil.AccessDenied):
        return []


@contextmanager
def _suspended(processes):
    for process in processes:
        process.suspend()
    try:
        until(lambda: all(process.status() == psutil.STATUS_STOPPED for process in processes))
        yield
    finally:
        for process in processes:
            process.resume()


@pytest.fixture
def model_file(tmp_path, small):
    kr.WMF(factors=4, epochs=2, random_state=0).fit(small).save(tmp_path / "model.kith")
    return tmp_path / "model.kith"


@pytest.fixture
def launch(tmp_path):
    """Starts a command, and kills what is left of it after the test."""
    (temporary := tmp_path / "temporary").mkdir()
    servers = []

    def launch(*arguments):
        servers.append(Server(arguments, temporary))
        return servers[-1]

    yield launch
    for server in servers:
        server.kill()


@pytest.fixture
def serve(launch, model_file):
    def serve(*flags, workers=1):
        server = launch("serve", model_file, "--port", 0, "--workers", workers, *flags).ready()
        if workers > 1:  # One that is suspended while it starts might hold a lock that the others need.
            server.await_workers()
        return server

    return serve
