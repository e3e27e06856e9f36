"""Running the application on a socket, in this process or in forked workers.

Uvicorn's own workers would each import everything again. Forked ones share the interpreter's pages too.
"""

import gc
import logging
import os
import signal
import socket
import threading
import time
import warnings
from collections.abc import Callable
from contextlib import suppress

import uvicorn
from fastapi import FastAPI
from prometheus_client.multiprocess import mark_process_dead

from kithrec.errors import FileError

_SECONDS_TO_DRAIN = 20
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
    """Until SIGTERM, after which it finishes the requests that it has begun. No request is logged: they hold IDs."""
    config = uvicorn.Config(
        app,
        log_level="warning",
        access_log=False,
        proxy_headers=False,
        ws="none",
        timeout_graceful_shutdown=_SECONDS_TO_DRAIN,
    )
    server = uvicorn.Server(config)
    # Uvicorn raises the signal again once it has drained, which by default would look like a crash.
    signal.signal(signal.SIGTERM, lambda *_: setattr(server, "should_exit", True))
    gc.freeze()  # A collection would write to every shared page, and stall a request.
    server.run([listener])


def run_forked(app: FastAPI, listener: socket.socket, count: int) -> None:
    """Replaces a worker that dies. The workers end when this process does, however it ends."""
    app.state.live.forget_model()
    alive, keeps_alive = os.pipe()
    started: dict[int, float] = {}
    is_stopping = False

    def stop(*_: object) -> None:
        nonlocal is_stopping
        is_stopping = True
        listener.close()
        for worker in list(started):
            with suppress(ProcessLookupError):
                os.kill(worker, signal.SIGTERM)

    def work() -> None:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        os.close(keeps_alive)
        threading.Thread(target=_end_with, args=(alive,), daemon=True).start()
        run_here(app, listener)

    signal.signal(signal.SIGTERM, stop)
    gc.freeze()
    try:
        while started or not is_stopping:
            while len(started) < count and not is_stopping:
                started[_forked(work)] = time.monotonic()
            if is_stopping:
                stop()  # For one that was forked as the signal came.
            worker, status = os.wait()
            mark_process_dead(worker)  # type: ignore[no-untyped-call]
            life = time.monotonic() - started.pop(worker, 0)
            if not is_stopping:
                _log.error(
                    "Worker %d ended with status %d, and is replaced.", worker, os.waitstatus_to_exitcode(status)
                )
                time.sleep(max(_LEAST_LIFE - life, 0))
    finally:
        os.close(keeps_alive)


def _forked(work: Callable[[], None]) -> int:
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # The other threads here hold no lock.
        if child := os.fork():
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
