"""The three fitted RBMs, and how each finds its hidden units' means. An item's vector is its unit's weights."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, Self

import numpy as np

from kithrec._native import kernels
from kithrec._native.padding import padded, padded_copy
from kithrec._util.arrays import Array, Floats
from kithrec.data.sparse import SparseRows
from kithrec.models.common.friend_votes import FriendVotes
from kithrec.ranking.user_batch import UserBatch
from kithrec.training.array_specs import Axis, DenseSpec, Specs
from kithrec.training.weights import Factors, Params

_PLACEHOLDER = np.empty(0, np.float32)  # For the arrays that are worked out from the others.


class Layers(NamedTuple):
    """An RBM's parameters as training holds them, with a row of weights for each visible or top unit."""

    weights: Floats
    visible_bias: Floats
    hidden_bias: Floats
    top_weights: Floats | None = None
    top_bias: Floats | None = None


class Units(NamedTuple):
    """Each user's visible and top units, in a row."""

    visible: SparseRows  # Those that are on.
    top: SparseRows | None = None  # Those that exist.


def sigmoid(inputs: Floats) -> Floats:
    """Apply the logistic function to `inputs` in place, and return them."""
    with np.errstate(over="ignore", under="ignore"):
        np.exp(np.negative(inputs, out=inputs), out=inputs)
        inputs += 1
        return np.reciprocal(inputs, out=inputs)


def weighted_sums(rows: SparseRows, weights: Floats, threads: int) -> Floats:
    """Return Σ weights[i] over each row's entries, padded."""
    sums = padded(rows.n_rows, weights.shape[1])
    ones = rows.with_values(np.ones(rows.nnz, np.float32))
    kernels.sparse_multiply(ones, weights, sums[:, : weights.shape[1]], threads)
    return sums


def _without_likes(rows: UserBatch) -> Array:
    return np.flatnonzero(rows.history.likes().lengths() == 0)


@dataclass(frozen=True, eq=False, kw_only=True)
class RbmWeights(Factors):
    scores_are_log_odds: ClassVar[bool] = True

    hidden_bias: Floats

    @classmethod
    def specs(cls, params: Params) -> Specs:
        return super().specs(params) | {"hidden_bias": DenseSpec((params["factors"],))}

    @classmethod
    def units(cls, rows: UserBatch, params: Params) -> Units:
        return Units(rows.history.likes())

    @classmethod
    def from_layers(cls, layers: Layers, params: Params, everyone: UserBatch) -> Self:
        weights = cls.from_arrays(params, cls._split_layers(layers, everyone.history.n_columns))
        return weights._with_users(everyone, params["threads"])

    @classmethod
    def _split_layers(cls, layers: Layers, n_items: int) -> dict[str, Floats | None]:
        return {
            "user_vectors": _PLACEHOLDER,
            "item_vectors": layers.weights[:n_items],
            "item_bias": layers.visible_bias[:n_items],
            "hidden_bias": layers.hidden_bias,
        }

    def _with_users(self, everyone: UserBatch, threads: int) -> Self:
        return replace(self, user_vectors=self.encode(everyone, threads))

    def layers(self) -> Layers:
        return Layers(self.item_vectors, self.item_bias, self.hidden_bias)

    def hidden_means(self, rows: UserBatch, threads: int) -> Floats:
        factors = self.params["factors"]
        inputs = weighted_sums(rows.history.likes(), self.item_vectors, threads)
        inputs[:, :factors] += self.hidden_bias
        return np.ascontiguousarray(self._activate(inputs, rows, threads)[:, :factors])

    def _activate(self, inputs: Floats, rows: UserBatch, threads: int) -> Floats:
        """Return the hidden units' means, from their padded input from the items and the bias."""
        return sigmoid(inputs)

    def encode(self, rows: UserBatch, threads: int) -> Floats:
        """Return the hidden means; zeros for a user with no likes, whom the equations take to dislike everything."""
        means = self.hidden_means(rows, threads)
        means[_without_likes(rows)] = 0
        return means


