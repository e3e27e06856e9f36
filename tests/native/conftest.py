from importlib import import_module

import numpy as np
import pytest

from kithrec._native import AVAILABLE


@pytest.fixture(params=AVAILABLE)
def kernels(request):
    """Each build that this CPU can run."""
    return import_module(f"kithrec._native._{request.param}")


@pytest.fixture
def rng():
    return np.random.default_rng(0)
