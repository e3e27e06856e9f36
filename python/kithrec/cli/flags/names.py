"""The flags that name items, which several commands share."""

from typing import TYPE_CHECKING, Any

from kithrec._util.messages import note, quoted
from kithrec._util.paths import shown
from kithrec.cli.flags.groups import FlagGroup, parameter, parameters_of
from kithrec.data.readers.options import FileOptions, Flag
from kithrec.errors import InputError

if TYPE_CHECKING:
    from kithrec._util.arrays import Array
    from kithrec.cli.item_display import ItemDisplay
    from kithrec.data.catalog.names import ItemNames
    from kithrec.training.state import FittedState


class NameFlags(FlagGroup):
    parameters = (
        parameter("names", Flag("FILE", "A table of item ID and name, to show names in place of IDs.")),
        parameter("keep_ids", Flag(None, "Show names beside the IDs; without --names, the catalogue's.", bool), False),
        parameter("names_columns", Flag("ID,NAME", "Its two columns. [default: by name, or first two]")),
        *parameters_of(FileOptions, "names_", "the names"),
    )

    def display(self, state: "FittedState[Any]", shown: list[str] | None = None) -> "ItemDisplay":
        from kithrec.cli.item_display import ItemDisplay

        return ItemDisplay.of(state, self.read(state.items.values), self["keep_ids"], shown)

    def read(self, item_ids: "Array") -> "ItemNames | None":
        from kithrec.data.catalog.names import ItemNames, count_named, names_in_tables, wanted_columns
        from kithrec.data.readers.dialect import Dialect
        from kithrec.data.readers.files import read_files

        options = {name.removeprefix("names_"): value for name, value in self.given().items() if name != "keep_ids"}
        if (path := options.pop("names", None)) is None:
            if options:
                raise InputError("A flag describes a file of names, and there is none. Give one with --names.")
            return None
        columns = options.pop("columns").split(",") if "columns" in options else [None, None]
        if len(columns) != 2:
            raise InputError(f"--names-columns takes two columns, not {quoted(self['names_columns'])}.")
        wanted = wanted_columns(columns[0], columns[1], "names_columns")
        names = ItemNames(names_in_tables(read_files(path, wanted, Dialect(**options, prefix="names_"))))
        if not (found := count_named(names, item_ids)):
            raise InputError(
                f"{shown(path)} names none of the items, which have IDs such as {quoted(item_ids[0])}. "
                "Name its columns with --names-columns."
            )
        if found < len(item_ids):
            note(f"{shown(path)} names {found:,} of the {len(item_ids):,} items. The others keep their IDs.")
        return names
