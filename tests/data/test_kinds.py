"""Kinds of event and baskets: reading them, the matrix that follows, undos, and what counts as seen."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import kithrec as kr
from kithrec.data.interactions import as_dataset
from kithrec.data.kinds import MOST_KINDS
from kithrec.models.internals import state_of
from tests.support import funnel, pairs_of, read_funnel, refused


def events(*rows, **options):
    columns = ["user", "item", "kind", "value"][: len(rows[0])]
    return kr.Interactions.from_frame(pd.DataFrame(rows, columns=columns), kind="kind", **options)


def kinds_of(data):
    return as_dataset(data).kinds


def replayed(log, aggregate, worth):
    """The matrix, the seen pairs and the standing target pairs, one event at a time."""
    stacks = {}
    browsed = {}
    for row in (log.sort_values("time", kind="stable") if "time" in log else log).itertuples():
        pair = row.user, row.item
        if row.kind == "buy":
            stacks.setdefault(pair, []).append(row.value)
        elif row.kind == "return":
            stacks[pair] = stacks.get(pair, [])[:-1]
        else:
            browsed[pair] = max(browsed.get(pair, 0), worth[row.kind])
    merge = {"sum": sum, "max": max, "last": lambda stack: stack[-1]}[aggregate]
    bought = {pair: merge(stack) for pair, stack in stacks.items() if stack}
    return {pair: value for pair, value in browsed.items() if pair not in stacks} | bought, set(stacks), bought


@pytest.mark.parametrize("aggregate", ["sum", "max", "last"])
@pytest.mark.parametrize("has_times", [True, False])
@pytest.mark.parametrize("seed", range(3))
def test_the_matrix_and_the_seen_pairs_are_those_of_a_replay(aggregate, has_times, seed):
    log = funnel(seed, users=15, items=12, size=900).drop(columns=[] if has_times else "time")
    data = as_dataset(read_funnel(log, aggregate=aggregate))
    matrix, seen, bought = replayed(log, aggregate, dict(zip(data.kinds.others, data.kinds.values, strict=True)))
    assert pairs_of(data, data.rows) == matrix
    assert set(pairs_of(data, data.seen_by(data.users.values, data.items))) == seen
    assert pairs_of(data, data.targets()) == bought
    by_user = data.log()
    standing = by_user.standing_values() * (by_user.kinds == 0)
    if aggregate == "sum":
        assert pairs_of(data, by_user.sums(data.shape[1], standing)) == bought
    assert np.count_nonzero(by_user.of_likes(data.rows).kinds == 0) == np.count_nonzero(standing)


def test_a_kind_is_worth_the_share_of_its_pairs_that_were_bought():
    rows = [(user, "a", "view") for user in range(2000)] + [(user, "a", "cart") for user in range(260)]
    rows += [(user, "a", "buy") for user in range(250)] + [(user, "b", "ad") for user in range(1000)]
    kinds = kinds_of(events(*rows))
    assert (kinds.others, kinds.values) == (("view", "ad", "cart"), (1 / 8, 1 / 64, 1 / 2))


@pytest.mark.parametrize(
    "word", ["buy", "Purchase", "PURCHASED", " order ", "transaction", "bought", "Buy.", "\uff42\uff55\uff59"]
)
def test_a_plain_target_is_taken(word):
    assert kinds_of(events((1, 1, "view"), (1, 2, word))).targets == (word.strip(),)


def test_spellings_of_one_kind_are_one_and_the_commonest_is_shown():
    data = events((1, 1, "View"), (1, 2, "view "), (1, 3, "View"), (1, 4, "PAID"), target="paid")
    assert data.to_frame()["kind"].tolist() == ["View", "View", "View", "PAID"]


def test_kinds_may_be_numbers_and_roles_may_have_several(tmp_path):
    (path := tmp_path / "log.csv").write_text("user,item,type\n1,a,1\n1,b,4.0\n1,c,3\n1,c,9\n")
    kinds = kinds_of(kr.Interactions.read(path, kind="type", target=[4, "3"], undo=[9, 8]))
    assert kinds[:3] == (("3", "4"), ("1",), ("9", "8"))


@pytest.mark.parametrize(
    ("kinds", "options", "message"),
    [
        (["view", "cart"], {}, 'kinds "cart", "view", and none is plainly a purchase'),
        (["view", "buy"], {"target": ["buy", "paid"]}, 'no event of the kind "paid"'),
        (["view", "buy"], {"target": "buy", "undo": "Buy"}, "in both"),
        (["view", "buy"], {"target": []}, "blank"),
        (["buy", None], {}, 'no kind in column "kind", data row 2'),
        (["buy", " "], {}, 'no kind in column "kind", data row 2'),
        (["buy", *map(str, range(MOST_KINDS))], {}, f"more than {MOST_KINDS} kinds"),
    ],
)
def test_unclear_kinds_are_refused(kinds, options, message):
    with refused(message):
        events(*((1, 1, kind) for kind in kinds), **options)


def test_a_target_needs_a_column_of_kinds():
    with refused("needs a column of kinds"):
        kr.Interactions.from_frame({"user": [1], "item": [1]}, target="buy")


def test_rows_with_no_kind_may_be_left_out():
    assert events((1, 1, "buy"), (1, 2, None), skip_missing=True).item_ids.tolist() == [1]


def test_only_a_target_event_needs_a_value():
    rows = [(1, "a", "view", None), (1, "b", "view", 0), (1, "c", "cart", 40), (1, "d", "buy", 3)]
    rows += [(1, "e", "buy", 2), (1, "e", "return", 2), (1, "f", "buy", 2), (1, "f", "return", -2)]
    data = events(*rows, value="value", undo="return", min_value=1)
    assert data.matrix.toarray().tolist() == [[1 / 8, 1 / 8, 1 / 8, 3, 0, 0]]
    with refused('nan in column "value", data row 2'):
        events((1, "a", "view", None), (1, "b", "buy", None), (1, "b", "buy", 1), value="value")


def test_a_dislike_of_any_kind_is_seen():
    rows = [(1, "a", "view", None), (1, "a", "rate", 1), (1, "b", "rate", 5), (1, "c", "buy", 4), (1, "d", "view", 0)]
    data = as_dataset(events(*rows, value="value", dislike_below=3))
    assert data.rows.values.tolist() == [-1, 1 / 8, 4, 1 / 8]
    assert data.seen_by(np.array([1]), data.items).indices.tolist() == [0, 2]


@pytest.mark.parametrize("aggregate", ["sum", "max", "last"])
def test_a_value_map_keeps_its_meaning(aggregate):
    log = funnel().query("kind != 'return'")
    options = {"value": "kind", "value_map": {"view": 0.25, "cart": 3, "buy": 5}, "aggregate": aggregate}
    data = kr.Interactions.from_frame(log, kind="kind", **options)
    assert_array_equal(data.matrix.toarray(), kr.Interactions.from_frame(log, **options).matrix.toarray())
    data = as_dataset(data)
    assert set(pairs_of(data, data.had)) == set(log.query("kind == 'buy'")[["user", "item"]].itertuples(index=False))


def test_a_basket_has_one_number_in_any_table():
    def numbers(*ids):
        table = {"user": [1] * len(ids), "item": range(len(ids)), "order": list(ids)}
        return as_dataset(kr.Interactions.from_frame(table, basket="order")).events.baskets.tolist()

    zero, seven = numbers(0, 7)
    assert zero != 0
    assert numbers("A1", "7.0", None, " ", "NULL", "0", 2**62) == [HASHED_A1, seven, 0, 0, 0, zero, 2**62]
    assert seven == 7


HASHED_A1 = 460668245362438  # Model files hold such numbers, so it must never change.


@pytest.mark.parametrize("without", [[], ["time"], ["time", "basket"], ["time", "kind"]])
def test_a_table_a_file_and_a_pickle_read_back_the_same(without, tmp_path):
    data = read_funnel(funnel().fillna({"value": 1}).drop(columns=without))
    frame = data.to_frame()
    assert len(frame) == len(funnel())
    assert set(frame) == set(funnel()) - set(without)
    frame.to_csv(tmp_path / "log.csv", index=False)
    for again in read_funnel(frame), read_funnel(pd.read_csv(tmp_path / "log.csv")), pickle.loads(pickle.dumps(data)):
        pd.testing.assert_frame_equal(again.to_frame(), frame)
        assert kinds_of(again) == kinds_of(data)


def test_a_filter_is_a_fresh_read_of_what_it_keeps():
    kept = read_funnel(log := funnel()).filter(min_item_users=25)
    assert 0 < kept.shape[1] < log["item"].nunique()
    pd.testing.assert_frame_equal(kept.to_frame(), read_funnel(log[log["item"].isin(kept.item_ids)]).to_frame())


def test_a_plain_log_keeps_no_events():
    data = kr.Interactions.from_frame(funnel()[["user", "item"]])
    assert as_dataset(data).events is None
    assert state_of(kr.Popularity().fit(data)).histories.log is None


@pytest.mark.parametrize("without", [[], ["time"]])
@pytest.mark.parametrize("model", [kr.Popularity(), kr.WMF(factors=2, epochs=1), kr.ItemKNN()], ids=repr)
def test_a_browsed_item_stays_in_lists_and_a_bought_or_returned_one_does_not(model, without, tmp_path):
    log = funnel().drop(columns=without)
    model.fit(data := read_funnel(log)).save(tmp_path / "model.kith")
    seen = set(log.query("kind in ['buy', 'return']")[["user", "item"]].itertuples(index=False))
    everything = {(user, item) for user in data.user_ids for item in data.item_ids}
    for one in model, kr.load(tmp_path / "model.kith"), pickle.loads(pickle.dumps(model)):
        assert set(one.recommend(n=data.shape[1])[["user", "item"]].itertuples(index=False)) == everything - seen
        assert set(one.recommend(3, n=data.shape[1])["item"]) == {item for user, item in everything - seen if user == 3}


def test_events_that_come_as_numbers_go_by_the_models_kinds():
    state = state_of(kr.Popularity().fit(read_funnel(funnel())))
    users = np.zeros(3, np.int32)
    items = np.arange(3, dtype=np.int32)
    values = np.full(3, np.nan)
    made = state.schema.events(users, items, values, kinds=["VIEW", None, "return"], baskets=[7, None, "A1"])
    assert state.kinds.words()[made.kinds].tolist() == ["view", "buy", "return"]
    assert made.values.tolist() == [state.kinds.values[0], 1, -1]
    assert made.baskets.tolist() == [7, 0, HASHED_A1]
    with refused('kind "wish". Its kinds are "buy", "view", "cart", "return"'):
        state.schema.events(users, items, values, kinds=["view", "wish", None])
