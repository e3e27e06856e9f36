from importlib import import_module

import numpy as np
import pytest

from kithrec._native import AVAILABLE


@pytest.fixture(params=["generic", "avx2", "avx512"])
def kernels(request):
    if request.param not in AVAILABLE:
        pytest.skip(f"this CPU cannot run {request.param}")
    return import_module(f"kithrec._native._{request.param}")


@pytest.fixture
def rng():
    return np.random.default_rng(0)
