"""The fitted state in pickles of the first release, under that release's names for its two classes."""

from typing import Any, NamedTuple

from kithrec._util.arrays import Floats
from kithrec.data.graph import Graph
from kithrec.data.ids import Ids
from kithrec.data.sparse import SparseRows
from kithrec.data.tokeniser import Tokeniser
from kithrec.training.algorithm import Algorithm
from kithrec.training.data import Histories
from kithrec.training.state import FittedState
from kithrec.training.weights import Params


class Learned(NamedTuple):
    user_vectors: Floats
    item_vectors: Floats
    item_bias: Floats
    other_arrays: dict[str, Floats]


class Fitted(NamedTuple):
    users: Ids
    items: Ids
    history: SparseRows | None
    graph: Graph | None
    popularity: Floats
    params: Params
    learned: Learned
    validation_scores: tuple[float, ...]
    tokeniser: Tokeniser | None
    reading: dict[str, Any]

    def upgraded(self, algorithm: Algorithm[Any]) -> FittedState[Any]:
        params = algorithm.added_params | self.params
        arrays = self.learned._asdict() | self.learned.other_arrays
        declared = {name: arrays[name] for name in algorithm.weights_type.specs(params)}
        return FittedState(
            algorithm.name,
            algorithm.weights_type.from_arrays(params, declared),
            self.users,
            self.items,
            self.popularity,
            None if self.history is None else Histories(self.history, self.graph),
            self.tokeniser,
            self.reading,
            self.validation_scores,
        )
