"""A file of names, as the command line describes it."""

from collections.abc import Mapping
from typing import Any

from kithrec._util.arrays import Array
from kithrec._util.messages import note, option, quoted
from kithrec._util.paths import shown
from kithrec.data.catalog.names import ItemNames, count_named, names_in_tables, wanted_columns
from kithrec.data.readers.dialect import Dialect
from kithrec.data.readers.files import read_files
from kithrec.errors import InputError


def read_names(path: str, options: Mapping[str, Any], item_ids: Array) -> ItemNames:
    """Read items' names from a file. `options` are those of a file, and "columns", as in "sku,title"."""
    of_file = dict(options)
    columns = of_file.pop("columns").split(",") if "columns" in of_file else [None, None]
    if len(columns) != 2:
        raise InputError(f"{option('names_columns')} takes two columns, not {quoted(options['columns'])}.")
    wanted = wanted_columns(columns[0], columns[1], "names_columns")
    names = ItemNames(names_in_tables(read_files(path, wanted, Dialect(**of_file, prefix="names_"))))
    if not (found := count_named(names, item_ids)):
        raise InputError(
            f"{shown(path)} names none of the items, which have IDs such as {quoted(item_ids[0])}. "
            f"Name its columns with {option('names_columns')}."
        )
    if found < len(item_ids):
        note(f"{shown(path)} names {found:,} of the {len(item_ids):,} items. The others keep their IDs.")
    return names
