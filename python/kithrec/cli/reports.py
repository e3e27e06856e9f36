"""What several commands say about a fit and its quality."""

from dataclasses import replace
from time import perf_counter
from typing import Any

import pandas as pd

from kithrec._util.messages import note
from kithrec.cli.output import aligned, write
from kithrec.data.dataset import Dataset
from kithrec.data.events import Events
from kithrec.data.interactions import Interactions, as_dataset
from kithrec.evaluation.evaluator import Evaluation, counts_in_words, evaluate, held_pair_count
from kithrec.models.base import Model
from kithrec.models.baselines import Popularity
from kithrec.models.internals import state_of, threads_of
from kithrec.models.reminder import Reminder, has_browsing
from kithrec.report.findings import Breakdown, browsing_in_words
from kithrec.selection.cart_scorer import CartScorer
from kithrec.training.ranker import StateRanker


def described(model: Model) -> str:
    state = state_of(model)
    return f"{state.model_name}({', '.join(f'{name}={value}' for name, value in state.params.items())})"


def fit_and_report(model: Model, data: Interactions, checkpoint: str | None = None) -> Model:
    started = perf_counter()
    model.fit(data, checkpoint=checkpoint)
    note(f"Fitted {described(model)} in {perf_counter() - started:.1f} s.")
    return model


def plain_rules(train: Dataset) -> dict[str, Any]:
    """Return, by name, the baselines that stand beside a model's figures: popularity, and with kinds the reminder."""
    rules = [Reminder, Popularity] if has_browsing(train) else [Popularity]
    return {rule.__name__: rule().fit(train) for rule in rules}


def with_plain_rules(model: Model) -> dict[str, Any]:
    """Return, by name, the model and the baselines of its training data."""
    state = state_of(model)
    state.require_histories("measuring it beside popularity")
    return {state.model_name: model} | plain_rules(state.as_dataset())


def _show(table: pd.DataFrame, *sentences: str) -> None:
    """Print a table among the notes, so that standard output holds only one."""
    for line in ("", *aligned(table).splitlines(), "", *sentences):
        note(line)


def show_breakdown(breakdown: Breakdown | None) -> None:
    if breakdown is not None:
        _show(breakdown.table, *breakdown.in_words())
        if breakdown.carts is not None:
            _show(breakdown.carts.table, breakdown.carts.in_words())
        note("")


def show_carts(model: Model, train: Dataset | None, test: Dataset) -> None:
    """Note how well the model completes the test's baskets, if it has any. `train` is by default the model's own."""
    state = state_of(model)
    if train is None:
        train = state.as_dataset()
        if train.events is None and (log := state.histories and state.histories.log):
            train = replace(train, events=Events.merge([log.events()], train.aggregate))
    if (scorer := CartScorer.of(train, test)) is not None:
        quality = scorer.quality({state.model_name: scorer.scores(StateRanker(state, threads_of(model)))})
        _show(quality.table, quality.in_words(), "")


def _show_discovery(results: dict[str, Evaluation]) -> None:
    """Note each system's first metric, which by default is recall, on the browsed items and on the discoveries."""
    tables = {label: result.discovery for label, result in results.items() if result.discovery is not None}
    first = next(iter(tables.values()), None)
    if first is not None and (name := next((name for name in first if "@" in str(name)), None)):
        rows = [{"model": label} | table[name].to_dict() for label, table in tables.items()]
        browsed, discovered = (first["share"].get(part, 0) for part in ("browsed", "discovered"))
        shares = browsing_in_words(browsed, discovered, "the scored pairs")
        _show(pd.DataFrame(rows), f"The figures are {name}.", shares, "")


def quality_table(
    systems: dict[str, Any], test: Interactions | Dataset, with_discovery: bool = False, **options: Any
) -> pd.DataFrame:
    """Return a row of metrics for each model or table of lists, and note the counts of the first."""
    results = {label: evaluate(system, test, **options) for label, system in systems.items()}
    note(f"Tested on {held_pair_count(as_dataset(test)):,} pairs: {counts_in_words(next(iter(results.values())))}.")
    if with_discovery:
        _show_discovery(results)
    return pd.DataFrame([{"model": label, **result} for label, result in results.items()])


def write_mean(tables: list[pd.DataFrame]) -> None:
    """Print each model's mean over several tables of quality."""
    write([pd.concat(tables).groupby("model", sort=False, as_index=False).mean()])
