"""Public data sets, and a generator of synthetic ones.

A loader reads its files under the folder that ``KITHREC_DATA`` names. Where they are not there and the publisher has an
address, it downloads them into the user's cache, once. It raises a KithrecError if it cannot get them, or if their
counts are not the published ones. Each set has terms of its own: see its loader.
"""

from kithrec.datasets.generated import synthetic
from kithrec.datasets.loaders import (
    amazon_beauty,
    citeulike,
    complete_journey,
    delicious,
    diginetica,
    filmtrust,
    gowalla,
    lastfm,
    movielens,
    movielens_1m,
    newsgroups,
    online_retail,
    retailrocket,
    tafeng,
    taobao,
    tmall,
    yelp,
    yelp2018,
)

__all__ = [
    "amazon_beauty",
    "citeulike",
    "complete_journey",
    "delicious",
    "diginetica",
    "filmtrust",
    "gowalla",
    "lastfm",
    "movielens",
    "movielens_1m",
    "newsgroups",
    "online_retail",
    "retailrocket",
    "synthetic",
    "tafeng",
    "taobao",
    "tmall",
    "yelp",
    "yelp2018",
]
