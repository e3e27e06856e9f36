"""kithrec fit"""

from time import perf_counter
from typing import TYPE_CHECKING, Annotated, TypeAlias

from typer import Option

from .._errors import InputError
from .._messages import note, warn
from .._paths import require_writable, shown
from ._holdout import quality_beside_popularity
from ._reading import Files, Reading, assignments, with_reading_flags

if TYPE_CHECKING:
    from ..data._interactions import Interactions
    from ..models._base import Model

Settings: TypeAlias = Annotated[
    list[str] | None, Option("--set", metavar="NAME=VALUE", help="A parameter of the model. May be repeated.")
]

_MODEL_HELP = (
    "wmf, social-wmf, expomf, rbm, social-rbm-wing, social-rbm-deep, nvdm, mf or popularity. "
    "[default: wmf; with --friends, social-wmf]"
)


@with_reading_flags
def fit(
    files: Files,
    output: Annotated[str, Option("--output", "-o", metavar="MODEL", help="Where to save the model.")],
    *,
    model: Annotated[str | None, Option(metavar="NAME", help=_MODEL_HELP)] = None,
    settings: Settings = None,
    holdout: Annotated[
        float | None, Option(metavar="SHARE", help="First measure quality on this share of each user's items.")
    ] = None,
    min_user_items: Annotated[int, Option(metavar="N", help="Leave out users with fewer items.")] = 0,
    min_item_users: Annotated[int, Option(metavar="N", help="Leave out items with fewer users.")] = 0,
    seed: Annotated[int, Option(metavar="N", help="Seeds the model and the holdout.")] = 0,
    reading: Reading,
) -> None:
    """Train a model on a log of who used what, and save it."""
    from .._limits import share
    from ..data._splits import per_user
    from ._output import write

    learner = unfitted(model or ("wmf" if reading.friends is None else "social-wmf"), settings, seed)
    if learner._uses_friends and reading.friends is None:
        raise InputError(f"{learner._name} needs a friendship graph. Give one with --friends.")
    if holdout is not None:
        share("--holdout", holdout)
    require_writable(output, inputs=[*files, reading.friends])

    data = reading.read(files)
    note(f"Read {data._summary()}.")
    if min_user_items or min_item_users:
        data = data.filter(min_user_items=min_user_items, min_item_users=min_item_users)
        note(f"Kept {data._summary()}.")
    if reading.friends is not None and not learner._uses_friends:
        warn(f"{learner._name} does not use friends. Users with no items get popular ones.")
    if holdout is not None:
        train, test = per_user(data, test_size=holdout, random_state=seed)
        write([quality_beside_popularity(learner.fit(train), test)])

    fit_and_report(learner, data).save(output)
    note(f"Saved {shown(output)}.")


def unfitted(name: str, settings: list[str] | None, seed: int) -> "Model":
    from ..models._registry import model_named

    learner = model_named(name)()
    defaults = {"random_state": seed} if "random_state" in learner.get_params() else {}
    learner.set_params(**defaults | assignments("--set", settings or []))
    learner._checked(learner.get_params())
    return learner


def fit_and_report(learner: "Model", data: "Interactions") -> "Model":
    started = perf_counter()
    learner.fit(data)
    used = ", ".join(f"{name}={value}" for name, value in learner.params_.items())
    note(f"Fitted {learner._name}({used}) in {perf_counter() - started:.1f} s.")
    return learner
