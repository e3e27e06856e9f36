"""The flags that restrict a list, which recommend and similar share."""

import re
from typing import TYPE_CHECKING, Any

from kithrec._util.messages import quoted
from kithrec.cli.flags.conditions import condition
from kithrec.cli.flags.groups import FlagGroup, parameter
from kithrec.data.readers.options import Flag
from kithrec.errors import InputError

if TYPE_CHECKING:
    from kithrec.data.ids import Ids


class RuleFlags(FlagGroup):
    parameters = (
        parameter("allow", Flag("FILE", "The only items that may appear, one a line.")),
        parameter("deny", Flag("FILE", "Items that may not appear, one a line.")),
        parameter(
            "where",
            Flag("CONDITION", 'Only items whose features meet it, as in "price<20". May be repeated.', list[str]),
        ),
        parameter(
            "max_per",
            Flag("COLUMN=N", "At most N items of one value in a list, as in brand=2. May be repeated.", list[str]),
        ),
        parameter("diversity", Flag("0..1", "How far to prefer items unlike those above them.", float)),
    )

    def given(self) -> dict[str, Any]:
        return {name: value for name, value in super().given().items() if value not in ([], ())}

    def options(self, items: "Ids") -> dict[str, Any]:
        """As Model.recommend takes them."""
        from kithrec.cli.id_lists import read_ids

        options = self.given()
        for name in options.keys() & {"allow", "deny"}:  # All that is sold out may be newer than the model.
            options[name] = read_ids(options[name], items, "item", needs_one=name == "allow")
        if "where" in options:
            options["where"] = [condition(text) for text in options["where"]]
        if "max_per" in options:
            options["max_per"] = [_cap(text) for text in options["max_per"]]
        return options


def _cap(text: str) -> tuple[str, int]:
    if not (found := re.fullmatch(r"(.+?)\s*[=:,]\s*(\d{1,9})", text.strip())):
        raise InputError(f"--max-per takes a column and a count, such as brand=2, not {quoted(text)}.")
    return found[1], int(found[2])
