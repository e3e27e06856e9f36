"""The base of every model. A subclass says how to fit, and how to encode a new row."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

from .._errors import InputError, InputTypeError
from .._limits import Integer, flag, seed
from .._paths import PathLike
from ..data._interactions import Interactions, as_interactions
from ..evaluation._metrics import Metric
from . import _file, _validation
from ._fitted import Fitted, Learned, popularity
from ._text_queries import TextQueries
from ._training import Trainer, Watch, train


class Model(TextQueries):
    """What all models have in common: ``score(u, i) = user vector · item vector + item bias``.

    A parameter left None is chosen from the data, and `params_` shows the choice. This class is for type annotations
    and ``isinstance``; subclassing it is not supported.
    """

    _name: ClassVar[str]  # In model files, whatever a subclass is called.
    _patience: ClassVar[int] = 3
    _row_metrics: ClassVar[tuple[str, ...]] = ()  # Methods that score whole held-out rows, and can stop a fit.

    def _start(self, data: Interactions, params: dict[str, Any]) -> Trainer:
        """`params` are checked, and have the seed and the thread count filled in."""
        raise NotImplementedError

    @classmethod
    def _extra_shapes(cls, params: dict[str, Any], n_users: int, n_items: int) -> dict[str, tuple[int, ...]]:
        """The shape of each array in Learned.extra."""
        return {}

    def fit(
        self,
        data: Any,
        *,
        validation: Any = None,
        metric: str = "ndcg@20",
        patience: int | None = None,
        progress: bool | None = None,
        callback: Callable[[Self, int], object] | None = None,
    ) -> Self:
        """Learns from an `Interactions`, or from a sparse matrix of users × items.

        If it fails, the model stays as it was. After Ctrl-C, the model holds the last whole epoch.

        Parameters
        ----------
        validation
            Held-out data. The epoch with the best `metric` on it is kept, and the fit stops after `patience` epochs
            without a better one (by default a number that suits the model). If it holds new users or documents, four
            fifths of each are encoded and the rest ranked.
        progress
            Whether to show a bar on standard error. None shows one on a terminal, once a fit takes a while.
        callback
            Called after each epoch with the model, which can be queried, and the epoch from 1. True stops the fit.
        """
        params = self._checked(self.get_params()) | {"threads": self._thread_count()}
        if "random_state" in params:
            params["random_state"] = seed("random_state", params["random_state"])
        data = self._trainable(data)
        if validation is not None:
            validation = as_interactions(validation, "validation", data._users, data._items)
        if metric not in self._row_metrics:
            Metric.parse(metric)
        if callback is not None and not callable(callback):
            raise InputTypeError(
                f"callback must be a function of a model and an epoch, not a {type(callback).__name__}."
            )
        watch = Watch(
            None if progress is None else flag("progress", progress),
            None if callback is None else lambda epoch: callback(self, epoch),
            None if validation is None else _validation.scorer(self, data, validation, metric),
            metric,
            self._patience if patience is None else Integer(1)("patience", patience),
        )

        trainer, shares = self._start(data, params), popularity(data._rows)
        graph = data._graph if self._uses_friends else None

        def wrap(learned: Learned) -> Fitted:
            used = trainer.params | ({"epochs": trainer.epochs_done} if "epochs" in params else {})
            return Fitted(data._users, data._items, data._rows, graph, shares, used, learned, (), data._tokeniser)

        before = self._fitted
        try:
            train(self._name, trainer, wrap, lambda fitted: setattr(self, "_fitted", fitted), watch)
        except Exception:
            self._fitted = before
            raise
        return self

    def save(self, path: PathLike) -> None:
        """Writes the model to one file, which :func:`kithrec.load` reads. An old file is replaced whole or not at all.

        The file holds every user's ID and history, so guard it as you do the data.
        """
        fitted, given = self._state, self.get_params()
        if not isinstance(given.get("random_state"), int | None):
            given["random_state"] = fitted.params["random_state"]  # A generator is saved as the seed drawn from it.
        _file.write(path, _file.Contents(self._name, self._checked(given), fitted))

    def _trainable(self, given: object) -> Interactions:
        data = as_interactions(given, "The training data")
        if not (data._rows.values > 0).any():
            raise InputError("The training data has no like. It needs at least one pair with a positive value.")
        if self._uses_friends:
            data._required_graph(self._name)
        return data
