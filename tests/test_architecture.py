"""Rules of the source's structure. import-linter holds the order of the packages."""

import ast
import graphlib
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
SOURCES = {
    ".".join(path.relative_to(ROOT / "python").with_suffix("").parts).removesuffix(".__init__"): ast.parse(
        path.read_text("utf-8")
    )
    for path in (ROOT / "python").rglob("*.py")
}
SHARED_PACKAGES = {"_util", "_native", "_watchdog"}
NOT_OURS = {"_replace", "_asdict", "_fields", "_make", "_exit", "_getframe"}  # Of named tuples, os and sys.


def package_of(module):
    return [*module.split("."), ""][1]


def is_private(name):
    return name.startswith("_") and not name.startswith("__") and name not in NOT_OURS


def imported_names(tree):
    """In full, wherever they are imported: at the top, within a function, or for the type checker."""
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            assert not node.level, "imports are absolute"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def is_on_self(attribute):
    return ast.unparse(attribute.value) in ("self", "cls", "super()")


def defined_names(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            yield node.name
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            yield node.id
        elif isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store) and is_on_self(node):
            yield node.attr


def private_uses(sources):
    """A private attribute of another object must be one that the same module defines."""
    for module, tree in sources.items():
        defined = set(defined_names(tree))
        for node in ast.walk(tree):
            is_of_another = isinstance(node, ast.Attribute) and not is_on_self(node)
            if is_of_another and is_private(node.attr) and node.attr not in defined:
                yield f"{module}: {ast.unparse(node)}"
        for name in imported_names(tree):
            is_foreign = name.startswith("kithrec.") and package_of(name) != package_of(module)
            if is_foreign and any(is_private(part) for part in name.split(".") if part not in SHARED_PACKAGES):
                yield f"{module}: {name}"


def import_circle(sources):
    graph = {
        module: {name if name in sources else name.rpartition(".")[0] for name in imported_names(tree)} - {module}
        for module, tree in sources.items()
    }
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        return error.args[1]
    return None


def stand_in_models(sources):
    """A stand-in would have to be given a fitted state, and only a fit, an update or a file gives one."""
    for module, tree in sources.items():
        for function in (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)):
            for node in ast.walk(function):
                is_assigned = isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
                if is_assigned and node.attr == "_fitted":
                    yield f"{module}.{function.name}"


def parallel_assignments(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Assign) and all(isinstance(side, ast.Tuple) for side in (node.targets[0], node.value)):
            yield ast.unparse(node)


def test_no_module_reaches_into_anothers_private_names():
    assert list(private_uses(SOURCES)) == []


def test_there_is_no_circle_of_imports():
    assert import_circle(SOURCES) is None


def test_there_is_no_stand_in_model():
    allowed = {f"internals.{name}" for name in ("update_model", "train", "publish", "loaded_model", "change_state")}
    assert set(stand_in_models(SOURCES)) == {f"kithrec.models.{name}" for name in (*allowed, "base.__setstate__")}


def test_one_statement_a_line():
    paths = [path for folder in ("python", "tests", "bench") for path in (ROOT / folder).rglob("*.py")]
    assert [line for path in paths for line in parallel_assignments(ast.parse(path.read_text("utf-8")))] == []


@pytest.mark.parametrize(
    ("check", "code"),
    [
        (private_uses, "rows = data._dataset"),
        (private_uses, "from kithrec.data.ids import _PLAIN_INTEGER"),
        (import_circle, "def late():\n    from kithrec.models.base import Model"),
        (stand_in_models, "def rank(model, state):\n    model._fitted = state"),
    ],
)
@pytest.mark.slow
def test_each_rule_finds_a_breach(check, code):
    assert list(check(SOURCES | {"kithrec.ranking.scorer": ast.parse(code)})) != list(check(SOURCES) or ())
