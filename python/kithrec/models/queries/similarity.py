"""The items nearest to an item, and the users nearest to a user."""

from typing import Any, Literal

import pandas as pd

from kithrec._util.messages import counted, listed, warn
from kithrec.data.ids import OneOrMoreIds, as_id_array
from kithrec.models.queries.tables import LIST_LENGTH, result_table
from kithrec.training.state import FittedState


def similar(
    state: FittedState[Any], threads: int, side: Literal["user", "item"], asked: OneOrMoreIds | None, n: int
) -> pd.DataFrame:
    n = LIST_LENGTH("n", n)
    ids = state.users if side == "user" else state.items
    rows = ids.require(ids.values if asked is None else as_id_array(asked), side)
    index = state.cosine_index(side)
    if len(without := ids.values[rows[~index.has_direction[rows]]]):
        whom = f"{counted(len(without), side)} ({listed(without, 3)})"
        warn(f"{state.model_name} learned no vector for {whom}, so they have no similar {side}s.")
        rows = rows[index.has_direction[rows]]
    vectors = state.user_vectors if side == "user" else state.scorer.item_vectors
    return result_table(
        side, ids.values[rows], "similar", ids, index.nearest(vectors[rows], n, rows, threads).flattened()
    )
