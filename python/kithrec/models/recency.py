"""The two plain rules of a log with times: what is trending, and what the user had before."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from kithrec._util.arrays import Array, Floats
from kithrec._util.limits import Limit, Real
from kithrec.data.clock import Clock
from kithrec.data.kinds import is_other
from kithrec.data.sparse import SparseRows
from kithrec.models.base import Model
from kithrec.models.baselines import only_targets, own_shares
from kithrec.ranking.queries import Queries
from kithrec.ranking.scorer import Scorer
from kithrec.ranking.shares import Pairs, Shares
from kithrec.ranking.user_batch import UserBatch
from kithrec.signals.counting import LocalUsers
from kithrec.signals.habit import own_events
from kithrec.signals.trend import best_half_life
from kithrec.training.algorithm import ClosedForm, Problem, with_defaults
from kithrec.training.array_specs import ITEMS, DenseSpec, Specs
from kithrec.training.data import TrainingData
from kithrec.training.search_space import LogRange, Range
from kithrec.training.weights import ItemScores, Params, Weights

_HALF_LIFE = Real(1e-6, 1e6)
_REPEAT_HALF_LIFE = 0.25
_TREND_WEIGHT = 1e-4  # Too small to reorder a user's own items, except where they tie.


def _trend(data: TrainingData, half_life: float) -> Floats:
    return LocalUsers.of(data).block.recent_users(half_life).astype(np.float32)


@dataclass(frozen=True, eq=False, kw_only=True)
class Trend(ItemScores):
    uses_times: ClassVar[bool] = True


class _CountRecent(ClosedForm[Trend]):
    weights_type = Trend
    limits: ClassVar[dict[str, Limit]] = {"half_life": _HALF_LIFE}

    def solve(self, problem: Problem[Trend]) -> Trend:
        data = only_targets(problem.data)
        half_life = problem.params["half_life"] or best_half_life(data)
        return Trend(params=problem.params | {"half_life": half_life}, item_bias=_trend(data, half_life))

    def search_space(self, rows: SparseRows, defaults: Params) -> dict[str, Range]:
        return {"half_life": LogRange(3e-4, 2)}


class Trending(Model):
    """Gives everyone the items used most of late: ``score(u, i) = Σ 2^(−age / half_life)`` over the users of i.

    It is the time-aware popularity of Ji, Sun, Zhang and Li 2020, with a decay in place of a window. A user counts
    once, by the age of their latest event with the item, and ages count back from the end of the data. Without times,
    each user who likes an item counts 1. With kinds, only target events count.

    Parameters
    ----------
    half_life
        As a share of the log's span: on a year's log, 0.02 is a week. By default, the one that best foretells the
        latest tenth of the events.
    threads
        As for :class:`WMF`.

    Examples
    --------
    >>> import kithrec as kr
    >>> log = {"user": [1, 2, 3], "item": ["tea", "tea", "jam"], "day": [1, 2, 30]}
    >>> kr.Trending().fit(kr.Interactions.from_frame(log, time="day")).recommend_for()["item"].tolist()
    ['jam', 'tea']
    """

    _algorithm = _CountRecent("Trending")

    def __init__(self, *, half_life: float | None = None, threads: int | None = None) -> None:
        self._keep_arguments(locals())


@dataclass(frozen=True, eq=False, kw_only=True)
class Habits(Weights):
    uses_times: ClassVar[bool] = True
    has_sparse_term: ClassVar[bool] = True

    item_bias: Floats
    clock: Array

    @classmethod
    def specs(cls, params: Params) -> Specs:
        return {"item_bias": DenseSpec((ITEMS,), -1, 1), "clock": DenseSpec((3,), dtype=np.float64)}

    def scorer(self, popularity: Floats) -> Scorer:
        return Scorer.without_vectors(self.item_bias, popularity=self.item_bias)

    def own_clock(self) -> Clock | None:
        return Clock.from_array(self.clock)

    def queries(self, rows: UserBatch, threads: int) -> Queries:
        if rows.log is not None and rows.log.kinds is not None:
            rows = rows._replace(history=rows.had(), log=rows.log.where(~is_other(rows.log.kinds)))
        counts = own_events(rows, self.own_clock(), self.params["half_life"])
        return Queries.of_sparse(counts.with_values(counts.values + 1))

    def exact_shares(self, pairs: Pairs, threads: int) -> Shares:
        return own_shares(self.queries(pairs.rows, threads), self.item_bias, pairs)


class _CountOwn(ClosedForm[Habits]):
    weights_type = Habits
    limits: ClassVar[dict[str, Limit]] = {"half_life": _HALF_LIFE, "trend_half_life": _HALF_LIFE}

    def solve(self, problem: Problem[Habits]) -> Habits:
        data = only_targets(problem.data)
        params = with_defaults(problem.params, {"half_life": _REPEAT_HALF_LIFE})
        params["trend_half_life"] = params["trend_half_life"] or best_half_life(data)
        counts = _trend(data, params["trend_half_life"])
        clock = Clock.to_array(Clock.if_timed(problem.data.log))
        return Habits(params=params, item_bias=counts / (counts.max() or 1) * np.float32(_TREND_WEIGHT), clock=clock)

    def search_space(self, rows: SparseRows, defaults: Params) -> dict[str, Range]:
        return {"half_life": LogRange(0.01, 4), "trend_half_life": LogRange(3e-4, 2)}


class Repeat(Model):
    """Gives each user their own items, and then trending ones. Ask for its lists with ``exclude_seen=False``.

    For an item that the user has had, ``score(u, i) = 1 + Σ 2^(−age / half_life)`` over their events with it. Every
    item also gets up to 0.0001, in proportion to its trend. It is the baseline GP-TopFreq of Li, Jullien, Ariannezhad
    and de Rijke 2023, with a decay. Without times, a pair's value is its count. With kinds, only target events count.

    Parameters
    ----------
    half_life
        Of a user's own events, as a share of the log's span. By default 0.25.
    trend_half_life
        The `half_life` of :class:`Trending`.
    threads
        As for :class:`WMF`.

    Examples
    --------
    >>> import kithrec as kr
    >>> log = {"user": [1, 1, 1, 2], "item": ["jam", "tea", "tea", "oats"], "day": [1, 2, 3, 3]}
    >>> model = kr.Repeat().fit(kr.Interactions.from_frame(log, time="day"))
    >>> model.recommend(1, exclude_seen=False)["item"].tolist()
    ['tea', 'jam', 'oats']
    """

    _algorithm = _CountOwn("Repeat")

    def __init__(
        self, *, half_life: float | None = None, trend_half_life: float | None = None, threads: int | None = None
    ) -> None:
        self._keep_arguments(locals())
