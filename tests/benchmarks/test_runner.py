"""The benchmarks' runner resumes, outlasts a failure, and writes the pages from what it saved."""

import os
import shutil

import pytest

from bench.pages import PAGES, filled, write_pages
from bench.parts import PARTS
from bench.results import RESULTS, ROOT, load, rows_of, save
from bench.runner import collect, run_parts

# Each cell notes its call, and obeys a file named for it.
TOY = """
import os
from functools import partial
from pathlib import Path

HERE = Path(__file__).parent

def cell(name):
    with (HERE / "calls").open("a") as calls:
        calls.write(name)
    if (HERE / f"kill-{name}").exists():
        os.kill(os.getpid(), 9)
    if (HERE / f"fail-{name}").exists():
        raise ValueError(name)
    kept = [own for own in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE") if own in os.environ]
    return {"Cell": name, "Call": len((HERE / "calls").read_text()), "details": kept}

def first():
    return {name: partial(cell, name) for name in "abc"}

def second():
    return {"d": partial(cell, "d")}
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Return a function that runs the toy parts, and gives the failed ones, the cells called, and each row's call."""
    (tmp_path / "toy.py").write_text(TOY)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    save({}, tmp_path / "results.json")

    def run(*orders, parts=("first", "second"), **options):
        files = [tmp_path / order for order in orders]
        for file in (*files, calls := tmp_path / "calls"):
            file.touch()
        before = len(calls.read_text())
        failed = run_parts({name: f"toy:{name}" for name in parts}, tmp_path / "progress", **options)
        for file in files:
            file.unlink()
        results = collect(tmp_path / "progress", tmp_path / "results.json")
        rows = [(row["Cell"], row["Call"]) for part in results for row in rows_of(results, part)]
        return failed, calls.read_text()[before:], rows

    return run


@pytest.mark.slow
def test_a_killed_part_fails_alone_and_resumes_at_its_cell(run):
    assert run("kill-b") == (["first"], "abd", [("a", 1), ("d", 3)])
    whole = [("a", 1), ("b", 4), ("c", 5), ("d", 3)]
    assert run() == ([], "bc", whole)
    assert run() == ([], "", whole)


@pytest.mark.slow
def test_a_cell_that_fails_when_redone_keeps_its_figures_until_it_succeeds(run):
    run(parts=["first"])
    assert run("fail-b", parts=["first"], redo=True) == (["first"], "abc", [("a", 4), ("b", 2), ("c", 6)])
    assert run(parts=["first"]) == ([], "b", [("a", 4), ("b", 7), ("c", 6)])
    assert run(parts=["first"], only="c", redo=True) == ([], "c", [("a", 4), ("b", 7), ("c", 8)])


@pytest.mark.slow
def test_only_the_parts_lose_the_limits_on_blas(run, tmp_path, monkeypatch):
    for name, value in (("OPENBLAS_CORETYPE", "Haswell"), ("OPENBLAS_L2_SIZE", "1048576")):
        monkeypatch.setenv(name, os.environ.get(name, value))
    run(parts=["second"])
    assert rows_of(load(tmp_path / "results.json"), "second")[0]["details"] == []
    assert "OPENBLAS_CORETYPE" in os.environ


def record(*rows):
    return {"rows": list(rows), "seconds": 1.0, "machine": {"release": "9.1", "processor": "Abacus"}}


def test_a_table_replaces_only_what_is_between_its_markers():
    page = "Before\n<!-- bench: spark -->\nstale\n<!-- end -->\nBetween\n<!-- bench: rbm -->\nstale\n<!-- end -->\n"
    rows = {"Data": "x", "Score": 0.29, "details": 1}, {"Data": "x", "Score": 1234.5678, "Users": 20_000}
    results = {"spark": {"one": record(rows[0]), "two": record(rows[1])}}
    assert filled(page, results) == (
        "Before\n<!-- bench: spark -->\n\n"
        "| Data | Score | Users |\n| --- | --- | --- |\n| x | 0.290 |  |\n|  | 1,235 | 20,000 |\n\n"
        "*`spark`: 9.1, Abacus*\n\n<!-- end -->\n"
        "Between\n<!-- bench: rbm -->\n\nNot measured yet.\n\n<!-- end -->\n"
    )
    with pytest.raises(ValueError, match="sprak"):
        filled(page.replace("spark", "sprak"), results)


@pytest.mark.slow
def test_the_grid_gets_its_mean_and_its_picture(tmp_path):
    (tmp_path / "docs").mkdir()
    for page in PAGES:
        shutil.copy(ROOT / page, tmp_path / page)
    (tmp_path / "docs/benchmarks.md").write_text("<!-- bench: grid -->\n<!-- end -->")
    rows = [{"Data": "x", "Factors": factors, "Times as fast": ratio} for factors, ratio in ((8, 2.0), (16, 8.0))]
    write_pages(tmp_path, {"grid": {"x": record(*rows)}})
    assert "| Geometric mean |  | 4 |" in (tmp_path / "docs/benchmarks.md").read_text()
    assert (tmp_path / "docs/speed.png").read_bytes().startswith(b"\x89PNG")


def test_the_pages_show_the_saved_results_of_every_part():
    pages = [(ROOT / page).read_text("utf-8") for page in PAGES]
    results = load(ROOT / RESULTS)
    assert [filled(page, results) for page in pages] == pages, "Rewrite them with: python -m bench --write"
    assert [name for name in PARTS if f"<!-- bench: {name} -->" not in "".join(pages)] == []
