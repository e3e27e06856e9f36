"""Training ExpoMF: its defaults, a whole fit by epochs, and an update of some users and items."""

from typing import Any, ClassVar, NamedTuple

import numpy as np

from kithrec._native.padding import Layout
from kithrec._util.arrays import Array, Floats
from kithrec._util.limits import Choice, Integer, Limit, Real
from kithrec._util.messages import warn
from kithrec._util.resources import require_memory
from kithrec.data.sparse import SparseRows
from kithrec.models.als.defaults import Defaults
from kithrec.models.als.solver import align_with_previous, spectral_start
from kithrec.models.common.rules_of_thumb import dense_seconds, rounded
from kithrec.models.expomf.em import FOLD_IN_ROUNDS, ItemSolver, epoch
from kithrec.models.expomf.sample import Sampling
from kithrec.models.expomf.weights import (
    LEAST_EXPOSURE,
    MOST_EXPOSURE,
    ExposureWeights,
    clipped_exposure,
    prior_and_ridge,
    ranking_vectors,
    user_solver,
)
from kithrec.training.algorithm import Iterative, Problem, Trainer, with_defaults
from kithrec.training.search_space import Choices, LogRange, Range, factor_range
from kithrec.training.update import Change
from kithrec.training.weights import Params

_DEFAULTS: dict[str, Any] = {
    "epochs": 6,
    "prior": "constant",
    "precision": 1.0,
    "prior_strength": 1.0,
    "sample_size": 1024,
}
_PRIORS = "constant", "frequency", "learned"
_LONG_FIT_SECONDS = 1800
_EVERY_COLUMN = 2**31 - 1


class ExposureEm(Iterative[ExposureWeights]):
    weights_type = ExposureWeights
    limits: ClassVar[dict[str, Limit]] = {
        "prior": Choice(*_PRIORS),
        "mean_exposure": Real(LEAST_EXPOSURE, MOST_EXPOSURE),
        "prior_strength": Real(0, 1e6),
        "precision": Real(1e-3, 1e3),
        "regularization": Real(1e-9, 1e12),
        "ranking": Choice("preference", "click"),
        "sample_size": Integer(1, _EVERY_COLUMN),
    }
    added_params: ClassVar[Params] = {"ranking": "preference", "sample_size": _EVERY_COLUMN}
    divergence_remedy = "Use more regularization, or a larger mean_exposure."
    places_new_items = True

    def start(self, problem: Problem[ExposureWeights]) -> Trainer[ExposureWeights]:
        return _ExposureTrainer(problem)

    def update_in_place(self, weights: ExposureWeights, change: Change, threads: int) -> None:
        """Solve the changed users, then the changed items against them, and then those users again."""
        params = weights.params
        likes = change.data.rows.likes()
        users = weights.user_vectors
        items = weights.preference_vectors()
        weights.exposure[change.new_items] = _first_exposure(likes.column_counts(), params)[change.new_items]
        prior, ridge = prior_and_ridge(weights.exposure, params)
        by_user = likes.take(change.users)
        users[change.users] = user_solver(items, weights.exposure, params, threads).encode(by_user, threads)
        sampling = Sampling.of(params)
        solver = ItemSolver.of(users, prior._replace(odds=prior.odds[change.items]), ridge, sampling, threads)
        items[change.items] = solver.refine(likes.columns_as_rows(change.items), items[change.items], threads)
        users[change.users] = user_solver(items, weights.exposure, params, threads).encode(by_user, threads)
        weights.item_vectors[change.items] = ranking_vectors(
            items[change.items], weights.exposure[change.items], params
        )

    def search_space(self, rows: SparseRows, defaults: Params) -> dict[str, Range]:
        return {
            "factors": factor_range(defaults),
            "prior": Choices(_PRIORS),
            "mean_exposure": LogRange.around(defaults["mean_exposure"], 4, 4),
            "prior_strength": LogRange.around(defaults["prior_strength"], 4, 4),
            "precision": LogRange.around(defaults["precision"], 3, 3),
            "regularization": LogRange.around(defaults["regularization"], 8, 3),
        }

    def settings_at(self, rows: SparseRows, defaults: Params, point: Params) -> Params:
        """Scale the ridge of `point` with its precision, since only their ratio enters a solve."""
        ratio = (defaults | point)["precision"] / defaults["precision"]
        return point | ({"regularization": point["regularization"] * ratio} if "regularization" in point else {})

    def estimated_seconds(self, rows: SparseRows, given: Params) -> float:
        return _seconds(rows.shape, _DEFAULTS | {"factors": Defaults(rows, False).factors()} | given)


def _first_exposure(counts: Array, params: Params) -> Floats:
    shape = counts / counts.mean() if params["prior"] == "frequency" else np.ones(len(counts))
    return clipped_exposure(params["mean_exposure"] * shape)


