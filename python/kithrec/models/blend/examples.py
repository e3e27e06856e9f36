"""Examples that are cut from the held-out events: what was known of a user at some moment, and what came next."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kithrec._util.arrays import Array, Mask, Positions
from kithrec.data import ragged
from kithrec.data.clock import Clock
from kithrec.data.event_log import EventLog
from kithrec.data.events import Events, as_numbers
from kithrec.data.histories import Histories
from kithrec.data.kinds import is_other
from kithrec.data.sparse import SparseRows
from kithrec.ranking.user_batch import UserBatch
from kithrec.signals.baskets import basket_numbers
from kithrec.signals.neighbours import LONGEST_HISTORY
from kithrec.training.data import TrainingData

MOST_SESSIONS = 12_000

_MOST_SESSION_EVENTS = 400_000  # In all their histories, which is what takes the time.
_MOST_EVENTS_EACH = 10  # Of one user, as examples of a next event or of a cart.
_MOST_CARTS = 4000
_MOST_CART_EVENTS = 1_500_000
_LONGEST_CART_HISTORY = 5000  # Habits need more of it than the next event does.
_GUESTS = 0.1  # The share of the carts that lose their user.


class Examples(NamedTuple):
    rows: UserBatch  # What was known of each user.
    targets: SparseRows  # What they went on to use, of the items that can be ranked.

    def with_targets(self, is_candidate: Mask | None = None) -> "Examples":
        """Keep the examples that have a like, and a target among the candidates."""
        targets = self.targets if is_candidate is None else self.targets.where(is_candidate[self.targets.indices])
        kept = np.flatnonzero((targets.lengths() > 0) & (self.rows.history.likes().lengths() > 0))
        return Examples(self.rows.take(kept), targets.take(kept))

    def thinned(self, most: int) -> "Examples":
        """Keep at most so many examples, evenly spaced."""
        count = self.targets.n_rows
        kept = np.arange(min(most, count)) * count // max(min(most, count), 1)
        return Examples(self.rows.take(kept), self.targets.take(kept))


def next_events(
    data: TrainingData, log: EventLog, is_held: Mask, is_target: Mask, clock: Clock, rng: np.random.Generator
) -> Examples:
    """Sample moments just before held-out events, each with the user's next target event."""
    targets = np.flatnonzero(is_target)
    events = targets if log.kinds is None else np.flatnonzero(is_held & (is_target | is_other(log.kinds)))
    # Of a user's, those will do from after their first event up to their last target.
    lasts = np.append(-1, targets)[np.searchsorted(targets, log.indptr[1:])]
    firsts = np.searchsorted(events, log.indptr[:-1], "right")
    counts = (np.searchsorted(events, lasts, "right") - firsts).clip(min=0)
    chosen, owners = _sample(counts, MOST_SESSIONS, rng)
    events = events[firsts[owners] + chosen - ragged.offsets(counts)[owners]]
    lengths = (events - log.indptr[owners]).clip(max=LONGEST_HISTORY)
    chosen = _affordable(events, lengths, _MOST_SESSION_EVENTS)
    events = events[chosen]
    rows = _batch(data, log.runs(events - lengths[chosen], events), owners[chosen], clock)
    items = log.items[targets[np.searchsorted(targets, events)]]
    worths = _worths(as_numbers(log.column("times")[events]) - clock.now)
    return Examples(
        rows, SparseRows.from_triplets(np.arange(len(events)), items, worths, rows.history.shape)
    ).with_targets()


def _worths(delays: Array) -> Array:
    """Weigh examples by how long after the past they come. A model in use is renewed, so its counts are fresh."""
    worths = np.ones(len(delays))
    if (is_later := delays > 0).any():
        worths[is_later] = 1 / (1 + delays[is_later] / np.median(delays[is_later]))
        worths[is_later] /= worths[is_later].mean()
    return worths


