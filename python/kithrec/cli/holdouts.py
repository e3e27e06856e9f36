"""What `kithrec fit --holdout` reports."""

import pandas as pd

from kithrec._util.messages import note
from kithrec.cli.output import write
from kithrec.cli.reports import quality_table, show_breakdown, with_popularity
from kithrec.data.interactions import as_interactions
from kithrec.evaluation.holdout import Holdout
from kithrec.evaluation.metrics import Metric
from kithrec.models.base import Model
from kithrec.models.internals import state_of
from kithrec.selection.breakdown import GroupScorer
from kithrec.training.ranker import StateRanker

_METRIC = Metric("recall", 20)


def report_holdouts(model: Model, holdouts: list[Holdout], exclude_seen: bool, is_fitted_to_first: bool) -> None:
    """Print the mean quality over `holdouts`, and note the breakdown of each."""
    tables = []
    for place, holdout in enumerate(holdouts):
        note(f"Holding out {holdout.describe()}.")
        if place or not is_fitted_to_first:
            model.fit(as_interactions(holdout.train))
        tables.append(quality_table(with_popularity(model), as_interactions(holdout.held), exclude_seen=exclude_seen))
        state = state_of(model)
        group_scorer = GroupScorer(holdout.sample_users(0), _METRIC)
        show_breakdown(group_scorer.breakdown({state.model_name: group_scorer.scores(StateRanker(state))}))
    write([pd.concat(tables).groupby("model", sort=False, as_index=False).mean()])
