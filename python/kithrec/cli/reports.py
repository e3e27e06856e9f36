"""What several commands say about a fit and its quality."""

from time import perf_counter
from typing import Any

import pandas as pd

from kithrec._util.messages import note
from kithrec.cli.output import aligned, write
from kithrec.data.interactions import Interactions
from kithrec.evaluation.evaluator import counts_in_words, evaluate
from kithrec.models.base import Model
from kithrec.models.baselines import Popularity
from kithrec.models.internals import state_of
from kithrec.report.findings import Breakdown


def described(model: Model) -> str:
    state = state_of(model)
    return f"{state.model_name}({', '.join(f'{name}={value}' for name, value in state.params.items())})"


def fit_and_report(model: Model, data: Interactions, checkpoint: str | None = None) -> Model:
    started = perf_counter()
    model.fit(data, checkpoint=checkpoint)
    note(f"Fitted {described(model)} in {perf_counter() - started:.1f} s.")
    return model


def with_popularity(model: Model) -> dict[str, Any]:
    """Return, by name, the model and the baseline of popularity on its training data."""
    state = state_of(model)
    state.require_histories("measuring it beside popularity")
    return {state.model_name: model, "Popularity": Popularity().fit(state.as_dataset())}


def show_breakdown(breakdown: Breakdown | None) -> None:
    """Print the breakdown among the notes, so that standard output holds one table."""
    if breakdown is not None:
        for line in ("", *aligned(breakdown.table).splitlines(), "", *breakdown.in_words(), ""):
            note(line)


def quality_table(systems: dict[str, Any], test: Interactions, **options: Any) -> pd.DataFrame:
    """Return a row of metrics for each model or table of lists, and note the counts of the first."""
    results = {label: evaluate(system, test, **options) for label, system in systems.items()}
    note(f"Tested on {test.nnz:,} pairs: {counts_in_words(next(iter(results.values())))}.")
    return pd.DataFrame([{"model": label, **result} for label, result in results.items()])


def write_mean(tables: list[pd.DataFrame]) -> None:
    """Print each model's mean over several tables of quality."""
    write([pd.concat(tables).groupby("model", sort=False, as_index=False).mean()])
