"""A slots file: the named lists of a site, in TOML. Every fault in it is told with its line."""

import re
import tomllib
from bisect import bisect_left
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any, Literal, NamedTuple, TypeAlias, get_args

from kithrec._util.messages import listed, quoted
from kithrec._util.paths import PathLike, readable, shown
from kithrec.errors import InputError
from kithrec.ranking.options import ListOptions, options_of

Query: TypeAlias = Literal["recommendations", "bought_with", "similar"]

USER_OPTIONS = "n", *(name for name in options_of(ListOptions) if name not in ("session", "cart"))

_OF_A_VARIANT = "share", "model", "external"
_MOST_VARIANTS = 20
_MOST_BYTES = 1 << 20
_LONGEST_NAME = 100
_MAY_BEGIN_A_STATEMENT = re.compile(r"^[ \t]*(\[|[^#\n]*=)", re.MULTILINE)


class SlotsFile(NamedTuple):
    name: str  # As messages show it.
    text: str

    @classmethod
    def read(cls, path: PathLike) -> "SlotsFile":
        with readable(path).open("rb") as stream:
            content = stream.read(_MOST_BYTES + 1)
        if len(content) > _MOST_BYTES:
            raise InputError(f"{shown(path)} is too large for a slots file, which may have {_MOST_BYTES:,} bytes.")
        try:
            return cls(shown(path), content.decode("utf-8-sig"))
        except UnicodeDecodeError as error:
            line = error.object.count(b"\n", 0, error.start) + 1
            raise InputError(f"{shown(path)}, line {line}: This is not UTF-8. Save the file as that.") from None

    def slots(self) -> dict[str, "Slot"]:
        """Return the slots by name, in the file's order. Their options are still to be checked against a model."""
        try:
            tables = tomllib.loads(self.text)
        except (ValueError, RecursionError) as error:
            cause, _, place = str(error).partition(" (at ")
            line = found[1] if (found := re.match(r"line (\d+)", place)) else self.text.rstrip().count("\n") + 1
            raise InputError(f"{self.name}, line {line}: This is not TOML: {cause}.") from None
        if not tables:
            raise InputError(f"{self.name}, line 1: It has no slot. Begin one with its name, as in [home].")
        return {name: self._slot(name, table) for name, table in tables.items()}

    def _slot(self, name: str, table: object) -> "Slot":
        if not isinstance(table, dict):
            raise self.fault([name], f"{quoted(name)} is in no slot. Put it under a slot's name, such as [home].")
        options = dict(table)
        slot = Slot(name, options.pop("query", "recommendations"), options, self)
        _require_sound_name(slot, name)
        if slot.query not in get_args(Query):
            raise slot.fault("query", f"{quoted(slot.query)} is none of {listed(get_args(Query))}.")
        return slot._replace(variants=_variants(slot, options.pop("variants"))) if "variants" in options else slot

    def fault(self, keys: list[str], message: str) -> InputError:
        """Return an error that names the line which defines the nested `keys`."""
        # tomllib keeps no positions. So look for the last statement before which the text still lacks the keys.
        starts = [found.start() for found in _MAY_BEGIN_A_STATEMENT.finditer(self.text)]

        def is_defined_before(place: int) -> bool:
            for end in starts[place:]:
                with suppress(tomllib.TOMLDecodeError):  # That line is within a value.
                    table = tomllib.loads(self.text[:end])
                    return all((table := table.get(key)) is not None for key in keys)  # type: ignore[assignment]
            return True

        start = starts[bisect_left(range(len(starts)), True, key=is_defined_before) - 1]
        line = self.text.count("\n", 0, start) + 1
        return InputError(f"{self.name}, line {line}: {message}")


class Variant(NamedTuple):
    name: str
    options: dict[str, Any]  # Its own, which go over the slot's.
    share: float = 0  # A slot's add up to 1.
    model: str | None = None  # A path from the folder of the slots file.
    is_external: bool = False  # Whether the site's own system makes the list.


