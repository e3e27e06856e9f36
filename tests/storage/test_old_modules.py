import pytest

from kithrec.storage.old_modules import _MOVED
from tests.support import run_python


def test_each_old_module_name_gives_the_module_that_took_its_place():
    code = """
        import importlib, sys
        print(*(importlib.import_module("kithrec." + name).__name__ for name in sys.argv[1:]))
    """
    assert run_python(code, *_MOVED).split() == [f"kithrec.{name}" for name in _MOVED.values()]


def test_any_other_name_is_still_missing():
    with pytest.raises(ModuleNotFoundError):
        __import__("kithrec.models._base")
