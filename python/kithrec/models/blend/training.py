"""Training Blend: its base model twice in step, on all the data and on the trial's past, and then the mixture."""

import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from kithrec._util.arrays import Array
from kithrec._util.limits import Limit, Real
from kithrec._util.messages import note, option
from kithrec.data.dataset import Dataset
from kithrec.data.sparse import SparseRows
from kithrec.errors import InputError, KithrecWarning
from kithrec.models.blend.bases import SHARED, base_algorithm, base_params, plain_base, with_base_params
from kithrec.models.blend.content import Catalogue, Content
from kithrec.models.blend.learning import learn_mixture
from kithrec.models.blend.mixture import Mixture
from kithrec.models.blend.new_items import NewItems, arrival_rate, hidden_items
from kithrec.models.blend.novelty import ArrivalRate
from kithrec.models.blend.profiles import People, Profiles
from kithrec.models.blend.signals import OF_FEATURES_OF_USED
from kithrec.models.blend.site import Site
from kithrec.models.blend.sources import Sources
from kithrec.models.blend.statistics import Statistics
from kithrec.models.blend.terms import Describer
from kithrec.models.blend.trial import Trial, usual_horizon
from kithrec.models.blend.weights import BlendWeights, vectors_of
from kithrec.models.neighbours.weights import NEIGHBOURS, require_memory_for_neighbours
from kithrec.training.algorithm import Iterative, Problem, Trainer, with_defaults
from kithrec.training.data import TrainingData
from kithrec.training.problem import with_previous_choices
from kithrec.training.search_space import LinearRange, LogRange, Range
from kithrec.training.update import Change
from kithrec.training.weights import Factors, Params, require_bounded

