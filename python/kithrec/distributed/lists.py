"""Everyone's recommendations, ranked and written by the workers, each from its own users' part of the model."""

import math
import os
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from kithrec._util.arrays import Array, unit_rows
from kithrec._util.limits import flag
from kithrec._util.messages import collected_warnings, option, quoted
from kithrec._util.paths import PathLike, shown
from kithrec._util.remote import Place, beside, place_of, version_of
from kithrec._util.table_files import write_table
from kithrec.data.catalog.names import ItemNames, as_names, required_names, with_names
from kithrec.data.histories import Histories
from kithrec.data.readers.options import Where
from kithrec.distributed.cluster import Future, connected, worker_threads
from kithrec.distributed.dataset import histories_of
from kithrec.distributed.list_folders import new_folder
from kithrec.distributed.parts import Part
from kithrec.distributed.reading import cluster_options, read
from kithrec.errors import InputError, InputTypeError
from kithrec.models.base import Model
from kithrec.models.internals import state_of, write_state
from kithrec.models.loading import find_model
from kithrec.models.queries import lists
from kithrec.ranking.options import KnownUserOptions, options_of, shows_options
from kithrec.ranking.request import ListRequest
from kithrec.ranking.user_events import UserEvents
from kithrec.ranking.user_items import UserItems
from kithrec.storage import model_slices
from kithrec.training.audience_sketch import AudienceSketch, sketch_audiences
from kithrec.training.new_events import extended_ids
from kithrec.training.state import FittedState, audience_directions

if TYPE_CHECKING:
    from distributed import Client

_PART_USERS = 250_000


class _Request(NamedTuple):
    """What every worker needs, whichever users it ranks for."""

    model_file: Part
    n: int
    options: dict[str, Any]  # Of Model.recommend.
    names: ItemNames | None
    keep_ids: bool


class _Span(NamedTuple):
    """The users of one part."""

    start: int
    stop: int
    first_of_block: int = 0  # The first user in their block of `seen`.
    guests: Array | None = None  # To rank for in their place: users whom the model does not know.


