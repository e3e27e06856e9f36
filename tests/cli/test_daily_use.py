"""Tuning, comparing, explaining, updating and exporting, and names in place of IDs."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import kithrec as kr


def shown(output):
    return pd.read_csv(io.StringIO(output.out))


@pytest.fixture
def names(write, small):
    return write("id;title\n" + "".join(f"{item};={item.upper()}\n" for item in small.item_ids), "names.csv")


def test_fit_tunes_what_was_not_set(cli):
    output = cli("fit plays.csv --header --set factors=5 --tune-trials 3 --tune-log log.json --holdout 0.2 -o t.kith")
    assert "3 trials took" in output.err
    assert "recall@20" in output.out
    assert kr.load("t.kith").params_["factors"] == 5


def test_compare_writes_a_table_a_page_and_the_best_model(cli, names):
    output = cli("compare plays.csv --header --model wmf,mf --save best.kith --names names.csv")
    assert shown(output)["model"][0] == type(kr.load("best.kith")).__name__
    assert "=JAZZ-" in Path("comparison.html").read_text("utf-8")
    assert "overwrite an input" in cli("compare plays.csv -o plays.csv", status=2).err


def test_explain_takes_the_first_recommendation(cli):
    model = kr.load("model.kith")
    score = model.recommend("jazz-fan-001", 1)["score"].item()
    assert shown(cli("explain model.kith --user jazz-fan-001 -n 3"))["share"].sum() == pytest.approx(score)


@pytest.mark.parametrize(
    ("command", "column"),
    [("recommend", "item"), ("similar --item jazz-001", "similar"), ("explain --user jazz-fan-001 -n 99", "id")],
)
def test_names_replace_ids_and_stay_text(cli, names, command, column):
    plain, named = (shown(cli(f"{command} model.kith{flag}"))[column] for flag in ("", " --names names.csv"))
    assert named.tolist() == ("'=" + plain.str.upper()).tolist()


def test_names_that_do_not_fit_are_refused(cli, write):
    write("id,title\n1,Tea\n", "other.csv")
    assert "names none of the items" in cli("recommend model.kith --names other.csv", status=2).err


def test_an_item_with_several_names_keeps_its_commonest():
    with pytest.warns(kr.KithrecWarning, match='"1" is "Jam", not "Tea"'):
        names = kr.ItemNames.from_frame({"id": [1, 1, 1], "name": ["Tea", "Jam", "Jam"]})
    assert names.apply(pd.DataFrame({"item": [1]}))["item"].tolist() == ["Jam"]


def test_update_in_place(cli, write):
    write("user,item\nnewcomer,jazz-001\n", "today.csv")
    write("folk-001\nnever-heard-of\n", "retired.txt")
    cli("update model.kith today.csv --header --remove-user jazz-fan-001 --remove-items retired.txt -o model.kith")
    model = kr.load("model.kith")
    assert model.user_ids_[-1] == "newcomer"
    assert not {"jazz-fan-001", "folk-001"} & {*model.user_ids_, *model.item_ids_}
    cli("update model.kith --remove-user jazz-fan-001 -o model.kith")  # An erasure may be run again, to reach a store.
    assert "does not know" in cli("update model.kith --remove-user jazz-fan-0001 -o model.kith", status=2).err
    assert kr.load("model.kith").fit_id_ == model.fit_id_


def test_export(cli):
    cli("export model.kith -o vectors.npz")
    with np.load("vectors.npz") as saved:
        np.testing.assert_array_equal(saved["item_vectors"][:, :-2], kr.load("model.kith").item_embeddings_)
    cli("export model.kith --no-histories -o bare.kith")
    assert "--no-exclude-seen" in cli("recommend bare.kith", status=2).err
    assert len(shown(cli("recommend bare.kith --no-exclude-seen -n 1"))) == 120
    assert "Cannot tell the format" in cli("export model.kith -o vectors.xlsx", status=2).err
