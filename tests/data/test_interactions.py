import copy
import logging
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal

import kithrec as kr
from tests.support import interactions, links, refused, table, triples

from_frame = kr.Interactions.from_frame
from_matrix = kr.Interactions.from_matrix
FRAMES = [
    dict,
    pd.DataFrame,
    pl.DataFrame,
    pa.table,
    lambda columns: pd.DataFrame(columns).convert_dtypes(),
    lambda columns: pd.DataFrame(columns).convert_dtypes(dtype_backend="pyarrow"),
    lambda columns: pd.DataFrame(columns).convert_dtypes().astype("category"),
    lambda columns: pa.table({name: pa.array(column).dictionary_encode() for name, column in columns.items()}),
]


@pytest.mark.parametrize("make", FRAMES)
def test_every_kind_of_frame(make):
    big = 2**63 - 1
    frame = make(table((big, "b", 1), (3, " a", 2), (3, "a", 4)))
    friends = make(table((3, big), columns=("a", "b")))
    data = from_frame(frame, value="value", friends=friends)
    assert triples(data) == {(3, "a"): 6, (big, "b"): 1}
    assert links(data) == {(3, big), (big, 3)}


@pytest.mark.parametrize("make", FRAMES)
@pytest.mark.parametrize(
    ("row", "message"), [((None, "b", 1), "no user ID"), ((2, None, 1), "no item ID"), ((2, "b", None), "value")]
)
def test_a_missing_cell_in_every_kind_of_frame(make, row, message):
    with refused(f"{message}.*data row 2"):
        from_frame(make(table((1, "a", 1), row)), value="value")


def test_ids_are_sorted_so_the_order_of_rows_never_matters(small):
    frame = small.to_frame().assign(value=lambda rows: rows["value"] / 3)
    frame = pd.concat([frame, frame.assign(value=0.1), frame.assign(value=1e-3)])
    first, second = (from_frame(frame.sample(frac=1, random_state=seed), value="value") for seed in (0, 1))
    assert list(triples(first).items()) == list(triples(second).items())
    assert interactions(("é", 10), ("z", 9), ("Z", -1), ("😀", 9), ("\uffff", 9)).user_ids.tolist() == [*"Zzé\uffff😀"]
    assert interactions((1, 10), (1, 9), (1, -1)).item_ids.tolist() == [-1, 9, 10]


def test_ids_of_other_types():
    assert interactions((7, 1), ("7", 2), (7.0, 3), (np.uint8(7), 4)).user_ids.tolist() == [7]
    unsigned = from_frame({"user": np.array([2**64 - 1, 1], np.uint64), "item": [1, 1]})
    assert unsigned.user_ids.tolist() == ["1", str(2**64 - 1)]
    with refused("lost its last digits"):
        from_frame({"user": np.array([2.0**60]), "item": [1]})
    with refused("lists or records", TypeError):
        interactions((1, {"id": 2}))


def test_unused_categories_are_not_ids():
    frame = pd.DataFrame({"user": pd.Categorical(["a"], categories=["a", "b"]), "item": [1]})
    assert from_frame(frame).shape == (1, 1)


@pytest.mark.parametrize(("aggregate", "value"), [("sum", 8), ("max", 5), ("last", 2)])
def test_repeated_pairs(aggregate, value):
    assert triples(interactions((1, 1, 2, 30), (1, 1, 5, 10), (1, 1, 1, 20), aggregate=aggregate)) == {(1, 1): value}


def test_min_value_keeps_good_ratings_and_says_so(caplog):
    with caplog.at_level(logging.INFO, "kithrec"):
        data = interactions((1, 1, 4.1), (1, 2, 3), (1, 2, 3), (2, 1, 1), min_value=4.1)
    assert list(triples(data)) == [(1, 1)]
    assert "Left out 3 rows below min_value=4.1" in caplog.text
    assert list(triples(interactions((1, 1, 5), (1, 1, 2), (1, 2, 5), min_value=4, aggregate="last"))) == [(1, 2)]
    with refused("No interaction is left.*min_value=9"):
        interactions((1, 1, 5), min_value=9)


