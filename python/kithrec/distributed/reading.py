"""From files or a Dask DataFrame to blocks of users' rows, by the rules of Interactions.read, on the workers."""

import math
import os
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from kithrec._util.arrays import Array, Floats, Mask
from kithrec._util.messages import collected_warnings, counted, listed, note, option, warn
from kithrec._util.paths import readable, shown
from kithrec.data.events import Events
from kithrec.data.ids import Ids
from kithrec.data.latest_times import LatestTimes
from kithrec.data.readers import assembly
from kithrec.data.readers.columns import Layout, choose
from kithrec.data.readers.dialect import Dialect
from kithrec.data.readers.files import empty_input_error, read_tables
from kithrec.data.readers.frames import read_frame
from kithrec.data.readers.listing import expanded
from kithrec.data.readers.options import ColumnOptions, FileOptions, names_of
from kithrec.data.readers.parsing import parse_times
from kithrec.data.readers.row_filter import RowCounts, filter_rows
from kithrec.data.readers.schema import Schema, options_for_update, wants_text
from kithrec.data.readers.table import Categorical, Table
from kithrec.data.readers.times import joined_times
from kithrec.data.sparse import SparseRows
from kithrec.distributed.cluster import Cluster, Future
from kithrec.distributed.matrix import DistributedMatrix, partition_rows, shuffle_to_blocks
from kithrec.errors import InputError, InputTypeError
from kithrec.training.data import Histories

_BLOCK_EVENTS = 25_000_000  # Building a block takes about 50 bytes an event. Fewer blocks mean less to send.
_MERGED_AT_ONCE = 8
_SMALLEST_VALUE = np.finfo(np.float32).smallest_normal


class DistributedDataset(NamedTuple):
    matrix: DistributedMatrix
    users: Ids
    items: Ids
    reading: dict[str, Any]
    low_and_latest_parts: list[
        Future
    ]  # For each part, its pairs below min_value and its latest times, where it has any.

    def gather_histories(self, cluster: Cluster) -> Histories:
        parts = list(cluster.results(self.low_and_latest_parts))
        lows, latest = ([part[j] for part in parts if part[j] is not None] for j in range(2))
        low = None
        if lows:
            users, items = map(np.concatenate, zip(*lows, strict=True))
            low = SparseRows.from_triplets(users, items, None, self.matrix.shape, "max")
        times = None
        if latest:
            pairs = np.concatenate([part.pairs for part in latest])
            times = LatestTimes.reduced(pairs, joined_times([part.times for part in latest]))
        return Histories(self.matrix.gathered(), None, low, times)


class _Summary(NamedTuple):
    source: str
    columns: str
    layout: Layout
    day_first: bool | None
    row_counts: RowCounts
    events: int
    warnings: list[str]


class _FileEvents(NamedTuple):
    """The events of one file or partition."""

    summary: _Summary
    users: Categorical
    items: Categorical
    values: Floats
    times: Array | None
    low: Mask | None


def _file_events(whole: Table, schema: Schema, warnings: list[str]) -> _FileEvents:
    with collected_warnings() as more:
        table, values, low, row_counts = filter_rows(whole, schema)
    times = None
    day_first = schema.day_first
    if schema.time is not None and table.n_rows:
        times, day_first = parse_times([table], "time", schema.date_format, day_first)
    events = len(values) if schema.aggregate == "last" else row_counts.kept - row_counts.low - row_counts.zeros
    summary = _Summary(
        table.source, table.columns_taken(), table.layout, day_first, row_counts, events, warnings + more
    )
    return _FileEvents(summary, table.labels["user"], table.labels["item"], values, times, low)


def _read_file(
    file: Path, size: int, schema: Schema, dialect: Dialect, first: tuple[str, Layout] | None
) -> _FileEvents | None:
    if not file.exists():
        raise InputError(f"A worker cannot see {shown(file)}. Put the files where every machine has them, at one path.")
    if readable(file).stat().st_size != size:
        raise InputError(f"{shown(file)} changed, or differs on a worker. Leave the files alone until the job ends.")
    with collected_warnings() as warnings:
        tables = read_tables([file], schema.wanted(), dialect, first)
    return _file_events(tables[0], schema, warnings) if tables else None


