"""Choosing among models."""

import math
import warnings
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import find_spec
from statistics import fmean
from time import monotonic
from typing import Any

import pandas as pd

from kithrec._util.extras import require_extra
from kithrec._util.limits import Integer, RandomState, Real, flag, seed, share
from kithrec._util.messages import note, quoted, warn
from kithrec._util.notebook import card
from kithrec._util.outputs import replacing, require_page_output
from kithrec._util.paths import PathLike
from kithrec._util.pickles import as_plain, exported, new_form, read_form
from kithrec._util.progress import progress_bar
from kithrec.data.catalog.names import ItemNames, as_names
from kithrec.data.dataset import Dataset
from kithrec.data.interactions import as_dataset
from kithrec.errors import DivergenceError, InputError, InputTypeError, KithrecWarning, TooLargeError
from kithrec.evaluation.evaluator import Evaluation, evaluate
from kithrec.evaluation.holdout import MOST_WINDOWS, By, checked_by, hold_out
from kithrec.evaluation.metrics import COVERAGE, Metric
from kithrec.evaluation.significance import mean_interval, paired_t_test
from kithrec.models.base import Model
from kithrec.models.internals import algorithm_of
from kithrec.models.registry import MODELS, model_named
from kithrec.models.reminder import has_browsing
from kithrec.report.findings import Breakdown, Findings, Measures
from kithrec.selection import diagnostics
from kithrec.selection.breakdown import GroupScorer, Scores
from kithrec.selection.candidates import begin_trial_fit, unfitted_like
from kithrec.selection.diagnostics import ComparisonSplit
from kithrec.training.loop import OutOfTimeError
from kithrec.training.ranker import StateRanker

# Those likeliest to win for their time come first, each with the least multiple of WMF's time that it takes.
_DEFAULT_MODELS = {
    **dict.fromkeys(("Popularity", "Blend", "Reminder", "Trending", "Repeat", "ItemKNN", "WMF"), 0),
    "SocialWMF": 1.5,
    "EASE": 4,
    "ExpoMF": 1,
    "SocialRBMDeep": 8,
    "RBM": 4,
    "MF": 1,
    "NVDM": 4,
}
_VALIDATION_SHARE = 0.125  # Of what the test leaves.


@exported
@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """What :func:`compare` found.

    Attributes
    ----------
    table
        A row for each model, in order of ``validation`` score. The column named after the metric has the test score,
        and ``low`` and ``high`` its 95% interval over users. ``difference`` and ``p_value`` are from a t-test, paired
        by user, against the first row. ``coverage`` is the share of items in any list, and ``seconds`` the time to fit.
        A model whose ``status`` is not "finished" has no figures.
    best
        The model of the first row, fitted to all the data.

    Examples
    --------
    >>> import kithrec as kr
    >>> data = kr.datasets.synthetic(users=100, items=80, events=2000, tastes=4, random_state=0)
    >>> kr.compare(data, models=["wmf"], random_state=0).best
    WMF(random_state=0)
    """

    table: pd.DataFrame
    best: Model
    _findings: Findings

    def __getstate__(self) -> dict[str, Any]:
        return new_form(table=self.table, best=self.best, findings=as_plain(self._findings))

    def __setstate__(self, state: dict[str, Any]) -> None:
        form = read_form(state)
        vars(self).update(table=form["table"], best=form["best"], _findings=Findings.from_plain(form["findings"]))

    @property
    def breakdown(self) -> pd.DataFrame:
        """The test score of each model and of the plain rules, for kinds of events and users.

        ``new_items`` leaves out what a user had in training, and ``all_events`` does not. Both are over the users who
        have training events, and ``short_history`` and ``long_history`` are the halves of the first. ``no_history`` is
        for the others. With kinds, ``browsed`` and ``discovered`` score the new items that the user had and had not
        looked at. A column with nothing to measure is left out.
        """
        found = self._findings.breakdown
        return pd.DataFrame() if found is None else found.table.copy()

    @property
    def carts(self) -> pd.DataFrame:
        """How well each model and two plain rules find half of a test basket from the other; empty with no baskets."""
        found = self._findings.breakdown
        return pd.DataFrame() if found is None or found.carts is None else found.carts.table.copy()

    def to_html(self, path: PathLike | None = None, *, names: ItemNames | None = None) -> str:
        """Return one page that needs no other file. It shows a few users' IDs and histories.

        It needs the extra ``report``.

        Parameters
        ----------
        path
            Where to write it, if anywhere.
        names
            To show in place of the items' IDs.

        Examples
        --------
        >>> import kithrec as kr
        >>> data = kr.datasets.synthetic(users=100, items=80, events=2000, tastes=4, random_state=0)
        >>> "Use WMF" in kr.compare(data, models=["wmf"], random_state=0).to_html()
        True
        """
        require_page()
        from kithrec.report.page import render

        page = render(self._findings, as_names(names) or ItemNames({}))
        if path is not None:
            require_page_output(path)
            with replacing(path) as scratch:
                scratch.write_text(page, encoding="utf-8")
        return page

    def __repr__(self) -> str:
        found = self._findings.breakdown
        table = self.table.to_string(index=False, float_format="{:.4f}".format, na_rep="")
        return table if found is None else f"{table}\nTested on {found.held_out}."

    def _repr_html_(self) -> str:
        title = f"The best on validation data is {self.best!r}"
        if (found := self._findings.breakdown) is None:
            return card(title, self.table)
        carts = () if found.carts is None else (found.carts.table, found.carts.in_words())
        return card(title, self.table, f"Tested on {found.held_out}.", found.table, " ".join(found.in_words()), *carts)


