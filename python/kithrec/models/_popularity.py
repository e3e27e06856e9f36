"""The baseline that every other model has to beat."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._arrays import Array, Floats
from ..data._interactions import Interactions
from ._base import Model
from ._changes import Change
from ._fitted import Fitted, Learned, popularity
from ._requests import NewRows
from ._training import Trainer


class Popularity(Model):
    """Gives everyone the items that the most users like. A score is that share of users.

    Its vectors have no factors, and the shares are its `item_bias_`.

    Examples
    --------
    >>> import kithrec as kr
    >>> data = kr.Interactions.from_frame({"user": [1, 2, 2, 3], "item": ["tea", "tea", "jam", "oats"]})
    >>> kr.Popularity().fit(data).recommend(3)["item"].tolist()
    ['tea', 'jam']
    """

    _name = "Popularity"
    _places_items = True

    def __init__(self, *, threads: int | None = None) -> None:
        self.threads = threads

    def _start(self, data: Interactions, params: dict[str, Any], old: Learned | None) -> Trainer:
        return _Count(data, params)

    def _revise(self, change: Change, threads: int) -> None:
        change.fitted.learned.item_bias[:] = change.fitted.popularity

    def _encode(self, fitted: Fitted, rows: NewRows, threads: int) -> Floats:
        return np.empty((rows.history.n_rows, 0), np.float32)


@dataclass
class _Count(Trainer):
    data: Interactions
    params: dict[str, Any]

    @property
    def epochs_done(self) -> int:
        return 0

    def run_epoch(self) -> None:
        raise AssertionError("Popularity has no epochs.")

    def state(self) -> dict[str, Array]:
        return {}

    def restore(self, state: dict[str, Array]) -> None:
        raise AssertionError("Popularity saves no checkpoint.")

    def snapshot(self, hurried: bool) -> Learned:
        users, items = (np.empty((count, 0), np.float32) for count in self.data.shape)
        return Learned(users, items, popularity(self.data._rows), {})
