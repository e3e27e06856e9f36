"""What the three RBMs share in training, updating and tuning."""

from typing import ClassVar

import numpy as np

from kithrec._util.limits import Integer, Limit, Real
from kithrec._util.resources import require_memory
from kithrec.data.ids import require_countable
from kithrec.data.sparse import SparseRows
from kithrec.models.rbm.defaults import chosen_params
from kithrec.models.rbm.training import RbmTrainer
from kithrec.models.rbm.weights import RbmWeights, SocialRbmWeights
from kithrec.ranking.user_batch import UserBatch
from kithrec.training.algorithm import Iterative, Problem, Trainer
from kithrec.training.search_space import LinearRange, LogRange, Range, factor_range
from kithrec.training.update import Change
from kithrec.training.weights import Params

_ACTIVATION = Real(0, 1)
_PENALTY = Real(0, 1e6)


class ContrastiveDivergence(Iterative[RbmWeights]):
    limits: ClassVar[dict[str, Limit]] = {
        "learning_rate": Real(0, 100, above_low=True),
        "batch_size": Integer(1, 2**31 - 1),
        "momentum": Real(0, 0.999),
        "weight_decay": Real(0, 100),
        "gibbs_steps": Integer(1, 10_000),
        "sparsity_target": _ACTIVATION,
        "sparsity_penalty": _PENALTY,
        "initial_scale": Real(0, 100),
        "group_size": Integer(1, 1024),
        "pretraining_epochs": Integer(0, 1_000_000),
        "mean_field_steps": Integer(1, 1000),
        "top_sparsity_target": _ACTIVATION,
        "top_sparsity_penalty": _PENALTY,
    }
    shape_params = ("factors", "group_size")
    patience = 20
    divergence_remedy = "Use a smaller learning_rate or weight_decay."

    def __init__(self, name: str, weights_type: type[RbmWeights]) -> None:
        super().__init__(name)
        self.weights_type = weights_type

    def start(self, problem: Problem[RbmWeights]) -> Trainer[RbmWeights]:
        everyone = problem.all_users()
        params = chosen_params(problem.params, everyone.history.likes())
        self._require_room(everyone, params)
        return RbmTrainer(self.weights_type, params, everyone, problem.warm_start)

    def _require_room(self, everyone: UserBatch, params: Params) -> None:
        n_users, n_items = everyone.history.shape
        group_size = params.get("group_size", 1)
        units = n_items + n_users * group_size * self.uses_friends
        require_countable(units, "unit")
        rows = 4 * units + 2 * n_users + 14 * min(params["batch_size"], n_users)
        needed = 4 * (params["factors"] + 16) * rows + 32 * (everyone.history.nnz + everyone.links.nnz * group_size)
        job = f"{self.name} with {params['factors']:,} factors"
        require_memory(needed, job, "Use fewer factors, or filter the data.")

    def update_in_place(self, weights: RbmWeights, change: Change, threads: int) -> None:
        """Encode the changed users again, and those of their followers who have no likes, and so depend on them."""
        if isinstance(weights, SocialRbmWeights):
            everyone = change.all_users()
            has_likes = everyone.history.likes().lengths() > 0
            means = weights.friend_votes.voters_vectors()
            means[change.users] = weights.hidden_means(everyone.take(change.users), threads)
            followers = weights.friend_votes.renew(means, has_likes, everyone.links, change.users)
            change = change._replace(users=np.union1d(change.users, followers[~has_likes[followers]]))
        super().update_in_place(weights, change, threads)

    def search_space(self, rows: SparseRows, defaults: Params) -> dict[str, Range]:
        scales = ("learning_rate", "weight_decay", "initial_scale")
        return {name: LogRange.around(defaults[name], 4, 4) for name in scales} | {
            "factors": factor_range(defaults),
            "momentum": LinearRange(0.5, 0.9),
            "sparsity_target": LinearRange(0.05, 0.5),
            "sparsity_penalty": LinearRange(0, 2),
        }
