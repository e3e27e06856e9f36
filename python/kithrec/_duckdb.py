"""DuckDB, set up so that it stays off the network and out of the working folder."""

import platform
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from typing import TYPE_CHECKING

from ._errors import KithrecError
from ._native import supports_avx2
from ._resources import thread_count

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


class UnusableDuckDbError(KithrecError, ImportError):
    pass


@contextmanager
def connect() -> Iterator["DuckDBPyConnection"]:
    old_x86 = platform.machine().lower() in ("x86_64", "amd64") and not supports_avx2()
    if old_x86 and not version("duckdb").startswith("1."):  # Importing it would kill the process.
        raise UnusableDuckDbError("DuckDB 2, which reads files, needs a CPU with AVX2. Run: pip install 'duckdb<2'")
    import duckdb

    with tempfile.TemporaryDirectory(prefix="kithrec-") as spill_folder:
        settings: dict[str, str | bool | int | float | list[str]] = {
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "temp_directory": spill_folder,
            "threads": thread_count(),
        }
        with duckdb.connect(config=settings) as connection:
            connection.execute("SET enable_progress_bar = false")
            try:
                yield connection
            except RuntimeError as error:
                if isinstance(error.__cause__, KeyboardInterrupt):
                    raise KeyboardInterrupt from None
                raise
