"""A fit of MF or WMF: from values and settings to the terms of the objective, and then its epochs."""

from functools import partial
from typing import Any

import numpy as np

from .._arrays import Array, Floats
from .._resources import require_memory
from ..data._blocks import Blocks
from ..data._sparse import SparseRows
from . import _weighting
from ._als import Alternation, Basis, Half, onto_basis, spectral_start
from ._fitted import Learned
from ._padding import padded_copy
from ._training import Trainer, divergence
from ._wmf_defaults import Defaults

UNWEIGHTED: dict[str, Any] = {"alpha": 0.0, "weighting": "binary", "regularization_exponent": 0.0}


def confidences(params: dict[str, Any], extra: dict[str, Floats], rows: SparseRows) -> SparseRows:
    """An overflow is found later, as vectors that are not finite."""
    weights = _weighting.weights(params["weighting"], rows, extra)
    with np.errstate(over="ignore"):
        weights *= np.float32(params["alpha"])
    weights += 1
    return rows.with_values(np.copysign(weights, rows.values, out=weights))


def total_confidence(confidence: SparseRows) -> Array:
    """Σ c over all of a row's pairs, stored or not."""
    totals: Array = confidence.with_values(np.abs(confidence.values)).row_sums() - confidence.lengths()
    return totals + confidence.n_columns


def ridges(relative_confidence: Array, params: dict[str, Any]) -> Floats:
    ridge: Array = params["regularization"] * relative_confidence ** params["regularization_exponent"]
    return ridge.clip(max=1e30).astype(np.float32)


class AlsTrainer(Trainer):
    remedy = 'Use weighting="log" for large values, a smaller alpha or more regularization.'

    def __init__(self, name: str, rows: Blocks, is_text: bool, params: dict[str, Any], old: Learned | None) -> None:
        self._name, self._threads, self._old = name, params["threads"], old
        defaults = Defaults(rows, is_text)
        chosen = defaults.before_weighting(UNWEIGHTED | params)
        factors = chosen["factors"]
        needed = 4 * (factors + 8) * 3 * sum(rows.shape) + 24 * rows.entries_here
        require_memory(needed, f"{name} with {factors:,} factors", "Use fewer factors, or filter the data.")

        self._extra = _weighting.statistics(chosen["weighting"], rows)
        if chosen["alpha"] is None:
            total_weight = rows.total(partial(_weighting.total_weight, chosen["weighting"], self._extra))
            chosen["alpha"] = defaults.alpha(total_weight / int(rows.lengths().sum()))
        by_user = rows.mapped(partial(confidences, dict(chosen), dict(self._extra)))
        by_item = by_user.transposed(self._threads)
        try:
            start, singular_values = spectral_start(by_user, by_item, factors, chosen["random_state"], self._threads)
        except FloatingPointError:
            raise divergence(name, 1, self.remedy) from None
        if chosen["regularization"] is None:
            chosen["regularization"] = defaults.regularization(singular_values, chosen["alpha"])
        else:
            defaults.warn_of_collapse(chosen["regularization"], singular_values[0])

        totals = by_user.per_row(total_confidence), by_item.per_row(total_confidence)
        self._extra["mean_confidence"] = np.array([totals[0].mean()], np.float32)
        self._users = Half(by_user, ridges(totals[0] / self._extra["mean_confidence"], chosen))
        self._items = Half(by_item, ridges(totals[1] / totals[1].mean(), chosen))
        self._even_ridge = chosen["regularization_exponent"] == 0
        if old is None:
            self._now = Alternation.start(rows.shape[0], start, factors, chosen["regularization"])
        else:
            self._now = Alternation.resume(old.user_vectors, old.item_vectors, self._threads)
        self.params = {name: chosen[name] for name in params}

    @property
    def epochs_done(self) -> int:
        return self._now.epochs

    def run_epoch(self) -> None:
        try:
            self._now = self._now.next(self._users, self._items, self._even_ridge, self._threads)
        except FloatingPointError:
            raise divergence(self._name, self.epochs_done + 1, self.remedy) from None

    def state(self) -> dict[str, Array]:
        users, (items, spectrum), factors, epochs = self._now
        padded = {"users": users, "items": items, "spectrum": spectrum}
        return {name: array[..., :factors] for name, array in padded.items()} | {"epochs": np.array([epochs])}

    def restore(self, state: dict[str, Array]) -> None:
        items = Basis(padded_copy(state["items"]), padded_copy(state["spectrum"][None])[0])
        self._now = Alternation(padded_copy(state["users"]), items, self._now.factors, int(state["epochs"][0]))

    def snapshot(self, hurried: bool) -> Learned:
        users = self._now.users if hurried else self._now.converged_users(self._users, self._threads)
        if self._old is not None and not np.isfinite(users).all():  # The rotation would fail first.
            raise divergence(self._name, self.epochs_done, self.remedy)
        users, items = (np.ascontiguousarray(side[:, : self._now.factors]) for side in (users, self._now.items.vectors))
        if self._old is not None:
            users, items = onto_basis(users, items, self._old.user_vectors, self._old.item_vectors)
        return Learned(users, items, np.zeros(len(items), np.float32), self._extra)
