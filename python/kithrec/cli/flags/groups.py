"""Groups of flags that a command takes as one argument, made from the records of options that Python shares."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Annotated, Any, ClassVar, TypeAlias

from typer import Argument, Option

from kithrec.data.readers.options import Flag

Files: TypeAlias = Annotated[
    list[str], Argument(metavar="FILE...", help="CSV, TSV, Parquet, JSON or Excel; a glob; a folder; or a database.")
]
ModelFile: TypeAlias = Annotated[str, Argument(metavar="MODEL", help="A file that `kithrec fit` wrote.")]
Length: TypeAlias = Annotated[int, Option("-n", metavar="N", min=1, help="The length of each list.")]
Output: TypeAlias = Annotated[
    str | None,
    Option("--output", "-o", metavar="FILE", help="A .csv, .tsv or .parquet file. [default: standard output]"),
]
Raw: TypeAlias = Annotated[bool, Option("--raw", help="Write IDs exactly, even those that a spreadsheet would run.")]
Force: TypeAlias = Annotated[
    bool, Option("--force", help="Replace a served model even with one that has under half of its data.")
]
Events: TypeAlias = Annotated[
    str | None,
    Option(metavar="URL", help="A server's store of events: a SQLite file or postgresql://..."),
]
Shown: TypeAlias = Annotated[
    list[str] | None, Option("--show", metavar="COLUMN,...", help="Columns of the catalogue to show beside each item.")
]
ExcludeSeen: TypeAlias = Annotated[bool, Option(help="Whether to leave out what a user had in training.")]
SplitBy: TypeAlias = Annotated[
    str | None,
    Option("--by", metavar="user|time|last", help="How to hold data out. [default: time, if it can; else user]"),
]

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}


def text_option(metavar: str, help: str) -> Any:
    return Option(metavar=metavar, help=help, show_default=False)


def id_option(flag: str, help: str) -> Any:
    return Option(flag, metavar="ID", help=f"{help} May be repeated.")


def given_flags(**flags: Any) -> dict[str, Any]:
    """Return the flags that were given, of those whose default is None."""
    return {name: value for name, value in flags.items() if value is not None}


def parameter(name: str, flag: Flag, default: object = None) -> inspect.Parameter:
    """Return a flag as the parameter that Typer reads from a signature."""
    spellings = ["--" + name.replace("_", "-")] if default is False else []  # A switch, with no --no- form.
    default = default if flag.has_default else None
    option = Option(*spellings, metavar=flag.metavar, help=flag.help, show_default=isinstance(default, str))
    kind = flag.type | None if default is None else flag.type
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind, option])


def parameters_of(record: type, prefix: str = "", subject: str = "") -> list[inspect.Parameter]:
    """A flag for each field of a record of options. With a `prefix`, they are about a second file, the `subject`."""
    parameters = []
    for field in dataclasses.fields(record):
        flag: Flag = field.metadata["flag"]
        if prefix:
            flag = flag._replace(help=f"{flag.help.partition('.')[0]}, for {subject}.")
        parameters.append(parameter(prefix + field.name, flag, field.default))
    return parameters


class FlagGroup:
    parameters: ClassVar[Sequence[inspect.Parameter]]

    def __init__(self, **flags: Any) -> None:
        self._flags = flags

    def __getitem__(self, name: str) -> Any:
        return self._flags[name]

    def given(self) -> dict[str, Any]:
        """The flags that are not at their defaults, with a separator's name replaced by the character."""
        given = {flag.name: self[flag.name] for flag in self.parameters if self[flag.name] != flag.default}
        return given | {name: _SEPARATOR_NAMES.get(text, text) for name, text in given.items() if "separator" in name}


def with_flag_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Shows Typer the flags of each parameter that is a FlagGroup, in place of that parameter."""
    parameters = inspect.signature(command).parameters
    groups: dict[str, type[FlagGroup]] = {
        name: given.annotation
        for name, given in parameters.items()
        if inspect.isclass(given.annotation) and issubclass(given.annotation, FlagGroup)
    }
    shown = [given for name, given in parameters.items() if name not in groups]
    shown += [flag for group in groups.values() for flag in group.parameters]

    @functools.wraps(command)
    def wrapper(**arguments: Any) -> None:
        for name, group in groups.items():
            arguments[name] = group(**{flag.name: arguments.pop(flag.name) for flag in group.parameters})
        command(**arguments)

    wrapper.__signature__ = inspect.Signature(shown)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {flag.name: flag.annotation for flag in shown}
    return wrapper
