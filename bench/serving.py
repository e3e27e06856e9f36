"""`kithrec serve`: its speed beside implicit, the cost of recording, several workers' memory, and a long run."""

import argparse
import asyncio
import gc
import json
import os
import pickle
import random
import tempfile
from contextlib import ExitStack
from pathlib import Path
from time import perf_counter, sleep

import numpy as np
import pandas as pd
import psutil

import kithrec as kr

from .http_load import Connection, Server, latencies, requests_a_second, running
from .measuring import show

_SERVE = "-m", "kithrec", "serve"
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
_SECONDS = 8
_BATCH = 20


def _list_of(users: int) -> str:
    return f"/v1/recommendations?user={random.randrange(users)}"


def _measured(label: str, server: Server, users: int) -> dict[str, object]:
    def target() -> str:
        return _list_of(users)

    gc.freeze()
    cores = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(server.process.pid, cores[:1])  # Or it is woken on the core where the client spins.
    os.sched_setaffinity(0, cores[-1:])
    asyncio.run(requests_a_second(server.port, target, 1))
    rate = asyncio.run(requests_a_second(server.port, target, _SECONDS))
    row: dict[str, object] = {"server": label, "requests/s": rate}
    for name, at_random in (("even", False), ("Poisson", True)):
        median, tail = np.quantile(
            asyncio.run(latencies(server.port, target, rate / 2, _SECONDS, at_random)), [0.5, 0.99]
        )
        row |= {f"{name}: median ms": 1000 * median, f"{name}: p99 ms": 1000 * tail}
    os.sched_setaffinity(0, cores)
    return row


def speed(folder: Path) -> None:
    from implicit.als import AlternatingLeastSquares
    from scipy.sparse import csr_matrix

    data = kr.datasets.gowalla()[0]
    matrix = csr_matrix(data.matrix)
    peer = AlternatingLeastSquares(128, iterations=3, random_state=0)
    peer.fit(matrix, show_progress=False)
    peer.num_threads = 1
    users = {str(user): row for row, user in enumerate(data.user_ids)}
    (folder / "implicit").write_bytes(pickle.dumps((peer, matrix, users, data.item_ids.astype(str))))
    environment = os.environ | _ONE_THREAD | {"IMPLICIT_MODEL": str(folder / "implicit")}
    with running("-m", "uvicorn", "bench.implicit_service:app", "--no-access-log", env=environment) as server:
        rows = [_measured("implicit", server, len(users))]
    for kind in (kr.WMF, kr.Blend):
        kind(factors=128, random_state=0).fit(data, progress=False).save(folder / "model.kith")
        with running(*_SERVE, folder / "model.kith") as server:
            rows.append(_measured(kind.__name__, server, len(users)))
    show("The top 10 on Gowalla from one worker, and the latency at half of that load", rows)


def _rate_and_cost(server: Server, users: int, seconds: float) -> tuple[float, float]:
    """Return requests a second, and the server's CPU seconds for each, with the storing of their records."""
    process = psutil.Process(server.process.pid)
    before = sum(process.cpu_times()[:2])
    rate = asyncio.run(requests_a_second(server.port, lambda: _list_of(users), seconds))
    sleep(1)  # For the last batch.
    return rate, (sum(process.cpu_times()[:2]) - before) / (rate * seconds)


def recording(folder: Path) -> None:
    """A small model is the worst case, as its lists cost least. The two servers take turns, so that drift cancels."""
    data = kr.datasets.synthetic(users=20_000, items=2_000, events=200_000, random_state=0)
    kr.WMF(factors=32, epochs=2, random_state=0).fit(data, progress=False).save(folder / "model.kith")
    with ExitStack() as stack:
        servers = {
            label: stack.enter_context(running(*_SERVE, folder / "model.kith", "--events", folder / label, *flags))
            for label, flags in (("off", ["--no-record"]), ("on", []))
        }
        turns = [[_rate_and_cost(server, data.shape[0], 4) for server in servers.values()] for _ in range(8)]
    rates, costs = np.median(turns[1:], axis=0).T
    rows = [
        {
            "recording": label,
            "requests/s": rate,
            "of off": rate / rates[0],
            "CPU µs": 1e6 * cost,
            "off's CPU over it": costs[0] / cost,
        }
        for label, rate, cost in zip(servers, rates, costs, strict=True)
    ]
    show("The top 10 of 2,000 items from one worker, with a SQLite store", rows)


