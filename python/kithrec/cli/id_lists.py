"""Files that list IDs: one a line, or a column of a table that some program saved.

No header is assumed, and a line that is exactly a known ID is that ID. What is ambiguous is refused, since the first
field of a row is as often a row number as an ID.
"""

import csv
import re
import zlib
from collections.abc import Callable
from itertools import pairwise

from kithrec._util.messages import counted, listed, note, quoted, warn
from kithrec._util.paths import readable, shown
from kithrec.data.ids import Ids, as_text, as_whole_number
from kithrec.data.readers.columns import plainly_named
from kithrec.data.readers.plain_text import opened
from kithrec.errors import InputError

_SEPARATORS = "\t,;| "
_INDEX_NAMES = "", "index", "unnamed: 0", "level_0"


def read_ids(path: str, known: Ids, noun: str, *, erases: bool = False, needs_one: bool = True) -> list[str]:
    """The IDs of the file that are `known`. `needs_one` refuses a file that lists IDs and no known one."""
    source = shown(path)
    lines = _lines(path, noun)
    ids = _IdList(source, known, noun, erases).of(lines)
    found = [one for one in ids if known.find_one(one) >= 0]
    if not ids:
        warn(f"{source} lists no {noun}.")
    elif not found:
        message = f"The model knows none of the {noun}s in {source} ({listed(ids, 3)}). Give one {noun} ID a line."
        if needs_one:
            raise InputError(message)
        warn(message)
    elif unknown := [one for one in ids if known.find_one(one) < 0]:
        note(
            f"Ignored {len(unknown):,} of the {len(ids):,} lines of {source}, as unknown {noun}s: {listed(unknown, 3)}."
        )
    return found


def _lines(path: str, noun: str) -> list[str]:
    file = readable(path)
    try:
        with opened(file, "rt", encoding="utf-8-sig") as stream:
            text = stream.read()
    except (UnicodeError, OSError, EOFError, zlib.error):
        text = "\0"
    if "\0" in text:
        raise InputError(f"{shown(path)} is not UTF-8 text. Save it as that, with one {noun} ID a line.")
    return [line for line in text.split("\n") if line.strip(_SEPARATORS + '"')]


