"""Keeping an item of which little is known from leading everyone's lists by its own signals."""

import numpy as np

from kithrec._util.arrays import Floats

_WELL_KNOWN = 10  # Users.
_LEADERS = 200  # Items. Those behind them reach few lists by their own signals.
_HARMLESS_LEAD = 1.0  # In log-odds, over the usual item.


def shrunk(values: Floats, audiences: Floats, weights: Floats) -> Floats:
    """Return `values`, which are items × signals, with those of leading items moved towards the usual ones.

    An item with one user loses all its lead over the last of the leaders, under each row of `weights`. So one user
    cannot put it in everyone's lists, whatever the signals and the signs of their weights.
    """
    if not len(values):
        return values
    usual = np.einsum("i,ij->j", audiences / (audiences.sum() or 1), values, dtype=np.float64).astype(np.float32)
    last = min(_LEADERS, len(values)) - 1
    excess = np.zeros(len(values), np.float32)  # As a share of the lead.
    for row in weights:
        leads = np.einsum("ij,j->i", values, row) - usual @ row
        level = max(-np.partition(-leads * (audiences > 1), last)[last], _HARMLESS_LEAD)
        np.maximum(excess, 1 - level / leads.clip(min=level), out=excess)
    doubts = (_WELL_KNOWN / audiences.clip(1, _WELL_KNOWN) - 1) / (_WELL_KNOWN - 1)
    return np.asarray(values + (doubts * excess)[:, None] * (usual - values))
