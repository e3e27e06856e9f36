"""From files or a Dask DataFrame to blocks of users' rows, by the rules of Interactions.read, on the workers."""

import inspect
import math
import os
from collections.abc import Mapping
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .._arrays import Array, Floats, Mask
from .._errors import InputError, InputTypeError
from .._messages import collected_warnings, counted, listed, note, option, warn
from .._paths import readable, shown
from ..data import _assembly
from ..data._columns import Layout, choose
from ..data._dialect import Dialect
from ..data._events import Events
from ..data._files import nothing_in, read_tables
from ..data._frames import read_frame
from ..data._ids import Ids
from ..data._interactions import Interactions
from ..data._kept_rows import Tally, kept_rows
from ..data._latest import LatestTimes
from ..data._listing import expanded
from ..data._meaning import Meaning, like_training, wants_text
from ..data._parsing import parse_times
from ..data._sparse import SparseRows
from ..data._table import Labels, Table
from ..data._times import joined_times
from ._cluster import Cluster, Future
from ._spread import Spread, dealt, shuffled

_BLOCK_EVENTS = 25_000_000  # Building a block takes about 50 bytes an event. Fewer blocks mean less to send.
_MERGED_AT_ONCE = 8
_FAINTEST = np.finfo(np.float32).smallest_normal


class Dataset(NamedTuple):
    rows: Spread
    users: Ids
    items: Ids
    reading: dict[str, Any]
    beside_rows: list[Future]  # For each piece, its pairs below min_value and its latest times, where it has any.

    def low_and_latest(self, cluster: Cluster) -> tuple[SparseRows | None, LatestTimes | None]:
        """What a model keeps beside its histories."""
        parts = list(cluster.results(self.beside_rows))
        lows, latest = ([part[j] for part in parts if part[j] is not None] for j in range(2))
        low = None
        if lows:
            users, items = map(np.concatenate, zip(*lows, strict=True))
            low = SparseRows.from_triplets(users, items, None, self.rows.shape, "max")
        if not latest:
            return low, None
        return low, LatestTimes.reduced(
            np.concatenate([own.pairs for own in latest]), joined_times([own.times for own in latest])
        )


class _Summary(NamedTuple):
    source: str
    columns: str
    layout: Layout
    day_first: bool | None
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
    low: Mask | None


def _piece(whole: Table, meaning: Meaning, warnings: list[str]) -> _Piece:
    with collected_warnings() as more:
        table, values, low, tally = kept_rows(whole, meaning)
    times, day_first = None, meaning.day_first
    if meaning.time is not None and table.n_rows:
        times, day_first = parse_times([table], "time", meaning.date_format, day_first)
    events = len(values) if meaning.aggregate == "last" else tally.kept - tally.low - tally.zeros
    summary = _Summary(table.source, table.columns_taken(), table.layout, day_first, tally, events, warnings + more)
    return _Piece(summary, table.labels["user"], table.labels["item"], values, times, low)


def _read_file(
    file: Path, size: int, meaning: Meaning, dialect: Dialect, first: tuple[str, Layout] | None
) -> _Piece | None:
    if not file.exists():
        raise InputError(f"A worker cannot see {shown(file)}. Put the files where every machine has them, at one path.")
    if readable(file).stat().st_size != size:
        raise InputError(f"{shown(file)} changed, or differs on a worker. Leave the files alone until the job ends.")
    with collected_warnings() as warnings:
        tables = read_tables([file], meaning.wanted(), dialect, first)
    return _piece(tables[0], meaning, warnings) if tables else None


def _read_partition(number: int, meaning: Meaning, frame: Any) -> _Piece | None:
    table = read_frame(frame, meaning.wanted(), f"Partition {number:,}")
    return _piece(table, meaning, []) if table.n_rows else None


def _summary(piece: _Piece | None) -> _Summary | None:
    return None if piece is None else piece.summary


def _pieces(cluster: Cluster, data: Any, meaning: Meaning, dialect: Dialect) -> list[tuple[Future, _Summary]]:
    """Those that have rows."""
    if hasattr(data, "to_delayed") and hasattr(data, "columns"):
        if stated := dialect.stated():
            raise InputError(f"The options {listed(stated)} describe files. Leave them out.")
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
                first = summary.source, summary.layout
        empty = nothing_in(files)
    else:
        raise InputTypeError(f"A cluster reads files or a Dask DataFrame, not a {type(data).__name__}.")
    summaries = cluster.results([cluster.submit(_summary, piece) for piece in pieces])
    if not (filled := [pair for pair in zip(pieces, summaries, strict=True) if pair[1] is not None]):
        raise empty
    return filled


def _distinct(noun: str, piece: _Piece) -> Ids:
    return Ids((piece.users if noun == "user" else piece.items).distinct)


def _union(noun: str, as_text: bool, is_last: bool, groups: list[Ids]) -> tuple[Ids, list[str]] | Ids:
    """Only the last has every ID, and so knows whether 17850.0 is an integer."""
    with collected_warnings() as warnings:
        ids = _assembly.merged_ids([group.values for group in groups], noun, as_text, not is_last)[0]
    return (ids, warnings) if is_last else ids


def _first(pair: tuple[Ids, list[str]]) -> Ids:
    return pair[0]


