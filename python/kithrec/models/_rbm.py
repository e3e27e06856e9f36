"""The restricted Boltzmann machines of Nguyen and Lauw 2016, "Representation Learning for Homophilic Preferences"."""

from typing import Any, ClassVar, Self

import numpy as np

from .._arrays import Array, Floats
from .._limits import Integer, Limit, RandomState, Real
from .._native import kernels
from .._resources import require_memory
from ..data._ids import require_countable
from ..data._interactions import Interactions
from ..data._sparse import SparseRows
from . import _rbm_defaults
from ._base import Model
from ._changes import Change
from ._estimator import SHARED_LIMITS
from ._fitted import Fitted, Learned
from ._friends_taste import friends_taste, own_vectors, recast, vote_shapes, votes
from ._padding import padded_copy
from ._ranges import Range, Scale, Span, factor_range
from ._rbm_training import Machine, RbmTrainer, sigmoid, weighted_sums
from ._requests import NewRows
from ._training import Trainer

_ACTIVATION, _PENALTY = Real(0, 1), Real(0, 1e6)


class _Boltzmann(Model):
    _patience = 20
    _limits: ClassVar[dict[str, Limit]] = SHARED_LIMITS | {
        "learning_rate": Real(0, 100, above_low=True),
        "batch_size": Integer(1, 2**31 - 1),
        "momentum": Real(0, 0.999),
        "weight_decay": Real(0, 100),
        "gibbs_steps": Integer(1, 10_000),
        "sparsity_target": _ACTIVATION,
        "sparsity_penalty": _PENALTY,
        "initial_scale": Real(0, 100),
        "group_size": Integer(1, 1024),
        "pretraining_epochs": Integer(0, 1_000_000),
        "mean_field_steps": Integer(1, 1000),
        "top_sparsity_target": _ACTIVATION,
        "top_sparsity_penalty": _PENALTY,
    }

    def __init__(
        self,
        *,
        factors: int | None = None,
        epochs: int | None = None,
        learning_rate: float | None = None,
        batch_size: int | None = None,
        momentum: float | None = None,
        weight_decay: float | None = None,
        gibbs_steps: int | None = None,
        sparsity_target: float | None = None,
        sparsity_penalty: float | None = None,
        initial_scale: float | None = None,
        threads: int | None = None,
        random_state: RandomState = None,
    ) -> None:
        self._store(locals())

    @classmethod
    def paper(cls, **overrides: Any) -> Self:
        """The model at the paper's settings, with kithrec's choices where the paper gives none."""
        model = cls()
        preset = {name: value for name, value in _rbm_defaults.PAPER.items() if name in model.get_params()}
        preset |= _rbm_defaults.PAPER_SPARSITY[cls._name]
        return model.set_params(**preset | overrides)

    def _start(self, data: Interactions, params: dict[str, Any], old: Learned | None) -> Trainer:
        everyone = NewRows.of_training(data._rows, data._graph)
        likes = data._rows.likes()
        params = _rbm_defaults.chosen(params, likes)
        social_units = data.shape[0] * params.get("group_size", 1) * self._uses_friends
        require_countable(data.shape[1] + social_units, "unit")
        rows = 4 * (data.shape[1] + social_units) + 2 * data.shape[0] + 14 * min(params["batch_size"], data.shape[0])
        needed = 4 * (params["factors"] + 16) * rows + 32 * (
            likes.nnz + everyone.links.nnz * params.get("group_size", 1)
        )
        require_memory(
            needed, f"{self._name} with {params['factors']:,} factors", "Use fewer factors, or filter the data."
        )

        def finish(machine: Machine) -> Learned:
            n_items = data.shape[1]
            learned = Learned(
                machine.weights[:0],
                machine.weights[:n_items],
                machine.visible_bias[:n_items],
                self._extra(machine, n_items),
            )
            means = self._hidden(learned, params, everyone, params["threads"])
            if self._uses_friends:
                learned.extra.update(votes(means, likes.lengths() > 0, everyone.links))
            return learned._replace(user_vectors=self._filled_in(means, learned, everyone, params["threads"]))

        # A user with no likes is missing data, not someone who likes nothing, and is left out of training.
        visible, top_units = self._units(likes, everyone, params)
        start = None if old is None else self._machine(old)
        return RbmTrainer(self._name, params, visible, np.flatnonzero(likes.lengths()), top_units, finish, start)

    def _revise(self, change: Change, threads: int) -> None:
        if self._uses_friends:
            learned, everyone = change.fitted.learned, change.everyone()
            has_likes, means = everyone.history.likes().lengths() > 0, own_vectors(learned.extra)
            means[change.users] = self._hidden(learned, change.fitted.params, everyone.take(change.users), threads)
            listeners = recast(learned.extra, means, has_likes, everyone.links, change.users)
            change = change._replace(users=np.union1d(change.users, listeners[~has_likes[listeners]]))
        super()._revise(change, threads)

    def _ranges(self, data: Interactions, defaults: dict[str, Any]) -> dict[str, Range]:
        ranges = {
            name: Scale.around(defaults[name], 4, 4) for name in ("learning_rate", "weight_decay", "initial_scale")
        }
        return ranges | {
            "factors": factor_range(defaults),
            "momentum": Span(0.5, 0.9),
            "sparsity_target": Span(0.05, 0.5),
            "sparsity_penalty": Span(0, 2),
        }

    def _encode(self, fitted: Fitted, rows: NewRows, threads: int) -> Floats:
        means = self._hidden(fitted.learned, fitted.params, rows, threads)
        return self._filled_in(means, fitted.learned, rows, threads)

    def _hidden(self, learned: Learned, params: dict[str, Any], rows: NewRows, threads: int) -> Floats:
        inputs = weighted_sums(rows.history.likes(), learned.item_vectors, threads)
        inputs[:, : params["factors"]] += learned.extra["hidden_bias"]
        return np.ascontiguousarray(self._activate(inputs, learned, params, rows, threads)[:, : params["factors"]])

    def _filled_in(self, means: Floats, learned: Learned, rows: NewRows, threads: int) -> Floats:
        """The equations take no likes as disliking everything. Such a user gets their friends' mean, or zero."""
        empty = np.flatnonzero(rows.history.likes().lengths() == 0)
        means[empty] = friends_taste(rows.links.take(empty), learned.extra, threads) if self._uses_friends else 0
        return means

    def _units(self, likes: SparseRows, rows: NewRows, params: dict[str, Any]) -> tuple[SparseRows, SparseRows | None]:
        """Each user's visible units that are on, and the top units that exist for them."""
        return likes, None

    def _activate(
        self, inputs: Floats, learned: Learned, params: dict[str, Any], rows: NewRows, threads: int
    ) -> Floats:
        """From the hidden units' padded input from items and bias, to their means."""
        return sigmoid(inputs)

    def _extra(self, machine: Machine, n_items: int) -> dict[str, Floats]:
        return {"hidden_bias": machine.hidden_bias}

    def _machine(self, learned: Learned) -> Machine:
        return Machine(learned.item_vectors, learned.item_bias, learned.extra["hidden_bias"])

    @classmethod
    def _extra_shapes(cls, params: dict[str, Any], n_users: int, n_items: int) -> dict[str, tuple[int, ...]]:
        shapes: dict[str, tuple[int, ...]] = {"hidden_bias": (params["factors"],)}
        units = n_users * params.get("group_size", 1)
        social = {"social_weights": (units, params["factors"]), "social_bias": (units,)}
        return shapes | social | vote_shapes(n_users, params["factors"]) if cls._uses_friends else shapes


