"""A fit that its caller runs a stretch at a time, against a deadline."""

import copy
import math
import numbers
from time import monotonic
from typing import Any

from .._limits import seed as drawn
from ..data._interactions import Interactions
from ..models._base import Model


class OutOfTimeError(Exception):
    pass


class Fit:
    """Unlike `Model.fit` with a callback, it makes a usable model only when asked for one."""

    def __init__(self, model: Model, data: Interactions, deadline: float = math.inf) -> None:
        self._model, self._deadline = model, deadline
        if monotonic() + model._dense_seconds(data) >= deadline:
            raise OutOfTimeError
        self._trainer, self._wrap = model._begin(model._trainable(data))
        self._first_epochs, self._pretraining = self._trainer.pretraining

    @property
    def params(self) -> dict[str, Any]:
        return self._trainer.params

    def until(self, epoch: int) -> Model:
        """Gives up as soon as the pace so far shows that the deadline would be missed."""
        steps, started = self._first_epochs + epoch - self._trainer.epochs_done, monotonic()
        for step in range(1, steps + 1):
            if step <= self._first_epochs:
                next(iter(self._pretraining))
            else:
                list(self._pretraining)  # Lets the pretraining finish, after its last epoch.
                self._trainer.run_epoch()
            now = monotonic()
            pace = (now - started) / step if now - started > 1 else 0  # The first moments say little.
            if step < steps and now + pace * (steps - step) > self._deadline:
                raise OutOfTimeError
        self._first_epochs = 0
        model = self._model._frozen()
        model._fitted = self._wrap(self._trainer.snapshot(hurried=False))
        return model


def unfitted_like(model: Model, seed: int, **settings: Any) -> Model:
    """A model with the same arguments and these `settings`, which gets `seed` unless it has an integer of its own."""
    given = model.get_params()
    if "random_state" in given and not isinstance(given["random_state"], numbers.Integral):
        given["random_state"] = (
            seed if given["random_state"] is None else drawn("random_state", copy.deepcopy(given["random_state"]))
        )
    return type(model)(**given | settings)
