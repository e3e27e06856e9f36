"""The examples in public docstrings run."""

import ast
import doctest
import importlib
import inspect
from pathlib import Path

import pytest

import kithrec as kr
from tests.releases.surface import MODULES

NEED_REAL_DATA = set(kr.datasets.__all__) - {"synthetic"}


def public_objects():
    found = {}
    for module in map(importlib.import_module, MODULES):
        for value in (getattr(module, name) for name in module.__all__):
            members = [getattr(value, name) for name in dir(value) if name[0] != "_"] if inspect.isclass(value) else []
            for member in (value, *members):
                is_ours = getattr(member, "__module__", "").startswith("kithrec")
                if is_ours and (inspect.isclass(member) or inspect.isroutine(member)):
                    found[member.__qualname__] = member
    return found


WITH_EXAMPLES = {name: value for name, value in public_objects().items() if ">>>" in (inspect.getdoc(value) or "")}


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=pytest.mark.real_data if name in NEED_REAL_DATA else ()) for name in WITH_EXAMPLES],
)
def test_its_example_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    value = WITH_EXAMPLES[name]
    names = dict(vars(inspect.getmodule(value)))
    example = doctest.DocTestParser().get_doctest(inspect.getdoc(value), names, name, None, None)
    failed, attempted = doctest.DocTestRunner().run(example)
    assert (failed, bool(attempted)) == (0, True)


def test_no_example_in_the_source_is_passed_over():
    trees = (ast.parse(path.read_text("utf-8")) for path in Path(kr.__file__).parent.rglob("*.py"))
    nodes = [node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.ClassDef | ast.FunctionDef)]
    run = set(map(inspect.getdoc, WITH_EXAMPLES.values()))
    assert [node.name for node in nodes if ">>>" in (text := ast.get_docstring(node) or "") and text not in run] == []
