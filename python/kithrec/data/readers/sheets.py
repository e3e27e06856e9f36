"""A workbook's sheet as CSV, so that titles, headers and IDs follow the rules of any other table."""

import csv
from functools import partial
from pathlib import Path
from typing import Any

from kithrec._util.extras import require_extra
from kithrec._util.messages import listed, quoted, warn
from kithrec.data.readers.columns import is_position
from kithrec.data.readers.dialect import Dialect
from kithrec.data.readers.plain_text import opened
from kithrec.errors import InputError

_EXACT_BELOW = 1e15  # A spreadsheet keeps 15 digits. A larger number is written with an exponent, and so is noticed.


def _cell(value: object) -> object:
    if not isinstance(value, float):
        return value
    if abs(value) >= _EXACT_BELOW:
        return f"{value:.14e}"
    return int(value) if value.is_integer() else value


def sheet_as_csv(file: Path, source: str, dialect: Dialect, to: Path) -> Path:
    require_extra("python_calamine", "excel", "Reading a workbook")
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    try:
        with opened(file) as stream, CalamineWorkbook.from_filelike(stream) as book:
            load_sheet = partial(book.get_sheet_by_name, load_merged_cells=False)
            if dialect.sheet is None:
                usual = SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible
                shown = [sheet.name for sheet in book.sheets_metadata if (sheet.typ, sheet.visible) == usual]
                names = [name for name in shown if load_sheet(name).height] or book.sheet_names[:1]
            else:
                names = [_named(book.sheet_names, source, dialect)]
            rows = load_sheet(names[0]).to_python(skip_empty_area=False)
    except CalamineError as error:
        raise OSError(str(error)) from None
    if len(names) > 1:
        warn(
            f"{source} has the sheets {listed(names)}, and only the first was read. "
            f"Choose one with {dialect.option('sheet', names[0])}."
        )
    with to.open("w", encoding="utf-8", newline="") as copy:
        csv.writer(copy, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC).writerows(
            map(_cell, row) for row in _without_margins(rows, dialect.skip_rows)
        )
    return to


def _without_margins(rows: list[list[Any]], skip_rows: int | None) -> list[list[Any]]:
    """Cut the empty columns before the table. Empty rows above it become blank lines, and so keep its row numbers."""
    filled = [[j for j, cell in enumerate(row) if cell != ""][:2] for row in rows[skip_rows:]]
    starts = [row[0] for row in filled if len(row) > 1] or [row[0] for row in filled if row]  # A title is one cell.
    left = min(starts, default=0)
    top = next((number for number, row in enumerate(rows) if any(cell != "" for cell in row[left:])), len(rows))
    return [[]] * top + [row[left:] for row in rows[top:]]


def _named(names: list[str], source: str, dialect: Dialect) -> str:
    """Return the sheet that the dialect asks for: by name in any case, else by position from 0."""
    for name in names:
        if isinstance(dialect.sheet, str) and name.strip().casefold() == dialect.sheet.strip().casefold():
            return name
    if dialect.sheet is not None and is_position(dialect.sheet) and int(dialect.sheet) < len(names):
        return names[int(dialect.sheet)]
    raise InputError(
        f"{source} has no sheet {quoted(dialect.sheet)}. Its sheets are {listed(names)}. "
        f"Name one with {dialect.option('sheet')}."
    )
