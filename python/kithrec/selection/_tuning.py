"""Searching for a model's best settings."""

import json
import math
import warnings
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from time import monotonic
from typing import Any, Generic, TypeVar

import numpy as np
import pandas as pd
from tqdm import tqdm

from .._errors import DivergenceError, InputTypeError, KithrecWarning, TooLargeError
from .._extras import require_extra
from .._limits import Integer, RandomState, Real, flag, seed
from .._messages import counted, note
from .._paths import PathLike
from ..data._interactions import Interactions, as_interactions
from ..evaluation._metrics import Metric
from ..models import _validation
from ..models._base import Model
from ..models._data_shape import rounded
from ..models._fitted import checksum
from ._holdout import at_random
from ._stepping import Fit, OutOfTimeError, unfitted_like
from ._trial_log import Trial, TrialLog

_M = TypeVar("_M", bound=Model)

_USUAL_TRIALS, _VALIDATION_SHARE = 30, 0.15
_CHECKPOINTS = 0.5, 1, 2  # Times the default epochs.


@dataclass(frozen=True, eq=False, repr=False)
class Tuning(Generic[_M]):
    """What :func:`tune` found.

    Attributes
    ----------
    model
        A new model with the best settings, fitted to all the data given.
    params
        The settings that the search chose. Empty if none beat the defaults.
    score, default_score
        The validation metric of the best trial, and of the first. The best of many flatters: test it on other data.
    trials
        A row for each trial, with its ``state`` ("complete", "pruned" or "diverged"), ``score``, ``seconds`` and
        settings. Only a complete one has a score.
    """

    model: _M
    params: dict[str, Any]
    score: float
    default_score: float
    trials: pd.DataFrame

    def __repr__(self) -> str:
        return f"Tuning({self.model!r}, score={self.score:.4f}, default_score={self.default_score:.4f})"


def tune(
    model: _M,
    data: Any,
    *,
    trials: int | None = None,
    seconds: float | None = None,
    metric: str = "ndcg@20",
    validation: Any = None,
    log: PathLike | None = None,
    progress: bool | None = None,
    random_state: RandomState = None,
) -> Tuning[_M]:
    """Searches the parameters of `model` that are None, starting with the defaults. It needs the extra ``tune``.

    Parameters
    ----------
    trials, seconds
        The search ends at whichever comes first; with neither, after 30 trials. The first trial and the final fit
        always run.
    metric, validation
        What to maximise, and on which held-out data. By default 15% of each user's pairs are held out of `data`.
    log
        A file that keeps each trial as it ends. The same call then resumes after a kill, or goes on with more `trials`.
    progress
        Whether to show a bar on standard error. None shows one on a terminal.
    random_state
        Seeds the split and the search, and the model unless it has a seed of its own.

    Examples
    --------
    >>> import kithrec as kr
    >>> found = kr.tune(kr.WMF(factors=8), kr.datasets.synthetic(random_state=0), trials=4, random_state=0)
    >>> found.score >= found.default_score, found.model.params_["factors"]
    (True, 8)
    """
    if not isinstance(model, Model):
        raise InputTypeError(f"tune takes a kithrec model first, such as WMF(), not a {type(model).__name__}.")
    most = (math.inf if seconds else _USUAL_TRIALS) if trials is None else Integer(1)("trials", trials)
    budget = math.inf if seconds is None else Real(0, 1e9, above_low=True)("seconds", seconds)
    hidden = None if progress is None else not flag("progress", progress)
    if metric not in model._row_metrics:
        Metric.parse(metric)
    model._checked(model.get_params())
    require_extra("optuna", "tune", "Tuning")
    data = model._trainable(data)
    if validation is not None:
        validation = as_interactions(validation, "validation", data._users, data._items)

    subject = partial(_subject, model, metric, [data, validation])
    history = TrialLog.resumed(log, subject, seed("random_state", random_state), random_state is not None)
    if history.trials:  # A search goes on with the behaviour that it began with.
        model = model._frozen().set_params(**_added_since(model, history.defaults))
    train, held = at_random(data, _VALIDATION_SHARE, history.seed) if validation is None else (data, validation)
    search = _Search(unfitted_like(model, history.seed), train, held, metric, history)
    deadline = monotonic() + budget - sum(trial.seconds for trial in history.trials)
    total = None if most == math.inf else int(most)
    with tqdm(total=total, initial=len(history.trials), desc="Tuning", unit="trial", disable=hidden) as bar:
        while len(history.trials) < most and (trial := search.next_trial(deadline)) is not None:
            history.add(trial, log)
            scores = [past.score for past in history.trials if past.score is not None]
            bar.set_postfix({metric: f"{max(scores, default=math.nan):.4f}"}, refresh=False)
            bar.update()

    table = pd.DataFrame(
        [{"state": past.state, "score": past.score, "seconds": past.seconds} | past.settings for past in history.trials]
    ).astype({"score": float})
    if table["score"].isna().all():
        raise DivergenceError(f"Every trial of {model._name} diverged. Leave more of its parameters to the search.")
    winner, first, best = int(np.nanargmax(table["score"])), float(table["score"][0]), float(table["score"].max())
    params = history.trials[winner].settings if winner else {}  # The defaults are derived again, from all the data.
    note(f"{counted(len(table), 'trial')} took validation {metric} from {first:.4f} to {best:.4f}.")
    refitted: Any = unfitted_like(model, history.seed, **params).fit(data, progress=progress)
    return Tuning(refitted, dict(params), best, first, table.rename_axis("trial"))


