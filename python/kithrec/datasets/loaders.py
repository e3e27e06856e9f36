"""Loaders of the public data sets. Each checks its counts against the published ones."""

import tarfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kithrec._util.limits import flag
from kithrec._util.paths import shown
from kithrec.data.interactions import Interactions, as_dataset, as_interactions
from kithrec.data.readers.columns import ColumnRequest
from kithrec.data.readers.dialect import Dialect
from kithrec.data.readers.files import read_files
from kithrec.data.sparse import SparseRows
from kithrec.datasets.sources import SOURCES
from kithrec.errors import InputError


def lastfm(*, values: bool = False) -> Interactions:
    """Who played which artist on Last.fm, with friends. With `values`, a pair has its count of plays, not a one.

    From Cantador, Brusilovsky and Kuflik, HetRec 2011, and Last.fm. For non-commercial use.

    Examples
    --------
    >>> import kithrec as kr
    >>> kr.datasets.lastfm().shape
    (1892, 17632)
    """
    return _read_with_friends("lastfm", values, separator="\t", header=True)


def delicious() -> Interactions:
    """Who saved which bookmark on Delicious, with contacts: 1,867 users × 69,223 bookmarks.

    From Cantador, Brusilovsky and Kuflik, HetRec 2011, and Delicious. For non-commercial use.
    """
    return _read_with_friends("delicious", False, separator="\t", header=True)


def filmtrust(*, values: bool = False) -> Interactions:
    """Who rated which film on FilmTrust, with directed trust links: 1,642 users × 2,071 films.

    From Guo, Zhang and Yorke-Smith 2013, who ask to be cited. With `values`, a pair has its rating, not a one.
    It is never downloaded, so it must be under ``KITHREC_DATA``.
    """
    return _read_with_friends("filmtrust", values, separator=" ", header=False, directed=True)


def yelp(*, values: bool = False) -> Interactions:
    """Who rated which business on Yelp, with friends: 16,239 users × 14,284 businesses.

    From Yelp, through Chuan Shi's group. With `values`, a pair has its rating, not a one.
    It is never downloaded, so it must be under ``KITHREC_DATA``.
    """
    return _read_with_friends("yelp", values, separator="\t", header=False)


def _read_with_friends(name: str, values: bool, **layout: Any) -> Interactions:
    events, links = SOURCES[name].locate()
    value = 2 if flag("values", values) else None
    data = Interactions.read(events, user=0, item=1, value=value, aggregate="last", friends=links, **layout)
    graph = as_dataset(data).graph
    SOURCES[name].check(events, *data.shape, data.nnz, graph.links.nnz if graph else 0)
    return data


def gowalla() -> tuple[Interactions, Interactions]:
    """Who checked in where on Gowalla, as ``(train, test)`` in the fixed split of He et al. 2020 (LightGCN).

    From Cho, Myers and Leskovec 2011.

    Examples
    --------
    >>> import kithrec as kr
    >>> kr.datasets.gowalla()[0].shape
    (29858, 40981)
    """
    return _read_split("gowalla")


def yelp2018() -> tuple[Interactions, Interactions]:
    """Who reviewed which business on Yelp, as ``(train, test)`` in the fixed split of He et al. 2020 (LightGCN).

    From Yelp. Both parts are 31,668 users × 38,048 businesses.
    """
    return _read_split("yelp2018")


def citeulike() -> Interactions:
    """Who saved which article on CiteULike (citeulike-t): 7,947 users × the 25,584 articles that any of them saved.

    From Wang, Chen and Li 2013, who ask to be cited.
    """
    (file,) = SOURCES["citeulike"].locate()
    data = Interactions.from_frame(_read_lists(file, starts_with_user=False))
    SOURCES["citeulike"].check(file, *data.shape, data.nnz)
    return data


