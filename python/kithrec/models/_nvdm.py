"""The neural variational document model."""

import math
import re
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, Literal

import numpy as np

from .._arrays import Array, Floats
from .._errors import InputError
from .._extras import require_extra
from .._limits import Choice, Integer, Limit, RandomState, Real, seed
from .._messages import quoted
from .._resources import require_memory
from ..data._corpus import Corpus
from ..data._interactions import Interactions
from ..data._sparse import SparseRows
from . import _nvdm_likelihood, _nvdm_network, _requests, _weighting
from ._base import Model
from ._data_shape import dense_seconds
from ._estimator import SHARED_LIMITS
from ._fitted import Fitted, Learned
from ._ranges import OneOf, Range, Scale, Span, factor_range
from ._requests import NewRows
from ._training import Trainer

_BATCH_CELLS = 1 << 21  # Draws × rows × items in memory at once.
_DRAWS = Integer(1, 10_000)


def _device(name: str, value: object) -> str:
    if not re.fullmatch(r"(cpu|cuda|mps|xpu)(:\d{1,3})?", str(value)):
        raise InputError(f'{name} must be a PyTorch device such as "cpu", "cuda:0" or "mps", not {quoted(value)}.')
    return str(value)


def _defaults(rows: int, is_text: bool, batch_size: int | None) -> dict[str, Any]:
    batch_size = batch_size or min(math.ceil(rows / 10), 200)
    epochs = min(max(math.ceil(300 * batch_size / rows), 15), 30) if is_text else 15  # Few texts make few steps.
    shared = {"factors": 100, "hidden_layers": 0, "hidden_size": 300, "likelihood": "multinomial", "device": "cpu"}
    schedule = {"epochs": epochs, "anneal_epochs": epochs // 4, "batch_size": batch_size, "learning_rate": 0.005}
    text = {"weighting": "tfidf", "beta": 1.0, "dropout": 0.3, "weight_decay": 0.0}
    return shared | schedule | (text if is_text else text | {"weighting": "binary", "beta": 0.3, "dropout": 0.5})


class NVDM(Model):
    """The neural variational document model (Miao, Yu and Blunsom 2016): a variational autoencoder of rows.

    The encoder is Gaussian and the decoder linear. A vector is the posterior mean, and a score the decoder's output.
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

    _name = "NVDM"
    _patience = 5
    _row_metrics = ("elbo",)
    _limits: ClassVar[dict[str, Limit]] = SHARED_LIMITS | {
        "hidden_layers": Integer(0, 16),
        "hidden_size": Integer(1, 16_384),
        "likelihood": Choice("multinomial", "bernoulli", "gaussian"),
        "beta": Real(0, 1),
        "anneal_epochs": Integer(0, 1_000_000),
        "weighting": Choice(*_weighting.WEIGHTINGS),
        "dropout": Real(0, 1, below_high=True),
        "learning_rate": Real(0, 100, above_low=True),
        "weight_decay": Real(0, 100),
        "batch_size": Integer(1, 2**31 - 1),
        "device": _device,
    }

    def __init__(
        self,
        *,
        factors: int | None = None,
        hidden_layers: int | None = None,
        hidden_size: int | None = None,
        likelihood: Literal["multinomial", "bernoulli", "gaussian"] | None = None,
        beta: float | None = None,
        anneal_epochs: int | None = None,
        weighting: Literal["binary", "linear", "log", "bm25", "tfidf"] | None = None,
        dropout: float | None = None,
        learning_rate: float | None = None,
        weight_decay: float | None = None,
        batch_size: int | None = None,
        epochs: int | None = None,
        device: str | None = None,
        threads: int | None = None,
        random_state: RandomState = None,
    ) -> None:
        self._store(locals())

    def elbo(self, rows: Any, *, samples: int = 10, random_state: RandomState = 0) -> Array:
        """A lower bound on the log-likelihood of each row, in nats, whatever `beta` was.

        `rows` are as for :meth:`transform`, and `samples` is the number of draws from the posterior.
        """
        samples = _DRAWS("samples", samples)
        return self._estimate(partial(_nvdm_likelihood.elbo, samples=samples), rows, samples, random_state)[0]

    def log_likelihood(self, rows: Any, *, steps: int = 100, chains: int = 8, random_state: RandomState = 0) -> Array:
        """Each row's log-likelihood by annealed importance sampling. It rises to the true one as `steps` grows."""
        chains, steps = _DRAWS("chains", chains), Integer(1, 10**7)("steps", steps)
        estimator = partial(_nvdm_likelihood.annealed_importance, chains=chains, steps=steps)
        return self._estimate(estimator, rows, chains, random_state)[0]

    def perplexity(self, rows: Any, *, samples: int = 10, random_state: RandomState = 0) -> float:
        """``exp(−mean(ELBO / words))`` over the rows that have a word, as in Miao et al. It is an upper bound."""
        model = self._frozen()
        if model._state.params["likelihood"] != "multinomial":
            raise InputError('Perplexity needs likelihood="multinomial". For the others, use elbo or log_likelihood.')
        samples = _DRAWS("samples", samples)
        bounds, words = model._estimate(partial(_nvdm_likelihood.elbo, samples=samples), rows, samples, random_state)
        if not words.any():
            raise InputError("None of the rows has a word that the model knows, so there is no perplexity.")
        return float(np.exp(-(bounds[words > 0] / words[words > 0]).mean()))

    def _estimate(
        self, estimator: Callable[..., Array], rows: Any, draws: int, random_state: RandomState
    ) -> tuple[Array, Array]:
        """The estimate for each row, and the sum of its targets."""
        fitted, rng = self._state, np.random.default_rng(seed("random_state", random_state))
        likes, params, learned = _requests.many_people(fitted, rows).history.likes(), fitted.params, fitted.learned
        require_memory(24 * draws * likes.n_columns, f"Estimating from {draws:,} draws", "Use fewer.")
        targets = _nvdm_network.targets(likes, params["likelihood"], bool(learned.extra["has_counts"][0]))
        noise = math.exp(max(learned.extra["log_noise_variance"][0], _nvdm_network.LOG_VARIANCE_RANGE[0]))
        decoder = _nvdm_likelihood.Decoder(params["likelihood"], learned.item_vectors, learned.item_bias, noise)
        mean, log_variance = _nvdm_network.posterior(likes, learned.extra, params, self._thread_count())
        estimates, size = np.empty(likes.n_rows), max(_BATCH_CELLS // draws // likes.n_columns, 1)
        for start in range(0, likes.n_rows, size):
            batch = np.arange(start, min(start + size, likes.n_rows))
            x = targets.take(batch).to_scipy().toarray()
            estimates[batch] = estimator(decoder, x, mean[batch], log_variance[batch], rng=rng)
        return estimates, targets.row_sums()

    def _start(self, data: Interactions, params: dict[str, Any], old: Learned | None) -> Trainer:
        likes, is_text = data._rows.likes(), isinstance(data, Corpus) or bool(old and old.extra["has_counts"][0])
        filled = likes.take(np.flatnonzero(likes.lengths()))
        defaults = _defaults(filled.n_rows, is_text, params["batch_size"])
        params = {name: defaults[name] if value is None else value for name, value in params.items()}
        weights = sum(map(math.prod, _nvdm_network.layer_shapes(params, likes.n_columns).values()))
        cells = (min(params["batch_size"], filled.n_rows) + params["factors"]) * likes.n_columns
        widest = max(params["hidden_size"] * (params["hidden_layers"] > 0), 2 * params["factors"])
        needed = 24 * (weights + cells) + 12 * widest * likes.n_rows + 48 * likes.nnz
        require_memory(needed, "NVDM", "Use a smaller batch_size, hidden_size or vocabulary.")
        require_extra("torch", "neural", "Fitting NVDM")
        from ._nvdm_training import NvdmTrainer

        kept = _weighting.statistics(params["weighting"], filled) | {"has_counts": np.array([is_text], np.float32)}

        def finish(arrays: dict[str, Floats]) -> Learned:
            item_vectors, item_bias = arrays.pop("item_vectors"), arrays.pop("item_bias")
            extra = arrays | kept
            return Learned(_means(likes, extra, params, params["threads"]), item_vectors, item_bias, extra)

        inputs = _nvdm_network.inputs(filled, params["weighting"], kept)
        return NvdmTrainer(params, inputs, _nvdm_network.targets(filled, params["likelihood"], is_text), finish, old)

    def _ranges(self, data: Interactions, defaults: dict[str, Any]) -> dict[str, Range]:
        return {
            "factors": factor_range(defaults),
            "hidden_layers": OneOf((0, 1)),
            "likelihood": OneOf(("multinomial", "bernoulli", "gaussian")),
            "weighting": OneOf(("binary", "log", "tfidf")),
            "beta": Span(0, 1),
            "dropout": Span(0, 0.8),
            "learning_rate": Scale.around(defaults["learning_rate"], 4, 4),
            "weight_decay": Span(0, 0.3),
        }

    def _dense_seconds(self, data: Interactions) -> float:
        given = {name: value for name, value in self.get_params().items() if value is not None}
        params = _defaults(data.shape[0], False, None) | given
        return dense_seconds(data.shape, params["factors"], 3 * params["epochs"], self._thread_count())

    def _encode(self, fitted: Fitted, rows: NewRows, threads: int) -> Floats:
        return _means(rows.history.likes(), fitted.learned.extra, fitted.params, threads)

    @classmethod
    def _extra_shapes(cls, params: dict[str, Any], n_users: int, n_items: int) -> dict[str, tuple[int, ...]]:
        statistics = _weighting.statistic_shapes(params["weighting"], n_items)
        return _nvdm_network.layer_shapes(params, n_items) | statistics | {"has_counts": (1,)}


def _means(likes: SparseRows, extra: dict[str, Floats], params: dict[str, Any], threads: int) -> Floats:
    means: Floats = np.ascontiguousarray(_nvdm_network.posterior(likes, extra, params, threads)[0])
    means[likes.lengths() == 0] = 0
    return means