def test_event_types():
    rows = (1, 1, "view"), (1, 1, "buy "), (1, 2, "return"), (1, 3, "ping")
    assert triples(interactions(*rows, value_map={"view": 1, "buy": 5, "return": -2, "ping": 0})) == {
        (1, 1): 6,
        (1, 2): -2,
    }
    with refused('no value \\("ping", "return"\\).*data row 3'):
        interactions(*rows, value_map={"view": 1, "buy": 5})


def test_rows_with_the_value_zero_are_reported():
    with pytest.warns(kr.KithrecWarning, match="Left out 1 row .* value 0"):
        assert triples(interactions((1, 1, 0), (1, 2, 1))) == {(1, 2): 1}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"aggregate": "mean"}, 'aggregate must be one of "sum", "max", "last"'),
        ({"ids": "int"}, "ids must be one of"),
        ({"min_value": 3}, "min_value= needs a value column"),
        ({"value": 2, "value_map": {1: np.nan}}, "finite"),
        ({"value": 2}, "add up to more than"),
        ({"friend_columns": [0, 1]}, "needs a friends table"),
        ({"friends": {"a": [1], "b": [2]}, "friend_columns": "ab"}, "two columns"),
    ],
)
def test_bad_options(options, message):
    with refused(message):
        from_frame(table((1, 1, 3e38), (1, 1, 3e38)), **options)


def test_friends_are_cleaned_and_may_be_strangers_to_the_log():
    friends = {"since": [0] * 4, "a": [1, 1, 2, 9], "b": [2, 2, 2, 1]}
    options = {"friends": friends, "friend_columns": ["a", "b"]}
    mirrored, directed = (interactions((1, 5), (2, 5), directed=choice, **options) for choice in (False, True))
    assert links(directed) == {(1, 2), (9, 1)}
    assert links(mirrored) == {(1, 2), (2, 1), (9, 1), (1, 9)}
    assert set(mirrored.friends.data) == {1}
    assert mirrored.matrix.toarray().tolist() == [[1], [1], [0]]


def test_friends_in_other_ids_are_noticed():
    rows = [(user, 1) for user in range(100)]
    with refused('matches none of the 100 users.*"u1"'):
        interactions(*rows, friends={"a": ["u1"], "b": ["u2"]})
    with pytest.warns(kr.KithrecWarning, match="matches only 2 of the 100 users"):
        interactions(*rows, friends={"a": [1], "b": [2]})


DENSE = np.array([[0, 2, 0, 1], [0, 0, 0, 0], [3, 0, 0, 1]])


@pytest.mark.parametrize("kind", ["array", "matrix"])
@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "lil", "dok", "dia", "bsr"])
@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int8, np.int64, np.float32, np.float64, np.longdouble])
def test_any_sparse_format_and_dtype(kind, layout, dtype):
    data = from_matrix(getattr(sp, f"{layout}_{kind}")(DENSE.astype(dtype)))
    assert isinstance(data.matrix, sp.csr_array)
    assert_array_equal(data.matrix.toarray(), DENSE.astype(dtype).astype(np.float32), strict=True)
    assert (data.user_ids.tolist(), data.friends) == ([0, 1, 2], None)


@pytest.mark.parametrize("index_type", [np.int32, np.int64])
def test_an_untidy_read_only_matrix_is_read_and_left_alone(index_type):
    parts = np.array([200, 0, 200, 1], np.uint8), np.array([2, 1, 2, 0], index_type), np.array([0, 4], index_type)
    matrix = sp.csr_array(parts, shape=(1, 3))
    for part in (matrix.data, matrix.indices, matrix.indptr):
        part.flags.writeable = False
    assert triples(from_matrix(matrix)) == {(0, 0): 1, (0, 2): 400}
    assert matrix.indices.tolist() == [2, 1, 2, 0]


