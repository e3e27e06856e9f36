"""The public names, parameters, flags and examples of the installed kithrec, as plain data."""

import dataclasses
import importlib
import inspect
import shutil
import tempfile

import typer

from tests.manual.examples import EXAMPLE, PAGES, ROOT
from tests.releases.answers import serving

MODULES = [
    "kithrec",
    "kithrec.datasets",
    "kithrec.distributed",
    "kithrec.server",
    "kithrec.social",
    "kithrec.split",
    "kithrec.compat.implicit",
    "kithrec.compat.sklearn",
]


def parameters(function):
    return [
        {"name": own.name, "kind": own.kind.name} | ({} if own.default is own.empty else {"default": repr(own.default)})
        for own in inspect.signature(function).parameters.values()
    ]


def _members(kind):
    """Those that kithrec defines, as opposed to scikit-learn or Python."""
    own_classes = [base for base in kind.__mro__ if base.__module__.startswith("kithrec")]
    names = {name for base in own_classes for name in vars(base)}
    names |= {field.name for field in dataclasses.fields(kind)} if dataclasses.is_dataclass(kind) else set()
    return {name: getattr(kind, name, None) for name in sorted(names) if not name.startswith("_")}


def python_names():
    """The parameters of each function, method and constructor; None for any other name."""
    found = {}
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            value = getattr(module, name)
            path = f"{module.__name__}.{name}"
            found[path] = parameters(value) if inspect.isfunction(value) else None
            if inspect.isclass(value):
                members = _members(value)
                if inspect.isfunction(value.__init__) and not dataclasses.is_dataclass(value):
                    members["__init__"] = value.__init__
                for member, own in members.items():
                    found[f"{path}.{member}"] = parameters(own) if inspect.isroutine(own) else None
    return found


def _flag(parameter):
    return {
        "required": parameter.required,
        "default": repr(parameter.default),
        "switch": bool(getattr(parameter, "is_flag", False)),
        "repeats": parameter.multiple or parameter.nargs == -1,
    }


def command_flags():
    """Each command's flags by their spellings, and its arguments by their positions."""
    from kithrec.cli.app import app

    root = typer.main.get_command(app)
    found = {}
    for name, command in {"": root, **root.commands}.items():
        arguments = [param for param in command.params if param.param_type_name == "argument"]
        options = [param for param in command.params if param.param_type_name == "option"]
        found[name] = {f"argument {place}": _flag(argument) for place, argument in enumerate(arguments)}
        found[name] |= {
            spelling: _flag(option) for option in options for spelling in (*option.opts, *option.secondary_opts)
        }
    return found


def routes(model_file):
    """The server's routes, with the fields of each one's query, and the fields of each body by its schema's name."""
    with (  # A server writes beside its model, so it gets a copy.
        tempfile.TemporaryDirectory() as scratch,
        serving(shutil.copy(model_file, scratch), f"{scratch}/events.sqlite") as client,
    ):
        schema = client.get("/openapi.json").json()
    found = {
        f"{method.upper()} {path}": {own["name"]: own.get("required", False) for own in route.get("parameters", [])}
        for path, methods in schema["paths"].items()
        for method, route in methods.items()
    }
    return found | {
        name: {field: field in body.get("required", []) for field in body.get("properties", {})}
        for name, body in schema["components"]["schemas"].items()
    }


def manual_examples():
    """The blocks of code on each page that has any."""
    blocks = {page: [example["block"] for example in EXAMPLE.finditer(page.read_text("utf-8"))] for page in PAGES}
    return {page.relative_to(ROOT).as_posix(): own for page, own in blocks.items() if own}
