"""Files that list IDs: one a line, a column of a table that some program saved, or pairs of user and item.

No header is assumed, and a line that is exactly a known ID is that ID. The package's reader splits the rows of a table.
What is ambiguous is refused, since the first field of a row is as often a row number or a user as the ID that is meant.
"""

import re
import zlib
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from kithrec._util.messages import counted, listed, note, quoted, warn
from kithrec._util.paths import readable, shown
from kithrec._util.scratch import scratch_folder
from kithrec.data.ids import Ids, as_text, as_whole_number
from kithrec.data.readers.columns import ColumnRequest, plainly_named
from kithrec.data.readers.dialect import Dialect, format_by_suffix
from kithrec.data.readers.files import read_tables
from kithrec.data.readers.listing import DataFile
from kithrec.data.readers.plain_text import opened
from kithrec.errors import InputError
from kithrec.ranking.denied_pairs import read_denied
from kithrec.ranking.user_events import UserEvents
from kithrec.ranking.user_items import UserItems, columns_named, read_pairs
from kithrec.training.state import FittedState

_SEPARATORS = "\t,;|"
_SEPARATOR = re.compile(f"[{_SEPARATORS}]")
# A line, or several where a quoted field spans them.
_RECORD = re.compile(rf'(?:(?<![^{_SEPARATORS}\n])"(?:[^"]|"")*+"(?![^{_SEPARATORS}\n])|"|[^"\n]++)++')
_INDEX_NAMES = "", "index", "unnamed: 0", "level_0"
# Headers that settle whether a column of numbers holds users, which small numbers often do by chance.
_NOT_USERS = re.compile("stock|price|cost|quantity|qty|^count|rank|score|rating|weight|size|year|categor|brand", re.I)
_USERS = re.compile(r"(uid|cust|shopper|account|person|subscriber|household|e-?mail)[ _]?(id|no)?", re.I)
_HEAD_LINES = 10  # A header is among so many, under any title.


def read_items(path: str, name: str, state: FittedState[Any], users: Ids, keeps_unknown: bool) -> list[str] | UserItems:
    """Read the file of the option `name`, such as "deny": pairs if it has a user's column, and otherwise items."""
    if _is_table_format(path) or _heads_pairs(path, state):
        return read_denied(path, state.reading, users) if name == "deny" else read_pairs(path, name, state.reading)
    ids = _IdFile(shown(path), state.items, "item", users=users, reading=state.reading).ids(_lines(path, "item"))
    # All that is sold out may be newer than the model, so a file of those to deny needs no known item.
    if keeps_unknown or name == "cart":
        return ids
    return _known_only(ids, state.items, shown(path), "item", needs_one=name != "deny")


def read_session(path: str, state: FittedState[Any], users: Ids) -> list[str] | UserEvents:
    """Read the file of ``--session``: a table of events if a header names the items' column, and otherwise items."""
    if _is_table_format(path):
        return UserEvents.read(Path(path), state)
    lines = _lines(path, "item", _HEAD_LINES)
    if any(columns_named("item", row, state.reading) for row in _header_rows(lines, state)):
        return UserEvents.read(Path(path), state)
    if any(_SEPARATOR.search(_unquoted(line)) and state.items.find_one(_unquoted(line)) < 0 for line in lines):
        raise InputError(f'{shown(path)} has several columns. Head them "item", and any of "user", "kind" and "time".')
    return _IdFile(shown(path), state.items, "item", users=users, reading=state.reading).ids(_lines(path, "item"))


def _is_table_format(path: str) -> bool:
    """Return whether the path names what can only be a table: a folder, Parquet, a workbook or JSON records."""
    if Path(path).is_dir() or (kind := format_by_suffix(Path(path))) in ("parquet", "excel"):
        return True
    return kind == "json" and "".join(_lines(path, "item", _HEAD_LINES)).lstrip("[ \t").startswith("{")


def read_ids_to_erase(path: str, known: Ids, noun: str) -> list[str]:
    """Return the IDs of the file that are `known`."""
    ids = _IdFile(shown(path), known, noun).ids(_lines(path, noun))
    return _known_only(ids, known, shown(path), noun, needs_one=True)


def _known_only(ids: list[str], known: Ids, source: str, noun: str, needs_one: bool) -> list[str]:
    """Return the `known` IDs, and tell of the others. `needs_one` refuses a file that has only others."""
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


def _lines(path: str, noun: str, most: int | None = None) -> list[str]:
    file = readable(path)
    try:
        with opened(file, "rt", encoding="utf-8-sig") as stream:
            lines = _RECORD.findall("".join(islice(stream, most)))
    except (UnicodeError, OSError, EOFError, zlib.error):
        lines = ["\0"]
    if any("\0" in line for line in lines):
        raise InputError(f"{shown(path)} is not UTF-8 text. Save it as that, with one {noun} ID a line.")
    return [line for line in lines if line.strip(_SEPARATORS + '"[] ')]