async def _seconds_until_seen(port: int, user: int, item: str) -> float:
    """Until an event shows on every one of many connections, which are spread over the workers."""
    connections = await asyncio.gather(*(Connection.to(port) for _ in range(32)))
    await connections[0].call("/v1/events", {"events": [{"user": user, "item": item}]})
    started = perf_counter()
    for connection in connections:
        with connection:
            while not json.loads(await connection.call(f"/v1/history?user={user}&n=1"))["pending_events"]:
                await asyncio.sleep(0.005)
    return perf_counter() - started


def memory(folder: Path) -> None:
    log = kr.datasets.synthetic(users=100_000, items=1_000_000, events=4_000_000, random_state=0).to_frame()
    log["item"] = "sku-" + log["item"].astype(str)
    ids = pd.Series(np.arange(1_000_000)).astype(str)
    titles = pd.DataFrame({"item": "sku-" + ids, "title": "The title of the product with the number " + ids})
    data = kr.Interactions.from_frame(log, item_features=titles)
    rows = []
    for factors in (32, 128):
        kr.WMF(factors=factors, epochs=1, random_state=0).fit(data, progress=False).save(folder / "model.kith")
        for workers in (1, 4):
            with running(*_SERVE, folder / "model.kith", "--workers", workers) as server:
                for target in (lambda: _list_of(100_000), lambda: f"/v1/similar?item=sku-{random.randrange(999)}"):
                    asyncio.run(requests_a_second(server.port, target, 3, 64))
                seen = max(
                    asyncio.run(_seconds_until_seen(server.port, 10 * factors + 5 * workers + j, "sku-1"))
                    for j in range(5)
                )
                rows.append(
                    {"factors": factors, "workers": workers, "MB": server.megabytes(), "event shows after": seen}
                )
    show("A million items with text IDs and titles, under WMF", rows)


async def _soak(server: Server, users: int, items: int, events: int, minutes: float) -> list[dict[str, float]]:
    """Each batch of events is followed by the lists of one of its users and of anyone. A tenth are of new users."""
    rows = []
    batches = events // _BATCH
    started = perf_counter()
    taken: dict[str, list[float]] = {"event": [], "list": []}
    with await Connection.to(server.port) as connection:
        for batch in range(1, batches + 1):
            await asyncio.sleep(started + 60 * minutes * batch / batches - perf_counter())
            whose = [random.randrange(users if random.random() < 0.9 else 10**9) for _ in range(_BATCH)]
            sent = [
                {"user": user, "item": random.randrange(items), "id": f"{batch}-{j}"} for j, user in enumerate(whose)
            ]
            for kind, target, body in (
                ("event", "/v1/events", {"events": sent}),
                ("list", f"/v1/recommendations?user={whose[0]}", None),
                ("list", _list_of(users), None),
            ):
                asked = perf_counter()
                await connection.call(target, body)
                taken[kind].append(perf_counter() - asked)
            if batch % (batches // 10) == 0:
                medians = {f"{kind} ms": 1000 * float(np.median(seconds)) for kind, seconds in taken.items()}
                rows.append({"events": batch * _BATCH, "MB": server.megabytes()} | medians)
                taken = {"event": [], "list": []}
    return rows


def soak(folder: Path) -> None:
    data = kr.datasets.gowalla()[0]
    kr.Blend(factors=128, random_state=0).fit(data, progress=False).save(folder / "soak.kith")
    with running(*_SERVE, folder / "soak.kith") as server:
        show(
            "A million events over half an hour, to Blend on Gowalla",
            asyncio.run(_soak(server, *data.shape, 10**6, 30)),
        )


def main() -> None:
    parts = {"speed": speed, "recording": recording, "memory": memory, "soak": soak}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["speed", "recording", "memory"], help=", ".join(parts))
    for name in parser.parse_args().parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](Path(folder))


if __name__ == "__main__":
    main()
