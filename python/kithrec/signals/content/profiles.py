"""What Blend learns from the users' features: how the taste of people like them differs from everyone's."""

from typing import NamedTuple

import numpy as np

from kithrec._util.arrays import Array, Floats, Positions, gather, unit_rows
from kithrec.data.catalog.features import Features
from kithrec.ranking.user_batch import UserBatch
from kithrec.signals.content.likeness import equal_weights
from kithrec.signals.content.ridge import fit_projection, learning_rows, predict
from kithrec.signals.content.terms import Describer, Descriptions, TermCounts
from kithrec.training.array_specs import USERS, Axis, DenseSpec, Specs

_LEAST_USERS = 2  # Of a term. One user's own would tell nothing of another, and would outlive their erasure.
_HALF_CONFIDENCE_COUNT = 3  # With so many likes, a user's vector counts half.
_FOLDS = 3
_LARGEST = 1e6


class Profiles(NamedTuple):
    """What Blend keeps from the users' features. Without features, both arrays have an axis of length 0."""

    profile_projection: Floats
    profiles: Floats  # Users × factors. Zeros without features.

    @staticmethod
    def specs() -> Specs:
        width = Axis("profile")
        return {
            "profile_projection": DenseSpec((Axis("user input"), width), -_LARGEST, _LARGEST),
            "profiles": DenseSpec((USERS, width), -_LARGEST, _LARGEST),
        }

    @classmethod
    def empty(cls, n_users: int) -> "Profiles":
        return cls(np.empty((0, 0), np.float32), np.empty((n_users, 0), np.float32))

    @property
    def is_present(self) -> bool:
        return bool(self.profiles.shape[1])

    def of_rows(self, describer: Describer, rows: UserBatch) -> Floats:
        profiles = gather(self.profiles, rows.user_numbers)
        if rows.features is not None and self.is_present:
            given = rows.features.present
            profiles[given] = predict(describer.describe(rows.features), self.profile_projection, 1)[given]
        return profiles

    def with_users(self, describer: Describer, features: Features | None, users: Positions, threads: int) -> "Profiles":
        if features is None or not (self.is_present and len(users)):
            return self
        profiles = self.profiles.copy()
        profiles[users] = predict(describer.describe(features.take(users)), self.profile_projection, threads)
        return self._replace(profiles=profiles)


class People(NamedTuple):
    """The training users' descriptions."""

    describer: Describer
    descriptions: Descriptions

    @classmethod
    def of(cls, features: Features | None) -> "People | None":
        if features is None:
            return None
        people = cls(*TermCounts.of(features).described(equal_weights(len(features.columns)), _LEAST_USERS))
        return people if people.descriptions.present.any() else None

    def profiles(self, user_vectors: Floats, lengths: Array, threads: int) -> Profiles:
        """Fit a projection from descriptions to `user_vectors`, and apply it. `lengths` counts each user's likes."""
        confidence = lengths / (lengths + _HALF_CONFIDENCE_COUNT)
        rows = learning_rows(self.descriptions, confidence)
        projection = fit_projection(
            self.descriptions.take(rows), unit_rows(user_vectors[rows]), confidence[rows], threads
        )
        return Profiles(projection, predict(self.descriptions, projection, threads))

    def profiles_of_strangers(self, user_vectors: Floats, lengths: Array, threads: int) -> Profiles:
        """Return profiles that are each learned from other users alone, as a newcomer's is."""
        folds = np.random.default_rng(0).integers(_FOLDS, size=len(lengths))
        profiles = np.zeros_like(user_vectors)
        for fold in range(_FOLDS):
            without = self.profiles(user_vectors, np.where(folds == fold, 0, lengths), threads)
            profiles[folds == fold] = without.profiles[folds == fold]
        return without._replace(profiles=profiles)
