"""Anyone's lists are scored as a model's are."""

import pandas as pd
import pytest

import kithrec as kr
from kithrec.cli.app import run
from tests.support import interactions, refused

TEST = interactions((1, "a"), (1, "b"), (2, "c"), (3, "a"))
LISTS = pd.DataFrame({"user": [1, 1, 1, 2, 2], "item": ["x", "a", "b", "c", "a"], "rank": [1, 2, 3, 1, 2]})


@pytest.mark.parametrize(
    "lists",
    [
        LISTS,
        LISTS[::-1],
        LISTS.to_dict("list"),
        LISTS.assign(rank=LISTS["rank"] - 1, score=0),
        LISTS.assign(score=1 / LISTS["rank"]).drop(columns="rank"),
        LISTS.set_axis(["Customer ID", "SKU", "Position"], axis=1).iloc[:, ::-1],
        LISTS.astype({"user": str}),
        pd.concat([LISTS, LISTS[1:2].assign(rank=2.5)]),
    ],
    ids=["plain", "reversed", "dict", "from 0", "scores", "other names", "text IDs", "an item twice"],
)
def test_lists_worked_by_hand(lists):
    result = kr.evaluate(lists, TEST, metrics=["recall@2", "recall@3", "mrr@3", "coverage@1"])
    assert result.per_user.to_dict("list") == {"recall@2": [0.5, 1, 0], "recall@3": [1, 1, 0], "mrr@3": [0.5, 1, 0]}
    assert (result["coverage@1"], result.unknown_users) == (0.5, 1)


def test_what_was_seen_in_training_leaves_the_list_and_the_truth():
    train = interactions((1, "x"), (1, "b"), (2, "a"))
    result = kr.evaluate(LISTS, TEST, metrics="recall@1", train=train)
    assert (result.per_user["recall@1"].tolist(), result.dropped_pairs) == ([1, 1, 0], 1)
    repeats = kr.evaluate(LISTS, TEST, metrics="recall@1", train=train, exclude_seen=False)
    assert repeats.per_user["recall@1"].tolist() == [0, 1, 0]


@pytest.mark.parametrize("name", ["lists.csv", "lists.parquet"])
def test_a_models_saved_lists_get_its_scores(small, tmp_path, name):
    train, test = kr.split.per_user(small, random_state=0)
    model = kr.WMF(random_state=0).fit(train)
    model.write_recommendations(tmp_path / name, n=90, exclude_seen=False)
    expected = kr.evaluate(model, test)
    for held_out in (test, test.matrix):
        found = kr.evaluate(tmp_path / name, held_out, train=train)
        assert dict(found) == dict(expected) == dict(kr.evaluate(model, held_out, train=train))
        pd.testing.assert_frame_equal(found.per_user, expected.per_user)


def test_what_is_not_lists_is_refused(write):
    with refused('no one column for the rank.*"score"'):
        kr.evaluate(write("user,item,plays\n1,a,3\n"), TEST)
    with refused('"top" in column "rank", data row 2'):
        kr.evaluate(write("user,item,rank\n1,a,1\n1,b,top\n"), TEST)
    with refused("a fitted kithrec model first", TypeError):
        kr.evaluate(TEST, TEST)
    with pytest.warns(kr.KithrecWarning, match="None of the held-out users has a list"):
        assert kr.evaluate(LISTS.assign(user=9), TEST)["recall@20"] == 0
    with pytest.warns(kr.KithrecWarning, match="None of the listed items"):
        kr.evaluate(LISTS.assign(item=range(5)), TEST)


def test_the_command_line_sets_lists_beside_a_model(small, tmp_path, monkeypatch, capsys):
    def table(command):
        assert run([*command.split(), "--header"]) == 0
        rows = [line.split(",", 1) for line in capsys.readouterr().out.splitlines()[1:]]
        return dict(rows)

    monkeypatch.chdir(tmp_path)
    small.to_frame().to_csv("plays.csv", index=False)
    table("split plays.csv")
    table("fit train.csv -o model.kith --recommendations theirs.csv -n 20")
    beside = table("evaluate model.kith test.csv --lists theirs.csv")
    assert list(beside) == ["WMF", "Popularity", "theirs.csv"]
    assert beside["theirs.csv"] == beside["WMF"] != beside["Popularity"]
    assert table("evaluate theirs.csv test.csv --train train.csv").items() <= beside.items()
