"""Every item's companions or audience, written by the workers. Each reads the whole model, for its own items."""

import os
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import pandas as pd

from kithrec._util.arrays import Array
from kithrec._util.limits import flag
from kithrec._util.messages import collected_warnings, quoted, warn
from kithrec._util.paths import PathLike, shown
from kithrec._util.remote import Place, beside, fetched, place_of, version_of
from kithrec._util.table_files import write_table
from kithrec.data.catalog.names import ItemNames, as_names, required_names, with_names
from kithrec.distributed.cluster import connected, worker_threads
from kithrec.distributed.list_folders import new_folder
from kithrec.distributed.lists import item_side_of
from kithrec.distributed.parts import Part
from kithrec.errors import InputError, InputTypeError
from kithrec.models.base import Model
from kithrec.models.internals import state_of, write_state
from kithrec.models.queries.audience import audience_in_batches
from kithrec.models.queries.bought_with import bought_with_in_batches
from kithrec.models.registry import load
from kithrec.ranking.options import PageOptions, shows_options
from kithrec.training.state import FittedState

if TYPE_CHECKING:
    from distributed import Client

_Tables = Callable[[FittedState[Any], int, Array], Iterator[pd.DataFrame]]  # From a state, threads and items' IDs.


@shows_options(PageOptions)
def write_bought_with(
    model: Model | PathLike,
    folder: PathLike,
    client: "Client",
    n: int = 5,
    *,
    names: ItemNames | None = None,
    keep_ids: bool = False,
    **options: Unpack[PageOptions],
) -> None:
    """Write :meth:`Model.bought_with` for every item, as Parquet files. Each worker holds the whole model.

    `model`, `folder`, `client`, `names` and `keep_ids` are as for :func:`write_recommendations`.

    Examples
    --------
    >>> import pandas as pd
    >>> import kithrec as kr
    >>> log = {"user": ["al", "al", "bo", "bo"], "item": ["tea", "cup", "jam", "bun"], "order": [1, 1, 2, 2]}
    >>> model = kr.Popularity().fit(kr.Interactions.from_frame(log, basket="order"))
    >>> with kr.distributed.local_cluster(1) as client:
    ...     kr.distributed.write_bought_with(model, "pairs", client)
    >>> pd.read_parquet("pairs").query("item == 'tea'")["other"].tolist()
    ['cup']
    """
    _write(partial(bought_with_in_batches, n=n, options=options), model, folder, client, names, keep_ids)


def write_audiences(
    model: Model | PathLike,
    folder: PathLike,
    client: "Client",
    n: int = 1000,
    *,
    exclude_seen: bool = True,
    names: ItemNames | None = None,
    keep_ids: bool = False,
) -> None:
    """Write :meth:`Model.audience` for every item, as Parquet files. Each worker holds the whole model.

    `model`, `folder`, `client`, `names` and `keep_ids` are as for :func:`write_recommendations`.

    Examples
    --------
    >>> import pandas as pd
    >>> import kithrec as kr
    >>> model = kr.Popularity().fit(kr.Interactions.from_frame({"user": ["al", "bo"], "item": ["tea", "jam"]}))
    >>> with kr.distributed.local_cluster(1) as client:
    ...     kr.distributed.write_audiences(model, "audiences", client)
    >>> pd.read_parquet("audiences").query("item == 'tea'")["user"].tolist()
    ['bo']
    """
    _write(partial(audience_in_batches, n=n, exclude_seen=exclude_seen), model, folder, client, names, keep_ids)


def _write(
    tables: _Tables,
    model: Model | PathLike,
    folder: PathLike,
    client: "Client",
    names: ItemNames | None,
    keep_ids: bool,
) -> None:
    if not isinstance(model, Model | str | os.PathLike):
        raise InputTypeError(f"Give a fitted kithrec model or its file first, not {quoted(model)}.")
    state = state_of(model) if isinstance(model, Model) else item_side_of(model)
    if flag("keep_ids", keep_ids) and names is None:
        names = required_names(state.item_features, state.items)
    named = partial(with_names, as_names(names), keep_ids=keep_ids)
    with new_folder(folder) as (work, parts), connected(client) as cluster:
        if isinstance(model, Model):
            write_state(model, file := beside(work, "/_model.kith"))
        else:
            file = place_of(model)
        job = partial(_write_part, Part(file, version_of(file)), tables, named)
        bounds = np.unique(np.linspace(0, len(state.items), len(cluster.workers) + 1).astype(int)).tolist()
        parts += [beside(work, f"/part-{number:05}.parquet") for number in range(len(bounds) - 1)]
        tasks = (
            cluster.submit(partial(job, part, slice(*span))) for part, span in zip(parts, pairwise(bounds), strict=True)
        )
        messages = [message for of_part in cluster.results(tasks) for message in of_part]
    for message in dict.fromkeys(messages):
        warn(message)


def _write_part(
    model_file: Part, tables: _Tables, named: Callable[[pd.DataFrame], pd.DataFrame], path: Place, items: slice
) -> list[str]:
    """Write the lists of some items, and return the warnings."""
    if isinstance(path, Path) and not path.parent.is_dir():
        raise InputError(
            f"A worker cannot see {shown(path.parents[1])}. Write where every machine has the same folder."
        )
    with collected_warnings() as warnings, fetched(model_file.file) as file:
        state = state_of(load(file))
        model_file.require_unchanged()
        write_table(map(named, tables(state, worker_threads(), state.items.values[items])), path, raw=True)
    return warnings