def _seconds(shape: tuple[int, int], params: Params) -> float:
    """Estimate the time of a fit's E-steps. A step from users of zeros needs none."""
    users, items = shape
    size = Sampling.of(params).size
    factors, epochs, threads = (params[name] for name in ("factors", "epochs", "threads"))
    for_users = dense_seconds((users, min(items, size)), factors, epochs + FOLD_IN_ROUNDS - 2, threads)
    return for_users + dense_seconds((items, min(users, size)), factors, epochs, threads)


def _warn_if_long(shape: tuple[int, int], params: Params) -> None:
    if (seconds := _seconds(shape, params)) > _LONG_FIT_SECONDS:
        warn(
            f"ExpoMF on {shape[0]:,} × {shape[1]:,} pairs will take about {seconds / 3600:,.1f} hours. "
            "Use a smaller sample_size, filter the data, or use WMF."
        )


class _EmState(NamedTuple):
    users: Floats
    items: Floats  # β
    exposure: Floats
    epochs: int


class _ExposureTrainer(Trainer[ExposureWeights]):
    def __init__(self, problem: Problem[ExposureWeights]) -> None:
        likes = problem.data.rows.likes()
        threads = problem.threads
        defaults = Defaults(likes, problem.data.is_text)
        params = with_defaults(problem.params, _DEFAULTS | {"factors": defaults.factors()})
        params["ranking"] = params["ranking"] or ("click" if params["prior"] == "frequency" else "preference")
        self.params = params
        factors = params["factors"]
        needed = 4 * (factors + 8) * 6 * sum(likes.shape) + 32 * likes.nnz
        require_memory(needed, f"ExpoMF with {factors:,} factors", "Use fewer factors, or filter the data.")
        _warn_if_long(likes.shape, params)

        # While scores are small, this is WMF with alpha = 1 / odds, and a ridge that is p⁰ times WMF's.
        self._likes = likes.with_values(np.ones(likes.nnz))
        self._by_item = self._likes.transposed(threads)
        start, singular_values = spectral_start(
            self._likes, self._by_item, Layout(factors), params["random_state"], threads
        )
        if params["mean_exposure"] is None:
            odds = np.sqrt(2 * np.pi / params["precision"]) / defaults.alpha(1)
            params["mean_exposure"] = rounded(odds / (1 + odds), LEAST_EXPOSURE, MOST_EXPOSURE)
        if params["regularization"] is None:
            params["regularization"] = rounded(params["precision"] * defaults.regularization(singular_values, 1), 1e-9)
        else:
            defaults.warn_of_collapse(params["regularization"], singular_values[0] * params["precision"])

        exposure = _first_exposure(self._by_item.lengths(), params)
        previous = problem.warm_start
        self._warm_start = None if previous is None else (previous.user_vectors, previous.preference_vectors())
        if self._warm_start is None:
            prior, ridge = prior_and_ridge(exposure, params)
            items = start.plain(threads) * np.float32(np.sqrt(ridge / prior.posterior().mean()))
            self._state = _EmState(np.zeros((likes.n_rows, factors), np.float32), items, exposure, 0)
        else:
            self._state = _EmState(*self._warm_start, exposure, 0)

    @property
    def epochs_done(self) -> int:
        return self._state.epochs

    def run_epoch(self) -> None:
        params = self.params
        users, items, exposure, epochs = self._state
        prior, ridge = prior_and_ridge(exposure, params)
        # A new sample for each epoch, so that the factors cannot adapt to one sample's errors.
        sampling = Sampling.of(params, seed=epochs + 1)
        users, items, exposed = epoch(
            self._likes, self._by_item, users, items, prior, ridge, sampling, params["threads"]
        )
        if params["prior"] == "learned":  # The mode of Beta(1 + s·U·m, 1 + s·U·(1 − m)) after Σ p successes in U.
            strength = params["prior_strength"]
            exposure = clipped_exposure((strength * params["mean_exposure"] + exposed / len(users)) / (strength + 1))
        self._state = _EmState(users, items, exposure, epochs + 1)

    def checkpoint_arrays(self) -> dict[str, Array]:
        return self._state._asdict() | {"epochs": np.array([self.epochs_done])}

    def restore(self, arrays: dict[str, Array]) -> None:
        self._state = _EmState(arrays["users"], arrays["items"], arrays["exposure"], int(arrays["epochs"][0]))

    def weights(self, in_a_hurry: bool) -> ExposureWeights:
        users = np.ascontiguousarray(self._state.users)
        items = np.ascontiguousarray(self._state.items)
        exposure = self._state.exposure
        threads = self.params["threads"]
        if self._warm_start is not None:
            users, items = align_with_previous(users, items, *self._warm_start)
        if not in_a_hurry:
            users = user_solver(items, exposure, self.params, threads).encode(self._likes, threads)
        return ExposureWeights(
            params=self.params,
            user_vectors=users,
            item_vectors=ranking_vectors(items, exposure, self.params),
            item_bias=np.zeros(len(items), np.float32),
            exposure=exposure,
        )
