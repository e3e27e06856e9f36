"""The neural variational document model."""

from functools import partial
from typing import Any, Literal

import numpy as np

from kithrec._util.arrays import Array
from kithrec._util.limits import Integer, RandomState, seed
from kithrec.errors import InputError
from kithrec.models.base import Model
from kithrec.models.nvdm.algorithm import VariationalInference
from kithrec.models.nvdm.likelihood import annealed_importance, elbo
from kithrec.models.nvdm.weights import NvdmWeights
from kithrec.models.queries.new_users import rows_of_many
from kithrec.training.state import FittedState

_DRAWS = Integer(1, 10_000)


class NVDM(Model):
    """The neural variational document model (Miao, Yu and Blunsom 2016): a variational autoencoder of rows.

    It maximises ``E_q[log p(x | z)] − beta·KL(q(z | x) ‖ N(0, I))``. The encoder ``q`` is Gaussian, and the decoder
    linear. A vector is the posterior mean, and a score the decoder's output.

    It predicts the counts of a :class:`Corpus`, and the likes of other data. Fitting needs PyTorch, from the extra
    ``neural``; a fitted model does not. An epoch takes time in proportion to rows × items.

    Parameters
    ----------
    hidden_layers, hidden_size
        The encoder's tanh layers. With none it is linear.
    likelihood
        "multinomial", "bernoulli" (of whether a word occurs) or "gaussian" (of ``log2(1 + count)``).
    beta, anneal_epochs
        The weight of the KL term, from 0 (an autoencoder) to 1 (a VAE), and the epochs over which it rises from 0.
    weighting, dropout
        The encoder reads a row weighted as for :class:`WMF` and scaled to unit length, less this share in training.
    learning_rate, weight_decay, batch_size
        Those of AdamW, and the most rows in one step.
    device
        Where PyTorch trains, such as "cpu" or "cuda".
    factors, epochs, threads, random_state
        As for :class:`WMF`, except that the number of threads and the device change how a fit rounds.

    Examples
    --------
    >>> import kithrec as kr
    >>> data = kr.datasets.synthetic(users=200, items=100, events=3000, random_state=0)
    >>> model = kr.NVDM(factors=8, beta=1, epochs=30, random_state=0).fit(data)
    >>> model.perplexity(data) < 100
    True
    """

    _algorithm = VariationalInference("NVDM")

    def __init__(
        self,
        *,
        factors: int | None = None,
        hidden_layers: int | None = None,
        hidden_size: int | None = None,
        likelihood: Literal["multinomial", "bernoulli", "gaussian"] | None = None,
        beta: float | None = None,
        anneal_epochs: int | None = None,
        weighting: Literal["binary", "linear", "log", "bm25", "tfidf", "scaled-tfidf"] | None = None,
        dropout: float | None = None,
        learning_rate: float | None = None,
        weight_decay: float | None = None,
        batch_size: int | None = None,
        epochs: int | None = None,
        device: str | None = None,
        threads: int | None = None,
        random_state: RandomState = None,
    ) -> None:
        self._keep_arguments(locals())

    def elbo(self, rows: Any, *, samples: int = 10, random_state: RandomState = 0) -> Array:
        """Return a lower bound on the log-likelihood of each row, in nats, whatever `beta` was.

        `rows` are as for :meth:`transform`. The bound is a mean over so many `samples` from the posterior.

        Examples
        --------
        >>> import kithrec as kr
        >>> data = kr.datasets.synthetic(users=50, items=40, events=600, random_state=0)
        >>> model = kr.NVDM(factors=2, epochs=2, random_state=0).fit(data)
        >>> model.elbo(data).shape
        (50,)
        """
        state: FittedState[NvdmWeights] = self._state
        estimator = partial(elbo, samples=_DRAWS("samples", samples))
        history = rows_of_many(state, rows).history
        return state.weights.estimate(estimator, history, samples, seed("random_state", random_state), self._threads)

    def log_likelihood(self, rows: Any, *, steps: int = 100, chains: int = 8, random_state: RandomState = 0) -> Array:
        """Estimate each row's log-likelihood, in nats, by annealed importance sampling (Neal 2001).

        `rows` are as for :meth:`transform`. There are `chains` annealing runs of so many `steps`, and the estimate
        rises to the truth as `steps` grows.

        Examples
        --------
        >>> import kithrec as kr
        >>> data = kr.datasets.synthetic(users=50, items=40, events=600, random_state=0)
        >>> model = kr.NVDM(factors=2, epochs=2, random_state=0).fit(data)
        >>> bool(model.log_likelihood(data, steps=10).mean() > model.elbo(data).mean())
        True
        """
        state: FittedState[NvdmWeights] = self._state
        estimator = partial(
            annealed_importance, chains=_DRAWS("chains", chains), steps=Integer(1, 10**7)("steps", steps)
        )
        history = rows_of_many(state, rows).history
        return state.weights.estimate(estimator, history, chains, seed("random_state", random_state), self._threads)

    def perplexity(self, rows: Any, *, samples: int = 10, random_state: RandomState = 0) -> float:
        """Return ``exp(−mean(ELBO / words))`` over the rows that have a known word, as in Miao et al.

        It is an upper bound on the true perplexity, and needs the "multinomial" likelihood. The arguments are those of
        :meth:`elbo`.

        Examples
        --------
        >>> import kithrec as kr
        >>> data = kr.datasets.synthetic(users=50, items=40, events=600, random_state=0)
        >>> model = kr.NVDM(factors=2, epochs=2, random_state=0).fit(data)
        >>> 1 < model.perplexity(data) < 100
        True
        """
        state: FittedState[NvdmWeights] = self._state
        if state.params["likelihood"] != "multinomial":
            raise InputError('Perplexity needs likelihood="multinomial". For the others, use elbo or log_likelihood.')
        estimator = partial(elbo, samples=_DRAWS("samples", samples))
        history = rows_of_many(state, rows).history
        bounds = state.weights.estimate(estimator, history, samples, seed("random_state", random_state), self._threads)
        words = state.weights.targets(history).row_sums()
        if not words.any():
            raise InputError("None of the rows has a word that the model knows, so there is no perplexity.")
        return float(np.exp(-(bounds[words > 0] / words[words > 0]).mean()))
