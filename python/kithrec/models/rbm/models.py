"""The restricted Boltzmann machines of Nguyen and Lauw 2016, "Representation Learning for Homophilic Preferences"."""

from typing import Any, Self

from kithrec._util.limits import RandomState
from kithrec.models.base import Model
from kithrec.models.rbm.algorithm import ContrastiveDivergence
from kithrec.models.rbm.defaults import PAPER, PAPER_SPARSITY
from kithrec.models.rbm.weights import DeepWeights, RbmWeights, WingWeights


class _Boltzmann(Model):
    """The constructor and the preset that the RBMs share."""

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
        self._keep_arguments(locals())

    @classmethod
    def paper(cls, **overrides: Any) -> Self:
        """Return an unfitted model at the settings of Nguyen and Lauw 2016, and kithrec's where the paper gives none.

        `overrides` are parameters that take the place of the paper's.

        Examples
        --------
        >>> import kithrec as kr
        >>> kr.RBM.paper(epochs=10).get_params()["learning_rate"]
        0.003
        """
        model = cls()
        preset = {name: value for name, value in PAPER.items() if name in model.get_params()}
        return model.set_params(**preset | PAPER_SPARSITY[cls._algorithm.name] | overrides)


class RBM(_Boltzmann):
    """A restricted Boltzmann machine over a user's likes (Nguyen and Lauw 2016, Eq. 1 to 4 and 10 to 12).

    With likes ``x`` and hidden units ``h``, the energy is ``E = −a·x − b·h − xᵀWh``. It is trained by contrastive
    divergence. A user's vector is ``P(h = 1 | x) = σ(b + Wᵀx)``, and a score is the item's log-odds given that.
    ``RBM.paper()`` has the paper's settings.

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

    _algorithm = ContrastiveDivergence("RBM", RbmWeights)


class SocialRBMWing(_Boltzmann):
    """An :class:`RBM` that also observes whom a user follows (Nguyen and Lauw 2016, Eq. 5 to 12).

    A second visible layer ``y`` marks the user and their friends: ``E = −a·x − b·h − c·y − xᵀWh − yᵀUh``. A user's
    vector is ``σ(b + Wᵀx + Uᵀy)``, so a new one is encoded from items, friends or both.

    Its parameters are those of :class:`RBM`.

    Examples
    --------
    >>> import kithrec as kr
    >>> model = kr.SocialRBMWing(factors=8, epochs=3).fit(kr.datasets.synthetic(users=200, friends=8, random_state=0))
    >>> len(model.recommend_for(friends=[0, 1], n=5))
    5
    """

    _algorithm = ContrastiveDivergence("SocialRBMWing", WingWeights)


class SocialRBMDeep(_Boltzmann):
    """A deep Boltzmann machine with a group of top units for each user (Nguyen and Lauw 2016, Eq. 13 to 18).

    ``E = −a·x − b¹·h¹ − b²·h² − xᵀW¹h¹ − h¹ᵀW²h²``, where only a user's own group of ``h²``, and those of the users
    whom they follow, exist for them. Their vector is the mean field of ``h¹``. It has the parameters of :class:`RBM`,
    and these.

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

    Examples
    --------
    >>> import kithrec as kr
    >>> data = kr.datasets.synthetic(users=200, friends=8, random_state=0)
    >>> kr.SocialRBMDeep(factors=8, epochs=3, pretraining_epochs=2).fit(data).user_embeddings_.shape
    (200, 8)
    """

    _algorithm = ContrastiveDivergence("SocialRBMDeep", DeepWeights)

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
        self._keep_arguments(locals())
