"""What a model is told about the users whom it encodes or ranks for."""

from typing import NamedTuple

import numpy as np

from kithrec._util.arrays import Array, Mask, Positions, gather
from kithrec.data.catalog.features import Features
from kithrec.data.event_log import EventLog
from kithrec.data.graph import Graph
from kithrec.data.sparse import SparseRows


class UserBatch(NamedTuple):
    """A row for each user: what they used, and whom they follow."""

    history: SparseRows  # Over the model's items.
    links: SparseRows  # Over the model's users.
    user_numbers: Positions  # Which of the model's users each one is, or -1 for someone new.
    log: EventLog | None = None  # For models that use times or kinds. A history in no known order has an empty row.
    features: Features | None = None  # Those that came with a query, which take the place of any in the model.
    seen: SparseRows | None = None  # Other pairs that count as seen: low ratings, and returns.
    ids: Array | None = None  # The caller's, by which a request's pairs find their users. A guest has none.
    is_stored: bool = False  # Whether the rows are the model's own, so that its stored vectors hold for them.
    # What is in each user's cart. Its items are in `history` too, and in `log` as the latest target events: one basket.
    cart: SparseRows | None = None
    in_session: Mask | None = None  # Who is on the site now, with what they have just done at the end of `log`.

    @classmethod
    def of_new_users(cls, history: SparseRows, links: SparseRows) -> "UserBatch":
        return cls(history, links, np.full(history.n_rows, -1, np.int32))

    @classmethod
    def of_all_users(cls, history: SparseRows, graph: Graph | None) -> "UserBatch":
        links = SparseRows.empty(history.n_rows, history.n_rows) if graph is None else graph.links
        return cls(history, links, np.arange(history.n_rows, dtype=np.int32))

    def take(self, rows: Array) -> "UserBatch":
        """Return the given rows. In a batch with no IDs, -1 gives someone new of whom nothing is known."""
        return UserBatch(
            self.history.take(rows),
            self.links.take(rows),
            gather(self.user_numbers, rows, -1),
            self.log and self.log.take(rows),
            self.features and self.features.take(rows),
            self.seen and self.seen.take(rows),
            None if self.ids is None else self.ids[rows],
            self.is_stored,
            self.cart and self.cart.take(rows),
            None if self.in_session is None else self.in_session[rows],
        )

    def browsed(self) -> SparseRows | None:
        """Return the pairs of `history` that have only other kinds of event, such as views; None without such kinds."""
        is_browsed = self.log and self.log.is_browsed(self.history)
        return None if is_browsed is None else self.history.where(is_browsed)

    def had(self) -> SparseRows:
        """Return the pairs of `history` that count as seen: all but the browsed ones."""
        is_browsed = self.log and self.log.is_browsed(self.history)
        return self.history if is_browsed is None else self.history.where(~is_browsed)

    def kept(self) -> SparseRows:
        """Return the likes to offer again. With kinds, those need a target event that was not taken back."""
        likes = self.history.likes()
        if (log := self.log) is None or log.kinds is None:
            return likes
        standing = log.is_standing_target()
        bought = SparseRows.from_triplets(log.row_numbers()[standing], log.items[standing], None, likes.shape)
        owners = likes.row_numbers()
        return likes.where(bought.contains(owners, likes.indices) | (log.lengths() == 0)[owners])

    def friends_and_self(self) -> SparseRows:
        """Whom each one follows, and themselves if the model knows them."""
        known = np.flatnonzero(self.user_numbers >= 0)
        return self.links.union(SparseRows.from_triplets(known, self.user_numbers[known], None, self.links.shape))
