import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.native.sparse_rows import as_dense, assert_same_bits
from tests.reference import signals as reference
from tests.reference.signals import (
    ANY_KIND,
    BY_AGE,
    BY_BASKET,
    BY_CART,
    BY_LIKE,
    BY_OVERLAP,
    BY_PLACE,
    ITEM,
    OTHER_KIND,
    PRODUCT,
    PROFILE,
    STEPS,
    TARGET,
    UNDO,
    UNIT_VECTOR,
    VECTOR,
)
from tests.support import as_csr

ITEM_SCALE = 0.5
SIGNALS = 22
CONTEXTS = 14
KINDS = TARGET, TARGET, TARGET + 1, OTHER_KIND, OTHER_KIND, OTHER_KIND + 1, OTHER_KIND + 4, UNDO


def by(way=BY_LIKE, half_life=1, kind=ANY_KIND, span=2**31 - 1):
    return way, half_life, kind, span


def random_model(rng, n_items, factors):
    def floats(*shape):
        return rng.normal(size=shape).astype(np.float32)

    def related():
        return (rng.random((n_items, n_items)) * (rng.random((n_items, n_items)) < 0.3)).astype(np.float32)

    first, second = floats(2, n_items, factors)
    shared = related()
    return {
        "signals": [
            (VECTOR, by(), 0, 0, None, False, 0.7, 2),
            (ITEM, by(), 0, 0, None, False, 1, 4),
            (UNIT_VECTOR, by(), 0, 1, None, False, 1.5, 2),
            (PRODUCT, by(BY_PLACE), 0, 0, shared, False, 3, 7),
            (PRODUCT, by(), 0, 0, shared, False, 0.5, 2),
            (PRODUCT, by(), 0, 0, shared, True, 2, 2),
            (STEPS, by(BY_PLACE), 0, 1, None, False, 1, 2),
            (STEPS, by(), 1, 0, None, False, 1, 2),
            (PRODUCT, by(BY_AGE, 0.2), 0, 0, None, False, 10, 1),
            (PRODUCT, by(BY_PLACE, 2), 0, 0, related(), True, 1, 2),
            (ITEM, by(), 0, 0, None, False, 1, 6),
            (PROFILE, by(), 0, 0, None, False, 1, 8),
            (PRODUCT, by(kind=OTHER_KIND), 0, 0, shared, False, 1, 2),
            (PRODUCT, by(kind=TARGET), 0, 0, None, False, 1, 1),
            (PRODUCT, by(BY_AGE, 0.3, OTHER_KIND + 4), 0, 0, None, False, 1, 1),
            (PRODUCT, by(BY_AGE, 0.1, TARGET), 0, 0, None, False, 1, 1),
            (PRODUCT, by(BY_PLACE, 2, TARGET, 2), 0, 0, shared, False, 1, 7),
            (PRODUCT, by(BY_BASKET, 3), 0, 0, None, False, 2, 1),
            (PRODUCT, by(BY_OVERLAP), 0, 0, None, False, 1, 1),
            (PRODUCT, by(BY_CART), 0, 0, related(), False, 1, 8),
            (PRODUCT, by(BY_BASKET, 0.5), 0, 0, shared, True, 1, 7),
            (STEPS, by(BY_CART), 1, 0, None, False, 1, 2),
        ],
        "blocks": [(first, floats(n_items) * (rng.random(n_items) < 0.8)), (second, np.abs(floats(n_items)))],
        "steps": [[(first, floats(n_items)), (second, floats(n_items))], [(second, floats(n_items))]],
        "item_values": floats(n_items, 2),
        "item_scale": ITEM_SCALE,
        "factors": factors,
        "most_new": int(rng.choice([0, 3, 2**40])),
        "counting": ((0, 100, 0.2), np.abs(floats(n_items)), bool(rng.random() < 0.7)),
    }


def random_user(rng, n_items, factors):
    """Some have nothing, some no order, some dislikes and returns, and some began only just now."""
    count = rng.choice([0, 1, 5, 40])
    times = np.sort(rng.uniform(rng.choice([-10, 70, 90]), 110, count)) // 4 * 4
    columns = rng.integers(n_items, size=count), rng.choice([1, 2, -1], count), times, rng.choice(KINDS, count)
    events = list(zip(*columns, rng.choice([0, 0, 7, -3, 2**40], count), strict=True))
    cart = sorted(set(rng.integers(n_items, size=rng.choice([0, 0, 3])).tolist()))
    events += [(item, 50, 120, TARGET, 1) for item in cart]
    history = np.bincount([item for item, *_ in events], [value for _, value, *_ in events], n_items) * 1.0
    vector, profile = rng.normal(size=(2, factors)) * (rng.random((2, 1)) < 0.6)
    user = {"history": history, "events": events if rng.random() < 0.7 else None, "vector": vector, "profile": profile}
    return user | {"cart": cart, "in_session": rng.random() < 0.2}