def _added_since(model: Model, names: Collection[str]) -> dict[str, Any]:
    return {name: value for name, value in model._added.items() if name not in names}


def _subject(model: Model, metric: str, parts: list[Interactions | None], names: Collection[str] | None) -> str:
    given = model._checked(unfitted_like(model, 0, threads=None).get_params())
    for name, value in ({} if names is None else _added_since(model, names)).items():
        if given[name] in (None, value):
            del given[name]
    matrices = [rows for part in parts if part for rows in (part._rows, *([part._graph.links] if part._graph else []))]
    words = np.frombuffer(json.dumps([model._name, given, metric]).encode(), np.uint8)
    return checksum(words, *(array for rows in matrices for array in rows[:3]))


class _Search:
    def __init__(self, model: Model, train: Interactions, held: Interactions, metric: str, history: TrialLog) -> None:
        self._model, self._train, self._history = model, train, history
        self._free = {name for name, value in model.get_params().items() if value is None}
        self._judged = model._frozen()
        self._score = _validation.scorer(self._judged, train, held, metric)

    def next_trial(self, deadline: float) -> Trial | None:
        """None once time is up, or if there is nothing to search."""
        started = monotonic()
        try:
            with warnings.catch_warnings(action="ignore", category=KithrecWarning):  # The final fit gives its own.
                trial = self._sampled(deadline) if self._history.trials else self._defaults()
        except OutOfTimeError:
            return None
        if trial is not None:
            trial.seconds = monotonic() - started
        return trial

    def _defaults(self) -> Trial:
        fit = Fit(self._model, self._train)
        defaults = self._history.defaults = dict(fit.params)
        searched = self._free & {*self._model._ranges(self._train, defaults), "epochs"}
        trial = Trial({}, {name: value for name, value in defaults.items() if name in searched})
        self._run(trial, lambda: fit, self._checkpoints()[:2], lambda scores: False)
        return trial

    def _sampled(self, deadline: float) -> Trial | None:
        from ._sampler import Proposal

        model, history = self._model, self._history
        declared = model._ranges(self._train, history.defaults)
        ranges = {name: values for name, values in declared.items() if name in self._free}
        if not ranges and ("epochs" not in self._free or len(history.trials) > 1):
            return None
        proposal = Proposal(ranges, history.defaults, history.trials, history.seed)
        coupled = model._coupled(self._train, history.defaults, proposal.point)
        trial = Trial(proposal.point, {name: _legal(model, name, value) for name, value in coupled.items()})
        candidate = unfitted_like(model, history.seed, **trial.settings)
        self._run(trial, lambda: Fit(candidate, self._train, deadline), self._checkpoints(), proposal.is_hopeless)
        if "epochs" in self._free and trial.scores:
            trial.settings["epochs"] = self._checkpoints()[int(np.argmax(trial.scores))]
            trial.score = None if trial.score is None else max(trial.scores)
        return trial

    def _checkpoints(self) -> list[int]:
        usual = self._history.defaults.get("epochs", 0)
        return [math.ceil(share * usual) for share in _CHECKPOINTS if share <= 1 or "epochs" in self._free]

    def _run(
        self, trial: Trial, begin: Callable[[], Fit], epochs: list[int], is_hopeless: Callable[[list[float]], bool]
    ) -> None:
        try:
            fit = begin()
            for epoch in epochs:
                self._judged._fitted = fit.until(epoch)._state
                trial.scores.append(self._score())
                if epoch != epochs[-1] and is_hopeless(trial.scores):
                    trial.state = "pruned"
                    return
            trial.score = trial.scores[-1]
        except (DivergenceError, TooLargeError):
            trial.state = "diverged"


def _legal(model: Model, name: str, value: Any) -> Any:
    """To three figures, and within the parameter's limits."""
    limit = model._limits[name]
    if isinstance(limit, Integer):
        return min(value, limit.high or value)
    return rounded(value, limit.low, limit.high) if isinstance(limit, Real) else value
