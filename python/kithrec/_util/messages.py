"""The wording that errors, warnings and notes share."""

import inspect
import logging
import re
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import islice

from kithrec.errors import KithrecWarning

# Notes say what was done with the input. The command line shows them; a program sees them at level INFO.
note = logging.getLogger("kithrec").info

on_command_line = ContextVar("on_command_line", default=False)
_collected: ContextVar[list[str] | None] = ContextVar("collected", default=None)

# Control characters, line separators, the marks that reorder text on a screen, and lone surrogates.
UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """`text` on one line, with nothing in it that a terminal would obey."""
    return UNPRINTABLE.sub(lambda found: ascii(found.group())[1:-1], text)


def _brief(value: object) -> str:
    text = str(value)
    return printable(text if len(text) <= 60 else text[:57] + "...")


def quoted(value: object) -> str:
    """A user's value, made fit for a message."""
    return f'"{_brief(value)}"' if isinstance(value, str) else _brief(value)


def mid_sentence(source: str) -> str:
    """Return the name of an input for the middle of a sentence: "the table" for "The table". A file's is unchanged."""
    return "t" + source[1:] if re.fullmatch(r"The (friends )?table( of [\w =-]+)?", source) else source


def listed(values: Collection[object], most: int = 12) -> str:
    more = f" and {len(values) - most:,} more" if len(values) > most else ""
    return ", ".join(map(_brief, islice(values, most))) + more


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def option(name: str, value: object = None) -> str:
    """Spell an option as the reader of a message would write it: ``header=False`` or ``--no-header``."""
    if not on_command_line.get():
        return f"{name}=" + ("" if value is None else quoted(value))
    flag = name.replace("_", "-")
    if isinstance(value, bool):
        return f"--{flag}" if value else f"--no-{flag}"
    return f"--{flag}" if value is None else f"--{flag} {quoted(value)}"


@contextmanager
def collected_warnings() -> Iterator[list[str]]:
    """Collect this thread's warnings in a list, in place of giving them."""
    messages: list[str] = []
    token = _collected.set(messages)
    try:
        yield messages
    finally:
        _collected.reset(token)


def warn(message: str) -> None:
    """Warns at the first line outside kithrec."""
    if (messages := _collected.get()) is not None:
        messages.append(message)
        return
    frame = inspect.currentframe()
    level = 1
    while frame is not None and frame.f_globals.get("__name__", "").startswith("kithrec."):
        frame = frame.f_back
        level = level + 1
    warnings.warn(message, KithrecWarning, stacklevel=level)
