"""The models that a search or a comparison tries, and their fits against a deadline."""

import copy
import math
import numbers
from time import monotonic
from typing import Any, TypeVar

from kithrec._util.limits import seed as draw_seed
from kithrec.data.dataset import Dataset
from kithrec.models.base import Model
from kithrec.models.internals import algorithm_of, threads_of
from kithrec.training.loop import Fit, OutOfTimeError, TrainingHooks, begin_fit
from kithrec.training.problem import pose_problem

_Model = TypeVar("_Model", bound=Model)


def begin_trial_fit(model: Model, data: Dataset, deadline: float = math.inf) -> Fit:
    """Begin a fit with the arguments of `model`, which stays as it is. Raises OutOfTimeError, now or when it runs."""
    algorithm = algorithm_of(model)
    threads = threads_of(model)
    given = {name: value for name, value in model.get_params().items() if value is not None}
    if monotonic() + algorithm.estimated_seconds(data.rows, given | {"threads": threads}) >= deadline:
        raise OutOfTimeError
    training_data = algorithm.training_data(algorithm.trainable(data), model.get_params())
    problem = pose_problem(algorithm, training_data, model.get_params(), threads)
    return begin_fit(algorithm, problem, TrainingHooks(deadline=deadline))


def unfitted_like(model: _Model, seed: int, **settings: Any) -> _Model:
    """Return a new model with the same arguments and these `settings`. It gets `seed` unless it has its own."""
    given = model.get_params()
    if "random_state" in given and not isinstance(source := given["random_state"], numbers.Integral):
        given["random_state"] = seed if source is None else draw_seed("random_state", copy.deepcopy(source))
    return type(model)(**given | settings)
