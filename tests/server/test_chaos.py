"""Clients send events and ask for lists through kills and reloads. KITHREC_CHAOS_ROUNDS sets how many of each."""

import http.client
import itertools
import os
import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import kithrec as kr
from kithrec.cli.app import run
from tests import stores
from tests.server import processes
from tests.stores import stored, until
from tests.support import training_data, triples

pytestmark = processes.only_on_linux
postgres = stores.postgres
address = stores.address
model_file = processes.model_file
launch = processes.launch
serve = processes.serve

ROUNDS = int(os.environ.get("KITHREC_CHAOS_ROUNDS", "2"))


class Client:
    """One user, who sends each event until it is acknowledged, and then checks what the server has of them."""

    def __init__(self, number, items):
        self.user = f"client-{number}"
        self.acknowledged = Counter()
        self.requests = 0
        self.failures = 0
        self._generator = random.Random(number)
        self._items = items

    def run(self, current_server, ending):
        for key in itertools.count():
            if ending.wait(0.02):
                return
            item = self._generator.choice(self._items)
            until(lambda item=item, key=key: self._send(current_server(), item, f"{self.user}-{key}"))
            self.acknowledged[item] += 1
            until(lambda: self._check(current_server()))

    def _send(self, server, item, key):
        return self._attempt(lambda: server.post(self.user, item, id=key) == 200)

    def _check(self, server):
        """Another worker may lag for a moment, but none may ever have too much."""
        history = Counter()
        if not self._attempt(lambda: history.update(server.history(self.user)) or server.listed(self.user)):
            return False
        assert history <= self.acknowledged
        return history == self.acknowledged

    def _attempt(self, request):
        self.requests += 1
        try:
            succeeded = request()
        except (OSError, http.client.HTTPException):
            succeeded = False
        self.failures += not succeeded
        return succeeded


def test_every_acknowledged_event_is_absorbed_exactly_once(serve, model_file, address, small):
    update = ["update", str(model_file), "-o", str(model_file), "--events", address]
    generator = random.Random(0)
    clients = [Client(number, small.item_ids[:20].tolist()) for number in range(3)]
    ending = threading.Event()
    server = serve("--events", address, workers=2)

    def await_progress():
        before = [client.acknowledged.total() for client in clients]
        for client, count, job in zip(clients, before, jobs, strict=True):
            until(lambda client=client, count=count, job=job: job.done() or client.acknowledged.total() > count)
            assert not job.done(), job.result()

    with ThreadPoolExecutor(len(clients)) as pool:
        jobs = [pool.submit(client.run, lambda: server, ending) for client in clients]
        try:
            for count in range(1, ROUNDS + 1):
                await_progress()
                assert run(update) == 0
                until(lambda count=count: server.metric("reloads_total") == 2 * count)
            await_progress()
            assert [client.failures for client in clients] == [0, 0, 0]
            in_reloads = sum(client.requests for client in clients)
            for count in range(ROUNDS):
                await_progress()
                if count % 2:
                    assert run(update) == 0
                time.sleep(generator.uniform(0, 0.5))  # So that kills land anywhere in a write or a reload.
                server.kill()
                server = serve("--events", address, workers=1 + count % 2)
            await_progress()
        finally:
            ending.set()
    for job in jobs:
        job.result()

    assert run(update) == 0
    expected = {(client.user, item): count for client in clients for item, count in client.acknowledged.items()}
    assert triples(training_data(kr.load(model_file))) == triples(small) | expected
    assert len(stored(address)) == sum(expected.values())
    print(
        f"{ROUNDS} reloads, in which none of {in_reloads} attempts failed; {ROUNDS} kills, with "
        f"{sum(client.failures for client in clients)} retries; {sum(expected.values())} events, each absorbed once."
    )
