"""kithrec fit"""

from typing import Annotated, Any

from typer import Context, Option
from typer.core import TyperCommand

from kithrec._util.extras import require_extra
from kithrec._util.messages import counted, note, warn
from kithrec._util.outputs import require_distinct_outputs, require_model_output
from kithrec._util.paths import shown
from kithrec.cli.flags.cluster import ClusterFlags
from kithrec.cli.flags.groups import (
    ExcludeSeen,
    Files,
    Force,
    Length,
    Raw,
    SplitBy,
    given_flags,
    text_option,
    with_flag_groups,
)
from kithrec.cli.flags.reading import LogFlags, MinItemUsers, MinUserItems, filtered
from kithrec.cli.flags.settings import Settings
from kithrec.errors import InputError
from kithrec.models import MODEL_MODULES

_MODEL_HELP = (
    f"{', '.join(MODEL_MODULES)}; in any case, with or without hyphens. "
    "[default: Blend for a log with times, kinds, baskets or features; else WMF, or with --friends SocialWMF]"
)
_MAIN_FLAGS = "output", "user", "item", "time", "kind", "target", "undo", "basket", "item_features", "holdout"


class FitCommand(TyperCommand):
    """A command whose help opens with the flags that a shop needs."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        records = {parameter.name: parameter.get_help_record(ctx) for parameter in self.get_params(ctx)}
        arguments = [records.pop("files")]
        main = [records.pop(name) for name in _MAIN_FLAGS]
        for title, rows in ("Arguments", arguments), ("Main options", main), ("More options", records.values()):
            with formatter.section(title):
                formatter.write_dl(list(rows))


def _waive_files(context: Context, store: str | None) -> str | None:
    for parameter in context.command.params:
        if parameter.name == "files":
            parameter.required = store is None
    return store


@with_flag_groups
def fit(
    files: Files,
    *,
    output: Annotated[str, Option("--output", "-o", metavar="MODEL", help="Where to save the model.")],
    events: Annotated[
        str | None,
        Option(
            metavar="URL",
            help="Also take a server's stored events: a SQLite file or postgresql://... FILE may then be left out.",
            show_default=False,
            is_eager=True,
            callback=_waive_files,
        ),
    ] = None,
    model: Annotated[str | None, Option(metavar="NAME", help=_MODEL_HELP)] = None,
    settings: Settings = None,
    holdout: Annotated[
        float | None, Option(metavar="SHARE", help="First measure quality on this share of the data.")
    ] = None,
    by: SplitBy = None,
    windows: Annotated[
        int, Option(metavar="N", help="With --holdout: measure on so many such parts in turn, and report the mean.")
    ] = 1,
    exclude_seen: ExcludeSeen = True,
    tune: Annotated[bool, Option("--tune", help="Search for the best values of the parameters not --set.")] = False,
    tune_trials: Annotated[
        int | None, text_option("N", "The most trials. [default: 30, unless --tune-seconds]")
    ] = None,
    tune_seconds: Annotated[float | None, text_option("N", "The most time for the search.")] = None,
    tune_metric: Annotated[str | None, text_option("NAME@K", "What to maximise. [default: ndcg@20]")] = None,
    tune_log: Annotated[str | None, text_option("FILE", "Keeps the trials, so that the search can resume.")] = None,
    histories: Annotated[bool, Option(help="Whether the file keeps histories and friends.")] = True,
    force: Force = False,
    checkpoint: Annotated[
        str | None, text_option("FILE", "Keeps the fit's state until it ends, so that it can resume after a kill.")
    ] = None,
    recommendations: Annotated[
        str | None, text_option("FILE", "Also write every user's list, to a .csv, .tsv or .parquet file.")
    ] = None,
    n: Length = 10,
    raw: Raw = False,
    min_user_items: MinUserItems = 0,
    min_item_users: MinItemUsers = 0,
    seed: Annotated[int, Option(metavar="N", help="Seeds the model, the holdout and the search.")] = 0,
    cluster: ClusterFlags,
    reading: LogFlags,
) -> None:
    """Train a model on a log of who used what, and save it.

    Plainly named columns need no flag, so a shop can start with: kithrec fit events.csv --holdout 0.1 -o model.kith
    """
    from kithrec._util.limits import Integer, share
    from kithrec._util.table_files import check_destination, require_table_of
    from kithrec.cli.fitting import HoldoutPlan, ModelPlan, fit_here
    from kithrec.cli.stored_events import Backlog
    from kithrec.cli.stored_items import absorb_items
    from kithrec.cli.user_changes import changed_backlog
    from kithrec.data.interactions import as_dataset, as_interactions
    from kithrec.evaluation.holdout import MOST_WINDOWS, checked_by, window_shares
    from kithrec.models.erasure import record_applied, save_without_erased
    from kithrec.models.internals import FitOptions, algorithm_of, record_absorbed
    from kithrec.storage.erasures import Places
    from kithrec.training.checkpoint import remove_checkpoint, require_checkpoint_output

    files = files or []
    if not files and reading.options():
        raise InputError("Name a FILE of events. Only --events, with no flag about reading, needs none.")
    choice = ModelPlan(model, settings, seed, reading["friends"] is not None, reading.has_features, histories, tune_log)
    learner = choice.model(has_event_details=True)  # Finds a wrong setting before the log is read.
    if algorithm_of(learner).needs_friends(learner.get_params()) and reading["friends"] is None:
        raise InputError(f"{algorithm_of(learner).name} needs a friendship graph. Give one with --friends.")
    shares = []
    if holdout is not None:
        shares = window_shares(share("--holdout", holdout), Integer(1, MOST_WINDOWS)("--windows", windows))
    elif windows != 1:
        raise InputError("--windows means nothing without --holdout. Add that, or leave it out.")
    search = given_flags(trials=tune_trials, seconds=tune_seconds, metric=tune_metric, log=tune_log)
    tune = tune or bool(search)
    if checked_by("--by", by) and not (shares or tune):
        raise InputError("--by means nothing without --holdout or --tune. Add one, or leave it out.")
    if tune:
        require_extra("optuna", "tune", "Tuning")
    require_distinct_outputs([output, tune_log, checkpoint, recommendations], inputs=[*files, *reading.other_files()])
    require_model_output(output)
    check_destination(recommendations)
    require_table_of(recommendations, "a list of recommendations", "rank")
    if checkpoint is not None:
        require_checkpoint_output(checkpoint)
        if tune and holdout is None:
            warn("A search is not kept by --checkpoint, which was left alone. Keep its trials with --tune-log.")
            checkpoint = None

    plan = HoldoutPlan(shares, by, exclude_seen, seed)
    if cluster.given():
        cluster.refuse({"--friends": reading["friends"], "--tune": tune})
        cluster.refuse({"--query": reading["query"], "--user-feature-query": reading["user_feature_query"]})
        cluster.refuse({"--min-user-items": min_user_items, "--min-item-users": min_item_users})
        cluster.refuse(
            {"--recommendations": recommendations, "--events": events, "--user-features": reading["user_features"]}
        )
        from kithrec.cli.on_cluster import fit_on_cluster
        from kithrec.data.readers.listing import expanded
        from kithrec.distributed.fitting import Job

        job = Job.checked(learner, histories, FitOptions(None, None, checkpoint))
        expanded(files)  # Finds a missing file before a cluster starts.
        with cluster.client() as client:
            fit_on_cluster(job, choice, files, reading, client, output, plan, force)
    else:
        places = Places([output], [events])
        changes = places.user_changes()  # Before the events, so that none that it bars is missed.
        backlog = None if events is None else changed_backlog(Backlog.read(events), changes)
        data = reading.read(files, accounts=changes.merged) if files else None
        data = None if data is None else as_interactions(changes.applied_to(as_dataset(data)))
        data = as_interactions(backlog.for_fit(None if data is None else as_dataset(data))) if backlog else data
        assert data is not None
        data = filtered(data, min_user_items, min_item_users)
        dataset = as_dataset(data)
        learner = choice.model(dataset.times is not None or dataset.kinds is not None or dataset.has_baskets)
        if reading["friends"] is not None and not algorithm_of(learner).takes_friends(learner.get_params()):
            warn(f"{algorithm_of(learner).name} does not use friends. Users with no items get popular ones.")
        if reading.has_features and algorithm_of(learner).name != "Blend":
            note(f"{algorithm_of(learner).name} keeps the features for rules. Only Blend learns from them.")
        learner = fit_here(learner, data, plan, search if tune else None, checkpoint)
        if events is not None:
            absorb_items(learner, events)
        if backlog is not None:
            record_absorbed(learner, backlog.absorbed)
            places.remember()
        record_applied(learner, changes.erased)
        save_without_erased(learner, output, histories, force, [events])
    note(f"Saved {shown(output)}.")
    if model is None and histories and not cluster.given() and algorithm_of(learner).name != "Blend":
        note("For lists that also learn from neighbours, habits and trends, try --model blend.")
    if checkpoint is not None:
        remove_checkpoint(checkpoint)
    if recommendations is not None:
        learner.write_recommendations(recommendations, n=n, exclude_seen=exclude_seen, raw=raw)
        note(f"Wrote lists of {n:,} for {counted(len(learner.user_ids_), 'user')} to {shown(recommendations)}.")
