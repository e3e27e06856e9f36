"""A map as one page. Users' text reaches it only as JSON, which its script shows as text."""

import base64
import hashlib
import json
import re
from importlib.resources import files
from typing import Any

from kithrec._util.outputs import replacing, require_page_output, require_writable
from kithrec._util.paths import PathLike


def require_map_output(path: PathLike) -> None:
    require_writable(path)
    require_page_output(path)


def write_page(path: PathLike, contents: dict[str, Any]) -> None:
    page = files(__package__).joinpath("map.html").read_text("utf-8")
    (script,) = re.findall(r"<script>(.*?)</script>", page, re.DOTALL)
    page = page.replace("SCRIPT_DIGEST", base64.b64encode(hashlib.sha256(script.encode()).digest()).decode())
    data = json.dumps(contents, separators=(",", ":")).replace("<", "\\u003c")
    with replacing(path) as scratch:
        scratch.write_bytes(page.replace("MAP_DATA", data).encode())
