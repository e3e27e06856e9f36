"""WMF in which a user leans on their friends' taste, the harder the less history they have."""

from typing import Literal

from kithrec._util.limits import RandomState
from kithrec.models.als.social_training import SocialAls
from kithrec.models.base import Model


class SocialWMF(Model):
    """:class:`WMF`, with each user's vector moved towards the mean of their friends' vectors.

    A user with ``n`` likes and the WMF vector ``x`` gets ``x + friend_strength / (1 + (n / friend_fade)²) · mean``. So
    a newcomer gets their friends' taste, and a long history stands alone. It is kithrec's own extension of Hu, Koren
    and Volinsky 2008.

    Parameters
    ----------
    friend_strength
        By default the best in a trial on some of the training users, which takes a second fit. That is 0, and so plain
        WMF, where the graph does not help.
    friend_fade
        The number of likes at which the friends' part has halved.
    factors, alpha, regularization, regularization_exponent, weighting, epochs, threads, random_state
        As for :class:`WMF`.

    Examples
    --------
    >>> import kithrec as kr
    >>> model = kr.SocialWMF(random_state=0).fit(kr.datasets.synthetic(friends=10, names=True, random_state=0))
    >>> model.recommend_for(friends=["jazz-fan-001", "jazz-fan-002"], n=1)["item"].str.startswith("jazz").item()
    True
    """

    _algorithm = SocialAls("SocialWMF")

    def __init__(
        self,
        *,
        factors: int | None = None,
        alpha: float | None = None,
        regularization: float | None = None,
        regularization_exponent: float | None = None,
        weighting: Literal["binary", "linear", "log", "bm25", "tfidf", "scaled-tfidf"] | None = None,
        friend_strength: float | None = None,
        friend_fade: float | None = None,
        epochs: int | None = None,
        threads: int | None = None,
        random_state: RandomState = None,
    ) -> None:
        self._keep_arguments(locals())
