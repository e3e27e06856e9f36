"""Chooses the extension module for this CPU."""

import os
import sys
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

from kithrec._native._cpu import supports_avx2, supports_avx512
from kithrec._util.forks import openmp_may_hang
from kithrec._util.messages import listed, quoted
from kithrec.errors import InputError

__all__ = ["AVAILABLE", "INSTRUCTION_SET", "kernels", "supports_avx2"]

# The best comes last.
_RUNS = {"generic": True, "avx2": supports_avx2(), "avx512": supports_avx512()}
AVAILABLE = tuple(name for name, runs in _RUNS.items() if runs and find_spec(f"._{name}", __name__))
INSTRUCTION_SET = os.environ.get("KITHREC_ISA") or AVAILABLE[-1]
if INSTRUCTION_SET not in AVAILABLE:
    raise InputError(f"KITHREC_ISA is {quoted(INSTRUCTION_SET)}. Unset it, or choose from: {listed(AVAILABLE)}.")

if TYPE_CHECKING:
    from kithrec._native import _generic as kernels
else:
    kernels = import_module(f"._{INSTRUCTION_SET}", __name__)


def _choose_threads() -> None:
    kernels.use_plain_threads(openmp_may_hang())


_choose_threads()
if sys.platform != "win32":
    os.register_at_fork(after_in_child=_choose_threads)
