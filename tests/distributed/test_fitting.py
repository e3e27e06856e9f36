import os
import signal
import socket
import sys
from contextlib import nullcontext

import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
import pytest

import kithrec as kr
from kithrec.cli.app import run
from kithrec.distributed import cluster, matrix, reading
from kithrec.models.base import state_of
from tests.support import arrays_of, refused, training_data, triples

pytestmark = pytest.mark.filterwarnings("ignore:Left out")


def assert_same(found, expected):
    assert found.params_ == expected.params_
    assert (found.user_ids_.tolist(), found.item_ids_.tolist()) == (
        expected.user_ids_.tolist(),
        expected.item_ids_.tolist(),
    )
    np.testing.assert_equal(arrays_of(found), arrays_of(expected))
    np.testing.assert_equal(state_of(found).popularity, state_of(expected).popularity)


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (kr.WMF(), {}),
        (kr.MF(), {"value": "value", "aggregate": "max"}),
        (kr.WMF(weighting="bm25", regularization_exponent=0.5), {"value": "value"}),
        (kr.WMF(weighting="tfidf", factors=5), {"value": "value", "time": "time", "aggregate": "last", "min_value": 2}),
        (kr.WMF(weighting="linear"), {"value": "value", "aggregate": "last"}),
        (kr.WMF(), {"where": [("value", ">", 1), ("item", "!=", "jazz-001")], "skip_missing": True}),
    ],
    ids=str,
)
def test_a_cluster_gives_the_local_fit(client, files, tmp_path, monkeypatch, model, options):
    monkeypatch.setattr(reading, "_BLOCK_EVENTS", 600)  # More blocks than are in flight at once.
    data = kr.Interactions.read(files, **options)
    local = type(model)(**model.set_params(epochs=2, random_state=0).get_params()).fit(data)
    kr.distributed.fit(model, files, client, **options).save(tmp_path / "m.kith")
    assert_same(loaded := kr.load(tmp_path / "m.kith"), local)
    assert triples(training_data(loaded)) == triples(data)
    assert state_of(loaded).reading == state_of(local).reading
    np.testing.assert_equal(state_of(loaded).histories, state_of(local).histories)


def test_a_dask_dataframe_with_empty_partitions(client, events):
    frame = dd.from_pandas(events.sort_values("user").reset_index(drop=True), npartitions=5)
    frame = frame[frame["user"] > "f"]
    model = kr.distributed.fit(kr.WMF(random_state=0), frame, client, value="value", histories=False)
    data = kr.Interactions.from_frame(events[events["user"] > "f"], value="value")
    assert_same(model, kr.WMF(random_state=0).fit(data))
    assert state_of(model).histories is None


@pytest.mark.parametrize("contents", [["u,i\n1,5\n"], ["u,i\n10,5\n9,6\n", "u,i\n007,5\n9,5\n"]])
def test_tiny_files_and_ids_that_are_text_in_one_file_only(client, write, contents):
    paths = [write(text, f"{number}.csv") for number, text in enumerate(contents)]
    local = kr.WMF(random_state=0).fit(kr.Interactions.read(paths, header=True))
    assert_same(kr.distributed.fit(kr.WMF(random_state=0), paths, client, header=True), local)


def test_a_block_is_sent_only_the_rows_that_it_touches(client, write, monkeypatch):
    sent = []
    submit = cluster.Cluster.submit

    def spy(self, function, *inputs, **options):
        if getattr(function, "func", None) is matrix._apply_to_block:
            sent.append(len(function.args[1]))
        return submit(self, function, *inputs, **options)

    monkeypatch.setattr(cluster.Cluster, "submit", spy)
    path = write("u,i\n" + "".join(f"{user},{user + 2 * step}\n" for user in range(20) for step in range(3)))
    kr.distributed.fit(kr.WMF(epochs=1), path, client)
    assert set(sent) == {10, 12}  # Half of the 20 users, and of the 24 items.


def test_a_workers_warnings_and_errors_reach_the_user(client, write):
    with pytest.warns(kr.KithrecWarning, match="header=False"):
        model = kr.distributed.fit(kr.WMF(), write("ann,tea\nbob,jam\n"), client)
    before = state_of(model)
    for contents, options, message in [
        ("u,i,v\n1,2,3\n1,3,x\n", {"value": "v"}, r'"x" in column "v", data row 2'),
        ("u,i\n1,2\n", {"item": "artist"}, 'no column "artist"'),
        ("u,i,v\n1,2,-1\n", {"value": "v"}, "no like"),
        ("u,i,v\n1,2,0\n", {"value": "v"}, "come to zero"),
        ("u,i\n", {"header": True}, "is empty"),
        ("u,i\n1,2\n", {"friends": "f.csv"}, "does not take friends="),
    ]:
        with refused(message):
            kr.distributed.fit(model, write(contents), client, **options)
    assert state_of(model) is before
    with refused("diverged"):
        model = kr.WMF(alpha=1e9, weighting="linear")
        kr.distributed.fit(model, write("u,i,v\n1,2,1e38\n"), client, value="v")
    with refused("fits MF and WMF"):
        kr.distributed.fit(kr.RBM(), "x.csv", client)


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_a_worker_killed_in_mid_epoch_changes_nothing(client, files, monkeypatch):
    submit = cluster.Cluster.submit
    halves = []
    victim = min(client.run(os.getpid).values())

    def kill_in_the_second_epoch(self, function, *inputs, **options):
        future = submit(self, function, *inputs, **options)
        if getattr(function, "func", None) is matrix._apply_to_block:
            halves.append(1)
            if len(halves) == 2 * (4 + 3):
                os.kill(victim, signal.SIGKILL)
        return future

    monkeypatch.setattr(cluster.Cluster, "submit", kill_in_the_second_epoch)
    model = kr.distributed.fit(kr.WMF(random_state=0), files, client)
    assert_same(model, kr.WMF(random_state=0).fit(data := kr.Interactions.read(files)))
    assert triples(training_data(model)) == triples(data)
    client.wait_for_workers(2, 60)
    assert victim not in client.run(os.getpid).values()