def test_a_matrix_keeps_the_order_of_its_ids():
    data = from_matrix(sp.csr_array(DENSE), user_ids=[30, 10, 20], item_ids=[*"dcba"], friends={"a": [5], "b": [30]})
    assert data.user_ids.tolist() == [30, 10, 20, 5]
    assert triples(data) == {(30, "c"): 2, (30, "a"): 1, (20, "d"): 3, (20, "a"): 1}
    assert links(data) == {(5, 30), (30, 5)}


@pytest.mark.parametrize(
    ("matrix", "options", "message", "builtin"),
    [
        (DENSE, {}, "Wrap a dense array", TypeError),
        (sp.csr_array(DENSE * 1j), {}, "real numbers", TypeError),
        (sp.csr_array([[1, np.nan]]), {}, "nan at row 0, column 1", ValueError),
        (sp.csr_array([[np.inf]]), {}, "inf at row 0", ValueError),
        (sp.csr_array(DENSE), {"user_ids": [1, 2, 3, 4]}, "4 IDs for 3 users", ValueError),
        (sp.csr_array(DENSE), {"user_ids": [1, "1", 2]}, "1 more than once", ValueError),
        (sp.csr_array(DENSE), {"user_ids": ["a", None, "b"]}, "no ID at position 1", ValueError),
        (sp.csr_array(DENSE), {"friends": sp.eye_array(4)}, "each of the 3 users", ValueError),
        (sp.coo_array((2**31, 5)), {}, "2,147,483,648 users, and the limit is 2,147,483,647", MemoryError),
        (sp.coo_array((5, 2**40)), {}, "items, and the limit", MemoryError),
    ],
)
def test_bad_matrices(matrix, options, message, builtin):
    with refused(message, builtin):
        from_matrix(matrix, **options)


def test_nothing_handed_in_or_out_can_change_the_data():
    matrix = sp.csr_array(DENSE.astype(np.float32))
    ids = np.arange(3)
    data = from_matrix(matrix, user_ids=ids)
    before = triples(data)
    matrix.data[:] = 9
    ids[:] = 9
    data.matrix.data[:] = 9
    for twin in (data, pickle.loads(pickle.dumps(data)), copy.deepcopy(data)):
        assert triples(twin) == before
        assert not twin.user_ids.flags.writeable


@pytest.mark.parametrize("seed", range(5))
def test_filter_repeats_until_stable(seed):
    data = kr.datasets.synthetic(users=200, items=200, events=1500, friends=4, times=True, random_state=seed)
    dense = data.matrix.toarray() > 0
    users = np.ones(200, bool)
    items = np.ones(200, bool)
    for _ in range(400):
        users &= dense[:, items].sum(axis=1) >= 4
        items &= dense[users].sum(axis=0) >= 3
    kept = data.filter(min_user_items=4, min_item_users=3)
    assert triples(kept) == {(u, i): value for (u, i), value in triples(data).items() if users[u] and items[i]}
    assert kept.shape == (users.sum(), items.sum())
    assert links(kept) == {(a, b) for a, b in links(data) if users[a] and users[b]}
    assert triples(from_frame(kept.to_frame(), value="value", time="time")) == triples(kept)


def test_a_filter_that_leaves_nothing(small):
    with refused("Nothing is left"):
        small.filter(min_user_items=1000)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"value": "plays"}, "No interaction is left of the table:"),
        ({"where": [("plays", ">", 0)]}, "No row of the table meets"),
        ({"user": 0, "item": 0}, "of the table. Name two"),
        ({"item_features": {"item": [7], "a": [1]}, "item_feature_kinds": {"a": "ignore"}}, "of the table of item"),
    ],
)
def test_a_table_has_no_capital_within_a_sentence(options, message):
    with refused(message):
        kr.Interactions.from_frame({"user": [1], "item": [7], "plays": [0]}, **options)
