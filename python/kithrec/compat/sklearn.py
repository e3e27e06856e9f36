"""Any kithrec model as a scikit-learn transformer. It needs the extra ``text``."""

from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array

from kithrec._util.arrays import Array, Floats, unit_rows
from kithrec._util.extras import require_extra
from kithrec._util.limits import RandomState, flag
from kithrec.data.corpus import Corpus
from kithrec.data.interactions import Interactions
from kithrec.data.tokeniser import is_texts
from kithrec.errors import InputError, InputTypeError
from kithrec.models.als.wmf import WMF
from kithrec.models.base import Model

require_extra("sklearn", "text", "kithrec.compat.sklearn")

from sklearn.base import BaseEstimator, TransformerMixin, clone  # noqa: E402
from sklearn.utils.validation import check_is_fitted, validate_data  # noqa: E402

__all__ = ["Embedder"]


class Embedder(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Turns texts, or the rows of a matrix, into a model's vectors.

    Parameters
    ----------
    model
        A model, by default ``WMF()``. It is copied, and the fitted copy is `model_`. A grid reaches its parameters as
        ``model__factors``.
    corpus_options
        For texts: options of :meth:`Corpus.from_texts`, such as ``{"max_words": 5000}``.
    normalize
        Whether vectors are scaled to unit length, which suits a linear classifier.
    random_state
        Seeds the model, unless it has a seed of its own.

    Examples
    --------
    >>> import kithrec as kr
    >>> from kithrec.compat.sklearn import Embedder
    >>> Embedder(kr.WMF(factors=2)).fit_transform(["cats purr", "dogs bark", "cats and dogs"]).shape
    (3, 2)
    """

    def __init__(
        self,
        model: Model | None = None,
        *,
        corpus_options: dict[str, Any] | None = None,
        normalize: bool = True,
        random_state: RandomState = None,
    ) -> None:
        self.model = model
        self.corpus_options = corpus_options
        self.normalize = normalize
        self.random_state = random_state

    def set_params(self, **params: Any) -> Self:
        """Change the constructor's parameters, or the model's as ``model__factors``, by scikit-learn's convention."""
        if params.get("model", self.model) is None and any(name.startswith("model__") for name in params):
            params["model"] = WMF()
        super().set_params(**params)
        return self

    def fit(self, X: Any, y: object = None) -> Self:
        """Fit a copy of the model to texts, an `Interactions`, or a dense or sparse matrix. `y` is never read."""
        if not isinstance(self.model, Model | None):
            raise InputTypeError(f"model must be a kithrec model, not a {type(self.model).__name__}.")
        model = WMF() if self.model is None else clone(self.model)
        if model.get_params().get("random_state", 0) is None:
            model.set_params(random_state=self.random_state)
        data = Corpus.from_texts(X, **self.corpus_options or {}) if is_texts(X) else self._checked_matrix(X, reset=True)
        self.model_: Model = model.fit(data)
        return self

    def transform(self, X: Any) -> Floats:
        """Return a float32 vector for each text or row. `X` is of the kind that :meth:`fit` was given."""
        check_is_fitted(self)
        vectors = self.model_.transform(X if is_texts(X) else self._checked_matrix(X, reset=False))
        return unit_rows(vectors) if flag("normalize", self.normalize) else vectors

    def get_feature_names_out(self, input_features: object = None) -> Array:
        """Return a name for each column that :meth:`transform` gives: "factor_0", "factor_1" and so on."""
        check_is_fitted(self)
        return np.array([f"factor_{j}" for j in range(self.model_.item_embeddings_.shape[1])], object)

    def _checked_matrix(self, X: Any, reset: bool) -> Any:
        if isinstance(X, Interactions):
            return X
        if hasattr(X, "columns") and len(X.columns) == 1 and is_texts(X[X.columns[0]]):
            raise InputError('Give the texts as one column, such as table["text"], and not as a table.')
        return csr_array(validate_data(self, X, accept_sparse="csr", reset=reset))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags
