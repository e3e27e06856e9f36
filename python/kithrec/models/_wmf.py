"""Matrix factorisation, plain and weighted."""

from typing import Any, ClassVar, Literal

import numpy as np

from .._arrays import Floats
from .._limits import Choice, Limit, RandomState, Real
from .._native import kernels
from ..data._blocks import Whole
from ..data._corpus import Corpus
from ..data._interactions import Interactions
from ..data._sparse import SparseRows
from . import _weighting
from ._als import CONVERGED, ROUGH, Encoder, Side, solve_few
from ._als_training import UNWEIGHTED, AlsTrainer, confidences, ridges, total_confidence
from ._base import Model
from ._changes import Change
from ._estimator import SHARED_LIMITS
from ._explaining import Shares
from ._fitted import Fitted, Learned
from ._ranges import OneOf, Range, Scale, Span, factor_range
from ._requests import NewRows
from ._training import Trainer


class Factorisation(Model):
    _places_items = _has_exact_shares = True
    _limits: ClassVar[dict[str, Limit]] = SHARED_LIMITS | {
        "alpha": Real(0, 1e9),
        "regularization": Real(1e-9, 1e12),
        "regularization_exponent": Real(0, 1),
        "weighting": Choice(*_weighting.WEIGHTINGS),
    }

    def _start(self, data: Interactions, params: dict[str, Any], old: Learned | None) -> Trainer:
        return AlsTrainer(self._name, Whole(data._rows), isinstance(data, Corpus), params, old)

    def _encode(self, fitted: Fitted, rows: NewRows, threads: int) -> Floats:
        return fitted.derived(_encoder, threads).encode(_user_side(fitted, rows.history), threads)

    def _revise(self, change: Change, threads: int) -> None:
        revise_factors(change, change.fitted.learned.user_vectors, threads)

    def _shares(self, fitted: Fitted, row: NewRows, item: int, threads: int) -> Shares:
        """x = A⁻¹ Σ c_j y_j over the likes, so item j has the share c_j y_j·A⁻¹y (Hu et al., section 5)."""
        (confidence, ridge), items = _user_side(fitted, row.history), fitted.learned.item_vectors
        used, c = items[confidence.indices].astype(np.float64), confidence.values.astype(np.float64)
        system = fitted.derived(_gram, threads) + (used.T * (np.abs(c) - 1)) @ used + ridge[0] * np.eye(items.shape[1])
        if not np.isfinite(system).all():
            raise FloatingPointError
        return Shares((c * (used @ np.linalg.lstsq(system, items[item])[0]))[c > 0])

    def _ranges(self, data: Interactions, defaults: dict[str, Any]) -> dict[str, Range]:
        ranges = {"factors": factor_range(defaults), "regularization": Scale.around(defaults["regularization"], 8, 3)}
        if "alpha" not in defaults:
            return ranges
        weightings = ("log", "tfidf", "bm25") if (np.abs(data._rows.values) == 1).all() else _weighting.WEIGHTINGS
        return ranges | {
            "alpha": Scale.around(defaults["alpha"], 8, 8),
            "regularization_exponent": Span(0, 1),
            "weighting": OneOf(weightings),
        }

    def _coupled(self, data: Interactions, defaults: dict[str, Any], point: dict[str, Any]) -> dict[str, Any]:
        """As in the defaults, alpha goes inversely as the mean weight, and the ridge as the mean confidence."""
        if "alpha" not in defaults:
            return point
        old, new = (_weighting.mean_weight(own["weighting"], data._rows) for own in (defaults, defaults | point))
        coupled = point | ({"alpha": point["alpha"] * old / new} if "alpha" in point else {})
        if "regularization" in point:
            coupled["regularization"] *= (1 + (defaults | coupled)["alpha"] * new) / (1 + defaults["alpha"] * old)
        return coupled

    @classmethod
    def _extra_shapes(cls, params: dict[str, Any], n_users: int, n_items: int) -> dict[str, tuple[int, ...]]:
        return {"mean_confidence": (1,)} | _weighting.statistic_shapes((UNWEIGHTED | params)["weighting"], n_items)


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


def _gram(fitted: Fitted, threads: int) -> Floats:
    return kernels.gram(fitted.learned.item_vectors, threads)


def _user_side(fitted: Fitted, history: SparseRows) -> Side:
    params, extra = UNWEIGHTED | fitted.params, fitted.learned.extra
    confidence = confidences(params, extra, history)
    return Side(confidence, ridges(total_confidence(confidence) / extra["mean_confidence"], params))


def revise_factors(change: Change, users: Floats, threads: int) -> None:
    """Solves the changed `users`, then the changed items against them, and then those users to convergence."""
    fitted, params = change.fitted, UNWEIGHTED | change.fitted.params
    items, extra = fitted.learned.item_vectors, fitted.learned.extra
    if "idf" in extra and len(change.new_items):
        idf = _weighting.statistics(params["weighting"], change.history)["idf"]
        extra["idf"][change.new_items] = idf[change.new_items]
    everyone = confidences(params, extra, change.history)
    by_user, by_item = _user_side(fitted, change.history.take(change.users)), everyone.columns_as_rows(change.items)
    mean_total = (everyone.absolute_sum() - everyone.nnz) / len(items) + len(users)
    item_side = Side(by_item, ridges(total_confidence(by_item) / mean_total, params))

    gram, before = kernels.gram(items, threads), items[change.items]
    users[change.users] = solve_few(by_user, items, gram, users[change.users], ROUGH, threads)
    items[change.items] = after = solve_few(item_side, users, kernels.gram(users, threads), before, ROUGH, threads)
    gram += kernels.gram(after, threads) - kernels.gram(before, threads)
    users[change.users] = solve_few(by_user, items, gram, users[change.users], CONVERGED, threads)
