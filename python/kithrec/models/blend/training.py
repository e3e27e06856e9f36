"""Training Blend: the mixture from a fit to the holdout's past, and the base model on all the data."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

import numpy as np

from kithrec._util.arrays import Array, Floats, Mask
from kithrec._util.limits import Limit, Real
from kithrec._util.messages import note
from kithrec._util.resources import release_freed_memory
from kithrec.data.dataset import Dataset
from kithrec.data.sparse import SparseRows
from kithrec.errors import InputError, KithrecWarning
from kithrec.models.blend.backend import LocalBackend
from kithrec.models.blend.bases import SHARED, base_algorithm, base_params, plain_base, with_base_params
from kithrec.models.blend.holdout import BlendHoldout, usual_horizon
from kithrec.models.blend.learning import learn_mixture
from kithrec.models.blend.mixture import Mixture
from kithrec.models.blend.new_items import NewItemLearner, arrival_rate, hidden_items
from kithrec.models.blend.updating import updated
from kithrec.models.blend.weights import BlendWeights, vectors_of
from kithrec.models.neighbours.weights import NEIGHBOURS, require_memory_for_neighbours
from kithrec.signals import neighbours
from kithrec.signals.base import Needs, Signal
from kithrec.signals.blocks import UserBlock
from kithrec.signals.content.items import Catalogue, Content
from kithrec.signals.content.novelty import ArrivalRate
from kithrec.signals.content.profiles import People, Profiles
from kithrec.signals.content.terms import Describer
from kithrec.signals.counting import Users, count_statistics
from kithrec.signals.signal_set import SignalSet
from kithrec.signals.sources import Sources
from kithrec.signals.statistics import Statistics
from kithrec.signals.table import available_signals, with_sources
from kithrec.signals.trend import best_half_life
from kithrec.training.algorithm import Iterative, Problem, Trainer, with_defaults
from kithrec.training.data import TrainingData
from kithrec.training.problem import with_previous_choices
from kithrec.training.search_space import LinearRange, LogRange, Range
from kithrec.training.update import Change
from kithrec.training.weights import Factors, Params, require_bounded

_DEFAULTS = {"history_discount": 0.5}
_NEIGHBOURS = 50, 200
_NEIGHBOUR_ENTRIES = 50_000_000  # Past 250,000 items, each has fewer by default.
_MANY_ITEMS = 100_000  # From here on, what one step has freed is given back to the system before the next.
_OF_PAST = "past/"  # Begins the names of its arrays in a checkpoint.


class Blending(Iterative[BlendWeights]):
    weights_type = BlendWeights
    limits: ClassVar[dict[str, Limit]] = {
        "base": plain_base,
        "neighbours": NEIGHBOURS,
        "history_discount": Real(0, 2),
        "horizon": Real(0, 0.5),
    }
    places_new_items = True  # Those with events, if the base model does.
    divergence_remedy = "Leave more of the base model's parameters unset."
    other_work = "weighing the signals"

    def checked(self, params: Params) -> Params:
        """Check the parameters. Those that the base model shares become Blend's, unless it has its own."""
        params = super().checked(params)
        if (base := params.get("base")) is None:
            return params
        return with_defaults(params, base) | {"base": {name: base[name] for name in base if name not in SHARED}}

    def needs_friends(self, arguments: Params) -> bool:
        base = arguments.get("base")
        return base is not None and base_algorithm(plain_base("base", base)).uses_friends

    def takes_friends(self, arguments: Params) -> bool:
        return arguments.get("base") is None or self.needs_friends(arguments)

    def absorbs_new_items(self, params: Params) -> bool:
        return base_algorithm(params["base"]).places_new_items

    def start(self, problem: Problem[BlendWeights]) -> Trainer[BlendWeights]:
        return self.start_on(LocalBackend(), problem)

    def start_on(self, backend: LocalBackend, problem: Problem[BlendWeights]) -> Trainer[BlendWeights]:
        data = problem.data
        usual = {"base": {"model": "WMF" if data.graph is None else "SocialWMF"}, "horizon": usual_horizon(data)}
        usual["neighbours"] = int(np.clip(_NEIGHBOUR_ENTRIES // len(data.items), *_NEIGHBOURS))
        params = with_defaults(problem.params, _DEFAULTS | usual)
        require_memory_for_neighbours(self.name, data.rows.likes(), params["neighbours"], copies=3)
        return _BlendTrainer(replace(problem, params=params), backend)

    def update(self, weights: BlendWeights, change: Change, threads: int) -> BlendWeights:
        return updated(weights, change, threads)

    def flattened(self, params: Params) -> Params:
        inner = {name: value for name, value in (params.get("base") or {}).items() if name != "model"}
        return inner | {name: value for name, value in params.items() if name != "base"}

    def search_space(self, rows: SparseRows, defaults: Params) -> dict[str, Range]:
        of_base = base_algorithm(defaults["base"]).search_space(rows, base_params(defaults))
        return of_base | {"neighbours": LogRange(50, 600, whole=True), "history_discount": LinearRange(0, 1.2)}

    def settings_at(self, rows: SparseRows, defaults: Params, point: Params) -> Params:
        algorithm = base_algorithm(defaults["base"])
        of_base = base_params(defaults)
        settings = algorithm.settings_at(rows, of_base, {name: point[name] for name in point if name in of_base})
        nested = {name: algorithm.within_limits(name, settings[name]) for name in settings if name not in defaults}
        return {name: point[name] for name in point if name in defaults} | {"base": defaults["base"] | nested}

    def estimated_seconds(self, rows: SparseRows, given: Params) -> float:
        checked = self.checked(given)
        if "base" not in checked:
            return 0
        return 2 * base_algorithm(checked["base"]).estimated_seconds(rows, checked["base"] | checked)


def _statistics(signals: Sequence[Signal], data: TrainingData, users: Users, params: Params) -> Statistics:
    """Count the statistics of `users`, of whom `data` has all or a sample."""
    return count_statistics(signals, users, params, best_half_life(data))


def _base_problem(problem: Problem[BlendWeights], algorithm: Iterative[Any]) -> Problem[Any]:
    data = problem.data
    algorithm.trainable(Dataset(data.rows, data.users, data.items, data.graph))
    params = base_params(problem.params)
    if (previous := problem.warm_start) is None:
        return Problem(data, params)
    if (before := previous.params["base"]["model"]) != algorithm.name:
        raise InputError(f"A warm start cannot change the base from {before} to {algorithm.name}. Fit afresh.")
    return Problem(data, with_previous_choices(algorithm, params, previous.base.params), previous.base)


def _audiences(users: UserBlock) -> Array:
    return users.likes.column_counts()


class _Past(NamedTuple):
    """What the mixture is learned from, besides the base model's fit to the holdout's past."""

    holdout: BlendHoldout
    statistics: Statistics
    is_hidden: Mask | None  # The items that stand for new ones. Only with features.


class _Learned(NamedTuple):
    """All that a model keeps from the holdout."""

    mixture: Mixture
    signals: tuple[Signal, ...]
    scales: Floats  # Of the signals, as they were when the mixture was learned.
    arrival_rate: ArrivalRate


class _BlendTrainer(Trainer[BlendWeights]):
    """Fits the base model to all the data, and to the holdout's past for the mixture's sake.

    Where the base has `rough_epochs`, the past's fit takes that many. The mixture is then learned once, before the
    first epoch, and the past is freed before all the data is counted. Any other base's two fits go in step.
    """

    _statistics: Statistics

    def __init__(self, problem: Problem[BlendWeights], backend: LocalBackend) -> None:
        algorithm = base_algorithm(problem.params["base"])
        data = self._data = problem.data
        self._threads = problem.threads
        self._rough_epochs = algorithm.rough_epochs
        self._release()
        self._base = backend.start(algorithm, _base_problem(problem, algorithm))
        self._trainers = {"": self._base}
        self.params = with_base_params(problem.params, self._base.params)
        self._signals = available_signals(data)
        self._uncounted: Users | None = backend.users(data)
        self._people = People.of(data.user_features)
        self._learned: _Learned | None = None
        self._past: _Past | None = None
        holdout, of_past = backend.hold_out(data, self.params) or (None, backend)
        if holdout is None:
            note("There is too little data to learn the weights of Blend's signals, so it uses fixed ones.")
            self._count()
            self._catalogue = self._described_items(self._statistics, backend)
            return
        past = holdout.past
        statistics = _statistics(self._signals, past, of_past.users(past), self.params)
        self._release()
        self._catalogue = self._described_items(statistics, backend)
        is_hidden = None
        if self._catalogue is not None:
            is_hidden = hidden_items(holdout, self._catalogue.descriptions.present, self.params["random_state"])
        self._past = _Past(holdout, statistics, is_hidden)
        # This fit never starts warm, since an earlier one has seen what is held out.
        with warnings.catch_warnings(action="ignore", category=KithrecWarning):  # The other fit gives the same.
            self._trainers[_OF_PAST] = of_past.start(algorithm, Problem(past, self._base.params))

    def _described_items(self, statistics: Statistics, backend: LocalBackend) -> Catalogue | None:
        """Describe the items by the columns that tell the neighbours in `statistics`."""
        if (features := self._data.item_features) is None:
            return None
        audiences = np.asarray(sum(backend.users(self._data).by_block(_audiences)), np.float32)
        return Catalogue.of(features, audiences, statistics.by_name[neighbours.NEIGHBOURS], self._threads)

    def _release(self) -> None:
        if len(self._data.items) >= _MANY_ITEMS:
            release_freed_memory()

    def _count(self) -> None:
        """Count the statistics of all the data, unless that is done."""
        if self._uncounted is not None:
            self._statistics = _statistics(self._signals, self._data, self._uncounted, self.params)
            self._uncounted = None

    def prepare(self) -> Iterator[None]:
        if self._past is not None and self._rough_epochs is not None:
            for _ in range(self._rough_epochs):
                self._trainers[_OF_PAST].run_epoch()
                yield
            self._learned = self._learn(self._past, self._trainers.pop(_OF_PAST).weights(False))
            self._past = None
            self._release()
        self._count()
        self._release()

    @property
    def epochs_done(self) -> int:
        return self._base.epochs_done

    @property
    def pretraining_epochs_left(self) -> int:
        return sum(trainer.pretraining_epochs_left for trainer in self._trainers.values())

    def pretrain(self) -> Iterator[None]:
        for trainer in self._trainers.values():
            yield from trainer.pretrain()

    def run_epoch(self) -> None:
        for trainer in reversed(self._trainers.values()):
            if trainer.epochs_done == self.epochs_done:  # An interrupt may have left the past's fit ahead.
                trainer.run_epoch()

    def checkpoint_arrays(self) -> dict[str, Array]:
        parts = self._trainers.items()
        return {prefix + name: array for prefix, one in parts for name, array in one.checkpoint_arrays().items()}

    def restore(self, arrays: dict[str, Array]) -> None:
        self._base.restore({name: array for name, array in arrays.items() if not name.startswith(_OF_PAST)})
        if self._past is not None and self._rough_epochs is None:
            names = [name for name in arrays if name.startswith(_OF_PAST)]
            self._trainers[_OF_PAST].restore({name.removeprefix(_OF_PAST): arrays[name] for name in names})

    def weights(self, in_a_hurry: bool) -> BlendWeights:
        learned = self._learned
        if self._past is not None and not in_a_hurry:
            learned = self._learn(self._past, self._trainers[_OF_PAST].weights(False))
        sources = self._sources(self._base.weights(in_a_hurry), None, in_a_hurry)
        signals = with_sources(self._signals, sources)
        if learned is not None and learned.signals != signals:  # In a hurry, those of features are missing.
            learned = None
        scales = learned.scales if learned else None
        signal_set = SignalSet.measured(sources, signals, self._data.all_users(), self._threads, scales)
        content = sources.content
        if content.is_present:
            rate = learned.arrival_rate if learned else ArrivalRate()
            content = content.with_novelty(self._statistics.audiences, rate)
        people = self._people if sources.profiles.is_present else None
        return BlendWeights(
            params=self.params,
            **vectors_of(sources.base),
            base=sources.base,
            statistics=self._statistics,
            content=content,
            item_describer=self._catalogue.describer if self._catalogue and content.is_present else Describer.empty(),
            profiles=sources.profiles,
            user_describer=people.describer if people else Describer.empty(),
            signals=signal_set.signals,
            scales=signal_set.scales,
            mixture=learned.mixture if learned else Mixture.usual(signal_set.signals),
        )

    def _learn(self, past: _Past, base: Factors) -> _Learned:
        """Learn the mixture, where `base` was fitted to the past."""
        holdout, statistics, is_hidden = past
        sources = self._sources(base, past, False)
        signals = with_sources(self._signals, sources)
        signal_set = SignalSet.measured(sources, signals, holdout.past.all_users(), self._threads)
        new_items = None
        rate = ArrivalRate()
        if is_hidden is not None:
            rate = arrival_rate(holdout, is_hidden, self.params["horizon"] or usual_horizon(self._data))
            hiding = replace(sources, statistics=statistics._replace(audiences=statistics.audiences * ~is_hidden))
            if (is_new := hiding.is_unused & holdout.is_candidate).any():
                new_items = NewItemLearner(replace(signal_set, sources=hiding), is_new, self._threads)
        has_useless_features = self._catalogue is not None and not self._catalogue.is_telling
        disabled_signals = [
            column
            for column, signal in enumerate(signal_set.signals)
            if has_useless_features and Needs.ITEM_FEATURES in signal.needs and signal.applies_to == "used"
        ]
        self._release()
        mixture = learn_mixture(signal_set, holdout, new_items, self.params["horizon"], disabled_signals, self._threads)
        return _Learned(mixture, signal_set.signals, signal_set.scales, rate)

    def _sources(self, base: Factors, past: _Past | None, in_a_hurry: bool) -> Sources:
        """Gather the sources of the `past`, or else of all the data. In a hurry, nothing is learned from features."""
        require_bounded(base.user_vectors, base.item_vectors, base.item_bias)
        data = past.holdout.past if past else self._data
        statistics = past.statistics if past else self._statistics
        content = Content.empty(len(data.items))
        profiles = Profiles.empty(len(data.users))
        if self._catalogue is not None and not in_a_hurry:
            shown = 1 if past is None or past.is_hidden is None else ~past.is_hidden
            content = self._catalogue.content(base.item_vectors, statistics.audiences * shown, self._threads)
        if self._people is not None and not in_a_hurry:
            fit = self._people.profiles_of_strangers if past else self._people.profiles
            profiles = fit(base.user_vectors, data.rows.likes().lengths(), self._threads)
        return Sources(base, statistics, content, profiles)
