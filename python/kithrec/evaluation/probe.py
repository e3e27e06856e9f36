"""How well vectors tell labelled documents apart."""

import warnings
from collections.abc import Iterable
from typing import Any, NamedTuple

from kithrec._util.arrays import Array

_INVERSE_PENALTIES = (1, 10, 100)


class Labelled(NamedTuple):
    features: Any  # Dense or sparse.
    labels: Array | None


def _best_accuracies(
    classifiers: Iterable[Any], validation: Labelled, test: Labelled, patience: int
) -> tuple[float, float]:
    """Return the validation and test accuracy of the classifier that does best on validation data."""
    best = (-1.0, 0.0)
    misses = 0
    for classifier in classifiers:
        if (accuracy := classifier.score(*validation)) > best[0]:
            best = (accuracy, classifier.score(*test))
            misses = 0
        elif (misses := misses + 1) == patience:
            break
    return best


def linear_probe(fit: Labelled, validation: Labelled, test: Labelled) -> tuple[float, float]:
    """Return the validation and test accuracy of logistic regression on rows of unit length.

    The penalty falls until validation accuracy stops rising.
    """
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression
    from sklearn.preprocessing import normalize

    fit, validation, test = (Labelled(normalize(part.features), part.labels) for part in (fit, validation, test))
    path = (LogisticRegression(C=inverse, max_iter=200).fit(*fit) for inverse in _INVERSE_PENALTIES)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return _best_accuracies(path, validation, test, patience=1)


def supervised_mlp(fit: Labelled, validation: Labelled, test: Labelled, seed: int, epochs: int) -> tuple[float, float]:
    """Return the validation and test accuracy of a network with one hidden layer of 100 units, stopped early."""
    from sklearn.neural_network import MLPClassifier

    network = MLPClassifier((100,), learning_rate_init=0.003, random_state=seed)
    classes = sorted(set(() if fit.labels is None else fit.labels))
    return _best_accuracies(
        (network.partial_fit(*fit, classes=classes) for _ in range(epochs)), validation, test, patience=2
    )
