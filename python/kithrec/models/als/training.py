"""Training MF and WMF: a whole fit by epochs, and an update of some users and items."""

from dataclasses import replace
from typing import ClassVar

import numpy as np

from kithrec._native.padding import Layout, padded_copy, plain_product
from kithrec._util.arrays import Array, Floats
from kithrec._util.limits import Choice, Limit, Real
from kithrec._util.resources import release_freed_memory, require_memory
from kithrec.data.blocks import BlockedMatrix
from kithrec.data.sparse import SparseRows
from kithrec.models.als.defaults import Defaults
from kithrec.models.als.solver import (
    CONVERGED,
    AlsState,
    LeastSquaresProblem,
    OrthogonalFactors,
    Pending,
    align_with_previous,
    is_sensitive,
    solve,
    spectral_start,
    training_layout,
)
from kithrec.models.als.update import with_rows_solved
from kithrec.models.als.weights import UNWEIGHTED, AlsWeights, confidences, ridges, total_confidence
from kithrec.models.common.weighting import WEIGHTINGS, Weighting, mean_weight
from kithrec.training.algorithm import Iterative, Problem, Trainer
from kithrec.training.search_space import Choices, LinearRange, LogRange, Range, factor_range
from kithrec.training.update import Change
from kithrec.training.weights import Params

_SEARCHED_WEIGHTINGS = "binary", "linear", "log", "bm25", "tfidf"
_MANY_BYTES = 32 << 20  # In the factors. From here on, room is made for their copies in floats.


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
    rough_epochs = 6  # With four, Blend lost 1% of its recall on sparse validation data.

    def start(self, problem: Problem[AlsWeights]) -> Trainer[AlsWeights]:
        return AlsTrainer(self.name, problem)

    def updated(self, weights: AlsWeights, change: Change, threads: int) -> AlsWeights:
        if change.removes:
            weights = weights.realigned(change.old_user_rows, change.old_item_rows)
        return with_rows_solved(weights, change, threads)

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
        """Rescale `point`: alpha goes inversely as the mean weight, and the ridge as the mean confidence."""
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
        """Return the model's parameters, with the ridge chosen from the `singular_values` unless it was given."""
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


def checkpointed_factors(arrays: dict[str, Array]) -> dict[str, Pending]:
    """Return the users' and the items' factors in a checkpoint. An older cluster's has no change pending."""
    none = np.eye(len(arrays["spectrum"]), dtype=np.float32)
    return {
        side: Pending(np.array(arrays[side]), np.array(arrays.get(f"{side}_change", none)))
        for side in ("users", "items")
    }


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
        layout = training_layout(matrix.shape, factors, is_sensitive(by_user))
        start, singular_values = spectral_start(by_user, by_item, layout, chosen["random_state"], self._threads)
        self.params = self._settings.completed(singular_values)

        user_totals = total_confidence(by_user)
        item_totals = total_confidence(by_item)
        self._mean_confidence = np.array([user_totals.mean()], np.float32)
        self._users = LeastSquaresProblem(by_user, ridges(user_totals / self._mean_confidence, chosen))
        self._items = LeastSquaresProblem(by_item, ridges(item_totals / item_totals.mean(), chosen))
        self._has_one_ridge = chosen["regularization_exponent"] == 0
        if self._warm_start is None:
            self._state = AlsState.start(start, layout, chosen["regularization"])
        else:
            self._state = AlsState.resume(
                self._warm_start.user_vectors, self._warm_start.item_vectors, layout, self._threads
            )

    @property
    def epochs_done(self) -> int:
        return self._state.epochs

    def run_epoch(self) -> None:
        self._state = self._state.next(self._users, self._items, self._has_one_ridge, self._threads)

    def checkpoint_arrays(self) -> dict[str, Array]:
        users, items, spectrum, layout, epochs = self._state
        arrays = {"spectrum": spectrum, "epochs": np.array([epochs])}
        assert users is not None
        for name, side in (("users", users), ("items", items)):
            arrays[name] = plain_product(side.stored, np.eye(layout.factors), self._threads)
            arrays[f"{name}_change"] = np.ascontiguousarray(side.change, np.float32)
        return arrays

    def restore(self, arrays: dict[str, Array]) -> None:
        users, items = checkpointed_factors(arrays).values()
        self._state = AlsState(users, items, arrays["spectrum"], self._state.layout, int(arrays["epochs"][0]))

    def weights(self, in_a_hurry: bool) -> AlsWeights:
        factors = self._state.layout.factors
        start = self._state.users
        assert start is not None
        if start.stored.nbytes + self._state.items.stored.nbytes >= _MANY_BYTES and not in_a_hurry:
            release_freed_memory()
        items = self._state.items.plain(self._threads)
        users = start.plain(self._threads)
        if not in_a_hurry:
            fixed = items if Layout(factors).width == factors else padded_copy(items)
            solve(self._users, OrthogonalFactors.of(fixed, self._state.spectrum), users, CONVERGED, self._threads)
        if (previous := self._warm_start) is not None:
            if not np.isfinite(users).all():  # The rotation would fail first.
                raise FloatingPointError
            users, items = align_with_previous(users, items, previous.user_vectors, previous.item_vectors)
        return replace(self._settings.weights(users, items, self._mean_confidence), params=self.params)