_DEFAULTS = {"history_discount": 0.5}
_NEIGHBOURS = 50, 200
_NEIGHBOUR_ENTRIES = 50_000_000  # Past 250,000 items, each has fewer by default.
_OF_TRIAL = "trial/"  # Begins the names of its arrays in a checkpoint.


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
        """What the base model shares with Blend becomes Blend's, unless Blend has a value of its own."""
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
        return self.start_at(Site(), problem)

    def start_at(self, site: Site, problem: Problem[BlendWeights]) -> Trainer[BlendWeights]:
        data = problem.data
        usual = {"base": {"model": "WMF" if data.graph is None else "SocialWMF"}, "horizon": usual_horizon(data)}
        usual["neighbours"] = int(np.clip(_NEIGHBOUR_ENTRIES // len(data.items), *_NEIGHBOURS))
        params = with_defaults(problem.params, _DEFAULTS | usual)
        require_memory_for_neighbours(self.name, data.rows.likes(), params["neighbours"], copies=3)
        return _BlendTrainer(replace(problem, params=params), site)

    def update(self, weights: BlendWeights, change: Change, threads: int) -> BlendWeights:
        """The mixture stays. The items of the changed users have new neighbours, which is how a new item gets in."""
        data = change.data
        if not change.has_only_features:
            base = _updated_base(weights, change, threads)
            theirs = data.rows.take(change.users).indices
            items = np.union1d(change.items, theirs).astype(np.int32)
            weights = weights.realigned(change.old_user_rows, change.old_item_rows).with_base(base)
            weights = replace(weights, statistics=weights.statistics.renewed(data, items, weights.params, threads))
        audiences = weights.statistics.audiences
        is_new = (audiences == 0) | (change.old_item_rows < 0)
        content = weights.content.with_items(
            weights.item_describer, data, change.described_items, audiences, is_new, threads
        )
        profiles = weights.profiles.with_users(
            weights.user_describer, data.user_features, change.described_users, threads
        )
        if len(change.described_items) and not content.is_present:
            note(f"Rules read the new features at once, and Blend after {option('refit', True)}.")
        if content is weights.content and profiles is weights.profiles:
            return weights
        return replace(weights, content=content, profiles=profiles)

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


def _updated_base(weights: BlendWeights, change: Change, threads: int) -> Factors:
    """A base that cannot place new items need not place those that only have features."""
    algorithm = base_algorithm(weights.params["base"])
    if not algorithm.places_new_items:
        change = change._replace(new_items=change.new_items[np.isin(change.new_items, change.items)])
    base: Factors = algorithm.update(weights.base, change, threads)
    return base


def _quietly() -> AbstractContextManager[object]:
    """The fit to all the data gives the same warnings as the trial's."""
    return warnings.catch_warnings(action="ignore", category=KithrecWarning)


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
    def __init__(self, problem: Problem[BlendWeights], site: Site) -> None:
        algorithm = base_algorithm(problem.params["base"])
        self._data = problem.data
        self._threads = problem.threads
        self._base = site.start(algorithm, _base_problem(problem, algorithm))
        self.params = with_base_params(problem.params, self._base.params)
        self._statistics = site.statistics(self._data, self.params, self._threads)
        self._catalogue = Catalogue.of(self._data.item_features, self._statistics, self._threads)
        self._people = People.of(self._data.user_features)
        is_described = None if self._catalogue is None else self._catalogue.descriptions.present
        self._trial: Trial | None
        self._trial, past_site = site.hold_out(self._data, self.params, is_described) or (None, site)
        self._trainers = {"": self._base}
        self._is_hidden = None
        if self._trial is not None and is_described is not None:
            self._is_hidden = hidden_items(self._trial, is_described, self.params["random_state"])
        if self._trial is None:
            note("There is too little data to learn the weights of Blend's signals, so it uses fixed ones.")
            return
        self._past_statistics = past_site.statistics(self._trial.past, self.params, self._threads)
        with _quietly():  # It never starts warm, since the earlier fit has seen what is held out.
            self._trainers[_OF_TRIAL] = past_site.start(algorithm, Problem(self._trial.past, self._base.params))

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
            if trainer.epochs_done == self.epochs_done:  # An interrupt may have left the trial ahead.
                trainer.run_epoch()

    def checkpoint_arrays(self) -> dict[str, Array]:
        parts = self._trainers.items()
        return {prefix + name: array for prefix, one in parts for name, array in one.checkpoint_arrays().items()}

    def restore(self, arrays: dict[str, Array]) -> None:
        self._base.restore({name: array for name, array in arrays.items() if not name.startswith(_OF_TRIAL)})
        if _OF_TRIAL in self._trainers:
            names = [name for name in arrays if name.startswith(_OF_TRIAL)]
            self._trainers[_OF_TRIAL].restore({name.removeprefix(_OF_TRIAL): arrays[name] for name in names})

    def weights(self, in_a_hurry: bool) -> BlendWeights:
        mixture = self._mixture(in_a_hurry)
        base = self._base.weights(in_a_hurry)
        require_bounded(base.user_vectors, base.item_vectors, base.item_bias)
        sources = self._sources(base, self._statistics, self._data, with_features=not in_a_hurry)
        content = sources.content
        if content.is_present:
            rate = ArrivalRate()
            if self._trial is not None and self._is_hidden is not None:
                rate = arrival_rate(self._trial, self._is_hidden, self.params["horizon"] or usual_horizon(self._data))
            content = content.with_novelty(self._statistics.audiences, rate)
        return BlendWeights(
            params=self.params,
            **vectors_of(base),
            base=base,
            statistics=self._statistics,
            content=content,
            item_describer=self._catalogue.describer if self._catalogue and content.is_present else Describer.empty(),
            profiles=sources.profiles,
            user_describer=self._people.describer
            if self._people and sources.profiles.is_present
            else Describer.empty(),
            scales=sources.scales,
            mixture=mixture,
        )

    def _mixture(self, in_a_hurry: bool) -> Mixture:
        if self._trial is None or in_a_hurry:
            return Mixture.usual()
        base = self._trainers[_OF_TRIAL].weights(in_a_hurry)
        require_bounded(base.user_vectors, base.item_vectors, base.item_bias)
        sources = self._sources(base, self._past_statistics, self._trial.past, with_features=True)
        new_items = None
        if self._catalogue is not None and self._is_hidden is not None:
            statistics = sources.statistics._replace(audiences=sources.statistics.audiences * ~self._is_hidden)
            hiding = replace(sources, statistics=statistics)
            if (is_new := hiding.is_unused & self._trial.is_candidate).any():
                new_items = NewItems(hiding, is_new, self._threads)
        unheeded = [] if self._catalogue is None or self._catalogue.is_telling else list(OF_FEATURES_OF_USED)
        return learn_mixture(sources, self._trial, new_items, self.params["horizon"], unheeded, self._threads)

    def _sources(self, base: Factors, statistics: Statistics, data: TrainingData, with_features: bool) -> Sources:
        content = Content.empty(len(data.items))
        profiles = Profiles.empty(len(data.users))
        if with_features and self._catalogue is not None:
            shown = 1 if data is self._data or self._is_hidden is None else ~self._is_hidden
            content = self._catalogue.content(base.item_vectors, statistics.audiences * shown, self._threads)
        if with_features and self._people is not None:
            fit = self._people.profiles if data is self._data else self._people.profiles_of_strangers
            profiles = fit(base.user_vectors, data.rows.likes().lengths(), self._threads)
        return Sources.of(base, statistics, content, profiles, data.all_users(), self._threads)
