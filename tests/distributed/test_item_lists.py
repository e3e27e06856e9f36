import pandas as pd
import pytest

import kithrec as kr
from kithrec.cli.app import run
from tests.support import funnel, refused

pytestmark = pytest.mark.filterwarnings("ignore:Nothing is bought with")


@pytest.fixture(scope="module")
def log():
    return funnel().dropna(subset="basket").astype({"basket": int})[["user", "item", "time", "basket"]]


@pytest.fixture(scope="module")
def model(log):
    return kr.WMF(factors=4, random_state=0).fit(kr.Interactions.from_frame(log, time="time", basket="basket"))


def assert_written(folder, expected):
    assert len(expected)
    pd.testing.assert_frame_equal(pd.read_parquet(folder), expected, check_dtype=False)


def test_the_workers_write_what_one_machine_gives(client, model, tmp_path):
    options = {"deny": [1, 2], "offset": 1}
    kr.distributed.write_bought_with(model, tmp_path / "pairs", client, 3, **options)
    assert_written(tmp_path / "pairs", model.bought_with(n=3, **options))
    kr.distributed.write_audiences(model, tmp_path / "audiences", client, 7, exclude_seen=False)
    assert_written(tmp_path / "audiences", model.audience(n=7, exclude_seen=False))


def test_the_commands_write_from_a_file(client, model, tmp_path):
    model.save(file := tmp_path / "model.kith")
    for command, expected in ("bought-with", model.bought_with()), ("audience", model.audience()):
        assert run([command, str(file), "--scheduler", client.scheduler.address, "-o", str(tmp_path / command)]) == 0
        assert_written(tmp_path / command, expected)


def test_a_fit_on_a_cluster_keeps_the_baskets(client, log, model, tmp_path):
    log.to_parquet(file := tmp_path / "log.parquet")
    learner = kr.WMF(factors=4, random_state=0)
    kr.distributed.fit_to_file(learner, file, client, tmp_path / "model.kith", time="time", basket="basket")
    pd.testing.assert_frame_equal(kr.load(tmp_path / "model.kith").bought_with(), model.bought_with())


def test_warnings_and_errors_reach_the_caller(client, model, small, tmp_path):
    with pytest.warns(kr.KithrecWarning, match="no baskets"):
        kr.distributed.write_bought_with(kr.Popularity().fit(small), tmp_path / "pairs", client)
    with refused("reads the catalogue"):
        kr.distributed.write_bought_with(model, tmp_path / "none", client, where=[("price", ">", 1)])
    assert not (tmp_path / "none").exists()
