"""From files or a Dask DataFrame to blocks of users' rows, by the rules of Interactions.read, on the workers."""

import math
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby, pairwise
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from kithrec._util.arrays import Array
from kithrec._util.messages import collected_warnings, counted, listed, note, option, quoted, warn
from kithrec.data.dataset import Dataset
from kithrec.data.events import Events
from kithrec.data.histories import Histories
from kithrec.data.ids import Ids
from kithrec.data.readers import assembly
from kithrec.data.readers.columns import Layout, about, choose
from kithrec.data.readers.dialect import Dialect
from kithrec.data.readers.event_tables import better_columns
from kithrec.data.readers.feature_tables import FeatureSource
from kithrec.data.readers.fields import Fields
from kithrec.data.readers.files import empty_input_error, read_tables
from kithrec.data.readers.frames import read_frame
from kithrec.data.readers.guests import Census, with_found_guests
from kithrec.data.readers.listing import DataFile, expanded
from kithrec.data.readers.options import ColumnOptions, FileOptions, ReadingOptions, names_of
from kithrec.data.readers.orders import Reader, edge_orders, require_key, with_whole_lines
from kithrec.data.readers.parsing import parse_times
from kithrec.data.readers.row_filter import FilteredRows, RowCounts, filter_rows
from kithrec.data.readers.schema import EventSchema, options_for_update, wants_text
from kithrec.data.readers.table import Table, report_itemless
from kithrec.data.repeats import without_overlaps
from kithrec.data.sparse import SparseRows
from kithrec.data.time_units import in_unit, unix_unit
from kithrec.distributed.cluster import Cluster, Future
from kithrec.distributed.dataset import ClusterDataset
from kithrec.distributed.matrix import balanced_bounds
from kithrec.distributed.parts import Part, parts_of
from kithrec.errors import InputError, InputTypeError

_BLOCK_EVENTS = 25_000_000  # Fewer blocks mean less to send.
_PART_ROWS = 5_000_000
_MEMORY_PER_EVENT = 500  # Building a block takes about 60 bytes an event, and a worker holds other things meanwhile.
_MERGED_AT_ONCE = 8
_SAMPLED_EVENTS = 50_000


class _Summary(NamedTuple):
    outline: Table  # With no rows.
    day_first: bool | None
    time_unit: int | None
    row_counts: RowCounts
    events: int
    kind_counts: Counter[str]
    warnings: list[str]
    file: str  # Shared by the pieces of one file, and by the partitions of a frame.
    census: Census
    edge_orders: Sequence[object]


class _FileEvents(NamedTuple):
    """The events of one file or partition."""

    summary: _Summary
    rows: FilteredRows  # Its table has only the columns of IDs, kinds and baskets.
    times: Array | None


def _file_events(read: Reader, schema: EventSchema, is_first: bool, file: str = "") -> _FileEvents | None:
    with collected_warnings() as warnings:
        if not (tables := read(schema.wanted())) or not tables[0].n_rows:
            return None
        for role, name in better_columns(tables, schema, read).items() if is_first else ():
            empty = f"{tables[0].source} has no ID in column {quoted(tables[0].names[role])}"
            raise InputError(f"{empty}. Name the {role}'s column, as in {option(role, name)}.")
        census = Census.of(tables[0].labels["user"])
        (whole,) = with_whole_lines(tables, schema, read)
        require_key(whole, schema)
        rows = filter_rows(whole, schema)
    table, values, _, row_counts = rows
    times = None
    day_first = schema.day_first
    if schema.time is not None and table.n_rows:
        with about("time"):
            times, day_first = parse_times([table], "time", schema.date_format, day_first)
    events = len(values) if schema.aggregate == "last" else row_counts.kept - row_counts.low - row_counts.zeros
    summary = _Summary(
        Table(table.source, table.layout, {}, {}, table.unused, itemless=whole.itemless, spread=table.spread),
        day_first,
        unix_unit(times),
        row_counts,
        events,
        rows.kind_counts(schema),
        warnings,
        file,
        census,
        edge_orders(whole),
    )
    labels = {
        role: column
        for role, column in table.labels.items()
        if role not in ("value", "order") and "condition" not in role
    }
    return _FileEvents(summary, rows._replace(table=replace(table, labels=labels, plain={}, row_numbers=None)), times)


