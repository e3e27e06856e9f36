import io
from pathlib import Path

import pandas as pd
import pytest

import kithrec as kr

CATALOGUE = """sku;title;brand;price;stock;tags
1;Green tea;a;3,5;12;tea|green
2;Jam;b;2,25;0;sweet
3;Black tea;a;14;7;tea
4;Oat biscuits;b;1,2;;sweet|oat
5;Coffee;c;8;4;
"""


@pytest.fixture
def shop(cli):
    """Items 1 to 5 are ever less liked. User 9 dislikes 5, and has nothing else."""
    rows = [f"{user},{item},5" for item in range(1, 6) for user in range(6 - item)]
    Path("orders.csv").write_text("\n".join(["user,item,stars", *rows, "9,5,1"]))
    Path("items.csv").write_text(CATALOGUE)
    Path("users.csv").write_text("user,town\n0,north\n9,south\n")
    options = "--value stars --dislike-below 2 --item-features items.csv --user-features users.csv --feature-decimal ,"
    cli(f"fit orders.csv {options} --model popularity -o shop.kith")
    return options


def table(printed):
    return pd.read_csv(io.StringIO(printed.out), dtype=str, keep_default_na=False)


def test_features_choose_blend_and_info_lists_them(cli, shop):
    assert "Took 1 row below --dislike-below" in cli(f"fit orders.csv {shop} -o blend.kith").err
    facts = " ".join(cli("info blend.kith").out.split())
    assert "model Blend" in facts
    assert "title (text), brand (category), price (number), stock (number), tags (tags) user features town" in facts
    found = table(cli("recommend blend.kith --for-item 1 --reasons --keep-ids --where tags=tea"))
    assert list(found)[3:] == ["reason", "reason_id", "name", "reason_name"]
    assert found[["item", "name"]].to_numpy().tolist() == [["3", "Black tea"]]


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--no-exclude-seen", "1234"),
        ("--where price<10 --where stock>0", "1"),
        ("--where tags=sweet", "24"),
        ("--max-per brand=1", "12"),
        ("--max-per tags=1 --where price!=3.5 --diversity 0", "23"),
    ],
)
def test_rules(cli, shop, flags, expected):
    assert "".join(table(cli(f"recommend shop.kith --user 9 {flags}"))["item"]) == expected


def test_columns_are_shown_beside_the_ids(cli, shop):
    command = "recommend shop.kith --user 9 --where brand=b --keep-ids --show price,STOCK --show tags --show price"
    assert table(cli(command)).drop(columns=["user", "rank", "score"]).to_dict("list") == {
        "item": ["2", "4"],
        "name": ["Jam", "Oat biscuits"],
        "price": ["2.25", "1.2"],
        "stock": ["0", ""],
        "tags": ["sweet", "oat|sweet"],
    }
    cli(f"{command} -o lists.parquet")
    assert pd.read_parquet("lists.parquet")["stock"].fillna(-1).tolist() == [0, -1]


def test_similar_shows_the_neighbours_columns(cli, shop):
    cli(f"fit orders.csv {shop} --model wmf -o shop.kith")
    found = table(cli("similar shop.kith --item 2 --where price>5 --max-per brand=1 --keep-ids --show brand"))
    assert sorted(found[["similar", "name", "brand"]].to_numpy().tolist()) == [
        ["3", "Black tea", "a"],
        ["5", "Coffee", "c"],
    ]


def test_prices_change_by_an_update_that_reads_as_the_fit_did(cli, shop):
    Path("prices.csv").write_text("sku;price\n3;0,5\n")
    cli("update shop.kith --item-features prices.csv -o shop.kith")
    assert table(cli("recommend shop.kith --user 9 --where price<1"))["item"].tolist() == ["3"]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("recommend shop.kith --where colour=red", 'no column "colour"'),
        ("recommend shop.kith --where price<3,5,1", 'number column "price" with "3,5,1"'),
        ("recommend shop.kith --max-per brand", "such as brand=2"),
        ("recommend shop.kith --show colour", 'no column "colour"'),
        ("recommend model.kith --where price<3", "--item-features"),
        ("recommend model.kith --keep-ids", "--names"),
        ("similar shop.kith --user 9 --show brand", "for similar items"),
        ("update shop.kith --item-features items.csv -o items.csv", "overwrite an input"),
    ],
)
def test_mistakes_are_named(cli, shop, command, message):
    assert message in cli(command, 2).err


def test_an_update_adds_documents(cli, texts):
    pd.DataFrame({"text": texts[:40]}).to_csv("posts.csv", index=False)
    pd.DataFrame({"text": [texts[3], "unheard"]}).to_csv("new.csv", index=False)
    cli("embed posts.csv -o v.npy --save text.kith --set factors=4")
    assert "IDs 40 to 41" in cli("update text.kith new.csv -o text.kith").err
    model = kr.load("text.kith")
    assert model.user_ids_.tolist() == list(range(42))
    assert model.similar_users(40, 1)["similar"].tolist() == [3]


def test_an_update_takes_only_the_new_files_of_a_folder(cli, texts):
    Path("posts").mkdir()
    for number, text in enumerate(texts[:20]):
        Path(f"posts/{number}.txt").write_text(text)
    cli("embed posts -o v.npy --save text.kith --set factors=4")
    Path("posts/new.txt").write_text(texts[3])
    assert "Left out 20 of the files" in cli("update text.kith posts -o text.kith").err
    assert kr.load("text.kith").similar_users("new.txt", 1)["similar"].tolist() == ["3.txt"]
    assert "Left out 21 of the files" in cli("update text.kith posts -o text.kith").err
