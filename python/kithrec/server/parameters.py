"""Refusing what a route would drop in silence: a query parameter that it does not take, or a name that comes twice.

The schemas refuse a body's unknown fields themselves.
"""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

from fastapi import FastAPI

from kithrec._util.messages import listed
from kithrec.server.responses import Refusal
from kithrec.server.settings import LONGEST_ID

_CACHE_BUSTER = "_"  # Clients such as jQuery add it, and it asks for nothing.
_TWICE = "It was given more than once. Give it once."


class Parameters(NamedTuple):
    """What one method of one route takes."""

    is_list: Mapping[str, bool]  # For each query parameter, whether it may be repeated.
    posted: frozenset[str]  # The fields of a POST to the same path.

    def check(self, query: bytes, body: bytes) -> None:
        seen = set()
        for name, _ in parse_qsl(query.decode("latin-1"), keep_blank_values=True):
            if name == _CACHE_BUSTER:
                continue
            if name not in self.is_list:
                raise Refusal(422, "query", name[:LONGEST_ID], self._advice(name))
            if name in seen and not self.is_list[name]:
                raise Refusal(422, "query", name, _TWICE)
            seen.add(name)
        if body:
            with suppress(ValueError, RecursionError):  # The route says what is wrong with such a body.
                _refuse_repeats(json.loads(body, object_pairs_hook=tuple), ())

    def _advice(self, name: str) -> str:
        if name in self.posted:
            return "Send it in the JSON body of a POST to this route."
        return f"This route has no such parameter. It takes {listed(self.is_list, 30) if self.is_list else 'none'}."


def _refuse_repeats(value: Any, place: tuple[str | int, ...]) -> None:
    """Refuses the first field that a JSON object has twice. In `value`, an object is a tuple of its pairs."""
    seen = set()
    for name, inner in value if isinstance(value, tuple) else enumerate(value) if isinstance(value, list) else ():
        if name in seen:
            raise Refusal(422, "body", (*place, name), _TWICE)
        seen.add(name)
        if isinstance(inner, tuple | list):
            _refuse_repeats(inner, (*place, name))


def parameters_by_route(app: FastAPI) -> dict[tuple[str, str], Parameters]:
    """The parameters of each method and path, as the application's OpenAPI schema declares them."""
    schema = app.openapi()
    found = {}
    for route in app.routes:
        operations = schema["paths"].get(path := getattr(route, "path", ""), {})
        posted = _body_fields(schema, operations.get("post", {}))
        for method in getattr(route, "methods", ()):
            declared = operations.get(method.lower(), {}).get("parameters", ())
            is_list = {one["name"]: _is_list(one["schema"]) for one in declared if one["in"] == "query"}
            found[method, path] = Parameters(is_list, posted)
    return found


def _is_list(kind: dict[str, Any]) -> bool:
    return any(one.get("type") == "array" for one in kind.get("anyOf", [kind]))


def _body_fields(schema: dict[str, Any], operation: dict[str, Any]) -> frozenset[str]:
    if "requestBody" not in operation:
        return frozenset()
    name = operation["requestBody"]["content"]["application/json"]["schema"]["$ref"].rpartition("/")[2]
    return frozenset(schema["components"]["schemas"][name]["properties"])
