"""The held-out data on which settings and models are chosen."""

import numpy as np

from kithrec.data.dataset import Dataset
from kithrec.data.splits import hold_out_pairs
from kithrec.errors import InputError

MOST_SCORED_USERS = 20_000  # More would narrow an interval little, and ranking for them would rule the time.


def random_holdout(data: Dataset, share: float, seed: int) -> tuple[Dataset, Dataset]:
    """As split.per_user. Where there are many users, only a sample of them gives up any pairs."""
    held = sample_users(hold_out_pairs(data, share, seed)[1], seed)
    return data.select_pairs(~held.rows.contains(data.rows.row_numbers(), data.rows.indices)), held


def sample_users(held: Dataset, seed: int) -> Dataset:
    users = np.flatnonzero(held.rows.likes().lengths())
    if len(users) < 2:
        raise InputError("There is too little data to hold out likes of two users. Use more data, or the defaults.")
    chosen = np.zeros(held.shape[0], bool)
    chosen[np.random.default_rng(seed).permutation(users)[:MOST_SCORED_USERS]] = True
    return held.select_pairs(chosen[held.rows.row_numbers()])
