"""SocialWMF's weights and training: a plain WMF, whose users are then moved towards their friends."""

import warnings
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from kithrec._util.arrays import Floats
from kithrec._util.limits import Limit, Real
from kithrec.data.dataset import Dataset
from kithrec.data.ids import Ids
from kithrec.data.sparse import SparseRows
from kithrec.errors import KithrecWarning
from kithrec.evaluation.evaluator import evaluate
from kithrec.evaluation.holdout import random_entries
from kithrec.evaluation.rankers import QueryRanker
from kithrec.models.als.training import Als, AlsTrainer
from kithrec.models.als.update import with_rows_solved
from kithrec.models.als.weights import AlsWeights
from kithrec.models.common.friend_votes import FriendVotes
from kithrec.ranking.shares import Pairs, Shares
from kithrec.ranking.user_batch import UserBatch
from kithrec.training.algorithm import Problem, Trainer
from kithrec.training.array_specs import Specs
from kithrec.training.data import TrainingData
from kithrec.training.loop import TrainingHooks, begin_fit
from kithrec.training.search_space import LinearRange, LogRange, Range
from kithrec.training.update import Change
from kithrec.training.weights import Params, queries_of_vectors, require_bounded

_DEFAULT_FADE = 4.0
_STRENGTHS = (0.0, 0.1, 0.25, 0.5, 0.8, 1.2)
_UNTESTED_STRENGTH = 0.5
_TRIAL_EPOCHS = 4
_TRIAL_HISTORIES = (0, 3)
_LEAST_TRIAL_USERS = 10
_MOST_TRIAL_USERS = 2000


def _friends_weight(rows: UserBatch, params: Params) -> Floats:
    weight = params["friend_strength"] / (1 + (rows.history.likes().lengths() / params["friend_fade"]) ** 2)
    return np.asarray(weight, np.float32)


def _with_friends(plain: Floats, rows: UserBatch, votes: FriendVotes, params: Params, threads: int) -> Floats:
    vectors: Floats = plain + _friends_weight(rows, params)[:, None] * votes.mean_of_friends(rows.links, threads)
    return vectors


def _votes_of(plain: Floats, links: SparseRows) -> FriendVotes:
    return FriendVotes.of(plain, np.count_nonzero(plain, axis=1) > 0, links)


@dataclass(frozen=True, eq=False, kw_only=True)
class SocialAlsWeights(AlsWeights):
    uses_friends: ClassVar[bool] = True

    votes: Floats
    average_vote: Floats

    @classmethod
    def specs(cls, params: Params) -> Specs:
        return super().specs(params) | FriendVotes.specs(params["factors"])

    @property
    def friend_votes(self) -> FriendVotes:
        return FriendVotes(self.votes, self.average_vote)

    def encode(self, rows: UserBatch, threads: int) -> Floats:
        return _with_friends(super().encode(rows, threads), rows, self.friend_votes, self.params, threads)

    def exact_shares(self, pairs: Pairs, threads: int) -> Shares:
        friends, average = self.friend_votes.shares(pairs.links, self.item_vectors, pairs.items, threads)
        weights = _friends_weight(pairs.rows, self.params)[pairs.users]
        own = super().exact_shares(pairs, threads).items
        return Shares(own, weights[pairs.links.row_numbers()] * friends, {"average friend": weights * average})


