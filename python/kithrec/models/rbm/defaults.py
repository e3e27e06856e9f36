"""The RBMs' settings: the paper's, and those chosen from the data. docs/reference/models.md has their source."""

import math
from typing import Any

import numpy as np

from kithrec.data.sparse import SparseRows
from kithrec.models.common.rules_of_thumb import effective_count, rounded
from kithrec.training.algorithm import with_defaults

PAPER: dict[str, Any] = {
    "factors": 100,
    "epochs": 1000,
    "learning_rate": 0.003,
    "batch_size": 100,
    "momentum": 0.8,
    "weight_decay": 0.001,
    "gibbs_steps": 1,
    "group_size": 1,
    "pretraining_epochs": 500,
    "mean_field_steps": 15,
    # The paper gives none of the rest. PAPER_SPARSITY turns the penalties on.
    "initial_scale": 0.02,
    "sparsity_target": 0.1,
    "sparsity_penalty": 0.0,
    "top_sparsity_target": 0.1,
    "top_sparsity_penalty": 0.0,
}

# The best on validation data, of the settings in bench/sparsity.py that turn each penalty on.
PAPER_SPARSITY: dict[str, dict[str, float]] = {
    "RBM": {"sparsity_target": 0.5, "sparsity_penalty": 0.3},
    "SocialRBMWing": {"sparsity_target": 0.5, "sparsity_penalty": 3.0},
    "SocialRBMDeep": {
        "sparsity_target": 0.5,
        "sparsity_penalty": 3.0,
        "top_sparsity_target": 0.5,
        "top_sparsity_penalty": 0.03,
    },
}

_STEPS = 4000


def chosen_params(params: dict[str, Any], likes: SparseRows) -> dict[str, Any]:
    """Return `params` with a value for each None."""
    lengths = likes.lengths()[likes.lengths() > 0]
    users = len(lengths)
    typical_length = math.sqrt(lengths.mean() * np.median(lengths))  # A few long histories rule the mean.
    typical_share = typical_length / effective_count(likes.column_counts())
    # An item's gradient goes as its share of users. So the smaller that is, the higher the rate and the less decay.
    flatness = min(max((0.03 / typical_share) ** 0.85, 0.5), 25)
    batch_size = params["batch_size"] or min(math.ceil(users / 10), 100)
    epochs = min(max(_STEPS // math.ceil(users / batch_size), 30), 400)
    defaults = PAPER | {
        "epochs": epochs,
        "pretraining_epochs": epochs // 4,
        "batch_size": batch_size,
        "learning_rate": rounded(0.03 * flatness * math.sqrt(min(batch_size, 100) / 100)),
        "weight_decay": rounded(0.003 / flatness),
        "initial_scale": 0.01,
        "sparsity_target": 0.25,
        "sparsity_penalty": 0.5,
    }
    return with_defaults(params, defaults)
