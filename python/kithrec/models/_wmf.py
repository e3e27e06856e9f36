"""Matrix factorisation, plain and weighted."""

from typing import Any, ClassVar, Literal

import numpy as np

from .._arrays import Array, Floats
from .._limits import Choice, Limit, RandomState, Real
from .._resources import require_memory
from ..data._corpus import Corpus
from ..data._interactions import Interactions
from ..data._sparse import SparseRows
from . import _weighting
from ._als import Alternation, Encoder, Side, spectral_start
from ._base import Model
from ._estimator import SHARED_LIMITS
from ._fitted import Fitted, Learned
from ._requests import NewRows
from ._training import Trainer, divergence
from ._wmf_defaults import Defaults

_UNWEIGHTED: dict[str, Any] = {"alpha": 0.0, "weighting": "binary", "regularization_exponent": 0.0}


class Factorisation(Model):
    _limits: ClassVar[dict[str, Limit]] = SHARED_LIMITS | {
        "alpha": Real(0, 1e9),
        "regularization": Real(1e-9, 1e12),
        "regularization_exponent": Real(0, 1),
        "weighting": Choice(*_weighting.WEIGHTINGS),
    }

    def _start(self, data: Interactions, params: dict[str, Any]) -> Trainer:
        return AlsTrainer(self._name, data, params)

    def _encode(self, fitted: Fitted, rows: NewRows, threads: int) -> Floats:
        params, extra = _UNWEIGHTED | fitted.params, fitted.learned.extra
        weights = _weighting.weights(params["weighting"], rows.history, extra)
        confidence = _confidence(rows.history, weights, params["alpha"])
        side = Side(confidence, _ridge(_total_confidence(confidence) / extra["mean_confidence"], params))
        return fitted.derived(_encoder, threads).encode(side, threads)

    @classmethod
    def _extra_shapes(cls, params: dict[str, Any], n_users: int, n_items: int) -> dict[str, tuple[int, ...]]:
        return {"mean_confidence": (1,)} | _weighting.statistic_shapes((_UNWEIGHTED | params)["weighting"], n_items)


class WMF(Factorisation):
    """Weighted matrix factorisation (Hu, Koren and Volinsky 2008), the model to try first.

    It minimises ``Σ c (p − x·y)² + Σ λ |x|² + Σ λ |y|²`` over all pairs. A like has ``p = 1``, a dislike ``p = 0``, and
    both ``c = 1 + alpha·v``; every other pair has ``p = 0`` and ``c = 1``.

    Parameters
    ----------
    factors
        The length of each vector, up to 2,048.
    alpha
        How much more a stored pair counts than an absent one.
    regularization
        The ridge λ of a typical row.
    regularization_exponent
        From 0 to 1. Each row's ridge is scaled by its total confidence over the mean, to this power (Rendle et al.
        2022). At 0 all rows have the same ridge.
    weighting
        How the size of a value becomes ``v``: "binary" (1), "linear", "log" (``log2(1 + x)``), "bm25" or "tfidf".
    epochs
        Passes over the users and the items.
    threads
        By default OMP_NUM_THREADS, or else the cores that this process may use. It never changes the result.
    random_state
        A seed, or a NumPy generator to draw one from.

    Examples
    --------
    >>> import kithrec as kr
    >>> data = kr.datasets.synthetic(names=True, random_state=0)
    >>> model = kr.WMF(random_state=0).fit(data)
    >>> model.similar_items("jazz-001", n=1)["similar"].str.startswith("jazz").item()
    True
    """

    _name = "WMF"

    def __init__(
        self,
        *,
        factors: int | None = None,
        alpha: float | None = None,
        regularization: float | None = None,
        regularization_exponent: float | None = None,
        weighting: Literal["binary", "linear", "log", "bm25", "tfidf"] | None = None,
        epochs: int | None = None,
        threads: int | None = None,
        random_state: RandomState = None,
    ) -> None:
        self._store(locals())