class Slot(NamedTuple):
    name: str
    query: Query
    options: dict[str, Any]
    file: SlotsFile
    variants: tuple[Variant, ...] = ()
    variant: Variant | None = None  # The one whose options it has, if any.

    def as_variant(self, variant: Variant) -> "Slot":
        """Return the slot with the variant's options over its own, as a request's would be. Check both first."""
        return self._replace(options=combined(self.options, variant.options), variants=(), variant=variant)

    def fault(self, key: object, message: str) -> InputError:
        """Return an error that names the line of `key`, or that of the slot or its variant if it has no such key."""
        table = [self.name]
        whose = f"the slot {quoted(self.name)}"
        if self.variant is not None:
            whose = f"the variant {quoted(self.variant.name)} of {whose}"
            if key in self.variant.options or key not in self.options:
                table += ["variants", self.variant.name]
        if isinstance(key, str) and (key in self.options or key in ("query", "variants", *_OF_A_VARIANT)):
            return self.file.fault([*table, key], f"In {quoted(key)} of {whose}: {message}")
        return self.file.fault(table, f"In {whose}: {message}")

    def require_options_among(self, known: Collection[str]) -> None:
        takes = "This slot takes query, variants" if self.variant is None else "A variant takes share, model, external"
        for key in self.options:
            if key not in known:
                raise self.fault(key, f"There is no such option. {takes}, {listed(known, 30)}.")


def _require_sound_name(slot: Slot, name: str) -> None:
    if not 0 < len(name) <= _LONGEST_NAME or "\0" in name:
        raise slot.fault(None, f"A name has from 1 to {_LONGEST_NAME} characters, and no NUL.")


def _variants(slot: Slot, tables: object) -> tuple[Variant, ...]:
    """Return the variants with their shares. If all state one, those are weights; otherwise the rest split the rest."""
    if not (isinstance(tables, dict) and all(isinstance(one, dict) for one in tables.values())):
        raise slot.fault("variants", "Each variant is a table of its own, as in [home.variants.a].")
    if not 0 < len(tables) <= _MOST_VARIANTS:
        raise slot.fault("variants", f"A slot has from 1 to {_MOST_VARIANTS} variants, or no such table.")
    variants = [_variant(slot, name, table) for name, table in tables.items()]
    stated = sum(one.share for one in variants)
    if unstated := [name for name, table in tables.items() if "share" not in table]:
        if stated >= 1:
            message = f"The shares leave nothing for {quoted(unstated[0])}. Give it one, or keep their sum under 1."
            raise slot.fault("variants", message)
        return tuple(
            one._replace(share=(1 - stated) / len(unstated)) if one.name in unstated else one for one in variants
        )
    if not stated:
        raise slot.fault("variants", "Every share is 0. Give one variant more.")
    return tuple(one._replace(share=one.share / stated) for one in variants)


def _variant(slot: Slot, name: str, table: dict[str, Any]) -> Variant:
    options = {key: value for key, value in table.items() if key not in _OF_A_VARIANT}
    variant = Variant(name, options, table.get("share", 0), table.get("model"), table.get("external", False))
    slot = slot._replace(variant=variant)
    _require_sound_name(slot, name)
    if type(variant.share) not in (int, float) or not 0 <= variant.share < 1e18:
        raise slot.fault("share", "It must be a number from 0 up, such as 0.1.")
    if variant.model is not None and not (
        isinstance(variant.model, str) and variant.model and "\0" not in variant.model
    ):
        raise slot.fault("model", 'It must be the path of a model file, such as "other.kith".')
    if not isinstance(variant.is_external, bool):
        raise slot.fault("external", "It must be true or false.")
    if variant.is_external and (options or variant.model):
        raise slot.fault("external", "The site's own system makes this list, so it takes no model and no options.")
    return variant


def no_such_slot(name: str, known: Collection[str]) -> str:
    return f"There is no slot {quoted(name)}. The slots are {listed(known, 30)}."


def combined(of_slot: Mapping[str, Any], asked: Mapping[str, Any]) -> dict[str, Any]:
    """Return a slot's options with a request's. The rules of both hold, and otherwise the request's value does."""
    options = {**of_slot, **asked}
    for name in of_slot.keys() & asked.keys():
        first = of_slot[name]
        second = asked[name]
        if name in ("where", "max_per", "boost"):
            options[name] = [*_rules(first), *_rules(second)]
        elif name in ("allow", "deny") and not (isinstance(first, list) and isinstance(second, list)):
            raise InputError(f"The slot has its own {name}, and only two lists of items can be joined. Leave out one.")
        elif name == "deny":
            options[name] = [*first, *second]
        elif name == "allow":
            allowed = set(map(str, first))
            options[name] = [item for item in second if str(item) in allowed]
    return options


def _rules(given: Any) -> Any:
    """Return a list of rules, for that or for one rule, which begins with its column."""
    return [given] if given and isinstance(given[0], str) else given
