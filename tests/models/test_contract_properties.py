"""What holds for random shapes, values and parameters."""

import numpy as np
import pytest
import scipy.sparse as sp

import kithrec as kr
from kithrec._util.limits import Choice, Integer, Real
from kithrec.errors import DivergenceError
from kithrec.models.blend.bases import plain_base
from kithrec.models.internals import algorithm_of
from tests.support import uses_friends

SIZES = [1, 2, 3, 7, 8, 9, 31, 33, 70]


def random_data(rng, needs_link):
    shape = np.maximum(rng.choice(SIZES, 2), [1 + needs_link, 1])
    scale = 10.0 ** rng.choice([-30, -3, 0, 0, 0, 3, 6])
    dense = (rng.random(shape) < rng.choice([0.03, 0.3, 1])) * rng.choice([-1, 1, 1, 2, 50], shape) * scale
    dense[rng.integers(shape[0]), rng.integers(shape[1])] = scale
    links = rng.random((shape[0], shape[0])) < rng.choice([0, 0.1, 1])
    links[0, -1] |= needs_link
    return kr.Interactions.from_matrix(sp.csr_array(dense), friends=sp.csr_array(links), directed=bool(rng.integers(2)))


def random_setting(rng, limit):
    if isinstance(limit, Choice):
        return str(rng.choice(limit.options))
    if isinstance(limit, Integer):
        return limit.low + int(rng.integers(4))
    if limit is plain_base:
        return str(rng.choice(["WMF", "MF", "ExpoMF", "RBM"]))
    assert isinstance(limit, Real)
    low = limit.low + 1e-6 * limit.above_low
    high = limit.high - 1e-3 * limit.below_high
    return float(rng.choice([low, high, np.clip(10 ** rng.uniform(-3, 2), low, high)], p=[0.15, 0.1, 0.75]))


@pytest.mark.filterwarnings("ignore::kithrec.KithrecWarning")
@pytest.mark.parametrize("seed", range(25))
def test_a_fit_diverges_by_name_or_keeps_every_promise(kind, make, seed, tmp_path):
    rng = np.random.default_rng([seed, *kind.__name__.encode()])
    data = random_data(rng, uses_friends(kind))
    free = sorted(kind().get_params().keys() - {"random_state", "device"})
    settings = {name: random_setting(rng, algorithm_of(kind).limit(name)) for name in free if rng.random() < 0.4}
    try:
        model = make(**settings | {"factors": int(rng.choice(SIZES))}).fit(data)
    except DivergenceError:
        assert settings or abs(data.matrix).max() > 1000
        return
    n = int(rng.choice(SIZES))
    dense = data.matrix.toarray()
    lists = model.recommend(n=n)
    scores = model.score(*np.indices(data.shape).reshape(2, -1)).reshape(data.shape)
    assert np.isfinite(scores).all()
    for user in range(data.shape[0]):
        unseen = np.flatnonzero(dense[user] == 0)
        best = unseen[np.argsort(-scores[user, unseen], kind="stable")[:n]]
        assert lists["item"][lists["user"] == user].tolist() == best.tolist()
    assert np.isfinite(model.transform(data)).all()
    model.save(tmp_path / "m.kith")
    assert kr.load(tmp_path / "m.kith").recommend(n=n).equals(lists)
