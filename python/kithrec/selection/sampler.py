"""Optuna's part in a search: which point to try next, and when to give it up. Only this module imports it."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import TrialState, create_trial

from kithrec.selection.trial_log import Trial
from kithrec.training.search_space import Choices, LogRange, Range

_RANDOM_TRIALS = 6


def _distribution(values: Range, default: Any) -> BaseDistribution:
    """Return Optuna's form of a range, widened where needed to hold the default, which is the first trial."""
    if isinstance(values, Choices):
        return CategoricalDistribution(list(dict.fromkeys([*values.options, default])))
    low = min(values.low, default)
    high = max(values.high, default)
    if isinstance(values, LogRange) and values.whole:
        return IntDistribution(int(low), int(high), log=True)
    return FloatDistribution(low, high, log=isinstance(values, LogRange) and low > 0)


@contextmanager
def _optuna_silenced() -> Iterator[None]:
    level = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
            yield
    finally:
        optuna.logging.set_verbosity(level)


class Proposal:
    """The next trial. It depends only on the seed and the trials before it, so a resumed search goes the same way."""

    def __init__(self, ranges: dict[str, Range], defaults: dict[str, Any], past: Sequence[Trial], seed: int) -> None:
        space = {name: _distribution(values, defaults[name]) for name, values in ranges.items()}
        trial_seed = int(np.random.SeedSequence([seed, len(past)]).generate_state(1)[0])
        with _optuna_silenced():
            sampler = optuna.samplers.TPESampler(n_startup_trials=_RANDOM_TRIALS, multivariate=True, seed=trial_seed)
            pruner = optuna.pruners.MedianPruner(n_startup_trials=3)
            study = optuna.create_study(direction="maximize", sampler=sampler, pruner=pruner)
            for trial in past:
                # Pruned with no score, a diverged trial ranks last, which steers the sampler away from it.
                finished = trial.state == "complete"
                scores = [] if trial.state == "diverged" else trial.scores
                study.add_trial(
                    create_trial(
                        state=TrialState.COMPLETE if finished else TrialState.PRUNED,
                        value=trial.score,
                        params={name: (defaults | trial.point)[name] for name in space},
                        distributions=space,
                        intermediate_values=dict(enumerate(scores)),
                    )
                )
            self._trial = study.ask(space)
        self.point: dict[str, Any] = self._trial.params

    def should_prune(self, scores: list[float]) -> bool:
        """Return whether the scores so far are below the median of the finished trials at the same checkpoint."""
        self._trial.report(scores[-1], len(scores) - 1)
        return self._trial.should_prune()
