import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kithrec as kr


@pytest.fixture
def posts(cli, small, texts):
    table = pd.DataFrame({"body": texts, "name": ["=1+1", *small.user_ids[1:]], "group": ["a", "b"] * 60})
    table.to_csv("posts.csv", index=False)
    return table


def test_each_format_holds_the_librarys_vectors_in_the_order_of_the_rows(cli, posts):
    command = "embed posts.csv --text body --id name --label group --set factors=4 --no-normalize --max-words 60"
    corpus = kr.Corpus.from_texts(posts["body"], max_words=60)
    expected = kr.WMF(factors=4, random_state=0).fit(corpus).user_embeddings_
    cli(f"{command} -o v.parquet")
    stored = pd.read_parquet("v.parquet")
    assert_array_equal(stored[["id", "label"]], posts[["name", "group"]])
    assert_array_equal(stored.filter(like="factor_"), expected)
    printed = pd.read_csv(io.StringIO(cli(command).out))
    assert printed["id"][0] == "'=1+1"
    assert_array_equal(printed.filter(like="factor_").astype("f4"), expected)
    assert "v.ids.csv" in cli(f"{command} -o v.npy --raw").err
    assert_array_equal(np.load("v.npy"), expected)
    assert_array_equal(pd.read_csv("v.ids.csv"), posts[["name", "group"]])


def test_a_saved_model_embeds_a_folder_and_answers_about_texts(cli, posts, write):
    cli("embed posts.csv --text body --id name -o old.npy --save text.kith --set factors=4")
    write(posts["body"][7], "new/pets/a.txt")
    cli("embed new --using text.kith -o new.npy")
    assert_allclose(np.load("new.npy")[0], np.load("old.npy")[7], atol=1e-4)
    assert Path("new.ids.csv").read_text() == "id,label\npets/a.txt,pets\n"
    assert "\njazz-fan" in cli("similar text.kith --text jazz001").out
    assert "\njazz0" in cli("recommend text.kith --for-text jazz001").out
    topics = [{word[:-3] for word in line.split()[1:6]} for line in cli("info text.kith --topics").out.splitlines()]
    assert [len(topic) for topic in topics] == [1] * 4
    assert len(set.union(*topics)) == 4


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("embed posts.csv", 'no column "text". Its columns are body, name, group. Name one with --text.'),
        ("embed posts.csv --text body -o posts.csv", "overwrite an input"),
        ("embed posts.csv --text body -o v.xlsx", "Cannot tell the format"),
        ("embed posts.csv --text body --id group", 'ids has "a" more than once'),
        ("embed posts.csv --text body --model popularity", "has no vectors"),
        ("embed posts.csv --using model.kith", "not texts"),
        ("embed posts.csv --using model.kith --max-words 5", "--max-words is for fitting"),
        ("embed nowhere", "does not exist"),
    ],
)
def test_mistakes(cli, posts, command, message):
    assert message in cli(command, 2).err
