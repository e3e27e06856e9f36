"""What the rules for default settings share."""

import math

import numpy as np

from kithrec._util.arrays import Array


def rounded(value: float, low: float = 0, high: float = math.inf) -> float:
    """Clip `value` and round it to three figures, so that a setting reads well and can be typed back in."""
    return float(f"{min(max(value, low), high):.3g}")


def effective_count(sizes: Array) -> float:
    """Return how many equal members would make two random pairs share a member as often: (Σ n)² / Σ n²."""
    return float(sizes.sum()) ** 2 / float(np.square(sizes, dtype=np.float64).sum())


def dense_seconds(shape: tuple[int, int], factors: int, passes: int, threads: int) -> float:
    """Estimate the time of so many passes over all pairs, each of two matrix products, on cores with AVX2."""
    return passes * 4 * shape[0] * shape[1] * (factors + 10) / 4e10 / threads
