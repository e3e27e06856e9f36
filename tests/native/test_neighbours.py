import gc
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kithrec as kr
from kithrec.models.internals import algorithm_of
from tests.native.sparse_rows import as_dense, as_terms, assert_same_bits, whole_numbers
from tests.reference import neighbours
from tests.support import as_csr

EVERY_ENTRY = 2**40


def positions(*numbers):
    return np.array(numbers, np.int32)


def random_pruning(rng, n_rows, n_columns):
    skipped = rng.integers(n_columns, size=n_rows, dtype=np.int32) if rng.random() < 0.5 else None
    scales = rng.choice(np.float32([-1, 0, 0.5, 1, 2]), n_columns)
    return skipped, scales, int(rng.choice([0, 1, 5, 60, EVERY_ENTRY]))


@pytest.mark.parametrize("seed", range(25))
def test_a_product_keeps_the_highest_entries_of_the_dense_one(kernels, seed):
    rng = np.random.default_rng(seed)
    n_columns = int(rng.choice([1, 7, 100, 700]))
    left = whole_numbers(rng, (rng.integers(1, 150), 20), 0.3)
    right = whole_numbers(rng, (20, n_columns), rng.choice([0.05, 0.9]))
    skipped, scales, most = random_pruning(rng, len(left), n_columns)
    scales = scales if seed % 2 else None
    checked = kernels.CheckedCsr(as_csr(right))
    found = kernels.sparse_product(as_terms(rng, left), checked, skipped, scales, most, 1 + seed % 3)
    assert_array_equal(as_dense(found, n_columns), neighbours.pruned(left @ right, skipped, scales, most))


@pytest.mark.parametrize("most", [1, 7, 150, EVERY_ENTRY])
@pytest.mark.parametrize("lowest", [1, -3, -40])
def test_short_and_nearly_full_rows_are_pruned_alike_with_no_values_on_the_right(kernels, rng, most, lowest):
    right = rng.random((200, 3001)) < 0.01
    left = rng.integers(lowest, 4, (60, 200)) * (rng.random((60, 200)) < np.geomspace(0.005, 1, 60)[:, None])
    skipped, scales, _ = random_pruning(rng, 60, 3001)
    indptr, indices, _, width = as_csr(right)
    pattern = kernels.CheckedCsr((indptr, indices, None, width))
    for given in None, scales:
        found = kernels.sparse_product(as_csr(left), pattern, skipped, given, most, 2)
        assert_array_equal(as_dense(found, width), neighbours.pruned(left @ right, skipped, given, most))


def test_ties_go_to_the_lower_column_whichever_was_touched_first(kernels):
    right = kernels.CheckedCsr(as_csr(np.eye(6)[::-1]))
    found = kernels.sparse_product(as_csr([[5, 2, 2, 2, 2, -9]]), right, None, None, 3, 1)
    assert as_dense(found, 6).tolist() == [[0, 2, 2, 0, 0, 5]]


@pytest.mark.parametrize("n_columns", [256, 257, 70_000])
def test_long_rows_are_sorted_however_many_bytes_a_column_takes(kernels, rng, n_columns):
    right = whole_numbers(rng, (30, n_columns), 20 / n_columns)
    right[:, -1] = 1
    left = np.ones((2, 30))
    found = kernels.sparse_product(as_terms(rng, left), kernels.CheckedCsr(as_csr(right)), None, None, EVERY_ENTRY, 1)
    assert_array_equal(as_dense(found, n_columns), left @ right)


def test_values_of_any_size_and_sign_are_ranked(kernels, rng):
    values = (rng.choice([-1, 1], (20, 200)) * 10 ** rng.uniform(-37, 38, (20, 200))).astype(np.float32)
    identity = kernels.CheckedCsr(as_csr(np.eye(200)))
    for most in (1, 100, 199):
        found = kernels.sparse_product(as_csr(values), identity, None, None, most, 1)
        assert_array_equal(as_dense(found, 200), neighbours.pruned(values, None, None, most))


