"""Users who were erased and guests who were merged into accounts, and what follows for rows that still name them."""

import hashlib
import math
from collections.abc import Mapping
from dataclasses import replace
from types import MappingProxyType
from typing import NamedTuple, TypeAlias

import numpy as np

from kithrec._util.arrays import Array, Mask
from kithrec._util.messages import counted, note
from kithrec.data.dataset import Dataset
from kithrec.data.event_log import EventLog
from kithrec.data.events import NOT_EXPORTED, Events
from kithrec.data.histories import Histories
from kithrec.data.ids import Ids, as_text, as_whole_number
from kithrec.data.joining import with_more_users
from kithrec.data.packed_texts import as_utf8
from kithrec.data.repeats import without_overlaps
from kithrec.data.time_units import as_dates, in_seconds, unix_unit

Erasures: TypeAlias = Mapping[str, float]  # By the digest of a user's ID: when they were last erased, in Unix seconds.


def digest_of(user: object) -> str:
    """Return what is remembered of an erased ID. It is stored, so it must never change. 7 and "7.0" have the same."""
    text = as_text(user)
    spelling = text if (number := as_whole_number(text)) is None else str(number)
    return hashlib.blake2b(as_utf8(spelling), digest_size=8, person=b"kithrec erasure").hexdigest()


def united(*records: Erasures) -> dict[str, float]:
    """Return all the erasures, with each user's latest."""
    return dict(sorted(pair for record in records for pair in record.items()))


def missing_from(known: Erasures, erasures: Erasures) -> dict[str, float]:
    """Return those `erasures` that `known` lacks, or has with an earlier moment."""
    return {digest: moment for digest, moment in erasures.items() if moment > known.get(digest, -math.inf)}


def erasure_moments(users: Ids, erasures: Erasures) -> Array:
    """Return when each user was erased, or -inf."""
    if not erasures:
        return np.full(len(users), -np.inf)
    return np.array([erasures.get(digest_of(user), -np.inf) for user in users.values.tolist()], float)


class UserChanges(NamedTuple):
    erased: Erasures
    merged: Mapping[str, str] = MappingProxyType({})  # Each guest's account, which is nobody's guest.

    def applied_to(self, data: Dataset) -> Dataset:
        """Return the data without the rows that an erasure bars, and with each guest's rows as their account's."""
        return data if data.is_text else self._with_guests_merged(self._without_barred(data))

    def _without_barred(self, data: Dataset) -> Dataset:
        moments = erasure_moments(data.users, self.erased)
        if not (is_erased := np.isfinite(moments)).any():
            return data
        events = data.all_events()
        seconds = None if events.times is None else in_seconds(as_dates(events.times))
        is_kept = ~is_erased[events.users]
        if seconds is not None:
            is_kept |= seconds >= moments[events.users]
        if not is_kept.all():
            note(f"Left out {counted(int((~is_kept).sum()), 'event')} of erased users, dated earlier or not at all.")
        events = events.select(is_kept)
        # Links and features have no date.
        rows = np.where(is_erased, -1, np.arange(len(is_erased)))
        columns = rows.astype(np.int32)
        graph = data.graph and data.graph._replace(links=data.graph.links.take(rows).with_columns(columns, len(rows)))
        data = replace(data, graph=graph, user_features=data.user_features and data.user_features.take(rows))
        return _with_events(data, events, is_erased & (np.bincount(events.users, minlength=len(rows)) == 0))

    def guests_among(self, users: Ids) -> dict[int, str]:
        """Return the account of each merged guest, by the guest's row."""
        return {row: account for guest, account in self.merged.items() if (row := users.find_one(guest)) >= 0}

    def _with_guests_merged(self, data: Dataset) -> Dataset:
        if not (guests := self.guests_among(data.users)):
            return data
        data, old, accounts = with_more_users(data, np.array(list(guests.values()), object))
        owners = np.arange(len(data.users), dtype=np.int32)
        owners[old[list(guests)]] = accounts
        events = data.all_events()
        return _with_events(data, replace(events, users=owners[events.users]), owners != np.arange(len(owners)))


def events_of_rows(histories: Histories, rows: Array) -> Events:
    """Return some users' events, or one for each pair where there is no log. They are numbered as in `rows`."""
    pairs, _, seen, log = histories.take(rows)
    return Events.of_pairs(pairs, seen) if log is None else log.events()


def with_moved_rows(histories: Histories, guests: Array, accounts: Array, aggregate: str) -> Histories:
    """Add each guest's events to their account's. A post and its row count once, and so do two rows with one ID."""
    events = events_of_rows(histories, guests)
    rows, places = np.unique(accounts, return_inverse=True)
    moved = replace(events, users=places.astype(np.int32)[events.users])
    n_items = histories.pairs.n_columns
    joined = histories.take(rows).merged(moved, aggregate, n_items)
    if (log := joined.log) is not None and (is_post := (log.column("routes") & NOT_EXPORTED) != 0).any():
        exported = joined._replace(log=log.where(~is_post))
        exported, posts, matched = exported.ready_for(log.where(is_post).events(), aggregate, unix_unit(log.times))
        joined = exported.merged(posts, aggregate, n_items) if matched else joined
    if (log := joined.log) is not None and len(once := without_overlaps(log.events(), [len(log)], aggregate)) < len(
        log
    ):
        joined = Histories.of_log(EventLog.of(once, log.n_rows), n_items, aggregate)
    return histories.with_rows(rows, joined, histories.pairs.n_rows)


def _with_events(data: Dataset, events: Events, is_gone: Mask) -> Dataset:
    changed = replace(data.with_events(events), events=data.events and events)
    return replace(changed.select(~is_gone, np.ones(len(data.items), bool)), files=data.files)