def random_mixture(rng):
    low, high = (np.float32([1, *ends] + [rest] * (CONTEXTS - 3)) for *ends, rest in ((0.5, -5, -1.5), (2.5, -1, 2)))
    return rng.normal(size=4 * 3 * CONTEXTS * SIGNALS).astype(np.float32) / 2, low, high


def as_kernel(kernels, model):
    matrices = {id(fields[4]): as_csr(fields[4]) for fields in model["signals"] if fields[4] is not None}
    signals = [(*fields[:4], matrices.get(id(fields[4])), *fields[5:]) for fields in model["signals"]]
    return kernels.Signals(**model | {"signals": signals})


def as_batch(users):
    events = np.array([event for user in users for event in user["events"] or []], float).reshape(-1, 5)
    indptr = np.cumsum([0, *(len(user["events"] or []) for user in users)])
    log = indptr, *map(np.ndarray.astype, events.T, (np.int32, np.float32, float, np.uint8, np.int64))
    history, vectors, profiles = (np.float32([user[key] for user in users]) for key in ("history", "vector", "profile"))
    carts = as_csr(np.array([reference.marked(user, user["cart"]) for user in users]))
    return as_csr(history), log, carts, np.array([user["in_session"] for user in users]), vectors, profiles


def scores_of(model, vectors, sparse, in_bias):
    blocks = [reference.rows_of(block) for block in model["blocks"]]
    items = np.hstack([*blocks, ITEM_SCALE * model["item_values"]])
    return vectors @ items.T + model["item_values"] @ in_bias[[1, 10]] + as_dense(sparse, len(items))


@pytest.fixture(params=range(8))
def case(request):
    rng = np.random.default_rng(request.param)
    sizes = int(rng.choice([2, 17, 45])), int(rng.choice([3, 16, 21]))
    return random_model(rng, *sizes), [random_user(rng, *sizes) for _ in range(25)], random_mixture(rng)


def test_queries_give_the_weighted_sum_of_the_signals(kernels, case, rng):
    model, users, mixture = case
    in_bias = rng.normal(size=SIGNALS).astype(np.float32)
    vectors, has_nothing, sparse = as_kernel(kernels, model).queries(as_batch(users), mixture, in_bias, 2)
    assert has_nothing.tolist() == list(map(reference.has_nothing, users))
    assert not vectors[has_nothing].any()
    wanted = np.array([reference.scores(model, user, mixture) for user in users])
    assert_allclose(scores_of(model, vectors, sparse, in_bias)[~has_nothing], wanted[~has_nothing], atol=5e-3)


def test_kept_values_serve_for_any_items_and_weights(kernels, case, rng):
    model, users, _ = case
    users = [user for user in users if not reference.has_nothing(user)]
    signals = as_kernel(kernels, model)
    values = kernels.SignalValues(signals, as_batch(users), 2)
    wanted = np.array([reference.values(model, user).T for user in users])
    is_asked = rng.random(wanted.shape[:2]) < 0.5
    columns = rng.permutation(SIGNALS)[3:].astype(np.int32)
    out = np.ones((is_asked.sum(), 32), np.float16)
    values.at(as_csr(is_asked), columns, out.view(np.uint16), 2)
    assert_allclose(out[:, : len(columns)], wanted[is_asked][:, columns], rtol=2**-11, atol=1e-4)
    assert not out[:, len(columns) :].any()
    weights = rng.normal(size=(len(users), SIGNALS)).astype(np.float32)
    found = scores_of(model, *values.queries(weights, weights[0], 2), weights[0])
    assert_allclose(found, np.einsum("uis,us->ui", wanted, weights), atol=1e-3)
    assert_allclose(signals.contexts(as_batch(users), 2), [reference.context(model, user) for user in users], atol=1e-4)


def test_one_pair_is_explained_by_signal_and_like(kernels, case):
    model, users, mixture = case
    signals = as_kernel(kernels, model)
    for row, user in enumerate(users):
        item = row % len(user["history"])
        weights, values, terms = signals.explain(as_batch(users), mixture, row, item)
        assert_allclose(weights, reference.weights(model, user, mixture)[reference.classes(user)[item]], atol=1e-4)
        assert_allclose(values, reference.values(model, user)[:, item], atol=1e-4)
        assert_allclose(terms, reference.terms(model, user)[..., item], atol=1e-4, rtol=1e-4)