def _read_partition(number: int, schema: Schema, frame: Any) -> _FileEvents | None:
    table = read_frame(frame, schema.wanted(), f"Partition {number:,}")
    return _file_events(table, schema, []) if table.n_rows else None


def _summary(part: _FileEvents | None) -> _Summary | None:
    return None if part is None else part.summary


def _read_parts(cluster: Cluster, data: Any, schema: Schema, dialect: Dialect) -> list[tuple[Future, _Summary]]:
    """Those that have rows."""
    if hasattr(data, "to_delayed") and hasattr(data, "columns"):
        if stated := dialect.stated():
            raise InputError(f"The options {listed(stated)} describe files. Leave them out.")
        choose("The table", list(data.columns), schema.wanted())
        numbered = enumerate(cluster.partitions(data))
        parts = [cluster.submit(partial(_read_partition, number, schema), part) for number, part in numbered]
        empty = InputError("The table is empty. It needs a row for each pair.")
    elif isinstance(data, str | os.PathLike | list | tuple):
        files = expanded(data)
        parts = []
        first = None
        for file in files:
            task = partial(_read_file, file.absolute(), file.stat().st_size, schema, dialect, first)
            parts.append(cluster.submit(task))
            if first is None and (summary := cluster.submit(_summary, parts[-1]).result()) is not None:
                first = summary.source, summary.layout
        empty = empty_input_error(files)
    else:
        raise InputTypeError(f"A cluster reads files or a Dask DataFrame, not a {type(data).__name__}.")
    summaries = cluster.results([cluster.submit(_summary, part) for part in parts])
    if not (filled := [pair for pair in zip(parts, summaries, strict=True) if pair[1] is not None]):
        raise empty
    return filled


def _distinct(noun: str, part: _FileEvents) -> Ids:
    return Ids((part.users if noun == "user" else part.items).distinct)


def _union(noun: str, as_text: bool, is_last: bool, groups: list[Ids]) -> tuple[Ids, list[str]] | Ids:
    """Only the last has every ID, and so knows whether 17850.0 is an integer."""
    with collected_warnings() as warnings:
        ids = assembly.merged_ids([group.values for group in groups], noun, as_text, not is_last)[0]
    return (ids, warnings) if is_last else ids


def _first(pair: tuple[Ids, list[str]]) -> Ids:
    return pair[0]


def _all_ids(cluster: Cluster, parts: list[Future], noun: str, as_text: bool) -> Future:
    level = [cluster.submit(partial(_distinct, noun), part) for part in parts]
    while True:
        groups = [level[start : start + _MERGED_AT_ONCE] for start in range(0, len(level), _MERGED_AT_ONCE)]
        level = [cluster.submit(partial(_union, noun, as_text, len(groups) == 1), group) for group in groups]
        if len(level) == 1:
            return level[0]


def _numbered(part: _FileEvents, users: Ids, items: Ids) -> list[Array]:
    return [ids.find(column.distinct)[column.codes] for ids, column in ((users, part.users), (items, part.items))]


def _low_and_latest(
    aggregate: str, part: _FileEvents, users: Ids, items: Ids
) -> tuple[list[Array] | None, LatestTimes | None]:
    rows, columns = _numbered(part, users, items)
    low = None if part.low is None else [rows[part.low], columns[part.low]]
    return low, LatestTimes.of(Events(rows, columns, part.values, part.times, aggregate))


