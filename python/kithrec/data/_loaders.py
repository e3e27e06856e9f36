"""Loaders of the public data sets."""

import tarfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .._errors import InputError
from .._limits import flag
from .._paths import shown
from ._interactions import Interactions
from ._sources import SOURCES
from ._sparse import SparseRows


def lastfm(*, values: bool = False) -> Interactions:
    """Who played which artist on Last.fm, with friends. `values` gives play counts in place of ones.

    From Cantador, Brusilovsky and Kuflik, HetRec 2011, and Last.fm. For non-commercial use.
    """
    return _with_friends("lastfm", values, separator="\t", header=True)


def delicious() -> Interactions:
    """Who saved which bookmark on Delicious, with contacts.

    From Cantador, Brusilovsky and Kuflik, HetRec 2011, and Delicious. For non-commercial use.
    """
    return _with_friends("delicious", False, separator="\t", header=True)


def filmtrust(*, values: bool = False) -> Interactions:
    """Who rated which film on FilmTrust, with directed trust links. `values` gives ratings in place of ones.

    From Guo, Zhang and Yorke-Smith 2013, who ask to be cited. It is read from KITHREC_DATA only.
    """
    return _with_friends("filmtrust", values, separator=" ", header=False, directed=True)


def yelp(*, values: bool = False) -> Interactions:
    """Who rated which business on Yelp, with friends. `values` gives ratings in place of ones.

    From Yelp, through Chuan Shi's group. It is read from KITHREC_DATA only.
    """
    return _with_friends("yelp", values, separator="\t", header=False)


def _with_friends(name: str, values: bool, **layout: Any) -> Interactions:
    events, links = SOURCES[name].locate()
    value = 2 if flag("values", values) else None
    data = Interactions.read(events, user=0, item=1, value=value, aggregate="last", friends=links, **layout)
    SOURCES[name].check(events, *data.shape, data.nnz, data._graph.links.nnz if data._graph else 0)
    return data


def gowalla() -> tuple[Interactions, Interactions]:
    """Who checked in where on Gowalla, as the fixed ``(train, test)`` split of He et al. 2020 (LightGCN).

    From Cho, Myers and Leskovec 2011.
    """
    files = SOURCES["gowalla"].locate()
    train, test = map(_read_lists, files)
    both = Interactions.from_frame(pd.concat([train, test]))
    held = SparseRows.from_triplets(
        both._users.find(test["user"].to_numpy()), both._items.find(test["item"].to_numpy()), None, both.shape
    ).contains(both._rows.row_numbers(), both._rows.indices)
    SOURCES["gowalla"].check(files[0], *both.shape, int((~held).sum()), int(held.sum()))
    return both._with_pairs(~held), both._with_pairs(held)


def _read_lists(file: Path) -> pd.DataFrame:
    """Each line holds a user, and then their items."""
    try:
        lines = [np.array(line.split(), np.int64) for line in file.read_text().splitlines() if line.strip()]
        users = np.repeat([line[0] for line in lines], [len(line) - 1 for line in lines])
        return pd.DataFrame({"user": users, "item": np.concatenate([line[1:] for line in lines])})
    except (ValueError, TypeError):
        raise InputError(f"{shown(file)} is not lines of a user and their items. Delete it and get it again.") from None


def newsgroups(*, headers: bool = False) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The 20 Newsgroups posts, split by date into ``(train, test)``, with columns ``id, label, text``.

    Message headers give the group away, so they are cut unless `headers`. From Ken Lang; split by Jason Rennie.
    """
    (file,) = SOURCES["newsgroups"].locate()
    flag("headers", headers)
    posts: dict[str, list[tuple[str, str, str]]] = {"20news-bydate-train": [], "20news-bydate-test": []}
    try:
        with tarfile.open(file) as archive:
            for member in archive:
                if member.isfile() and (stream := archive.extractfile(member)):
                    part, group, number = member.name.split("/")[-3:]
                    text = stream.read().decode("latin-1")
                    posts[part].append((f"{group}/{number}", group, text if headers else text.partition("\n\n")[2]))
    except (tarfile.TarError, zlib.error, EOFError, OSError, KeyError, ValueError):
        raise InputError(f"{shown(file)} is not the 20 Newsgroups archive. Delete it and get it again.") from None
    SOURCES["newsgroups"].check(file, *map(len, posts.values()))
    train, test = (pd.DataFrame(sorted(part), columns=["id", "label", "text"]) for part in posts.values())
    return train, test
