import io
from dataclasses import asdict

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import kithrec as kr
from kithrec.cli.app import run
from kithrec.data.sparse import SparseRows
from kithrec.distributed import als, cluster, factors, matrix, parts, reading, streams, training
from kithrec.models.als import solver
from kithrec.models.internals import state_of
from tests.distributed.support import assert_same, scores_of, submitted
from tests.support import arrays_of, as_csr, refused, training_data, triples

pytestmark = pytest.mark.filterwarnings("ignore:Left out")


def assert_same_histories(*models):
    histories = (state_of(model).histories for model in models)
    np.testing.assert_equal(*(one and one._replace(log=one.log and asdict(one.log)) for one in histories))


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
    if "time" in options or not options:
        monkeypatch.setattr(reading, "_BLOCK_EVENTS", 900)  # More blocks than workers.
    data = kr.Interactions.read(files, **options)
    local = type(model)(**model.set_params(epochs=2, random_state=0).get_params()).fit(data)
    kr.distributed.fit(model, files, client, **options).save(tmp_path / "m.kith")
    assert_same(loaded := kr.load(tmp_path / "m.kith"), local)
    assert triples(training_data(loaded)) == triples(data)
    assert state_of(loaded).reading == state_of(local).reading
    assert_same_histories(loaded, local)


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
    with refused("fits MF, WMF and Blend"):
        kr.distributed.fit(kr.RBM(), "x.csv", client)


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


def test_a_collapse_is_not_saved_over_a_served_file(client, files, tmp_path, small, capsys):
    kr.Popularity().fit(small).save(path := str(tmp_path / "m.kith"))
    assert run(["accept", path]) == 0
    fit = ["fit", files, "--model", "wmf", "--set", "epochs=1", "-o", path, "--scheduler", client.scheduler.address]
    assert run(fit) == 2
    assert "--force" in capsys.readouterr().err
    assert isinstance(kr.load(path), kr.Popularity)
    assert run([*fit, "--force"]) == 0
    assert isinstance(kr.load(path), kr.WMF)


def test_factors_stay_on_the_workers_while_it_trains(client, files, monkeypatch):
    shapes = []
    result = cluster.Cluster.result
    run_epoch = als.ClusterAlsTrainer.run_epoch

    def spy(self, future):
        shapes.append(np.shape(found := result(self, future)))
        return found

    def spied_epoch(self):
        with monkeypatch.context() as patch:
            patch.setattr(cluster.Cluster, "result", spy)
            run_epoch(self)

    monkeypatch.setattr(als.ClusterAlsTrainer, "run_epoch", spied_epoch)
    kr.distributed.fit(kr.WMF(factors=8, epochs=2), files, client)
    assert set(shapes) == {(8, 8), ()}  # Gram matrices, and word that a shard is written.


def test_a_block_is_sent_only_the_rows_that_it_touches():
    rows = SparseRows(*as_csr(np.array([[1, 0, 0, 0, 2, 3, 4, 0, 0], [0, 0, 5, 0, 0, 0, 0, 0, 0]]))[:3], 9)
    narrowed = factors._narrowed(np.array([0, 4, 8, 9]), rows)
    assert [None if own is None else own.tolist() for own in narrowed.wanted] == [[0, 2], None, []]
    assert narrowed.rows.indices.tolist() == [0, 2, 3, 4, 1]


