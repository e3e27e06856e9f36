"""The friendship graph: a square matrix over users, in which row u lists whom u follows."""

from typing import NamedTuple

import numpy as np

from kithrec._util.arrays import Array
from kithrec._util.messages import counted, note, quoted, warn
from kithrec.data.ids import Ids
from kithrec.data.sparse import SparseRows
from kithrec.errors import InputError

_FEW_USERS = 0.2


class Graph(NamedTuple):
    links: SparseRows  # Every value is 1.
    directed: bool

    @classmethod
    def from_links(cls, followers: Array, followed: Array, n_users: int, directed: bool) -> "Graph":
        """Build the graph: merge repeats, drop self-links, and mirror each link unless `directed`."""
        if loops := int(np.count_nonzero(followers == followed)):
            note(f"Left out {counted(loops, 'link')} from a user to themselves.")
            is_kept = followers != followed
            followers = followers[is_kept]
            followed = followed[is_kept]
        if not directed:
            both_ends = [followers, followed]
            followers = np.concatenate(both_ends)
            followed = np.concatenate(both_ends[::-1])
        return cls(SparseRows.from_triplets(followers, followed, None, (n_users, n_users), "max"), directed)


def check_match(source: str, users: Ids, active: Array, linked: Array) -> None:
    """Refuse a friends table in other IDs than the events. `active` and `linked` are positions in `users`."""
    active = np.unique(active)
    matched = int(np.isin(active, linked).sum())
    if not matched:
        raise InputError(
            f"{source} matches none of the {counted(len(active), 'user')}: it has IDs such as "
            f"{quoted(users.values[linked[0]])}, and they have IDs such as {quoted(users.values[active[0]])}. "
            "Use the same IDs in both, and check its columns."
        )
    if matched < _FEW_USERS * len(active):
        warn(f"{source} matches only {matched:,} of the {len(active):,} users. Check that both use the same IDs.")
