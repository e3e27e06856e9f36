"""A model's fitted state, and all that reads or replaces it: a fit, an update, a save and a load.

The rest of kithrec reaches inside a model only through these functions.
"""

import inspect
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from types import MappingProxyType
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

import numpy as np

from kithrec._util.file_locks import locked
from kithrec._util.limits import Integer, flag
from kithrec._util.messages import listed, note, option, quoted, warn
from kithrec._util.outputs import require_model_output
from kithrec._util.paths import PathLike
from kithrec._util.resources import MOST_THREADS, thread_count, using_threads
from kithrec._util.write_locks import write_lock
from kithrec.data.dataset import Dataset
from kithrec.data.interactions import as_dataset
from kithrec.data.user_changes import Erasures, digest_of, united
from kithrec.errors import InputError, InputTypeError, NotFittedError
from kithrec.evaluation.rankers import as_ranker
from kithrec.storage import model_file
from kithrec.storage.collapse import with_removals
from kithrec.storage.origin import Origin
from kithrec.storage.releases import going_live
from kithrec.training.algorithm import Algorithm, Problem, Trainer
from kithrec.training.checkpoint import Checkpoint, digest
from kithrec.training.data import TrainingData
from kithrec.training.loop import TrainingHooks, begin_fit
from kithrec.training.problem import pose_problem
from kithrec.training.ranker import StateRanker
from kithrec.training.state import FittedState
from kithrec.training.update import Change, UpdateRequest, change_data
from kithrec.training.validation import Validation, objective, require_metric

_Model = TypeVar("_Model", bound="ModelBase")

_THREADS = Integer(1, MOST_THREADS)


class ModelBase:
    """What a `Model` holds: its constructor's arguments, and the state that the last fit or update left."""

    _algorithm: ClassVar[Algorithm[Any]]
    _fitted: FittedState[Any] | None = None
    _origin: Origin | None = None
    _erased: Erasures = MappingProxyType({})  # Those made on this object, which a new fit must not forget.
    threads: int | None

    def _keep_arguments(self, scope: dict[str, Any]) -> None:
        """Store the arguments in `scope`, a constructor's locals(). A constructor does nothing else."""
        vars(self).update({name: value for name, value in scope.items() if name != "self"})

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the constructor's arguments by name, as they were given. `deep`, from scikit-learn, is ignored.

        Examples
        --------
        >>> import kithrec as kr
        >>> kr.WMF(factors=8).get_params()["factors"]
        8
        """
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    def set_params(self, **params: Any) -> Self:
        """Change any of the constructor's arguments for the next `fit`. Only `threads` also affects a fitted model.

        Examples
        --------
        >>> import kithrec as kr
        >>> kr.WMF().set_params(alpha=10)
        WMF(alpha=10)
        """
        known = self.get_params()
        for name in params:
            if name not in known:
                raise InputError(f"{type(self).__name__} has no parameter {quoted(name)}. It has {listed(known, 30)}.")
        vars(self).update(params)
        return self

    @property
    def _state(self) -> FittedState[Any]:
        """The fitted state. A method reads it once, so that an update meanwhile does not give it parts of two."""
        if self._fitted is None:
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self._fitted

    @property
    def _threads(self) -> int:
        return thread_count(None if self.threads is None else _THREADS("threads", self.threads))


def algorithm_of(model: ModelBase | type[ModelBase]) -> Algorithm[Any]:
    return model._algorithm


def state_of(model: ModelBase) -> FittedState[Any]:
    return model._state


def write_state(model: ModelBase, path: PathLike, state: FittedState[Any] | None = None) -> str:
    """Write the model file, with no lock, check or erasure, and return its checksum."""
    state = state or model._state
    arguments = model.get_params()
    if not isinstance(arguments.get("random_state"), int | None):
        arguments["random_state"] = state.params["random_state"]  # A generator is saved as the seed it gave.
    return model_file.write(path, model._algorithm.checked(arguments), state)


def record_absorbed(model: ModelBase, absorbed: Mapping[str, int]) -> None:
    """Record the number of the last event that the model has taken from each store, by the store's identity."""
    change_state(model, lambda state: replace(state, absorbed=tuple(absorbed.items())))


