"""Every example in the docs and the docstrings runs."""

import inspect
import re
import shlex
from pathlib import Path

import pandas as pd
import pytest

import kithrec as kr
from kithrec.cli.app import run
from tests.support import links

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


def commands(page):
    return [
        line
        for block in blocks(page, "sh")
        for line in block.splitlines()
        if re.match("kithrec (?!reproduce|serve)", line)
    ]


@pytest.fixture
def example_files(small, texts, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    small.to_frame().set_axis(["user", "artist", "plays"], axis=1).to_csv("plays.csv", index=False)
    pd.DataFrame(sorted(links(small)), columns=["user", "friend"]).to_csv("friends.csv", index=False)
    Path("today.csv").write_text("user,artist,plays\nnewcomer,jazz-001,3\njazz-fan-002,folk-001,1\n")
    pd.DataFrame({"id": small.item_ids, "name": map(str.title, small.item_ids)}).to_csv("names.csv", index=False)
    orders = kr.datasets.synthetic(users=120, items=90, events=2400, tastes=4, times=True, names=True, random_state=0)
    orders.to_frame().drop(columns="value").set_axis(["customer", "product", "date"], axis=1).to_csv(
        "orders.csv", index=False
    )
    products = pd.DataFrame({"id": orders.item_ids, "title": map(str.title, orders.item_ids)})
    products.assign(brand="b" + products["id"].str[-1], price=products.index % 30, stock=products.index % 4).to_csv(
        "products.csv", index=False
    )
    Path("events").mkdir()
    small.to_frame().to_parquet("events/0.parquet")
    for user, text in zip(small.user_ids, texts, strict=True):
        Path("posts", user[:4]).mkdir(parents=True, exist_ok=True)
        Path("posts", user[:4], f"{user}.txt").write_text(text)


@pytest.mark.usefixtures("example_files")
@pytest.mark.filterwarnings("ignore:The first row of (friends|names).csv")
@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python") or commands(page)], ids=lambda page: page.name
)
def test_examples_run(page):
    exec("\n".join(blocks(page, "python")), {})
    for command in commands(page):
        assert run(shlex.split(command, comments=True)[1:]) == 0, command


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists()
        if anchor:
            headings = re.findall("^#+ (.*)", linked.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_api_page_and_the_type_stubs_have_every_public_name():
    listed = set(re.findall(r"^::: kithrec\.(.*)", (ROOT / "docs/api.md").read_text("utf-8"), re.MULTILINE))
    modules = {name: own for name in kr.__all__ if inspect.ismodule(own := getattr(kr, name))}
    public = {*kr.__all__} - {*modules} | {f"{name}.{own}" for name in modules for own in modules[name].__all__}
    assert public == {name for name in listed if not name.startswith("compat.")}
    assert set(re.findall(r" import ([A-Za-z]\w*) as \1", inspect.getsource(kr))) == set(kr._MODULES)
