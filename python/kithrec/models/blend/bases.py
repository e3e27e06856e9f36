"""Blend's parameter `base`, in its plain form: {"model": name} and the parameters of that model that are set."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any

from kithrec._util.messages import quoted
from kithrec.errors import InputError, InputTypeError
from kithrec.models.base import Model
from kithrec.models.internals import algorithm_of
from kithrec.training.algorithm import Iterative
from kithrec.training.weights import Params

SHARED = "factors", "epochs", "random_state"  # Blend has these itself, and hands them on.


def _unfitted(name: str) -> Model:
    # The registry imports every model, Blend among them.
    model: Model = import_module("kithrec.models.registry").model_named(name)()
    return model


def plain_base(name: str, given: object) -> Params:
    """A limit: from a model, a model's name or the plain form."""
    if isinstance(given, str):
        given = {"model": given}
    elif isinstance(given, Model):
        given = {"model": algorithm_of(given).name} | given.get_params()
    if not (isinstance(given, Mapping) and isinstance(given.get("model"), str)):
        raise InputTypeError(f"{name} must be a factor model such as WMF(), or its name, not {quoted(given)}.")
    settings = {key: value for key, value in given.items() if key not in ("model", "threads") and value is not None}
    try:
        model = _unfitted(given["model"])
    except InputError:
        raise InputError(f"{name} must be a factor model, such as WMF. There is no {quoted(given['model'])}.") from None
    algorithm = algorithm_of(model.set_params(**settings))
    if not isinstance(algorithm, Iterative) or algorithm.weights_type.has_sparse_term:
        raise InputError(f"{name} must be a factor model, such as WMF or SocialRBMDeep, and not {algorithm.name}.")
    return {"model": algorithm.name} | algorithm.checked(settings)


def base_algorithm(base: Params) -> Iterative[Any]:
    algorithm = algorithm_of(_unfitted(base["model"]))
    assert isinstance(algorithm, Iterative)
    return algorithm


def base_params(params: Params) -> Params:
    """Every parameter of the base model, from those of a Blend."""
    known = params["base"] | {name: params[name] for name in (*SHARED, "threads")}
    return {name: known.get(name) for name in _unfitted(known["model"]).get_params()}


def fitted_base_params(params: Params) -> Params:
    """As `base_params`, of a fit that may be from an earlier release."""
    fitted = base_params(params | {"base": base_algorithm(params["base"]).added_params | params["base"]})
    if None in fitted.values():
        raise InputError("its base model lacks a parameter")
    return fitted


def with_base_params(params: Params, chosen: Params) -> Params:
    """The reverse of `base_params`."""
    own = {name: value for name, value in chosen.items() if name not in (*SHARED, "threads")}
    return params | {name: chosen[name] for name in SHARED} | {"base": {"model": params["base"]["model"]} | own}
