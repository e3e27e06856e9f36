"""Publishers' files, turned into the tables that the loaders read. Each function gives its source's files in order."""

import json
import pickle
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NoReturn

import pandas as pd

_LEAST_RATINGS = 5  # Of a film, as in Kang and McAuley 2018.


class _PlainUnpickler(pickle.Unpickler):
    """Reads numbers, text and containers. A pickle can run code only through a name, and every name is refused."""

    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError(f"it names {module}.{name}, and only lists of numbers are read")


def _unpickled(path: Path) -> Any:
    with path.open("rb") as stream:
        return _PlainUnpickler(stream).load()


def _session_table(sessions: Iterable[Sequence[int]], first: int) -> pd.DataFrame:
    clicks = [(number, item) for number, items in enumerate(sessions, first) for item in items]
    return pd.DataFrame(clicks, columns=["session", "item"], dtype="int64")


def diginetica_tables(folder: Path) -> list[pd.DataFrame]:
    """Return the training and the test sessions. The publisher lists each test session's prefixes, longest first."""
    train = _unpickled(folder / "all_train_seq.txt")
    prefixes, clicks = _unpickled(folder / "test.txt")
    test = [
        [*prefix, click]
        for place, (prefix, click) in enumerate(zip(prefixes, clicks, strict=True))
        if place == 0 or len(prefixes[place - 1]) == 1
    ]
    return [_session_table(train, 0), _session_table(test, len(train))]


def tafeng_tables(folder: Path) -> list[pd.DataFrame]:
    """Return every customer's baskets. The publisher keeps the last apart, and puts [-1] at each end of a list."""
    history, future = (json.loads((folder / f"tafeng_{part}.json").read_bytes()) for part in ("history", "future"))
    lines = [
        (int(user), number, item)
        for user in history
        for number, basket in enumerate(history[user][1:-1] + future[user][1:-1])
        for item in basket
    ]
    return [pd.DataFrame(lines, columns=["user", "basket", "item"], dtype="int64")]


def movielens_1m_tables(folder: Path) -> list[pd.DataFrame]:
    """Return each user's films in order of time, from lines of ``user::film::rating::time``."""
    ratings = pd.read_csv(folder / "ratings.dat", sep=":", header=None, usecols=[0, 2, 6], dtype="int64")
    ratings = ratings.set_axis(["user", "item", "time"], axis=1).sort_values(["user", "time"], kind="stable")
    events = ratings[ratings.groupby("item")["user"].transform("size") >= _LEAST_RATINGS]
    return [events[["user", "item"]].assign(place=events.groupby("user").cumcount())]
