"""The commands, and how notes, warnings and errors reach the user."""

import logging
import os
import re
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Annotated

import typer

from kithrec._util.messages import on_command_line, printable
from kithrec._util.version import __version__
from kithrec.cli.commands.compare import compare
from kithrec.cli.commands.demo import demo
from kithrec.cli.commands.embed import embed
from kithrec.cli.commands.evaluate import evaluate
from kithrec.cli.commands.explain import explain
from kithrec.cli.commands.export import export
from kithrec.cli.commands.fit import FitCommand, fit
from kithrec.cli.commands.info import info
from kithrec.cli.commands.item_lists import audience, bought_with
from kithrec.cli.commands.map import map
from kithrec.cli.commands.recommend import recommend
from kithrec.cli.commands.releases import accept, rollback
from kithrec.cli.commands.report import report
from kithrec.cli.commands.reproduce import reproduce
from kithrec.cli.commands.serve import serve
from kithrec.cli.commands.similar import similar
from kithrec.cli.commands.split import split
from kithrec.cli.commands.store import backup, prune, restore
from kithrec.cli.commands.update import update
from kithrec.errors import KithrecError, KithrecWarning

# Typer has its own copy of Click in some releases and not in others, and exports only this subclass.
_UsageError: type[Exception] = typer.BadParameter.__mro__[1]

_PASSWORD = re.compile(r"(?i)(://?[^\s:/@]*:)\S*(?=@)|(password=)\S+")  # A usage error repeats what was typed.

app = typer.Typer(
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
for command in (
    demo,
    fit,
    compare,
    recommend,
    similar,
    bought_with,
    audience,
    explain,
    update,
    serve,
    report,
    rollback,
    accept,
    backup,
    restore,
    prune,
    export,
    embed,
    map,
    split,
    evaluate,
    reproduce,
    info,
):
    summary = re.split(r"(?<=\.)\s", str(command.__doc__))[0]  # Click would cut it off at the terminal's edge.
    app.command(cls=FitCommand if command is fit else None, short_help=summary)(command)


@app.callback(invoke_without_command=True)
def _root(
    context: typer.Context, version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False
) -> None:
    """Recommendations and embeddings from a log of who used what. Start with: kithrec demo"""
    if version or context.invoked_subcommand is None:
        print(f"kithrec {__version__}" if version else context.get_help())
        raise typer.Exit


def _print_note(message: object) -> None:
    print(printable(str(message)), file=sys.stderr)


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        with suppress(OSError):  # A server goes on though its log's disk is full.
            _print_note(record.getMessage())


@contextmanager
def _notes_on_stderr() -> Iterator[None]:
    logger = logging.getLogger("kithrec")
    handler = _Notes()
    level = logger.level
    token = on_command_line.set(True)
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("default", KithrecWarning)
            warnings.showwarning = lambda message, *_, **__: _print_note(f"warning: {message}")
            yield
    finally:
        on_command_line.reset(token)
        logger.setLevel(level)
        logger.removeHandler(handler)


def _fail(message: str) -> int:
    _print_note("error: " + _PASSWORD.sub(r"\1\2***", message))
    return 2


def run(arguments: Sequence[str]) -> int:
    """Runs one command, and returns its exit status."""
    try:
        with _notes_on_stderr():
            status = app(arguments, prog_name="kithrec", standalone_mode=False)
        sys.stdout.flush()
    except KithrecError as error:
        return _fail(str(error))
    except _UsageError as error:
        command = getattr(getattr(error, "ctx", None), "command_path", "kithrec")
        return _fail(f"{error.format_message()} See: {command} --help")  # type: ignore[attr-defined]
    except MemoryError:
        return _fail("Out of memory. Use fewer factors, or a part of the data.")
    except (KeyboardInterrupt, typer.Abort):
        return 130
    except OSError as error:
        if isinstance(error.filename, str | os.PathLike):
            return _fail(f"Cannot use {os.fspath(error.filename)}: {error.strerror}. Check the path.")
        # Python would try the unwritten output again at exit, and print that failure too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        closed_early = isinstance(error, BrokenPipeError)
        return 1 if closed_early else _fail(f"Cannot write: {error.strerror or error}. Make room, and try again.")
    return status if isinstance(status, int) else 0