def checksum_of(model: ModelBase) -> str:
    """Return the checksum of the file that a model was loaded from."""
    assert model._origin is not None
    return model._origin.checksum


def origin_of(model: ModelBase) -> Origin | None:
    return model._origin


def erasures_of(model: ModelBase) -> Erasures:
    """Return the erasures that the state has applied, and any that were made on this object before a new fit."""
    return united(model._state.erased, model._erased)


def threads_of(model: ModelBase) -> int:
    return model._threads


@as_ranker.register
def _ranker_of(model: ModelBase) -> StateRanker:
    return StateRanker(model._state, model._threads)


def loaded_model(kind: type[_Model], stored: model_file.StoredModel, path: PathLike) -> _Model:
    model = kind().set_params(**stored.arguments)
    model._fitted = stored.state
    model._origin = Origin.of(path, stored.checksum)
    return model


class OnCluster(NamedTuple):
    """What a fit on a cluster adds. The fit's own data then has only a sample of the users."""

    start: Callable[[Problem[Any]], Trainer[Any]]
    whole_data: TrainingData  # With no histories. A checkpoint must be of it.
    with_everyone: Callable[[FittedState[Any], bool], FittedState[Any]]  # The flag says that the fit is over.


@dataclass
class FitOptions:
    """The arguments of a fit, on one machine or a cluster."""

    progress: bool | None
    callback: Callable[[Any, int], object] | None
    checkpoint: PathLike | None
    warm_start: bool = False
    validation: Validation | None = None
    validation_digest: str | None = None  # For the checkpoint, which must be of a fit with the same held-out data.
    on_cluster: OnCluster | None = None

    def __post_init__(self) -> None:
        if self.progress is not None:
            flag("progress", self.progress)
        flag("warm_start", self.warm_start)
        if self.callback is not None and not callable(self.callback):
            raise InputTypeError(f"callback must be a function of a model and an epoch, not {quoted(self.callback)}.")

    def with_validation(
        self, algorithm: Algorithm[Any], train: Dataset, held_out: Dataset, metric: str, patience: int
    ) -> Self:
        validation = Validation(objective(algorithm, train, held_out, metric), metric, patience)
        of_data = None if self.checkpoint is None else digest(held_out.users, held_out.items, held_out.rows)
        return replace(self, validation=validation, validation_digest=of_data)


def train(model: ModelBase, data: TrainingData, options: FitOptions) -> None:
    """Run the epoch loop on `data`, and give the model the new state. If it fails, the old state stays."""
    algorithm = model._algorithm
    cluster = options.on_cluster

    def publish(state: FittedState[Any], is_over: bool = False) -> None:
        model._fitted = state if cluster is None else cluster.with_everyone(state, is_over)

    def call_back(state: FittedState[Any], epoch: int) -> object:
        publish(state)
        return options.callback and options.callback(model, epoch)

    with write_lock(model), using_threads(model._threads):
        before = model._fitted
        previous = model._state if options.warm_start else None
        checkpoint = None
        if options.checkpoint is not None:
            context = [
                options.validation and options.validation.metric,
                options.validation_digest,
                previous and previous.fit_id,
            ]
            checkpoint = Checkpoint(
                options.checkpoint, algorithm, model.get_params(), cluster.whole_data if cluster else data, context
            )
        seed = None if checkpoint is None else checkpoint.seed
        problem = pose_problem(algorithm, data, model.get_params(), model._threads, previous, seed)
        hooks = TrainingHooks(
            options.progress,
            options.validation,
            checkpoint,
            options.callback and call_back,
            publish,
            cluster.start if cluster else None,
        )
        try:
            publish(begin_fit(algorithm, problem, hooks).run(), is_over=True)
        except Exception:
            model._fitted = before
            raise
        model._origin = None


