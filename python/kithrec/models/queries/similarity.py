"""The items nearest to an item, and the users nearest to a user."""

from typing import Any, Literal

import pandas as pd

from kithrec._util.messages import counted, listed, warn
from kithrec.data.ids import OneOrMoreIds, as_id_array
from kithrec.models.queries.tables import LIST_LENGTH, result_table
from kithrec.ranking.rules import Rules
from kithrec.training.state import FittedState


def similar(
    state: FittedState[Any],
    threads: int,
    side: Literal["user", "item"],
    asked: OneOrMoreIds | None,
    n: int,
    rules: Rules | None = None,
    approximate: bool = False,
) -> pd.DataFrame:
    n = LIST_LENGTH("n", n)
    ids = state.users if side == "user" else state.items
    rows = ids.require(ids.values if asked is None else as_id_array(asked), side)
    neighbours = state.weights.item_neighbours() if side == "item" else None
    has_any = state.cosine_index(side).has_direction if neighbours is None else neighbours.lengths() > 0
    if len(without := ids.values[rows[~has_any[rows]]]):
        whom = f"{counted(len(without), side)} ({listed(without, 3)})"
        lacking = "vector" if neighbours is None else "neighbour"
        warn(f"{state.model_name} learned no {lacking} for {whom}, so they have no similar {side}s.")
        rows = rows[has_any[rows]]
    if neighbours is not None:
        found = (rules or Rules()).best_of(neighbours.take(rows), n, threads)
    else:
        found = state.cosine_index(side).nearest_to_own(rows, n, threads, rules, approximate).flattened()
    return result_table(side, ids.values[rows], "similar", ids, found)
