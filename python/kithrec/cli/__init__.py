"""The command line. Commands import the library only when they run, so that --help is quick."""

import io
import sys
from typing import NoReturn

from kithrec.cli.interrupt import STATUS, CtrlC

__all__ = ["main"]


def main() -> NoReturn:
    ctrl_c = CtrlC()
    try:
        ctrl_c.listen()
        from kithrec.cli.app import run

        if isinstance(sys.stdout, io.TextIOWrapper):  # On Windows a pipe's own encoding is a code page such as cp1252.
            sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="backslashreplace")
        status = run(sys.argv[1:])  # Left to find them itself, Typer on Windows expands globs, ~ and %NAME% in each.
        ctrl_c.stop_unwinding()
    except BaseException:  # A library that is interrupted may raise anything.
        if not ctrl_c.was_pressed:
            raise
    sys.exit(STATUS if ctrl_c.was_pressed else status)
