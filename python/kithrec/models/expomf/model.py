"""Exposure matrix factorisation."""

from typing import Literal

import numpy as np
import pandas as pd

from kithrec._util.limits import RandomState
from kithrec.data.ids import Id, as_id_array
from kithrec.models.base import Model
from kithrec.models.expomf.training import ExposureEm
from kithrec.models.expomf.weights import ExposureWeights
from kithrec.training.state import FittedState


class ExpoMF(Model):
    """Exposure matrix factorisation (Liang, Charlin, McInerney and Blei 2016).

    A user meets item i with probability μ_i, and only then likes it or not: ``a ~ Bernoulli(μ_i)``, and
    ``y ~ N(θ_u·β_i, 1 / λ_y)`` if ``a = 1``, else ``y = 0``. So an absent pair counts as far as the user probably met
    the item, and the better the item would suit them, the less probable that is. It sees likes alone, as ones.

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
    sample_size
        How many items a user's E-step visits, and how many users an item's: 1,024 by default, and never fewer
        than 8 for each factor. Where there are no more than that, the E-step is exact.
    factors, epochs, threads, random_state
        As for :class:`WMF`.

    Examples
    --------
    >>> import kithrec as kr
    >>> model = kr.ExpoMF(factors=8, random_state=0).fit(kr.datasets.synthetic(random_state=0))
    >>> model.exposure(0).columns.tolist()
    ['item', 'seen', 'score', 'prior', 'posterior']
    """

    _algorithm = ExposureEm("ExpoMF")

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
        sample_size: int | None = None,
        epochs: int | None = None,
        threads: int | None = None,
        random_state: RandomState = None,
    ) -> None:
        self._keep_arguments(locals())

    def exposure(self, user: Id) -> pd.DataFrame:
        """Return how probable it is that one user met each item. The model must have its histories.

        The columns are ``item, seen, score, prior, posterior``. ``score`` is the preference θ·β, whatever the
        `ranking`.

        Examples
        --------
        >>> import kithrec as kr
        >>> table = kr.ExpoMF(factors=4).fit(kr.datasets.synthetic(users=50, items=80, events=900)).exposure(0)
        >>> table.query("seen")["posterior"].unique().tolist()
        [1.0]
        """
        state: FittedState[ExposureWeights] = self._state
        weights = state.weights
        (row,) = state.users.require(as_id_array([user]), "user")
        seen = np.zeros(len(state.items), bool)
        seen[state.require_histories("exposure").pairs.row(row).likes().indices] = True
        scores = weights.preference_vectors() @ weights.user_vectors[row]
        posterior = np.where(seen, np.float32(1), weights.prior().posterior(scores))
        columns = {"seen": seen, "score": scores, "prior": weights.exposure, "posterior": posterior}
        return pd.DataFrame({"item": state.items.values} | columns)
