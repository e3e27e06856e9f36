"""What `kithrec fit` does on one machine: the choice of model, the search, the measures on held-out data, the fit."""

from typing import Any, NamedTuple

from kithrec._util.messages import note
from kithrec.cli.flags.settings import new_model
from kithrec.cli.reports import described, fit_and_report, quality_table, show_breakdown, with_plain_rules, write_mean
from kithrec.data.interactions import Interactions, as_dataset, as_interactions
from kithrec.evaluation.holdout import Holdout, hold_out
from kithrec.evaluation.metrics import Metric
from kithrec.models.base import Model
from kithrec.models.internals import state_of
from kithrec.selection.breakdown import GroupScorer
from kithrec.selection.trial_log import TrialLog
from kithrec.selection.tuning import breakdown_of, tune
from kithrec.training.ranker import StateRanker

_METRIC = Metric("recall", 20)


class HoldoutPlan(NamedTuple):
    """How to hold data out, to measure a fit or to tune it."""

    shares: list[float]  # One for each window; none without --holdout.
    by: str | None
    exclude_seen: bool
    seed: int


class ModelPlan(NamedTuple):
    """The flags that choose the model."""

    name: str | None
    settings: list[str] | None
    seed: int
    has_friends: bool
    has_features: bool
    histories: bool
    tune_log: str | None

    def model(self, has_event_details: bool) -> Model:
        """Return the unfitted model for a log with or without any of times, kinds and baskets."""
        # Blend ranks from histories, and a search resumes only with the model that began it.
        log = TrialLog.read(self.tune_log)
        suits_blend = self.histories and not (log and log.defaults and "base" not in log.defaults)
        plain = "social-wmf" if self.has_friends else "wmf"
        usual = "blend" if self.has_features or (has_event_details and suits_blend) else plain
        return new_model(self.name or usual, self.settings, self.seed, self.has_friends)


def fit_here(
    model: Model, data: Interactions, plan: HoldoutPlan, search: dict[str, Any] | None, checkpoint: str | None
) -> Model:
    """Return the model fitted to all the data, after any `search` and any measures that the plan asks for."""
    shares, by, exclude_seen, seed = plan
    options: dict[str, Any] = {"by": by, "exclude_seen": exclude_seen, "random_state": seed} | (search or {})
    if not shares and search is not None:
        found = tune(model, data, **options)
        show_breakdown(breakdown_of(found))
        note(f"Fitted {described(found.model)}.")
        return found.model
    if shares:
        split = by or _split_of_search(search)
        holdouts = hold_out(as_dataset(data), split, shares, seed, exclude_seen=exclude_seen, is_sampled=False)[::-1]
        if search is not None:  # It sees nothing of any window.
            model = tune(model, as_interactions(holdouts[0].train, data), **options).model
        _report_holdouts(model, holdouts, exclude_seen, is_fitted_to_first=search is not None)
    return fit_and_report(model, data, checkpoint)


def _split_of_search(search: dict[str, Any] | None) -> str | None:
    """Return "user" for a tuning log from when every split was by user, since it resumes only on such a split."""
    log = TrialLog.read((search or {}).get("log"))
    return "user" if log is not None and log.by is None else None


def _report_holdouts(model: Model, holdouts: list[Holdout], exclude_seen: bool, is_fitted_to_first: bool) -> None:
    """Print the mean quality over `holdouts`, and note the breakdown of each."""
    tables = []
    for place, holdout in enumerate(holdouts):
        note(f"Holding out {holdout.describe()}.")
        if place or not is_fitted_to_first:
            model.fit(as_interactions(holdout.train))
        tables.append(quality_table(with_plain_rules(model), as_interactions(holdout.held), exclude_seen=exclude_seen))
        state = state_of(model)
        group_scorer = GroupScorer(holdout.sample_users(0), _METRIC)
        show_breakdown(group_scorer.breakdown({state.model_name: group_scorer.scores(StateRanker(state))}))
    write_mean(tables)
