"""NVDM's limits, defaults and search space. PyTorch is imported only once a fit starts."""

import math
import re
from functools import partial
from typing import ClassVar

import numpy as np

from kithrec._util.arrays import Array
from kithrec._util.extras import require_extra
from kithrec._util.limits import Choice, Integer, Limit, Real
from kithrec._util.messages import quoted
from kithrec._util.resources import require_memory
from kithrec.data.sparse import SparseRows
from kithrec.errors import InputError
from kithrec.models.common.rules_of_thumb import dense_seconds
from kithrec.models.common.weighting import WEIGHTINGS
from kithrec.models.nvdm.likelihood import elbo
from kithrec.models.nvdm.weights import NvdmWeights, layer_shapes
from kithrec.training.algorithm import Iterative, Problem, Trainer, with_defaults
from kithrec.training.search_space import Choices, LinearRange, LogRange, Range, factor_range
from kithrec.training.weights import Params

_LIKELIHOODS = "multinomial", "bernoulli", "gaussian"
_VALIDATION_DRAWS = 10


def _device(name: str, value: object) -> str:
    if not re.fullmatch(r"(cpu|cuda|mps|xpu)(:\d{1,3})?", str(value)):
        raise InputError(f'{name} must be a PyTorch device such as "cpu", "cuda:0" or "mps", not {quoted(value)}.')
    return str(value)


def _defaults(rows: int, is_text: bool, batch_size: int | None) -> Params:
    batch_size = batch_size or min(math.ceil(rows / 10), 200)
    epochs = min(max(math.ceil(300 * batch_size / rows), 15), 30) if is_text else 15  # Few texts make few steps.
    shared = {"factors": 100, "hidden_layers": 0, "hidden_size": 300, "likelihood": "multinomial", "device": "cpu"}
    schedule = {"epochs": epochs, "anneal_epochs": epochs // 4, "batch_size": batch_size, "learning_rate": 0.005}
    text = {"weighting": "tfidf", "beta": 1.0, "dropout": 0.3, "weight_decay": 0.0}
    return shared | schedule | (text if is_text else text | {"weighting": "binary", "beta": 0.3, "dropout": 0.5})


def _require_room(likes: SparseRows, n_filled: int, params: Params) -> None:
    weights = sum(map(math.prod, layer_shapes(params, likes.n_columns).values()))
    cells = (min(params["batch_size"], n_filled) + params["factors"]) * likes.n_columns
    widest = max(params["hidden_size"] * (params["hidden_layers"] > 0), 2 * params["factors"])
    needed = 24 * (weights + cells) + 12 * widest * likes.n_rows + 48 * likes.nnz
    require_memory(needed, "NVDM", "Use a smaller batch_size, hidden_size or vocabulary.")


class VariationalInference(Iterative[NvdmWeights]):
    weights_type = NvdmWeights
    limits: ClassVar[dict[str, Limit]] = {
        "hidden_layers": Integer(0, 16),
        "hidden_size": Integer(1, 16_384),
        "likelihood": Choice(*_LIKELIHOODS),
        "beta": Real(0, 1),
        "anneal_epochs": Integer(0, 1_000_000),
        "weighting": Choice(*WEIGHTINGS),
        "dropout": Real(0, 1, below_high=True),
        "learning_rate": Real(0, 100, above_low=True),
        "weight_decay": Real(0, 100),
        "batch_size": Integer(1, 2**31 - 1),
        "device": _device,
    }
    shape_params = ("factors", "hidden_layers", "hidden_size")
    row_metrics = ("elbo",)
    patience = 5
    divergence_remedy = "Use a smaller learning_rate."

    def start(self, problem: Problem[NvdmWeights]) -> Trainer[NvdmWeights]:
        likes = problem.data.rows.likes()
        previous = problem.warm_start
        is_text = problem.data.is_text or bool(previous and previous.has_counts[0])
        n_filled = int(np.count_nonzero(likes.lengths()))
        params = with_defaults(problem.params, _defaults(n_filled, is_text, problem.params["batch_size"]))
        _require_room(likes, n_filled, params)
        require_extra("torch", "neural", "Fitting NVDM")
        from kithrec.models.nvdm.training import NvdmTrainer

        return NvdmTrainer(params, problem.all_users(), is_text, previous)

    def score_rows(self, weights: NvdmWeights, metric: str, rows: SparseRows, threads: int) -> Array:
        return weights.estimate(partial(elbo, samples=_VALIDATION_DRAWS), rows, _VALIDATION_DRAWS, 0, threads)

    def search_space(self, rows: SparseRows, defaults: Params) -> dict[str, Range]:
        return {
            "factors": factor_range(defaults),
            "hidden_layers": Choices((0, 1)),
            "likelihood": Choices(_LIKELIHOODS),
            "weighting": Choices(("binary", "log", "tfidf")),
            "beta": LinearRange(0, 1),
            "dropout": LinearRange(0, 0.8),
            "learning_rate": LogRange.around(defaults["learning_rate"], 4, 4),
            "weight_decay": LinearRange(0, 0.3),
        }

    def estimated_seconds(self, rows: SparseRows, given: Params) -> float:
        params = _defaults(rows.n_rows, False, None) | given
        return dense_seconds(rows.shape, params["factors"], 3 * params["epochs"], params["threads"])