def _fields(line: str, separator: str) -> list[str]:
    try:
        line = line.strip(" ") if separator != " " else " ".join(line.split())
        return [as_text(field) for field in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
    except csv.Error:
        return [line]


class _IdList:
    def __init__(self, source: str, known: Ids, noun: str, erases: bool) -> None:
        self._source = source
        self._known = known
        self._noun = noun
        self._erases = erases

    def _is_known(self, text: str) -> bool:
        return self._known.find_one(text) >= 0

    def of(self, lines: list[str]) -> list[str]:
        if len(lines) == 1 and not self._is_known(lines[0]):
            lines = [re.sub(r"^\s*[\[({](.*)[\])}]\s*$", r"\1", lines[0])]  # As Python prints a list.
        unknown = [line for line in lines if not self._is_known(line)]
        separator = self._separator(unknown)
        rows = [[as_text(line)] if self._is_known(line) else _fields(line, separator) for line in lines]
        filled = [[field for field in row if field] for row in rows]
        if all(len(row) == 1 for row in filled):
            return self._without_header([row[0] for row in filled])
        if len(rows) == 1:
            return self._of_one_line(filled[0])
        return self._of_table(rows)

    def _separator(self, lines: list[str]) -> str:
        """Names have spaces in them, so a space parts fields only where that plainly finds known IDs."""
        for separator in _SEPARATORS[:-1]:
            if any(len(_fields(line, separator)) > 1 for line in lines[:1000]):
                return separator
        least = 2 if self._known.are_text else 1
        is_spaced = any(
            len(fields := _fields(line, " ")) > 1
            and (sum(map(self._is_known, fields)) >= least or _is_numbered(fields, self._is_known))
            for line in lines[:1000]
        )
        return " " if is_spaced else ","

    def _without_header(self, ids: list[str]) -> list[str]:
        if self._erases and len(ids) > 1 and ids[0] == "0" and self._is_known("0"):
            warn(f"{self._source} begins with 0, which was taken as a {self._noun}. pandas also writes it as a header.")
        return ids[1:] if ids and not self._is_known(ids[0]) and self._names_the_ids(ids[0]) else ids

    def _names_the_ids(self, name: str) -> bool:
        return bool(plainly_named(self._noun, [name])) or name.lower() in ("id", "ids", f"{self._noun}s")

    def _of_one_line(self, fields: list[str]) -> list[str]:
        """Either a list, or an ID with its details."""
        is_known = list(map(self._is_known, fields))
        if not any(is_known[1:]) and not (self._erases and is_known[0] and as_whole_number(fields[1]) is not None):
            return [] if any(map(self._names_the_ids, fields)) and not is_known[0] else fields[:1]
        if self._erases and (len(fields) == 2 or not all(is_known)):
            raise self._ambiguous(f"its one line may be a list, or a row of a table ({listed(fields, 4)})")
        return fields

    def _of_table(self, rows: list[list[str]]) -> list[str]:
        whole = [row[0] for row in rows if len(row) == 1]
        rows = [row for row in rows if len(row) > 1]
        if len(whole) == 1 and not self._is_known(whole[0]):  # R writes no name above its row names.
            rows = [["", whole[0]], *rows]
            whole = []
        header = rows[0] if self._is_header(rows[0]) else None
        rows = rows[header is not None :]
        columns = [[row[j] if j < len(row) else "" for row in rows] for j in range(max(map(len, rows), default=0))]
        chosen = self._column(header or [], columns) if columns else []
        return whole + [one for one in chosen if one]

    def _is_header(self, row: list[str]) -> bool:
        is_index = row[0].lower() in _INDEX_NAMES and not self._is_known(row[0])
        if any(map(self._is_known, row)):
            return is_index and len(row) == 2  # pandas heads a Series that has no name with ",0".
        return is_index or any(map(self._names_the_ids, row))

    def _column(self, header: list[str], columns: list[list[str]]) -> list[str]:
        named = [j for j in plainly_named(self._noun, header) if j < len(columns)]
        if len(named) == 1:
            return columns[named[0]]
        has_index = bool(header) and header[0].lower() in _INDEX_NAMES
        likely = [j for j, cells in enumerate(columns) if any(map(self._is_known, cells)) and (j or not has_index)]
        if not likely:
            return columns[min(has_index, len(columns) - 1)]
        first = int(has_index)
        is_count = _counts_rows(columns[0]) and not has_index
        may_be_index = not has_index and self._erases and _holds_numbers(columns[0]) and _holds_numbers(columns[1])
        if likely == [first] and not may_be_index:
            return columns[first]
        if len(likely) == 1 and not self._erases:
            return columns[likely[0]]
        if not self._erases and likely[0] == first and not is_count and all(map(all, zip(*columns, strict=True))):
            warn(f"{self._source} has {self._noun} IDs in several columns, and the first was taken. Give one a line.")
            return columns[first]
        places = counted(len(columns), "column")
        raise self._ambiguous(f"it has {places}, and no header says which has the {self._noun}s")

    def _ambiguous(self, cause: str) -> InputError:
        kept = ", so nothing was removed" if self._erases else ""
        return InputError(
            f"{self._source} is ambiguous{kept}: {cause}. Give one {self._noun} ID a line, or head their column "
            f"{quoted(self._noun)}."
        )


def _is_numbered(fields: list[str], is_known: Callable[[str], bool]) -> bool:
    return len(fields) == 2 and fields[0].isdecimal() and is_known(fields[1])


def _holds_numbers(column: list[str]) -> bool:
    return all(as_whole_number(text) is not None for text in column)


def _counts_rows(column: list[str]) -> bool:
    """0, 1, 2, ... or 1, 2, 3, ..."""
    numbers = [as_whole_number(text) for text in column]
    return numbers[0] in (0, 1) and all(b is not None and a == b - 1 for a, b in pairwise(numbers))
