"""The flags of lists, made from the options that ranking/options.py declares."""

import inspect
import re
from typing import TYPE_CHECKING, Any, ClassVar

from typer import Context

from kithrec._util.messages import option, quoted
from kithrec.cli.flags.conditions import condition
from kithrec.cli.flags.groups import FlagGroup, parameter
from kithrec.data.readers.options import Flag
from kithrec.errors import InputError
from kithrec.ranking.options import Kind, ListOptions, PageOptions, SimilarOptions, options_of

if TYPE_CHECKING:
    from kithrec.data.ids import Ids
    from kithrec.training.state import FittedState

# How each kind of option is written. Its help follows the option's own.
_FLAGS: dict[Kind, Flag] = {
    "switch": Flag(None, "", bool),
    "count": Flag("N", "", int),
    "share": Flag("0..1", "", float),
    "choice": Flag(None, ""),
    "items": Flag("FILE", "One a line; or a table of user and item, which holds for each user alone."),
    "events": Flag("FILE", "Items, one a line; or a table of item, with any of user, kind and time."),
    "conditions": Flag("CONDITION", 'As in "price<20". May be repeated.', list[str]),
    "caps": Flag("COLUMN=N", "As in brand=2. May be repeated.", list[str]),
    "columns": Flag("COLUMN", "May be repeated.", list[str]),
    "boosts": Flag("CONDITION=FACTOR", 'As in "margin>0.4=2"; under 1 it buries them. May be repeated.', list[str]),
    "pins": Flag("ITEM=RANK", "As in sku-1=2. May be repeated.", list[str]),
}


def _parameters_of(record: type) -> list[inspect.Parameter]:
    parameters = []
    for name, declared in options_of(record).items():
        flag = _FLAGS[declared.kind]
        flag = flag._replace(metavar="|".join(declared.choices) or flag.metavar, help=f"{declared.help} {flag.help}")
        parameters.append(parameter(name, flag, declared.default))
    return parameters


def was_typed(context: Context, name: str) -> bool:
    """Return whether the flag is on the command line, even if with its default value."""
    source = context.get_parameter_source(name)
    return source is not None and source.name != "DEFAULT"


class _OptionFlags(FlagGroup):
    record: ClassVar[type]

    def given(self) -> dict[str, Any]:
        return {name: value for name, value in super().given().items() if value not in ([], ())}

    def spelled(self, but: type) -> dict[str, bool]:
        """Return the flags that were given as they are typed, without those of the record `but`."""
        given = {name: value for name, value in self.given().items() if name not in options_of(but)}
        return {option(name, value if isinstance(value, bool) else None): True for name, value in given.items()}

    def files(self) -> list[str | None]:
        return [
            self[name] for name, declared in options_of(self.record).items() if declared.kind in ("items", "events")
        ]

    def options(self, state: "FittedState[Any]", users: "Ids | None" = None) -> dict[str, Any]:
        """Return the given options as Python takes them. `users` are the model's, if `state` has only some."""
        from kithrec.cli.id_lists import read_items, read_session

        options = self.given()
        for name, text in options.items():
            kind = options_of(self.record)[name].kind
            if kind == "items":
                options[name] = read_items(text, name, state, users or state.users, "candidates" in options)
            elif kind == "events":
                options[name] = read_session(text, state, users or state.users)
            elif kind in ("conditions", "caps"):
                options[name] = list(map(condition if kind == "conditions" else _cap, text))
            elif kind == "boosts":
                options[name] = list(map(_boost, text))
            elif kind == "pins":
                options[name] = _pins(text)
        return options


class ListFlags(_OptionFlags):
    record = ListOptions
    parameters = _parameters_of(ListOptions)


class PageFlags(_OptionFlags):
    record = PageOptions
    parameters = _parameters_of(PageOptions)


class SimilarFlags(_OptionFlags):
    record = SimilarOptions
    parameters = _parameters_of(SimilarOptions)


def _cap(text: str) -> tuple[str, int]:
    if not (found := re.fullmatch(r"(.+?)\s*[=:,]\s*(\d{1,9})", text.strip())):
        raise InputError(f"--max-per takes a column and a count, such as brand=2, not {quoted(text)}.")
    return found[1], int(found[2])


def _boost(text: str) -> tuple[tuple[str, str, Any], float]:
    test, _, factor = text.rpartition("=")
    try:
        return condition(test), float(factor)
    except ValueError:
        raise InputError(
            f'--boost takes a condition, = and a factor, such as "margin>0.4=2", not {quoted(text)}.'
        ) from None


def _pins(texts: list[str]) -> dict[str, int]:
    pins: dict[str, int] = {}
    for text in texts:
        if not (found := re.fullmatch(r"(.+?)\s*=\s*(\d{1,9})", text.strip())):
            raise InputError(f"--pin takes an item and a rank, such as sku-1=2, not {quoted(text)}.")
        if pins.setdefault(found[1], int(found[2])) != int(found[2]):
            raise InputError(f"--pin names the item {quoted(found[1])} twice. Give it one rank.")
    return pins
