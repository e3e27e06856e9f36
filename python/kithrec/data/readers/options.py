"""The options for reading a table, declared once. Python's keywords and the command line's flags both come from here.

It imports nothing heavy, so that ``kithrec --help`` stays quick. EventSchema and Dialect check the values.
"""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Concatenate, Literal, NamedTuple, ParamSpec, TypeAlias, TypeVar

Column: TypeAlias = str | int
Where: TypeAlias = Iterable[tuple[Column, str, Any]]
Format: TypeAlias = Literal["csv", "parquet", "json", "excel"]

_Options = ParamSpec("_Options")
_Class = TypeVar("_Class")
_Source = TypeVar("_Source")
_Result = TypeVar("_Result")


class Flag(NamedTuple):
    """How the command line shows an option."""

    metavar: str | None
    help: str
    type: Any = str
    has_default: bool = True  # False where an update must tell a flag that was given from one that was left out.


def _option(default: Any, metavar: str | None, help: str, type: Any = str, has_default: bool = True) -> Any:
    return field(default=default, metadata={"flag": Flag(metavar, help, type, has_default)})


@dataclass(frozen=True, kw_only=True)
class ColumnOptions:
    """Which columns hold what, and which rows count."""

    user: Column | None = _option(
        None, "COLUMN", "The user column: a name, or a position from 0. [default: by name, or first]"
    )
    item: Column | None = _option(None, "COLUMN", "The item column. [default: by name, or second]")
    value: Column | None = _option(None, "COLUMN", "A column of counts or ratings. Without it each row counts 1.")
    time: Column | None = _option(None, "COLUMN", "A column of times: numbers, or dates.")
    kind: Column | None = _option(None, "COLUMN", "A column of kinds of event, such as view, cart and buy.")
    target: Any = _option(
        None, "KIND,...", "The kinds that lists should lead to. [default: buy, purchase, order...]", list[str]
    )
    undo: Any = _option(None, "KIND,...", "Kinds that take back a target event, such as return.", list[str])
    basket: Column | None = _option(None, "COLUMN", "A column that joins a user's rows into orders or visits.")
    event_id: Column | None = _option(None, "COLUMN", "A column that names each event, which then counts once.")
    ids: Literal["auto", "text"] = _option("auto", "auto|text", "With text, IDs are never taken for integers.")
    aggregate: Literal["sum", "max", "last"] = _option(
        "sum", "sum|max|last", "How a repeated pair merges. [default: sum]", has_default=False
    )
    min_value: float | None = _option(None, "NUMBER", "Events of a lower value only count as seen.", float)
    dislike_below: float | None = _option(None, "NUMBER", "Events of a lower value are dislikes.", float)
    value_map: Mapping[Any, float] | None = _option(
        None, "EVENT=VALUE,...", "The value of each type of event.", list[str]
    )
    decimal: Literal[".", ","] = _option(".", ".|,", "The decimal mark of values. [default: .]", has_default=False)
    date_format: str | None = _option(
        None, "FORMAT", "The format of times, where the dates do not show it, such as %d/%m/%Y."
    )
    where: Where | None = _option(
        None,
        "CONDITION",
        'Keep the rows that meet it, as in "quantity>0" or "country in UK,FR". May be repeated.',
        list[str],
    )
    guests: Any = _option(
        None, "ID,...", "User IDs that stand for any guest, or '' for none. [default: found, as 0 or guest]", list[str]
    )
    order_fields: Any = _option(
        None, "COLUMN,...", "Columns in doubt that hold for a whole order, or '' for none.", list[str]
    )
    skip_missing: bool = _option(False, None, "Leave out rows with no user or no item.", bool, has_default=False)


@dataclass(frozen=True, kw_only=True)
class FriendOptions:
    """The friendship graph."""

    friends: Any = _option(None, "FILE", "A table of links between users.")
    friend_columns: Sequence[Column] | None = _option(None, "A,B", "Its two columns. [default: first two]")
    directed: bool = _option(False, None, "The first column follows the second, not both ways.", bool)


_KINDS_HELP = "category, tags, number, date, text, vector or ignore. [default: inferred]"


@dataclass(frozen=True, kw_only=True)
class FeatureOptions:
    """The tables that describe items and users."""

    item_features: Any = _option(None, "FILE", "The catalogue: a table with a row for each item.")
    item_feature_id: Column | None = _option(None, "COLUMN", "Its column of IDs. [default: that with the log's items]")
    item_feature_kinds: Mapping[Any, str] | None = _option(None, "COLUMN=KIND,...", _KINDS_HELP, list[str])
    user_features: Any = _option(None, "FILE", "A table with a row for each user.")
    user_feature_id: Column | None = _option(None, "COLUMN", "Its column of IDs. [default: that with the log's users]")
    user_feature_kinds: Mapping[Any, str] | None = _option(None, "COLUMN=KIND,...", _KINDS_HELP, list[str])
    feature_decimal: Literal[".", ","] | None = _option(None, ".|,", "--decimal, for the features alone.")


