"""The flags that name items, which several commands share."""

from typing import TYPE_CHECKING, Any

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

    def file_options(self) -> dict[str, Any]:
        """Return the given options of the file of names, without their prefix."""
        given = {name: value for name, value in self.given().items() if name.startswith("names_")}
        if given and self["names"] is None:
            raise InputError("A flag describes a file of names, and there is none. Give one with --names.")
        return {name.removeprefix("names_"): value for name, value in given.items()}

    def read(self, item_ids: "Array") -> "ItemNames | None":
        from kithrec.data.catalog.name_files import read_names

        options = self.file_options()
        return None if self["names"] is None else read_names(self["names"], options, item_ids)
