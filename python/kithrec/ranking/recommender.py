"""Recommender: the one way to a list. Python, the command line, HTTP, evaluation and Dask all come through it."""

from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from kithrec._util.arrays import Array, Mask, Positions
from kithrec._util.messages import counted, listed, option, warn
from kithrec.data.sparse import SparseRows
from kithrec.ranking.fitted import Fitted
from kithrec.ranking.options import DEFAULT_LENGTH
from kithrec.ranking.queries import Queries
from kithrec.ranking.reasons import strongest_reasons
from kithrec.ranking.request import ListRequest
from kithrec.ranking.results import ListReasons, Lists, Results
from kithrec.ranking.rules import Rules
from kithrec.ranking.same_group import same_groups
from kithrec.ranking.scorer import BATCH_QUERIES, query_batches
from kithrec.ranking.user_batch import UserBatch
from kithrec.ranking.user_items import UserItems
from kithrec.ranking.visits import with_cart, with_session


class Recommender(NamedTuple):
    """Makes one fitted model's lists, in its row and column numbers. It keeps nothing, so any thread may use it."""

    state: Fitted
    threads: int

    def recommend(self, users: UserBatch, request: ListRequest) -> Lists:
        """Return a list for each of `users`."""
        count = users.user_numbers.size
        if count and (request.session or request.cart):
            parts = query_batches(count)
            return Lists.joined([self._recommend_visiting(users.take(rows), request) for rows in parts], parts)
        if count > BATCH_QUERIES and (batches := self._batches(count, request)):
            return Lists.joined([self._recommend_batch(users.take(rows), request) for rows in batches], batches)
        return self._recommend_batch(users, request)

    def _batches(self, count: int, request: ListRequest) -> list[Array] | None:
        """Return the users in parts, where a step takes more memory for each than their list does."""
        if _searches_catalogue(request):
            if not (self.state.weights.has_sparse_term or request.options["reasons"] or request.options["offset"]):
                return None
            request.rules.list_length(self.state.scorer, count, request.n)  # Refuses lists that would not fit.
        return query_batches(count)

    def _recommend_visiting(self, users: UserBatch, request: ListRequest) -> Lists:
        """Add the sessions and carts. Users with neither are ranked for apart, so that their stored vectors hold."""
        count = users.user_numbers.size
        session = request.session and request.session.rows_of(users.ids, count)
        cart = request.cart and request.cart.rows_of(users.ids, count)
        is_visiting = np.any([part.lengths() > 0 for part in (session, cart) if part], axis=0)
        if not is_visiting.any():
            return self._recommend_batch(users, request)
        rows = np.flatnonzero(is_visiting)
        visitors = users.take(rows)
        if session:
            visitors = with_session(self.state, visitors, session.take(rows))
        if cart:
            visitors = with_cart(self.state, visitors, cart.take(rows))
        lists = self._recommend_batch(visitors, request)
        if not len(others := np.flatnonzero(~is_visiting)):
            return lists
        return Lists.joined([lists, self._recommend_batch(users.take(others), request)], [rows, others]).by_query()

    def _recommend_batch(self, users: UserBatch, request: ListRequest) -> Lists:
        """The steps: query, search under the boosts and rules, candidates with no score, pins, the page, reasons."""
        campaign = request.campaign
        scorer = campaign.search if campaign else self.state.scorer
        depth = request.depth
        queries = self.query(users)
        excluded = own = self.excluded(users, request.options["exclude_seen"])
        if users.cart is not None:
            excluded = excluded.union(users.cart)
        if request.denied is not None:
            denied, columns = request.denied
            excluded = excluded.union(denied.rows_of(users.ids, excluded.n_rows).with_columns(columns, scorer.n_items))
        if _searches_catalogue(request):
            found = request.rules.top_n(scorer, queries, depth, excluded, self.threads).flattened()
        else:
            scores = scorer.score_candidates(queries, self._offered(users, request, own), excluded, self.threads)
            found = request.rules.best_of(scores, depth, self.threads)
            if request.candidates is not None and request.n is DEFAULT_LENGTH and not request.options["offset"]:
                _warn_of_cut_lists(scores, found, request)
        lists = Lists(found) if request.new_candidates is None else _with_new_candidates(found, users, request)
        if campaign and campaign.pin_ranks:
            lists = Lists(campaign.placed(lists.found, queries, self.threads), None, lists.new_ids)
        if request.options["offset"] or depth > request.n:
            lists = lists.page(request.options["offset"], request.last_rank)
        if request.options["reasons"]:
            lists = lists._replace(reasons=self._reasons(users, lists.found, request))
        return lists

    def _reasons(self, users: UserBatch, found: Results, request: ListRequest) -> ListReasons:
        """Return the model's reasons, except for pinned items and for candidates that it does not know."""
        if request.campaign is None and request.new_candidates is None:
            return strongest_reasons(self.state, users, found, self.threads)
        is_earned = found.items >= 0
        words = np.where(is_earned, "pinned", "new").astype(object)
        reasons = ListReasons(words, np.full(len(words), -1, np.int32), np.zeros(len(words), bool))
        if request.campaign:
            is_earned &= request.campaign.rank_of[found.items] == 0
        earned = strongest_reasons(self.state, users, found.take(is_earned), self.threads)
        for whole, part in zip(reasons, earned, strict=True):
            whole[is_earned] = part
        return reasons

    def query(self, users: UserBatch) -> Queries:
        """Return the users' side of the score."""
        if users.is_stored:
            return self.state.stored_queries(users.user_numbers, self.threads, users)
        return self.state.queries(users, self.threads)

    def excluded(self, users: UserBatch, exclude_seen: bool) -> SparseRows:
        """Return what each user's list leaves out: all that they have seen, or else their dislikes."""
        if not exclude_seen:
            return users.history.dislikes()
        if self.state.histories is None and users.is_stored and (users.user_numbers >= 0).any():
            remedy = f"Pass {option('exclude_seen', False)}, and list seen items with {option('deny')}."
            self.state.require_histories("leaving out what a user has seen", remedy)
        return users.had() if users.seen is None else users.had().union(users.seen)

    def _offered(self, users: UserBatch, request: ListRequest, own: SparseRows) -> SparseRows:
        """Return the items to score for each user: those among their candidates, their allowed items and their own."""
        tables = [table for table in (request.candidates, request.allowed) if table is not None]
        parts = [table.rows_of(users.ids, users.history.n_rows) for table in tables]
        if request.options["only_seen"]:
            if users.is_stored and (users.user_numbers >= 0).any():
                self.state.require_histories(option("only_seen", True))
            parts.append(users.kept())
        offered, *others = parts
        for allowed in others:
            offered = offered.where(_has(allowed, offered))
        if not request.is_exclusion_stated:  # By that default, `own` is all that each user has seen.
            is_seen = _has(own, offered) & ~_has(users.history.dislikes(), offered)
            if (is_seen if users.cart is None else is_seen & ~_has(users.cart, offered)).any():
                warn(
                    f"Candidates that a user already has were left out. Pass {option('exclude_seen', False)} to get "
                    f"every candidate back; {option('exclude_seen', True)} confirms it."
                )
        return offered

    def similar(self, side: Literal["user", "item"], rows: Positions, ids: Array, request: ListRequest) -> Results:
        """Return the nearest others to each of those users or items. A warning gives the `ids` of any that get none."""
        state = self.state
        request.refuse_pairs("similar items are for no one user")
        neighbours = state.weights.item_neighbours() if side == "item" else None
        if neighbours is not None:
            neighbours = neighbours.take(rows)
        has_any = state.cosine_index(side).has_direction[rows] if neighbours is None else neighbours.lengths() > 0
        if not has_any.all():
            whom = f"{counted(len(ids[~has_any]), side)} ({listed(ids[~has_any], 3)})"
            lacking = "vector" if neighbours is None else "neighbour"
            warn(f"{state.model_name} learned no {lacking} for {whom}, so they have no similar {side}s.")

        def nearest(asked: Array, rules: Rules) -> Results:
            if neighbours is not None:
                found = rules.best_of(neighbours.take(asked), request.last_rank, self.threads)
            else:
                search = state.cosine_index(side).nearest_to_own
                approximate = request.options["approximate"]
                found = search(rows[asked], request.last_rank, self.threads, rules, approximate).flattened()
            return found._replace(queries=asked[found.queries]).take(found.ranks > request.options["offset"])

        asked = np.flatnonzero(has_any)
        if not request.options["same"]:
            return nearest(asked, request.rules)
        assert state.item_features is not None
        parts = [nearest(asked[:0], request.rules)]  # So that there is one.
        allowed = request.rules.allowed
        for places, is_member in same_groups(state.item_features, request.options["same"], rows[asked], ids[asked]):
            rules = replace(request.rules, allowed=is_member if allowed is None else is_member & allowed)
            parts.append(nearest(asked[places], rules))
        return Lists(Results._make(map(np.concatenate, zip(*parts, strict=True)))).by_query().found


