import shutil
from collections import namedtuple

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

import kithrec as kr
from kithrec.data.interactions import as_dataset, as_interactions
from kithrec.selection import comparison
from tests.support import interactions, refused, training_data, triples

Split = namedtuple("Split", "train validation test")

HOSTILE = ["<script>window.ran = 1</script>", "$x^$ and $y$", "</text><img src=x onerror='window.ran = 1'>", "{{ 7 }}"]


@pytest.fixture(scope="module")
def data():
    return kr.datasets.synthetic(users=400, items=150, events=8000, friends=8, random_state=0)


@pytest.fixture(scope="module")
def result(data):
    return kr.compare(data, models={"Plain": kr.WMF(), HOSTILE[0]: kr.SocialWMF()}, random_state=0)


def test_the_table_holds_what_a_user_would_measure(data, result):
    parts = comparison._split(as_dataset(data), "user", 0.2, 0)
    split = Split(*map(as_interactions, (*parts.validations[0][:2], parts.test.held)))
    table = result.table.set_index("model")
    assert sum(part.nnz for part in split[:3]) == data.nnz
    assert triples(split.train) | triples(split.validation) | triples(split.test) == triples(data)
    assert table["validation"].is_monotonic_decreasing
    model = kr.WMF(random_state=0).fit(split.train)
    test = kr.evaluate(model, split.test, metrics=["recall@20", "coverage@20"], exclude=split.validation)
    row = table.loc["Plain"]
    scores = test.per_user["recall@20"]
    assert (row["recall@20"], row["coverage"]) == (test["recall@20"], test["coverage@20"])
    assert row["validation"] == kr.evaluate(model, split.validation)["recall@20"]
    assert row["high"] - row["low"] == pytest.approx(2 * 1.966 * scores.sem(), rel=1e-2)
    assert table.loc["Popularity", "p_value"] < 1e-6
    assert table.loc["Popularity", "difference"] == pytest.approx(np.diff(table["recall@20"].iloc[[0, -1]]).item())
    assert triples(training_data(result.best)) == triples(data)


def test_the_usual_models_suit_the_data(small):
    assert "SocialRBMDeep" in comparison._candidates(None, as_dataset(small))
    assert not any(
        "Social" in label
        for label in comparison._candidates(None, as_dataset(kr.Interactions.from_matrix(small.matrix)))
    )


def test_a_spent_budget_still_gives_a_model(small):
    result = kr.compare(small, seconds=1e-9, random_state=0)
    assert set(result.table.query("status == 'finished'")["model"]) == {"Blend", "Popularity"}
    assert set(result.table["status"]) == {"finished", "out of time"}
    assert "This was not tested" in result.to_html()


def test_a_model_that_diverges_is_left_out(small):
    with pytest.warns(kr.KithrecWarning, match="Wild failed"):
        result = kr.compare(small, models={"Wild": kr.RBM(learning_rate=50, weight_decay=50, epochs=40)})
    assert result.table["status"].tolist() == ["finished", "failed"]
    assert "Recommend the most popular items" in result.to_html()


@pytest.mark.parametrize("by", ["time", "last"])
def test_splits_by_time(small, by):
    times = np.random.default_rng(0).permutation(small.nnz)
    log = interactions(
        *[(*pair, value, time) for (pair, value), time in zip(triples(small).items(), times, strict=True)]
    )
    assert kr.compare(log, models="wmf", by=by, random_state=0).table["model"][0] == "WMF"


def test_mistakes_are_found_before_any_fit(small):
    with refused("no model"):
        kr.compare(small, models=["svd"])
    with refused("cannot decide"):
        kr.compare(small, metric="coverage@5")
    with refused("too little data"):
        kr.compare(interactions((1, 1), (2, 1)))


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on the PATH")
@pytest.mark.parametrize("width", [1280, 360])
@pytest.mark.slow
def test_the_page_in_a_browser(data, result, tmp_path, width):
    names = {item: HOSTILE[item % len(HOSTILE)] for item in data.item_ids}
    result.to_html(tmp_path / "page.html", names=names)
    with sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page(
            viewport={"width": width, "height": 800}, bypass_csp=True, offline=True
        )
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto((tmp_path / "page.html").as_uri())
        assert requests == [page.url]
        assert page.evaluate("window.ran") is None
        assert page.locator("script, img").count() == 0
        assert page.locator("section").first.get_attribute("id") == "verdict"
        assert page.locator("h1").inner_text() == f"Use {result.table['model'][0]}"
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert set(page.locator("#samples li").all_inner_texts()) == set(HOSTILE)
        drawn = page.locator("#data svg text").all_text_contents()
        assert HOSTILE[1] in drawn
        assert any(text.startswith("<script>") for text in drawn)
        assert page.locator("#friends tbody tr").count() == 3
        assert all(chart.bounding_box()["width"] > 300 for chart in page.locator("svg").all())