def test_a_reason_is_the_cause_with_the_largest_share(kernels, case, rng):
    model, users, mixture = case
    users = users[:8]
    n_items = len(model["item_values"])
    items = np.concatenate([rng.permutation(n_items) for _ in users]).astype(np.int32)
    of_friends = np.float32(rng.random(len(items)) * (rng.random(len(items)) < 0.5))
    nearness = [(steps, rng.normal(size=n_items).astype(np.float32)) for steps in (0, 1)]
    usual_item = np.float32([*rng.normal(0, 0.3, len(model["blocks"]) * len(users[0]["vector"])), 0.1, -0.2])
    rules = usual_item, rng.choice([0, 4, 5], n_items).astype(np.int32), 6, nearness
    indptr = np.arange(len(users) + 1) * n_items
    found = as_kernel(kernels, model).reasons(as_batch(users), mixture, indptr, items, of_friends, *rules, 2)
    wanted = [
        reference.reason(model, users[place // n_items], mixture, item, of_friends[place], *rules)
        for place, item in enumerate(items)
    ]
    assert_array_equal(np.transpose(found), wanted)


def test_a_query_has_the_same_bits_on_any_threads_alone_and_after_pickling(kernels, rng):
    signals = as_kernel(kernels, random_model(rng, 90, 21))
    users = [random_user(rng, 90, 21) for _ in range(400)]
    others = random_mixture(rng), np.ones(SIGNALS, np.float32)
    vectors, _, sparse = signals.queries(as_batch(users), *others, 1)
    again = pickle.loads(pickle.dumps(signals)).queries(as_batch(users), *others, 3)
    assert_same_bits((vectors, *sparse), (again[0], *again[2]))
    for row in np.flatnonzero(np.diff(sparse[0]))[::30]:
        vector, _, (_, _, values) = signals.queries(as_batch([users[row]]), *others, 1)
        assert_same_bits((vector[0], values), (vectors[row], sparse[2][sparse[0][row] : sparse[0][row + 1]]))


@pytest.mark.parametrize(
    ("name", "wrong"),
    [
        ("item_values", np.ones((5, 3), np.float32)),
        ("factors", 4),
        ("most_new", -1),
        ("counting", ((0, 1, -1), np.ones(5, np.float32), True)),
        ("counting", ((0, 1, 1), np.ones(4, np.float32), True)),
        ("blocks", []),
        ("steps", [[(np.ones((4, 3), np.float32), np.ones(5, np.float32))]] * 2),
        ("signals", [(9, by(), 0, 0, None, False, 1, 0)]),
        ("signals", [(PRODUCT, by(half_life=0), 0, 0, None, False, 1, 0)]),
        ("signals", [(PRODUCT, by(6), 0, 0, None, False, 1, 0)]),
        ("signals", [(PRODUCT, by(span=0), 0, 0, None, False, 1, 0)]),
        ("signals", [(PRODUCT, by(), 0, 0, np.ones((5, 6)), False, 1, 0)]),
    ],
)
def test_malformed_signals_are_refused(kernels, rng, name, wrong):
    with pytest.raises(ValueError, match="must"):
        as_kernel(kernels, random_model(rng, 5, 3) | {name: wrong})


@pytest.mark.parametrize(
    ("place", "wrong"),
    [
        (0, as_csr(np.ones((1, 6)))),
        (1, (np.array([0, 2]), np.int32([0]), None, None, None, None)),
        (1, (np.array([0, 1]), np.int32([5]), None, None, None, None)),
        (1, (np.array([0, 1]), np.int32([0]), None, np.zeros(2), None, None)),
        (1, (np.array([0, 1]), np.int32([0]), None, None, np.zeros(2, np.uint8), None)),
        (1, (np.array([0, 1]), np.int32([0]), None, None, None, np.zeros(0, np.int64))),
        (2, as_csr(np.ones((2, 5)))),
        (3, np.ones(2, bool)),
        (4, np.ones((1, 4), np.float32)),
        (5, np.ones((1, 2), np.float32)),
    ],
)
def test_a_malformed_batch_is_refused(kernels, rng, place, wrong):
    batch = list(as_batch([random_user(rng, 5, 3)]))
    batch[place] = wrong
    with pytest.raises(ValueError, match="must"):
        as_kernel(kernels, random_model(rng, 5, 3)).contexts(tuple(batch), 1)