@pytest.mark.parametrize("seed", range(5))
def test_blocks_are_balanced_whatever_the_skew(seed):
    weights = np.random.default_rng(seed).permutation(200_000 // np.arange(1, 5001))
    bounds = matrix.balanced_bounds(np.arange(5000), weights, 5000, 8)
    work = np.add.reduceat(weights + matrix._ROW_COST, bounds[:-1])
    assert (bounds[0], bounds[-1]) == (0, 5000)
    assert work.max() <= work.sum() / 8 + weights.max()


def test_one_large_file_is_split_by_row_groups(client, events, tmp_path, monkeypatch):
    monkeypatch.setattr(parts, "_LEAST_SPLIT_BYTES", 0)
    events.to_parquet(path := tmp_path / "all.parquet", row_group_size=250, index=False)
    with submitted(monkeypatch, reading._read_file) as reads:
        model = kr.distributed.fit(kr.WMF(random_state=0), path, client, value="value", time="time")
    assert len(reads) > 1
    assert [group for read in reads for group in read.args[0].groups] == list(range(-(-len(events) // 250)))
    assert_same(model, kr.WMF(random_state=0).fit(data := kr.Interactions.read(path, value="value", time="time")))
    assert triples(training_data(model)) == triples(data)


@pytest.mark.parametrize(("kind", "histories"), [(kr.WMF, False), (kr.Blend, True)])
def test_a_file_written_in_parts_is_the_whole_models(client, files, tmp_path, monkeypatch, kind, histories):
    monkeypatch.setattr(streams, "_PART_BYTES", 2000)
    options = {"value": "value", "time": "time", "min_value": 2, "histories": histories}
    model = kind(epochs=1, random_state=0)
    kr.distributed.fit_to_file(model, files, client, tmp_path / "m.kith", **options)
    assert not hasattr(model, "params_")
    whole = kr.distributed.fit(model, files, client, **options)
    loaded = kr.load(tmp_path / "m.kith")
    assert loaded.fit_id_ == whole.fit_id_
    np.testing.assert_equal(arrays_of(loaded), arrays_of(whole))
    assert_same_histories(loaded, whole)
    assert [path.name for path in tmp_path.iterdir()] == ["m.kith"]


@pytest.mark.parametrize("kind", [kr.WMF, kr.Blend])
def test_validation_scores_and_stops_as_on_one_machine(client, events, tmp_path, kind):
    events.iloc[600:].to_parquet(train := tmp_path / "train.parquet", index=False)
    events.iloc[:600].to_parquet(held := tmp_path / "held.parquet", index=False)
    local = kind(random_state=0).fit(kr.Interactions.read(train), validation=kr.Interactions.read(held), patience=1)
    model = kr.distributed.fit(kind(random_state=0), train, client, validation=held, patience=1)
    assert model.params_["epochs"] == local.params_["epochs"]
    np.testing.assert_allclose(model.validation_scores_, local.validation_scores_, atol=0.003)
    np.testing.assert_allclose(scores_of(model), scores_of(local), atol=2e-3)


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    log = kr.datasets.synthetic(users=1500, items=400, events=40_000, times=True, names=True, random_state=1)
    train, test = kr.split.by_time(log, test_size=0.15)
    folder = tmp_path_factory.mktemp("shop")
    train.to_frame().drop(columns="value").to_parquet(folder / "train.parquet", index=False)
    items = pd.DataFrame({"item": [*log.item_ids, "jazz-new"]})
    items.assign(genre=items["item"].str.partition("-")[0]).to_csv(folder / "items.csv", index=False)
    return folder, test


@pytest.mark.filterwarnings("ignore::kithrec.KithrecWarning")
@pytest.mark.parametrize(
    ("options", "sampled"),
    [({}, 100_000), ({}, 700), ({"time": "time"}, 700), ({"time": "time", "item_features": "items.csv"}, 100_000)],
    ids=str,
)
def test_blend_has_a_local_fits_counts_and_quality(client, shop, monkeypatch, options, sampled):
    folder, test = shop
    monkeypatch.chdir(folder)
    monkeypatch.setattr(training, "_SAMPLED_USERS", sampled)
    local = kr.Blend(random_state=0).fit(kr.Interactions.read("train.parquet", **options))
    model = kr.distributed.fit(kr.Blend(random_state=0), "train.parquet", client, **options)
    found, expected = (state_of(own).weights.statistics for own in (model, local))
    assert found.by_name.keys() == expected.by_name.keys() >= {"neighbours"}
    for name in ("audiences", "clock", *expected.by_name):
        pair = [(own._asdict() | own.by_name)[name] for own in (found, expected)]
        pair = [own.to_scipy().toarray() if isinstance(own, SparseRows) else own for own in pair]
        np.testing.assert_allclose(*pair, rtol=1e-4, atol=1e-5, err_msg=name)
    assert model.item_ids_.tolist() == local.item_ids_.tolist()
    recalls = [kr.evaluate(own, test)["recall@20"] for own in (model, local)]
    assert recalls[0] == pytest.approx(recalls[1], abs=0.002 if sampled > 1500 else 0.01)
    if "item_features" in options:
        assert set(model.recommend(n=3, where=("genre", "==", "jazz"))["item"].str[:4]) == {"jazz"}


@pytest.mark.parametrize("flags", [["--time", "time"], ["--time", "time", "--by", "last"], ["--windows", "2"]], ids=str)
def test_a_holdout_on_a_cluster_reports_what_one_machine_does(client, shop, tmp_path, capsys, flags):
    tables = []
    for where in ([], ["--scheduler", client.scheduler.address]):
        command = ["fit", str(shop[0] / "train.parquet"), "--holdout", "0.2", "-o", str(tmp_path / "m.kith")]
        assert run([*command, "--model", "wmf", "--no-guess-columns", *flags, *where]) == 0
        tables.append(pd.read_csv(io.StringIO(capsys.readouterr().out)).set_index("model").loc[["WMF", "Popularity"]])
    np.testing.assert_allclose(tables[1]["recall@20"], tables[0]["recall@20"], atol=0.002 if "time" in flags else 0.02)


def test_packed_factors_give_the_local_fit_with_or_without_shards(client, files, monkeypatch):
    monkeypatch.setattr(solver, "_LEAST_PACKED_BYTES", 0)
    settings = {"factors": 20, "epochs": 5, "alpha": 3, "regularization": 20, "random_state": 0}
    found = kr.distributed.fit(kr.WMF(**settings), files, client)
    expected = kr.WMF(**settings).fit(kr.Interactions.read(files))
    np.testing.assert_allclose(scores_of(found), scores_of(expected), atol=0.03)
    monkeypatch.setattr(als, "_EPOCHS_BETWEEN_SHARDS", 100)
    assert kr.distributed.fit(kr.WMF(**settings), files, client).fit_id_ == found.fit_id_


def test_parts_with_different_units_of_time_come_to_one(client, write):
    rows = {"a.csv": "1,1,5,1750000000000\n2,2,1,1750000000000\n", "b.csv": "1,1,2,1750000009\n"}
    paths = [write(f"user,item,value,time\n{text}", name) for name, text in rows.items()]
    model = kr.distributed.fit(kr.WMF(factors=2), paths, client, value="value", time="time", aggregate="last")
    assert triples(training_data(model)) == {(1, 1): 2, (2, 2): 1}
    assert state_of(model).histories.log.times.tolist() == [1750000000, 1750000009, 1750000000]


@pytest.mark.parametrize("options", [{}, {"time": "day"}])
@pytest.mark.parametrize("returned_in", ["a.csv", "b.csv"])
def test_a_returned_item_stays_seen(client, write, returned_in, options):
    rows = {"a.csv": "1,1,1,1\n1,2,1,2\n2,2,1,3\n", "b.csv": "2,3,1,4\n3,3,1,5\n"}
    rows[returned_in] += "1,2,-1,6\n"
    paths = [write(f"user,item,value,day\n{text}", name) for name, text in rows.items()]
    model = kr.distributed.fit(kr.Blend(factors=2), paths, client, value="value", **options)
    assert model.recommend(1)["item"].tolist() == [3]


@pytest.mark.parametrize("options", [{"time": "at"}, {"event_id": "line"}])
def test_overlapping_exports_count_once(client, tmp_path, options):
    log = pd.DataFrame({"user": np.arange(60) % 7, "item": np.arange(60) % 4, "at": np.arange(60) // 30})
    log["line"] = np.arange(60)
    log[:45].to_csv(first := tmp_path / "first.csv", index=False)
    log[30:].to_csv(second := tmp_path / "second.csv", index=False)
    model = kr.distributed.fit(kr.WMF(factors=2, epochs=1), [first, second], client, **options)
    assert triples(training_data(model)) == triples(kr.Interactions.from_frame(log, **options))


def test_a_cluster_joins_other_spellings_to_the_catalogues_items(client, tmp_path):
    (log := tmp_path / "log.csv").write_text("user,item\n1,tea\n1,TEA\n2,7\n2,Tea\n3,a1\n")
    catalogue = {"id": ["TEA", "007", "a1", "A1"], "price": [1, 2, 3, 4]}
    local = kr.WMF(factors=2, epochs=1).fit(kr.Interactions.read(log, item_features=catalogue))
    model = kr.distributed.fit(kr.WMF(factors=2, epochs=1), log, client, item_features=catalogue)
    assert model.item_ids_.tolist() == ["007", "A1", "TEA", "a1"]
    assert_same_histories(model, local)
