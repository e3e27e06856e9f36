"""How a CSV or TSV file is laid out. DuckDB's sniffer decides; this module reports what it may have got wrong."""

import gzip
import re
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .._errors import InputError
from .._limits import Choice, Integer, flag
from .._messages import counted, listed, option, quoted, warn
from ._table import Wanted, choose, is_position

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

# More skipped rows than a title would take means that rows of data were skipped.
_LONGEST_TITLE = 10
_UNNAMED = re.compile(r"column\d+")  # What DuckDB calls a column whose header cell is empty.


@dataclass(frozen=True)
class Dialect:
    """What the user said about a file. None leaves a choice to the sniffer."""

    separator: str | None = None
    header: bool | None = None
    skip_rows: int | None = None
    encoding: str | None = None
    quote: str = '"'
    prefix: str = ""  # Of the options' names, where a command reads a second file.

    def __post_init__(self) -> None:
        if self.separator is not None and not (isinstance(self.separator, str) and 1 <= len(self.separator) <= 4):
            name = self.prefix + "separator"
            raise InputError(f"{name} must be 1 to 4 characters, not {quoted(self.separator)}.")
        if self.header is not None:
            flag(self.prefix + "header", self.header)
        if self.skip_rows is not None:
            Integer(0, 2**31)(self.prefix + "skip_rows", self.skip_rows)
        Choice('"', "'", "")("quote", self.quote)

    def option(self, name: str, value: object = None) -> str:
        is_shared = self.prefix == "friend_" and name in ("encoding", "quote")
        return option(name if is_shared else self.prefix + name, value)


def transcode(file: Path, source: str, dialect: Dialect, to: Path) -> Path:
    """Copies `file` as UTF-8, with one kind of line end."""
    encoding = dialect.encoding
    opener: Any = gzip.open if file.suffix.lower() == ".gz" else open
    try:
        with opener(file, "rt", encoding=encoding) as text, to.open("w", encoding="utf-8", newline="") as copy:
            shutil.copyfileobj(text, copy)
    except (LookupError, TypeError):
        raise InputError(f'{quoted(encoding)} is not an encoding. Give a name such as "cp1252" or "utf-16".') from None
    except UnicodeError:
        raise InputError(
            f"{source} is not in {encoding}. Name its encoding with {dialect.option('encoding')}."
        ) from None
    return to


def sniff(
    connection: "DuckDBPyConnection", pattern: str, source: str, wanted: list[Wanted], dialect: Dialect
) -> dict[str, Any]:
    """The arguments for read_csv."""
    names_given = any(want.column is not None and not is_position(want.column) for want in wanted)
    # Left to the sniffer, comment and quote marks can swallow rows whose IDs begin with # or '.
    settings: dict[str, Any] = {"comment": "", "quote": dialect.quote, "escape": dialect.quote}
    header = True if dialect.header is None and names_given else dialect.header
    given = {"delim": dialect.separator, "header": header, "skip": dialect.skip_rows}
    settings |= {name: value for name, value in given.items() if value is not None}
    arguments = ", ".join(f"{name} = ${name}" for name in settings)
    query = (
        f"SELECT Delimiter, SkipRows, HasHeader, Columns FROM sniff_csv($file, hive_partitioning = false, {arguments}"
    )
    separator, skipped, header, columns = connection.execute(f"{query})", settings | {"file": pattern}).fetchall()[0]

    names = [column["name"] for column in columns]
    if not header and "header" not in settings and all(column["type"] == "VARCHAR" for column in columns):
        # An empty cell in the first row, as a trailing separator leaves, must not change how that row is taken.
        columns = connection.execute(f"{query}, header = true)", settings | {"file": pattern}).fetchall()[0][3]
        header, names = True, [column["name"] for column in columns]
    if len(names) == 1 and len(wanted) > 1:
        raise _one_column(connection, pattern, source, dialect)
    if skipped and dialect.skip_rows is None:
        cause = f"{source} begins with {counted(skipped, 'row')} unlike the rest"
        if skipped > _LONGEST_TITLE:
            raise InputError(f"{cause}. Even the rows out, or leave them with {dialect.option('skip_rows', skipped)}.")
        warn(f"{cause}, which kithrec skipped. Confirm it with {dialect.option('skip_rows', skipped)}.")
    if header and names_given and any(map(_UNNAMED.fullmatch, names)):
        try:
            choose(source, names, wanted)
        except InputError as error:
            raise InputError(f"{error} If that row is a title, pass {dialect.option('skip_rows', 1)}.") from None
    if header and not names_given:
        _check_header(source, columns, wanted, dialect)
    layout = {"delim": separator, "header": header, "skip": skipped, "columns": dict.fromkeys(names, "VARCHAR")}
    return settings | layout | {"auto_detect": False}


