"""Everyone's recommendations, ranked and written by the workers."""

import copy
import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from kithrec._util.arrays import Array
from kithrec._util.limits import flag
from kithrec._util.messages import option, quoted
from kithrec._util.outputs import keep_access, named_failure
from kithrec._util.paths import PathLike, as_path, shown
from kithrec._util.scratch import scratch_folder
from kithrec._util.table_files import write_table
from kithrec.data.catalog.names import ItemNames, as_names, required_names, with_names
from kithrec.data.ids import Ids, OneOrMoreIds
from kithrec.data.readers.options import Where
from kithrec.data.sparse import SparseRows
from kithrec.distributed.cluster import Future, connected, worker_threads
from kithrec.distributed.reading import cluster_options, read
from kithrec.errors import FileError, InputError, InputTypeError
from kithrec.models.base import Model, state_of, threads_of
from kithrec.models.queries.rules import RuleArguments
from kithrec.models.queries.tables import LIST_LENGTH, batches, result_table
from kithrec.scoring.queries import Queries
from kithrec.scoring.rules import Rules
from kithrec.scoring.scorer import Scorer

if TYPE_CHECKING:
    from distributed import Client

_PART_USERS = 250_000


class _Request(NamedTuple):
    """What every worker needs, whichever users it ranks for."""

    scorer: Scorer
    items: Ids
    n: int
    exclude_seen: bool
    rules: Rules
    names: ItemNames | None
    keep_ids: bool


def write_recommendations(
    model: Model,
    folder: PathLike,
    client: "Client",
    n: int = 10,
    *,
    seen: Any = None,
    exclude_seen: bool = True,
    allow: OneOrMoreIds | None = None,
    deny: OneOrMoreIds | None = None,
    max_per: Any = None,
    diversity: float | None = None,
    item_where: Where | None = None,
    names: ItemNames | None = None,
    keep_ids: bool = False,
    **options: Any,
) -> None:
    """Writes :meth:`Model.recommend` for every user of any model, as Parquet files. Each user is in one of them.

    Parameters
    ----------
    model
        A fitted model.
    folder
        A new one, whose parent every worker must see. It appears whole or not at all.
    client
        A Dask client.
    n, exclude_seen, allow, deny, max_per, diversity, names, keep_ids
        As for :meth:`Model.write_recommendations`.
    item_where
        Its `where`, on the catalogue. Without `seen`, whose rows it would choose, `where` means the same.
    seen
        Events that take the place of the model's histories, as for :func:`fit`.
    **options
        How to read `seen`. By default, as the training data was read.

    Raises
    ------
    InputError
        If the model was saved without histories, and there is no `seen`.
    OSError
        If the folder exists and is not empty, or its parent does not exist.

    Examples
    --------
    >>> import pandas as pd
    >>> import kithrec as kr
    >>> model = kr.WMF(factors=4).fit(kr.datasets.synthetic(users=50, events=500, random_state=0))
    >>> with kr.distributed.local_cluster(1) as client:
    ...     kr.distributed.write_recommendations(model, "lists", client, n=3)
    >>> pd.read_parquet("lists").shape
    (150, 4)
    """
    if not isinstance(model, Model):
        raise InputTypeError(f"write_recommendations takes a fitted kithrec model first, not {quoted(model)}.")
    state = state_of(model)
    target = as_path(folder).absolute()
    if seen is None and item_where is None:
        item_where = options.pop("where", None)
    if flag("keep_ids", keep_ids) and names is None:
        names = required_names(state.item_features, state.items)
    schema, dialect = cluster_options(options, state.reading)
    request = _Request(
        state.scorer,
        state.items,
        LIST_LENGTH("n", n),
        flag("exclude_seen", exclude_seen),
        replace(
            RuleArguments(allow, deny, item_where, max_per, diversity).rules(state, threads_of(model))
        ),  # With no cache.
        as_names(names),
        keep_ids,
    )
    if seen is None and exclude_seen:
        state.require_histories("leaving out what a user has seen", f"Name the events with {option('seen')}.")
    if not target.parent.is_dir() or (target.exists() and (not target.is_dir() or any(target.iterdir()))):
        raise FileError(f"Cannot write {shown(folder)}: a cluster writes a new folder, within one that exists.")

    with _scratch_for(folder, target) as scratch, connected(client) as cluster:
        shared = cluster.constant(request)
        blocks = [] if seen is None else read(cluster, seen, schema, dialect, (state.users, state.items)).matrix.blocks
        count = len(blocks) or max(len(cluster.workers), math.ceil(len(state.users) / _PART_USERS))
        parts = [Path(scratch, f"part-{b:05}.parquet") for b in range(min(count, len(state.users)))]

        def tasks() -> Iterator[Future]:
            for b, part in enumerate(parts):
                rows = np.arange(b, len(state.users), count, dtype=np.int32)
                queries = state.stored_queries(rows, threads_of(model))
                history = blocks[b] if blocks else cluster.constant(state.excluded(rows, exclude_seen))
                yield cluster.submit(partial(_write_part, part, state.users.values[rows], queries), shared, history)

        list(cluster.results(tasks()))
        (whole := Path(scratch, "whole")).mkdir()  # Leaves behind what a killed worker had begun.
        for part in parts:
            part.rename(whole / part.name)
        if target.is_dir():
            keep_access(whole, target.stat())
        whole.replace(target)


@contextmanager
def _scratch_for(folder: PathLike, target: Path) -> Iterator[Path]:
    with ExitStack() as stack:
        with named_failure(folder, "Choose another place."):
            scratch = stack.enter_context(scratch_folder(target.parent, 0o777))  # A worker may run as another user.
        yield scratch


def _write_part(path: Path, user_ids: Array, queries: Queries, request: _Request, history: SparseRows) -> None:
    if not path.parent.is_dir():
        raise InputError(
            f"A worker cannot see {shown(path.parents[1])}. Write where every machine has the same folder."
        )
    request = copy.deepcopy(request)  # An array that came over the wire may start at any byte. A copy is aligned.
    excluded = history if request.exclude_seen else history.dislikes()

    def table_of(rows: Array) -> pd.DataFrame:
        found = request.rules.top_n(
            request.scorer, queries.take(rows), request.n, excluded.take(rows), worker_threads()
        )
        table = result_table("user", user_ids[rows], "item", request.items, found.flattened())
        return with_names(request.names, table, request.keep_ids)

    write_table(map(table_of, batches(np.arange(len(user_ids)), min(request.n, len(request.items)))), path, raw=True)
