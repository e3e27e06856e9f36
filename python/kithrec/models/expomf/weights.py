"""A fitted ExpoMF. θ is a user's vector, β an item's, and μ the item's prior probability of exposure."""

from dataclasses import dataclass

import numpy as np

from kithrec._util.arrays import Array, Floats
from kithrec.models.expomf.em import Prior, UserSolver
from kithrec.models.expomf.sample import Sampling
from kithrec.ranking.shares import Pairs, Shares
from kithrec.ranking.user_batch import UserBatch
from kithrec.training.array_specs import ITEMS, DenseSpec, Specs
from kithrec.training.weights import Factors, Params

LEAST_EXPOSURE = 1e-6
MOST_EXPOSURE = 0.99


def clipped_exposure(exposure: Array) -> Floats:
    return exposure.clip(LEAST_EXPOSURE, MOST_EXPOSURE).astype(np.float32)


def prior_and_ridge(exposure: Floats, params: Params) -> tuple[Prior, float]:
    return Prior.of(exposure, params["precision"]), params["regularization"] / params["precision"]


def user_solver(items: Floats, exposure: Floats, params: Params, threads: int) -> UserSolver:
    """Return the solver that folds users in. Its sample has a fixed seed, so a history always gives one vector."""
    return UserSolver.of(items, *prior_and_ridge(exposure, params), Sampling.of(params), threads)


def ranking_vectors(preferences: Floats, exposure: Floats, params: Params) -> Floats:
    """Return the item vectors of the score: μβ for the expected click, and otherwise β."""
    return preferences * exposure[:, None] if params["ranking"] == "click" else preferences


@dataclass(frozen=True, eq=False, kw_only=True)
class ExposureWeights(Factors):
    exposure: Floats  # μ

    @classmethod
    def specs(cls, params: Params) -> Specs:
        return super().specs(params) | {"exposure": DenseSpec((ITEMS,), 0, 1)}

    def preference_vectors(self) -> Floats:
        """Return β. An item that is new to the model has zeros for both its vector and its exposure."""
        if self.params["ranking"] == "preference":
            return self.item_vectors
        return self.item_vectors / clipped_exposure(self.exposure)[:, None]

    def prior(self) -> Prior:
        return prior_and_ridge(self.exposure, self.params)[0]

    def encode(self, rows: UserBatch, threads: int) -> Floats:
        return self.cache.get_or_build(_user_solver, self, threads).encode(rows.history.likes(), threads)

    def exact_shares(self, pairs: Pairs, threads: int) -> Shares:
        solver = self.cache.get_or_build(_user_solver, self, threads)
        likes = pairs.rows.history.likes()
        shares = pairs.by_user(lambda user, items: solver.shares(likes.row(user).indices, items))
        return Shares(
            shares * self.exposure[pairs.items[pairs.owners]] if self.params["ranking"] == "click" else shares
        )


def _user_solver(weights: ExposureWeights, threads: int) -> UserSolver:
    return user_solver(weights.preference_vectors(), weights.exposure, weights.params, threads)
