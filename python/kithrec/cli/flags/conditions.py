"""Parsing --where "quantity>0" into ("quantity", ">", 0)."""

import math
import re
from typing import Any

from kithrec._util.messages import quoted
from kithrec.errors import InputError

_COMPARISON = re.compile(r"(?P<column>[^<>=!]+?)\s*(?P<operator>==|!=|<>|<=|>=|<|>|=)\s*(?P<value>.*)", re.DOTALL)
_MEMBERSHIP = re.compile(r"(?P<column>[^<>=!]+?)\s+(?P<operator>not\s+in|in)\b\s*(?P<value>.+)", re.IGNORECASE)
_NUMBER = re.compile(r"[+-]?(0|[1-9]\d*|(?=\.\d))(\.\d+)?([eE][+-]?\d+)?")  # Not 007, which is an ID.
_LISTED = re.compile(r"""\s*("[^"]*"|'[^']*'|[^,]*?)\s*(?:,|$)""")
_SYNONYMS = {"=": "==", "<>": "!="}


def condition(text: str) -> tuple[str, str, Any]:
    if found := _COMPARISON.fullmatch(text.strip()):
        operator = _SYNONYMS.get(found["operator"], found["operator"])
        return _unquoted(found["column"]), operator, _value(found["value"], text)
    if found := _MEMBERSHIP.fullmatch(text.strip()):
        values = re.sub(r"^[(\[](.*)[)\]]$", r"\1", found["value"])
        operator = " ".join(found["operator"].lower().split())
        return (
            _unquoted(found["column"]),
            operator,
            [_value(listed, text) for listed in _LISTED.findall(values) if listed],
        )
    raise InputError(f'--where takes a condition such as "quantity>0" or "country in UK,FR", not {quoted(text)}.')


def _unquoted(text: str) -> str:
    return (
        text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "\"'" and text[0] not in text[1:-1] else text
    )


def _value(text: str, whole: str) -> object:
    if _unquoted(text) != text:
        return _unquoted(text)
    if not text or re.search(r"[<>=]|\s(and|or)\s.*\sin\s", text, re.IGNORECASE):
        raise InputError(
            f"--where takes one column, one operator and one value, not {quoted(whole)}. Repeat the flag for each "
            "condition, and put a value that has <, > or = in quotation marks."
        )
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    if _NUMBER.fullmatch(text) and math.isfinite(float(text)):
        return int(text) if text.lstrip("+-").isdecimal() else float(text)
    return text
