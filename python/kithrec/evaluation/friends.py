"""Whether friends' vectors are alike."""

from typing import Any

import numpy as np

from kithrec._util.arrays import Array, unit_rows
from kithrec._util.limits import Integer, RandomState, seed
from kithrec.data.interactions import Interactions, as_dataset
from kithrec.errors import InputError, InputTypeError
from kithrec.evaluation.rankers import as_ranker

_TILE_CELLS = 1 << 22


def friend_map(model: Any, data: Interactions, *, most_users: int = 20_000, random_state: RandomState = 0) -> float:
    """Return the mean average precision of each user's friends, when all others are ranked by cosine similarity.

    Users who tie share the last of their ranks.

    `data` has the friendship graph, which is matched to the fitted `model` by ID. Where more than `most_users` of the
    model's users have a friend, the mean is over a random sample of that many.

    Examples
    --------
    >>> import kithrec as kr
    >>> data = kr.datasets.synthetic(users=200, friends=8, random_state=0)
    >>> model = kr.WMF(factors=16).fit(data)
    >>> kr.social.friend_map(model, data) > kr.social.friend_map(model, kr.social.rewire(data))
    True
    """
    if (ranker := as_ranker(model)) is None:
        raise InputTypeError(f"friend_map takes a fitted kithrec model first, not a {type(model).__name__}.")
    users = ranker.users
    dataset = as_dataset(data)
    dataset.require_graph("friend_map")
    friends = dataset.links_for(users.values, users)
    vectors = unit_rows(ranker.user_vectors)
    asked = np.flatnonzero(friends.lengths())
    if not len(asked):
        raise InputError("No two of the model's users are friends in this graph. Check that both use the same IDs.")
    if len(asked) > Integer(1)("most_users", most_users):
        asked = np.random.default_rng(seed("random_state", random_state)).choice(asked, most_users, replace=False)

    precisions = []
    for tile in np.array_split(asked, len(asked) * len(users) // _TILE_CELLS + 1):
        for user, cosines in zip(tile, vectors[tile] @ vectors.T, strict=True):
            cosines[user] = -np.inf
            of_friends = cosines[friends.row(user).indices]
            precisions.append(np.mean(_count_at_least(of_friends, of_friends) / _count_at_least(cosines, of_friends)))
    return float(np.mean(precisions))


def _count_at_least(values: Array, thresholds: Array) -> Array:
    """Return how many of `values` reach each threshold."""
    return len(values) - np.searchsorted(np.sort(values), thresholds)
