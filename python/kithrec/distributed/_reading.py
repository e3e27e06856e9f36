"""From files or a Dask DataFrame to blocks of users' rows, by the rules of Interactions.read, on the workers."""

import inspect
import math
import os
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .._arrays import Array, Floats
from .._errors import InputError, InputTypeError
from .._messages import collected_warnings, counted, listed, note, option, warn
from .._paths import readable, shown
from ..data import _assembly
from ..data._assembly import Meaning, Tally
from ..data._delimited import Dialect
from ..data._events import Events
from ..data._files import Layout, expanded, nothing_in, read_tables
from ..data._frames import read_frame
from ..data._ids import Ids, merge
from ..data._interactions import Interactions
from ..data._parsing import parse_ids, parse_times
from ..data._sparse import SparseRows
from ..data._table import Labels, Table, choose
from ._cluster import Cluster, Future
from ._spread import Spread, dealt, shuffled

_BLOCK_EVENTS = 25_000_000  # Building a block takes about 50 bytes an event. Fewer blocks mean less to send.
_MERGED_AT_ONCE = 8


class Dataset(NamedTuple):
    rows: Spread
    users: Ids
    items: Ids
    reading: dict[str, Any]


class _Summary(NamedTuple):
    source: str
    columns: str
    layout: Layout | None
    tally: Tally
    events: int
    warnings: list[str]


class _Piece(NamedTuple):
    """The events of one file or partition."""

    summary: _Summary
    users: Labels
    items: Labels
    values: Floats
    times: Array | None


def _piece(table: Table, meaning: Meaning, layout: Layout | None, warnings: list[str]) -> _Piece:
    values, tally = _assembly.event_values([table], meaning)
    events = len(values) if meaning.aggregate == "last" else tally.rows - tally.low - tally.zeros
    summary = _Summary(table.source, _assembly.columns_taken(table), layout, tally, events, warnings)
    times = None if meaning.time is None else parse_times(table, meaning.date_format)
    return _Piece(summary, parse_ids(table, "user"), parse_ids(table, "item"), values, times)


def _read_file(file: Path, size: int, meaning: Meaning, dialect: Dialect, first: Layout | None) -> _Piece | None:
    if not file.exists():
        raise InputError(f"A worker cannot see {shown(file)}. Put the files where every machine has them, at one path.")
    if readable(file).stat().st_size != size:
        raise InputError(f"{shown(file)} changed, or differs on a worker. Leave the files alone until the job ends.")
    with collected_warnings() as warnings:
        tables, layout = read_tables([file], meaning.wanted(), dialect, first)
    return _piece(tables[0], meaning, layout, warnings) if tables else None


def _read_partition(number: int, meaning: Meaning, frame: Any) -> _Piece | None:
    table = read_frame(frame, meaning.wanted(), f"Partition {number:,}")
    return _piece(table, meaning, None, []) if table.n_rows else None


def _summary(piece: _Piece | None) -> _Summary | None:
    return None if piece is None else piece.summary


def _pieces(cluster: Cluster, data: Any, meaning: Meaning, dialect: Dialect) -> list[tuple[Future, _Summary]]:
    """Those that have rows."""
    if hasattr(data, "to_delayed") and hasattr(data, "columns"):
        if dialect != Dialect():
            raise InputError("separator, header, skip_rows, encoding and quote describe files. Leave them out.")
        choose("The table", list(data.columns), meaning.wanted())
        parts = enumerate(cluster.partitions(data))
        pieces = [cluster.submit(partial(_read_partition, number, meaning), part) for number, part in parts]
        empty = InputError("The table is empty. It needs a row for each pair.")
    elif isinstance(data, str | os.PathLike | list | tuple):
        files, pieces, first = expanded(data), [], None
        for file in files:
            task = partial(_read_file, file.absolute(), file.stat().st_size, meaning, dialect, first)
            pieces.append(cluster.submit(task))
            if first is None and (summary := cluster.submit(_summary, pieces[-1]).result()) is not None:
                first = summary.layout
        empty = nothing_in(files)
    else:
        raise InputTypeError(f"A cluster reads files or a Dask DataFrame, not a {type(data).__name__}.")
    summaries = cluster.results([cluster.submit(_summary, piece) for piece in pieces])
    if not (filled := [pair for pair in zip(pieces, summaries, strict=True) if pair[1] is not None]):
        raise empty
    return filled


