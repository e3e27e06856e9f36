"""One score of Blend, as a sum over its signals, and each of those as a sum over the user's items and friends."""

import numpy as np

from kithrec._util.arrays import Array
from kithrec.models.blend.mixture import Mixture
from kithrec.models.blend.signals import SIGNALS, Signal
from kithrec.models.blend.sources import Evidence, SignalValues, Sources
from kithrec.models.common.visits import merged
from kithrec.training.user_rows import UserRows
from kithrec.training.weights import Shares


def shares_by_signal(
    sources: Sources, mixture: Mixture, row: UserRows, evidence: Evidence, item: int, threads: int
) -> dict[str, Shares]:
    """A signal that is not linear, such as the logarithm of a sum, is shared out in proportion to the sum's terms."""
    likes = evidence.own.indices
    of_new, of_own = mixture.of_users(evidence)
    values = np.zeros((1, len(SIGNALS)), np.float32)
    SignalValues(sources, evidence, threads).fill(np.zeros(1, np.int32), np.array([item], np.int32), values)
    totals = ((of_own if item in likes else of_new) * values)[0].tolist()
    of_base = sources.base.exact_shares(row, item, threads)
    assert not isinstance(of_base, dict)

    shares = {}
    for signal, total in zip(SIGNALS, totals, strict=True):
        if not total:
            continue
        if signal.name == "had before":
            terms: Shares | None = Shares((likes == item) * 1.0)
        elif signal.source == "item":
            terms = None
        elif signal.source in ("taste", "cosine") and signal.half_life is None:
            terms = of_base
        else:
            terms = Shares(_terms(sources, evidence, signal, item))
        shares[signal.name] = _scaled(terms, total, len(likes))
    return shares


def _terms(sources: Sources, evidence: Evidence, signal: Signal, item: int) -> Array:
    likes = evidence.own.indices
    counts = merged(evidence.history(signal)).values_at(np.zeros_like(likes), likes).astype(np.float64)
    if signal.source == "cosine":
        return np.asarray(counts * (sources.unit_vectors[likes] @ sources.unit_vectors[item].astype(np.float64)))
    if (related := sources.related(signal.source)) is None:
        return np.asarray(counts * (likes == item))
    return np.asarray(counts * related.take(likes).values_at(np.arange(len(likes)), np.full(len(likes), item)))


def _scaled(terms: Shares | None, total: float, n_likes: int) -> Shares:
    """So that they sum to `total`. Terms that all but cancel say nothing of it."""
    if terms is not None:
        parts = np.concatenate([terms.items, terms.friends, list(terms.others.values())])
        if abs(parts.sum()) > 1e-6 * np.abs(parts).sum():
            factor = total / parts.sum()
            others = {kind: factor * share for kind, share in terms.others.items()}
            return Shares(factor * terms.items, factor * terms.friends, others)
    return Shares(np.zeros(n_likes), others={"signal": total})
