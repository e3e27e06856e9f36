"""Kinds and baskets on a cluster."""

import numpy as np
import pandas as pd
import pytest

import kithrec as kr
from kithrec.data.interactions import as_dataset
from kithrec.distributed import cluster, parts, reading
from kithrec.models.internals import state_of
from tests.distributed.support import assert_same
from tests.distributed.test_fitting import assert_same_histories
from tests.support import funnel, refused

OPTIONS = {"kind": "kind", "undo": "return", "basket": "basket", "value": "value"}


@pytest.fixture(scope="module")
def funnel_files(tmp_path_factory):
    """A file for each kind, so that none has them all, with baskets whose IDs are text."""
    folder = tmp_path_factory.mktemp("funnel")
    log = funnel()
    log["basket"] = log["basket"].map("B{:.0f}".format, na_action="ignore")
    for kind, rows in log.groupby("kind"):
        rows.to_csv(folder / f"{kind}.csv", index=False)
    return str(folder / "*.csv")


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (kr.WMF(epochs=2, random_state=0), OPTIONS),
        (kr.WMF(epochs=2, random_state=0), OPTIONS | {"time": "time", "aggregate": "last"}),
        (kr.WMF(epochs=2, random_state=0), {"basket": "basket"}),
        (kr.Blend(random_state=0), OPTIONS | {"time": "time"}),
        (kr.Blend(random_state=0), OPTIONS),
        (kr.Blend(random_state=0), {"basket": "basket"}),
    ],
    ids=str,
)
def test_a_cluster_gives_the_local_fit(client, funnel_files, tmp_path, model, options):
    local = type(model)(**model.get_params()).fit(kr.Interactions.read(funnel_files, **options))
    kr.distributed.fit_to_file(model, funnel_files, client, tmp_path / "m.kith", **options)
    assert_same(loaded := kr.load(tmp_path / "m.kith"), local)
    assert state_of(loaded).reading == state_of(local).reading
    assert_same_histories(loaded, local)
    np.testing.assert_allclose(loaded.recommend()["score"], local.recommend()["score"], atol=0.02)


@pytest.mark.parametrize("with_seen", [False, True])
def test_lists_keep_what_was_only_browsed(client, funnel_files, tmp_path, with_seen):
    model = kr.ItemKNN().fit(kr.Interactions.read(funnel_files, time="time", **OPTIONS))
    kr.distributed.write_recommendations(model, tmp_path / "lists", client, seen=funnel_files if with_seen else None)
    found = pd.read_parquet(tmp_path / "lists").sort_values(["user", "rank"], ignore_index=True)
    pd.testing.assert_frame_equal(found, model.recommend(), check_dtype=False)


@pytest.mark.parametrize(("by", "split"), [("time", kr.split.by_time), ("last", kr.split.leave_last)])
def test_a_cluster_holds_out_as_one_machine_does(client, funnel_files, by, split):
    options = {"kind": "kind", "undo": "return", "time": "time"}
    train, test = map(as_dataset, split(kr.Interactions.read(funnel_files, **options)))
    with cluster.connected(client) as workers:
        past, held, _ = reading.read(workers, funnel_files, *reading.cluster_options(options)).hold_out(by, 0.2, 0)
        assert past.outline.kinds == train.kinds
        np.testing.assert_equal(past.histories().everyone(lambda stream: stream.whole()).pairs, train.rows)
    np.testing.assert_equal(held.rows_for(test.users.values, test.items), test.targets())


def test_a_target_that_no_file_has_is_refused(client, funnel_files):
    with refused('no event of the kind "paid"'):
        kr.distributed.fit(kr.WMF(), funnel_files, client, kind="kind", target="paid")


def lines_of_orders():
    """Sixty orders of three lines, with the status on the first. A third are guests', and a quarter were refunded."""
    order, line = np.divmod(np.arange(180), 3)
    status = pd.Series(np.where(order % 4, "paid", "refunded")).where(line == 0)
    users = np.where(order % 3, 1000 + order, 0)
    return pd.DataFrame({"order_id": order, "user": users, "item": (order + line) % 11, "status": status})


def test_orders_that_row_groups_cut_are_read_whole(client, tmp_path, monkeypatch):
    monkeypatch.setattr(parts, "_LEAST_SPLIT_BYTES", 0)
    lines_of_orders().to_parquet(tmp_path / "log.parquet", row_group_size=50)
    options = {"basket": "order_id", "where": [("status", "==", "paid")]}
    state = state_of(kr.distributed.fit(kr.WMF(factors=2, epochs=1), tmp_path / "log.parquet", client, **options))
    assert (len(state.users), len(state.users.guests), state.histories.pairs.nnz) == (45, 15, 135)
    assert state.reading["guests"] == ["0"]


def test_an_order_in_two_partitions_is_refused(client):
    frame = pytest.importorskip("dask.dataframe").from_pandas(lines_of_orders(), chunksize=50)
    with pytest.raises(kr.InputError, match=r'"status".*two partitions'):
        kr.distributed.fit(kr.WMF(), frame, client, where=[("status", "==", "paid")])
