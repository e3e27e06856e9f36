import numpy as np
import pandas as pd
import pytest

import kithrec as kr
from kithrec.cli.app import run
from kithrec.ranking import cells, similarity


@pytest.fixture(scope="module")
def model():
    log = kr.datasets.synthetic(users=1500, items=3000, events=60_000, tastes=10, random_state=0).to_frame()
    items = pd.DataFrame({"item": range(3000)}).eval("brand = item % 7").astype({"brand": str})
    data = kr.Interactions.from_frame(log, item_features=items.assign(brand="b" + items["brand"]))
    return kr.WMF(factors=12, random_state=0).fit(data)


@pytest.fixture(autouse=True)
def small_cells(monkeypatch):
    monkeypatch.setattr(similarity, "_LEAST_APPROXIMATED", 100)
    monkeypatch.setattr(similarity, "_LEAST_CLUSTERED", 1000)
    monkeypatch.setattr(cells, "_CANDIDATES_PER_ROOT", 1)
    monkeypatch.setattr(cells, "_CELL_ITEMS", 10)
    monkeypatch.setattr(cells, "_ASSIGNED_AT_ONCE", 700)


@pytest.mark.filterwarnings("ignore:WMF learned no vector")
class TestApproximateSimilarItems:
    def test_it_finds_most_neighbours_with_their_exact_scores_on_any_team(self, model):
        exact = model.similar_items()
        found = model.set_params(threads=3).similar_items(approximate=True)
        assert found[["item", "rank"]].equals(exact[["item", "rank"]])
        both = found.merge(exact, on=["item", "similar"])
        assert 0.9 < len(both) / len(exact) < 1
        assert (both["score_x"] == both["score_y"]).all()
        assert (found["item"] != found["similar"]).all()
        assert found.equals(model.set_params(threads=1).similar_items(approximate=True))

    def test_it_keeps_the_rules(self, model):
        found = model.similar_items(n=6, where=[("brand", "!=", "b0")], max_per=("brand", 1), approximate=True)
        assert set(found.groupby("item")["similar"].agg(lambda ids: tuple(sorted(ids % 7)))) == {(1, 2, 3, 4, 5, 6)}

    def test_diverse_lists_are_nearly_the_exact_ones(self, model):
        exact = model.similar_items(diversity=0.3)
        found = model.similar_items(diversity=0.3, approximate=True)
        assert found[["item", "rank"]].equals(exact[["item", "rank"]])
        assert 0.7 < len(found.merge(exact, on=["item", "similar"])) / len(exact) < 1

    def test_equal_vectors_and_empty_cells_still_give_full_lists(self):
        index = similarity.CosineIndex(np.eye(3, dtype=np.float32)[np.arange(1500) % 3], np.ones(1500, bool))
        rows = np.arange(1500, dtype=np.int32)[::-1].copy()
        found = index.nearest_to_own(rows, 5, 2, approximate=True)
        assert (found.items == index.nearest_to_own(rows, 5, 2).items).all()

    def test_a_few_items_are_searched_exactly(self, model):
        assert model.similar_items(range(50), approximate=True).equals(model.similar_items(range(50)))

    def test_the_command_line_gives_the_same(self, model, tmp_path):
        model.save(path := tmp_path / "m.kith")
        assert run(["similar", str(path), "--approximate", "-o", str(tmp_path / "out.csv")]) == 0
        assert pd.read_csv(tmp_path / "out.csv")["similar"].equals(model.similar_items(approximate=True)["similar"])