@dataclass(frozen=True, kw_only=True)
class FileOptions:
    """How a file is written. None leaves a choice to the sniffer, or to the file's suffix."""

    format: Format | None = _option(None, "csv|parquet|json|excel", "The file's format. [default: by its suffix]")
    sheet: str | int | None = _option(None, "NAME", "The sheet of a workbook. [default: first]")
    separator: str | None = _option(None, "CHARACTER", "The field separator; or tab, or space.")
    header: bool | None = _option(None, None, "Whether the first row names the columns.", bool)
    skip_rows: int | None = _option(None, "N", "Lines to skip above the table.", int)
    encoding: str | None = _option(None, "NAME", "Such as cp1252 or utf-16. [default: utf-8]")
    quote: str = _option('"', "CHARACTER", "The quotation mark, or '' for none.")


@dataclass(frozen=True, kw_only=True)
class TableOptions(FeatureOptions, FriendOptions, ColumnOptions):
    """The options of Interactions.from_frame."""


@dataclass(frozen=True, kw_only=True)
class ReadingOptions(FileOptions, TableOptions):
    """The options of Interactions.read."""

    query: str | None = _option(None, "SQL", "A SELECT, if FILE is a SQLite file or postgresql://...")
    item_feature_query: str | None = _option(None, "SQL", "--query, for --item-features or else the events' database.")
    user_feature_query: str | None = _option(None, "SQL", "--query, for --user-features or else the events' database.")
    friend_format: Format | None = _option(None, "FORMAT", "--format, for the friends file.")
    friend_sheet: str | int | None = _option(None, "NAME", "--sheet, for the friends file.")
    friend_separator: str | None = _option(None, "CHARACTER", "--separator, for the friends file alone.")
    friend_header: bool | None = _option(None, None, "--header, for the friends file alone.", bool)
    friend_skip_rows: int | None = _option(None, "N", "--skip-rows, for the friends file.", int)
    item_feature_sheet: str | int | None = _option(None, "NAME", "--sheet, for the items' features.")
    user_feature_sheet: str | int | None = _option(None, "NAME", "--sheet, for the users' features.")
    feature_format: Format | None = _option(None, "FORMAT", "--format, for the files of features.")
    feature_separator: str | None = _option(None, "CHARACTER", "--separator, for the files of features.")
    feature_header: bool | None = _option(None, None, "--header, for the files of features. [default: yes]", bool)
    feature_skip_rows: int | None = _option(None, "N", "--skip-rows, for the files of features.", int)
    feature_encoding: str | None = _option(None, "NAME", "--encoding, for the files of features.")
    feature_quote: str = _option('"', "CHARACTER", "--quote, for the files of features.")

    def for_features_file(self, noun: str) -> dict[str, Any]:
        """Return the FileOptions of a table of features, which shares none with the events."""
        shared = {name: getattr(self, f"feature_{name}") for name in names_of(FileOptions) if name != "sheet"}
        return shared | {"sheet": getattr(self, f"{noun}_feature_sheet")}

    def for_friends_file(self) -> dict[str, Any]:
        """Return the friends file's FileOptions. It shares the encoding, the quote and by default two more."""
        return {
            "format": self.friend_format,
            "sheet": self.friend_sheet,
            "separator": self.separator if self.friend_separator is None else self.friend_separator,
            "header": self.header if self.friend_header is None else self.friend_header,
            "skip_rows": self.friend_skip_rows,
            "encoding": self.encoding,
            "quote": self.quote,
        }


def with_default_databases(options: Mapping[str, Any], events: Any) -> dict[str, Any]:
    """Return the options with the source of the `events` for each table of features that has only a query."""
    first = next(iter(events), None) if isinstance(events, list | tuple) else events
    nouns = (noun for noun in ("item", "user") if options.get(f"{noun}_feature_query") is not None)
    return {**options, **{f"{noun}_features": first for noun in nouns if options.get(f"{noun}_features") is None}}


def names_of(record: type) -> list[str]:
    return [option.name for option in fields(record)]


def part_of(options: object, record: type) -> dict[str, Any]:
    """Return the `options` that `record` declares."""
    return {name: getattr(options, name) for name in names_of(record)}


def takes_options(
    record: Callable[_Options, object],
) -> Callable[
    [Callable[Concatenate[_Class, _Source, ...], _Result]], Callable[Concatenate[_Class, _Source, _Options], _Result]
]:
    """Shows the fields of `record` in place of a class method's ``**options``, to `help` and to type checkers."""

    def decorate(method: Any) -> Any:
        signature = inspect.signature(method)
        leading = [parameter for parameter in signature.parameters.values() if parameter.name != "options"]
        method.__signature__ = signature.replace(parameters=[*leading, *inspect.signature(record).parameters.values()])
        return method

    return decorate