@pytest.mark.parametrize("shape", [(0, 3, 4), (2, 0, 4), (2, 3, 0)])
def test_a_product_with_an_empty_side(kernels, shape):
    right = kernels.CheckedCsr(as_csr(np.ones(shape[1:])))
    indptr, indices, _ = kernels.sparse_product(as_csr(np.ones(shape[:2])), right, None, None, 5, 3)
    assert indptr.tolist() == [0] * (shape[0] + 1)
    assert indices.size == 0


def test_a_product_has_the_same_bits_on_any_threads(kernels, rng):
    left = as_terms(rng, rng.normal(size=(900, 60)) * (rng.random((900, 60)) < 0.3))
    right = kernels.CheckedCsr(as_csr(rng.normal(size=(60, 300)) * (rng.random((60, 300)) < 0.3)))
    assert_same_bits(*(kernels.sparse_product(left, right, None, None, 70, threads) for threads in (1, 3)))


def test_a_checked_matrix_keeps_its_arrays_alive_and_no_longer(kernels):
    parts = as_csr(np.eye(3))
    values = weakref.ref(parts[2])
    checked = kernels.CheckedCsr(parts)
    del parts
    gc.collect()
    assert values() is not None
    del checked
    assert values() is None


@pytest.mark.parametrize(
    ("place", "part"),
    [
        (0, np.int64([0, 2, 1, 3])),
        (1, positions(0, 1, 3)),
        (1, positions(0, 1, -1)),
        (2, np.ones(2, np.float32)),
        (2, np.ones(3)),
        (2, [1.0, 1.0, 1.0]),
        (3, 2**31),
    ],
)
def test_a_malformed_matrix_does_not_pass_the_check(kernels, place, part):
    parts = list(as_csr(np.eye(3)))
    parts[place] = part
    with pytest.raises(ValueError, match="matrix must"):
        kernels.CheckedCsr(tuple(parts))


@pytest.mark.parametrize(
    ("name", "wrong"),
    [
        ("left", as_csr(np.ones((2, 4)))),
        ("skipped", positions(0)),
        ("skipped", positions(0, 4)),
        ("skipped", positions(0, -1)),
        ("column_scales", np.ones(3, np.float32)),
        ("most", -1),
        ("threads", 0),
    ],
)
def test_a_product_refuses_malformed_arguments(kernels, name, wrong):
    right = kernels.CheckedCsr(as_csr(np.ones((3, 4))))
    good = {"left": as_csr(np.ones((2, 3))), "skipped": None, "column_scales": None, "most": 2, "threads": 1}
    with pytest.raises(ValueError, match=f"{name} must"):
        kernels.sparse_product(right=right, **good | {name: wrong})


@pytest.mark.parametrize("unchecked", [None, as_csr(np.eye(3))])
def test_a_product_takes_no_unchecked_right_side(kernels, unchecked):
    with pytest.raises(TypeError):
        kernels.sparse_product(as_csr(np.eye(3)), unchecked, None, None, 2, 1)


