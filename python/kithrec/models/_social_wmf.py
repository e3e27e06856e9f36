"""WMF in which a user leans on their friends' taste, the harder the less history they have."""

import warnings
from dataclasses import replace
from typing import Any, ClassVar, Literal

import numpy as np

from .._arrays import Floats
from .._errors import KithrecWarning
from .._limits import Limit, RandomState, Real
from ..data._assembly import Parts
from ..data._blocks import Whole
from ..data._corpus import Corpus
from ..data._ids import Ids
from ..data._interactions import Interactions
from ..data._splits import random_pairs
from ..evaluation._evaluate import evaluate
from ._als_training import AlsTrainer
from ._changes import Change
from ._explaining import Shares
from ._fitted import Fitted, Learned
from ._friends_taste import friends_shares, friends_taste, own_vectors, recast, vote_shapes, votes
from ._ranges import Range, Scale, Span
from ._requests import NewRows
from ._training import Trainer
from ._wmf import WMF, Factorisation, revise_factors

_STRENGTHS = (0.0, 0.1, 0.25, 0.5, 0.8, 1.2)
_UNTESTED_STRENGTH = 0.5
_TRIAL_HISTORIES = (0, 3)
_LEAST_TRIAL_USERS, _MOST_TRIAL_USERS = 10, 2000


class SocialWMF(Factorisation):
    """:class:`WMF`, with each user's vector moved towards the mean of their friends' vectors.

    A user with ``n`` likes gets ``own + friend_strength / (1 + (n / friend_fade)²) · mean``. So a newcomer gets their
    friends' taste, and a long history stands alone. The parameters are those of :class:`WMF`, and these:

    Parameters
    ----------
    friend_strength
        By default the best in a trial on some of the training users, which takes a second fit. That is 0, and so plain
        WMF, where the graph does not help.
    friend_fade
        The number of likes at which the friends' part has halved.

    Examples
    --------
    >>> import kithrec as kr
    >>> model = kr.SocialWMF(random_state=0).fit(kr.datasets.synthetic(friends=10, names=True, random_state=0))
    >>> model.recommend_for(friends=["jazz-fan-001", "jazz-fan-002"], n=1)["item"].str.startswith("jazz").item()
    True
    """

    _name = "SocialWMF"
    _uses_friends = True
    _limits: ClassVar[dict[str, Limit]] = Factorisation._limits | {
        "friend_strength": Real(0, 1000),
        "friend_fade": Real(1e-3, 1e9),
    }

    def __init__(
        self,
        *,
        factors: int | None = None,
        alpha: float | None = None,
        regularization: float | None = None,
        regularization_exponent: float | None = None,
        weighting: Literal["binary", "linear", "log", "bm25", "tfidf"] | None = None,
        friend_strength: float | None = None,
        friend_fade: float | None = None,
        epochs: int | None = None,
        threads: int | None = None,
        random_state: RandomState = None,
    ) -> None:
        self._store(locals())

    def _start(self, data: Interactions, params: dict[str, Any], old: Learned | None) -> Trainer:
        return _SocialTrainer(self._name, data, params, old and old._replace(user_vectors=own_vectors(old.extra)))

    def _encode(self, fitted: Fitted, rows: NewRows, threads: int) -> Floats:
        return _leaned(super()._encode(fitted, rows, threads), rows, fitted.learned.extra, fitted.params, threads)

    def _revise(self, change: Change, threads: int) -> None:
        learned, everyone = change.fitted.learned, change.everyone()
        revise_factors(change, own := own_vectors(learned.extra), threads)
        users = recast(learned.extra, own, own.any(axis=1).astype(bool), everyone.links, change.users)
        rows = everyone.take(users)
        learned.user_vectors[users] = _leaned(own[users], rows, learned.extra, change.fitted.params, threads)

    def _shares(self, fitted: Fitted, row: NewRows, item: int, threads: int) -> Shares:
        friends, average = friends_shares(row.links.indices, fitted.learned.extra, fitted.learned.item_vectors[item])
        lean = float(_lean(row, fitted.params)[0])
        return Shares(super()._shares(fitted, row, item, threads).items, lean * friends, lean * average)

    def _ranges(self, data: Interactions, defaults: dict[str, Any]) -> dict[str, Range]:
        """Narrow, since these two matter most to newcomers, of whom a validation split has few."""
        strength, fade = defaults["friend_strength"], defaults["friend_fade"]
        own = {"friend_strength": Span(strength / 2, max(2 * strength, 0.1)), "friend_fade": Scale.around(fade, 2, 4)}
        return super()._ranges(data, defaults) | own

    @classmethod
    def _extra_shapes(cls, params: dict[str, Any], n_users: int, n_items: int) -> dict[str, tuple[int, ...]]:
        return super()._extra_shapes(params, n_users, n_items) | vote_shapes(n_users, params["factors"])


