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

if TYPE_CHECKING:
    from ..data._interactions import Interactions

Files: TypeAlias = Annotated[
    list[str], Argument(metavar="FILE...", help="CSV, TSV, Parquet or JSON Lines, gzipped or not. A glob works too.")
]
ModelFile: TypeAlias = Annotated[str, Argument(metavar="MODEL", help="A file that `kithrec fit` wrote.")]

NAMED_SEPARATORS: dict[str | None, str] = {"tab": "\t", "\\t": "\t", "space": " "}


def text_option(metavar: str, help: str) -> Any:
    return Option(metavar=metavar, help=help, show_default=False)


@dataclasses.dataclass(frozen=True)
class Reading:
    """Each field is a flag, and the option of Interactions.read that has its name."""

    user: Annotated[
        str | None, text_option("COLUMN", "The user column: a name, or a position from 0. [default: first]")
    ] = None
    item: Annotated[str | None, text_option("COLUMN", "The item column. [default: second]")] = None
    value: Annotated[
        str | None, text_option("COLUMN", "A column of counts or ratings. Without it each row counts 1.")
    ] = None
    time: Annotated[str | None, text_option("COLUMN", "A column of times: numbers, or dates.")] = None
    ids: Annotated[str, Option(metavar="auto|text", help="With text, IDs are never taken for integers.")] = "auto"
    aggregate: Annotated[str, Option(metavar="sum|max|last", help="How the values of a repeated pair merge.")] = "sum"
    min_value: Annotated[float | None, text_option("NUMBER", "Leave out events of a lower value.")] = None
    value_map: Annotated[list[str] | None, text_option("EVENT=VALUE,...", "The value of each type of event.")] = None
    friends: Annotated[str | None, text_option("FILE", "A table of links between users.")] = None
    friend_columns: Annotated[str | None, text_option("A,B", "Its two columns. [default: first two]")] = None
    directed: Annotated[bool, Option("--directed", help="The first column follows the second, not both ways.")] = False
    decimal: Annotated[str, Option(metavar=".|,", help="The decimal mark of values.")] = "."
    date_format: Annotated[
        str | None, text_option("FORMAT", "The format of times, such as %d/%m/%Y. [default: ISO]")
    ] = None
    separator: Annotated[str | None, text_option("CHARACTER", "What parts the fields; or tab, or space.")] = None
    header: Annotated[bool | None, Option(help="Whether the first row names the columns.", show_default=False)] = None
    skip_rows: Annotated[int | None, text_option("N", "Lines to skip above the table.")] = None
    encoding: Annotated[str | None, text_option("NAME", "Such as cp1252 or utf-16. [default: utf-8]")] = None
    quote: Annotated[str, Option(metavar="CHARACTER", help="The quotation mark, or '' for none.")] = '"'
    friend_separator: Annotated[str | None, text_option("CHARACTER", "--separator, for the friends file alone.")] = None
    friend_header: Annotated[bool | None, Option(help="--header, for the friends file alone.", show_default=False)] = (
        None
    )
    friend_skip_rows: Annotated[int | None, text_option("N", "--skip-rows, for the friends file.")] = None

    def read(self, files: list[str]) -> "Interactions":
        from ..data._interactions import Interactions

        options = dataclasses.asdict(self)
        for name in ("separator", "friend_separator"):
            options[name] = NAMED_SEPARATORS.get(options[name], options[name])
        options["friend_columns"] = None if self.friend_columns is None else self.friend_columns.split(",")
        pairs = [pair for text in self.value_map or () for pair in text.split(",")]
        options["value_map"] = assignments("--value-map", pairs) or None
        return Interactions.read(files, **options)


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


def with_reading_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Shows Typer the fields of Reading in place of the command's `reading` parameter."""
    own = [parameter for parameter in inspect.signature(command).parameters.values() if parameter.name != "reading"]
    flags = [
        parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in inspect.signature(Reading).parameters.values()
    ]

    @functools.wraps(command)
    def wrapper(**arguments: Any) -> None:
        reading = Reading(**{flag.name: arguments.pop(flag.name) for flag in flags})
        command(reading=reading, **arguments)

    wrapper.__signature__ = inspect.Signature([*own, *flags])  # type: ignore[attr-defined]
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in [*own, *flags]}
    return wrapper
