"""Making a model from --model, --set and --seed."""

import json
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any, TypeAlias

from typer import Option

from kithrec._util.messages import quoted
from kithrec.errors import InputError

if TYPE_CHECKING:
    from kithrec.models.base import Model

Settings: TypeAlias = Annotated[
    list[str] | None,
    Option("--set", metavar="NAME=VALUE", help="A parameter of the model, or of Blend's base. May be repeated."),
]


def new_model(name: str, settings: list[str] | None, seed: int, has_friends: bool = False) -> "Model":
    from kithrec.models.internals import algorithm_of
    from kithrec.models.registry import model_named

    model = model_named(name)()
    defaults = {"random_state": seed} if "random_state" in model.get_params() else {}
    given = assignments("--set", settings or [])
    if "base" in (own := model.get_params()) and (of_base := [name for name in given if name not in own]):
        base = given.get("base") or ("SocialWMF" if has_friends else "WMF")
        given = {name: given[name] for name in given if name in own} | {
            "base": base,
            **{f"base__{name.removeprefix('base__')}": given[name] for name in of_base},
        }
    model.set_params(**defaults | given)
    algorithm_of(model).checked(model.get_params())
    return model


def assignments(flag: str, texts: list[str]) -> dict[str, Any]:
    """Parse ["a=1", "b=log"] into {"a": 1, "b": "log"}."""
    parsed = {}
    for text in texts:
        name, equals, value = (part.strip() for part in text.rpartition("="))
        if not equals:
            raise InputError(f"{flag} takes NAME=VALUE, not {quoted(text)}.")
        parsed[name] = _typed(value)
    return parsed


def _typed(text: str) -> object:
    parsers: tuple[Callable[[str], object], ...] = (
        int,
        float,
        lambda word: json.loads(word.lower().replace("none", "null")),
    )
    for parse in parsers:
        try:
            return parse(text)
        except ValueError:
            continue
    return text
