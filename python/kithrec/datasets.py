"""Public data sets, and a generator of synthetic ones.

A loader reads its files under the folder that ``KITHREC_DATA`` names. Where they are not there and the publisher has an
address, it downloads them into the user's cache, once. None of the sets has an open licence: see each loader's terms.
"""

from kithrec.data.datasets.loaders import delicious, filmtrust, gowalla, lastfm, newsgroups, yelp
from kithrec.data.datasets.synthetic import synthetic

__all__ = ["delicious", "filmtrust", "gowalla", "lastfm", "newsgroups", "synthetic", "yelp"]