class SocialAls(Als):
    weights_type = SocialAlsWeights
    limits: ClassVar[dict[str, Limit]] = Als.limits | {"friend_strength": Real(0, 1000), "friend_fade": Real(1e-3, 1e9)}

    def start(self, problem: Problem[AlsWeights]) -> Trainer[AlsWeights]:
        params = problem.params | {"friend_fade": problem.params["friend_fade"] or _DEFAULT_FADE}
        if params["friend_strength"] is None:
            params["friend_strength"] = _best_strength(replace(problem, params=params))
        previous = problem.warm_start
        if isinstance(previous, SocialAlsWeights):
            previous = replace(previous, user_vectors=previous.friend_votes.voters_vectors())
        return _SocialTrainer(self.name, Problem(problem.data, params, previous))

    def updated(self, weights: AlsWeights, change: Change, threads: int) -> AlsWeights:
        weights = weights.realigned(change.old_user_rows, change.old_item_rows)
        assert isinstance(weights, SocialAlsWeights)
        everyone = change.all_users()
        votes = weights.friend_votes
        solved = with_rows_solved(replace(weights, user_vectors=votes.voters_vectors()), change, threads)
        plain = solved.user_vectors
        users = votes.renew(plain, plain.any(axis=1).astype(bool), everyone.links, change.users)
        weights.user_vectors[users] = _with_friends(plain[users], everyone.take(users), votes, weights.params, threads)
        require_bounded(weights.user_vectors[users])
        return replace(weights, item_vectors=solved.item_vectors, idf=solved.idf)

    def search_space(self, rows: SparseRows, defaults: Params) -> dict[str, Range]:
        """Add narrow ranges for the friends' part. It matters most to newcomers, of whom a validation split has few."""
        strength = defaults["friend_strength"]
        return super().search_space(rows, defaults) | {
            "friend_strength": LinearRange(strength / 2, max(2 * strength, 0.1)),
            "friend_fade": LogRange.around(defaults["friend_fade"], 2, 4),
        }


class _SocialTrainer(AlsTrainer):
    def __init__(self, name: str, problem: Problem[AlsWeights]) -> None:
        super().__init__(name, problem)
        self._everyone = problem.all_users()

    def weights(self, in_a_hurry: bool) -> SocialAlsWeights:
        plain = super().weights(in_a_hurry)
        votes = _votes_of(plain.user_vectors, self._everyone.links)
        vectors = _with_friends(plain.user_vectors, self._everyone, votes, self.params, self._threads)
        arrays = {name: getattr(plain, name) for name in AlsWeights.specs(self.params)}
        return SocialAlsWeights.from_arrays(self.params, arrays | votes._asdict() | {"user_vectors": vectors})


def _best_strength(problem: Problem[AlsWeights]) -> float:
    """Return the strength that ranks best for some users who are left out of a fit, and given short histories."""
    data = problem.data
    threads = problem.threads
    links = problem.all_users().links
    likes = data.rows.likes()
    lengths = likes.lengths()
    eligible = np.flatnonzero((lengths > 1) & (links.lengths() > 0))
    if (count := min(len(eligible) // 5, _MOST_TRIAL_USERS)) < _LEAST_TRIAL_USERS:
        return _UNTESTED_STRENGTH
    rng = np.random.default_rng(problem.params["random_state"])
    tried = np.sort(rng.choice(eligible, count, replace=False))
    is_tried = np.isin(np.arange(len(lengths)), tried)

    rest = Dataset(data.rows.where(~is_tried[data.rows.row_numbers()]), data.users, data.items, is_text=data.is_text)
    trial: Problem[AlsWeights] = Problem(TrainingData.of(rest, False), problem.params | {"epochs": _TRIAL_EPOCHS})
    with warnings.catch_warnings(action="ignore", category=KithrecWarning):  # The real fit gives the same warnings.
        state = begin_fit(Als("WMF"), trial, TrainingHooks()).run()
    votes = _votes_of(state.weights.user_vectors, links)
    their_likes = likes.take(tried)
    scores = np.zeros(len(_STRENGTHS))
    for length in _TRIAL_HISTORIES:
        known = random_entries(their_likes.indptr, np.minimum(lengths[tried] - 1, length), rng)
        rows = UserBatch.of_new_users(their_likes.where(known), links.take(tried))
        plain = state.weights.encode(rows, threads)
        test = Dataset(their_likes.where(~known), Ids(tried), data.items)
        for place, strength in enumerate(_STRENGTHS):
            vectors = _with_friends(plain, rows, votes, problem.params | {"friend_strength": strength}, threads)
            ranker = QueryRanker(
                test.users, data.items, state.scorer, queries_of_vectors(vectors), rows.history, threads
            )
            scores[place] += evaluate(ranker, test, metrics="ndcg@20")["ndcg@20"]
    return _STRENGTHS[int(scores.argmax())]
