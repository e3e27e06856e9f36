"""A graph with the same degrees and none of the meaning."""

import numpy as np

from .._limits import Integer, RandomState, seed
from .._native import kernels
from ._graph import Graph
from ._interactions import Interactions, as_interactions


def rewire(data: Interactions, *, swaps: int = 20, random_state: RandomState = None) -> Interactions:
    """The same data with a random graph in which every user has as many friends as before.

    A model that does as well on it owes nothing to who is friends with whom. A directed graph keeps its in- and
    out-degrees, and an undirected one stays symmetric.

    Parameters
    ----------
    swaps
        How many swaps of two links' ends to try, for each link.

    Examples
    --------
    >>> import kithrec as kr
    >>> data = kr.datasets.synthetic(friends=8, random_state=0)
    >>> bool((kr.social.rewire(data).friends.sum(axis=1) == data.friends.sum(axis=1)).all())
    True
    """
    data = as_interactions(data, "data")
    links, directed = data._required_graph("rewire")
    once = links if directed else links.where(links.row_numbers() < links.indices)
    sources, targets = once.row_numbers(), np.array(once.indices)
    kernels.rewire(
        sources, targets, directed, Integer(0, 10**6)("swaps", swaps) * once.nnz, seed("random_state", random_state)
    )
    rewired = data._with(data._rows, data._log, data._low)
    rewired._graph = Graph.from_links(sources, targets, links.n_rows, directed)
    return rewired