class RBM(_Boltzmann):
    """A restricted Boltzmann machine over a user's likes, trained by contrastive divergence (Eq. 1 to 4 and 10 to 12).

    A user's vector is the hidden units' probabilities, and a score is the log-odds of the item given those.
    ``RBM.paper()`` has the settings of Nguyen and Lauw 2016.

    Parameters
    ----------
    factors
        The number of hidden units.
    epochs, batch_size
        Passes over the users, and the most users in one step.
    learning_rate, momentum, weight_decay
        A step is ``V ← momentum·V + learning_rate·(gradient − weight_decay·W)`` and ``W ← W + V``. Biases do not decay.
    gibbs_steps
        The n of CD-n.
    sparsity_target, sparsity_penalty
        τ and λ of the penalty ``λ Σ (τ − a hidden unit's mean activation in the batch)²``.
    initial_scale
        The standard deviation of the first weights.
    threads, random_state
        As for :class:`WMF`.

    Examples
    --------
    >>> import kithrec as kr
    >>> model = kr.RBM(factors=20, epochs=10, random_state=0).fit(kr.datasets.synthetic(random_state=0))
    >>> model.user_embeddings_.shape
    (1000, 20)
    """

    _name = "RBM"


class SocialRBMWing(_Boltzmann):
    """An :class:`RBM` that also observes whom a user follows, and the user themselves (Eq. 5 to 12).

    The parameters are those of :class:`RBM`. A new user is encoded from items, friends or both.
    """

    _name = "SocialRBMWing"
    _uses_friends = True

    def _units(self, likes: SparseRows, rows: NewRows, params: dict[str, Any]) -> tuple[SparseRows, SparseRows | None]:
        return likes.beside(rows.circle()), None

    def _activate(
        self, inputs: Floats, learned: Learned, params: dict[str, Any], rows: NewRows, threads: int
    ) -> Floats:
        inputs += weighted_sums(rows.circle(), learned.extra["social_weights"], threads)
        return sigmoid(inputs)

    def _extra(self, machine: Machine, n_items: int) -> dict[str, Floats]:
        social = {"social_weights": machine.weights[n_items:], "social_bias": machine.visible_bias[n_items:]}
        return super()._extra(machine, n_items) | social

    def _machine(self, learned: Learned) -> Machine:
        weights = np.vstack([learned.item_vectors, learned.extra["social_weights"]])
        bias = np.concatenate([learned.item_bias, learned.extra["social_bias"]])
        return Machine(weights, bias, learned.extra["hidden_bias"])