def _one_column(connection: "DuckDBPyConnection", pattern: str, source: str, dialect: Dialect) -> InputError:
    """The sniffer settles on one column when no separator gives every row the same width."""
    query = "SELECT * FROM read_csv(?, delim = ?, quote = '', comment = '', header = false, columns = {'line': 'TEXT'},"
    query += " auto_detect = false, strict_mode = false, hive_partitioning = false) WHERE trim(line) <> '' LIMIT 1"
    lines = connection.execute(query, [pattern, "\x1f"]).fetchall()
    if not lines:
        return InputError(f"{source} is empty. It needs rows of data.")
    return InputError(
        f"{source} does not split into even columns; it begins {quoted(lines[0][0])}. Name its separator with "
        f"{dialect.option('separator')} (which also finds any row with too few or too many fields), or skip a title "
        f"with {dialect.option('skip_rows')}."
    )


def _check_header(source: str, columns: list[dict[str, str]], wanted: list[Wanted], dialect: Dialect) -> None:
    names = [column["name"] for column in columns]
    if any(want.column is None for want in wanted) and any(map(_UNNAMED.fullmatch, names[:2])):
        raise InputError(
            f"The first row of {source} leaves a column unnamed; its columns are {listed(names)}. If that row is a "
            f"title, pass {dialect.option('skip_rows', 1)}. Otherwise name the columns, with "
            f"{' and '.join(dict.fromkeys(option(want.option) for want in wanted[:2]))}."
        )
    # The sniffer can only tell a header from data by a column whose type the first row does not share.
    doubtful = all(column["type"] == "VARCHAR" for column in columns) or any(name[:1].isdecimal() for name in names)
    if dialect.header is None and doubtful:
        warn(
            f"The first row of {source} ({listed(names)}) was taken as a header. If it is data, pass "
            f"{dialect.option('header', False)}; {dialect.option('header', True)} confirms it."
        )


def explain(message: str, source: str, dialect: Dialect) -> InputError | None:
    """One line for DuckDB's long message about a CSV file."""
    line = f", line {int(found[1]):,}" if (found := re.search(r"Error on Line: (\d+)", message)) else ""
    if "Invalid unicode" in message:
        return InputError(
            f"{source}{line} is not UTF-8 text. Name its encoding, such as {dialect.option('encoding', 'cp1252')} or "
            f"{dialect.option('encoding', 'utf-16')}."
        )
    if widths := re.search(r"Expected Number of Columns: (\d+) Found: (\d+)", message):
        return InputError(
            f"{source}{line} has {'more' if int(widths[2]) > int(widths[1]) else 'fewer'} fields than the "
            f"{widths[1]} of the rows before it. Mend that row, or check {dialect.option('separator')}."
        )
    if "Maximum line size" in message:
        return InputError(f"{source}{line} is longer than 2 MB. Close its quotation marks, or use Parquet for it.")
    if "unterminated quote" in message:
        return InputError(f"{source}{line} has a stray quotation mark. Mend it, or pass {dialect.option('quote', '')}.")
    if "sniffing file" in message or "CSV Parser state machine" in message:
        return InputError(
            f"{source} does not read as a table. Check for rows of uneven width, a title "
            f"({dialect.option('skip_rows')}), stray quotation marks ({dialect.option('quote', '')}), a spreadsheet's "
            f"Unicode text ({dialect.option('encoding', 'utf-16')}) or mixed line ends "
            f"({dialect.option('encoding', 'utf-8')} evens them)."
        )
    return None
