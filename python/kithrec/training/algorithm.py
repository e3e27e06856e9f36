"""How a model trains. Each model has one Algorithm, which holds no state: a ClosedForm, or an Iterative."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, TypeVar

from kithrec._util.arrays import Array
from kithrec._util.limits import Integer, Limit, Real, seed
from kithrec._util.messages import counted, listed, option
from kithrec._util.resources import MOST_THREADS
from kithrec.data.dataset import Dataset
from kithrec.data.interactions import as_dataset
from kithrec.data.sparse import SparseRows
from kithrec.errors import InputError
from kithrec.ranking.user_batch import UserBatch
from kithrec.training.data import TrainingData, require_likes
from kithrec.training.search_space import Range
from kithrec.training.update import Change
from kithrec.training.weights import Factors, Params, Weights, require_bounded

_Weights = TypeVar("_Weights", bound=Weights)
_Factors = TypeVar("_Factors", bound=Factors)

MOST_FACTORS = 2048

_SHARED_LIMITS: dict[str, Limit] = {
    "factors": Integer(1, MOST_FACTORS),
    "epochs": Integer(1, 1_000_000),
    "threads": Integer(1, MOST_THREADS),
    "random_state": seed,
}


@dataclass(frozen=True)
class Problem(Generic[_Weights]):
    """One fit to be done."""

    data: TrainingData
    params: Params  # Checked, with the seed and the thread count filled in. None is for the algorithm to choose.
    warm_start: _Weights | None = None  # An earlier fit in the order of `data`, with zeros for what it did not know.

    @property
    def threads(self) -> int:
        return int(self.params["threads"])

    def all_users(self) -> UserBatch:
        return self.data.all_users()


class Algorithm(ABC, Generic[_Weights]):
    weights_type: type[_Weights]
    # The limits of each parameter, besides factors, epochs, threads and random_state.
    limits: ClassVar[Mapping[str, Limit]] = {}
    # Each parameter that a release lacked, with the value that keeps the behaviour of what that release stored.
    added_params: ClassVar[Params] = {}
    shape_params: ClassVar[tuple[str, ...]] = ("factors",)  # Those that a warm start cannot change.
    row_metrics: ClassVar[tuple[str, ...]] = ()  # What `score_rows` measures. They can stop a fit.
    patience: ClassVar[int] = 3
    places_new_items: ClassVar[bool] = True  # Whether an update does, without a refit.

    def __init__(self, name: str) -> None:
        self.name = name  # In model files and messages, whatever a subclass of the model is called.

    @property
    def uses_friends(self) -> bool:
        return self.weights_type.uses_friends

    def needs_friends(self, arguments: Params) -> bool:
        """Return whether a fit with these arguments is refused without a graph."""
        return self.uses_friends

    def takes_friends(self, arguments: Params) -> bool:
        """Return whether a fit with these arguments uses a graph where the data has one."""
        return self.uses_friends

    def absorbs_new_items(self, params: Params) -> bool:
        """Return whether an update of a fit with these `params` takes events of a new item, without a refit."""
        return self.places_new_items

    def training_data(self, dataset: Dataset, arguments: Params) -> TrainingData:
        if self.needs_friends(arguments):
            dataset.require_graph(self.name)
        return TrainingData.of(dataset, self.takes_friends(arguments) and dataset.has_friends)

    def limit(self, name: str) -> Limit:
        limit = self.limits.get(name) or _SHARED_LIMITS.get(name)
        assert limit is not None, f"{type(self).__name__}.limits lacks the parameter {name}"
        return limit

    def checked(self, params: Params) -> Params:
        """Return `params` as plain values, checked against their limits. None stays, and a generator gives a seed."""
        return {name: None if value is None else self.limit(name)(name, value) for name, value in params.items()}

    def trainable(self, data: object) -> Dataset:
        dataset = as_dataset(data, "The training data")
        require_likes(dataset.rows.has_likes())
        if self.uses_friends:
            dataset.require_graph(self.name)
        return dataset

    @abstractmethod
    def update(self, weights: _Weights, change: Change, threads: int) -> _Weights:
        """Return the weights after a change of the data. The old ones stay as they are."""

    def score_rows(self, weights: _Weights, metric: str, rows: SparseRows, threads: int) -> Array:
        """Return one of `row_metrics` for each held-out row."""
        raise NotImplementedError

    def flattened(self, params: Params) -> Params:
        """Return `params` with those of an inner model beside them, as the search space names them."""
        return params

    def within_limits(self, name: str, value: Any) -> Any:
        """Return a value that a search drew, within its limits and to three figures."""
        limit = self.limit(name)
        if isinstance(limit, Integer):
            return min(value, limit.high or value)
        return min(max(float(f"{value:.3g}"), limit.low), limit.high) if isinstance(limit, Real) else value

    def search_space(self, rows: SparseRows, defaults: Params) -> dict[str, Range]:
        """Return what `tune` searches, around the `defaults` of a fit to `rows`. It chooses the epochs by itself."""
        return {}

    def settings_at(self, rows: SparseRows, defaults: Params, point: Params) -> Params:
        """Return the settings for a `point` of the search space, where one's best value follows another's."""
        return point

    def estimated_seconds(self, rows: SparseRows, given: Params) -> float:
        """Estimate the time of a fit's dense passes, or 0 with none. `given` has the parameters that are set."""
        return 0


