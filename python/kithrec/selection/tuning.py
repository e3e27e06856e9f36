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

from kithrec._util.array_files import checksum
from kithrec._util.arrays import Array
from kithrec._util.extras import require_extra
from kithrec._util.limits import Integer, RandomState, Real, flag, seed
from kithrec._util.messages import counted, note
from kithrec._util.notebook import card
from kithrec._util.paths import PathLike, shown
from kithrec._util.pickles import as_plain, exported, new_form, read_form
from kithrec._util.progress import progress_bar
from kithrec.data.dataset import Dataset
from kithrec.data.interactions import as_dataset
from kithrec.errors import DivergenceError, InputError, InputTypeError, KithrecWarning, TooLargeError
from kithrec.evaluation.holdout import By, Holdout, checked_by, hold_out
from kithrec.evaluation.metrics import COVERAGE, Metric
from kithrec.models.base import Model
from kithrec.models.internals import algorithm_of
from kithrec.report.findings import Breakdown
from kithrec.selection.breakdown import GroupScorer
from kithrec.selection.candidates import begin_trial_fit, unfitted_like
from kithrec.selection.trial_log import Trial, TrialLog
from kithrec.training.loop import Fit, OutOfTimeError
from kithrec.training.ranker import StateRanker
from kithrec.training.state import FittedState
from kithrec.training.validation import are_new_rows, objective, require_metric

_Model = TypeVar("_Model", bound=Model)

_DEFAULT_TRIALS = 30
_VALIDATION_SHARE = 0.15
_SCORED_EPOCHS = 0.5, 1, 2  # Times the default epochs.