def _read_file(
    part: Part, whole: DataFile, schema: EventSchema, dialect: Dialect, first: tuple[str, Layout] | None
) -> _FileEvents | None:
    with part.as_file() as file:
        read = partial(read_tables, [whole._replace(place=file, source=part.source)], dialect=dialect, first=first)
        return _file_events(read, schema, first is None, str(part.file))


def _read_partition(number: int, schema: EventSchema, frame: Any) -> _FileEvents | None:
    return _file_events(lambda wanted: [read_frame(frame, wanted, f"Partition {number:,}")], schema, number == 0)


def _summary(part: _FileEvents | None) -> _Summary | None:
    return None if part is None else part.summary


def _read_parts(
    cluster: Cluster, data: Any, schema: EventSchema, dialect: Dialect, may_split: bool
) -> tuple[list[tuple[Future, _Summary]], list[Part]]:
    """Return the future and the summary of each part that has rows, and all the files' parts."""
    inputs: list[Part] = []
    if hasattr(data, "to_delayed") and hasattr(data, "columns"):
        if stated := dialect.stated():
            raise InputError(f"The options {listed(stated)} describe files. Leave them out.")
        if not any(map(Fields(data.columns, schema.wanted()).is_reached, data.columns)):  # Only rows show fields.
            choose("The table", list(data.columns), schema.wanted())
        numbered = enumerate(cluster.partitions(data))
        parts = [cluster.submit(partial(_read_partition, number, schema), part) for number, part in numbered]
        empty = InputError("The table is empty. It needs a row for each pair.")
    elif isinstance(data, str | os.PathLike | list | tuple):
        files = expanded(data)
        parts = []
        first = None
        places = [file.place.absolute() if isinstance(file.place, Path) else file.place for file in files]
        by_place = dict(zip(places, files, strict=True))
        inputs = parts_of(places, dialect, len(cluster.workers), min(_PART_ROWS, _most_events(cluster)))
        inputs = inputs if may_split else list(dict.fromkeys(Part(part.file, part.version) for part in inputs))
        for part in inputs:
            whole = by_place[part.file]._replace(siblings=() if first else places)
            parts.append(cluster.submit(partial(_read_file, part, whole, schema, dialect, first)))
            if first is None and (summary := cluster.result(cluster.submit(_summary, parts[-1]))) is not None:
                first = summary.outline.source, summary.outline.layout
        empty = empty_input_error(files)
    else:
        raise InputTypeError(f"A cluster reads files or a Dask DataFrame, not a {type(data).__name__}.")
    summaries = cluster.results([cluster.submit(_summary, part) for part in parts])
    if not (filled := [pair for pair in zip(parts, summaries, strict=True) if pair[1] is not None]):
        raise empty
    return filled, inputs


def _read_whole_orders(
    cluster: Cluster, data: Any, schema: EventSchema, dialect: Dialect, users: Ids | None
) -> tuple[EventSchema, list[tuple[Future, _Summary]], list[Part]]:
    """Read the parts, and again if only all of them together show guests, or orders that were cut from their fields."""
    filled, inputs = _read_parts(cluster, data, schema, dialect, True)
    summaries = [summary for _, summary in filled]
    found = with_found_guests(schema, (summary.census for summary in summaries), summaries[0].outline, users)
    spread = [name for summary in summaries for name in summary.outline.spread]
    cuts = (
        one.edge_orders[1] is not None and (one.file, one.edge_orders[1]) == (other.file, other.edge_orders[0])
        for one, other in pairwise(summaries)
    )
    if (is_cut := bool(spread) and any(cuts)) and not inputs:
        raise InputError(
            f"Column {quoted(spread[0])} is given once for each order, and an order lies in two partitions. "
            "Keep each order in one partition, fill the column in, or pass the files."
        )
    if is_cut or found is not schema:
        del filled
        filled, inputs = _read_parts(cluster, data, found, dialect, not is_cut)
    return found, filled, inputs


def _most_events(cluster: Cluster) -> int:
    """Return the most events that one block may hold."""
    return int(min(_BLOCK_EVENTS, cluster.least_memory / _MEMORY_PER_EVENT))


