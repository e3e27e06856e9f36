import signal
import subprocess
import sys
import textwrap
from contextlib import contextmanager

import numpy as np
import pytest
import scipy.sparse as sp

import kithrec as kr
from kithrec.data.interactions import as_dataset, as_interactions
from kithrec.models.internals import algorithm_of, state_of
from kithrec.training.algorithm import Problem
from kithrec.training.data import TrainingData


@contextmanager
def refused(pattern, builtin=ValueError):
    """Expects one line, from an error that is both kithrec's and the built-in."""
    with pytest.raises(kr.KithrecError, match=pattern) as caught:
        yield
    assert isinstance(caught.value, builtin)
    assert str(caught.value).isprintable()


@contextmanager
def interrupted_after(seconds):
    """Presses Ctrl-C, and expects it to come through."""
    if sys.platform == "win32":
        pytest.skip("needs an interval timer")
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):  # noqa: PT012
            signal.setitimer(signal.ITIMER_REAL, seconds)
            yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)


def training_data(model):
    return as_interactions(state_of(model).as_dataset())


def arrays_of(model):
    return state_of(model).weights.arrays()


def uses_friends(model):
    """Of a class, whether it needs them."""
    return algorithm_of(model).uses_friends if isinstance(model, type) else state_of(model).weights.follows_friends


def new_trainer(model, data):
    """Before its first epoch, with the settings that the fitted `model` chose."""
    algorithm = algorithm_of(model)
    return algorithm.start(Problem(TrainingData.of(as_dataset(data), algorithm.uses_friends), model.params_))


def triples(data):
    matrix = data.matrix.tocoo()
    users = data.user_ids[matrix.row].tolist()
    items = data.item_ids[matrix.col].tolist()
    return dict(zip(zip(users, items, strict=True), matrix.data.tolist(), strict=True))


def links(data):
    graph = data.friends.tocoo()
    return set(zip(data.user_ids[graph.row].tolist(), data.user_ids[graph.col].tolist(), strict=True))


def table(*rows, columns=("user", "item", "value", "time")):
    return dict(zip(columns, map(list, zip(*rows, strict=True)), strict=False))


def interactions(*rows, **options):
    columns = table(*rows)
    return kr.Interactions.from_frame(columns, **{name: name for name in columns}, **options)


def as_csr(dense):
    """The tuple that kernels take."""
    matrix = sp.csr_array(dense)
    return (
        matrix.indptr.astype(np.int64),
        matrix.indices.astype(np.int32),
        matrix.data.astype(np.float32),
        matrix.shape[1],
    )


def run_python(code, *arguments, env=None):
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)],
        capture_output=True,
        text=True,
        env=env,
        timeout=120,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()
