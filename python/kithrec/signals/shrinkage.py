"""Keeping an item of which little is known from leading everyone's lists by its own signals."""

import numpy as np

from kithrec._util.arrays import Array, Floats

_WELL_KNOWN = 10  # Users.
_LEADERS = 200  # Items. Those behind them reach few lists by their own signals.
_HARMLESS_LEAD = 1.0  # In log-odds, over the usual item.


def shrunk(values: Floats, audiences: Floats, weights: Floats, norms: Array | None = None) -> tuple[Floats, Array]:
    """Return `values`, which are items × signals, with those of leading items moved towards the usual ones.

    An item with one user loses all its lead over the last of the leaders, under each row of `weights`. So one user
    cannot put it in everyone's lists, whatever the signals and the signs of their weights.

    The norms come back too: the usual values, and then that last leader's lead under each row. Given those of the
    whole catalogue, `values` may be of any items.
    """
    width = values.shape[1]
    is_measuring = norms is None or len(norms) != width + len(weights)
    if norms is None or is_measuring:
        usual = np.einsum("i,ij->j", audiences / (audiences.sum() or 1), values, dtype=np.float64)
        norms = np.append(usual, np.zeros(len(weights)))
    usual = norms[:width].astype(np.float32)
    last = min(_LEADERS, len(values)) - 1
    excess = np.zeros(len(values), np.float32)  # As a share of the lead.
    for place, row in enumerate(weights, width):
        leads = np.einsum("ij,j->i", values, row) - usual @ row
        if is_measuring and len(values):
            norms[place] = -np.partition(-leads * (audiences > 1), last)[last]
        level = np.float32(max(norms[place], _HARMLESS_LEAD))
        np.maximum(excess, 1 - level / leads.clip(min=level), out=excess)
    doubts = (_WELL_KNOWN / audiences.clip(1, _WELL_KNOWN) - 1) / (_WELL_KNOWN - 1)
    return np.asarray(values + (doubts * excess)[:, None] * (usual - values)), norms
