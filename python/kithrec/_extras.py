"""Libraries that only some jobs need."""

from importlib.util import find_spec

from ._errors import KithrecError


class MissingExtraError(KithrecError, ImportError):
    pass


def require_extra(module: str, extra: str, job: str) -> None:
    if find_spec(module) is None:
        raise MissingExtraError(f"{job} needs {module}. Install it with: pip install 'kithrec[{extra}]'")
