import io

import pandas as pd
import pytest

import kithrec as kr
from tests.support import funnel, read_funnel


@pytest.fixture
def model(cli):
    catalogue = pd.DataFrame({"item": range(40), "name": [f"Thing {j}" for j in range(40)], "price": range(40)})
    (model := kr.Popularity().fit(read_funnel(funnel(size=4000), item_features=catalogue))).save("shop.kith")
    return model


def assert_printed(printed, expected):
    assert len(expected)
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(printed.out)), expected, check_dtype=False)


@pytest.mark.filterwarnings("ignore:Nothing is bought with")
def test_bought_with(cli, model):
    assert_printed(cli("bought-with shop.kith"), model.bought_with())
    expected = model.bought_with(9, 2, where=[("price", ">", 5)], offset=1)
    assert_printed(
        cli("bought-with shop.kith --item 9 -n 2 --where price>5 --offset 1 --keep-ids --show price"),
        expected.assign(name="Thing " + expected["other"].astype(str), price=expected["other"]),
    )
    assert cli("bought-with model.kith").err.count("no baskets") == 1


def test_audience(cli, model):
    assert_printed(cli("audience shop.kith"), model.audience())
    assert_printed(cli("audience shop.kith --item 9 -n 3 --no-exclude-seen"), model.audience(9, 3, exclude_seen=False))


@pytest.mark.parametrize("command", ["bought-with", "audience"])
def test_refusals(cli, model, command):
    assert "99" in cli(f"{command} shop.kith --item 99", 2).err
    assert "does not work on a cluster" in cli(f"{command} shop.kith --item 9 --workers 1 -o lists", 2).err
    assert "folder of Parquet" in cli(f"{command} shop.kith --workers 1 -o lists.csv", 2).err
