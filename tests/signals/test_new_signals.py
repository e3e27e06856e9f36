"""A signal is one class and one line: it then works in files, updates, explanations and reasons."""

import copy

import numpy as np
import pytest

import kithrec as kr
from kithrec.data.sparse import SparseRows
from kithrec.models.internals import state_of
from kithrec.signals import table
from kithrec.signals.base import CountedItemSignal, CountedProductSignal, Needs
from tests.models.blend.test_blend import planted
from tests.support import refused


class Opener(CountedItemSignal):
    needs = Needs.TIMES

    def count(self, users, params):
        log = users.events
        return np.bincount(log.items[log.indptr[:-1][log.lengths() > 0]], minlength=users.n_items)

    def summarise(self, counts, audiences):
        return counts / (audiences + 5)


class Sequel(CountedProductSignal):
    """Ties each item to the next by number, which is how the planted log goes."""

    reason = "sequel of"

    def count(self, users, params):
        return users.likes.column_counts()

    def rows(self, users, items, counts, params, threads):
        items = np.arange(users.n_items) if items is None else items
        return SparseRows.from_triplets(
            np.arange(len(items)), (items + 1) % len(counts), None, (len(items), len(counts))
        )


NEW = Opener("opener", "how often it comes first"), Sequel("sequel", "the next number", 3.0, half_life=1)


def add_signals(monkeypatch):
    monkeypatch.setattr(table, "SIGNALS", (*table.SIGNALS, *NEW))


def statistic(model, name):
    return state_of(model).weights.statistics.by_name[name]


@pytest.fixture(scope="module")
def data():
    return planted("sequence")


def test_it_is_learned_saved_explained_and_renewed(data, monkeypatch, tmp_path):
    add_signals(monkeypatch)
    kr.Blend(factors=8, random_state=0).fit(data).save(path := tmp_path / "model.kith")
    model = kr.load(path)
    assert {"opener", "sequel"} <= set(model.weights_["signal"])
    assert model.recommend_for([50, 20], n=1, reasons=True).iloc[0, [0, 3, 4]].tolist() == [21, "sequel of", 20]

    model.update({"user": [999, 999], "item": [7, 200]})
    firsts = data.to_frame().drop_duplicates("user")["item"]
    assert statistic(model, "opener")[7] == pytest.approx(((firsts == 7).sum() + 1) / (data.matrix[:, [7]].nnz + 6))
    assert statistic(model, "sequel").row(200).indices.tolist() == [0]
    shares = model.explain(999, 8)
    assert shares["share"].sum() == pytest.approx(model.score(999, 8).item(), abs=1e-3)
    assert shares.query("signal == 'sequel'")["id"].tolist() == [7]

    monkeypatch.undo()
    with refused("newer kithrec"):
        kr.load(path)


def test_a_file_that_lacks_it_gives_its_old_lists(data, monkeypatch, tmp_path):
    (old := kr.Blend(factors=8, random_state=0).fit(data)).save(path := tmp_path / "model.kith")
    event = {"user": [3], "item": [7]}
    before = old.recommend(), copy.deepcopy(old).update(event).recommend()
    add_signals(monkeypatch)
    assert kr.load(path).recommend().equals(before[0])
    assert kr.load(path).update(event).recommend().equals(before[1])
    assert "opener" in set(kr.load(path).update(event, refit=True).weights_["signal"])