def _read_split(name: str) -> tuple[Interactions, Interactions]:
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
    """The 20 Newsgroups posts, split by date into ``(train, test)``, with columns ``id, label, text``.

    From Ken Lang; split by Jason Rennie. `headers` keeps the message headers, which give the group away.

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


def online_retail() -> Interactions:
    """A year of a gift wholesaler's orders: the lines that have a customer and a quantity above 0.

    From Chen, Sain and Guo 2012, and the UCI Machine Learning Repository, whose page has the terms.
    It has 4,339 customers × 3,665 products, with times, and invoices as baskets. Each line counts 1.
    It is never downloaded, so it must be under ``KITHREC_DATA``.
    """
    columns = {"user": "CustomerID", "item": "StockCode", "time": "InvoiceDate", "basket": "InvoiceNo"}
    return _read_log("online_retail", **columns, where=[("Quantity", ">", 0)], skip_missing=True)


def complete_journey() -> Interactions:
    """What a grocer's households bought in 2017: 2,469 households × 68,509 products, with times and baskets.

    From 84.51°, through the package ``completejourney``. For research. Each line counts 1.
    It is never downloaded, so it must be under ``KITHREC_DATA``.
    """
    columns = {"user": "household_id", "item": "product_id", "time": "transaction_timestamp", "basket": "basket_id"}
    return _read_log("complete_journey", **columns)


def amazon_beauty() -> Interactions:
    """Who reviewed which beauty product on Amazon, of the users and products with five reviews or more.

    From McAuley et al. 2015, in the order of Zhou et al. 2020 (S3-Rec), who ask to be cited. Times are whole days, and
    the order within a day tells more than a live shop would know.
    It has 22,363 users × 12,101 products, with times in seconds.
    It is never downloaded, so it must be under ``KITHREC_DATA``.
    """
    return _read_log("amazon_beauty", user="user", item="item", time="time")


def movielens(*, values: bool = False) -> Interactions:
    """Who rated which film on MovieLens, in the small set of 2018: 610 users × 9,724 films, with times in seconds.

    From GroupLens; Harper and Konstan 2015. Its ``README.txt`` has the terms.
    With `values`, an event has its rating, not a one.
    """
    value = "rating" if flag("values", values) else None
    return _read_log("movielens", user="userId", item="movieId", value=value, time="timestamp")


def _read_log(name: str, **options: Any) -> Interactions:
    (file,) = SOURCES[name].locate()
    data = Interactions.read(file, **options)
    SOURCES[name].check(file, *data.shape, data.nnz)
    return data


def movielens_1m() -> Interactions:
    """Who rated which film on MovieLens 1M, of the films with five ratings or more: 6,040 users × 3,416 films.

    From GroupLens; Harper and Konstan 2015. For research. It has an order and no dates: a user's last event has the
    time 0, the one before it -1, and so on.
    """
    return _read_in_order("movielens_1m", "place")


def tafeng() -> Interactions:
    """The baskets of the grocer Ta-Feng, as prepared by Li et al. 2023: 13,858 customers × 11,997 products.

    It has an order and no dates: a customer's last basket has the time 0, the one before it -1, and so on.
    """
    return _read_in_order("tafeng", "basket", basket="basket")


def _read_in_order(name: str, order: str, **options: Any) -> Interactions:
    """Read a log whose column `order` counts up within each user, with times counted back from their last."""
    (file,) = SOURCES[name].locate()
    events = _read_table(file, "user", "item", order)
    events["time"] = events[order] - events.groupby("user")[order].transform("max")
    data = Interactions.from_frame(events, user="user", item="item", time="time", **options)
    SOURCES[name].check(file, *data.shape, data.nnz)
    return data


def diginetica() -> tuple[Interactions, Interactions]:
    """The clicks of a shop's sessions, as ``(train, test)`` in the split of Wu et al. 2019 (SR-GNN).

    From the CIKM Cup 2016. Each session is a user: 186,670 to train on and 15,963 later ones, over 43,097 items.
    It has an order and no dates, so a click's time is its row's number, counted on through both parts.
    """
    files = SOURCES["diginetica"].locate()
    clicks = [_read_table(file, "session", "item") for file in files]
    train, test = (
        Interactions.from_frame(part.assign(time=first + np.arange(len(part))), user="session", time="time")
        for part, first in zip(clicks, (0, len(clicks[0])), strict=True)
    )
    SOURCES["diginetica"].check(files[0], *train.shape, len(clicks[0]), test.shape[0], len(clicks[1]))
    return train, test


def taobao() -> tuple[Interactions, Interactions]:
    """Views, carts and purchases on Taobao, and one more purchase of each user, as ``(train, test)``.

    From Alibaba, through Gao et al. 2019, in the split of the MB-CGCN repository: 15,449 users × 11,953 items, with no
    times. `train` keeps the views and carts of the test purchase, whenever they happened, which flatters every model.
    It is never downloaded, so it must be under ``KITHREC_DATA``.
    """
    events, purchases = SOURCES["taobao"].locate()
    test = Interactions.read(purchases, user="user", item="item")
    return _read_funnel("taobao", events, test.nnz), test


def tmall() -> Interactions:
    """Nine days of wishes, carts and purchases on Tmall, by 31,882 users, with times in seconds.

    From Alibaba, through the SSLRec repository, which keeps one time for each user, item and kind.
    It is never downloaded, so it must be under ``KITHREC_DATA``.
    """
    return _read_funnel("tmall", SOURCES["tmall"].locate()[0], time="time")


def retailrocket() -> Interactions:
    """The views, carts and purchases of 2,174 users of a shop, with times. It is too small to rank models by.

    From Retailrocket, whose Kaggle page has the terms, through the SSLRec repository.
    It is never downloaded, so it must be under ``KITHREC_DATA``.
    """
    return _read_funnel("retailrocket", SOURCES["retailrocket"].locate()[0], time="time")


def _read_funnel(name: str, file: Path, *other_counts: int, **options: Any) -> Interactions:
    data = Interactions.read(file, user="user", item="item", kind="kind", **options)
    SOURCES[name].check(file, data.shape[0], len(as_dataset(data).all_events()), *other_counts)
    return data


def _read_table(file: Path, *columns: str) -> pd.DataFrame:
    (table,) = read_files(file, [ColumnRequest(name, name, name, "number") for name in columns], Dialect())
    return pd.DataFrame({name: table.plain[name] for name in columns})
