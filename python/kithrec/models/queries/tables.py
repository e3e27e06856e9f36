"""Ranked results as tables in the caller's IDs."""

from collections.abc import Iterator

import pandas as pd

from kithrec._util.arrays import Array
from kithrec._util.limits import Integer
from kithrec.data.ids import Ids
from kithrec.ranking.results import Results

LIST_LENGTH = Integer(1)

_BATCH_ROWS = 250_000


def result_table(
    query_column: str, query_ids: Array, result_column: str, result_ids: Ids, found: Results
) -> pd.DataFrame:
    columns = {query_column: query_ids[found.queries], result_column: result_ids.values[found.items]}
    return pd.DataFrame(columns | {"rank": found.ranks, "score": found.scores}, copy=False)


def batches(ids: Array, rows_each: int) -> Iterator[Array]:
    """Parts whose tables are small. There is at least one, so that a table of nothing still has its columns."""
    size = max(_BATCH_ROWS // rows_each, 1)
    return (ids[start : start + size] for start in range(0, max(len(ids), 1), size))
