"""The flags that say how to read a log, which several commands share."""

import dataclasses
import functools
import inspect
import json
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any, TypeAlias

from typer import Argument, Option

from .._errors import InputError
from .._messages import quoted
from ._conditions import condition

if TYPE_CHECKING:
    from ..data._friends import Friends
    from ..data._interactions import Interactions
    from ..models._fitted import Fitted

Files: TypeAlias = Annotated[
    list[str], Argument(metavar="FILE...", help="CSV, TSV, Parquet, JSON or Excel; a glob; or a folder of parts.")
]
ModelFile: TypeAlias = Annotated[str, Argument(metavar="MODEL", help="A file that `kithrec fit` wrote.")]

NAMED_SEPARATORS: dict[str | None, str] = {"tab": "\t", "\\t": "\t", "space": " "}


def text_option(metavar: str, help: str) -> Any:
    return Option(metavar=metavar, help=help, show_default=False)


@dataclasses.dataclass(frozen=True)
class Reading:
    """Each field is a flag, and the option of Interactions.read that has its name."""

    user: Annotated[
        str | None, text_option("COLUMN", "The user column: a name, or a position from 0. [default: by name, or first]")
    ] = None
    item: Annotated[str | None, text_option("COLUMN", "The item column. [default: by name, or second]")] = None
    value: Annotated[
        str | None, text_option("COLUMN", "A column of counts or ratings. Without it each row counts 1.")
    ] = None
    time: Annotated[str | None, text_option("COLUMN", "A column of times: numbers, or dates.")] = None
    ids: Annotated[str, Option(metavar="auto|text", help="With text, IDs are never taken for integers.")] = "auto"
    aggregate: Annotated[str | None, text_option("sum|max|last", "How a repeated pair merges. [default: sum]")] = None
    min_value: Annotated[float | None, text_option("NUMBER", "Events of a lower value only count as seen.")] = None
    value_map: Annotated[list[str] | None, text_option("EVENT=VALUE,...", "The value of each type of event.")] = None
    friends: Annotated[str | None, text_option("FILE", "A table of links between users.")] = None
    friend_columns: Annotated[str | None, text_option("A,B", "Its two columns. [default: first two]")] = None
    directed: Annotated[bool, Option("--directed", help="The first column follows the second, not both ways.")] = False
    decimal: Annotated[str | None, text_option(".|,", "The decimal mark of values. [default: .]")] = None
    date_format: Annotated[
        str | None, text_option("FORMAT", "The format of times, such as %d/%m/%Y. [default: ISO]")
    ] = None
    where: Annotated[
        list[str] | None,
        text_option(
            "CONDITION", 'Keep the rows that meet it, as in "quantity>0" or "country in UK,FR". May be repeated.'
        ),
    ] = None
    skip_missing: Annotated[
        bool | None, Option("--skip-missing", help="Leave out rows with no user or no item.", show_default=False)
    ] = None
    format: Annotated[str | None, text_option("csv|parquet|json|excel", "[default: by the file's suffix]")] = None
    sheet: Annotated[str | None, text_option("NAME", "The sheet of a workbook. [default: first]")] = None
    separator: Annotated[str | None, text_option("CHARACTER", "What parts the fields; or tab, or space.")] = None
    header: Annotated[bool | None, Option(help="Whether the first row names the columns.", show_default=False)] = None
    skip_rows: Annotated[int | None, text_option("N", "Lines to skip above the table.")] = None
    encoding: Annotated[str | None, text_option("NAME", "Such as cp1252 or utf-16. [default: utf-8]")] = None
    quote: Annotated[str, Option(metavar="CHARACTER", help="The quotation mark, or '' for none.")] = '"'
    friend_format: Annotated[str | None, text_option("FORMAT", "--format, for the friends file.")] = None
    friend_sheet: Annotated[str | None, text_option("NAME", "--sheet, for the friends file.")] = None
    friend_separator: Annotated[str | None, text_option("CHARACTER", "--separator, for the friends file alone.")] = None
    friend_header: Annotated[bool | None, Option(help="--header, for the friends file alone.", show_default=False)] = (
        None
    )
    friend_skip_rows: Annotated[int | None, text_option("N", "--skip-rows, for the friends file.")] = None

    def read(self, files: list[str]) -> "Interactions":
        from ..data._interactions import Interactions

        return Interactions.read(files, **self.options())

    def read_later_events(self, files: list[str], fitted: "Fitted") -> "Interactions | None":
        """Without the friends file, and as the training data was read, except where a flag says otherwise."""
        from ..data._later_events import read_later_events

        own = {name: value for name, value in self.options().items() if not name.startswith(("friend", "directed"))}
        return read_later_events(files, fitted.reading, own, (fitted.users, fitted.items))

    def links(self) -> "Friends | None":
        """The friends file alone."""
        from ..data._dialect import Dialect
        from ..data._friends import Friends

        given = self.options()
        separator, header = (given.get(f"friend_{name}", given.get(name)) for name in ("separator", "header"))
        layout = self.friend_skip_rows, self.encoding, self.quote, self.friend_format, self.friend_sheet
        dialect = Dialect(separator, header, *layout, prefix="friend_")
        return (
            None if self.friends is None else Friends(self.friends, given.get("friend_columns"), self.directed, dialect)
        )

    def options(self) -> dict[str, Any]:
        options = dataclasses.asdict(self)
        for name in ("separator", "friend_separator"):
            options[name] = NAMED_SEPARATORS.get(options[name], options[name])
        options["friend_columns"] = None if self.friend_columns is None else self.friend_columns.split(",")
        pairs = [pair for text in self.value_map or () for pair in text.split(",")]
        options["value_map"] = assignments("--value-map", pairs) or None
        options["where"] = [condition(text) for text in self.where or ()] or None
        return {name: value for name, value in options.items() if value is not None}


def assignments(flag: str, texts: list[str]) -> dict[str, Any]:
    """From ["a=1", "b=log"] to {"a": 1, "b": "log"}."""
    parsed = {}
    for text in texts:
        name, equals, value = (part.strip() for part in text.rpartition("="))
        if not equals:
            raise InputError(f"{flag} takes NAME=VALUE, not {quoted(text)}.")
        parsed[name] = _typed(value)
    return parsed


def _typed(text: str) -> object:
    parsers: tuple[Callable[[str], object], ...] = (
        int,
        float,
        lambda word: json.loads(word.lower().replace("none", "null")),
    )
    for parse in parsers:
        try:
            return parse(text)
        except ValueError:
            continue
    return text


def with_flag_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Shows Typer the fields of each parameter that is a dataclass, such as Reading, in place of that parameter."""
    parameters = inspect.signature(command).parameters
    groups = [name for name, own in parameters.items() if dataclasses.is_dataclass(own.annotation)]
    flags = {name: inspect.signature(parameters[name].annotation).parameters for name in groups}
    shown = [own for name, own in parameters.items() if name not in groups]
    shown += [flag.replace(kind=flag.KEYWORD_ONLY) for group in flags.values() for flag in group.values()]

    @functools.wraps(command)
    def wrapper(**arguments: Any) -> None:
        for name, group in flags.items():
            arguments[name] = parameters[name].annotation(**{flag: arguments.pop(flag) for flag in group})
        command(**arguments)

    wrapper.__signature__ = inspect.Signature(shown)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in shown}
    return wrapper
