"""The time of each pair's latest event, by which aggregate="last" tells a late event from a newer one."""

from typing import NamedTuple

import numpy as np

from kithrec._util.arrays import Array, Mask, Positions
from kithrec.data.events import Events
from kithrec.errors import InputError


def _pairs(users: Array, items: Array) -> Array:
    return np.asarray(users.astype(np.int64) << 32 | items)


def _comparable(times: Array) -> Array:
    return times.astype("datetime64[us]") if times.dtype.kind == "M" else times


class LatestTimes(NamedTuple):
    pairs: Array  # user · 2³² + item, ascending. A pair whose latest event cancelled it is here too.
    times: Array

    @classmethod
    def of(cls, events: Events | None) -> "LatestTimes | None":
        if events is None or events.times is None or events.aggregate != "last":
            return None
        return cls.reduced(_pairs(events.users, events.items), _comparable(events.times))

    @classmethod
    def reduced(cls, pairs: Array, times: Array) -> "LatestTimes":
        order = np.lexsort((times, pairs))
        last = order[np.diff(pairs[order], append=-1) != 0]
        return cls(pairs[last], times[last])

    def _find(self, pairs: Array) -> tuple[Array, Mask]:
        places = np.searchsorted(self.pairs, pairs)
        return places, (places < len(self.pairs)) & (self.pairs.take(places, mode="clip") == pairs)

    def outdates(self, events: Events) -> Mask:
        """Which events are older than their pair's latest. One with no time counts as new."""
        if events.times is None or not len(self.pairs):
            return np.zeros(len(events), bool)
        if (events.times.dtype.kind == "M") != (self.times.dtype.kind == "M"):
            raise InputError("Of the training data and the new events, only one has dates for times. Make them alike.")
        places, is_known = self._find(_pairs(events.users, events.items))
        return np.asarray(is_known & (_comparable(events.times) < self.times.take(places, mode="clip")))

    def after(self, events: Events) -> "LatestTimes":
        """With `events`, none of which it outdates."""
        new = LatestTimes.of(events)
        if new is None or not len(self.pairs):
            return new or self
        places, is_known = self._find(new.pairs)
        times = self.times.astype(np.result_type(self.times, new.times))
        times[places[is_known]] = new.times[is_known]
        places = places[~is_known]
        is_new = ~is_known
        return LatestTimes(
            np.insert(self.pairs, places, new.pairs[is_new]), np.insert(times, places, new.times[is_new])
        )

    def renumbered(self, new_users: Positions, new_items: Positions) -> "LatestTimes":
        """The new numbers keep the order of the old ones, and -1 leaves one out."""
        users = new_users[self.pairs >> 32]
        items = new_items[self.pairs & 0xFFFFFFFF]
        kept = (users >= 0) & (items >= 0)
        return LatestTimes(_pairs(users[kept], items[kept]), self.times[kept])
