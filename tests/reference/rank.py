"""Top-N by sorting every score."""

import numpy as np


def top_n(scores, left_out, n):
    """For each row, the best columns that are not left out; ties go to the lower column."""
    ordered = np.argsort(-scores, axis=1, kind="stable")
    return [row[~banned[row]][:n].tolist() for row, banned in zip(ordered, left_out, strict=True)]


def scores_of(model, train):
    """Users × items, with popularity for the users who have no vector."""
    vectors = model.user_embeddings_.astype(float)
    scores = vectors @ model.item_embeddings_.T + model.item_bias_
    scores[~vectors.any(axis=1)] = (train.matrix.toarray() > 0).mean(axis=0)
    return scores
