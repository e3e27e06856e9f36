"""Whether friends' vectors are alike."""

from typing import Protocol

import numpy as np

from .._arrays import Array, Floats, unit_rows
from .._errors import InputError, InputTypeError
from .._limits import Integer, RandomState, seed
from ..data._ids import Ids
from ..data._interactions import Interactions, as_interactions

_TILE_CELLS = 1 << 22


class Embedding(Protocol):
    @property
    def user_embeddings_(self) -> Floats: ...

    def _known_ids(self) -> tuple[Ids, Ids]: ...

    def _frozen(self) -> "Embedding": ...


def friend_map(
    model: Embedding, data: Interactions, *, most_users: int = 20_000, random_state: RandomState = 0
) -> float:
    """The mean average precision of each user's friends, when all other users are ranked by cosine similarity.

    The mean is over the model's users who have a friend in the graph of `data`; over a random sample of `most_users`
    of them, where there are more. Users who tie share the last of their ranks.
    """
    if not hasattr(type(model), "_known_ids"):
        raise InputTypeError(f"friend_map takes a fitted kithrec model first, not a {type(model).__name__}.")
    model = model._frozen()
    users, data = model._known_ids()[0], as_interactions(data, "data")
    data._required_graph("friend_map")
    friends, vectors = data._links_for(users.values, users), unit_rows(model.user_embeddings_)
    asked = np.flatnonzero(friends.lengths())
    if not len(asked):
        raise InputError("No two of the model's users are friends in this graph. Check that both use the same IDs.")
    if len(asked) > Integer(1)("most_users", most_users):
        asked = np.random.default_rng(seed("random_state", random_state)).choice(asked, most_users, replace=False)

    precisions = []
    for tile in np.array_split(asked, len(asked) * len(users) // _TILE_CELLS + 1):
        for user, cosines in zip(tile, vectors[tile] @ vectors.T, strict=True):
            cosines[user] = -np.inf
            own = cosines[friends.row(user).indices]
            precisions.append(np.mean(_at_least(own, own) / _at_least(cosines, own)))
    return float(np.mean(precisions))


def _at_least(values: Array, thresholds: Array) -> Array:
    return len(values) - np.searchsorted(np.sort(values), thresholds)