class ClosedForm(Algorithm[_Weights]):
    """Learns in one step, with no epochs. An update solves the whole problem again."""

    @abstractmethod
    def solve(self, problem: Problem[_Weights]) -> _Weights:
        """Return the weights, whose `params` are the problem's with a value chosen for each None."""

    def update(self, weights: _Weights, change: Change, threads: int) -> _Weights:
        solved = self.solve(Problem(change.data, weights.params | {"threads": threads}))
        return solved.from_arrays(weights.params, solved.arrays())


class Trainer(ABC, Generic[_Factors]):
    """One iterative fit in progress. Any method may raise FloatingPointError, which means that the fit diverged."""

    params: Params  # The problem's, with a value chosen for each None.

    @property
    @abstractmethod
    def epochs_done(self) -> int: ...

    @abstractmethod
    def run_epoch(self) -> None:
        """Run one epoch. If it is interrupted, the trainer is left as it was after the last whole one."""

    @abstractmethod
    def checkpoint_arrays(self) -> dict[str, Array]:
        """Return everything that the epochs have changed, without the padding, which differs between CPUs."""

    @abstractmethod
    def restore(self, arrays: dict[str, Array]) -> None:
        """Take a new trainer to where one with the same problem was when it gave `arrays`."""

    @abstractmethod
    def weights(self, in_a_hurry: bool) -> _Factors:
        """Return the model as it stands, in arrays of its own. This does not alter the course of the fit.

        `in_a_hurry` leaves out any work that would delay the answer to Ctrl-C.
        """

    def prepare(self) -> Iterator[None]:
        """Do the long work that comes first and that no checkpoint keeps, unless it is done.

        Yield after each part that takes as long as an epoch.
        """
        return iter(())

    @property
    def pretraining_epochs_left(self) -> int:
        return 0

    def pretrain(self) -> Iterator[None]:
        """Run the epochs that come before the first one, and yield after each."""
        return iter(())


class Iterative(Algorithm[_Factors]):
    """Learns vectors over epochs, under the shared loop. An update solves only the users and items that it touches."""

    divergence_remedy: ClassVar[str]
    other_work: ClassVar[str | None] = None  # For the progress bar, where much is done before or after the epochs.
    # So many epochs come close enough to any longer fit to stand in for it. None where no number does.
    rough_epochs: ClassVar[int | None] = None
    places_new_items: ClassVar[bool] = False

    @abstractmethod
    def start(self, problem: Problem[_Factors]) -> Trainer[_Factors]:
        """Return a trainer before its first epoch."""

    def update_in_place(self, weights: _Factors, change: Change, threads: int) -> None:
        """Bring `weights` up to date. They are a private copy in the new order of IDs, with zeros for new ones."""
        weights.user_vectors[change.users] = weights.encode(change.all_users().take(change.users), threads)

    def update(self, weights: _Factors, change: Change, threads: int) -> _Factors:
        if len(new := change.data.items.values[change.new_items]) and not self.places_new_items:
            raise InputError(
                f"{self.name} cannot place {counted(len(new), 'new item')} ({listed(new, 3)}) without training. "
                f"Pass {option('refit', True)}, or leave out their events."
            )
        try:
            return self.updated(weights, change, threads)
        except FloatingPointError:
            raise InputError(
                "The new values are too large for this model. Give them on the training data's scale."
            ) from None

    def updated(self, weights: _Factors, change: Change, threads: int) -> _Factors:
        """Return new weights for the changed data. Raises FloatingPointError on overflow."""
        weights = weights.realigned(change.old_user_rows, change.old_item_rows)
        self.update_in_place(weights, change, threads)
        require_bounded(weights.user_vectors[change.users], weights.item_vectors[change.items])
        weights.cache.clear()
        return weights


def with_defaults(params: Params, defaults: Mapping[str, Any]) -> Params:
    """Return `params`, with each None replaced by its default if there is one."""
    return {name: defaults.get(name) if value is None else value for name, value in params.items()}