class MF(Factorisation):
    """Matrix factorisation of the likes as ones and all else as zeros: :class:`WMF` with ``alpha = 0``.

    The parameters are those of :class:`WMF`.
    """

    _name = "MF"

    def __init__(
        self,
        *,
        factors: int | None = None,
        regularization: float | None = None,
        epochs: int | None = None,
        threads: int | None = None,
        random_state: RandomState = None,
    ) -> None:
        self._store(locals())


def _encoder(fitted: Fitted, threads: int) -> Encoder:
    return Encoder.of(fitted.learned.item_vectors, threads)


def _confidence(rows: SparseRows, weights: Floats, alpha: float) -> SparseRows:
    """Overwrites `weights`. An overflow is found later, as vectors that are not finite."""
    with np.errstate(over="ignore"):
        weights *= np.float32(alpha)
    weights += 1
    return rows.with_values(np.copysign(weights, rows.values, out=weights))


def _total_confidence(confidence: SparseRows) -> Array:
    """Σ c over all of a row's pairs, stored or not."""
    totals: Array = confidence.with_values(np.abs(confidence.values)).row_sums() - confidence.lengths()
    return totals + confidence.n_columns


def _ridge(relative_confidence: Array, params: dict[str, Any]) -> Floats:
    ridge: Array = params["regularization"] * relative_confidence ** params["regularization_exponent"]
    return ridge.clip(max=1e30).astype(np.float32)


class AlsTrainer(Trainer):
    _REMEDY = 'Use weighting="log" for large values, a smaller alpha or more regularization.'

    def __init__(self, name: str, data: Interactions, params: dict[str, Any]) -> None:
        self._name, self._threads, rows = name, params["threads"], data._rows
        defaults = Defaults(rows, isinstance(data, Corpus))
        chosen = defaults.before_weighting(_UNWEIGHTED | params)
        factors = chosen["factors"]
        needed = 4 * (factors + 8) * 3 * sum(rows.shape) + 24 * rows.nnz
        require_memory(needed, f"{name} with {factors:,} factors", "Use fewer factors, or filter the data.")

        self._extra = _weighting.statistics(chosen["weighting"], rows)
        weights = _weighting.weights(chosen["weighting"], rows, self._extra)
        if chosen["alpha"] is None:
            chosen["alpha"] = defaults.alpha(float(weights.mean(dtype=np.float64)))
        by_user = _confidence(rows, weights, chosen["alpha"])
        by_item = by_user.transposed()
        try:
            start, singular_values = spectral_start(by_user, by_item, factors, chosen["random_state"], self._threads)
        except FloatingPointError:
            raise divergence(name, 1, self._REMEDY) from None
        if chosen["regularization"] is None:
            chosen["regularization"] = defaults.regularization(singular_values, chosen["alpha"])
        else:
            defaults.warn_of_collapse(chosen["regularization"], singular_values[0])

        totals = _total_confidence(by_user), _total_confidence(by_item)
        self._extra["mean_confidence"] = np.array([totals[0].mean()], np.float32)
        self._users = Side(by_user, _ridge(totals[0] / self._extra["mean_confidence"], chosen))
        self._items = Side(by_item, _ridge(totals[1] / totals[1].mean(), chosen))
        self._even_ridge = chosen["regularization_exponent"] == 0
        self._now = Alternation.start(rows.n_rows, start, factors, chosen["regularization"])
        self.params = {name: chosen[name] for name in params}

    @property
    def epochs_done(self) -> int:
        return self._now.epochs

    def run_epoch(self) -> None:
        try:
            self._now = self._now.next(self._users, self._items, self._even_ridge, self._threads)
        except FloatingPointError:
            raise divergence(self._name, self.epochs_done + 1, self._REMEDY) from None

    def snapshot(self, hurried: bool) -> Learned:
        users = self._now.users if hurried else self._now.converged_users(self._users, self._threads)
        if not hurried and not np.isfinite(users).all():
            raise divergence(self._name, self.epochs_done, self._REMEDY)
        users, items = (np.ascontiguousarray(side[:, : self._now.factors]) for side in (users, self._now.items.vectors))
        return Learned(users, items, np.zeros(len(items), np.float32), self._extra)