def _heads_pairs(path: str, state: FittedState[Any]) -> bool:
    """Return whether an early line names a column of users and one of items, as a header does."""
    rows = _header_rows(_lines(path, "item", _HEAD_LINES), state)
    return any(all(columns_named(role, row, state.reading) for role in ("user", "item")) for row in rows)


def _header_rows(lines: list[str], state: FittedState[Any]) -> list[list[str]]:
    """Return the cells of each line that may be a header."""
    lines = [line for line in lines if state.items.find_one(line) < 0]
    return [re.split(f'[{_SEPARATORS}"]', line) for line in lines] + [line.split(maxsplit=1) for line in lines[:1]]


def _unquoted(line: str) -> str:
    """Return the line as one cell, without a trailing separator or the quotation marks around it."""
    cell = line.rstrip(_SEPARATORS + " ").lstrip(" ")
    return as_text(cell[1:-1].replace('""', '"')) if re.fullmatch(r'"([^"]|"")*"|\'[^\']*\'', cell) else cell


class _IdFile(NamedTuple):
    """Finds which cells of a file are the IDs."""

    source: str
    known: Ids
    noun: str
    # For a file of items that hold for everyone: the model's users, whom it must not name. None for an erasure.
    users: Ids | None = None
    reading: Any = None

    @property
    def erases(self) -> bool:
        return self.users is None

    def is_known(self, text: str) -> bool:
        return self.known.find_one(text) >= 0

    def ids(self, lines: list[str]) -> list[str]:
        if len(lines) == 1 and not self.is_known(lines[0]):
            lines = [re.sub(r"^\s*[\[({](.*)[\])}]\s*$", r"\1", lines[0])]  # As Python prints a list.
        whole = []
        rows = []
        for line in lines:
            cell = line if self.is_known(line) else _unquoted(line)
            if self._is_row(line, cell):
                rows.append(line)
            else:
                whole.append(as_text(cell))
        if not rows:
            return self._without_header(whole)
        if len(lines) == 1:
            cells = _SEPARATOR.split(rows[0]) if _SEPARATOR.search(rows[0]) else rows[0].split()
            return self._ids_in_line([cell for cell in map(_unquoted, cells) if cell])
        has_plain_ids = any(map(self.is_known, whole))
        if has_plain_ids and not self._has_known_cell(rows):  # They are unknown names, with commas in them.
            return self._without_header(whole) + list(map(as_text, rows))
        if has_plain_ids and self.erases and self.known.are_text:
            raise self._ambiguous(f"the line {quoted(rows[0])} may be one name, or a row of a table")
        table = self._split(rows)
        is_numbered = rows[0][0] == '"' or all(row[0] == str(number) for number, row in enumerate(table, 1))
        is_name = len(whole) == 1 and not has_plain_ids and " " not in whole[0] and not self._is_header(table[0])
        if is_name and is_numbered:  # R writes no name above its row names. Above other rows, one word is a title.
            table.insert(0, ["", whole.pop()])
        return whole + self._ids_in_table(table)

    def _has_known_cell(self, rows: list[str]) -> bool:
        return any(self.is_known(_unquoted(cell)) for row in rows for cell in (*_SEPARATOR.split(row), *row.split()))

    def _is_row(self, line: str, cell: str) -> bool:
        """Return whether a line has several fields. Names have commas and spaces too, so those need more evidence."""
        if self.is_known(cell):
            return line[0] == "\t" and cell.strip() == "0"  # pandas heads a Series that has no name so.
        if _SEPARATOR.search(cell):
            return cell == line.rstrip(_SEPARATORS + " ").lstrip(" ")  # It was not one quoted field.
        words = list(map(_unquoted, cell.split()))
        count = sum(map(self.is_known, words))
        if len(words) == 2 and self.is_known(words[1]) and (words[0].isdecimal() or self._are_users(words[:1])):
            return True
        return len(words) > 1 and count > self.known.are_text

    def _split(self, lines: list[str]) -> list[list[str]]:
        """Return the cells of each line, as the package's reader finds them."""
        with scratch_folder() as scratch:
            (file := scratch / "rows.csv").write_text("\n".join(lines) + "\n", "utf-8")
            wanted = [ColumnRequest("first", self.noun, 0, "text", with_others=True)]
            try:
                (table,) = read_tables([DataFile(file, self.source, {})], wanted, Dialect(header=False, skip_rows=0))
            except InputError:
                if not self._has_known_cell(lines):
                    return [[line] for line in lines]
                raise self._ambiguous("its rows do not split into even columns") from None
        columns = (map(as_text, column.fillna("")) for column in (table.plain["first"], *table.others.values()))
        return list(map(list, zip(*columns, strict=True)))

    def _without_header(self, ids: list[str]) -> list[str]:
        if self.erases and len(ids) > 1 and ids[0] == "0" and self.is_known("0"):
            warn(f"{self.source} begins with 0, which was taken as a {self.noun}. pandas also writes it as a header.")
        return ids[1:] if ids and not self.is_known(ids[0]) and self._names_the_ids(ids[0]) else ids

    def _names_the_ids(self, name: str) -> bool:
        return bool(plainly_named(self.noun, [name])) or name.lower() in ("id", "ids", f"{self.noun}s")

    def _ids_in_line(self, cells: list[str]) -> list[str]:
        """Return the IDs of a file's only line, which is either a list, or an ID with its details."""
        is_known = list(map(self.is_known, cells))
        if len(cells) == 2 and is_known[1] and self._are_users(cells[:1]):
            raise self._may_be_pairs("its first field")
        is_numbered = is_known[0] and len(cells) > 1 and as_whole_number(cells[1]) is not None
        if not any(is_known[1:]) and not (self.erases and is_numbered):
            return [] if any(map(self._names_the_ids, cells)) and not is_known[0] else cells[:1]
        if self.erases and (len(cells) == 2 or not all(is_known)):
            raise self._ambiguous(f"its one line may be a list, or a row of a table ({listed(cells, 4)})")
        return cells

    def _ids_in_table(self, rows: list[list[str]]) -> list[str]:
        header = rows.pop(0) if self._is_header(rows[0]) else []
        if not (columns := list(map(list, zip(*rows, strict=True)))):
            return []
        chosen = self._id_column(header, columns)
        for place in range(len(columns)):
            name = header[place] if place < len(header) else None
            if place != chosen and not self.erases and self._may_hold_users(name, columns, place, chosen):
                raise self._may_be_pairs(f"column {quoted(name or place + 1)}")
        return [one for one in columns[chosen] if one]

    def _is_header(self, row: list[str]) -> bool:
        is_index = row[0].lower() in _INDEX_NAMES and not self.is_known(row[0])
        if any(map(self.is_known, row)):
            return is_index and len(row) == 2  # pandas heads a Series that has no name with ",0".
        return is_index or any(map(self._names_the_ids, row))

    def _id_column(self, header: list[str], columns: list[list[str]]) -> int:
        named = [j for j in plainly_named(self.noun, header) if j < len(columns)]
        if len(named) == 1:
            return named[0]
        first = int(bool(header) and header[0].lower() in _INDEX_NAMES)
        likely = [j for j in range(first, len(columns)) if any(map(self.is_known, columns[j]))]
        if not likely:
            return min(first, len(columns) - 1)
        may_be_index = not first and all(as_whole_number(cell) is not None for cells in columns[:2] for cell in cells)
        if len(likely) == 1 and not (self.erases and (likely != [first] or may_be_index)):
            return likely[0]
        places = counted(len(columns), "column")
        raise self._ambiguous(f"it has {places}, and no header says which has the {self.noun}s")

    def _are_users(self, cells: list[str]) -> bool:
        """Return whether at least half of the cells are users of the model, where the file must name none."""
        return self.users is not None and 2 * sum(self.users.find_one(cell) >= 0 for cell in cells) >= len(cells)

    def _may_hold_users(self, name: str | None, columns: list[list[str]], place: int, item_place: int) -> bool:
        """Return whether the column at `place`, under the header `name`, may say whose each item is."""
        cells = columns[place]
        if name is not None and (columns_named("user", [name], self.reading) or _USERS.fullmatch(name)):
            return True
        if any(as_whole_number(cell) is None and self._are_users([cell]) for cell in cells):
            return True
        if name is not None and (name.lower() in _INDEX_NAMES or _NOT_USERS.search(name)):
            return False
        if name is not None and len(columns) > 2:  # A part of a catalogue has each item once, and details after it.
            is_serial = any(cells == [str(start + row) for row in range(len(cells))] for start in (0, 1))
            if len(set(columns[item_place])) == len(cells) and (place > item_place or is_serial):
                return False
        return self._are_users(cells)

    def _may_be_pairs(self, place: str) -> InputError:
        return InputError(
            f"{self.source} may pair users with items, since {place} names users. For each user's own items, head "
            'the columns "user" and "item". For everyone\'s, give one item ID a line.'
        )

    def _ambiguous(self, cause: str) -> InputError:
        kept = ", so nothing was removed" if self.erases else ""
        pairs = "" if self.erases else ' For each user\'s own items, head a column "user" too.'
        return InputError(
            f"{self.source} is ambiguous{kept}: {cause}. Give one {self.noun} ID a line, or head their column "
            f"{quoted(self.noun)}.{pairs}"
        )
