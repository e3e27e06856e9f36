"""How a CSV or TSV file is laid out. DuckDB's sniffer decides; this module reports what it may have got wrong."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from kithrec._util.messages import counted, listed, option, printable, quoted, warn
from kithrec.data.readers.columns import ColumnRequest, are_named, choose, names_a_column, needs_several
from kithrec.data.readers.dialect import Dialect
from kithrec.data.readers.fields import Fields
from kithrec.data.readers.listing import Partition
from kithrec.data.readers.plain_text import PlainText
from kithrec.data.readers.shape_checks import BASKETS
from kithrec.data.readers.table import Table
from kithrec.errors import InputError

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

# More skipped rows than a title would take means that rows of data were skipped.
_LONGEST_TITLE = 10
_UNNAMED = re.compile(r"column\d+")  # What DuckDB calls a column whose header cell is empty.
_JSON = re.compile(r'\s*(\[\s*)?\{\s*"[^"]*"\s*:')


class Sniffed(NamedTuple):
    text: PlainText
    settings: dict[str, Any]  # Of read_csv, the file among them.
    names: list[str]
    is_all_text: bool

    @property
    def skipped(self) -> int:
        """The number of rows that were skipped, less the blank ones."""
        return int(self.settings["skip"] - sum(not line.strip() for line in self.text.head[: self.settings["skip"]]))

    def arguments(self) -> dict[str, Any]:
        columns = {f"c{j}": "VARCHAR" for j in range(len(self.names))}
        return self.settings | {"columns": columns, "auto_detect": False}


class FileReading(NamedTuple):
    """What every step in the reading of one file needs."""

    connection: "DuckDBPyConnection"
    source: str  # What messages call the file.
    wanted: list[ColumnRequest]
    dialect: Dialect
    scratch: Path
    partition: Partition
    known_keys: list[str]  # The names that other files of the table have, and so this one may lack.
    take: Callable[[Table], None] | None  # What takes the pieces of a long file, all but the last.


class Sniffer(FileReading):
    """Finds the separator, the header and the rows to skip."""

    def sniff(self, text: PlainText) -> Sniffed:
        dialect = self.dialect
        if dialect.format is None and _JSON.match("".join(text.head)):
            raise InputError(f"{self.source} looks like JSON. Pass {dialect.option('format', 'json')}.")
        found = self._settle_header(self._find_layout(text))
        if found.settings["header"] and dialect.skip_rows is None and not are_named(found.names, self.wanted):
            found = self._skip_title(found)
        if found.skipped and dialect.skip_rows is None:
            self._report_skipped(found)
        if found.settings["header"]:
            self._check_header(found)
        return found

    def _run_sniffer(self, text: PlainText, settings: dict[str, Any]) -> Sniffed:
        settings = settings | text.arguments(self.scratch)
        arguments = "".join(f", {name} = ${name}" for name in settings if name != "file")
        arguments += "" if "escape" in settings else ", sample_size = -1"  # The mark that settles it may be anywhere.
        call = f"sniff_csv($file, hive_partitioning = false{arguments})"
        query = f"SELECT Delimiter, Escape, SkipRows, HasHeader, Columns FROM {call}"
        separator, escape, skipped, header, columns = self.connection.execute(query, settings).fetchall()[0]
        escape = "\\" if escape == "\\" else self.dialect.quote
        settings |= {"delim": separator, "escape": escape, "skip": skipped, "header": header}
        is_all_text = all(column["type"] == "VARCHAR" for column in columns)
        return Sniffed(text, settings, [column["name"] for column in columns], is_all_text)

    def _find_layout(self, text: PlainText) -> Sniffed:
        """Sniff the file. DuckDB passes over two separators of this field, :: and runs of spaces."""
        dialect = self.dialect
        separator = dialect.separator
        if separator is None and needs_several(self.wanted):
            lines = [line for line in text.head[dialect.skip_rows :] if line.strip()]
            has_usual = [bool(re.search("[,;|\t]", line)) for line in lines]
            colons = {line.count("::") for line in lines}
            if len(colons) == 1 and min(colons) > any(has_usual[:2]):
                separator = "::"
            elif not (any(has_usual[:2]) or all(has_usual[-2:])) and any(" " in line.strip() for line in lines[:2]):
                separator = " "
                text = text.single_spaced(self.scratch)
        header = True if dialect.header is None and _implies_header(self.wanted) else dialect.header
        # Left to the sniffer, comment and quote marks can swallow rows whose IDs begin with # or '.
        given = {"comment": "", "quote": dialect.quote, "escape": None if text.has_escaped_quote else dialect.quote}
        settings = {**given, "delim": separator, "header": header, "skip": dialect.skip_rows}
        found = self._run_sniffer(text, {name: value for name, value in settings.items() if value is not None})
        if len(found.names) == 1 and needs_several(self.wanted) and not self.partition:
            option = dialect.option
            raise InputError(
                f"{self.source} does not split into even columns; it begins {quoted(''.join(text.head[:1]))}. Name its "
                f"separator with {option('separator')} (which also finds any row with too few or too many fields), or "
                f"skip a title with {option('skip_rows')}. {BASKETS}{other_formats(dialect)}"
            )
        return found

    def _settle_header(self, found: Sniffed) -> Sniffed:
        """Settle whether row 1 is a header, which the sniffer tells only by a type that the row does not share."""
        if self.dialect.header is not None or _implies_header(self.wanted):
            return found
        if not found.settings["header"] and found.is_all_text:
            # An empty cell in the first row, as a trailing separator leaves, must not change how that row is taken.
            found = self._run_sniffer(found.text, found.settings | {"header": True})
        training = self.wanted[0].training
        had_none = training is not None and not training.header
        user_and_item = [request._replace(column=None) for request in self.wanted[:2]]
        if had_none and _header_may_be_data(found) and not are_named(found.names, user_and_item):
            return self._run_sniffer(found.text, found.settings | {"header": False})
        return found

    def _skip_title(self, found: Sniffed) -> Sniffed:
        """Skip to the row that names the wanted columns. A spreadsheet pads a title to the header's width."""
        separator = found.settings["delim"]
        quote = self.dialect.quote
        for skip, line in enumerate(found.text.head[: _LONGEST_TITLE + 1]):
            cells = [cell.strip().strip(quote) for cell in line.split(separator)]
            if skip > found.settings["skip"] and are_named(cells, self.wanted):
                lower = self._run_sniffer(found.text, found.settings | {"skip": skip})
                return lower if are_named(lower.names, self.wanted) else found
        return found

    def _report_skipped(self, found: Sniffed) -> None:
        cause = f"{self.source} begins with {counted(found.skipped, 'row')} unlike the rest"
        remedy = self.dialect.option("skip_rows", found.settings["skip"])
        if found.skipped > _LONGEST_TITLE:
            raise InputError(f"{cause}. Even the rows out, or leave them with {remedy}. {BASKETS}")
        is_title = found.settings["header"] and are_named(found.names, self.wanted)
        warn(f"{cause}, which kithrec skipped. Confirm it with {remedy}." + ("" if is_title else f" {BASKETS}"))

    def _check_header(self, found: Sniffed) -> None:
        source = self.source
        wanted = self.wanted
        dialect = self.dialect
        names = found.names
        is_absent = not are_named(names, wanted) and not any(map(Fields(names, wanted).is_reached, names))
        if names_a_column(wanted) and is_absent and any(map(_UNNAMED.fullmatch, names)):
            try:
                choose(source, names, wanted)
            except InputError as error:
                raise InputError(f"{error} If that row is a title, pass {dialect.option('skip_rows', 1)}.") from None
        unnamed = [request for request in wanted if request.column is None]
        if unnamed and any(map(_UNNAMED.fullmatch, names[:2])) and not are_named(names, unnamed):
            raise InputError(
                f"The first row of {source} leaves a column unnamed; its columns are {listed(names)}. If that row is a "
                f"title, pass {dialect.option('skip_rows', 1)}. Otherwise name the columns, with "
                f"{' and '.join(dict.fromkeys(option(request.option) for request in wanted[:2]))}."
            )
        training = wanted[0].training
        is_as_trained = training is not None and training.header and training.names[wanted[0].role] in names
        is_certain = _implies_header(wanted) or is_as_trained or are_named(names, wanted)
        if dialect.header is None and _header_may_be_data(found) and not is_certain:
            warn(
                f"The first row of {source} ({listed(names)}) was taken as a header. If it is data, pass "
                f"{dialect.option('header', False)}; {dialect.option('header', True)} confirms it."
            )


