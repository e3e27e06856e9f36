"""From a model's arguments and its data to the problem that its algorithm solves."""

from typing import Any

from kithrec._util.limits import seed
from kithrec.errors import InputError
from kithrec.training.algorithm import Algorithm, Problem
from kithrec.training.data import TrainingData
from kithrec.training.state import FittedState
from kithrec.training.weights import Params, Weights

_CHOSEN_AFRESH = "epochs", "device"


def pose_problem(
    algorithm: Algorithm[Any],
    data: TrainingData,
    arguments: Params,
    threads: int,
    previous: FittedState[Weights] | None = None,
    resumed_seed: int | None = None,
) -> Problem[Any]:
    """Return the problem, with a warm start from `previous`, and the `resumed_seed` that a checkpoint's fit drew."""
    params = algorithm.checked(arguments) | {"threads": threads}
    warm_start = None
    if previous is not None:
        params = with_previous_choices(algorithm, params, previous.params)
        item_rows = previous.items.find(data.items.values)
        if not (item_rows[data.popularity > 0] >= 0).any():
            raise InputError("The data has none of the model's items, so a warm start has nothing to go on from.")
        warm_start = previous.weights.realigned(previous.users.find(data.users.values), item_rows)
    if "random_state" in params:
        params["random_state"] = seed("random_state", params["random_state"] if resumed_seed is None else resumed_seed)
    return Problem(data, params, warm_start)


def with_previous_choices(algorithm: Algorithm[Any], params: Params, previous: Params) -> Params:
    for name in algorithm.shape_params:
        if params.get(name) not in (None, previous.get(name)):
            raise InputError(f"A warm start cannot change {name} from {previous[name]} to {params[name]}. Fit afresh.")
    return {
        name: previous[name] if value is None and name not in _CHOSEN_AFRESH else value
        for name, value in params.items()
    }
