"""A random graph with the same degrees."""

from dataclasses import replace

import numpy as np

from kithrec._native import kernels
from kithrec._util.limits import Integer, RandomState, seed
from kithrec.data.graph import Graph
from kithrec.data.interactions import Interactions, as_dataset, as_interactions


def rewire(data: Interactions, *, swaps: int = 20, random_state: RandomState = None) -> Interactions:
    """The same data with a random graph in which every user has as many friends as before.

    A model that does as well on it owes nothing to who is friends with whom. A directed graph keeps its in- and
    out-degrees, and an undirected one stays symmetric.

    Parameters
    ----------
    data
        An `Interactions` with a friendship graph.
    swaps
        How many swaps of two links' ends to try, for each link.
    random_state
        A seed, or a NumPy generator to draw one from.

    Examples
    --------
    >>> import kithrec as kr
    >>> data = kr.datasets.synthetic(friends=8, random_state=0)
    >>> bool((kr.social.rewire(data).friends.sum(axis=1) == data.friends.sum(axis=1)).all())
    True
    """
    dataset = as_dataset(data)
    links, directed = dataset.require_graph("rewire")
    edges = links if directed else links.where(links.row_numbers() < links.indices)
    sources = edges.row_numbers()
    targets = np.array(edges.indices)
    attempts = Integer(0, 10**6)("swaps", swaps) * edges.nnz
    kernels.rewire(sources, targets, directed, attempts, seed("random_state", random_state))
    return as_interactions(replace(dataset, graph=Graph.from_links(sources, targets, links.n_rows, directed)), data)
