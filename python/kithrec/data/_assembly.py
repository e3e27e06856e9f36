"""From tables of events and links to the parts of an Interactions."""

from collections.abc import Mapping
from itertools import islice
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from .._arrays import Array, Positions
from .._errors import InputError
from .._messages import counted, listed, note, option, quoted, warn
from ._dialect import Dialect
from ._events import Events
from ._friends import Friends, link_ends, with_rows
from ._graph import Graph, check_match
from ._ids import Ids, as_integers_if_whole, as_whole_number, merge
from ._kept_rows import Tally, kept_rows
from ._meaning import Meaning, wants_text
from ._parsing import parse_times
from ._sparse import SparseRows
from ._table import Labels, Table

_MOST_STRAYS = 10


class Parts(NamedTuple):
    rows: SparseRows
    users: Ids
    items: Ids
    graph: Graph | None = None
    log: Events | None = None  # Kept only where there are times, or events that cancel earlier ones.
    reading: Mapping[str, Any] = MappingProxyType({})  # The options by which more events would be read alike.
    low: Events | None = None  # The events below min_value. They count as seen, and as nothing else.


def _joined(parts: list[Array]) -> Array:
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def _recoded(columns: list[Labels], positions: list[Positions]) -> list[Positions]:
    return [position[column.codes] for column, position in zip(columns, positions, strict=True)]


def merged_ids(
    groups: list[Array], noun: str, as_text: bool, keep_spelling: bool = False
) -> tuple[Ids, list[Positions]]:
    """As `merge`, for the IDs of a table, where 17850.0 is how a column of integers with gaps gets written."""
    if as_text or keep_spelling:
        return merge(groups, noun, as_text)
    ids, positions = merge(as_integers_if_whole(groups), noun)
    if (twins := ids.two_spellings()) is not None:
        warn(
            f"{quoted(twins[0])} and {quoted(twins[1])} were taken as two {noun}s, since other {noun} IDs are text. "
            f"Write each ID one way; {option('ids', 'text')} confirms that they differ."
        )
    if ids.are_text:
        _note_strays(ids, noun)
    return ids, positions


def _note_strays(ids: Ids, noun: str) -> None:
    """A few texts among integers may be a row of totals or units, or a spreadsheet's error, and not IDs."""
    strays = list(islice((text for text in ids.values if as_whole_number(text) is None), _MOST_STRAYS + 1))
    if len(strays) <= min(_MOST_STRAYS, len(ids) // 2):
        note(
            f"The {noun} IDs are all taken as text, because of {listed(list(map(quoted, strays)), 3)} among integers. "
            f"If that is no {noun}, remove its rows."
        )


def assemble(
    tables: list[Table], meaning: Meaning, dialect: Dialect, friends: Friends, known: tuple[Ids, Ids] | None = None
) -> Parts:
    """`known` holds a model's users and items, for events that come after its training. They may then be none."""
    source, layout = (tables[0] if known else with_rows(tables[0])).source, tables[0].layout
    note(tables[0].columns_taken())
    kept = [kept_rows(table, meaning, known) for table in tables]
    tally = Tally.total([own.tally for own in kept])
    if known is None:
        tally.require_some(meaning, source)
    tally.report(meaning, source)
    kept = [own for own in kept if own.table.n_rows] or kept[:1]
    tables, link_tables, as_text = [own.table for own in kept], friends.tables(), wants_text(meaning.ids)

    people = [table.labels["user"] for table in tables] + link_ends(link_tables)
    things = [table.labels["item"] for table in tables]
    are_text = [False, False] if known is None else [ids.are_text for ids in known]
    users, user_positions = merged_ids([column.distinct for column in people], "user", as_text, are_text[0])
    items, item_positions = merged_ids([column.distinct for column in things], "item", as_text, are_text[1])
    split = len(tables)
    if link_tables:
        check_match(link_tables[0].source, users, _joined(user_positions[:split]), _joined(user_positions[split:]))
    people_rows = _recoded(people, user_positions)

    times, day_first = None, meaning.day_first
    if meaning.time is not None and tally.kept:
        times, day_first = parse_times(tables, "time", meaning.date_format, day_first)
    owners, used = _joined(people_rows[:split]), _joined(_recoded(things, item_positions))
    as_read = Events(owners, used, _joined([own.values for own in kept]), times, meaning.aggregate)
    is_low = [np.zeros(own.table.n_rows, bool) if own.low is None else own.low for own in kept] if tally.low else []
    low = as_read.select(_joined(is_low)) if tally.low else None
    events = as_read.in_order()
    rows = events.merged((len(users), len(items)))
    if known is None or rows.nnz:
        report_merging(len(events), rows.nnz, meaning, source)
    log = None if events.times is None and events.values.all() else events
    graph = friends.graph(users, people_rows[split:])
    return Parts(rows, users, items, graph, log, meaning.for_later_events(layout, dialect, day_first), low)


def report_merging(events: int, pairs: int, meaning: Meaning, source: str) -> None:
    if not pairs:
        cause = "come to zero" if meaning.min_value is None else f"are below {option('min_value', meaning.min_value)}"
        raise InputError(f"No interaction is left of {source}: all its values {cause}. Check the value column.")
    if events > pairs:
        note(f"Merged {counted(events - pairs, 'repeated row')} by {option('aggregate', meaning.aggregate)}.")


def with_friends(rows: SparseRows, users: Ids, items: Ids, friends: Friends) -> Parts:
    """Adds a graph to a matrix whose rows keep their order. Users found only in the graph come after them."""
    tables = friends.tables()
    if not tables:
        return Parts(rows, users, items, friends.graph(users, []))
    ends = link_ends(tables)
    groups = [users.values] + [end.distinct for end in ends]
    everyone, (own, *linked) = merged_ids(groups, "user", False, users.are_text)
    check_match(tables[0].source, everyone, own, _joined(linked))
    order = np.concatenate([own, np.setdiff1d(np.arange(len(everyone)), own)])
    row_of = np.argsort(order).astype(np.int32)
    users = Ids(everyone.values[order])
    rows = rows._replace(indptr=np.pad(rows.indptr, (0, len(users) - rows.n_rows), mode="edge"))
    return Parts(rows, users, items, friends.graph(users, _recoded(ends, [row_of[group] for group in linked])))
