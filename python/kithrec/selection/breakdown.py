"""A score taken apart: new items and repeats, short and long histories, and the plain rules to beat."""

import math
from collections.abc import Mapping
from contextlib import suppress

import numpy as np
import pandas as pd

from kithrec.data.dataset import Dataset
from kithrec.errors import NothingToScoreError, TooLargeError
from kithrec.evaluation.evaluator import Evaluation, evaluate
from kithrec.evaluation.holdout import Holdout
from kithrec.evaluation.metrics import COVERAGE, Metric
from kithrec.evaluation.rankers import Ranker
from kithrec.models.registry import MODELS
from kithrec.report.findings import Breakdown
from kithrec.selection.candidates import begin_trial_fit
from kithrec.training.loop import OutOfTimeError
from kithrec.training.ranker import StateRanker


class GroupScorer:
    """Scores models that learned from `holdout.train`, for each kind of event and user."""

    def __init__(self, holdout: Holdout, metric: Metric, exclude: Dataset | None = None) -> None:
        self._holdout = holdout
        self._metric = metric
        self._exclude = exclude
        train = holdout.train
        held = holdout.held
        self._likes = held.rows.likes()
        tested = held.users.values[self._likes.lengths() > 0]
        self._lengths = pd.Series(train.rows.likes().take(train.users.find(tested)).lengths(), tested)
        self._longest_short = int(np.median(known)) if len(known := self._lengths[self._lengths > 0]) else 0
        seen = train.rows_for(held.users.values, held.items)
        self._repeats = float(seen.contains(self._likes.row_numbers(), self._likes.indices).mean())

    def scores(self, model: Ranker) -> dict[str, float]:
        """Return a model's row of the table, without the groups that have nobody."""
        name = str(self._metric)
        coverage = f"{COVERAGE}@{self._metric.k}"
        new = self._try_evaluate(model, [name, coverage], exclude_seen=True)
        every = self._try_evaluate(model, [name, coverage], exclude_seen=False) if self._repeats else None
        groups = {
            "new_items": (new, 1, math.inf),
            "all_events": (every, 1, math.inf),
            "short_history": (new, 1, self._longest_short),
            "long_history": (new, self._longest_short + 1, math.inf),
            "no_history": (new, 0, 0),
        }
        row = {}
        for column, (result, least, most) in groups.items():
            if result is not None:
                is_member = self._lengths.loc[result.per_user.index].between(least, most).to_numpy()
                if is_member.any():
                    row[column] = float(result.per_user[name][is_member].mean())
        return row | {COVERAGE: next((result[coverage] for result in (new, every) if result is not None), math.nan)}

    def _try_evaluate(self, model: Ranker, metrics: list[str], exclude_seen: bool) -> Evaluation | None:
        try:
            return evaluate(
                model, self._holdout.held, metrics=metrics, exclude=self._exclude, exclude_seen=exclude_seen
            )
        except NothingToScoreError:
            return None

    def breakdown(self, rows: Mapping[str, dict[str, float]], deadline: float = math.inf) -> Breakdown:
        """Return the table of some models' `scores` by label, with the plain rules that are not among them."""
        train = self._holdout.train
        held = self._holdout.held
        rows = dict(rows)
        rules = {"Repeat": self._repeats > 0, "Trending": train.times is not None, "ItemKNN": True, "Popularity": True}
        for name, is_wanted in rules.items():
            if is_wanted and name not in rows:
                with suppress(OutOfTimeError, TooLargeError):
                    rows[name] = self.scores(StateRanker(begin_trial_fit(MODELS[name](), train, deadline).run()))
        tested_items = train.items.find(held.items.values[self._likes.column_counts() > 0])
        return Breakdown(
            table=pd.DataFrame([{"model": label} | row for label, row in rows.items()]),
            metric=str(self._metric),
            held_out=self._holdout.describe(),
            users=int((self._lengths > 0).sum()),
            longest_short=self._longest_short,
            new_users=float((self._lengths == 0).mean()),
            new_items=float(((tested_items < 0) | (train.rows.likes().column_counts()[tested_items] == 0)).mean()),
            repeats=self._repeats,
        )
