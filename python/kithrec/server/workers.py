"""Running the application on a socket, in this process or in forked workers.

Uvicorn's own supervisor would not do. Its workers each import everything again, where forked ones share the
interpreter's pages; they outlive a parent that is killed; and one that cannot start stops all the others.
"""

import gc
import logging
import os
import shutil
import signal
import socket
import threading
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import uvicorn
from fastapi import FastAPI

from kithrec.errors import FileError
from kithrec.server.connections import LimitedConnection
from kithrec.server.metrics import take_over

_ENDINGS = signal.SIGTERM, signal.SIGINT
_SECONDS_TO_DRAIN = 20
# A proxy must be the one to close an idle connection, or a POST that meets the closing gets a 502. Caddy waits 120.
_SECONDS_IDLE = 130
_LEAST_LIFE = 1.0  # A worker that dies sooner is replaced only after this wait.

_log = logging.getLogger("kithrec")


def listening(host: str, port: int) -> socket.socket:
    try:
        family, *_, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
        listener = socket.create_server(address[:2], family=family, backlog=2048)
    except (OSError, UnicodeError) as error:
        raise FileError(f"Cannot listen on {host}, port {port}: {error}. Choose another --host or --port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def run_here(app: FastAPI, listener: socket.socket) -> None:
    """Serve until SIGTERM, and then finish the requests that have begun. No request is logged: they hold IDs."""
    config = uvicorn.Config(
        app,
        log_level="warning",
        access_log=False,
        proxy_headers=False,
        http=LimitedConnection,
        ws="none",
        timeout_keep_alive=_SECONDS_IDLE,
        timeout_graceful_shutdown=_SECONDS_TO_DRAIN,
    )
    server = uvicorn.Server(config)
    # Uvicorn raises the signal again once it has drained, which by default would look like a crash.
    signal.signal(signal.SIGTERM, lambda *_: setattr(server, "should_exit", True))
    gc.freeze()  # A collection would write to every shared page, and stall a request.
    server.run([listener])


def run_forked(app: FastAPI, listener: socket.socket, count: int, metrics_folder: Path) -> None:
    """Serve from `count` workers, and replace any that dies. They end when this process does, however it ends."""
    app.state.service.models.unload()
    alive, keeps_alive = os.pipe()
    started: dict[int, float] = {}
    ended: list[int] = []
    signals: list[int] = []
    parent = os.getpid()

    def stop(number: int, _: object = None) -> None:
        signals.append(number)
        listener.close()
        for worker in list(started):
            with suppress(ProcessLookupError):
                os.kill(worker, signal.SIGTERM)

    def work(predecessor: int | None) -> None:
        if predecessor is not None:
            take_over(metrics_folder, predecessor)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        # SIGINT stays blocked. Ctrl-C reaches workers too, and after the parent's SIGTERM Uvicorn would not drain.
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])
        os.close(keeps_alive)
        threading.Thread(target=_end_with, args=(alive,), daemon=True).start()
        run_here(app, listener)
        if os.getppid() != parent:  # It was killed, and tidied nothing.
            app.state.service.model.snapshots.remove()
            shutil.rmtree(metrics_folder, ignore_errors=True)

    for ending in _ENDINGS:
        signal.signal(ending, stop)
    gc.freeze()
    try:
        while True:
            while len(started) < count and not signals:
                started[_forked(partial(work, ended.pop() if ended else None))] = time.monotonic()
            if not started:
                break
            if signals:
                stop(signals[0])  # For one that was forked as the signal came.
            worker, status = os.wait()
            ended.append(worker)
            life = time.monotonic() - started.pop(worker, 0)
            if not signals:
                _log.error(
                    "Worker %d ended with status %d, and is replaced.", worker, os.waitstatus_to_exitcode(status)
                )
                time.sleep(max(_LEAST_LIFE - life, 0))
    finally:
        os.close(keeps_alive)
    if signal.SIGINT in signals:
        raise KeyboardInterrupt


def _forked(work: Callable[[], None]) -> int:
    """Run `work` in a child, and return its PID."""
    # `work` unblocks SIGTERM once it has its own handler. The parent's would stop the other workers.
    signal.pthread_sigmask(signal.SIG_BLOCK, _ENDINGS)
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # The other threads here hold no lock.
        if child := os.fork():
            signal.pthread_sigmask(signal.SIG_UNBLOCK, _ENDINGS)
            return child
    status = 1
    try:
        work()
        status = 0
    except Exception as error:
        _log.error("A worker failed: %s", error)
    finally:
        os._exit(status)


def _end_with(pipe: int) -> None:
    os.read(pipe, 1)  # It returns when the last process that holds the other end has gone.
    os.kill(os.getpid(), signal.SIGTERM)
