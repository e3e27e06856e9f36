"""The held-out data on which settings and models are chosen."""

import numpy as np

from .._errors import InputError
from ..data._interactions import Interactions
from ..data._splits import per_user

MOST_SCORED_USERS = 20_000  # More would narrow an interval little, and ranking for them would rule the time.


def at_random(data: Interactions, share: float, seed: int) -> tuple[Interactions, Interactions]:
    """As split.per_user. Where there are many users, only a sample of them gives up any pairs."""
    held = sampled(per_user(data, test_size=share, random_state=seed)[1], seed)
    return data._with_pairs(~held._rows.contains(data._rows.row_numbers(), data._rows.indices)), held


def sampled(held: Interactions, seed: int) -> Interactions:
    users = np.flatnonzero(held._rows.likes().lengths())
    if len(users) < 2:
        raise InputError("There is too little data to hold out likes of two users. Use more data, or the defaults.")
    chosen = np.zeros(held.shape[0], bool)
    chosen[np.random.default_rng(seed).permutation(users)[:MOST_SCORED_USERS]] = True
    return held._with_pairs(chosen[held._rows.row_numbers()])