def _votes(own: Floats, everyone: NewRows) -> dict[str, Floats]:
    return votes(own, np.count_nonzero(own, axis=1) > 0, everyone.links)


def _lean(rows: NewRows, params: dict[str, Any]) -> Floats:
    lean = params["friend_strength"] / (1 + (rows.history.likes().lengths() / params["friend_fade"]) ** 2)
    return np.asarray(lean, np.float32)


def _leaned(own: Floats, rows: NewRows, extra: dict[str, Floats], params: dict[str, Any], threads: int) -> Floats:
    leaned: Floats = own + _lean(rows, params)[:, None] * friends_taste(rows.links, extra, threads)
    return leaned


class _SocialTrainer(AlsTrainer):
    def __init__(self, name: str, data: Interactions, params: dict[str, Any], old: Learned | None) -> None:
        params = params | {"friend_fade": params["friend_fade"] or 4.0}
        if params["friend_strength"] is None:
            params["friend_strength"] = _best_strength(data, params)
        super().__init__(name, Whole(data._rows), isinstance(data, Corpus), params, old)
        self._everyone = NewRows.of_training(data._rows, data._graph)

    def snapshot(self, hurried: bool) -> Learned:
        plain = super().snapshot(hurried)
        extra = plain.extra | _votes(plain.user_vectors, self._everyone)
        vectors = _leaned(plain.user_vectors, self._everyone, extra, self.params, self.params["threads"])
        return plain._replace(user_vectors=vectors, extra=extra)


def _best_strength(data: Interactions, params: dict[str, Any]) -> float:
    """Fits without some users, treats them as newcomers with short histories, and ranks the rest of their likes."""
    everyone, threads, likes = NewRows.of_training(data._rows, data._graph), params["threads"], data._rows.likes()
    lengths, rng = likes.lengths(), np.random.default_rng(params["random_state"])
    eligible = np.flatnonzero((lengths > 1) & (everyone.links.lengths() > 0))
    if (count := min(len(eligible) // 5, _MOST_TRIAL_USERS)) < _LEAST_TRIAL_USERS:
        return _UNTESTED_STRENGTH
    tried = np.sort(rng.choice(eligible, count, replace=False))
    is_tried = np.isin(np.arange(len(lengths)), tried)

    plain = WMF().set_params(**{name: params[name] for name in WMF().get_params()} | {"epochs": 4})
    with warnings.catch_warnings(action="ignore", category=KithrecWarning):  # The real fit gives the same warnings.
        fitted = plain.fit(
            data._with(data._rows.where(~is_tried[data._rows.row_numbers()]), None), progress=False
        )._state
    cast, own_likes, scores = (
        _votes(fitted.learned.user_vectors, everyone),
        likes.take(tried),
        np.zeros(len(_STRENGTHS)),
    )
    for length in _TRIAL_HISTORIES:
        known = random_pairs(own_likes, np.minimum(lengths[tried] - 1, length), rng)
        rows = NewRows.of_strangers(fitted, own_likes.where(known), everyone.links.take(tried))
        own = plain._encode(fitted, rows, threads)
        test = Interactions._of(Parts(own_likes.where(~known), Ids(tried), data._items))
        for place, strength in enumerate(_STRENGTHS):
            learned = fitted.learned._replace(
                user_vectors=_leaned(own, rows, cast, params | {"friend_strength": strength}, threads)
            )
            plain._fitted = replace(fitted, users=test._users, history=rows.history, low=None, learned=learned)
            scores[place] += evaluate(plain, test, metrics="ndcg@20")["ndcg@20"]
    return _STRENGTHS[int(scores.argmax())]
