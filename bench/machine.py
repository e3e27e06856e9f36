"""The machine and the software that a figure comes from."""

import platform
import re
import subprocess
import tomllib
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_info

from kithrec._native import INSTRUCTION_SET, kernels
from kithrec._util.resources import thread_count

from .results import ROOT

_PACKAGES = "numpy", "scipy", "implicit", "irspack", "rusket", "scikit-learn"


def _processor() -> str:
    with suppress(OSError, KeyError):
        fields = dict(re.findall(r"^(.+?)\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
        return f"{fields['model name']} (family {fields['cpu family']}, model {fields['model']})"
    return platform.machine()


def _compiler() -> str:
    """Return the name that the compiler left in the kernels' library. Clang's may stand beside the runtime's GCC."""
    library = Path(kernels.__file__).read_bytes()
    for name, pattern in (("Clang", rb"clang version ([\d.]+)"), ("GCC", rb"GCC: \(.*?\) ([\d.]+)")):
        if found := re.search(pattern, library):
            return f"{name} {found[1].decode()}"
    return "unknown"


def _commit() -> str:
    def git(*arguments: str) -> str:
        return subprocess.run(["git", *arguments], cwd=ROOT, capture_output=True, text=True, check=True).stdout.strip()

    with suppress(OSError, subprocess.CalledProcessError):
        changes = git("status", "--porcelain", "python", "cpp", "bench")
        return git("rev-parse", "--short", "HEAD") + (" with changes" if changes else "")
    return "unknown"


@cache
def _fixed_facts() -> dict[str, Any]:
    versions = {"Python": platform.python_version()}
    for name in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return {
        "release": tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["version"],
        "commit": _commit(),
        "processor": _processor(),
        "cores": thread_count(),
        "kernels": INSTRUCTION_SET,
        "compiler": _compiler(),
        "versions": versions,
    }


def describe_machine() -> dict[str, Any]:
    """Return the facts, with the kernel of each BLAS that this process has loaded, by the package that brought it."""
    blas = {
        Path(own["filepath"]).parent.name.removesuffix(".libs"): f"{own['internal_api']} {own.get('architecture')}"
        for own in threadpool_info()
        if own["user_api"] == "blas"
    }
    return _fixed_facts() | {"BLAS": dict(sorted(blas.items()))}
