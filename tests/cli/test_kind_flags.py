"""Kinds and baskets in the commands that split, update and describe."""

from pathlib import Path

import pandas as pd
import pytest

import kithrec as kr
from tests.support import funnel, read_funnel

FLAGS = "--kind kind --undo return,refund --basket basket --time time"


@pytest.mark.parametrize("flags", ["", "--value value", "--value kind --value-map view=1,cart=2,buy=5"])
def test_split_writes_files_that_read_back_as_it_says(cli, flags):
    funnel().to_csv("events.csv", index=False)
    said = cli(f"split events.csv --by time {FLAGS} {flags}").err.split("Read them with ")[1]
    cli(f"split train.csv --by last --train again.csv --test rest.csv {said}")
    assert ("value" in pd.read_csv("train.csv")) == (flags == "--value value")
    assert {"kind", "basket"} <= set(pd.read_csv("again.csv"))
    assert sum(len(pd.read_csv(f"{name}.csv")) for name in ("again", "rest", "test")) == len(funnel())
    assert "--undo return,refund" in said
    assert ("--value-map" in said) == ("--value-map" in flags)


@pytest.mark.parametrize("refit", ["", "--refit"])
def test_update_goes_by_the_models_kinds(cli, refit):
    kr.WMF(factors=2, epochs=1).fit(read_funnel(funnel().drop(columns=["value", "time"]))).save("shop.kith")
    assert "buy (target), view, cart, return (undo)" in cli("info shop.kith").out
    Path("new.csv").write_text("user,item,action\n99,1,view\n99,2,buy\n")
    cli(f"update shop.kith new.csv --kind action -o shop.kith {refit}")
    assert {1, 2} & set(kr.load("shop.kith").recommend(99, n=99)["item"]) == {1}
    assert "Leave out --target" in cli("update shop.kith new.csv --kind action --target view -o x.kith", 2).err
    assert "no kinds" in cli("update model.kith new.csv --kind action -o x.kith", 2).err
