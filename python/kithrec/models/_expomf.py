"""Exposure matrix factorisation."""

from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
import pandas as pd

from .._arrays import Array, Floats
from .._limits import Choice, Limit, RandomState, Real
from .._messages import warn
from .._resources import require_memory
from ..data._blocks import Whole
from ..data._corpus import Corpus
from ..data._ids import Id, as_id_array
from ..data._interactions import Interactions
from ..data._sparse import SparseRows
from ._als import onto_basis, spectral_start
from ._base import Model
from ._changes import Change
from ._data_shape import dense_seconds, rounded
from ._estimator import SHARED_LIMITS
from ._explaining import Shares
from ._exposure_em import FOLD_IN_ROUNDS, ItemSolver, Prior, UserSolver, epoch
from ._fitted import Fitted, Learned
from ._ranges import OneOf, Range, Scale, factor_range
from ._requests import NewRows
from ._training import Trainer, divergence
from ._wmf_defaults import Defaults

_FIXED = {"epochs": 6, "prior": "constant", "precision": 1.0, "prior_strength": 1.0}
_LEAST_EXPOSURE, _MOST_EXPOSURE = 1e-6, 0.99
_LONG_RUN = 1800  # Seconds.


class ExpoMF(Model):
    """Exposure matrix factorisation (Liang, Charlin, McInerney and Blei 2016).

    A user meets item i with probability μ_i, and only then likes it or not. So an absent pair counts as far as the user
    probably met the item, and the better the item would suit them, the less probable that is. It sees likes alone, as
    ones. **An epoch takes time in proportion to users × items**; a fit that would take hours says so first.

    Parameters
    ----------
    prior
        Whether μ is "constant", in proportion to the item's "frequency", or "learned".
    mean_exposure
        The mean of μ over the items; for "learned", the start and the mode of its Beta prior.
    prior_strength
        For "learned": the weight of that Beta prior, where 1 is as much as all the users have.
    precision
        λ_y, the inverse variance of a like around its score.
    regularization
        λ_θ = λ_β, the inverse variance of the vectors.
    ranking
        Whether a score is the "preference" θ·β, or the expected "click" μ·θ·β, for which an item's vector is μβ.
        By default it is the click under the prior "frequency", and otherwise the preference.
    factors, epochs, threads, random_state
        As for :class:`WMF`.

    Examples
    --------
    >>> import kithrec as kr
    >>> model = kr.ExpoMF(random_state=0).fit(kr.datasets.synthetic(random_state=0))
    >>> model.exposure(0).columns.tolist()
    ['item', 'seen', 'score', 'prior', 'posterior']
    """

    _name = "ExpoMF"
    _places_items = _has_exact_shares = True
    _limits: ClassVar[dict[str, Limit]] = SHARED_LIMITS | {
        "prior": Choice("constant", "frequency", "learned"),
        "mean_exposure": Real(_LEAST_EXPOSURE, _MOST_EXPOSURE),
        "prior_strength": Real(0, 1e6),
        "precision": Real(1e-3, 1e3),
        "regularization": Real(1e-9, 1e12),
        "ranking": Choice("preference", "click"),
    }
    _added: ClassVar[dict[str, Any]] = {"ranking": "preference"}

    def __init__(
        self,
        *,
        factors: int | None = None,
        prior: Literal["constant", "frequency", "learned"] | None = None,
        mean_exposure: float | None = None,
        prior_strength: float | None = None,
        precision: float | None = None,
        regularization: float | None = None,
        ranking: Literal["preference", "click"] | None = None,
        epochs: int | None = None,
        threads: int | None = None,
        random_state: RandomState = None,
    ) -> None:
        self._store(locals())

    def exposure(self, user: Id) -> pd.DataFrame:
        """How probable it is that a user met each item, as columns ``item, seen, score, prior, posterior``.

        ``score`` is the preference θ·β, whatever the `ranking`.
        """
        fitted = self._state
        (row,) = fitted.users.require(as_id_array([user]), "user")
        learned, seen = fitted.learned, np.zeros(len(fitted.items), bool)
        seen[fitted.histories("exposure").row(row).likes().indices] = True
        scores = unweighted_items(learned, fitted.params) @ learned.user_vectors[row]
        prior = learned.extra["exposure"]
        posterior = np.where(seen, np.float32(1), _terms(prior, fitted.params)[0].posterior(scores))
        columns = {"seen": seen, "score": scores, "prior": prior, "posterior": posterior}
        return pd.DataFrame({"item": fitted.items.values} | columns)

    def _prior(self) -> Prior:
        fitted = self._state
        return _terms(fitted.learned.extra["exposure"], fitted.params)[0]

    def _start(self, data: Interactions, params: dict[str, Any], old: Learned | None) -> Trainer:
        if old is not None:
            old = old._replace(item_vectors=unweighted_items(old, self._state.params))
        return _ExposureTrainer(data._rows.likes(), params, isinstance(data, Corpus), old)

    def _encode(self, fitted: Fitted, rows: NewRows, threads: int) -> Floats:
        return fitted.derived(_fitted_solver, threads).encode(rows.history.likes(), threads)

    def _revise(self, change: Change, threads: int) -> None:
        """The changed users, then the changed items against them, and then those users again."""
        learned, params, likes = change.fitted.learned, change.fitted.params, change.history.likes()
        users, items, extra = learned.user_vectors, unweighted_items(learned, params), learned.extra
        extra["exposure"][change.new_items] = _first_exposure(likes.column_counts(), params)[change.new_items]
        (prior, ridge), by_user = _terms(extra["exposure"], params), likes.take(change.users)
        users[change.users] = UserSolver.of(items, prior, ridge, threads).encode(by_user, threads)
        solver = ItemSolver.of(users, prior._replace(odds=prior.odds[change.items]), ridge, threads)
        items[change.items] = solver.refine(likes.columns_as_rows(change.items), items[change.items], threads)
        users[change.users] = UserSolver.of(items, prior, ridge, threads).encode(by_user, threads)
        learned.item_vectors[change.items] = _weighted(items[change.items], extra["exposure"][change.items], params)

    def _shares(self, fitted: Fitted, row: NewRows, item: int, threads: int) -> Shares:
        shares = fitted.derived(_fitted_solver, threads).shares(row.history.likes().indices, item)
        is_click = fitted.params["ranking"] == "click"
        return Shares(shares * fitted.learned.extra["exposure"][item] if is_click else shares)

    def _ranges(self, data: Interactions, defaults: dict[str, Any]) -> dict[str, Range]:
        return {
            "factors": factor_range(defaults),
            "prior": OneOf(("constant", "frequency", "learned")),
            "mean_exposure": Scale.around(defaults["mean_exposure"], 4, 4),
            "prior_strength": Scale.around(defaults["prior_strength"], 4, 4),
            "precision": Scale.around(defaults["precision"], 3, 3),
            "regularization": Scale.around(defaults["regularization"], 8, 3),
        }

    def _coupled(self, data: Interactions, defaults: dict[str, Any], point: dict[str, Any]) -> dict[str, Any]:
        """Only the ridge over the precision enters a solve."""
        ratio = (defaults | point)["precision"] / defaults["precision"]
        return point | ({"regularization": point["regularization"] * ratio} if "regularization" in point else {})

    def _dense_seconds(self, data: Interactions) -> float:
        given = {name: value for name, value in self.get_params().items() if value is not None}
        usual: dict[str, Any] = _FIXED | {"factors": Defaults(data._rows, False).factors()}
        return _seconds(data.shape, usual | given | {"threads": self._thread_count()})

    @classmethod
    def _extra_shapes(cls, params: dict[str, Any], n_users: int, n_items: int) -> dict[str, tuple[int, ...]]:
        return {"exposure": (n_items,)}