@dataclass(frozen=True, eq=False, kw_only=True)
class SocialRbmWeights(RbmWeights):
    uses_friends: ClassVar[bool] = True

    social_weights: Floats  # Of the units that stand for users: visible ones in Wing, and top ones in Deep.
    social_bias: Floats
    votes: Floats
    average_vote: Floats

    @classmethod
    def specs(cls, params: Params) -> Specs:
        units = Axis("user", params.get("group_size", 1))
        social: Specs = {"social_weights": DenseSpec((units, params["factors"])), "social_bias": DenseSpec((units,))}
        return super().specs(params) | social | FriendVotes.specs(params["factors"])

    @property
    def friend_votes(self) -> FriendVotes:
        return FriendVotes(self.votes, self.average_vote)

    @classmethod
    @abstractmethod
    def _social_layer(cls, layers: Layers, n_items: int) -> tuple[Floats | None, Floats | None]:
        """Return `social_weights` and `social_bias`."""

    @classmethod
    def _split_layers(cls, layers: Layers, n_items: int) -> dict[str, Floats | None]:
        weights, bias = cls._social_layer(layers, n_items)
        social = {"social_weights": weights, "social_bias": bias, "votes": _PLACEHOLDER, "average_vote": _PLACEHOLDER}
        return super()._split_layers(layers, n_items) | social

    def _with_users(self, everyone: UserBatch, threads: int) -> Self:
        means = self.hidden_means(everyone, threads)
        votes = FriendVotes.of(means, everyone.history.likes().lengths() > 0, everyone.links)
        return replace(self, user_vectors=_fill_from_friends(means, everyone, votes, threads), **votes._asdict())

    def encode(self, rows: UserBatch, threads: int) -> Floats:
        return _fill_from_friends(self.hidden_means(rows, threads), rows, self.friend_votes, threads)


def _fill_from_friends(means: Floats, rows: UserBatch, votes: FriendVotes, threads: int) -> Floats:
    """Return `means`, in which each user with no likes now has their friends' mean."""
    empty = _without_likes(rows)
    means[empty] = votes.mean_of_friends(rows.links.take(empty), threads)
    return means


@dataclass(frozen=True, eq=False, kw_only=True)
class WingWeights(SocialRbmWeights):
    @classmethod
    def units(cls, rows: UserBatch, params: Params) -> Units:
        return Units(rows.history.likes().hstack(rows.friends_and_self()))

    @classmethod
    def _social_layer(cls, layers: Layers, n_items: int) -> tuple[Floats, Floats]:
        return layers.weights[n_items:], layers.visible_bias[n_items:]

    def layers(self) -> Layers:
        weights = np.vstack([self.item_vectors, self.social_weights])
        return Layers(weights, np.concatenate([self.item_bias, self.social_bias]), self.hidden_bias)

    def _activate(self, inputs: Floats, rows: UserBatch, threads: int) -> Floats:
        inputs += weighted_sums(rows.friends_and_self(), self.social_weights, threads)
        return sigmoid(inputs)


@dataclass(frozen=True, eq=False, kw_only=True)
class DeepWeights(SocialRbmWeights):
    @classmethod
    def units(cls, rows: UserBatch, params: Params) -> Units:
        return Units(rows.history.likes(), _top_units(rows, params["group_size"]))

    @classmethod
    def _social_layer(cls, layers: Layers, n_items: int) -> tuple[Floats | None, Floats | None]:
        return layers.top_weights, layers.top_bias

    def layers(self) -> Layers:
        return Layers(self.item_vectors, self.item_bias, self.hidden_bias, self.social_weights, self.social_bias)

    def _activate(self, inputs: Floats, rows: UserBatch, threads: int) -> Floats:
        # Only the units in use are padded, so that one request does not copy the whole layer.
        units = _top_units(rows, self.params["group_size"])
        used, places = np.unique(units.indices, return_inverse=True)
        units = units._replace(indices=places.astype(np.int32), n_columns=len(used))
        weights = padded_copy(self.social_weights[used])
        rounds = self.params["mean_field_steps"]
        kernels.rbm_mean_field(units, weights, self.social_bias[used], self.params["factors"], rounds, inputs, threads)
        return inputs


def _top_units(rows: UserBatch, size: int) -> SparseRows:
    """Return the top units that exist for each row. User j's are j·size to (j + 1)·size − 1."""
    users = rows.friends_and_self()
    units: Array = (users.indices[:, None] * size + np.arange(size, dtype=np.int32)).ravel()
    return SparseRows(users.indptr * size, units, np.ones(len(units), np.float32), users.n_columns * size)