def random_sequences(rng, n_events, n_items, n_rows):
    users = np.sort(rng.integers(n_events // 6 + 1, size=n_events, dtype=np.int32))
    items = rng.integers(n_items, size=n_events, dtype=np.int32)
    return users, items, whole_numbers(rng, (n_rows, n_events), 0.3) != 0


@pytest.mark.parametrize("seed", range(15))
def test_successors_are_pruned_as_products_are(kernels, seed):
    """Within two steps the weights are 1 and ½, so every sum is exact."""
    rng = np.random.default_rng(seed)
    n_items = int(rng.choice([1, 9, 80]))
    users, items, is_in_row = random_sequences(rng, int(rng.choice([1, 30, 400])), n_items, 25)
    weights = np.float32([[1], [1, 0.5], [0, 0.5], []][seed % 4])
    most_each = [1, 1.5, 1e9][seed % 3]
    pruning = random_pruning(rng, 25, n_items)
    found = kernels.successors(users, items, as_csr(is_in_row), weights, most_each, *pruning, 1 + seed % 3)
    sums = neighbours.successors(users, items, is_in_row, weights, most_each, n_items)
    assert_array_equal(as_dense(found, n_items), neighbours.pruned(sums, *pruning))


@pytest.mark.parametrize("window", [3, 10, 1000])
def test_successors_weigh_by_distance_within_one_user_on_any_threads(kernels, rng, window):
    users, items, is_in_row = random_sequences(rng, 300, 40, 600)
    weights = 1 / np.arange(1, window + 1, dtype=np.float32)
    arguments = users, items, as_csr(is_in_row), weights, 1, None, np.ones(40, np.float32), EVERY_ENTRY
    found = kernels.successors(*arguments, 1)
    assert_allclose(as_dense(found, 40), neighbours.successors(users, items, is_in_row, weights, 1, 40), rtol=1e-5)
    assert_same_bits(found, kernels.successors(*arguments, 3))


@pytest.mark.parametrize(
    ("name", "wrong"),
    [
        ("users", np.zeros(3, np.int64)),
        ("items", positions(0, 1)),
        ("items", positions(0, 1, 2)),
        ("events", as_csr(np.ones((1, 4)))),
        ("weights", np.ones(2)),
        ("skipped", positions(2)),
        ("column_scales", np.ones((1, 2), np.float32)),
        ("most", -1),
    ],
)
def test_successors_refuse_malformed_arguments(kernels, name, wrong):
    sequences = {"users": positions(0, 0, 1), "items": positions(0, 1, 1), "events": as_csr(np.ones((1, 3)))}
    others = {
        "weights": np.ones(2, np.float32),
        "most_each": 1,
        "skipped": None,
        "column_scales": np.ones(2, np.float32),
        "most": 2,
        "threads": 1,
    }
    with pytest.raises(ValueError, match=f"{name} must"):
        kernels.successors(**sequences | others | {name: wrong})


def ease_of_one_block(kernels, users_of_items, ridge, most=EVERY_ENTRY):
    n_items = len(users_of_items)
    everything = as_csr(np.ones((1, n_items)))
    return as_dense(kernels.ease_columns(as_csr(users_of_items), everything, everything, ridge, most, 1), n_items).T


@pytest.mark.parametrize("n_items", [1, 2, 17, 150])
@pytest.mark.parametrize("ridge", [0.5, 200])
def test_one_block_gives_the_dense_inverse_whatever_the_stored_values(kernels, rng, n_items, ridge):
    users_of_items = whole_numbers(rng, (n_items, 300), 0.2)
    wanted = neighbours.ease(users_of_items.T != 0, ridge)
    assert_allclose(ease_of_one_block(kernels, users_of_items, ridge), wanted, atol=1e-5)


@pytest.mark.parametrize("seed", range(8))
def test_each_target_is_regressed_on_its_own_block_on_any_threads(kernels, seed):
    rng = np.random.default_rng(seed)
    likes = rng.random((80, 50)) < 0.25
    members = rng.random((12, 50)) < np.linspace(0, 1, 12)[:, None]
    targets = members & (rng.random((12, 50)) < rng.choice([0, 0.3, 1], (12, 1)))
    arguments = as_csr(likes.T), as_csr(targets), as_csr(members), 3, EVERY_ENTRY
    found = kernels.ease_columns(*arguments, 1)
    assert_allclose(as_dense(found, 50), neighbours.ease_columns(likes, targets, members, 3), atol=1e-5)
    assert_same_bits(found, kernels.ease_columns(*arguments, 3))


@pytest.mark.parametrize("most", [0, 1, 6])
def test_a_column_keeps_its_largest_entries_of_either_sign(kernels, rng, most):
    users_of_items = rng.random((40, 60)) < 0.3
    whole = ease_of_one_block(kernels, users_of_items, 1)
    cut = ease_of_one_block(kernels, users_of_items, 1, most)
    assert_array_equal(cut.T, [neighbours.highest(column, most, by_size=True) for column in whole.T])
    assert (cut < 0).any() == (most > 0)


@pytest.mark.parametrize("n_items", [2, 300])
def test_identical_items_share_the_weight_under_a_ridge_that_rounding_would_swallow(kernels, n_items):
    weights = ease_of_one_block(kernels, np.ones((n_items, 77)), 1e-9)
    assert_allclose(weights.sum(axis=0), 1, atol=1e-3)
    assert_allclose(weights, (1 - np.eye(n_items)) / (n_items - 1), atol=1e-2)


@pytest.mark.parametrize(
    ("name", "wrong"),
    [
        ("targets", as_csr([[0, 0, 1]])),
        ("targets", as_csr([[1, 0, 0, 0]])),
        ("members", as_csr(np.ones((2, 3)))),
        ("members", (np.int64([0, 2]), positions(1, 0), np.ones(2, np.float32), 3)),
        ("ridge", 0),
        ("ridge", np.nan),
        ("most", -1),
    ],
)
def test_ease_refuses_malformed_arguments(kernels, name, wrong):
    blocks = {"users_of_items": as_csr(np.eye(3)), "targets": as_csr([[1, 0, 0]]), "members": as_csr([[1, 1, 0]])}
    with pytest.raises(ValueError, match=f"{name}.* must"):
        kernels.ease_columns(**blocks | {"ridge": 1, "most": 2, "threads": 1} | {name: wrong})


def test_the_largest_block_that_ease_allows_passes_the_check_of_its_size(kernels):
    """Solving it would take minutes, so its one target is no member, which is checked next."""
    size = algorithm_of(kr.EASE()).limits["block_size"].high
    size += size // 16  # The targets join their neighbours.
    outside = np.arange(size + 1)[None] == size
    with pytest.raises(ValueError, match="targets must"):
        kernels.ease_columns(as_csr(np.ones((size + 1, 1))), as_csr(outside), as_csr(~outside), 1, 1, 1)


@pytest.mark.parametrize("seed", range(12))
def test_each_free_item_gathers_its_nearest_free_neighbours(kernels, seed):
    rng = np.random.default_rng(seed)
    n_items = int(rng.choice([1, 12, 200]))
    nearness = whole_numbers(rng, (n_items, n_items), rng.choice([0.05, 0.9]))
    order = rng.permutation(n_items).astype(np.int32)
    for most in (1, 2, 7, EVERY_ENTRY):
        groups = kernels.group_items(as_csr(nearness), order, most)
        assert_array_equal(groups, neighbours.group_items(nearness, order, most))


@pytest.mark.parametrize(
    ("name", "wrong"),
    [("neighbours", as_csr(np.ones((2, 3)))), ("order", positions(0, 2)), ("order", np.arange(2)), ("most", 0)],
)
def test_grouping_refuses_malformed_arguments(kernels, name, wrong):
    with pytest.raises(ValueError, match=f"{name} must"):
        kernels.group_items(**{"neighbours": as_csr(np.eye(2)), "order": positions(1, 0), "most": 2} | {name: wrong})


def test_ease_gives_the_diagonal_of_the_inverse(kernels, rng):
    likes = rng.random((40, 9)) < 0.3
    targets = np.arange(9) % 2 == np.array([[1], [0]])
    arguments = as_csr(likes.T), as_csr(targets), as_csr(np.ones((2, 9))), 3, 2, 1
    kernels.ease_columns(*arguments, diagonal := np.empty(9, np.float32))
    expected = np.linalg.inv(likes.T @ likes.astype(float) + 3 * np.eye(9)).diagonal()
    assert_allclose(diagonal, expected[targets.nonzero()[1]], rtol=1e-5)
    with pytest.raises(ValueError, match="diagonal must"):
        kernels.ease_columns(*arguments, diagonal[:8])