@exported
@dataclass(frozen=True, eq=False, repr=False)
class Tuning(Generic[_Model]):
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

    Examples
    --------
    >>> import kithrec as kr
    >>> found = kr.tune(kr.WMF(factors=4), kr.datasets.synthetic(users=100, events=2000), trials=2)
    >>> len(found.trials), type(found.model).__name__
    (2, 'WMF')
    """

    model: _Model
    params: dict[str, Any]
    score: float
    default_score: float
    trials: pd.DataFrame
    _breakdown: Breakdown | None = None

    def __getstate__(self) -> dict[str, Any]:
        public = {name: value for name, value in vars(self).items() if not name.startswith("_")}
        return new_form(breakdown=as_plain(self._breakdown), **public)

    def __setstate__(self, state: dict[str, Any]) -> None:
        form = read_form(state)
        breakdown = form.pop("breakdown", None)
        vars(self).update(form, _breakdown=breakdown and Breakdown.from_plain(breakdown))

    @property
    def breakdown(self) -> pd.DataFrame:
        """The best trial beside the plain rules on the validation data, as :attr:`Comparison.breakdown`.

        It is empty for documents, and where whole users are held out.
        """
        return pd.DataFrame() if self._breakdown is None else self._breakdown.table.copy()

    def __repr__(self) -> str:
        return f"Tuning({self.model!r}, score={self.score:.4f}, default_score={self.default_score:.4f})"

    def _repr_html_(self) -> str:
        scores = f"It scores {self.score:.4f} on validation data, and the defaults {self.default_score:.4f}."
        best = self.trials.sort_values("score", ascending=False).head()
        return card(repr(self.model), scores, f"The best of {counted(len(self.trials), 'trial')}:", best)


def breakdown_of(found: Tuning[Any]) -> Breakdown | None:
    return found._breakdown


def tune(
    model: _Model,
    data: Any,
    *,
    trials: int | None = None,
    seconds: float | None = None,
    metric: str = "ndcg@20",
    validation: Any = None,
    by: By | None = None,
    exclude_seen: bool = True,
    log: PathLike | None = None,
    progress: bool | None = None,
    random_state: RandomState = None,
) -> Tuning[_Model]:
    """Search the parameters of `model` that are None, starting with the defaults. It needs the extra ``tune``.

    Parameters
    ----------
    model
        It stays as it is.
    data
        An `Interactions`, or a sparse matrix of users × items.
    trials, seconds
        The search ends at whichever comes first; with neither, after 30 trials. The first trial and the final fit
        always run.
    metric, validation
        What to maximise, and on which held-out data. By default 15% of `data` is held out.
    by, exclude_seen
        As for :func:`compare`. A search that resumes keeps its split.
    log
        A file that keeps each trial as it ends. The same call then resumes after a kill, or goes on with more `trials`.
    progress
        Whether to show a bar. None shows one on a terminal and in a notebook.
    random_state
        Seeds the split and the search, and the model unless it has a seed of its own.

    Raises
    ------
    InputError
        If the data is too small to hold any out, `log` is of another search, or every trial diverges.
    ImportError
        If the extra is not installed.

    Examples
    --------
    >>> import kithrec as kr
    >>> found = kr.tune(kr.WMF(factors=8), kr.datasets.synthetic(random_state=0), trials=4, random_state=0)
    >>> found.score >= found.default_score, found.model.params_["factors"]
    (True, 8)
    """
    if not isinstance(model, Model):
        raise InputTypeError(f"tune takes a kithrec model first, such as WMF(), not a {type(model).__name__}.")
    most = (math.inf if seconds else _DEFAULT_TRIALS) if trials is None else Integer(1)("trials", trials)
    budget = math.inf if seconds is None else Real(0, 1e9, above_low=True)("seconds", seconds)
    progress = None if progress is None else flag("progress", progress)
    algorithm = algorithm_of(model)
    require_metric(algorithm, metric)
    algorithm.checked(model.get_params())
    split = checked_by("by", by)
    if by is not None and validation is not None:
        raise InputError("Give validation= or by=, not both.")
    exclude_seen = flag("exclude_seen", exclude_seen)
    require_extra("optuna", "tune", "Tuning")
    data = algorithm.trainable(data)
    if validation is not None:
        validation = as_dataset(validation, "validation", data.users, data.items)

    subject = partial(_search_digest, model, metric, [data, validation])
    search_seed = seed("random_state", random_state)
    if (history := TrialLog.read(log)) is not None:
        its_split = history.by or "user"
        kept = history.subject, history.exclude_seen, its_split, history.seed
        search_seed = history.seed if random_state is None else search_seed
        split = split or its_split
        if kept != (subject(history.defaults, its_split), exclude_seen, split, search_seed):
            raise InputError(
                f"{shown(log or '')} is the log of a search with another model, data, metric or seed, "
                "or another split. Move it away, or name another file."
            )
    if validation is None:
        holdout = hold_out(data, split, [_VALIDATION_SHARE], search_seed, exclude_seen=exclude_seen)[0]
        note(f"Tuning on {holdout.describe()}.")
    else:
        holdout = Holdout(data, validation, "given")
    history = history or TrialLog(subject(None, holdout.by), search_seed, by=holdout.by, exclude_seen=exclude_seen)
    # A search goes on with the behaviour that it began with.
    model = unfitted_like(model, history.seed, **_params_added_since(model, history.defaults) if history.trials else {})
    search = _Search(model, holdout, metric, history)
    deadline = monotonic() + budget - sum(trial.seconds for trial in history.trials)
    total = None if most == math.inf else int(most)
    with progress_bar(progress, total=total, initial=len(history.trials), desc="Tuning", unit="trial") as bar:
        while len(history.trials) < most and (trial := search.next_trial(deadline)) is not None:
            history.add(trial, log)
            scores = [past.score for past in history.trials if past.score is not None]
            bar.set_postfix({metric: f"{max(scores, default=math.nan):.4f}"}, refresh=False)
            bar.update()

    table = pd.DataFrame(
        [
            {"state": past.state, "score": past.score, "seconds": past.seconds} | algorithm.flattened(past.settings)
            for past in history.trials
        ]
    ).astype({"score": float})
    if table["score"].isna().all():
        raise DivergenceError(f"Every trial of {algorithm.name} diverged. Leave more of its parameters to the search.")
    winner = int(np.nanargmax(table["score"]))
    first = float(table["score"][0])
    best = float(table["score"].max())
    params = history.trials[winner].settings if winner else {}  # The defaults are derived again, from all the data.
    note(f"{counted(len(table), 'trial')} took validation {metric} from {first:.4f} to {best:.4f}.")
    with warnings.catch_warnings(action="ignore", category=KithrecWarning):
        breakdown = search.breakdown(history.trials[winner])
    refitted = unfitted_like(model, history.seed, **params).fit(data, progress=progress)
    return Tuning(refitted, dict(params), best, first, table.rename_axis("trial"), breakdown)


def _params_added_since(model: Model, names: Collection[str]) -> dict[str, Any]:
    """Return the parameters that a log with these `names` predates, with the values that keep its behaviour."""
    return {name: value for name, value in algorithm_of(model).added_params.items() if name not in names}


def _search_digest(
    model: Model, metric: str, parts: list[Dataset | None], names: Collection[str] | None, by: str
) -> str:
    """Return a digest of the model, the metric and the data. Logs store it, so it must not change."""
    given = algorithm_of(model).checked(unfitted_like(model, 0, threads=None).get_params())
    for name, value in ({} if names is None else _params_added_since(model, names)).items():
        if given[name] in (None, value):
            del given[name]
    matrices = [rows for part in parts if part for rows in (part.rows, *([part.graph.links] if part.graph else []))]
    words = np.frombuffer(json.dumps([algorithm_of(model).name, given, metric]).encode(), np.uint8)
    arrays: list[Array] = [array for rows in matrices for array in rows[:3]]
    if by in ("time", "last") or algorithm_of(model).weights_type.uses_times:
        logs = [log.of_likes(part.rows) for part in parts if part and (log := part.log())]
        arrays += [array for log in logs for array in (log.items, log.numeric_times().view(np.uint8))]
    tables = [table for part in parts if part for table in (part.item_features, part.user_features) if table]
    return checksum(words, *arrays, *(array for table in tables for one in table.columns for array in one.arrays()))


class _Search:
    def __init__(self, model: Model, holdout: Holdout, metric: str, history: TrialLog) -> None:
        self._model = model
        self._holdout = holdout
        self._train = holdout.train
        self._metric = metric
        self._best: tuple[Trial, FittedState[Any]] | None = None  # The best trial since the search began or resumed.
        self._history = history
        self._algorithm = algorithm_of(model)
        given = self._algorithm.flattened(self._algorithm.checked(model.get_params()))
        self._fixed = {name for name, value in given.items() if value is not None}
        self._chooses_epochs = "epochs" in given.keys() - self._fixed
        self._score = objective(self._algorithm, holdout.train, holdout.held, metric, history.exclude_seen)

    def breakdown(self, best: Trial) -> Breakdown | None:
        train, held, _ = self._holdout
        if train.is_text or are_new_rows(self._algorithm, train, held) or Metric.parse(self._metric).kind == COVERAGE:
            return None
        if self._best is not None and self._best[0] is best:
            state = self._best[1]
        else:
            settings = {} if best is self._history.trials[0] else best.settings  # The first's only record the defaults.
            state = begin_trial_fit(unfitted_like(self._model, self._history.seed, **settings), train).run()
        group_scorer = GroupScorer(self._holdout, Metric.parse(self._metric))
        return group_scorer.breakdown({self._algorithm.name: group_scorer.scores(StateRanker(state))})

    def next_trial(self, deadline: float) -> Trial | None:
        """Run one more trial. Return None once time is up, or if there is nothing to search."""
        started = monotonic()
        try:
            with warnings.catch_warnings(action="ignore", category=KithrecWarning):  # The final fit gives its own.
                trial = self._sampled_trial(deadline) if self._history.trials else self._default_trial()
        except OutOfTimeError:
            return None
        if trial is not None:
            trial.seconds = monotonic() - started
        return trial

    def _default_trial(self) -> Trial:
        fit = begin_trial_fit(self._model, self._train)
        defaults = self._history.defaults = dict(fit.params)
        searched = {*self._algorithm.search_space(self._train.rows, defaults), "epochs"} - self._fixed
        trial = Trial(
            {}, {name: value for name, value in self._algorithm.flattened(defaults).items() if name in searched}
        )
        self._run(trial, lambda: fit, self._scored_epochs()[:2], lambda scores: False, False)
        return trial

    def _sampled_trial(self, deadline: float) -> Trial | None:
        from kithrec.selection.sampler import Proposal

        model = self._model
        history = self._history
        declared = self._algorithm.search_space(self._train.rows, history.defaults)
        ranges = {name: values for name, values in declared.items() if name not in self._fixed}
        if not ranges and (not self._chooses_epochs or len(history.trials) > 1):
            if len(history.trials) == 1:
                note(f"{self._algorithm.name} has no parameter left to search, so it keeps its defaults.")
            return None
        proposal = Proposal(ranges, self._algorithm.flattened(history.defaults), history.trials, history.seed)
        settings = self._algorithm.settings_at(self._train.rows, history.defaults, proposal.point)
        trial = Trial(
            proposal.point, {name: self._algorithm.within_limits(name, value) for name, value in settings.items()}
        )
        candidate = unfitted_like(model, history.seed, **trial.settings)
        begin = partial(begin_trial_fit, candidate, self._train, deadline)
        self._run(trial, begin, self._scored_epochs(), proposal.should_prune, self._chooses_epochs)
        if self._chooses_epochs and trial.scores:
            trial.settings["epochs"] = self._scored_epochs()[int(np.argmax(trial.scores))]
        return trial

    def _scored_epochs(self) -> list[int]:
        """Return the epochs after which a trial is scored."""
        if (usual := self._history.defaults.get("epochs")) is None:
            return [0]
        return [math.ceil(share * usual) for share in _SCORED_EPOCHS if share <= 1 or self._chooses_epochs]

    def _run(
        self,
        trial: Trial,
        begin: Callable[[], Fit],
        epochs: list[int],
        should_prune: Callable[[list[float]], bool],
        chooses_epochs: bool,
    ) -> None:
        """Fit and score one trial. Its score is its best if it `chooses_epochs`, and otherwise its last."""
        try:
            fit = begin()
            for epoch in epochs:
                state = fit.run(epoch)
                latest = self._score(state)
                if not chooses_epochs or latest > max(trial.scores, default=-math.inf):
                    chosen = state
                    score = latest
                trial.scores.append(latest)
                if epoch != epochs[-1] and should_prune(trial.scores):
                    trial.state = "pruned"
                    return
        except (DivergenceError, TooLargeError):
            trial.state = "diverged"
            return
        trial.score = score
        if all(past.score is None or past.score < score for past in self._history.trials):
            self._best = trial, chosen
