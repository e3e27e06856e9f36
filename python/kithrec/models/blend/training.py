"""Training Blend: its base model twice in step, on all the data and on the holdout's past, and then the mixture."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from kithrec._util.arrays import Array, Floats
from kithrec._util.limits import Limit, Real
from kithrec._util.messages import note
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
from kithrec.training.weights import Params, require_bounded

_DEFAULTS = {"history_discount": 0.5}
_NEIGHBOURS = 50, 200
_NEIGHBOUR_ENTRIES = 50_000_000  # Past 250,000 items, each has fewer by default.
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
    last_step = "weighing the signals"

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


class _BlendTrainer(Trainer[BlendWeights]):
    def __init__(self, problem: Problem[BlendWeights], backend: LocalBackend) -> None:
        algorithm = base_algorithm(problem.params["base"])
        data = self._data = problem.data
        self._threads = problem.threads
        self._base = backend.start(algorithm, _base_problem(problem, algorithm))
        self._trainers = {"": self._base}
        self.params = with_base_params(problem.params, self._base.params)
        features = data.item_features
        signals = self._signals = available_signals(data)
        self._statistics = self._past_statistics = _statistics(signals, data, backend.users(data), self.params)
        self._holdout: BlendHoldout | None
        self._holdout, of_past = backend.hold_out(data, self.params) or (None, backend)
        if self._holdout is None:
            note("There is too little data to learn the weights of Blend's signals, so it uses fixed ones.")
        else:
            # This fit never starts warm, since an earlier one has seen what is held out.
            past = self._holdout.past
            self._past_statistics = _statistics(signals, past, of_past.users(past), self.params)
            with warnings.catch_warnings(action="ignore", category=KithrecWarning):  # The other fit gives the same.
                self._trainers[_OF_PAST] = of_past.start(algorithm, Problem(past, self._base.params))
        ties = self._past_statistics.by_name[neighbours.NEIGHBOURS]
        self._catalogue = Catalogue.of(features, self._statistics.audiences, ties, self._threads)
        self._people = People.of(data.user_features)
        self._is_hidden = None
        if self._holdout is not None and self._catalogue is not None:
            is_described = self._catalogue.descriptions.present
            self._is_hidden = hidden_items(self._holdout, is_described, self.params["random_state"])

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
        if _OF_PAST in self._trainers:
            names = [name for name in arrays if name.startswith(_OF_PAST)]
            self._trainers[_OF_PAST].restore({name.removeprefix(_OF_PAST): arrays[name] for name in names})

    def weights(self, in_a_hurry: bool) -> BlendWeights:
        mixture = scales = None
        if self._holdout is not None and not in_a_hurry:
            mixture, scales = self._learned_mixture(self._holdout)
        signal_set = self._signal_set(self._base, self._statistics, self._data, in_a_hurry, scales)
        sources = signal_set.sources
        content = sources.content
        if content.is_present:
            rate = ArrivalRate()
            if self._holdout is not None and self._is_hidden is not None:
                rate = arrival_rate(self._holdout, self._is_hidden, self.params["horizon"] or usual_horizon(self._data))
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
            mixture=mixture or Mixture.usual(signal_set.signals),
        )

    def _learned_mixture(self, holdout: BlendHoldout) -> tuple[Mixture, Floats]:
        """Return the mixture, and the scales of the signals for which it was learned."""
        signal_set = self._signal_set(self._trainers[_OF_PAST], self._past_statistics, holdout.past, False)
        new_items = None
        if self._is_hidden is not None:
            statistics = self._past_statistics._replace(audiences=self._past_statistics.audiences * ~self._is_hidden)
            hiding = replace(signal_set.sources, statistics=statistics)
            if (is_new := hiding.is_unused & holdout.is_candidate).any():
                new_items = NewItemLearner(replace(signal_set, sources=hiding), is_new, self._threads)
        has_useless_features = self._catalogue is not None and not self._catalogue.is_telling
        disabled_signals = [
            column
            for column, signal in enumerate(signal_set.signals)
            if has_useless_features and Needs.ITEM_FEATURES in signal.needs and signal.applies_to == "used"
        ]
        mixture = learn_mixture(signal_set, holdout, new_items, self.params["horizon"], disabled_signals, self._threads)
        return mixture, signal_set.scales

    def _signal_set(
        self,
        trainer: Trainer[Any],
        statistics: Statistics,
        data: TrainingData,
        in_a_hurry: bool,
        like: Floats | None = None,
    ) -> SignalSet:
        """Make the signals of all the data or of the past. In a hurry, nothing is learned from features."""
        base = trainer.weights(in_a_hurry)
        require_bounded(base.user_vectors, base.item_vectors, base.item_bias)
        content = Content.empty(len(data.items))
        profiles = Profiles.empty(len(data.users))
        if self._catalogue is not None and not in_a_hurry:
            shown = 1 if data is self._data or self._is_hidden is None else ~self._is_hidden
            content = self._catalogue.content(base.item_vectors, statistics.audiences * shown, self._threads)
        if self._people is not None and not in_a_hurry:
            fit = self._people.profiles if data is self._data else self._people.profiles_of_strangers
            profiles = fit(base.user_vectors, data.rows.likes().lengths(), self._threads)
        sources = Sources(base, statistics, content, profiles)
        return SignalSet.measured(sources, with_sources(self._signals, sources), data.all_users(), self._threads, like)