def carts(
    data: TrainingData, log: EventLog, is_held: Mask, is_target: Mask, clock: Clock | None, rng: np.random.Generator
) -> Examples:
    """Cut held-out baskets in two at random: a cart, and the rest of it.

    Held-out events of other kinds are left out of the histories, since the rest was put in the cart before the order.
    """
    events = np.flatnonzero(is_target)
    numbers = basket_numbers(log.where(is_target))
    distinct = np.unique(numbers << 32 | log.items[events], return_index=True)[1]
    shuffled = rng.permutation(distinct)
    order = shuffled[np.argsort(numbers[shuffled], kind="stable")]  # By basket, with each item once.
    sizes = np.bincount(numbers[order])
    starts = events[np.diff(np.maximum.accumulate(numbers), prepend=-1) > 0]
    owners = ragged.row_numbers(np.searchsorted(starts, log.indptr))
    lengths = (starts - log.indptr[owners]).clip(max=_LONGEST_CART_HISTORY) * (rng.random(len(starts)) >= _GUESTS)
    chosen = np.flatnonzero(sizes > 1)
    chosen = chosen[_sample(np.bincount(owners[chosen]), _MOST_CARTS, rng)[0]]
    chosen = chosen[_affordable(chosen, lengths[chosen], _MOST_CART_EVENTS)]

    rows = np.full(len(sizes), -1, np.int32)
    rows[chosen] = np.arange(len(chosen))
    in_cart = (
        np.arange(len(order)) - (sizes.cumsum() - sizes)[numbers[order]]
        < rng.integers(1, sizes.clip(min=2))[numbers[order]]
    )
    columns = replace(log, values=None).mapped_columns(lambda column: column[events[order]])  # A cart has no values.
    lines = Events(users=rows[numbers[order]], **columns)
    cart, rest = (lines.select((lines.users >= 0) & side) for side in (in_cart, ~in_cart))
    is_unknown = is_held & is_other(log.column("kinds"))
    unknown = np.flatnonzero(is_unknown)
    ends = (places[chosen] - np.searchsorted(unknown, places[chosen]) for places in (starts - lengths, starts))
    earlier = log.where(~is_unknown).runs(*ends)
    whole = EventLog.of(Events.stacked([earlier.events(), cart]), len(chosen))
    batch = _batch(data, whole, np.where(lengths[chosen] > 0, owners[chosen], -1).astype(np.int32), clock)
    in_carts, targets = (
        SparseRows.from_triplets(side.users, side.items, None, batch.history.shape) for side in (cart, rest)
    )
    return Examples(batch._replace(cart=in_carts), targets).with_targets()


def _sample(counts: Array, most: int, rng: np.random.Generator) -> tuple[Array, Positions]:
    """Draw examples, of which each user has so many in a row. Each user has about the same chance, however busy.

    It returns their numbers and their users, in the order drawn.
    """
    turns = rng.random(counts.sum())
    turns *= np.repeat(counts, counts)
    last = np.partition(turns, most)[most] if len(turns) > most else np.inf
    chosen = np.flatnonzero((turns <= last) & (turns < _MOST_EVENTS_EACH))
    chosen = chosen[np.argsort(turns[chosen], kind="stable")[:most]]
    return chosen, np.searchsorted(counts.cumsum(), chosen, "right").astype(np.int32)


def _affordable(numbers: Array, lengths: Array, most_events: int) -> Array:
    """Return the places of the first examples whose histories have at most so many events, in order of `numbers`."""
    return np.argsort(numbers[lengths.cumsum() <= most_events])


def _batch(data: TrainingData, log: EventLog, users: Array, clock: Clock | None) -> UserBatch:
    """Make users of histories. One that runs past the `clock` is moved back, so that its events keep their gaps."""
    if clock is not None:
        times = log.numeric_times()
        excess = (times[log.indptr[1:] - 1] - clock.now).clip(min=0) if len(log) else np.zeros(log.n_rows)
        times = times - np.repeat(excess, log.lengths())
        log = replace(log, times=(times * 1e6).astype("datetime64[us]") if log.are_dates else times)
    pairs = Histories.of_log(log, len(data.items), data.aggregate).pairs
    return UserBatch(pairs, data.all_users().links.take(users), users, log)