def _all_ids(cluster: Cluster, pieces: list[Future], noun: str, as_text: bool) -> Future:
    level = [cluster.submit(partial(_distinct, noun), piece) for piece in pieces]
    while True:
        groups = [level[start : start + _MERGED_AT_ONCE] for start in range(0, len(level), _MERGED_AT_ONCE)]
        level = [cluster.submit(partial(_union, noun, as_text, len(groups) == 1), group) for group in groups]
        if len(level) == 1:
            return level[0]


def _numbered(piece: _Piece, users: Ids, items: Ids) -> list[Array]:
    return [ids.find(own.distinct)[own.codes] for ids, own in ((users, piece.users), (items, piece.items))]


def _beside_rows(
    aggregate: str, piece: _Piece, users: Ids, items: Ids
) -> tuple[list[Array] | None, LatestTimes | None]:
    rows, columns = _numbered(piece, users, items)
    low = None if piece.low is None else [rows[piece.low], columns[piece.low]]
    return low, LatestTimes.of(Events(rows, columns, piece.values, piece.times, aggregate))


def _deal_events(n_blocks: int, keeps_low: bool, piece: _Piece, users: Ids, items: Ids) -> list[list[Array]]:
    """Events whose IDs are not among those given are left out. `keeps_low` makes low ones the faintest of likes."""
    values = np.where(piece.low, _FAINTEST, piece.values) if keeps_low and piece.low is not None else piece.values
    arrays = _numbered(piece, users, items) + ([values] if piece.times is None else [values, piece.times])
    if not (known := (arrays[0] >= 0) & (arrays[1] >= 0)).all():
        arrays = [array[known] for array in arrays]
    return dealt(arrays[0], arrays[1:], n_blocks)


def _join_events(
    shape: tuple[int, int], n_blocks: int, aggregate: str, number: int, parts: list[list[Array]]
) -> SparseRows:
    columns = list(zip(*parts, strict=True))
    times = joined_times(list(columns[3])) if len(columns) > 3 else None
    users, items, values = map(np.concatenate, columns[:3])
    events = Events(users, items, values, times if aggregate == "last" else None, aggregate)
    return events.in_order().merged((len(range(number, shape[0], n_blocks)), shape[1]))


def understood(options: Mapping[str, Any], reading: Mapping[str, Any] | None = None) -> tuple[Meaning, Dialect]:
    """The options of Interactions.read, over a model's `reading` if there is one."""
    names = [part.name for kind in (Meaning, Dialect) for part in fields(kind)]
    names = [name for name in names if name in inspect.signature(Interactions.read).parameters]
    for name in options.keys() - set(names):
        raise InputError(f"A cluster does not take {option(name)}. Its options are {listed(names, 20)}.")
    return like_training(reading or {}, options)


def read(cluster: Cluster, data: Any, meaning: Meaning, dialect: Dialect, known: tuple[Ids, Ids] | None) -> Dataset:
    """With `known` users and items, the rows and columns are those."""
    pieces, summaries = map(list, zip(*_pieces(cluster, data, meaning, dialect), strict=True))
    first, events = summaries[0], sum(summary.events for summary in summaries)
    note(first.columns)
    tally = Tally.total([summary.tally for summary in summaries])
    tally.require_some(meaning, first.source)
    tally.report(meaning, first.source)
    if len(orders := {summary.day_first for summary in summaries} - {None}) > 1:
        raise InputError(
            f"Some of the dates begin with the day, and some with the month. Pass {option('date_format')}."
        )
    warnings = [message for summary in summaries for message in summary.warnings]
    pieces = [piece for piece, summary in zip(pieces, summaries, strict=True) if summary.tally.kept]

    if known is None:
        found = [_all_ids(cluster, pieces, noun, wants_text(meaning.ids)) for noun in ("user", "item")]
        (users, of_users), (items, of_items) = cluster.results(found)
        ids, warnings = [cluster.submit(_first, own) for own in found], warnings + of_users + of_items
    else:
        (users, items), ids = known, [cluster.constant(own) for own in known]
    for message in warnings:
        warn(message)
    count = len(cluster.workers) * math.ceil(max(events, 1) / len(cluster.workers) / _BLOCK_EVENTS)
    shape, hands = (
        (len(users), len(items)),
        [cluster.submit(partial(_deal_events, count, known is not None), piece, *ids) for piece in pieces],
    )
    rows = Spread(
        cluster, shuffled(cluster, hands, count, partial(_join_events, shape, count, meaning.aggregate)), shape
    )
    has_more = known is None and (tally.low or (meaning.aggregate == "last" and meaning.time is not None))
    beside = [cluster.submit(partial(_beside_rows, meaning.aggregate), piece, *ids) for piece in pieces if has_more]
    del pieces, hands  # Lets the workers drop each as soon as it has been used.
    pairs = int(rows.lengths().sum())
    if known is None:
        _assembly.report_merging(events, pairs, meaning, first.source)
    elif not pairs:
        raise InputError(f"{first.source} has none of the model's pairs of IDs. Check its columns.")
    sizes = ", ".join(map(counted, (*shape, pairs), ("user", "item", "pair")))
    note(f"{counted(len(cluster.workers), 'worker')} read {sizes}.")
    return Dataset(
        rows, users, items, meaning.for_later_events(first.layout, dialect, next(iter(orders), None)), beside
    )