def _distinct(noun: str, part: _FileEvents) -> Ids:
    return Ids(part.rows.table.labels[noun].distinct)


def _union(noun: str, as_text: bool, is_last: bool, groups: list[Ids]) -> tuple[Ids, list[str]] | Ids:
    """Merge groups of IDs. Only the last merge has every ID, and so knows whether 17850.0 is an integer."""
    with collected_warnings() as warnings:
        ids = assembly.merged_ids([group.values for group in groups], noun, as_text, not is_last)[0]
    return (ids, warnings) if is_last else ids


def _without_warnings(pair: tuple[Ids, list[str]]) -> Ids:
    return pair[0]


def _all_ids(cluster: Cluster, parts: list[Future], noun: str, as_text: bool) -> Future:
    level = [cluster.submit(partial(_distinct, noun), part) for part in parts]
    while True:
        groups = [level[start : start + _MERGED_AT_ONCE] for start in range(0, len(level), _MERGED_AT_ONCE)]
        level = [cluster.submit(partial(_union, noun, as_text, len(groups) == 1), group) for group in groups]
        if len(level) == 1:
            return level[0]


def _numbered_events(
    schema: EventSchema, keeps_events: bool, time_unit: int | None, part: _FileEvents, users: Ids, items: Ids
) -> Events:
    """Return a part's events by user, less those whose IDs are not among the given.

    Repeats merge now where they can, so that a few users with most of the events do not swamp their block.
    """
    aggregate = schema.aggregate
    labels = part.rows.table.labels
    rows, columns = (
        ids.find(labels[noun].distinct)[labels[noun].codes] for noun, ids in (("user", users), ("item", items))
    )
    times = None if part.times is None else in_unit(part.times, time_unit)
    events = replace(part.rows.events(schema, rows, columns), times=times)
    known = (rows >= 0) & (columns >= 0)
    events = events if known.all() else events.select(known)
    if not keeps_events:
        pairs, _, seen, _ = Histories.of_events(Events.merge([events], aggregate), (len(users), len(items)), aggregate)
        events = Events.of_pairs(pairs, seen)
    return events.compacted().select(np.argsort(events.users, kind="stable"))


