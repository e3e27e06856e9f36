"""A score taken apart: new items and repeats, short and long histories, and the plain rules to beat."""

import math
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd

from kithrec.data.dataset import Dataset
from kithrec.errors import NothingToScoreError, TooLargeError
from kithrec.evaluation.evaluator import Evaluation, evaluate
from kithrec.evaluation.holdout import Holdout
from kithrec.evaluation.metrics import COVERAGE, Metric
from kithrec.models.registry import MODELS
from kithrec.models.reminder import has_browsing
from kithrec.report.findings import Breakdown
from kithrec.selection.candidates import begin_trial_fit
from kithrec.selection.cart_scorer import CartScorer
from kithrec.training.loop import OutOfTimeError
from kithrec.training.ranker import StateRanker


class Scores(NamedTuple):
    """A model's rows of a breakdown's tables."""

    groups: dict[str, float]
    carts: dict[str, float]


class GroupScorer:
    """Scores models that learned from `holdout.train`, for each kind of event and user."""

    def __init__(self, holdout: Holdout, metric: Metric, exclude: Dataset | None = None, seed: int = 0) -> None:
        self._holdout = holdout
        self._metric = metric
        self._exclude = exclude
        train = holdout.train
        held = holdout.held
        self._likes = held.targets()
        tested = held.users.values[self._likes.lengths() > 0]
        self._lengths = pd.Series(train.rows.likes().take(train.users.find(tested)).lengths(), tested)
        self._longest_short = int(np.median(known)) if len(known := self._lengths[self._lengths > 0]) else 0
        had = train.with_rows(train.had).rows_for(held.users.values, held.items)
        self._repeats = float(had.contains(self._likes.row_numbers(), self._likes.indices).mean())
        self._browsed: float | None = None  # The same for every model, and known once one is scored.
        self._carts = CartScorer.of(train, held, seed)

    def scores(self, model: StateRanker) -> Scores:
        return Scores(self._group_scores(model), {} if self._carts is None else self._carts.scores(model))

    def _group_scores(self, model: StateRanker) -> dict[str, float]:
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
        if new is not None and new.discovery is not None:
            row |= {str(part): score for part, score in new.discovery[name].items()}
            self._browsed = float(new.discovery["share"].get("browsed", 0))
        return row | {COVERAGE: next((result[coverage] for result in (new, every) if result is not None), math.nan)}

    def _try_evaluate(self, model: StateRanker, metrics: list[str], exclude_seen: bool) -> Evaluation | None:
        try:
            return evaluate(
                model, self._holdout.held, metrics=metrics, exclude=self._exclude, exclude_seen=exclude_seen
            )
        except NothingToScoreError:
            return None

    def breakdown(self, scores: Mapping[str, Scores], deadline: float = math.inf) -> Breakdown:
        """Return the table of some models' `scores` by label, with the plain rules that are not among them."""
        train = self._holdout.train
        held = self._holdout.held
        rows = {label: one.groups for label, one in scores.items()}
        rules = {"Reminder": has_browsing(train), "Repeat": self._repeats > 0, "Trending": train.times is not None}
        rules |= {"ItemKNN": True, "Popularity": True}
        for name, is_wanted in rules.items():
            if is_wanted and name not in rows:
                limit = math.inf if name == "Reminder" else deadline  # Without it, any model of kinds looks good.
                with suppress(OutOfTimeError, TooLargeError):
                    rows[name] = self._group_scores(StateRanker(begin_trial_fit(MODELS[name](), train, limit).run()))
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
            browsed=self._browsed,
            carts=self._carts and self._carts.quality({label: one.carts for label, one in scores.items()}, deadline),
        )