def _terms(exposure: Floats, params: dict[str, Any]) -> tuple[Prior, float]:
    return Prior.of(exposure, params["precision"]), params["regularization"] / params["precision"]


def _weighted(items: Floats, exposure: Floats, params: dict[str, Any]) -> Floats:
    """From β to the vectors that rank."""
    return items * exposure[:, None] if params["ranking"] == "click" else items


def unweighted_items(learned: Learned, params: dict[str, Any]) -> Floats:
    """β. An item that is new to the model has zeros for both its vector and its exposure."""
    if params["ranking"] == "preference":
        return learned.item_vectors
    return learned.item_vectors / _bounded(learned.extra["exposure"])[:, None]


def _fitted_solver(fitted: Fitted, threads: int) -> UserSolver:
    items = unweighted_items(fitted.learned, fitted.params)
    return UserSolver.of(items, *_terms(fitted.learned.extra["exposure"], fitted.params), threads)


def _bounded(exposure: Array) -> Floats:
    return exposure.clip(_LEAST_EXPOSURE, _MOST_EXPOSURE).astype(np.float32)


def _first_exposure(counts: Array, params: dict[str, Any]) -> Floats:
    shape = counts / counts.mean() if params["prior"] == "frequency" else np.ones(len(counts))
    return _bounded(params["mean_exposure"] * shape)


