"""From a model's name, or its file, to its class."""

from dataclasses import replace
from importlib import import_module

from .._errors import InputError
from .._messages import listed, quoted
from .._paths import PathLike, shown
from . import MODEL_HOMES, _file
from ._base import Model
from ._turns import Origin

MODELS: dict[str, type[Model]] = {
    name: getattr(import_module(f".{home}", __package__), name) for name, home in MODEL_HOMES.items()
}


def model_named(name: str) -> type[Model]:
    """In any case, with or without hyphens."""
    by_plain_name = {known.lower(): model for known, model in MODELS.items()}
    if (model := by_plain_name.get(name.lower().replace("-", "").replace("_", ""))) is None:
        raise InputError(f"There is no model {quoted(name)}. Choose from {listed(by_plain_name)}.")
    return model


def load(path: PathLike) -> Model:
    """Reads a file that :meth:`Model.save` wrote. No code in a file is ever run, and damage is an error."""
    (name, given, fitted), seal = _file.read(path)
    if name not in MODELS:
        raise InputError(
            f"{shown(path)} holds a model that this kithrec does not have, {quoted(name)}. "
            "Upgrade with: pip install --upgrade kithrec"
        )
    model = MODELS[name]()
    if unknown := sorted(given.keys() - model.get_params().keys()):
        raise InputError(
            f"{shown(path)} is damaged, or comes from a newer kithrec: {name} has no parameter {quoted(unknown[0])}. "
            "Upgrade with: pip install --upgrade kithrec"
        )
    given, fitted = model._added | given, replace(fitted, params=model._added | fitted.params)
    try:
        model.set_params(**given)._checked(given)
        if set(fitted.params) != set(model.get_params()) or None in model._checked(fitted.params).values():
            raise InputError(f"its parameters are not those of {name}")
    except InputError as error:
        raise _file.damaged(path, str(error)) from None
    shapes = {part: array.shape for part, array in fitted.learned.extra.items()}
    expected = model._extra_shapes(fitted.params, len(fitted.users), len(fitted.items))
    if shapes != expected or (fitted.graph is not None) != (model._uses_friends and fitted.history is not None):
        raise _file.damaged(path, f"its arrays are not those of {name}")
    model._fitted, model._origin = fitted, Origin.of(path, seal)
    return model
