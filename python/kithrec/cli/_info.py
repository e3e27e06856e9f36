"""kithrec info"""

import platform
from importlib.metadata import version
from typing import Annotated

from typer import Argument, Option

from .. import __version__
from .._errors import InputError
from .._messages import printable


def info(
    model_file: Annotated[str | None, Argument(metavar="[MODEL]", help="A model file to describe.")] = None,
    topics: Annotated[bool, Option("--topics", help="List the top words or items of its rotated factors.")] = False,
) -> None:
    """Describe this build of kithrec, or a model file."""
    if topics and model_file is None:
        raise InputError("--topics needs a model file. Name one.")
    facts = _build() if model_file is None else (_topics if topics else _model)(model_file)
    width = max(map(len, facts))
    for name, value in facts.items():
        print(printable(f"{name:<{width}}  {value}"))


def _build() -> dict[str, object]:
    from .._native import AVAILABLE, INSTRUCTION_SET, kernels
    from .._resources import thread_count

    build = kernels.build_info()
    return {
        "kithrec": __version__,
        "instruction set": f"{INSTRUCTION_SET} (this CPU can run: {', '.join(AVAILABLE)})",
        "threads": thread_count() if build["openmp"] else "1 (built without OpenMP)",
        "compiler": build["compiler"],
        "eigen": build["eigen"],
        "python": f"{platform.python_version()} on {platform.system()} {platform.machine()}",
        **{package: version(package) for package in ("numpy", "scipy", "pandas", "duckdb")},
    }


def _model(path: str) -> dict[str, object]:
    from ..models._registry import load

    model = load(path)
    given = model.get_params()
    return {
        "model": model._name,
        "fit ID": model.fit_id_,
        "trained on": model._state.training_data()._summary(),
        **{name: f"{value}{' (chosen by kithrec)' * (given[name] is None)}" for name, value in model.params_.items()},
    }


def _topics(path: str) -> dict[str, object]:
    from ..models._registry import load

    table = load(path).top_words(rotate=True)
    return {str(factor): " ".join(map(str, words)) for factor, words in table.groupby("factor")["word"]}