def breakdown_of(comparison: Comparison) -> Breakdown | None:
    return comparison._findings.breakdown


def require_page() -> None:
    for module in ("jinja2", "matplotlib"):
        require_extra(module, "report", "The HTML page")


def compare(
    data: Any,
    *,
    models: Iterable[Model | str] | Mapping[str, Model] | None = None,
    seconds: float = 90,
    metric: str = "recall@20",
    by: By | None = None,
    test_size: float = 0.2,
    windows: int = 1,
    exclude_seen: bool = True,
    progress: bool | None = None,
    random_state: RandomState = None,
) -> Comparison:
    """Split the data in three, fit models to one part, choose on the second and report on the third.

    Parameters
    ----------
    data
        An `Interactions`, or a sparse matrix of users × items.
    models
        Models or their names, or a mapping of label to model. By default, those that suit the data, with no settings.
        Popularity is always among them.
    seconds
        The budget. A model that would overrun it is stopped, and listed as "out of time". Popularity, the first other
        model and the last fit of the best always run.
    metric
        What decides, such as "ndcg@10".
    by, test_size
        Hold out this share of each "user"'s pairs, or of the events by "time"; or each user's "last" event. By default
        by time, or by user where the data cannot be split by time.
    windows
        Choose on the mean over so many validation parts, each cut from the training part of the one before.
    exclude_seen
        False lets what users had before be recommended, and count.
    progress
        Whether to show a bar. None shows one on a terminal and in a notebook.
    random_state
        Seeds the split, and each model that has no seed of its own.

    Raises
    ------
    InputError
        If a model's name or the metric is unknown, or the data is too small, or lacks what the split or a model needs.

    Examples
    --------
    >>> import kithrec as kr
    >>> result = kr.compare(kr.datasets.synthetic(random_state=0), models=["wmf"], random_state=0)
    >>> result.table["model"].tolist()
    ['WMF', 'Popularity']
    """
    deadline = monotonic() + Real(0, 1e9, above_low=True)("seconds", seconds)
    kind, k = Metric.parse(metric)
    if kind == COVERAGE:
        raise InputError('Coverage has no value for each user, so it cannot decide. Use a metric such as "recall@20".')
    checked_by("by", by)
    windows = Integer(1, MOST_WINDOWS)("windows", windows)
    progress = None if progress is None else flag("progress", progress)
    data = as_dataset(data)
    split_seed = seed("random_state", random_state)
    candidates = {
        label: unfitted_like(model, split_seed)
        for label, model in _candidates(models, data, flag("exclude_seen", exclude_seen)).items()
    }
    for model in candidates.values():
        algorithm_of(model).checked(model.get_params())
        algorithm_of(model).trainable(data)

    split = _split(data, by, share("test_size", test_size), split_seed, windows, exclude_seen)
    note(f"Choosing on {split.validations[0].describe()}, and testing on {split.test.describe()}.")
    comparer = _Comparer(split, Metric(kind, k), deadline, split_seed)
    friends = None
    has_graph = data.has_friends
    with (
        progress_bar(progress, iterable=candidates.items(), desc="Comparing", unit="model") as bar,
        warnings.catch_warnings(action="ignore", category=KithrecWarning),  # The last fit gives its own.
    ):
        for place, (label, model) in enumerate(bar):
            bar.set_postfix_str(label)
            comparer.run(
                label,
                model,
                must_finish=place < 2,
                least_time_ratio=_DEFAULT_MODELS[algorithm_of(model).name] if models is None else 0,
            )
            if has_graph and algorithm_of(model).name == "SocialWMF" and label in comparer.results and friends is None:
                with suppress(OutOfTimeError):
                    friends = diagnostics.friends_effects(
                        model, comparer.split, comparer.metric, split_seed, comparer.deadline
                    )
        table = comparer.table(list(candidates))
        results = {label: comparer.results[label] for label in table["model"] if label in comparer.results}
        rows = {label: result.scores for label, result in results.items()}
        breakdown = comparer.group_scorer.breakdown(rows, comparer.deadline)
    for label, cause in comparer.failures.items():
        warn(f"{label} failed, and was left out: {cause}")

    winner = str(table["model"][0])
    note(f"{winner} did best on the validation data. Fitting it to all the data.")
    best = candidates[winner].fit(data, progress=progress)
    measures = {label: result.measures for label, result in results.items()}
    baseline = next(iter(candidates))
    return Comparison(
        table,
        best,
        diagnostics.collect_findings(
            data, split, comparer.metric, table, measures, baseline, friends, breakdown, best, split_seed
        ),
    )