def _seconds(shape: tuple[int, int], params: dict[str, Any]) -> float:
    return dense_seconds(shape, params["factors"], 2 * params["epochs"] + FOLD_IN_ROUNDS - 2, params["threads"])


def _warn_if_long(shape: tuple[int, int], params: dict[str, Any]) -> None:
    if (seconds := _seconds(shape, params)) > _LONG_RUN:
        warn(
            f"ExpoMF visits all {shape[0]:,} × {shape[1]:,} pairs in each epoch, and will take about "
            f"{seconds / 3600:,.1f} hours. Filter the data, or use WMF, whose time follows the stored pairs."
        )


class _State(NamedTuple):
    users: Floats
    items: Floats
    exposure: Floats
    epochs: int


class _ExposureTrainer(Trainer):
    remedy = "Use more regularization, or a larger mean_exposure."

    def __init__(self, likes: SparseRows, params: dict[str, Any], is_text: bool, old: Learned | None) -> None:
        defaults = Defaults(likes, is_text)
        fixed: dict[str, Any] = _FIXED | {"factors": defaults.factors()}
        chosen: dict[str, Any] = {name: fixed.get(name) if value is None else value for name, value in params.items()}
        chosen["ranking"] = chosen["ranking"] or ("click" if chosen["prior"] == "frequency" else "preference")
        self.params, self._old = chosen, old
        factors, threads = chosen["factors"], chosen["threads"]
        needed = 4 * (factors + 8) * 6 * sum(likes.shape) + 32 * likes.nnz
        require_memory(needed, f"ExpoMF with {factors:,} factors", "Use fewer factors, or filter the data.")
        _warn_if_long(likes.shape, chosen)

        # While scores are small, this is WMF with alpha = 1 / odds, and a ridge that is p⁰ times WMF's.
        self._likes = likes.with_values(np.ones(likes.nnz))
        self._by_item = self._likes.transposed(threads)
        sides = Whole(self._likes), Whole(self._by_item)
        start, singular_values = spectral_start(*sides, factors, chosen["random_state"], threads)
        if chosen["mean_exposure"] is None:
            odds = np.sqrt(2 * np.pi / chosen["precision"]) / defaults.alpha(1)
            chosen["mean_exposure"] = rounded(odds / (1 + odds), _LEAST_EXPOSURE, _MOST_EXPOSURE)
        if chosen["regularization"] is None:
            chosen["regularization"] = rounded(chosen["precision"] * defaults.regularization(singular_values, 1), 1e-9)
        else:
            defaults.warn_of_collapse(chosen["regularization"], singular_values[0] * chosen["precision"])

        exposure = _first_exposure(self._by_item.lengths(), chosen)
        prior, ridge = _terms(exposure, chosen)
        items = start[:, :factors] * np.float32(np.sqrt(ridge / prior.posterior().mean()))
        self._now = _State(np.zeros((likes.n_rows, factors), np.float32), items, exposure, 0)
        if old is not None:
            self._now = _State(old.user_vectors, old.item_vectors, exposure, 0)

    @property
    def epochs_done(self) -> int:
        return self._now.epochs

    def run_epoch(self) -> None:
        params, (users, items, exposure, epochs) = self.params, self._now
        try:
            users, items, exposed = epoch(
                self._likes, self._by_item, users, items, *_terms(exposure, params), params["threads"]
            )
        except FloatingPointError:
            raise divergence("ExpoMF", epochs + 1, self.remedy) from None
        if params["prior"] == "learned":  # The mode of Beta(1 + s·U·m, 1 + s·U·(1 − m)) after Σ p successes in U.
            strength = params["prior_strength"]
            exposure = _bounded((strength * params["mean_exposure"] + exposed / len(users)) / (strength + 1))
        self._now = _State(users, items, exposure, epochs + 1)

    def state(self) -> dict[str, Array]:
        return self._now._asdict() | {"epochs": np.array([self.epochs_done])}

    def restore(self, state: dict[str, Array]) -> None:
        self._now = _State(state["users"], state["items"], state["exposure"], int(state["epochs"][0]))

    def snapshot(self, hurried: bool) -> Learned:
        users, items, exposure, threads = *self._now[:3], self.params["threads"]
        users, items = np.ascontiguousarray(users), np.ascontiguousarray(items)
        if self._old is not None:
            users, items = onto_basis(users, items, self._old.user_vectors, self._old.item_vectors)
        if not hurried:
            users = UserSolver.of(items, *_terms(exposure, self.params), threads).encode(self._likes, threads)
        items = _weighted(items, exposure, self.params)
        return Learned(users, items, np.zeros(len(items), np.float32), {"exposure": exposure})
