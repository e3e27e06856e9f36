"""The command line. Commands import the library only when they run, so that --help is quick."""

import sys
from typing import NoReturn

from kithrec.cli.interrupt import STATUS, CtrlC

__all__ = ["main"]


def main() -> NoReturn:
    ctrl_c = CtrlC()
    try:
        ctrl_c.listen()
        from kithrec.cli.app import run

        status = run()
        ctrl_c.stop_unwinding()
    except BaseException:  # A library that is interrupted may raise anything.
        if not ctrl_c.was_pressed:
            raise
    sys.exit(STATUS if ctrl_c.was_pressed else status)