def _sample_users(step: int, events: Events) -> tuple[Array, int]:
    """Return the users of every `step`-th event, and the count of all."""
    return events.users[step // 2 :: step].copy(), len(events)


def _events_of_users(start: int, stop: int, events: Events) -> Events:
    chosen = events.select(np.arange(*np.searchsorted(events.users, np.array([start, stop], np.int32))))
    return replace(chosen, users=chosen.users - np.int32(start))


def _build_block(shape: tuple[int, int], reading: Mapping[str, Any], files: list[str], parts: list[Events]) -> Dataset:
    users, items = (Ids(np.arange(count)) for count in shape)
    nothing = Dataset(SparseRows.empty(0, 0), users, items, reading=reading)
    by_file = groupby(zip(files, map(len, parts), strict=True), itemgetter(0))
    lengths = [sum(length for _, length in pieces) for _, pieces in by_file]
    events = without_overlaps(Events.stacked(parts), lengths, nothing.aggregate)
    return nothing.with_events(Events.merge([events], nothing.aggregate))


def cluster_options(
    options: Mapping[str, Any], reading: Mapping[str, Any] | None = None
) -> tuple[EventSchema, Dialect]:
    """Return the schema and dialect for the options of Interactions.read, laid over a model's `reading`."""
    names = names_of(ColumnOptions) + names_of(FileOptions)
    for name in options.keys() - set(names):
        raise InputError(f"A cluster does not take {option(name)}. Its options are {listed(names, 20)}.")
    return options_for_update(reading or {}, options)


def read(
    cluster: Cluster,
    data: Any,
    schema: EventSchema,
    dialect: Dialect,
    *,
    catalogue: FeatureSource | None = None,
    known: tuple[Ids, Ids] | None = None,
) -> ClusterDataset:
    """Read `data` into blocks on the workers. With `known` users and items, the rows and columns are those."""
    schema, filled, inputs = _read_whole_orders(cluster, data, schema, dialect, known[0] if known else None)
    summaries = [summary for _, summary in filled]
    parts = [part for part, summary in filled if summary.row_counts.kept]
    files = [summary.file for summary in summaries if summary.row_counts.kept]
    del filled
    first = summaries[0].outline
    events = sum(summary.events for summary in summaries)
    note(first.columns_taken())
    report_itemless(sum(summary.outline.itemless for summary in summaries), first.names["item"])
    row_counts = RowCounts.total([summary.row_counts for summary in summaries])
    row_counts.require_some(schema, first.source, first.names)
    row_counts.report(schema, first.source)
    is_first_of_kinds = schema.kinds is None
    schema = assembly.with_found_kinds(schema, (summary.kind_counts for summary in summaries), first.source)
    if len(orders := {summary.day_first for summary in summaries} - {None}) > 1:
        with about("time"):
            raise InputError(
                f"Some of the dates begin with the day, and some with the month. Pass {option('date_format')}."
            )
    day_first = next(iter(orders), None)
    for message in dict.fromkeys(message for summary in summaries for message in summary.warnings):
        warn(message)

    if known is None:
        found = [_all_ids(cluster, parts, noun, wants_text(schema.ids)) for noun in ("user", "item")]
        (users, of_users), (items, of_items) = cluster.results(found)
        ids = [cluster.submit(_without_warnings, side) for side in found]
        for message in of_users + of_items:
            warn(message)
    else:
        users, items = known
        ids = [cluster.constant(side) for side in known]
    reading = schema.saved_options(first.layout, dialect, day_first)
    outline = Dataset(
        SparseRows.empty(0, len(items)),
        users,
        items,
        reading=reading,
        time_reading=schema.saved_time_options(day_first),
    )
    if catalogue is not None and catalogue.given is not None:
        outline = replace(
            assembly.with_features(replace(outline, users=Ids(users.values[:0])), [catalogue]), users=users
        )
        ids[1] = cluster.constant(outline.items.lenient())

    keeps_events = schema.time is not None or schema.aggregate == "last" or outline.has_labelled_events
    time_unit = min((summary.time_unit for summary in summaries if summary.time_unit is not None), default=None)
    parts = [cluster.submit(partial(_numbered_events, schema, keeps_events, time_unit), part, *ids) for part in parts]
    bounds = _user_bounds(cluster, parts, events, len(users))
    blocks = [
        cluster.submit(
            partial(_build_block, (stop - start, len(outline.items)), {**reading, **outline.time_reading}, files),
            [cluster.submit(partial(_events_of_users, start, stop), part) for part in parts],
            home=b,
        )
        for b, (start, stop) in enumerate(pairwise(bounds.tolist()))
    ]
    del parts  # Lets the workers drop each as soon as it has been used.
    dataset = ClusterDataset(outline, cluster, blocks, bounds, schema.time is not None, inputs)
    dataset = dataset.revalued() if is_first_of_kinds else dataset
    pairs = int(dataset.matrix.length_sums()[1])
    if known is None:
        assembly.report_merging(events, pairs, schema, first.source)
    elif not pairs:
        raise InputError(f"{first.source} has none of the model's pairs of IDs. Check its columns.")
    sizes = ", ".join(map(counted, (*dataset.matrix.shape, pairs), ("user", "item", "pair")))
    note(f"{counted(len(cluster.workers), 'worker')} read {sizes}.")
    return dataset


def _user_bounds(cluster: Cluster, parts: list[Future], events: int, n_users: int) -> Array:
    step = events // _SAMPLED_EVENTS + 1
    samples, counts = zip(
        *cluster.results(cluster.submit(partial(_sample_users, step), part) for part in parts), strict=True
    )
    rows, weights = np.unique(np.concatenate(samples), return_counts=True)
    workers = len(cluster.workers)
    return balanced_bounds(
        rows, weights * step, n_users, workers * math.ceil(max(sum(counts), 1) / workers / _most_events(cluster))
    )


def catalogue_among(options: Mapping[str, Any]) -> tuple[FeatureSource, dict[str, Any]]:
    """Split `options` into the source of the items' features, which this machine reads, and the rest."""
    own = {name: value for name, value in options.items() if name.startswith(("item_feature", "feature_"))}
    source = FeatureSource.of("item", ReadingOptions(**own), options.get("decimal", "."))
    return source, {name: value for name, value in options.items() if name not in own}
