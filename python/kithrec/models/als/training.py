"""Training MF and WMF: a whole fit by epochs, and an update of some users and items."""

from dataclasses import replace
from typing import ClassVar

import numpy as np

from kithrec._native import kernels
from kithrec._native.padding import padded_copy
from kithrec._util.arrays import Array, Floats
from kithrec._util.limits import Choice, Limit, Real
from kithrec._util.resources import require_memory
from kithrec.data.blocks import BlockedMatrix
from kithrec.data.sparse import SparseRows
from kithrec.models.als.defaults import Defaults
from kithrec.models.als.solver import (
    CONVERGED,
    ROUGH,
    AlsState,
    LeastSquaresProblem,
    OrthogonalFactors,
    align_with_previous,
    solve_some_rows,
    spectral_start,
)
from kithrec.models.als.weights import UNWEIGHTED, AlsWeights, confidences, ridges, total_confidence
from kithrec.models.common.weighting import WEIGHTINGS, Weighting, mean_weight
from kithrec.training.algorithm import Iterative, Problem, Trainer
from kithrec.training.search_space import Choices, LinearRange, LogRange, Range, factor_range
from kithrec.training.update import Change
from kithrec.training.weights import Params

_SEARCHED_WEIGHTINGS = "binary", "linear", "log", "bm25", "tfidf"


class Als(Iterative[AlsWeights]):
    weights_type: type[AlsWeights] = AlsWeights
    limits: ClassVar[dict[str, Limit]] = {
        "alpha": Real(0, 1e9),
        "regularization": Real(1e-9, 1e12),
        "regularization_exponent": Real(0, 1),
        "weighting": Choice(*WEIGHTINGS),
    }
    divergence_remedy = 'Use weighting="log" for large values, a smaller alpha or more regularization.'
    places_new_items = True

    def start(self, problem: Problem[AlsWeights]) -> Trainer[AlsWeights]:
        return AlsTrainer(self.name, problem)

    def update_in_place(self, weights: AlsWeights, change: Change, threads: int) -> None:
        update_factors(weights, weights.user_vectors, change, threads)

    def search_space(self, rows: SparseRows, defaults: Params) -> dict[str, Range]:
        ranges = {
            "factors": factor_range(defaults),
            "regularization": LogRange.around(defaults["regularization"], 8, 3),
        }
        if "alpha" not in defaults:
            return ranges
        weightings: tuple[str, ...] = (
            ("log", "tfidf", "bm25") if (np.abs(rows.values) == 1).all() else _SEARCHED_WEIGHTINGS
        )
        if defaults["weighting"] == "scaled-tfidf":
            weightings += ("scaled-tfidf",)
        return ranges | {
            "alpha": LogRange.around(defaults["alpha"], 8, 8),
            "regularization_exponent": LinearRange(0, 1),
            "weighting": Choices(weightings),
        }

    def settings_at(self, rows: SparseRows, defaults: Params, point: Params) -> Params:
        """As in the defaults, alpha goes inversely as the mean weight, and the ridge as the mean confidence."""
        if "alpha" not in defaults:
            return point
        old = mean_weight(defaults["weighting"], rows)
        new = mean_weight((defaults | point)["weighting"], rows)
        settings = point | ({"alpha": point["alpha"] * old / new} if "alpha" in point else {})
        if "regularization" in point:
            settings["regularization"] *= (1 + (defaults | settings)["alpha"] * new) / (1 + defaults["alpha"] * old)
        return settings


class AlsSettings:
    """The parameters, as they are chosen from a local or a distributed matrix."""

    def __init__(self, matrix: BlockedMatrix, params: Params, is_text: bool) -> None:
        self._names = list(params)
        self._defaults = Defaults(matrix, is_text)
        self.chosen = chosen = self._defaults.before_weighting(UNWEIGHTED | params)
        self.weighting = Weighting.fit(chosen["weighting"], matrix)
        if chosen["alpha"] is None:
            chosen["alpha"] = self._defaults.alpha(matrix.total(self.weighting.total_weight) / matrix.length_sums()[1])

    def completed(self, singular_values: Array) -> Params:
        """The model's own, now that the ridge can be chosen too."""
        chosen = self.chosen
        if chosen["regularization"] is None:
            chosen["regularization"] = self._defaults.regularization(
                singular_values, chosen["alpha"], chosen["weighting"]
            )
        else:
            self._defaults.warn_of_collapse(chosen["regularization"], singular_values[0])
        return {name: chosen[name] for name in self._names}

    def weights(self, users: Floats, items: Floats, mean_confidence: Floats) -> AlsWeights:
        return AlsWeights(
            params={name: self.chosen[name] for name in self._names},
            user_vectors=users,
            item_vectors=items,
            item_bias=np.zeros(len(items), np.float32),
            mean_confidence=mean_confidence,
            idf=self.weighting.idf,
            mean_length=self.weighting.mean_length,
        )


