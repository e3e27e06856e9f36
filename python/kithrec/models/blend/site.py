"""The parts of Blend's training that read every user's events. A cluster has its own."""

from typing import Any

from kithrec._util.arrays import Mask
from kithrec.models.blend.statistics import Statistics
from kithrec.models.blend.trial import Trial, hold_out
from kithrec.training.algorithm import Iterative, Problem, Trainer
from kithrec.training.data import TrainingData
from kithrec.training.weights import Params


class Site:
    """This machine, where the data that it is given is all there is."""

    def start(self, algorithm: Iterative[Any], problem: Problem[Any]) -> Trainer[Any]:
        return algorithm.start(problem)

    def statistics(self, data: TrainingData, params: Params, threads: int) -> Statistics:
        return Statistics.of(data, params, threads)

    def hold_out(self, data: TrainingData, params: Params, is_described: Mask | None) -> "tuple[Trial, Site] | None":
        """With the site of the trial's past."""
        trial = hold_out(data, params["horizon"], params["random_state"], is_described)
        return trial and (trial, self)