def test_a_checkpoint_passes_between_a_machine_and_a_cluster(client, files, tmp_path):
    data = kr.Interactions.read(files)
    path = tmp_path / "state"
    epochs = []
    kr.WMF(epochs=2, random_state=0).fit(data, checkpoint=path)
    model = kr.WMF(epochs=4, random_state=0)
    kr.distributed.fit(model, files, client, checkpoint=path, callback=lambda model, epoch: epochs.append(epoch))
    assert epochs == [3, 4]
    assert_same(model, kr.WMF(epochs=4, random_state=0).fit(data))
    assert_same(kr.WMF(random_state=0).fit(data, checkpoint=path), kr.WMF(random_state=0).fit(data))


@pytest.mark.parametrize(("kind", "min_value"), [(kr.WMF, None), (kr.RBM, None), (kr.Popularity, None), (kr.WMF, 2)])
def test_lists_for_everyone(client, files, tmp_path, kind, min_value):
    model = kind().fit(kr.Interactions.read(files, value="value", min_value=min_value))
    with nullcontext() if min_value else pytest.warns(kr.KithrecWarning, match="Dislikes"):
        model.save(tmp_path / "m.kith", histories=False)
    bare = kr.load(tmp_path / "m.kith")
    expected = model.recommend(n=4, deny="jazz-001")
    for folder, source, seen in (("a", model, None), ("b", bare, files)):
        kr.distributed.write_recommendations(source, tmp_path / folder, client, 4, deny="jazz-001", seen=seen)
        found = pd.read_parquet(tmp_path / folder).sort_values(["user", "rank"], ignore_index=True)
        pd.testing.assert_frame_equal(found, expected, check_dtype=False, check_exact=True)
    with refused("seen="):
        kr.distributed.write_recommendations(bare, tmp_path / "c", client)
    with refused("new folder", OSError):
        kr.distributed.write_recommendations(model, tmp_path / "a", client)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a", "b", "m.kith"]
    (tmp_path / "ordinary").mkdir()
    assert (tmp_path / "a").stat().st_mode == (tmp_path / "ordinary").stat().st_mode


def test_another_version_on_a_worker_is_refused(client, files):
    def set_version(version):
        kr.__version__ = version

    worker = min(client.nthreads())
    client.run(set_version, "0.0.1", workers=[worker])
    try:
        with refused(f"{worker} has kithrec 0.0.1", ConnectionError):
            kr.distributed.fit(kr.WMF(), files, client)
    finally:
        client.run(set_version, kr.__version__)


def test_a_local_cluster_listens_on_loopback_and_leaves_nothing(files, tmp_path):
    def everyone():
        return [
            own for own in (psutil.Process(), *psutil.Process().children(True)) if "tracker" not in str(own.cmdline())
        ]

    environment = dict(os.environ)
    before = everyone()
    with kr.distributed.local_cluster(1):
        sockets = [own for process in everyone() for own in process.net_connections() if own.status == "LISTEN"]
        assert {socket.laddr.ip for socket in sockets} == {"127.0.0.1"}
    assert dict(os.environ) == environment
    assert everyone() == before


def test_the_command_line(client, files, tmp_path, capsys):
    path = str(tmp_path / "m.kith")
    lists = str(tmp_path / "lists")
    on_cluster = ["--scheduler", client.scheduler.address]
    assert run(["fit", files, "--value", "value", "--no-histories", "-o", path, *on_cluster]) == 0
    local = kr.WMF(random_state=0).fit(kr.Interactions.read(files, value="value"))
    assert_same(kr.load(path), local)
    assert run(["recommend", path, "--seen", files, "-n", "1", "-o", lists, *on_cluster]) == 0
    assert pd.read_parquet(lists).sort_values("user")["item"].tolist() == local.recommend(n=1)["item"].tolist()
    capsys.readouterr()
    for flags, message in [
        (["--item", "x"], "Name one with --item"),
        (["--tune"], "--tune does not work on a cluster"),
    ]:
        assert run(["fit", files, "-o", path, *on_cluster, *flags]) == 2
        assert message in capsys.readouterr().err


def test_an_unreachable_scheduler(files, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(cluster, "_CONNECT_SECONDS", 0.5)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        assert run(["fit", files, "--scheduler", address, "-o", str(tmp_path / "m.kith")]) == 2
    assert capsys.readouterr().err.splitlines() == [
        f'error: No Dask scheduler answers at "{address}". Start one, and give its address as tcp://HOST:PORT.'
    ]
