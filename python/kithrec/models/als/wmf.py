"""Matrix factorisation, plain and weighted."""

from typing import Literal

from kithrec._util.limits import RandomState
from kithrec.models.als.training import Als
from kithrec.models.base import Model


class WMF(Model):
    """Weighted matrix factorisation (Hu, Koren and Volinsky 2008).

    It minimises ``Σ c (p − x·y)² + Σ λ |x|² + Σ λ |y|²`` over all pairs. A like has ``p = 1``, a dislike ``p = 0``, and
    both ``c = 1 + alpha·v``; every other pair has ``p = 0`` and ``c = 1``.

    Parameters
    ----------
    factors
        The length of each vector, up to 2,048.
    alpha
        How much more a stored pair counts than an absent one.
    regularization
        The ridge λ of a typical row.
    regularization_exponent
        From 0 to 1. Each row's ridge is scaled by its total confidence over the mean, to this power (Rendle et al.
        2022). At 0 all rows have the same ridge.
    weighting
        How the size of a value becomes ``v``: "binary" (1), "linear", "log" (``log2(1 + x)``), "bm25", "tfidf", or
        "scaled-tfidf", which also divides each row by its length to the power 0.75.
    epochs
        Passes over the users and the items.
    threads
        By default OMP_NUM_THREADS, or else the cores that this process may use. It never changes the result.
    random_state
        A seed, or a NumPy generator to draw one from.

    Examples
    --------
    >>> import kithrec as kr
    >>> data = kr.datasets.synthetic(names=True, random_state=0)
    >>> model = kr.WMF(random_state=0).fit(data)
    >>> model.similar_items("jazz-001", n=1)["similar"].str.startswith("jazz").item()
    True
    """

    _algorithm = Als("WMF")

    def __init__(
        self,
        *,
        factors: int | None = None,
        alpha: float | None = None,
        regularization: float | None = None,
        regularization_exponent: float | None = None,
        weighting: Literal["binary", "linear", "log", "bm25", "tfidf", "scaled-tfidf"] | None = None,
        epochs: int | None = None,
        threads: int | None = None,
        random_state: RandomState = None,
    ) -> None:
        self._keep_arguments(locals())


class MF(Model):
    """Matrix factorisation of the likes as ones and all else as zeros: :class:`WMF` with ``alpha = 0``.

    It minimises ``Σ (p − x·y)² + λ Σ |x|² + λ Σ |y|²`` over all pairs, as in Caccia, Caccia and Charlin 2019.

    Its parameters mean the same as those of :class:`WMF`.

    Examples
    --------
    >>> import kithrec as kr
    >>> kr.MF(factors=8).fit(kr.datasets.synthetic(random_state=0)).item_embeddings_.shape
    (2000, 8)
    """

    _algorithm = Als("MF")

    def __init__(
        self,
        *,
        factors: int | None = None,
        regularization: float | None = None,
        epochs: int | None = None,
        threads: int | None = None,
        random_state: RandomState = None,
    ) -> None:
        self._keep_arguments(locals())
