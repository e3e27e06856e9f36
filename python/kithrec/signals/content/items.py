"""What Blend learns from the items' features: where each item belongs, whether or not anyone has used it."""

from typing import NamedTuple

import numpy as np

from kithrec._util.arrays import Array, Floats, Mask, Positions, unit_rows
from kithrec._util.resources import release_freed_memory
from kithrec.data.catalog.features import Features
from kithrec.data.sparse import SparseRows
from kithrec.signals.content import likeness
from kithrec.signals.content.novelty import ArrivalRate, novelty_at_fit, novelty_of
from kithrec.signals.content.ridge import fit_projection, learning_rows, predict
from kithrec.signals.content.terms import Describer, Descriptions, TermCounts
from kithrec.training.array_specs import ITEMS, Axis, DenseSpec, SparseSpec, Specs
from kithrec.training.data import TrainingData

_HALF_CONFIDENCE_COUNT = 3  # With so many users, an item's vector counts half in what is learned from it.
_POPULARITY_SCALE = 0.25  # It puts the logarithm of an audience on the scale of a unit vector.
_PRESENCE_MARK = 1e-9
_LARGEST = 1e6
_MANY_NUMBERS = 1 << 24  # In the predictions. Room is made for so many.


class Content(NamedTuple):
    """What Blend keeps from the items' features. Without features, every array has an axis of length 0."""

    postings: SparseRows  # Terms × used items.
    feature_neighbours: SparseRows  # Used items × items.
    projection: Floats  # From a description to the next.
    predictions: Floats  # For each item, its unit vector and the logarithm of its audience. Zeros without features.
    novelty: Floats  # For each item, the logarithm of how much more it should be used than the holdout's unused one.
    arrival_rate: Floats  # The fields of an ArrivalRate, for the items that an update adds.

    @staticmethod
    def specs() -> Specs:
        width = Axis("prediction")
        return {
            "postings": SparseSpec(Axis("item term"), ITEMS, -_LARGEST, _LARGEST),
            "feature_neighbours": SparseSpec(ITEMS, ITEMS, 0, _LARGEST),
            "projection": DenseSpec((Axis("item input"), width), -_LARGEST, _LARGEST),
            "predictions": DenseSpec((ITEMS, width), -_LARGEST, _LARGEST),
            "novelty": DenseSpec((ITEMS,), -100, 100),
            "arrival_rate": DenseSpec((2,), 0, 1e14),
        }

    @classmethod
    def empty(cls, n_items: int) -> "Content":
        no_predictions = np.empty((0, 0), np.float32), np.empty((n_items, 0), np.float32)
        no_novelty = np.zeros(n_items, np.float32), np.array(ArrivalRate(), np.float32)
        return cls(SparseRows.empty(0, n_items), SparseRows.empty(n_items, n_items), *no_predictions, *no_novelty)

    @property
    def is_present(self) -> bool:
        return bool(self.predictions.shape[1])

    @property
    def directions(self) -> Floats:
        return self.predictions[:, :-1]

    @property
    def expected_popularity(self) -> Floats:
        """The logarithm of each item's predicted audience, less that of a typical item."""
        return np.asarray(self.predictions[:, -1] / _POPULARITY_SCALE)

    @property
    def is_placed(self) -> Array:
        return np.asarray(self.predictions.any(axis=1))

    def with_novelty(self, audiences: Array, rate: ArrivalRate) -> "Content":
        novelty = novelty_at_fit(self.is_placed & (audiences == 0), audiences, rate)
        return self._replace(novelty=novelty, arrival_rate=np.array(rate, np.float32))

    def with_items(
        self, describer: Describer, data: TrainingData, items: Positions, audiences: Array, is_new: Mask, threads: int
    ) -> "Content":
        """Place those of `items` that have no place yet. The others stay, whatever their new stock or price."""
        features = data.item_features
        if features is None or not self.is_present or not len(items := items[~self.predictions[items].any(axis=1)]):
            return self
        described = describer.describe(features.take(items))
        candidates = likeness.vector_candidates(audiences, len(describer.centres))
        vectors = (
            describer.describe(features.take(candidates)).vectors if len(describer.centres) else described.vectors[:0]
        )
        columns = likeness.nearest_used(described, items, self.postings, (candidates, vectors), threads)
        predictions = self.predictions.copy()
        predictions[items] = _predictions(described, self.projection, threads)
        novelty = self.novelty.copy()
        new = items[described.present & is_new[items]]
        novelty[new] = novelty_of(ArrivalRate(*self.arrival_rate.tolist()).lead_among(len(new)))
        neighbours = self.feature_neighbours.plus(columns)
        return self._replace(feature_neighbours=neighbours, predictions=predictions, novelty=novelty)


class Catalogue(NamedTuple):
    """The training items' descriptions, and what follows from them before there are any vectors."""

    describer: Describer
    descriptions: Descriptions
    postings: SparseRows
    neighbours: SparseRows
    is_telling: bool  # False where the log shows that no column says what goes together.

    @classmethod
    def of(
        cls, features: Features | None, audiences: Array, neighbours: SparseRows, threads: int
    ) -> "Catalogue | None":
        """Describe the items by the columns that tell the log's `neighbours`. None if no used item has any."""
        if features is None:
            return None
        term_counts = TermCounts.of(features)
        weights = likeness.column_weights(term_counts, neighbours, threads)
        describer, descriptions = term_counts.described(
            likeness.plain_weights(features) if weights is None else weights, 1
        )
        if not (descriptions.present & (audiences > 0)).any():
            return None
        postings = likeness.postings(descriptions, audiences, threads)
        candidates = likeness.vector_candidates(audiences, len(describer.centres))
        everything = np.arange(len(audiences), dtype=np.int32)
        nearest = likeness.nearest_used(
            descriptions, everything, postings, (candidates, descriptions.vectors[candidates]), threads
        )
        return cls(describer, descriptions, postings, nearest, weights is not None)

    def content(self, item_vectors: Floats, audiences: Array, threads: int) -> Content:
        """Fit the projection, and leave novelty unset. An item with no audience teaches nothing, so can be hidden."""
        confidence = audiences / (audiences + _HALF_CONFIDENCE_COUNT)
        rows = learning_rows(self.descriptions, confidence)
        targets = np.empty((len(rows), item_vectors.shape[1] + 1), np.float32)
        targets[:, :-1] = unit_rows(item_vectors[rows])
        targets[:, -1] = _POPULARITY_SCALE * np.log1p(audiences[rows])
        projection = fit_projection(self.descriptions.take(rows), targets, confidence[rows], threads)
        if item_vectors.size >= _MANY_NUMBERS:
            del targets
            release_freed_memory()
        predictions = _predictions(self.descriptions, projection, threads)
        none = Content.empty(len(audiences))
        return Content(self.postings, self.neighbours, projection, predictions, none.novelty, none.arrival_rate)


def _predictions(descriptions: Descriptions, projection: Floats, threads: int) -> Floats:
    """Return the predictions with unit vectors. Their length told how common an item's terms are, not who wants it."""
    predictions = predict(descriptions, projection, threads)
    vectors = predictions[:, :-1]
    vectors /= np.sqrt(np.einsum("ij,ij->i", vectors, vectors)).clip(min=1e-12)[:, None]
    # A description that predicts nothing, as when all its terms are those of unused items, still marks its item.
    predictions[descriptions.present & ~predictions.any(axis=1), -1] = _PRESENCE_MARK
    return predictions
