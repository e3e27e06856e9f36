import signal
import subprocess
import sys
import textwrap
from contextlib import contextmanager

import numpy as np
import pandas as pd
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


def funnel(seed=0, users=60, items=40, size=2000):
    """A shop's log of views, carts, purchases and returns, out of order. Only purchases have values."""
    rng = np.random.default_rng(seed)
    log = pd.DataFrame({"user": rng.integers(users, size=size), "item": rng.geometric(3 / items, size) % items})
    log["kind"] = rng.choice(["view", "cart", "buy", "return"], size, p=[0.5, 0.25, 0.17, 0.08])
    log["value"] = np.where(log["kind"] == "buy", rng.integers(1, 5, size), np.nan)
    log["time"] = rng.integers(200, size=size)
    log["basket"] = (log["time"] // 10).where(log["kind"] != "view")
    return log


def read_funnel(log, **options):
    """Read whichever of the columns of `funnel` the log has."""
    named = {name: name for name in ("kind", "value", "time", "basket") if name in log}
    return kr.Interactions.from_frame(log, **named | ({"undo": "return"} if "kind" in log else {}) | options)


def pairs_of(data, rows):
    """The values of `rows`, by the IDs that `data` gives each pair."""
    pairs = zip(data.users.values[rows.row_numbers()], data.items.values[rows.indices], strict=True)
    return dict(zip(pairs, rows.values.tolist(), strict=True))


def funnel_log(words=("view", "cart", "buy", "return"), users=60, items=30, rows=1500):
    """Return a shop's random events in order of time, under its own names for the columns."""
    generator = np.random.default_rng(0)
    customers = generator.integers(users, size=rows)
    products = (customers % 3 * 10 + generator.integers(14, size=rows)) % items
    return pd.DataFrame(
        {
            "customer": [f"u{number:02}" for number in customers],
            "product": [f"i{number:02}" for number in products],
            "event": generator.choice(words, rows, p=[0.6, 0.2, 0.17, 0.03]),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(rows), "h"),
        }
    )


def funnel_data(log, **options):
    usual = {"kind": "event", "target": "buy", "undo": "return", "time": "day"}
    return kr.Interactions.from_frame(log, user="customer", item="product", **usual | options)
