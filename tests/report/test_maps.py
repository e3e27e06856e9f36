import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright
from scipy.spatial.distance import pdist

import kithrec as kr
from kithrec.cli.app import run
from tests.support import refused

HOSTILE = ["</script><script>window.ran = 1</script>", "<!--<script>", "<img src=x onerror='window.ran = 1'> MAP_DATA"]


def contents(path):
    (text,) = re.findall(r'id="data">(.*?)</script>', path.read_text("utf-8"))
    return json.loads(text, parse_constant=pytest.fail)


@pytest.fixture(scope="module")
def model(small):
    ids = pd.Series(small.item_ids)
    names = [*HOSTILE, "Crème brûlée", *(f"The record called {one}" for one in ids[4:])]
    genres = ids.str.split("-").str[0].replace("folk", HOSTILE[0])
    catalogue = pd.DataFrame({"item": ids, "name": names, "genre": genres, "price": np.arange(len(ids)) + 0.5})
    return kr.WMF(factors=6, random_state=0).fit(kr.Interactions.from_frame(small.to_frame(), item_features=catalogue))


@pytest.fixture(scope="module")
def drawn(model, tmp_path_factory):
    kr.write_map(model, path := tmp_path_factory.mktemp("map") / "map.html")
    return path


def test_a_map_has_the_models_neighbours_and_keeps_labels_together(model, drawn):
    found = contents(drawn)
    ids = [note.split(" · ")[0] for note in found["notes"]]
    assert sorted(ids) == sorted(model.item_ids_)
    similar = model.similar_items(ids, 8)
    assert [ids[j] for row in found["nearest"] for j in row] == similar.iloc[:, 1].tolist()
    assert np.ravel(found["cosines"]) == pytest.approx(similar.iloc[:, -1], abs=0.006)
    places = np.column_stack([found["x"], found["y"]])
    closest = np.linalg.norm(places[:, None] - places, axis=2).argsort(axis=1)[:, 1]
    labels = np.array(found["label"])
    assert len(found["labels"]) == 4
    assert (labels[closest] == labels).mean() > 0.8


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on the PATH")
def test_the_page_in_a_browser(drawn):
    found = contents(drawn)
    with sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page(offline=True)
        requests = []
        errors = []
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(drawn.as_uri())
        assert page.title() == f"{len(found['x'])} items"

        page.locator("#search").press_sequentially("CREME")
        assert page.locator("#matches li").all_text_contents() == ["Crème brûlée"]
        for name in HOSTILE:
            page.fill("#search", name)
            page.press("#search", "Enter")
            assert page.text_content("#name") in HOSTILE
            page.locator("#matches button").get_by_text(name, exact=True).dispatch_event("click")
            assert page.text_content("#name") == name
        nearest = [found["names"][j] for j in found["nearest"][found["names"].index(name)]]
        assert page.locator("#nearest span:nth-child(2)").all_text_contents() == nearest
        page.locator("#nearest button").first.click()
        assert page.text_content("#name") == nearest[0]

        page.fill("#search", "")
        page.press("#search", "Enter")
        assert page.text_content("#name") == nearest[0]
        page.locator("#legend button", has_text=HOSTILE[0]).click()
        label = found["labels"].index(HOSTILE[0])
        assert page.text_content("#count") == f"{found['label'].count(label)} found"
        point = found["label"].index(label)
        page.click("#map", position=dict(zip("xy", page.evaluate(f"place({point})"), strict=True)))
        assert page.text_content("#name") == found["names"][point]

        page.set_viewport_size({"width": 360, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        assert page.locator("#map").bounding_box()["height"] > 300
        assert page.evaluate("window.ran") is None
        assert [page.locator(tag).count() for tag in ("script", "img")] == [2, 0]
        assert requests == [page.url]
        assert errors == []


@pytest.mark.parametrize("texts", [["tea jam"], ["tea jam", "moon"], ["tea jam"] * 13, ["tea", "jam"] * 7])
def test_a_few_or_identical_documents_are_drawn(texts, tmp_path):
    kr.write_map(kr.WMF(factors=2, regularization=0.01).fit(kr.Corpus.from_texts(texts)), tmp_path / "map.html")
    found = contents(tmp_path / "map.html")
    assert list(map(len, found["nearest"])) == [min(len(texts) - 1, 8)] * len(texts)
    assert all(0 <= one <= 1 for one in found["x"] + found["y"])
    assert (pdist(np.column_stack([found["x"], found["y"]])) > 0.02).all()
    assert set(found["words"][0].split()) == set(texts[0].split())


def test_what_cannot_be_drawn_is_refused(model, small, tmp_path):
    path = tmp_path / "map.html"
    for pattern, options in [
        ("colour", {"labels": "colour"}),
        ("None of", {"labels": {"x": 1}}),
        ("points", {"points": 0}),
    ]:
        with refused(pattern):
            kr.write_map(model, path, **options)
    with refused("no vectors"):
        kr.write_map(kr.ItemKNN().fit(small), path)
    assert not path.exists()


def test_the_map_command_takes_labels_from_a_column_or_a_file(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model.save("model.kith")
    best = model.recommend_for([], n=10)["item"]
    pd.DataFrame({"id": best[:3], "label": ["a", "b", "a"]}).to_csv("labels.csv", index=False)
    assert run(["map", "model.kith", "-o", "map.html", "--points", "10", "--labels", "labels.csv"]) == 0
    found = contents(tmp_path / "map.html")
    assert [note.split(" · ")[0] for note in found["notes"]] == best.tolist()
    assert found["labels"] == ["a", "b"]
    assert found["label"] == [0, 1, 0] + [-1] * 7
    assert run(["map", "model.kith", "-o", "map.html", "--points", "10", "--labels", "price"]) == 0
    assert len(contents(tmp_path / "map.html")["labels"]) == 10
    assert run(["map", "model.kith", "-o", "model.kith"]) != 0
    assert len(kr.load("model.kith").item_ids_) == len(model.item_ids_)


def test_embed_draws_each_text_with_its_label(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    texts = ["the", "tea and jam", "jam on toast", "moon rockets", "rockets in orbit"]
    pd.DataFrame({"id": list("abcde"), "topic": [0, 1, 1, 2, 2], "text": texts}).to_csv("notes.csv", index=False)
    command = ["embed", "notes.csv", "--text", "text", "--id", "id", "--map", "map.html"]
    assert run([*command, "--label", "topic", "--set", "factors=2", "--save", "notes.kith"]) == 0
    found = contents(tmp_path / "map.html")
    assert not capsys.readouterr().out
    assert found["names"] == list("bcde")
    assert found["notes"] == texts[1:]
    assert [found["labels"][j] for j in found["label"]] == list("1122")
    assert [row[0] for row in found["nearest"]] == [1, 0, 3, 2]
    assert run([*command, "--using", "notes.kith"]) == 0
    assert contents(tmp_path / "map.html")["notes"] == texts[1:]
