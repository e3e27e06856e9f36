"""How well models complete a cart, beside the plain rules for one."""

import math
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd

from kithrec.data.dataset import Dataset
from kithrec.data.ids import Ids
from kithrec.errors import NothingToScoreError, TooLargeError
from kithrec.evaluation.carts import Baskets, cut_baskets
from kithrec.evaluation.evaluator import evaluate
from kithrec.evaluation.rankers import QueryRanker, Ranker
from kithrec.models.registry import MODELS
from kithrec.report.findings import CartQuality
from kithrec.selection.candidates import begin_trial_fit
from kithrec.training.loop import OutOfTimeError
from kithrec.training.ranker import StateRanker

METRICS = "recall@10", "ndcg@10"


class CartScorer(NamedTuple):
    """Scores models that learned from `train`, on the `rest` of the baskets that begin with `carts`."""

    train: Dataset
    carts: Dataset
    rest: Dataset

    @classmethod
    def of(cls, train: Dataset, held: Dataset, seed: int = 0) -> "CartScorer | None":
        """Return the scorer, or None if the held-out data has no basket to cut."""
        halves = cut_baskets(train, held, seed)
        return halves and cls(train, *halves)

    def scores(self, model: StateRanker) -> dict[str, float]:
        return self._scores(model.with_carts(self.carts), exclude_seen=False)

    def _scores(self, ranker: Ranker, exclude_seen: bool) -> dict[str, float]:
        if (ranker.items.find(self.rest.items.values[self.rest.rows.indices]) < 0).all():
            return dict.fromkeys(METRICS, 0.0)
        try:
            return dict(evaluate(ranker, self.rest, metrics=METRICS, exclude_seen=exclude_seen))
        except NothingToScoreError:  # The rest is all disliked.
            return dict.fromkeys(METRICS, math.nan)

    def quality(self, rows: Mapping[str, dict[str, float]], deadline: float = math.inf) -> CartQuality:
        """Return the table of some models' `scores` by label, with the plain rules that are not among them."""
        rows = dict(rows)
        with suppress(OutOfTimeError, TooLargeError):
            if "Repeat" not in rows:  # It is quick, and a model needs one rival however late it is.
                repeat = begin_trial_fit(MODELS["Repeat"](), self.train).run()
                rows["Repeat"] = self.scores(StateRanker(repeat))
            if (baskets := Baskets.of(self.train)) is not None and baskets.items.nnz:
                rows["Bought together"] = self._scores(self._bought_together(baskets, deadline), exclude_seen=True)
        table = pd.DataFrame([{"model": label} | row for label, row in rows.items()])
        return CartQuality(table, int(np.count_nonzero(self.carts.rows.lengths())))

    def _bought_together(self, baskets: Baskets, deadline: float) -> Ranker:
        """Fit ItemKNN with each basket as a user, and show it the cart alone."""
        items = self.train.items
        data = Dataset(baskets.items, Ids(np.arange(baskets.items.n_rows)), items)
        state = begin_trial_fit(MODELS["ItemKNN"](), data, deadline).run()
        users = self.carts.users.values[self.carts.rows.lengths() > 0]
        carts = self.carts.rows_for(users, items)
        threads = state.params["threads"]
        return QueryRanker(
            Ids(users), items, state.scorer, state.queries(state.new_rows(carts), threads), carts, threads
        )
