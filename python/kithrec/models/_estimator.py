"""A model's parameters and its fitted state, by scikit-learn's conventions."""

import copy
import inspect
from dataclasses import replace
from typing import Any, ClassVar, Self

from .._arrays import Array, Floats, read_only
from .._errors import InputError, NotFittedError
from .._limits import Integer, Limit, seed
from .._messages import listed, quoted
from .._resources import MOST_THREADS, thread_count
from ._fitted import Fitted

MOST_FACTORS = 2048

SHARED_LIMITS: dict[str, Limit] = {
    "factors": Integer(1, MOST_FACTORS),
    "epochs": Integer(1, 1_000_000),
    "threads": Integer(1, MOST_THREADS),
    "random_state": seed,
}


class Estimator:
    _limits: ClassVar[dict[str, Limit]] = SHARED_LIMITS  # Has an entry for each of the constructor's parameters.
    # Each parameter that a release lacked, with the value that keeps the behaviour of what that release stored.
    _added: ClassVar[dict[str, Any]] = {}
    _fitted: Fitted | None = None
    threads: int | None

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(self._added | state)
        if (fitted := self._fitted) is not None and self._added.keys() - fitted.params.keys():
            self._fitted = replace(fitted, params=self._added | fitted.params)

    def _store(self, scope: dict[str, Any]) -> None:
        """Keeps a constructor's arguments, given its locals()."""
        vars(self).update({name: value for name, value in scope.items() if name != "self"})

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The constructor's arguments, as they were given."""
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    def set_params(self, **params: Any) -> Self:
        """Changes arguments for the next `fit`. Only `threads` also affects a model that is already fitted."""
        known = self.get_params()
        for name in params:
            if name not in known:
                raise InputError(f"{type(self).__name__} has no parameter {quoted(name)}. It has {listed(known, 30)}.")
        vars(self).update(params)
        return self

    def __repr__(self) -> str:
        given = ", ".join(f"{name}={value!r}" for name, value in self.get_params().items() if value is not None)
        return f"{type(self).__name__}({given})"

    @classmethod
    def _checked(cls, params: dict[str, Any]) -> dict[str, Any]:
        """Plain values within their limits. None stays, to be chosen from the data."""
        return {name: None if value is None else cls._limits[name](name, value) for name, value in params.items()}

    def _thread_count(self) -> int:
        return thread_count(None if self.threads is None else Integer(1, MOST_THREADS)("threads", self.threads))

    def _frozen(self) -> Self:
        """A model that shares this one's state, and that a later fit or update of either leaves alone."""
        return copy.copy(self)

    def _holding(self, fitted: Fitted) -> Self:
        model = self._frozen()
        model._fitted = fitted
        return model

    @property
    def _state(self) -> Fitted:
        if self._fitted is None:
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self._fitted

    @property
    def params_(self) -> dict[str, Any]:
        """The value that each parameter had in the fit. `epochs` counts those behind the vectors that were kept."""
        return dict(self._state.params)

    @property
    def user_ids_(self) -> Array:
        """The ID of each row of `user_embeddings_`."""
        return self._state.users.values

    @property
    def item_ids_(self) -> Array:
        """The ID of each row of `item_embeddings_`."""
        return self._state.items.values

    @property
    def user_embeddings_(self) -> Floats:
        """float32, users × factors, read-only. A row of zeros marks a user who is ranked for by popularity."""
        return read_only(self._state.learned.user_vectors)

    @property
    def item_embeddings_(self) -> Floats:
        """float32, items × factors, read-only."""
        return read_only(self._state.learned.item_vectors)

    @property
    def item_bias_(self) -> Floats:
        """float32, read-only: what is added to every user's score of each item."""
        return read_only(self._state.learned.item_bias)

    @property
    def validation_scores_(self) -> list[float]:
        """The validation metric after each epoch that was run; empty without `validation`."""
        return list(self._state.validation_scores)

    @property
    def fit_id_(self) -> str:
        """A digest of the vectors. Vectors from models whose IDs differ must not be mixed."""
        return self._state.fit_id
