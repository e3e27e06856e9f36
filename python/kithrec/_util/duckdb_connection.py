"""DuckDB, set up so that it stays off the network and out of the working folder."""

import glob
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

from kithrec._native import supports_avx2
from kithrec._util.paths import utf8_name
from kithrec._util.resources import thread_count
from kithrec._util.scratch import scratch_folder
from kithrec.errors import UnusableDuckDbError

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_BYTES_A_THREAD = 128 << 20  # With less, DuckDB runs out of memory where it would have spilled.
_memory: ContextVar[int | None] = ContextVar("memory", default=None)


@contextmanager
def using_memory(size: int | None) -> Iterator[None]:
    """Make each connection in the block spill past `size` bytes, in place of DuckDB's 80% of the machine."""
    token = _memory.set(size)
    try:
        yield
    finally:
        _memory.reset(token)


@contextmanager
def connect() -> Iterator["DuckDBPyConnection"]:
    old_x86 = platform.machine().lower() in ("x86_64", "amd64") and not supports_avx2()
    if old_x86 and not version("duckdb").startswith("1."):  # Importing it would kill the process.
        raise UnusableDuckDbError("DuckDB 2, which reads files, needs a CPU with AVX2. Run: pip install 'duckdb<2'")
    import duckdb

    with scratch_folder() as spill_folder:
        settings: dict[str, str | bool | int | float | list[str]] = {
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "temp_directory": str(spill_folder),
            "threads": thread_count(),
        }
        if (size := _memory.get()) is not None:
            settings["memory_limit"] = f"{size}B"
            settings["threads"] = max(min(thread_count(), size // _BYTES_A_THREAD), 1)
        with duckdb.connect(config=settings) as connection:
            try:
                connection.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
                yield connection
            except Exception as error:
                if is_interrupt(error):
                    raise KeyboardInterrupt from None
                raise


def is_interrupt(error: BaseException) -> bool:
    """Whether the error is Ctrl-C, which DuckDB wraps in errors of its own."""
    is_wrapped = isinstance(error.__cause__ or error.__context__, KeyboardInterrupt)
    return is_wrapped or type(error).__name__ == "InterruptException" or "KeyboardInterrupt" in str(error)[:60]


def pattern_for(file: Path, scratch: Path) -> str:
    """Return the glob that matches only this file, since DuckDB takes a path as a glob."""
    return glob.escape(utf8_name(file, scratch))
