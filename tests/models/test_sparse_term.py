"""A model with a sparse term, no vectors and no epochs fits the base class, the file and the command line."""

from dataclasses import dataclass

import numpy as np
import pytest

import kithrec as kr
from kithrec.cli.app import run
from kithrec.data.matrices import read_matrix
from kithrec.data.sparse import SparseRows
from kithrec.models import MODEL_MODULES, baselines
from kithrec.models.registry import MODELS
from kithrec.ranking.queries import Queries
from kithrec.ranking.scorer import Scorer
from kithrec.training.algorithm import ClosedForm
from kithrec.training.array_specs import ITEMS, SparseSpec
from kithrec.training.weights import Weights
from tests.support import interactions


@dataclass(frozen=True, eq=False, kw_only=True)
class PairCounts(Weights):
    has_sparse_term = True

    together: SparseRows

    @classmethod
    def specs(cls, params):
        return {"together": SparseSpec(ITEMS, ITEMS)}

    def scorer(self, popularity):
        return Scorer.without_vectors(np.zeros_like(popularity), popularity)

    def queries(self, rows, threads):
        return Queries.of_sparse(read_matrix(rows.history.likes().to_scipy() @ self.together.to_scipy(), "scores"))


class CountPairs(ClosedForm):
    weights_type = PairCounts

    def solve(self, problem):
        likes = problem.data.rows.likes().to_scipy()
        return PairCounts(params=problem.params, together=read_matrix(likes.T @ likes, "counts"))


class Together(kr.Model):
    _algorithm = CountPairs("Together")

    def __init__(self, *, threads=None):
        self._keep_arguments(locals())


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setitem(MODELS, "Together", Together)
    monkeypatch.setitem(MODEL_MODULES, "Together", "baselines")
    monkeypatch.setattr(baselines, "Together", Together, raising=False)


LOG = [(1, "a"), (1, "b"), (2, "a"), (2, "b"), (2, "c"), (3, "a"), (4, "d"), (5, "d"), (6, "d"), (7, "d")]


def listed(table):
    return dict(zip(table["item"], table["score"], strict=True))


def test_every_query_sees_the_sparse_term(tmp_path):
    Together().fit(interactions(*LOG)).save(tmp_path / "model.kith")
    model = kr.load(tmp_path / "model.kith")
    assert listed(model.recommend(3)) == listed(model.recommend_for("a")) == {"b": 2, "c": 1, "d": 0}
    assert model.recommend_arrays(3)[1].tolist() == model.score(3, ["b", "c", "d"]).tolist() == [2, 1, 0]
    assert model.recommend_for([], n=1)["item"].item() == "d"
    assert model.explain(1, "c")["share"].tolist() == [1, 1]
    assert kr.evaluate(model, interactions((9, "b")), history=interactions((9, "a")), metrics="mrr@3")["mrr@3"] == 1
    with pytest.warns(kr.KithrecWarning, match="sparse term"):
        model.export()


def test_an_update_and_a_warm_start_solve_it_again():
    model = Together().fit(interactions(*LOG))
    before = model.fit_id_
    assert listed(model.update({"user": [4], "item": ["a"]}, remove_items="b").recommend(3)) == {"c": 1, "d": 1}
    assert model.fit_id_ != before == model.fit(interactions(*LOG), warm_start=True).fit_id_


def test_the_command_line_knows_it(write, tmp_path, capsys):
    log = write("user,item\n" + "".join(f"{user},{item}\n" for user, item in LOG))
    assert run(["fit", str(log), "--model", "together", "-o", str(tmp_path / "m.kith")]) == 0
    assert run(["recommend", str(tmp_path / "m.kith"), "--user", "3", "-n", "1"]) == 0
    assert capsys.readouterr().out.split() == ["user,item,rank,score", "3,b,1,2.0"]