def fit_model(
    model: ModelBase, data: Any, options: FitOptions, validation: Any, metric: str, patience: int | None
) -> None:
    """Check the arguments of `Model.fit`, and train on this machine."""
    algorithm = model._algorithm
    algorithm.checked(model.get_params())
    with using_threads(model._threads):
        dataset = algorithm.trainable(data)
        training_data = algorithm.training_data(dataset, model.get_params())
    require_metric(algorithm, metric)
    patience = algorithm.patience if patience is None else Integer(1)("patience", patience)
    if validation is not None:
        held_out = as_dataset(validation, "validation", dataset.users, dataset.items)
        options = options.with_validation(algorithm, dataset, held_out, metric, patience)
    train(model, training_data, options)


def update_model(model: ModelBase, request: UpdateRequest, refit: bool) -> None:
    """Give the model the state that results from the changes in `request`."""
    if not flag("refit", refit) and all(part is None for part in request):
        raise InputError("There is nothing to update with. Give new events, friends or features, or IDs to remove.")
    with write_lock(model), using_threads(model._threads):
        new, change = _updated(model, model._state, request, refit)
        model._fitted = with_erased(model, new, change.removed_user_ids.tolist())
        if model._origin is not None:
            model._origin.is_updated = True
    if not refit:
        note(f"The update touched {len(change.users):,} of the users and {len(change.items):,} of the items.")
    change.report_removed()


def _updated(
    model: ModelBase, old: FittedState[Any], request: UpdateRequest, refit: bool
) -> tuple[FittedState[Any], Change]:
    algorithm = model._algorithm
    change = change_data(old, request, refit or algorithm.places_new_items)
    if refit:
        new = _refitted(model, old, change.data)
    else:
        weights = old.weights
        if weights.reads_features or not change.has_only_features:
            weights = algorithm.update(weights, change, model._threads)
        new = replace(FittedState.of(algorithm.name, weights, change.data), validation_scores=old.validation_scores)
    new = replace(new, absorbed=old.absorbed, erased=old.erased)
    return with_removals(old, new, len(change.removed_user_ids), len(change.removed_item_ids)), change


def updated_state(model: ModelBase, old: FittedState[Any], request: UpdateRequest) -> FittedState[Any]:
    """Return the state after an update that names nobody, and records no erasure."""
    return _updated(model, old, request, False)[0]


def change_state(model: ModelBase, change: Callable[[FittedState[Any]], FittedState[Any]]) -> None:
    with write_lock(model), using_threads(model._threads):
        model._fitted = change(model._state)


def with_erased(model: ModelBase, state: FittedState[Any], users: list[Any]) -> FittedState[Any]:
    """Return a state that lacks the users, with the record that they are erased now. A document may be added again."""
    if not users or state.tokeniser is not None:
        return state
    erasures = dict.fromkeys(map(digest_of, users), time.time())
    model._erased = united(model._erased, erasures)
    return replace(state, erased=united(state.erased, erasures))


def _refitted(model: ModelBase, old: FittedState[Any], data: TrainingData) -> FittedState[Any]:
    """Return the state of a warm-started fit. No epoch is published, so an interrupt leaves the old state."""
    algorithm = model._algorithm
    algorithm.checked(model.get_params())
    algorithm.trainable(Dataset(data.rows, data.users, data.items, data.graph))
    problem = pose_problem(algorithm, data, model.get_params(), model._threads, previous=old)
    return begin_fit(algorithm, problem, TrainingHooks(progress=None)).run()


def save_model(model: ModelBase, path: PathLike, histories: bool, force: bool = False) -> None:
    """Write the model's file, with no erasure."""
    require_model_output(path)
    with locked(path):  # The state is taken under the lock, so that an older one never replaces a newer.
        origin = model._origin
        if origin is not None:
            origin.require_unchanged(path)
        state = model._state
        if not flag("histories", histories):
            if state.histories is not None and state.histories.pairs.dislikes().nnz:
                warn(f"Dislikes are left out with the histories. To keep them from a list, use {option('deny')}.")
            if state.weights.has_sparse_term:
                note(f"{state.model_name} ranks from histories, so this file serves only those given with a query.")
            gaps = state.user_features and state.user_features.take(np.full(len(state.users), -1))
            state = replace(state, histories=None, user_features=gaps)
        with going_live(path, flag("force", force)) as target:
            checksum = write_state(model, target, state)
        if origin is not None and origin.is_at(path):
            origin.checksum = checksum
