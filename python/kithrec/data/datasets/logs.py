"""Loaders of the public logs whose events have times."""

from typing import Any

from kithrec._util.limits import flag
from kithrec.data.datasets.sources import SOURCES
from kithrec.data.interactions import Interactions


def _read(name: str, **options: Any) -> Interactions:
    (file,) = SOURCES[name].locate()
    data = Interactions.read(file, **options)
    SOURCES[name].check(file, *data.shape, data.nnz)
    return data


def online_retail() -> Interactions:
    """A year of a gift wholesaler's orders: the lines that have a customer and a quantity above 0.

    From Chen, Sain and Guo 2012, and the UCI Machine Learning Repository, whose page has the terms.

    Returns
    -------
    Interactions
        Of customers × products, with times. Each line counts 1.

    Raises
    ------
    KithrecError
        If the file is not under KITHREC_DATA, or its counts are not the published ones.

    Examples
    --------
    >>> import kithrec as kr
    >>> kr.datasets.online_retail().shape
    (4339, 3665)
    """
    columns = {"user": "CustomerID", "item": "StockCode", "time": "InvoiceDate"}
    return _read("online_retail", **columns, where=[("Quantity", ">", 0)], skip_missing=True)


def complete_journey() -> Interactions:
    """What a grocer's households bought in 2017.

    From 84.51°, through the package ``completejourney``. For research.

    Returns
    -------
    Interactions
        Of households × products, with times. Each line counts 1.

    Raises
    ------
    KithrecError
        If the file is not under KITHREC_DATA, or its counts are not the published ones.

    Examples
    --------
    >>> import kithrec as kr
    >>> kr.datasets.complete_journey().shape
    (2469, 68509)
    """
    return _read("complete_journey", user="household_id", item="product_id", time="transaction_timestamp")


def amazon_beauty() -> Interactions:
    """Who reviewed which beauty product on Amazon, of the users and products with five reviews or more.

    From McAuley et al. 2015, in the order of Zhou et al. 2020 (S3-Rec), who ask to be cited. Times are whole days, and
    the order within a day tells more than a live shop would know.

    Returns
    -------
    Interactions
        Of users × products, with times in seconds.

    Raises
    ------
    KithrecError
        If the file is not under KITHREC_DATA, or its counts are not the published ones.

    Examples
    --------
    >>> import kithrec as kr
    >>> kr.datasets.amazon_beauty().shape
    (22363, 12101)
    """
    return _read("amazon_beauty", user="user", item="item", time="time")


def movielens(*, values: bool = False) -> Interactions:
    """Who rated which film on MovieLens, in the small set of 2018.

    From GroupLens; Harper and Konstan 2015. Its ``README.txt`` has the terms.

    Parameters
    ----------
    values
        Whether an event has its rating, in place of a one.

    Returns
    -------
    Interactions
        Of users × films, with times in seconds.

    Raises
    ------
    KithrecError
        If the file is neither under KITHREC_DATA nor to be downloaded, or its counts are not the published ones.

    Examples
    --------
    >>> import kithrec as kr
    >>> kr.datasets.movielens().shape
    (610, 9724)
    """
    value = "rating" if flag("values", values) else None
    return _read("movielens", user="userId", item="movieId", value=value, time="timestamp")