@shows_options(KnownUserOptions)
def write_recommendations(
    model: Model | PathLike,
    folder: PathLike,
    client: "Client",
    n: int = 10,
    *,
    seen: Any = None,
    item_where: Where | None = None,
    names: ItemNames | None = None,
    keep_ids: bool = False,
    **options: Any,
) -> None:
    """Write :meth:`Model.recommend` for every user of any model, as Parquet files. Each user is in one of them.

    Parameters
    ----------
    model
        A fitted model; or its file or URL, which every worker must see, and of which no process holds every user.
    folder
        A new one, whose parent every worker must see. It appears whole or not at all. In object storage, which has no
        rename, it is whole once it has the empty file ``_SUCCESS``.
    client
        A Dask client.
    n, offset, exclude_seen, only_seen, allow, deny, session, cart, boost, pin, max_per, diversity, names, keep_ids
        As for :meth:`Model.write_recommendations`. Of a table, a worker gets only its own users' rows.
    on_unknown
        What a user of the tables of sessions and carts gets, if the model does not know them.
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
    if not isinstance(model, Model | str | os.PathLike):
        raise InputTypeError(
            f"write_recommendations takes a fitted kithrec model or its file first, not {quoted(model)}."
        )
    state = state_of(model) if isinstance(model, Model) else item_side_of(model)
    if seen is None and item_where is None:
        item_where = options.pop("where", None)
    if flag("keep_ids", keep_ids) and names is None:
        names = required_names(state.item_features, state.items)
    asked = {name: options.pop(name) for name in options_of(KnownUserOptions) if name in options and name != "where"}
    needs_times = state.uses_log or state.schema.aggregate == "last"  # A file of what was seen may lack them otherwise.
    unneeded = {"event_id": None} | ({} if needs_times else {"time": None})
    unneeded |= {} if needs_times or state.schema.where else {"date_format": None}
    schema, dialect = cluster_options(options, {**state.reading, **unneeded})
    if seen is None and options:
        raise InputError(f"{option(next(iter(options)))} says how to read {option('seen')}, which was not given.")
    checked = ListRequest.of(state, n, asked | {"where": item_where}, KnownUserOptions)  # Faults come first.
    if seen is None and (checked.options["exclude_seen"] or state.weights.has_sparse_term):
        state.require_histories("leaving out what a user has seen", f"Name the events with {option('seen')}.")
    if seen is None and checked.options["only_seen"]:
        state.require_histories(option("only_seen", True), f"Name the events with {option('seen')}.")
    if "on_unknown" in asked and not (checked.session or checked.cart):
        raise InputError(f"Here {option('on_unknown')} is for the users of sessions and carts. Leave it out.")
    tables = checked.tables()
    asked = {
        name: value for name, value in checked.options.items() if name in options_of(KnownUserOptions).keys() - tables
    }

    with new_folder(folder) as (work, parts), connected(client) as cluster:
        if isinstance(model, Model):
            write_state(model, file := beside(work, "/_model.kith"))
        else:
            cluster.result(cluster.submit(partial(_check, Part(file := place_of(model), version_of(model)))))
        request = cluster.constant(_Request(Part(file, version_of(file)), checked.n, asked, as_names(names), keep_ids))
        users = model_slices.user_ids(file) if tables or seen is not None else state.users
        checked.warn_of_strangers(users)
        checked.require_tables_for(model_slices.count_users(file))
        guests = extended_ids(users, "user", lists.unknown_visitors(users, checked)).values[len(users) :]
        if seen is None:
            spans = _spans(0, model_slices.count_users(file), len(cluster.workers))
            jobs: list[tuple[_Span, Future | None]] = [(_Span(*span), None) for span in spans]
        else:
            known = users, state.items
            data = read(cluster, seen, schema, dialect, known=known)
            blocks = data.tasks(histories_of)
            pairs = zip(pairwise(data.bounds.tolist()), blocks, strict=True)
            jobs = [(_Span(*span, start), block) for (start, stop), block in pairs for span in _spans(start, stop, 1)]

        sketch = None
        if checked.options["diversity"] and not state.item_vectors.shape[1]:  # Items are alike by all of their users.
            for span, block in jobs:
                sketch = cluster.submit(partial(_add_to_sketch, span), request, block, sketch)

        jobs += [(_Span(0, 1, guests=guests[start:stop]), None) for start, stop in _spans(0, len(guests), 1)]
        parts += [beside(work, f"/part-{number:05}.parquet") for number in range(len(jobs))]

        def own_rows(span: _Span) -> dict[str, UserItems | UserEvents]:
            ids = users.values[span.start : span.stop] if span.guests is None else span.guests
            return {name: table.for_users(ids) for name, table in tables.items()}

        tasks = (
            cluster.submit(partial(_write_part, part, span, own_rows(span)), request, block, sketch)
            for part, (span, block) in zip(parts, jobs, strict=True)
        )
        list(cluster.results(tasks))


def item_side_of(model_file: PathLike) -> FittedState[Any]:
    """Read a model file's state with all of its items, and only one of its users."""
    return model_slices.read_users(model_file, 0, 1, find_model)


def _spans(start: int, stop: int, least: int) -> list[tuple[int, int]]:
    count = max(least, math.ceil((stop - start) / _PART_USERS))
    return list(pairwise(np.unique(np.linspace(start, stop, count + 1).round().astype(np.int64)).tolist()))


def _check(model_file: Part) -> None:
    model_file.require_unchanged()
    model_slices.check(model_file.file)


def _read_state(span: _Span, request: _Request, seen: Histories | None) -> FittedState[Any]:
    request.model_file.require_unchanged()
    state = model_slices.read_users(request.model_file.file, span.start, span.stop, find_model)
    request.model_file.require_unchanged()
    if seen is None:
        return state
    return replace(state, histories=seen.take(np.arange(span.start, span.stop) - span.first_of_block))


def _add_to_sketch(
    span: _Span, request: _Request, seen: Histories | None, earlier: AudienceSketch | None
) -> AudienceSketch:
    pairs = _read_state(span, request, seen).require_histories("diversity").pairs
    return sketch_audiences(pairs, earlier, worker_threads())


def _write_part(
    path: Place,
    span: _Span,
    pairs: dict[str, UserItems | UserEvents],
    request: _Request,
    seen: Histories | None,
    sketch: AudienceSketch | None,
) -> None:
    if isinstance(path, Path) and not path.parent.is_dir():
        raise InputError(
            f"A worker cannot see {shown(path.parents[1])}. Write where every machine has the same folder."
        )
    state = _read_state(span, request, seen)
    if sketch is not None:
        state.cache[audience_directions] = unit_rows(sketch.sums)
    with collected_warnings():  # The driver gave them.
        tables = lists.recommend_in_batches(state, worker_threads(), span.guests, request.n, request.options | pairs)
        write_table((with_names(request.names, table, request.keep_ids) for table in tables), path, raw=True)
