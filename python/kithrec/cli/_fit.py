"""kithrec fit"""

from time import perf_counter
from typing import TYPE_CHECKING, Annotated, Any, TypeAlias

from typer import Option

from .._errors import InputError
from .._extras import require_extra
from .._messages import counted, note, warn
from .._outputs import require_distinct_outputs, require_model_output
from .._paths import as_path, shown
from ..models import MODEL_HOMES
from ._cluster import Cluster
from ._holdout import quality_beside_popularity
from ._lists import Length, Raw
from ._reading import Files, Reading, assignments, text_option, with_flag_groups

if TYPE_CHECKING:
    from ..data._interactions import Interactions
    from ..models._base import Model

Settings: TypeAlias = Annotated[
    list[str] | None, Option("--set", metavar="NAME=VALUE", help="A parameter of the model. May be repeated.")
]
LeastItems: TypeAlias = Annotated[int, Option(metavar="N", help="Leave out users with fewer items.")]
LeastUsers: TypeAlias = Annotated[int, Option(metavar="N", help="Leave out items with fewer users.")]

_MODEL_HELP = (
    f"{', '.join(MODEL_HOMES)}; in any case, with or without hyphens. [default: WMF; with --friends, SocialWMF]"
)


@with_flag_groups
def fit(
    files: Files,
    output: Annotated[str, Option("--output", "-o", metavar="MODEL", help="Where to save the model.")],
    *,
    model: Annotated[str | None, Option(metavar="NAME", help=_MODEL_HELP)] = None,
    settings: Settings = None,
    holdout: Annotated[
        float | None, Option(metavar="SHARE", help="First measure quality on this share of each user's items.")
    ] = None,
    tune: Annotated[bool, Option("--tune", help="Search for the best values of the parameters not --set.")] = False,
    tune_trials: Annotated[
        int | None, text_option("N", "The most trials. [default: 30, unless --tune-seconds]")
    ] = None,
    tune_seconds: Annotated[float | None, text_option("N", "The most time for the search.")] = None,
    tune_metric: Annotated[str | None, text_option("NAME@K", "What to maximise. [default: ndcg@20]")] = None,
    tune_log: Annotated[str | None, text_option("FILE", "Keeps the trials, so that the search can resume.")] = None,
    histories: Annotated[bool, Option(help="Whether the file keeps histories and friends.")] = True,
    checkpoint: Annotated[
        str | None, text_option("FILE", "Keeps the fit's state until it ends, so that it can resume after a kill.")
    ] = None,
    recommendations: Annotated[
        str | None, text_option("FILE", "Also write every user's list, to a .csv, .tsv or .parquet file.")
    ] = None,
    n: Length = 10,
    raw: Raw = False,
    min_user_items: LeastItems = 0,
    min_item_users: LeastUsers = 0,
    seed: Annotated[int, Option(metavar="N", help="Seeds the model, the holdout and the search.")] = 0,
    cluster: Cluster,
    reading: Reading,
) -> None:
    """Train a model on a log of who used what, and save it."""
    from .._limits import share
    from .._tables import check_destination, require_table_of
    from ..models._checkpoint import require_checkpoint_output

    learner = unfitted(model or ("wmf" if reading.friends is None else "social-wmf"), settings, seed)
    if learner._uses_friends and reading.friends is None:
        raise InputError(f"{learner._name} needs a friendship graph. Give one with --friends.")
    if holdout is not None:
        share("--holdout", holdout)
    given: dict[str, Any] = {"trials": tune_trials, "seconds": tune_seconds, "metric": tune_metric, "log": tune_log}
    search = {name: value for name, value in given.items() if value is not None}
    if tune or search:
        require_extra("optuna", "tune", "Tuning")
    require_distinct_outputs([output, tune_log, checkpoint, recommendations], inputs=[*files, reading.friends])
    require_model_output(output)
    check_destination(recommendations)
    require_table_of(recommendations, "a list of recommendations", "rank")
    if checkpoint is not None:
        require_checkpoint_output(checkpoint)
        if (tune or search) and holdout is None:
            warn("A search is not kept by --checkpoint, which was left alone. Keep its trials with --tune-log.")
            checkpoint = None

    if cluster:
        cluster.refuse({"--friends": reading.friends, "--holdout": holdout, "--tune": tune or search})
        cluster.refuse({"--min-user-items": min_user_items, "--min-item-users": min_item_users})
        cluster.refuse({"--recommendations": recommendations})
        _fit_on_cluster(learner, files, reading, cluster, histories, checkpoint)
    else:
        data = read_filtered(files, reading, min_user_items, min_item_users)
        if reading.friends is not None and not learner._uses_friends:
            warn(f"{learner._name} does not use friends. Users with no items get popular ones.")
        learner = _fit_here(learner, data, holdout, search if tune or search else None, seed, checkpoint)
    learner.save(output, histories=histories)
    note(f"Saved {shown(output)}.")
    if checkpoint is not None:
        as_path(checkpoint).unlink(missing_ok=True)
    if recommendations is not None:
        learner.write_recommendations(recommendations, n=n, raw=raw)
        note(f"Wrote lists of {n:,} for {counted(len(learner.user_ids_), 'user')} to {shown(recommendations)}.")


def _fit_here(
    learner: "Model",
    data: "Interactions",
    holdout: float | None,
    search: dict[str, Any] | None,
    seed: int,
    checkpoint: str | None,
) -> "Model":
    from ..data._splits import per_user
    from ._output import write

    train, test = (data, None) if holdout is None else per_user(data, test_size=holdout, random_state=seed)
    if search is not None:
        from ..selection._tuning import tune

        learner = tune(learner, train, random_state=seed, **search).model
        if test is None:
            note(f"Fitted {_described(learner)}.")
            return learner
    if test is not None:
        write([quality_beside_popularity(learner.fit(train) if search is None else learner, test)])
    return fit_and_report(learner, data, checkpoint)


def _fit_on_cluster(
    learner: "Model", files: list[str], reading: Reading, cluster: Cluster, histories: bool, checkpoint: str | None
) -> None:
    from ..data._listing import expanded
    from ..distributed import _fitting

    _fitting.require_supported(learner)
    expanded(files)  # Finds a missing file before a cluster starts.
    options = {name: value for name, value in reading.options().items() if value != getattr(Reading, name)}
    with cluster.client() as client:
        started = perf_counter()
        _fitting.fit(learner, files, client, histories=histories, checkpoint=checkpoint, **options)
        note(f"Read and fitted {_described(learner)} in {perf_counter() - started:.1f} s.")


def read_filtered(files: list[str], reading: Reading, min_user_items: int, min_item_users: int) -> "Interactions":
    data = reading.read(files)
    note(f"Read {data._summary()}.")
    if min_user_items or min_item_users:
        data = data.filter(min_user_items=min_user_items, min_item_users=min_item_users)
        note(f"Kept {data._summary()}.")
    return data


def unfitted(name: str, settings: list[str] | None, seed: int) -> "Model":
    from ..models._registry import model_named

    learner = model_named(name)()
    defaults = {"random_state": seed} if "random_state" in learner.get_params() else {}
    learner.set_params(**defaults | assignments("--set", settings or []))
    learner._checked(learner.get_params())
    return learner


def fit_and_report(learner: "Model", data: "Interactions", checkpoint: str | None = None) -> "Model":
    started = perf_counter()
    learner.fit(data, checkpoint=checkpoint)
    note(f"Fitted {_described(learner)} in {perf_counter() - started:.1f} s.")
    return learner


def _described(learner: "Model") -> str:
    return f"{learner._name}({', '.join(f'{name}={value}' for name, value in learner.params_.items())})"
