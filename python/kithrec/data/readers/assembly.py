"""Building a Dataset from tables of events and links."""

import hashlib
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from itertools import islice

import numpy as np
import pandas as pd

from kithrec._util.arrays import Array, Positions
from kithrec._util.messages import counted, listed, mid_sentence, note, option, quoted, warn
from kithrec._util.threads import taken
from kithrec.data.catalog.id_column import joined_items
from kithrec.data.dataset import Dataset
from kithrec.data.events import Events
from kithrec.data.graph import check_match
from kithrec.data.ids import Ids, as_integers_if_whole, as_whole_number, merge
from kithrec.data.kind_values import conversion_counts, valued, with_suggested_values
from kithrec.data.readers.columns import about
from kithrec.data.readers.dialect import Dialect
from kithrec.data.readers.feature_tables import FeatureSource
from kithrec.data.readers.friends import FriendsSource, link_ends, require_rows
from kithrec.data.readers.parsing import parse_times
from kithrec.data.readers.row_filter import RowCounts, filter_rows
from kithrec.data.readers.schema import EventSchema, wants_text
from kithrec.data.readers.table import Categorical, Table
from kithrec.data.repeats import report_matched, without_overlaps
from kithrec.data.sparse import SparseRows
from kithrec.errors import InputError

_MOST_STRAYS = 10


def _concatenated(parts: list[Array]) -> Array:
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def _recoded(columns: list[Categorical], positions: list[Positions]) -> list[Positions]:
    return [taken(position, column.codes) for column, position in zip(columns, positions, strict=True)]


