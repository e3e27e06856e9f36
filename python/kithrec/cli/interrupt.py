"""Ctrl-C ends a command within a second, with status 130 and no traceback, whatever it was doing."""

import os
import signal

from kithrec._watchdog import exit_after_interrupt

STATUS = 130
_SECONDS_TO_TIDY = 0.7


class CtrlC:
    def __init__(self) -> None:
        self.was_pressed = False
        self._unwinds = True

    def listen(self) -> None:
        if signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
            return  # A shell's background job ignores the signal.
        signal.signal(signal.SIGINT, self._on_signal)
        if os.name == "posix":
            reading, writing = os.pipe()
            os.set_blocking(writing, False)
            signal.set_wakeup_fd(writing, warn_on_full_buffer=False)
            exit_after_interrupt(reading, _SECONDS_TO_TIDY, STATUS)

    def stop_unwinding(self) -> None:
        """Make Ctrl-C exit at once: after the work, there is nothing to tidy and nobody to catch an exception."""
        self._unwinds = False

    def _on_signal(self, *_: object) -> None:
        if self.was_pressed or not self._unwinds:
            os._exit(STATUS)
        self.was_pressed = True
        if os.isatty(2):
            os.write(2, b"\n")
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # Finalisers and threads would print the exception.
        raise KeyboardInterrupt
