"""Loaders of the public data sets that have no times."""

import tarfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kithrec._util.limits import flag
from kithrec._util.paths import shown
from kithrec.data.datasets.sources import SOURCES
from kithrec.data.interactions import Interactions, as_dataset, as_interactions
from kithrec.data.sparse import SparseRows
from kithrec.errors import InputError


def lastfm(*, values: bool = False) -> Interactions:
    """Who played which artist on Last.fm, with friends.

    From Cantador, Brusilovsky and Kuflik, HetRec 2011, and Last.fm. For non-commercial use.

    Parameters
    ----------
    values
        Whether a pair has its count of plays, in place of a one.

    Returns
    -------
    Interactions
        Of users × artists.

    Raises
    ------
    KithrecError
        If the files are neither under KITHREC_DATA nor to be downloaded, or their counts are not the published ones.

    Examples
    --------
    >>> import kithrec as kr
    >>> kr.datasets.lastfm().shape
    (1892, 17632)
    """
    return _with_friends("lastfm", values, separator="\t", header=True)


def delicious() -> Interactions:
    """Who saved which bookmark on Delicious, with contacts.

    From Cantador, Brusilovsky and Kuflik, HetRec 2011, and Delicious. For non-commercial use.

    Returns
    -------
    Interactions
        Of users × bookmarks.

    Raises
    ------
    KithrecError
        If the files are neither under KITHREC_DATA nor to be downloaded, or their counts are not the published ones.

    Examples
    --------
    >>> import kithrec as kr
    >>> kr.datasets.delicious().shape
    (1867, 69223)
    """
    return _with_friends("delicious", False, separator="\t", header=True)


def filmtrust(*, values: bool = False) -> Interactions:
    """Who rated which film on FilmTrust, with directed trust links.

    From Guo, Zhang and Yorke-Smith 2013, who ask to be cited.

    Parameters
    ----------
    values
        Whether a pair has its rating, in place of a one.

    Returns
    -------
    Interactions
        Of users × films.

    Raises
    ------
    KithrecError
        If the files are not under KITHREC_DATA, or their counts are not the published ones.

    Examples
    --------
    >>> import kithrec as kr
    >>> kr.datasets.filmtrust().shape
    (1642, 2071)
    """
    return _with_friends("filmtrust", values, separator=" ", header=False, directed=True)


def yelp(*, values: bool = False) -> Interactions:
    """Who rated which business on Yelp, with friends.

    From Yelp, through Chuan Shi's group.

    Parameters
    ----------
    values
        Whether a pair has its rating, in place of a one.

    Returns
    -------
    Interactions
        Of users × businesses.

    Raises
    ------
    KithrecError
        If the files are not under KITHREC_DATA, or their counts are not the published ones.

    Examples
    --------
    >>> import kithrec as kr
    >>> kr.datasets.yelp().shape
    (16239, 14284)
    """
    return _with_friends("yelp", values, separator="\t", header=False)


def _with_friends(name: str, values: bool, **layout: Any) -> Interactions:
    events, links = SOURCES[name].locate()
    value = 2 if flag("values", values) else None
    data = Interactions.read(events, user=0, item=1, value=value, aggregate="last", friends=links, **layout)
    graph = as_dataset(data).graph
    SOURCES[name].check(events, *data.shape, data.nnz, graph.links.nnz if graph else 0)
    return data


def gowalla() -> tuple[Interactions, Interactions]:
    """Who checked in where on Gowalla, in the fixed split of He et al. 2020 (LightGCN).

    From Cho, Myers and Leskovec 2011.

    Returns
    -------
    tuple of Interactions
        ``(train, test)``, both of users × places.

    Raises
    ------
    KithrecError
        If the files are neither under KITHREC_DATA nor to be downloaded, or their counts are not the published ones.

    Examples
    --------
    >>> import kithrec as kr
    >>> kr.datasets.gowalla()[0].shape
    (29858, 40981)
    """
    return _fixed_split("gowalla")


def yelp2018() -> tuple[Interactions, Interactions]:
    """Who reviewed which business on Yelp, in the fixed split of He et al. 2020 (LightGCN).

    From Yelp.

    Returns
    -------
    tuple of Interactions
        ``(train, test)``, both of users × businesses.

    Raises
    ------
    KithrecError
        If the files are neither under KITHREC_DATA nor to be downloaded, or their counts are not the published ones.

    Examples
    --------
    >>> import kithrec as kr
    >>> kr.datasets.yelp2018()[0].shape
    (31668, 38048)
    """
    return _fixed_split("yelp2018")


def citeulike() -> Interactions:
    """Who saved which article on CiteULike, in the set known as citeulike-t.

    From Wang, Chen and Li 2013, who ask to be cited.

    Returns
    -------
    Interactions
        Of users × the articles that any of them saved.

    Raises
    ------
    KithrecError
        If the file is neither under KITHREC_DATA nor to be downloaded, or its counts are not the published ones.

    Examples
    --------
    >>> import kithrec as kr
    >>> kr.datasets.citeulike().shape
    (7947, 25584)
    """
    (file,) = SOURCES["citeulike"].locate()
    data = Interactions.from_frame(_read_lists(file, starts_with_user=False))
    SOURCES["citeulike"].check(file, *data.shape, data.nnz)
    return data


def _fixed_split(name: str) -> tuple[Interactions, Interactions]:
    files = SOURCES[name].locate()
    train, test = map(_read_lists, files)
    both = as_dataset(Interactions.from_frame(pd.concat([train, test])))
    users = both.users.find(test["user"].to_numpy())
    items = both.items.find(test["item"].to_numpy())
    held = SparseRows.from_triplets(users, items, None, both.shape).contains(both.rows.row_numbers(), both.rows.indices)
    SOURCES[name].check(files[0], *both.shape, int((~held).sum()), int(held.sum()))
    return as_interactions(both.select_pairs(~held)), as_interactions(both.select_pairs(held))


def _read_lists(file: Path, starts_with_user: bool = True) -> pd.DataFrame:
    """Read the pairs of a file in which each line holds a user or a count, and then the user's items."""
    try:
        lines = [np.array(line.split(), np.int64) for line in file.read_text().splitlines() if line.strip()]
        users = np.repeat(
            [line[0] for line in lines] if starts_with_user else np.arange(len(lines)),
            [len(line) - 1 for line in lines],
        )
        return pd.DataFrame({"user": users, "item": np.concatenate([line[1:] for line in lines])})
    except (ValueError, TypeError):
        raise InputError(f"{shown(file)} is not lines of a user and their items. Delete it and get it again.") from None


def newsgroups(*, headers: bool = False) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The 20 Newsgroups posts, split by date.

    From Ken Lang; split by Jason Rennie.

    Parameters
    ----------
    headers
        Whether to keep the message headers, which give the group away.

    Returns
    -------
    tuple of pandas.DataFrame
        ``(train, test)``, with columns ``id, label, text``.

    Raises
    ------
    KithrecError
        If the files are neither under KITHREC_DATA nor to be downloaded, or their counts are not the published ones.

    Examples
    --------
    >>> import kithrec as kr
    >>> [len(part) for part in kr.datasets.newsgroups()]
    [11314, 7532]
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