def merged_ids(
    groups: list[Array], noun: str, as_text: bool, keep_spelling: bool = False
) -> tuple[Ids, list[Positions]]:
    """Merge the IDs of tables, taking 17850.0 for 17850, as a column of integers with gaps gets written."""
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
    """Note a few texts among integers, which may be a row of totals or units, or a spreadsheet's error."""
    strays = list(islice((text for text in ids.values if as_whole_number(text) is None), _MOST_STRAYS + 1))
    if len(strays) <= min(_MOST_STRAYS, (len(ids) - len(ids.guests)) // 2):
        note(
            f"The {noun} IDs are all taken as text, because of {listed(list(map(quoted, strays)), 3)} among integers. "
            f"If that is no {noun}, remove its rows."
        )


def new_files(tables: list[Table], schema: EventSchema, given_before: Collection[str] = ()) -> dict[str, Table]:
    """Return the tables by their digests, less the files that were given before or repeat another. A frame has ""."""
    found: dict[str, Table] = {}
    for table in tables:
        # Under other conditions, a file gives other events.
        digest = table.digest and hashlib.sha256(f"{table.digest}{schema.where}".encode()).hexdigest()[:20]
        if digest and (digest in found or digest in given_before):
            same = f"is a copy of {found[digest].source}" if digest in found else "was given before"
            note(f"{table.source} {same}. Matched its {counted(table.n_rows, 'row')}, so that each counts once.")
        else:
            found[digest or ""] = table
    return found


def assemble(
    tables: list[Table],
    schema: EventSchema,
    dialect: Dialect,
    friends: FriendsSource,
    known: tuple[Ids, Ids] | None = None,
    accounts: Mapping[str, str] | None = None,
) -> Dataset:
    """Build a Dataset. For later events, `known` holds a model's users and items, and no row need be left.

    `accounts`, by guest, serve only to match the rows of two tables. Each row keeps its user.
    """
    source = (tables[0] if known else require_rows(tables[0])).source
    layout = tables[0].layout
    note(tables[0].columns_taken())
    files = new_files(tables, schema)
    kept = [filter_rows(table, schema, known) for table in files.values()]
    row_counts = RowCounts.total([part.row_counts for part in kept])
    if known is None:
        row_counts.require_some(schema, source, layout.names)
    row_counts.report(schema, source)
    is_first_of_kinds = schema.kind is not None and schema.kinds is None
    schema = with_found_kinds(schema, (part.kind_counts(schema) for part in kept), source)
    kept = [part for part in kept if part.table.n_rows] or kept[:1]
    tables = [part.table for part in kept]
    link_tables = friends.tables()
    as_text = wants_text(schema.ids)

    user_columns = [table.labels["user"] for table in tables] + link_ends(link_tables)
    item_columns = [table.labels["item"] for table in tables]
    are_text = [False, False] if known is None else [ids.are_text for ids in known]
    users, user_positions = merged_ids([column.distinct for column in user_columns], "user", as_text, are_text[0])
    items, item_positions = merged_ids([column.distinct for column in item_columns], "item", as_text, are_text[1])
    split = len(tables)
    if link_tables:
        check_match(
            link_tables[0].source, users, _concatenated(user_positions[:split]), _concatenated(user_positions[split:])
        )
    user_rows = _recoded(user_columns, user_positions)

    times = None
    day_first = schema.day_first
    if schema.time is not None and row_counts.kept:
        with about("time"):
            times, day_first = parse_times(tables, "time", schema.date_format, day_first)
    numbered = zip(kept, user_rows[:split], _recoded(item_columns, item_positions), strict=True)
    as_read = Events.stacked([part.events(schema, owners, used) for part, owners, used in numbered])
    lengths = [table.n_rows for table in tables]
    people = _people(users, accounts) if accounts else None
    events = without_overlaps(replace(as_read, times=times), lengths, schema.aggregate, people)
    report_matched(len(as_read) - len(events))
    events = Events.merge([events], schema.aggregate)
    if is_first_of_kinds and schema.kinds is not None:
        kinds = with_suggested_values(schema.kinds, conversion_counts(events, (len(users), len(items)), schema.kinds))
        schema = replace(schema, kinds=kinds)
        events = valued(events, kinds)
    graph = friends.graph(users, user_rows[split:])
    reading = schema.saved_options(layout, dialect, day_first)
    nothing = SparseRows.empty(0, 0)
    data = Dataset(nothing, users, items, graph, None, reading, time_reading=schema.saved_time_options(day_first))
    data = replace(data.with_events(events), files=tuple(filter(None, files)))
    if known is not None:  # Even without times, their order and their repeats go into the model's log.
        data = replace(data, events=events)
    if known is None or data.rows.nnz:
        report_merging(len(events) - row_counts.low * (schema.aggregate != "last"), data.rows.nnz, schema, source)
    return data


def _people(users: Ids, accounts: Mapping[str, str]) -> Positions:
    """Return a number for each user, which an account shares with its guests."""
    people = np.arange(len(users), dtype=np.int32)
    firsts: dict[str, int] = {}
    for user, account in (*accounts.items(), *((account, account) for account in accounts.values())):
        if (row := users.find_one(user)) >= 0:
            people[row] = firsts.setdefault(account, row)
    return people


def with_found_kinds(schema: EventSchema, counts_of_parts: Iterable[Counter[str]], source: str) -> EventSchema:
    """Return the schema with the kinds of the log whose parts have these counts, unless it has a model's."""
    if schema.kind is None or schema.kinds is not None:
        return schema
    counts: Counter[str] = Counter()
    for part in counts_of_parts:
        counts.update(part)
    with about("kind"):
        kinds = schema.roles.kinds(counts, source)
    note(f"The kinds of event are {kinds.describe()}.")
    return replace(schema, kinds=kinds)


def report_merging(events: int, pairs: int, schema: EventSchema, source: str) -> None:
    if not pairs:
        cause = "come to zero" if schema.min_value is None else f"are below {option('min_value', schema.min_value)}"
        raise InputError(
            f"No interaction is left of {mid_sentence(source)}: all its values {cause}. Check the value column."
        )
    if events > pairs and schema.kinds is None:
        note(f"Merged {counted(events - pairs, 'repeated row')} by {option('aggregate', schema.aggregate)}.")


def with_friends(rows: SparseRows, users: Ids, items: Ids, friends: FriendsSource) -> Dataset:
    """Adds a graph to a matrix whose rows keep their order. Users found only in the graph come after them."""
    tables = friends.tables()
    if not tables:
        return Dataset(rows, users, items, friends.graph(users, []))
    ends = link_ends(tables)
    groups = [users.values] + [end.distinct for end in ends]
    everyone, (of_matrix, *linked) = merged_ids(groups, "user", False, users.are_text)
    check_match(tables[0].source, everyone, of_matrix, _concatenated(linked))
    order = np.concatenate([of_matrix, np.setdiff1d(np.arange(len(everyone)), of_matrix)])
    row_of = np.argsort(order).astype(np.int32)
    users = Ids(everyone.values[order])
    rows = rows._replace(indptr=np.pad(rows.indptr, (0, len(users) - rows.n_rows), mode="edge"))
    return Dataset(rows, users, items, friends.graph(users, _recoded(ends, [row_of[group] for group in linked])))


def with_features(data: Dataset, sources: Iterable[FeatureSource]) -> Dataset:
    """Add tables of features. An ID found only there gets an empty row or column, in the order of the IDs."""
    for source in sources:
        noun = source.noun
        known = data.users if noun == "user" else data.items
        if (table := source.read(known, event_column=data.reading["layout"]["names"][noun])) is None:
            continue
        listed_ids = table.ids.distinct
        if known.are_text:  # 17850.0 finds 17850.
            listed_ids = known.respelled(listed_ids)
        used = known.values
        if noun == "item":
            used = joined_items(known.values, Ids(pd.unique(listed_ids)).lenient())
        ids, (old, positions) = merged_ids([used, listed_ids], noun, False, known.are_text)
        features, is_listed = table.laid_over(None, ids, positions)
        is_known = np.zeros(len(ids), bool)
        is_known[old] = True
        table.check_match(ids, is_listed, is_known, "the events have")
        texts = ids.values[~is_known] if ids.are_text and not known.are_text else ()
        if strays := [text for text in texts if as_whole_number(text) is None and not text.isdecimal()]:
            warn(
                f"The events' {noun} IDs are integers, and are now taken as text, since {mid_sentence(table.source)} "
                f"has {listed(list(map(quoted, strays)), 3)}. If that is no {noun}, remove its row; "
                f"{option('ids', 'text')} confirms it."
            )
        data = data.with_users(ids, old, features) if noun == "user" else data.with_items(ids, old, features)
    return data
