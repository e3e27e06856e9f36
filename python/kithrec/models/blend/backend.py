"""The steps of Blend's training that read every user's events. A cluster has its own."""

from typing import Any

from kithrec.models.blend.holdout import BlendHoldout, hold_out
from kithrec.signals.counting import LocalUsers, Users
from kithrec.training.algorithm import Iterative, Problem, Trainer
from kithrec.training.data import TrainingData
from kithrec.training.weights import Params


class LocalBackend:
    """This machine, where the data that it is given is all there is."""

    def start(self, algorithm: Iterative[Any], problem: Problem[Any]) -> Trainer[Any]:
        return algorithm.start(problem)

    def users(self, data: TrainingData) -> Users:
        return LocalUsers.of(data)

    def hold_out(self, data: TrainingData, params: Params) -> "tuple[BlendHoldout, LocalBackend] | None":
        """Return the holdout and the backend of its past, or None if there is too little data."""
        holdout = hold_out(data, params["horizon"], params["random_state"])
        return holdout and (holdout, self)
