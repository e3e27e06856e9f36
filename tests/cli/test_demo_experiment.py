import re
from itertools import chain, islice

import pandas as pd
import pytest

from kithrec.cli import demo_experiment
from kithrec.cli.app import run
from kithrec.datasets.shop_visitors import visits


@pytest.mark.slow
def test_the_demo_reports_its_simulated_visits(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(demo_experiment, "VISITS", 300)
    assert run(["demo", "--report", str(tmp_path / "report.html")]) == 0
    printed = capsys.readouterr().out
    page = (tmp_path / "report.html").read_text("utf-8")
    assert all("These visitors are simulated: 300 visits" in text for text in (printed, page))
    assert sum(map(int, re.findall(r"^click rate .* (\d+) +[\d.]+%", printed, re.MULTILINE))) == 300
    assert printed.splitlines()[-1].startswith('In "home", ')
    assert "<svg" in page


def test_visitors_follow_their_taste_and_not_the_variant():
    products = pd.DataFrame({"id": ["jazz-1", "folk-1"], "genre": ["jazz", "folk"], "price": [5.0, 7.0]})

    def events(item, variant):
        answer = {"items": [{"item": item}], "list_id": "1", "variant": variant}
        return list(chain.from_iterable(islice(visits(["jazz-fan-1"], products, lambda _: answer, 0), 500)))

    assert events("jazz-1", "a") == events("jazz-1", "b")
    liked, other = (sum(one["kind"] == "click" for one in events(item, "a")) for item in products["id"])
    assert liked > 4 * other > 0
