"""Generated interactions that behave like real ones."""

import numpy as np

from kithrec._util.arrays import Array, Positions
from kithrec._util.limits import Integer, RandomState, Real, flag, seed
from kithrec._util.resources import require_memory
from kithrec.data.dataset import Dataset
from kithrec.data.events import Events
from kithrec.data.graph import Graph
from kithrec.data.ids import MOST_IDS, Ids
from kithrec.data.interactions import Interactions, as_interactions

_GENRES = (
    *("jazz", "metal", "folk", "techno", "opera", "reggae", "blues", "punk", "soul", "ambient"),
    *("salsa", "country", "baroque", "disco", "gospel", "grunge", "house", "swing", "tango", "funk"),
)
# The share of a user's events in each. The rest follow overall popularity.
_MAIN_TASTE = 0.6
_SECOND_TASTE = 0.25
_LIKE_MINDED = 0.8  # The share of friendships within a main taste.
_BATCH = 1 << 20
_YEAR = 365 * 86_400


def synthetic(
    *,
    users: int = 1000,
    items: int = 2000,
    events: int = 50_000,
    tastes: int = 20,
    friends: float = 0,
    times: bool = False,
    names: bool = False,
    random_state: RandomState = None,
) -> Interactions:
    """Generates a log with planted tastes, long-tailed popularity and activity, and like-minded friends.

    Each item belongs to one taste, and each user has a main and a second one. Repeated events add up to counts, so
    there are fewer distinct pairs than `events`. A log that would not fit in memory raises MemoryError.

    Parameters
    ----------
    users, items, events, tastes
        How many of each. Item ``i`` has taste ``i % tastes``, and user ``u`` the main taste ``u % tastes``.
    friends
        About how many friends a user has on average. With 0 there is no graph.
    times
        Whether each event gets a time, at random within 2024.
    names
        Whether IDs are text that shows the taste, such as "jazz-017" and "jazz-fan-004", in place of 0, 1, 2, ...
    random_state
        A seed, or a NumPy generator to draw one from.

    Examples
    --------
    >>> import kithrec as kr
    >>> kr.datasets.synthetic(users=30, items=50, names=True, random_state=0).item_ids[:2].tolist()
    ['jazz-001', 'metal-001']
    """
    users = Integer(1, MOST_IDS)("users", users)
    items = Integer(1, MOST_IDS)("items", items)
    events = Integer(1)("events", events)
    tastes = min(Integer(1)("tastes", tastes), users, items)
    n_links = round(users * Real(0, MOST_IDS)("friends", friends) / 2)
    needed = (40 if flag("times", times) else 24) * events + 64 * n_links + 100 * (users + items)
    require_memory(needed, f"Generating {events:,} events", "Ask for less.")
    rng = np.random.default_rng(seed("random_state", random_state))

    activity = rng.lognormal(0, 0.8, users)
    counts = rng.multinomial(max(events - users, 0), activity / activity.sum()) + (np.arange(users) < events)
    owners = np.repeat(np.arange(users, dtype=np.int32), counts)
    second_taste = rng.integers(tastes, size=users)
    popularity = (rng.permutation(items) + 10.0) ** -0.9  # Zipf's law, with its head flattened.
    catalogue = _WeightedSampler(popularity, tastes)
    chosen = np.empty(events, np.int32)
    for start in range(0, events, _BATCH):
        who = owners[start : start + _BATCH]
        draw = rng.random(len(who))
        taste = np.select(
            [draw < _MAIN_TASTE, draw < _MAIN_TASTE + _SECOND_TASTE], [who % tastes, second_taste[who]], -1
        )
        chosen[start : start + _BATCH] = catalogue.draw(taste, rng)

    log = Events(users=owners, items=chosen)
    if times:
        moments = np.datetime64("2024-01-01", "us") + np.sort(rng.integers(_YEAR, size=events)).astype("m8[s]")
        order = rng.permutation(events)
        log = Events(users=owners[order], items=chosen[order], times=moments)

    graph = None
    if friends:
        people = _WeightedSampler(rng.lognormal(0, 0.8, users), tastes)
        first = people.draw(np.full(n_links, -1), rng)
        second = people.draw(np.where(rng.random(n_links) < _LIKE_MINDED, first % tastes, -1), rng)
        graph = Graph.from_links(first[first != second], second[first != second], users, directed=False)

    named = flag("names", names)
    user_ids = _names(users, tastes, "-fan") if named else np.arange(users, dtype=np.int64)
    item_ids = _names(items, tastes, "") if named else np.arange(items, dtype=np.int64)
    rows = log.pairs((users, items), "sum")
    reading = {"time": "time"} if times else {}  # As `to_frame` names it.
    return as_interactions(
        Dataset(rows, Ids(user_ids), Ids(item_ids), graph, log if times else None, time_reading=reading)
    )


class _WeightedSampler:
    """Draws members in proportion to their weights, from one taste or from all."""

    def __init__(self, weights: Array, tastes: int) -> None:
        taste = np.arange(len(weights)) % tastes
        self._members = np.argsort(taste, kind="stable").astype(np.int32)
        self._cumulative = np.cumsum(weights[self._members])
        ends = self._cumulative[np.cumsum(np.bincount(taste)) - 1]
        # A last range covers every taste, and -1 indexes it.
        self._starts = np.concatenate([[0], ends[:-1], [0]])
        self._ends = np.append(ends, ends[-1])

    def draw(self, taste: Array, rng: np.random.Generator) -> Positions:
        points = rng.uniform(self._starts[taste], self._ends[taste])
        return self._members[self._cumulative[:-1].searchsorted(points, side="right")]


def _names(count: int, tastes: int, suffix: str) -> Array:
    genres = [
        _GENRES[t % len(_GENRES)] + (str(t // len(_GENRES) + 1) if t >= len(_GENRES) else "") for t in range(tastes)
    ]
    return np.fromiter((f"{genres[j % tastes]}{suffix}-{j // tastes + 1:03}" for j in range(count)), object, count)
