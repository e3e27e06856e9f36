"""Public data sets, and a generator of synthetic ones.

A loader reads its files under the folder that ``KITHREC_DATA`` names. Where they are not there and the publisher has an
address, it downloads them into the user's cache, once. Each set has terms of its own: see its loader.
"""

from kithrec.data.datasets.loaders import citeulike, delicious, filmtrust, gowalla, lastfm, newsgroups, yelp, yelp2018
from kithrec.data.datasets.logs import amazon_beauty, complete_journey, movielens, online_retail
from kithrec.data.datasets.synthetic import synthetic

__all__ = [
    "amazon_beauty",
    "citeulike",
    "complete_journey",
    "delicious",
    "filmtrust",
    "gowalla",
    "lastfm",
    "movielens",
    "newsgroups",
    "online_retail",
    "synthetic",
    "yelp",
    "yelp2018",
]
