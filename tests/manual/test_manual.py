"""The manual's examples print what it shows, and its links lead somewhere."""

import inspect
import re

import pytest

import kithrec as kr
from tests.manual.examples import EXAMPLE, PAGES, ROOT, agree, baseline_outputs
from tests.manual.tables import MADE_PAGES


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


@each([page for page in PAGES if EXAMPLE.search(page.read_text("utf-8"))])
@pytest.mark.slow
def test_examples_print_what_is_shown(page, tmp_path):
    for example, printed in baseline_outputs(page, tmp_path):
        assert agree(example["output"] or "", printed), (
            f"{example[0]}It printed:\n{printed}If that is right: make examples"
        )


@pytest.mark.parametrize(
    ("printed", "is_fine"),
    [
        ("tea-1  1 0.5012 in 9.1 s", True),
        ("tea-2 1 0.5 in 2.0 s", False),
        ("tea-1 2 0.5 in 2.0 s", False),
        ("tea-1 1 0.52 in 2.0 s", False),
        ("tea-1 1 0.5 in 2.0 s 0.5", False),
        ("", False),
    ],
)
def test_the_comparison_allows_only_for_rounding_and_speed(printed, is_fine):
    assert agree("tea-1 1 0.5 in 2.0 s", printed) == is_fine


@each(PAGES)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists()
        if anchor:
            headings = re.findall("^#+ (.*)", linked.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("name", MADE_PAGES)
def test_the_tables_of_routes_and_flags_are_those_of_the_code(name):
    shown = (ROOT / "docs/reference" / name).read_text("utf-8")
    assert shown == MADE_PAGES[name](), "Rewrite it with: python -m tests.manual.tables"


def test_the_api_page_and_the_type_stubs_have_every_public_name():
    listed = set(re.findall(r"^::: kithrec\.(.*)", (ROOT / "docs/reference/api.md").read_text("utf-8"), re.MULTILINE))
    modules = {name: own for name in kr.__all__ if inspect.ismodule(own := getattr(kr, name))}
    public = {*kr.__all__} - {*modules} | {f"{name}.{own}" for name in modules for own in modules[name].__all__}
    assert public == {name for name in listed if not name.startswith("compat.")}
    assert set(re.findall(r" import ([A-Za-z]\w*) as \1", inspect.getsource(kr))) == set(kr._MODULES)
