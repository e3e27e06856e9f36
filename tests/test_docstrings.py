"""Every public docstring describes its call in full, and has an example that runs."""

import doctest
import importlib
import inspect
import os
import re

import pytest

import kithrec as kr
from kithrec.models.registry import MODELS
from tests.releases.surface import MODULES

CANNOT_FAIL = {"Model.get_params", "Interactions.to_frame"}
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


PUBLIC = public_objects()


def section(text, title):
    return "".join(re.findall(rf"^(?:Other )?{title}\n-+\n(.*?)(?=^\w[\w ]*\n---|\Z)", text, re.MULTILINE | re.DOTALL))


def described(text):
    lines = [line for line in section(text, "Parameters").splitlines() if line[:1].strip()]
    return {name.strip(" *") for line in lines for name in line.partition(":")[0].split(",")}


@pytest.mark.parametrize("name", PUBLIC)
def test_a_docstring_is_complete(name):
    value = PUBLIC[name]
    text = inspect.getdoc(value)
    assert section(text, "Examples")
    is_constructed = inspect.isclass(value) and (name in MODELS or name in ("ItemNames", "Embedder"))
    if inspect.isroutine(value) or is_constructed or name == "AlternatingLeastSquares":
        shared = described(inspect.getdoc(kr.Interactions.from_frame)) if name == "Interactions.read" else set()
        assert inspect.signature(value).parameters.keys() - {"self"} <= described(text) | shared
    if inspect.isroutine(value):
        assert inspect.signature(value).return_annotation is None or section(text, "(?:Returns|Yields)")
        assert name in CANNOT_FAIL or section(text, "Raises")


@pytest.mark.parametrize("name", MODELS)
def test_a_models_docstring_has_its_equation_and_its_paper(name):
    text = " ".join(MODELS[name].__doc__.partition("Parameters")[0].split())
    assert re.search(r"``[^`]*[=Σ+−][^`]*``", text)
    assert re.search(r"[A-Z]\w+ (19|20)\d\d", text)


@pytest.mark.parametrize("name", PUBLIC)
def test_its_example_runs(name, tmp_path, monkeypatch):
    if name in NEED_REAL_DATA and not os.environ.get("KITHREC_DATA"):
        pytest.skip("needs the public data sets: set KITHREC_DATA to their folder")
    monkeypatch.chdir(tmp_path)
    names = dict(vars(inspect.getmodule(PUBLIC[name])))
    example = doctest.DocTestParser().get_doctest(inspect.getdoc(PUBLIC[name]), names, name, None, None)
    failed, attempted = doctest.DocTestRunner().run(example)
    assert (failed, bool(attempted)) == (0, True)
