"""Blend: one model that learns what matters in a log."""

from typing import Any, Self

import pandas as pd

from kithrec._util.limits import RandomState
from kithrec.models.base import Model
from kithrec.models.blend.bases import plain_base
from kithrec.models.blend.summary import weights_table
from kithrec.models.blend.training import Blending
from kithrec.models.internals import state_of

_OF_BASE = "base__"


class Blend(Model):
    """The model to try first: a weighted sum of taste, neighbours, habits, sequences and trends.

    ``score(u, i) = Σ w_s(u) · signal_s(u, i)``. Each weight is linear in the log of the length of the user's history
    and of the time since their last event, and has one value for new items and one for the user's own. The weights
    minimise a listwise softmax loss (Cao, Qin, Liu, Tsai and Li 2007) on the latest part of the training log, or
    without times on a random part. The embeddings are those of the base model.

    Parameters
    ----------
    base
        The factor model that gives taste, such as ``SocialRBMDeep()``, or its name. It is only read for its arguments.
        By default :class:`WMF`, or :class:`SocialWMF` where the data has friends.
    factors, epochs
        Of the base model, in place of its own.
    neighbours, history_discount
        As for :class:`ItemKNN`.
    horizon
        How far ahead the lists should look, as a share of the log's events, which is what is held out. By default 0.1,
        or 0.15 without times. 0 means each user's very next event.
    threads, random_state
        As for :class:`WMF`.

    Examples
    --------
    >>> import kithrec as kr
    >>> train, test = kr.split.per_user(kr.datasets.synthetic(random_state=0), random_state=0)
    >>> blend, popular = kr.Blend(random_state=0).fit(train), kr.Popularity().fit(train)
    >>> kr.evaluate(blend, test)["recall@20"] > 2 * kr.evaluate(popular, test)["recall@20"]
    True
    """

    _algorithm = Blending("Blend")

    def __init__(
        self,
        *,
        base: Model | str | dict[str, Any] | None = None,
        factors: int | None = None,
        epochs: int | None = None,
        neighbours: int | None = None,
        history_discount: float | None = None,
        horizon: float | None = None,
        threads: int | None = None,
        random_state: RandomState = None,
    ) -> None:
        self._keep_arguments(locals())

    def set_params(self, **params: Any) -> Self:
        """As for any model. ``base__alpha`` and the like set one argument of the base model, which by default is WMF.

        Parameters
        ----------
        **params
            Any of the constructor's, or of the base model's after ``base__``.

        Returns
        -------
        Blend
            This one.

        Raises
        ------
        InputError
            If there is no such parameter.

        Examples
        --------
        >>> import kithrec as kr
        >>> kr.Blend().set_params(base__alpha=10).base
        {'model': 'WMF', 'alpha': 10.0}
        """
        own = {name: value for name, value in params.items() if not name.startswith(_OF_BASE)}
        if of_base := {name.removeprefix(_OF_BASE): params[name] for name in params if name not in own}:
            base = plain_base("base", own.get("base", self.get_params()["base"]) or "WMF")
            own["base"] = plain_base("base", base | of_base)
        return super().set_params(**own)

    @property
    def weights_(self) -> pd.DataFrame:
        """What drives the lists: a row for each signal that the log has, the strongest first.

        ``new_items`` is the signal's share of the variance of a typical user's scores, among the best items that they
        have not had. ``own_items`` is the same among those that they have; with kinds, ``browsed_items`` among those
        with only other kinds of event; and with baskets, ``cart`` among new items for a cart. Each column sums to 1,
        and a signal that only corrects others has a share near or below 0.

        ``weight`` is how far one standard deviation of the signal moves an item's log-odds. In a row such as
        ``cart: own`` it is how far such an event does, which is what that kind is worth. ``by_history`` and
        ``by_absence`` are what the weight gains when the user's history, or the time since its last event, doubles.
        With too little data to learn from, the signals count as independent.
        """
        state = state_of(self)
        return weights_table(state.weights, state.kinds)