def _candidates(given: Any, data: Dataset, exclude_seen: bool = True) -> dict[str, Model]:
    """Return the models to compare by label, with Popularity first."""
    if given is None:
        suit = [name for name in _DEFAULT_MODELS if data.has_friends or not algorithm_of(MODELS[name]).uses_friends]
        needs = {"NVDM": find_spec("torch"), "Trending": data.times is not None, "Repeat": not exclude_seen}
        needs["Reminder"] = has_browsing(data)
        given = [name for name in suit if needs.get(name, True)]
    if isinstance(given, str | Model) or not isinstance(given, Iterable):
        given = [given]
    candidates: dict[str, Model] = {}
    for label, entry in given.items() if isinstance(given, Mapping) else ((None, entry) for entry in given):
        model = model_named(entry)() if isinstance(entry, str) else entry
        if not isinstance(model, Model):
            raise InputTypeError(f"models takes kithrec models, such as WMF(), or their names, not {quoted(entry)}.")
        label = str(repr(model).removesuffix("()") if label is None else label)
        if candidates.setdefault(label, model) is not model:
            raise InputError(f"models has {quoted(label)} twice. List it once.")
    baseline = next((label for label, model in candidates.items() if algorithm_of(model).name == "Popularity"), None)
    if baseline is None and "Popularity" in candidates:
        raise InputError('The label "Popularity" is kept for the baseline. Use another.')
    return {baseline or "Popularity": MODELS["Popularity"]()} | candidates


def _split(
    data: Dataset, by: str | None, test_size: float, seed: int, windows: int = 1, exclude_seen: bool = True
) -> ComparisonSplit:
    """Return the parts. By time, the test's models learn from the validation data too, as a live system would have."""
    test, *validations = hold_out(
        data, by, [test_size, *[_VALIDATION_SHARE] * windows], seed, exclude_seen=exclude_seen
    )
    if test.by != "user":
        return ComparisonSplit(validations, test, None, exclude_seen)
    return ComparisonSplit(validations, test._replace(train=validations[0].train), validations[0].held, exclude_seen)


@dataclass(frozen=True)
class _Result:
    validation: float
    test: Evaluation
    measures: Measures
    scores: Scores
    seconds: float


class _Comparer:
    def __init__(self, split: ComparisonSplit, metric: Metric, deadline: float, seed: int) -> None:
        self.split = split
        self.metric = metric
        self.group_scorer = GroupScorer(split.test, metric, split.exclude, seed)
        self._end = deadline
        self.results: dict[str, _Result] = {}
        self.failures: dict[str, str] = {}
        self._scoring_seconds = 0.0

    @property
    def deadline(self) -> float:
        """When the next fit must end, to leave time to score it and to fit the best model again."""
        best = max(self.results.values(), key=lambda result: result.validation)
        return self._end - 1.3 * best.seconds - self._scoring_seconds

    def run(self, label: str, model: Model, must_finish: bool, least_time_ratio: float) -> None:
        started = monotonic()
        name = str(self.metric)
        deadline = math.inf if must_finish else self.deadline
        split = self.split
        parts = list({id(holdout.train): holdout.train for holdout in (split.test, *split.validations)}.values())
        usual_seconds = self.results.get("WMF", self.results["Popularity"]).seconds if least_time_ratio else 0
        if least_time_ratio and started + least_time_ratio * usual_seconds * len(parts) > deadline:
            return
        fitted = {}
        try:
            for done, train in enumerate(parts):
                share_of_rest = monotonic() + (deadline - monotonic()) / (len(parts) - done)
                fitted[id(train)] = StateRanker(begin_trial_fit(model, train, share_of_rest).run())
        except OutOfTimeError:
            return
        except (DivergenceError, TooLargeError) as error:
            self.failures[label] = str(error)
            return
        ended = monotonic()
        validation = fmean(
            evaluate(fitted[id(train)], held, metrics=name, exclude_seen=split.exclude_seen)[name]
            for train, held, _ in split.validations
        )
        tested = fitted[id(split.test.train)]
        test, measures = diagnostics.measure(tested, split, self.metric)
        seconds = (ended - started) / len(parts)
        self.results[label] = _Result(validation, test, measures, self.group_scorer.scores(tested), seconds)
        self._scoring_seconds = monotonic() - ended

    def table(self, labels: list[str]) -> pd.DataFrame:
        name = str(self.metric)
        rows = []
        ranked = sorted(self.results.items(), key=lambda entry: -entry[1].validation)  # A tie goes to the earlier.
        for label, result in ranked:
            low, high = mean_interval(result.test.per_user[name].to_numpy())
            against = paired_t_test(result.test, ranked[0][1].test, metric=name)
            rows.append(
                {"model": label, "validation": result.validation, name: result.test[name], "low": low, "high": high}
                | {"difference": against.difference, "p_value": math.nan if label == ranked[0][0] else against.p_value}
                | {
                    "coverage": result.test[f"{COVERAGE}@{self.metric.k}"],
                    "seconds": result.seconds,
                    "status": "finished",
                }
            )
        left = [label for label in labels if label not in self.results]
        return pd.DataFrame(
            rows + [{"model": one, "status": "failed" if one in self.failures else "out of time"} for one in left]
        )