def _partition_events(n_blocks: int, keeps_low: bool, part: _FileEvents, users: Ids, items: Ids) -> list[list[Array]]:
    """Events whose IDs are not among those given are left out. `keeps_low` makes low ones the faintest of likes."""
    values = np.where(part.low, _SMALLEST_VALUE, part.values) if keeps_low and part.low is not None else part.values
    arrays = _numbered(part, users, items) + ([values] if part.times is None else [values, part.times])
    if not (known := (arrays[0] >= 0) & (arrays[1] >= 0)).all():
        arrays = [array[known] for array in arrays]
    return partition_rows(arrays[0], arrays[1:], n_blocks)


def _join_events(
    shape: tuple[int, int], n_blocks: int, aggregate: str, number: int, parts: list[list[Array]]
) -> SparseRows:
    columns = list(zip(*parts, strict=True))
    times = joined_times(list(columns[3])) if len(columns) > 3 else None
    users, items, values = map(np.concatenate, columns[:3])
    events = Events(users, items, values, times if aggregate == "last" else None, aggregate)
    return events.in_order().merged((len(range(number, shape[0], n_blocks)), shape[1]))


def cluster_options(options: Mapping[str, Any], reading: Mapping[str, Any] | None = None) -> tuple[Schema, Dialect]:
    """The options of Interactions.read, over a model's `reading` if there is one."""
    names = names_of(ColumnOptions) + names_of(FileOptions)
    for name in options.keys() - set(names):
        raise InputError(f"A cluster does not take {option(name)}. Its options are {listed(names, 20)}.")
    return options_for_update(reading or {}, options)


def read(
    cluster: Cluster, data: Any, schema: Schema, dialect: Dialect, known: tuple[Ids, Ids] | None
) -> DistributedDataset:
    """With `known` users and items, the rows and columns are those."""
    parts, summaries = map(list, zip(*_read_parts(cluster, data, schema, dialect), strict=True))
    first = summaries[0]
    events = sum(summary.events for summary in summaries)
    note(first.columns)
    row_counts = RowCounts.total([summary.row_counts for summary in summaries])
    row_counts.require_some(schema, first.source)
    row_counts.report(schema, first.source)
    if len(orders := {summary.day_first for summary in summaries} - {None}) > 1:
        raise InputError(
            f"Some of the dates begin with the day, and some with the month. Pass {option('date_format')}."
        )
    warnings = [message for summary in summaries for message in summary.warnings]
    parts = [part for part, summary in zip(parts, summaries, strict=True) if summary.row_counts.kept]

    if known is None:
        found = [_all_ids(cluster, parts, noun, wants_text(schema.ids)) for noun in ("user", "item")]
        (users, of_users), (items, of_items) = cluster.results(found)
        ids = [cluster.submit(_first, side) for side in found]
        warnings = warnings + of_users + of_items
    else:
        (users, items) = known
        ids = [cluster.constant(side) for side in known]
    for message in warnings:
        warn(message)
    count = len(cluster.workers) * math.ceil(max(events, 1) / len(cluster.workers) / _BLOCK_EVENTS)
    shape = (len(users), len(items))
    partitions = [cluster.submit(partial(_partition_events, count, known is not None), part, *ids) for part in parts]
    rows = DistributedMatrix(
        cluster,
        shuffle_to_blocks(cluster, partitions, count, partial(_join_events, shape, count, schema.aggregate)),
        shape,
    )
    has_more = known is None and (row_counts.low or (schema.aggregate == "last" and schema.time is not None))
    beside = [cluster.submit(partial(_low_and_latest, schema.aggregate), part, *ids) for part in parts if has_more]
    del parts, partitions  # Lets the workers drop each as soon as it has been used.
    pairs = int(rows.lengths().sum())
    if known is None:
        assembly.report_merging(events, pairs, schema, first.source)
    elif not pairs:
        raise InputError(f"{first.source} has none of the model's pairs of IDs. Check its columns.")
    sizes = ", ".join(map(counted, (*shape, pairs), ("user", "item", "pair")))
    note(f"{counted(len(cluster.workers), 'worker')} read {sizes}.")
    return DistributedDataset(
        rows, users, items, schema.saved_options(first.layout, dialect, next(iter(orders), None)), beside
    )
