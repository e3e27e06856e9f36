"""JSON answers and refusals. A refusal names its field as FastAPI's own do, and never repeats the request."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from starlette.responses import Response

from kithrec._util.messages import collected_warnings
from kithrec.errors import KithrecError

_ENCODER = json.JSONEncoder(separators=(",", ":"), allow_nan=False)


def as_json(content: Mapping[str, Any], status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(_ENCODER.encode(content).encode(), status, headers, "application/json")


def with_warnings(answer: Callable[[], dict[str, Any]]) -> Response:
    """Return the answer as JSON, with any warnings that making it gave."""
    with collected_warnings() as warnings:
        content = answer()
    return as_json(content | {"warnings": list(dict.fromkeys(warnings))} if warnings else content)


class Refusal(Exception):
    def __init__(
        self,
        status: int,
        part: str,
        field: str | Sequence[str | int] | None,
        message: str,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        """`part` is "query", "body" or "header"."""
        super().__init__(message)
        self._status = status
        self._place = [part, *([field] if isinstance(field, str) else field or ())]
        self._headers = headers
        self.field = field

    @classmethod
    def busy(cls, message: str) -> "Refusal":
        return cls(503, "server", None, message, {"retry-after": "1"})

    def response(self) -> Response:
        return as_json(
            {"detail": [{"loc": self._place, "msg": str(self), "type": "refused"}]}, self._status, self._headers
        )


@contextmanager
def blamed_on(part: str, field: str) -> Iterator[None]:
    """Turn the library's errors into a 422 that names the field."""
    try:
        yield
    except KithrecError as error:
        raise Refusal(422, part, field, str(error)) from None