def _distinct(noun: str, piece: _Piece) -> Ids:
    return Ids((piece.users if noun == "user" else piece.items).distinct)


def _union(noun: str, as_text: bool, groups: list[Ids]) -> Ids:
    return merge([group.values for group in groups], noun, as_text)[0]


def _all_ids(cluster: Cluster, pieces: list[Future], noun: str, as_text: bool) -> Future:
    level = [cluster.submit(partial(_distinct, noun), piece) for piece in pieces]
    while True:
        groups = [level[start : start + _MERGED_AT_ONCE] for start in range(0, len(level), _MERGED_AT_ONCE)]
        level = [cluster.submit(partial(_union, noun, as_text), group) for group in groups]
        if len(level) == 1:
            return level[0]


def _deal_events(n_blocks: int, piece: _Piece, users: Ids, items: Ids) -> list[list[Array]]:
    """Events whose IDs are not among those given are left out."""
    arrays: list[Array] = [
        ids.find(own.distinct)[own.codes] for ids, own in ((users, piece.users), (items, piece.items))
    ]
    arrays += [piece.values] if piece.times is None else [piece.values, piece.times]
    if not (known := (arrays[0] >= 0) & (arrays[1] >= 0)).all():
        arrays = [array[known] for array in arrays]
    return dealt(arrays[0], arrays[1:], n_blocks)


def _join_events(
    shape: tuple[int, int], n_blocks: int, aggregate: str, number: int, parts: list[list[Array]]
) -> SparseRows:
    columns = list(zip(*parts, strict=True))
    times = _assembly.joined_times(list(columns[3])) if len(columns) > 3 else None
    users, items, values = map(np.concatenate, columns[:3])
    events = Events(users, items, values, times if aggregate == "last" else None, aggregate)
    return events.in_order().merged((len(range(number, shape[0], n_blocks)), shape[1]))


def understood(options: dict[str, Any]) -> tuple[Meaning, Dialect]:
    """The options of Interactions.read, with its defaults."""
    defaults = {name: own.default for name, own in inspect.signature(Interactions.read).parameters.items()}
    names = [[part.name for part in fields(kind) if part.name in defaults] for kind in (Meaning, Dialect)]
    for name in options.keys() - {*names[0], *names[1]}:
        raise InputError(f"A cluster does not take {option(name)}. Its options are {listed(names[0] + names[1], 20)}.")
    meaning, dialect = ({name: options.get(name, defaults[name]) for name in own} for own in names)
    Meaning(**meaning).wanted()
    return Meaning(**meaning), Dialect(**dialect)


def read(cluster: Cluster, data: Any, meaning: Meaning, dialect: Dialect, known: tuple[Ids, Ids] | None) -> Dataset:
    """With `known` users and items, the rows and columns are those."""
    pieces, summaries = map(list, zip(*_pieces(cluster, data, meaning, dialect), strict=True))
    first, events = summaries[0], sum(summary.events for summary in summaries)
    note(first.columns)
    for message in (message for summary in summaries for message in summary.warnings):
        warn(message)
    Tally(*map(sum, zip(*(summary.tally for summary in summaries), strict=True))).report(meaning, first.source)

    if known is None:
        ids = [_all_ids(cluster, pieces, noun, _assembly.wants_text(meaning.ids)) for noun in ("user", "item")]
    else:
        ids = [cluster.constant(own) for own in known]
    users, items = known or cluster.results(ids)
    count = len(cluster.workers) * math.ceil(max(events, 1) / len(cluster.workers) / _BLOCK_EVENTS)
    shape, hands = (
        (len(users), len(items)),
        [cluster.submit(partial(_deal_events, count), piece, *ids) for piece in pieces],
    )
    rows = Spread(
        cluster, shuffled(cluster, hands, count, partial(_join_events, shape, count, meaning.aggregate)), shape
    )
    del pieces, hands  # Lets the workers drop each as soon as it has been used.
    pairs = int(rows.lengths().sum())
    if known is None:
        _assembly.report_merging(events, pairs, meaning, first.source)
    elif not pairs:
        raise InputError(f"{first.source} has none of the model's pairs of IDs. Check its columns.")
    sizes = ", ".join(map(counted, (*shape, pairs), ("user", "item", "pair")))
    note(f"{counted(len(cluster.workers), 'worker')} read {sizes}.")
    return Dataset(rows, users, items, meaning.for_later_events())