class SocialRBMDeep(_Boltzmann):
    """A deep Boltzmann machine whose top layer has a group of units for each user (Eq. 13 to 18).

    Only a user's own group, and those of the users whom they follow, exist for them. Their vector is the middle layer's
    mean field. The parameters are those of :class:`RBM`, and these:

    Parameters
    ----------
    group_size
        Top units for each user.
    pretraining_epochs
        For each of the two layers, before the `epochs` of both together.
    mean_field_steps
        The most rounds of Eq. 16 and 17. They stop sooner once nothing changes.
    top_sparsity_target, top_sparsity_penalty
        τ₂ and λ₂. A top unit's mean is over the users of the batch for whom it exists.
    """

    _name = "SocialRBMDeep"
    _uses_friends = True

    def __init__(
        self,
        *,
        factors: int | None = None,
        epochs: int | None = None,
        learning_rate: float | None = None,
        batch_size: int | None = None,
        momentum: float | None = None,
        weight_decay: float | None = None,
        gibbs_steps: int | None = None,
        sparsity_target: float | None = None,
        sparsity_penalty: float | None = None,
        initial_scale: float | None = None,
        group_size: int | None = None,
        pretraining_epochs: int | None = None,
        mean_field_steps: int | None = None,
        top_sparsity_target: float | None = None,
        top_sparsity_penalty: float | None = None,
        threads: int | None = None,
        random_state: RandomState = None,
    ) -> None:
        self._store(locals())

    def _units(self, likes: SparseRows, rows: NewRows, params: dict[str, Any]) -> tuple[SparseRows, SparseRows | None]:
        return likes, _groups(rows.circle(), params["group_size"])

    def _activate(
        self, inputs: Floats, learned: Learned, params: dict[str, Any], rows: NewRows, threads: int
    ) -> Floats:
        # Only the units in use are padded, so that one request does not copy the whole layer.
        units = _groups(rows.circle(), params["group_size"])
        used, places = np.unique(units.indices, return_inverse=True)
        units = units._replace(indices=places.astype(np.int32), n_columns=len(used))
        weights, bias = padded_copy(learned.extra["social_weights"][used]), learned.extra["social_bias"][used]
        kernels.rbm_mean_field(units, weights, bias, params["factors"], params["mean_field_steps"], inputs, threads)
        return inputs

    def _extra(self, machine: Machine, n_items: int) -> dict[str, Floats]:
        assert machine.top_weights is not None
        assert machine.top_bias is not None
        return super()._extra(machine, n_items) | {
            "social_weights": machine.top_weights,
            "social_bias": machine.top_bias,
        }

    def _machine(self, learned: Learned) -> Machine:
        top = learned.extra["social_weights"], learned.extra["social_bias"]
        return Machine(learned.item_vectors, learned.item_bias, learned.extra["hidden_bias"], *top)


def _groups(circle: SparseRows, size: int) -> SparseRows:
    """User j's units are j·size to (j + 1)·size − 1."""
    units: Array = (circle.indices[:, None] * size + np.arange(size, dtype=np.int32)).ravel()
    return SparseRows(circle.indptr * size, units, np.ones(len(units), np.float32), circle.n_columns * size)
