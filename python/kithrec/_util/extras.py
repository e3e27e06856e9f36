"""Libraries that only some jobs need."""

from importlib.util import find_spec

from kithrec.errors import MissingExtraError


def require_extra(module: str, extra: str, job: str) -> None:
    if find_spec(module) is None:
        raise MissingExtraError(f"{job} needs {module}. Install it with: pip install 'kithrec[{extra}]'")
