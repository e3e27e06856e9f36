"""Examples that are cut from the held-out events: what was known of a user at some moment, and what came next."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kithrec._util.arrays import Array, Mask
from kithrec.data.clock import Clock
from kithrec.data.event_log import EventLog
from kithrec.data.events import Events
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
    owners = log.row_numbers()
    targets = np.append(np.flatnonzero(is_target), len(log))
    events = np.flatnonzero(is_held & (is_target | is_other(log.column("kinds"))))
    nexts = targets[np.searchsorted(targets, events)]
    events = events[(events > log.indptr[owners[events]]) & (nexts < log.indptr[owners[events] + 1])]
    lengths = (events - log.indptr[owners[events]]).clip(max=LONGEST_HISTORY)
    chosen = _sample(owners[events], lengths, MOST_SESSIONS, _MOST_SESSION_EVENTS, rng)
    events = events[chosen]
    rows = _batch(data, log.runs(events - lengths[chosen], events), owners[events], clock)
    items = log.items[targets[np.searchsorted(targets, events)]]
    worths = _worths(log.numeric_times()[events] - clock.now)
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
    starts = events[np.unique(numbers, return_index=True)[1]]
    owners = log.row_numbers()[starts]
    lengths = (starts - log.indptr[owners]).clip(max=_LONGEST_CART_HISTORY) * (rng.random(len(starts)) >= _GUESTS)
    chosen = np.flatnonzero(sizes > 1)
    chosen = chosen[_sample(owners[chosen], lengths[chosen], _MOST_CARTS, _MOST_CART_EVENTS, rng)]

    rows = np.full(len(sizes), -1, np.int32)
    rows[chosen] = np.arange(len(chosen))
    in_cart = (
        np.arange(len(order)) - (sizes.cumsum() - sizes)[numbers[order]]
        < rng.integers(1, sizes.clip(min=2))[numbers[order]]
    )
    lines = replace(log.events().select(events[order]), users=rows[numbers[order]], values=None)  # As a cart has none.
    cart, rest = (lines.select((lines.users >= 0) & side) for side in (in_cart, ~in_cart))
    is_known = ~(is_held & is_other(log.column("kinds")))
    before = np.concatenate([[0], is_known.cumsum()])
    earlier = log.where(is_known).runs(before[(starts - lengths)[chosen]], before[starts[chosen]])
    whole = EventLog.of(Events.stacked([earlier.events(), cart]), len(chosen))
    batch = _batch(data, whole, np.where(lengths[chosen] > 0, owners[chosen], -1).astype(np.int32), clock)
    in_carts, targets = (
        SparseRows.from_triplets(side.users, side.items, None, batch.history.shape) for side in (cart, rest)
    )
    return Examples(batch._replace(cart=in_carts), targets).with_targets()


def _sample(owners: Array, lengths: Array, most: int, most_events: int, rng: np.random.Generator) -> Array:
    """Choose examples, whose histories have those lengths. Each user has about the same chance, however busy."""
    turns = rng.random(len(owners)) * np.bincount(owners)[owners]
    chosen = np.argsort(turns, kind="stable")[:most]
    return np.sort(chosen[(lengths[chosen].cumsum() <= most_events) & (turns[chosen] < _MOST_EVENTS_EACH)])


def _batch(data: TrainingData, log: EventLog, users: Array, clock: Clock | None) -> UserBatch:
    """Make users of histories. One that runs past the `clock` is moved back, so that its events keep their gaps."""
    if clock is not None:
        times = log.numeric_times()
        excess = (times[log.indptr[1:] - 1] - clock.now).clip(min=0) if len(log) else np.zeros(log.n_rows)
        times = times - np.repeat(excess, log.lengths())
        log = replace(log, times=(times * 1e6).astype("datetime64[us]") if log.are_dates else times)
    pairs = Histories.of_log(log, len(data.items), data.aggregate).pairs
    return UserBatch(pairs, data.all_users().links.take(users), users, log)