def _implies_header(wanted: list[ColumnRequest]) -> bool:
    """Whether the request implies a header, unless the user says otherwise."""
    return names_a_column(wanted) or wanted[0].with_others


def _header_may_be_data(found: Sniffed) -> bool:
    return found.is_all_text or any(name[:1].isdecimal() for name in found.names)


def warn_of_swallowed_rows(fields: list[str], found: Sniffed, source: str, dialect: Dialect) -> None:
    """Warn if most of `fields`, which span lines, hold whole rows, as after a stray quotation mark."""
    separator = found.settings["delim"]
    each = len(found.names) - 1

    def holds_rows(field: str) -> bool:
        first, *middle, last = (line.count(separator) for line in field.split("\n"))
        return first + last == each and all(count == each for count in middle)

    if each and 2 * len(swallowing := list(filter(holds_rows, fields))) > len(fields):
        rows = counted(sum(field.count("\n") for field in swallowing), "row")
        warn(
            f"A quotation mark in {source} seems to have taken {rows} into one field, which begins "
            f"{quoted(swallowing[0])}. If the file does not quote its fields, pass {dialect.option('quote', '')}."
        )


def other_formats(dialect: Dialect) -> str:
    return "" if dialect.format else f" If it is another kind of file, name that with {dialect.option('format')}."


def explain(message: str, kind: str, source: str, dialect: Dialect) -> InputError:
    """Return a one-line error for DuckDB's long message about a file of that `kind`."""
    line = f", line {int(found[1]):,}" if (found := re.search(r"Error on Line: (\d+)", message)) else ""
    if kind == "csv" and "Invalid unicode" in message:
        return InputError(
            f"{source}{line} is not UTF-8 text. Name its encoding, such as {dialect.option('encoding', 'cp1252')} or "
            f"{dialect.option('encoding', 'utf-16')}. A gzipped file's name ends in .gz.{other_formats(dialect)}"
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
            f"({dialect.option('skip_rows')}), stray quotation marks ({dialect.option('quote', '')}) or a "
            f"spreadsheet's Unicode text ({dialect.option('encoding', 'utf-16')}). {BASKETS}{other_formats(dialect)}"
        )
    if "maximum_object_size" in message:
        return InputError(f"{source} has a record of over 16 MB. Save it with one event a line.")
    cause = printable(message.partition("\n")[0][:200]).rstrip(". ")
    cause = re.sub(r"at byte \d+ in line", "near line", cause)  # DuckDB may count a line of JSON too many.
    return InputError(f"Cannot read {source} as {kind}: {cause}. Check that it is whole.{other_formats(dialect)}")
