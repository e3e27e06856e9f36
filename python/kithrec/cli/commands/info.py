"""kithrec info"""

import platform
from importlib.metadata import version
from typing import Annotated

from typer import Argument, Option

from kithrec._util.messages import printable
from kithrec._util.version import __version__
from kithrec.cli.flags.groups import with_flag_groups
from kithrec.cli.flags.names import NameFlags
from kithrec.errors import InputError


@with_flag_groups
def info(
    model_file: Annotated[str | None, Argument(metavar="[MODEL]", help="A model file to describe.")] = None,
    topics: Annotated[bool, Option("--topics", help="List the top words or items of its rotated factors.")] = False,
    *,
    naming: NameFlags,
) -> None:
    """Describe this build of kithrec, or a model file."""
    if topics and model_file is None:
        raise InputError("--topics needs a model file. Name one.")
    if naming.given() and not topics:
        raise InputError("Only --topics lists items. Add it, or leave out --names.")
    facts = _build() if model_file is None else _topics(model_file, naming) if topics else _model(model_file)
    width = max(map(len, facts))
    for name, value in facts.items():
        print(printable(f"{name:<{width}}  {value}"))


def _build() -> dict[str, object]:
    from kithrec._native import AVAILABLE, INSTRUCTION_SET, kernels
    from kithrec._util.resources import thread_count

    build = kernels.build_info()
    return {
        "kithrec": __version__,
        "instruction set": f"{INSTRUCTION_SET} (this CPU can run: {', '.join(AVAILABLE)})",
        "threads": f"{thread_count()} ({'OpenMP' if build['openmp'] else 'built without OpenMP'})",
        "compiler": build["compiler"],
        "eigen": build["eigen"],
        "python": f"{platform.python_version()} on {platform.system()} {platform.machine()}",
        **{package: version(package) for package in ("numpy", "scipy", "pandas", "duckdb")},
    }


def _model(path: str) -> dict[str, object]:
    from kithrec.models.internals import state_of
    from kithrec.models.registry import load

    model = load(path)
    state = state_of(model)
    given = model.get_params()
    summary = state.as_dataset().summary()
    return {
        "model": state.model_name,
        "fit ID": state.fit_id,
        "trained on": summary if state.histories is not None else summary.replace("0 pairs", "histories left out"),
        **({} if state.kinds is None else {"kinds": state.kinds.describe()}),
        **{
            f"{noun} features": ", ".join(f"{name} ({kind})" for name, kind in features.kinds().items())
            for noun, features in (("item", state.item_features), ("user", state.user_features))
            if features is not None
        },
        **{name: f"{value}{' (chosen by kithrec)' * (given[name] is None)}" for name, value in state.params.items()},
    }


def _topics(path: str, naming: NameFlags) -> dict[str, object]:
    from kithrec.data.catalog.names import with_names
    from kithrec.models.internals import state_of
    from kithrec.models.registry import load

    model = load(path)
    table = model.top_words(rotate=True)
    names = naming.display(state_of(model)).names
    gap = " " if names is None else ", "
    return {
        str(factor): gap.join(map(str, words)) for factor, words in with_names(names, table).groupby("factor")["word"]
    }
