"""Whether a difference between two models is more than chance."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kithrec._util.arrays import Array
from kithrec._util.messages import listed
from kithrec._util.pickles import exported
from kithrec.errors import InputError, InputTypeError
from kithrec.evaluation.evaluator import Evaluation


@exported
@dataclass(frozen=True)
class PairedTest:
    """What :func:`paired_t_test` found.

    Attributes
    ----------
    difference
        The mean of first − second.
    interval
        Its 95% confidence interval.
    p_value
        Two-sided.
    pairs
        How many users, or numbers, were paired.

    Examples
    --------
    >>> import kithrec as kr
    >>> result = kr.paired_t_test([3, 5, 7], [2, 3, 4])
    >>> result.difference, result.pairs
    (2.0, 3)
    """

    difference: float
    interval: tuple[float, float]
    p_value: float
    pairs: int


def paired_t_test(
    first: Evaluation | Sequence[float] | Array,
    second: Evaluation | Sequence[float] | Array,
    *,
    metric: str | None = None,
) -> PairedTest:
    """Run Student's paired t-test between two models.

    Parameters
    ----------
    first, second
        Two results of :func:`evaluate`, which are paired by user. Or two lists of as many numbers, such as one score
        for each split, which are paired by position.
    metric
        For two results: the metric to compare. By default their first.

    Raises
    ------
    InputError
        If there are fewer than two pairs, or the results are for different users or share no metric.

    Examples
    --------
    >>> import kithrec as kr
    >>> round(kr.paired_t_test([0.31, 0.29, 0.33], [0.30, 0.27, 0.30]).p_value, 3)
    0.074
    """
    return _t_test(_differences(first, second, metric))


def mean_interval(values: Array) -> tuple[float, float]:
    """Return the 95% confidence interval of the mean."""
    return _t_test(values).interval


def _t_test(differences: Array) -> PairedTest:
    from scipy.special import stdtr, stdtrit

    if len(differences) < 2 or not np.isfinite(differences).all():
        raise InputError("A paired t-test needs two or more pairs of finite numbers. Give it more users or splits.")
    mean = float(differences.mean())
    freedom = len(differences) - 1
    error = float(differences.std(ddof=1)) / len(differences) ** 0.5
    p_value = float(2 * stdtr(freedom, -abs(mean) / error)) if error else float(mean == 0)
    margin = error * float(stdtrit(freedom, 0.975))
    return PairedTest(mean, (mean - margin, mean + margin), p_value, len(differences))


def _differences(first: object, second: object, metric: str | None) -> Array:
    if isinstance(first, Evaluation) and isinstance(second, Evaluation):
        shared = [name for name in first.per_user if name in second.per_user]
        if (metric := metric or next(map(str, shared), None)) is None or metric not in shared:
            raise InputError(
                f"Name a metric that both results have for each user. They share: {listed(shared) or 'none'}."
            )
        if set(first.per_user.index) != set(second.per_user.index):
            raise InputError("The two results are for different users. Evaluate both models on the same test data.")
        return np.asarray(first.per_user[metric] - second.per_user[metric])
    try:
        pairs = np.array([first, second], np.float64)
    except (TypeError, ValueError):
        pairs = np.empty(0)
    if pairs.ndim != 2:
        raise InputTypeError("A paired t-test takes two results of evaluate, or two lists of as many numbers.")
    return np.asarray(pairs[0] - pairs[1])