def _searches_catalogue(request: ListRequest) -> bool:
    return request.candidates is None and request.allowed is None and not request.options["only_seen"]


def _has(rows: SparseRows, entries: SparseRows) -> Mask:
    """Return whether `rows` has each entry of `entries`, which has the same shape."""
    return rows.contains(entries.row_numbers(), entries.indices)


def _warn_of_cut_lists(scores: SparseRows, found: Results, request: ListRequest) -> None:
    if (allowed := request.rules.allowed) is not None:
        scores = scores.where(allowed[scores.indices])
    if (scores.lengths()[found.queries[found.ranks == request.n]] > request.n).any():
        warn(
            f"Only the best {request.n} of a user's candidates came back. Give n for another number, or to confirm it."
        )


def _with_new_candidates(found: Results, users: UserBatch, request: ListRequest) -> Lists:
    """Go on with each short list by the user's candidates that the model does not know, in the order given."""
    assert request.new_candidates is not None
    items = request.new_candidates.items
    new = request.new_candidates.rows_of(users.ids, users.history.n_rows)
    for name, table in request.tables().items():
        if name != "candidates" and isinstance(table, UserItems):
            new = new.where(table.contains(users.ids, items, new) == (name == "allow"))
    queries, columns, places, _ = Results.of_rows(new, request.last_rank)
    ranks = places + np.bincount(found.queries, minlength=new.n_rows)[queries]
    kept = ranks <= request.depth
    return Lists(found).with_new_items(queries[kept], ranks[kept], items.values[columns[kept]])
