"""A server in a process of its own, on loopback, and a client that is quick enough to load it."""

import asyncio
import json
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
import psutil


class Server(NamedTuple):
    port: int
    process: "subprocess.Popen[bytes]"

    def megabytes(self) -> float:
        """Of all its processes, with each shared page counted once."""
        parent = psutil.Process(self.process.pid)
        return float(sum(one.memory_full_info().pss for one in (parent, *parent.children(recursive=True))) / 1e6)


@contextmanager
def running(*arguments: Any, env: dict[str, str] | None = None) -> Iterator[Server]:
    """`arguments` are Python's, and get --port."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, *map(str, arguments), "--port", str(port)]
    with subprocess.Popen(command, env=env, stderr=subprocess.DEVNULL) as process:
        try:
            while not asyncio.run(_is_ready(port)):
                if process.poll() is not None:
                    raise RuntimeError(f"The server ended with status {process.returncode}: {' '.join(command)}")
                time.sleep(0.1)
            yield Server(port, process)
        finally:
            process.terminate()


async def _is_ready(port: int) -> bool:
    with suppress(OSError, asyncio.IncompleteReadError):
        with await Connection.to(port) as connection:
            await connection.call("/health")
        return True
    return False


class Connection(NamedTuple):
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter

    @classmethod
    async def to(cls, port: int) -> "Connection":
        return cls(*await asyncio.open_connection("127.0.0.1", port))

    def __enter__(self) -> "Connection":
        return self

    def __exit__(self, *_: object) -> None:
        self.writer.close()

    async def call(self, target: str, body: object = None) -> bytes:
        """Raises unless the status is 200."""
        content = b"" if body is None else json.dumps(body).encode()
        head = f"{'POST' if content else 'GET'} {target} HTTP/1.1\r\nHost: 127.0.0.1\r\n"
        head += f"Content-Type: application/json\r\nContent-Length: {len(content)}\r\n" if content else ""
        self.writer.write(head.encode() + b"\r\n" + content)
        answer = await self.reader.readuntil(b"\r\n\r\n")
        content = await self.reader.readexactly(int(answer.lower().partition(b"content-length:")[2].split()[0]))
        if answer.split()[1] != b"200":
            raise RuntimeError(f"{target} gave {answer.split()[1]!r}: {content!r}")
        return content


async def requests_a_second(port: int, target: Callable[[], str], seconds: float, connections: int = 16) -> float:
    async def ask() -> int:
        count = 0
        with await Connection.to(port) as connection:
            while perf_counter() < end:
                await connection.call(target())
                count += 1
        return count

    end = perf_counter() + seconds
    return sum(await asyncio.gather(*(ask() for _ in range(connections)))) / seconds


async def latencies(port: int, target: Callable[[], str], rate: float, seconds: float, at_random: bool) -> list[float]:
    """Requests leave on time however late the answers are, evenly or as a Poisson process. It spins to keep time."""
    count = int(rate * seconds)
    gaps = np.random.default_rng(0).exponential(1 / rate, count) if at_random else np.full(count, 1 / rate)
    idle = [await Connection.to(port) for _ in range(64)]
    taken: list[float] = []

    async def ask(due: float) -> None:
        connection = idle.pop(0) if idle else await Connection.to(port)
        await connection.call(target())
        taken.append(perf_counter() - due)
        idle.append(connection)

    async with asyncio.TaskGroup() as group:
        for due in (perf_counter() + gaps.cumsum()).tolist():
            while perf_counter() < due:
                await asyncio.sleep(0)
            group.create_task(ask(due))
    for connection in idle:
        connection.writer.close()
    return taken
