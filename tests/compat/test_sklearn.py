import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.compose import ColumnTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import estimator_checks_generator

import kithrec as kr
from kithrec.compat.sklearn import Embedder
from tests.support import refused

EMBEDDERS = Embedder(), Embedder(kr.ExpoMF(factors=2, epochs=2)), Embedder(kr.NVDM(factors=2, epochs=1))
CHECKS = [
    pytest.param(estimator, check, id=f"{type(estimator.model or kr.WMF()).__name__}-{name}")
    for embedder in EMBEDDERS
    for estimator, check in estimator_checks_generator(embedder)
    if (name := getattr(check, "func", check).__name__) != "check_array_api_input"  # It skips unless SciPy is set up.
]


@pytest.mark.parametrize(("estimator", "check"), CHECKS)
@pytest.mark.slow
def test_estimator_checks(estimator, check):
    check(estimator)


def test_a_grid_over_a_pipeline_of_texts(small, texts):
    tastes = [user.split("-")[0] for user in small.user_ids]
    pipeline = make_pipeline(Embedder(random_state=0), LogisticRegression())
    search = GridSearchCV(pipeline, {"embedder__model__factors": [1, 5]}, cv=3).fit(texts, tastes)
    assert search.best_params_ == {"embedder__model__factors": 5}
    assert search.best_score_ > 0.8
    assert pipeline[0].model is None


def test_a_column_of_a_table(texts):
    model = kr.WMF(factors=3, random_state=1)
    embedder = Embedder(model, corpus_options={"max_words": 50}, normalize=False)
    table = pd.DataFrame({"body": texts})
    found = ColumnTransformer([("text", embedder, "body")]).set_output(transform="pandas").fit_transform(table)
    assert not hasattr(model, "params_")
    assert found.columns.tolist() == [f"text__factor_{j}" for j in range(3)]
    assert_allclose(found, model.fit(kr.Corpus.from_texts(texts, max_words=50)).user_embeddings_, atol=1e-4)
    assert_allclose(np.linalg.norm(Embedder().fit_transform(texts), axis=1), 1, atol=1e-6)
    with refused("one column"):
        embedder.fit(table)
