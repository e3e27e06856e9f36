"""The flags that name items, which several commands share."""

import dataclasses
from typing import TYPE_CHECKING, Annotated

from typer import Option

from .._errors import InputError
from .._messages import note, quoted
from .._paths import shown
from ._reading import NAMED_SEPARATORS, text_option

if TYPE_CHECKING:
    from .._arrays import Array
    from ..data._names import ItemNames


@dataclasses.dataclass(frozen=True)
class Naming:
    names: Annotated[str | None, text_option("FILE", "A table of item ID and name, to show names in place of IDs.")] = (
        None
    )
    names_columns: Annotated[
        str | None, text_option("ID,NAME", "Its two columns. [default: by name, or first two]")
    ] = None
    names_format: Annotated[str | None, text_option("FORMAT", "csv, parquet, json or excel. [default: by suffix]")] = (
        None
    )
    names_sheet: Annotated[str | None, text_option("NAME", "Its sheet, in a workbook. [default: first]")] = None
    names_separator: Annotated[str | None, text_option("CHARACTER", "What parts its fields; or tab.")] = None
    names_header: Annotated[bool | None, Option(help="Whether it has a header.", show_default=False)] = None
    names_skip_rows: Annotated[int | None, text_option("N", "Lines to skip above it.")] = None
    names_encoding: Annotated[str | None, text_option("NAME", "Its encoding. [default: utf-8]")] = None
    names_quote: Annotated[str, Option(metavar="CHARACTER", help="Its quotation mark, or '' for none.")] = '"'

    def read(self, item_ids: "Array") -> "ItemNames | None":
        from ..data._dialect import Dialect
        from ..data._files import read_files
        from ..data._names import ItemNames, wanted_columns

        if self.names is None:
            if self != Naming():
                raise InputError("A flag describes a file of names, and there is none. Give one with --names.")
            return None
        columns = [None, None] if self.names_columns is None else self.names_columns.split(",")
        if len(columns) != 2:
            raise InputError(f"--names-columns takes two columns, not {quoted(self.names_columns)}.")
        separator = NAMED_SEPARATORS.get(self.names_separator, self.names_separator)
        layout = separator, self.names_header, self.names_skip_rows, self.names_encoding, self.names_quote
        dialect = Dialect(*layout, self.names_format, self.names_sheet, prefix="names_")
        wanted = wanted_columns(columns[0], columns[1], "names_columns")
        names = ItemNames._from_tables(read_files(self.names, wanted, dialect))
        if not (found := names._count_among(item_ids)):
            raise InputError(
                f"{shown(self.names)} names none of the items, which have IDs such as {quoted(item_ids[0])}. "
                "Name its columns with --names-columns."
            )
        if found < len(item_ids):
            note(f"{shown(self.names)} names {found:,} of the {len(item_ids):,} items. The others keep their IDs.")
        return names
