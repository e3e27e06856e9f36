"""kithrec info"""

import platform
from importlib.metadata import version
from typing import Annotated

from typer import Argument, Option

from .. import __version__
from .._errors import InputError
from .._messages import printable
from ._naming import Naming
from ._reading import with_flag_groups


@with_flag_groups
def info(
    model_file: Annotated[str | None, Argument(metavar="[MODEL]", help="A model file to describe.")] = None,
    topics: Annotated[bool, Option("--topics", help="List the top words or items of its rotated factors.")] = False,
    *,
    naming: Naming,
) -> None:
    """Describe this build of kithrec, or a model file."""
    if topics and model_file is None:
        raise InputError("--topics needs a model file. Name one.")
    if naming != Naming() and not topics:
        raise InputError("Only --topics lists items. Add it, or leave out --names.")
    facts = _build() if model_file is None else _topics(model_file, naming) if topics else _model(model_file)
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
    given, summary = model.get_params(), model._state.as_data()._summary()
    return {
        "model": model._name,
        "fit ID": model.fit_id_,
        "trained on": summary if model._state.history is not None else summary.replace("0 pairs", "histories left out"),
        **{name: f"{value}{' (chosen by kithrec)' * (given[name] is None)}" for name, value in model.params_.items()},
    }


def _topics(path: str, naming: Naming) -> dict[str, object]:
    from ..models._registry import load

    model = load(path)
    table, names = model.top_words(rotate=True), naming.read(model.item_ids_)
    table, gap = (table, " ") if names is None else (names._shown_in(table), ", ")
    return {str(factor): gap.join(map(str, words)) for factor, words in table.groupby("factor")["word"]}
