"""Settings for the study's tuned RBMs, with the paper's 100 hidden units.

Each had the best Recall@20 of three to fifteen that were tried on a validation part of split 0's training data.
"""

from typing import Any

_SHARED = {"factors": 100, "batch_size": 100, "momentum": 0.8, "initial_scale": 0.01}


def _settings(epochs: int, rate: float, decay: float, target: float, penalty: float, **more: int) -> dict[str, Any]:
    steps = {"epochs": epochs, "learning_rate": rate, "weight_decay": decay}
    return _SHARED | steps | {"sparsity_target": target, "sparsity_penalty": penalty} | more


TUNED = {
    "Delicious": {
        "RBM": _settings(120, 0.7, 0.0001, 0.25, 0.5),
        "SocialRBMWing": _settings(120, 0.4, 0.0003, 0.25, 0.5),
        "SocialRBMDeep": _settings(120, 0.7, 0.0001, 0.1, 0.1, pretraining_epochs=30),
    },
    "Last.fm": {
        "RBM": _settings(200, 0.03, 0.003, 0.1, 0),
        "SocialRBMWing": _settings(210, 0.0316, 0.00285, 0.1, 0.1),
        "SocialRBMDeep": _settings(200, 0.03, 0.003, 0.1, 0, pretraining_epochs=0),
    },
}