class AlsTrainer(Trainer[AlsWeights]):
    def __init__(self, name: str, problem: Problem[AlsWeights]) -> None:
        matrix = problem.data.rows
        self._threads = problem.threads
        self._warm_start = problem.warm_start
        self._settings = AlsSettings(problem.data.matrix, problem.params, problem.data.is_text)
        chosen = self._settings.chosen
        factors = chosen["factors"]
        needed = 4 * (factors + 8) * 3 * sum(matrix.shape) + 24 * matrix.nnz
        require_memory(needed, f"{name} with {factors:,} factors", "Use fewer factors, or filter the data.")

        by_user = confidences(self._settings.weighting, chosen["alpha"], matrix)
        by_item = by_user.transposed(self._threads)
        start, singular_values = spectral_start(by_user, by_item, factors, chosen["random_state"], self._threads)
        self.params = self._settings.completed(singular_values)

        user_totals = total_confidence(by_user)
        item_totals = total_confidence(by_item)
        self._mean_confidence = np.array([user_totals.mean()], np.float32)
        self._users = LeastSquaresProblem(by_user, ridges(user_totals / self._mean_confidence, chosen))
        self._items = LeastSquaresProblem(by_item, ridges(item_totals / item_totals.mean(), chosen))
        self._has_one_ridge = chosen["regularization_exponent"] == 0
        if self._warm_start is None:
            self._state = AlsState.start(matrix.shape[0], start, factors, chosen["regularization"])
        else:
            self._state = AlsState.resume(self._warm_start.user_vectors, self._warm_start.item_vectors, self._threads)

    @property
    def epochs_done(self) -> int:
        return self._state.epochs

    def run_epoch(self) -> None:
        self._state = self._state.next(self._users, self._items, self._has_one_ridge, self._threads)

    def checkpoint_arrays(self) -> dict[str, Array]:
        users, (items, spectrum), factors, epochs = self._state
        padded = {"users": users, "items": items, "spectrum": spectrum}
        return {name: array[..., :factors] for name, array in padded.items()} | {"epochs": np.array([epochs])}

    def restore(self, arrays: dict[str, Array]) -> None:
        items = OrthogonalFactors(padded_copy(arrays["items"]), padded_copy(arrays["spectrum"][None])[0])
        self._state = AlsState(padded_copy(arrays["users"]), items, self._state.factors, int(arrays["epochs"][0]))

    def weights(self, in_a_hurry: bool) -> AlsWeights:
        state = self._state
        users = state.users if in_a_hurry else state.converged_users(self._users, self._threads)
        users = np.ascontiguousarray(users[:, : state.factors])
        items = np.ascontiguousarray(state.items.vectors[:, : state.factors])
        if (previous := self._warm_start) is not None:
            if not np.isfinite(users).all():  # The rotation would fail first.
                raise FloatingPointError
            users, items = align_with_previous(users, items, previous.user_vectors, previous.item_vectors)
        return replace(self._settings.weights(users, items, self._mean_confidence), params=self.params)


def update_factors(weights: AlsWeights, users: Floats, change: Change, threads: int) -> None:
    """Solves the changed `users`, then the changed items against them, and then those users to convergence."""
    history = change.data.rows
    items = weights.item_vectors
    if weights.idf is not None and len(change.new_items):
        idf = Weighting.fit(weights.weighting.name, history).idf
        assert idf is not None
        weights.idf[change.new_items] = idf[change.new_items]
    confidence = weights.confidences(history)
    by_item = confidence.columns_as_rows(change.items)
    mean_total = (confidence.absolute_sum() - confidence.nnz) / len(items) + len(users)
    user_problem = weights.user_problem(history.take(change.users))
    item_problem = LeastSquaresProblem(by_item, ridges(total_confidence(by_item) / mean_total, weights.params))

    gram = kernels.gram(items, threads)
    before = items[change.items]
    users[change.users] = solve_some_rows(user_problem, items, gram, users[change.users], ROUGH, threads)
    after = solve_some_rows(item_problem, users, kernels.gram(users, threads), before, ROUGH, threads)
    items[change.items] = after
    gram += kernels.gram(after, threads) - kernels.gram(before, threads)
    users[change.users] = solve_some_rows(user_problem, items, gram, users[change.users], CONVERGED, threads)
