"""What `kithrec fit` does on a cluster."""

from contextlib import ExitStack
from dataclasses import replace
from time import perf_counter
from typing import Any

from kithrec._util.messages import note
from kithrec.cli.fitting import HoldoutPlan, ModelPlan
from kithrec.cli.flags.reading import LogFlags, warn_of_returns
from kithrec.cli.guessed_columns import FIRST_ROWS, ROLES, Guess, guess_columns, read_with_guesses
from kithrec.cli.reports import described, quality_table, write_mean
from kithrec.data.readers.dialect import Dialect
from kithrec.data.readers.listing import expanded
from kithrec.distributed.cluster import connected
from kithrec.distributed.dataset import ClusterDataset
from kithrec.distributed.fitting import Job, unfitted
from kithrec.distributed.parts import parts_of
from kithrec.distributed.shard_store import shard_store
from kithrec.distributed.training import ClusterFit
from kithrec.models.base import Model
from kithrec.models.internals import FitOptions, state_of, threads_of
from kithrec.training.ranker import StateRanker
from kithrec.training.weights import ItemScores


def fit_on_cluster(
    job: Job,
    choice: ModelPlan,
    files: list[str],
    reading: LogFlags,
    client: Any,
    output: str,
    plan: HoldoutPlan,
    force: bool,
) -> None:
    """Do the job, with the model that suits the columns that are read."""
    started = perf_counter()
    options = reading.options()
    guesses = _guesses(files, options) if reading["guess_columns"] else {}
    with connected(client) as cluster:

        def read(chosen: dict[str, Any]) -> ClusterDataset:
            nonlocal job
            job = job._replace(model=choice.model(any(role in chosen for role in ROLES)))
            return job.read(cluster, files, chosen)

        datasets = [read_with_guesses(guesses, options, read)]
        warn_of_returns(datasets[0].outline)
        if plan.shares:
            _report(job.model, datasets[0], output, plan)
        job.run(datasets.pop(), output, force)  # With no other reference, the workers can drop its events.
    note(f"Read and fitted {described(job.model)} in {perf_counter() - started:.1f} s.")


def _guesses(files: list[str], options: dict[str, Any]) -> dict[str, Guess]:
    """Guess from the first file. Of a large Parquet file, this machine fetches only the first row groups."""
    places = expanded(files)
    parts = (parts_of([file.place], Dialect(format=options.get("format")), 1, FIRST_ROWS)[0] for file in places)
    with ExitStack() as held:
        local = (
            file._replace(place=held.enter_context(part.as_file())) for file, part in zip(places, parts, strict=True)
        )
        return guess_columns(local, options, len(places) == 1)


def _report(model: Model, dataset: ClusterDataset, output: str, plan: HoldoutPlan) -> None:
    """Print the mean quality over the windows, each of which is cut from what the one before left."""
    tables = []
    for place, share in enumerate(plan.shares):
        dataset, held, words = dataset.hold_out(plan.by, share, plan.seed ^ place)
        note(f"Holding out {words}.")
        with shard_store(dataset.cluster, None, output) as store:
            ClusterFit(trial := unfitted(model), dataset, store, held).run(FitOptions(None, None, None), None)
        state = state_of(trial)
        popular = replace(state, weights=ItemScores(params={}, item_bias=state.popularity))
        systems = {state.model_name: trial, "Popularity": StateRanker(popular, threads_of(trial))}
        tables.append(quality_table(systems, held, with_discovery=True, exclude_seen=plan.exclude_seen))
    write_mean(tables)
