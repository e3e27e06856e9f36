import os
import pickle
import signal
import sqlite3
import threading
import traceback
from contextlib import closing
from pathlib import Path

import pandas as pd
import psycopg
import pytest

import kithrec as kr
from kithrec.cli.app import run
from kithrec.models.internals import state_of
from tests.stores import address, postgres, shows_password  # noqa: F401
from tests.support import refused

read = kr.Interactions.read
SALES = "SELECT * FROM sales"


def execute(database, script):
    if "://" in database:
        with psycopg.connect(database) as connection:
            connection.execute(script)
    else:
        with closing(sqlite3.connect(database)) as connection:
            connection.executescript(script)


@pytest.fixture
def shop(address, tmp_path, monkeypatch):  # noqa: F811
    monkeypatch.chdir(tmp_path)
    execute(
        address,
        """CREATE TABLE sales (customer integer, sku text, quantity numeric(9, 2), at timestamptz, note text);
        INSERT INTO sales VALUES (1, '007', 2, '2024-03-01 10:00:00+02:00', '5%; off'),
            (1, '08', 1.5, '2024-03-02 10:00:00+00:00', ''), (2, '007', 1, '2024-03-03 10:00:00+00:00', NULL);
        CREATE TABLE products (sku text, stock integer, brand text);
        INSERT INTO products VALUES ('007', 0, 'Acme'), ('08', NULL, ''), ('9', 4, NULL)""",
    )
    return address


def sell_more(shop):
    execute(shop, "INSERT INTO sales VALUES (1, '007', 3, '2024-03-04', ''), (3, '08', 1, '2024-03-05', '')")


def values(model):
    pairs = state_of(model).as_dataset()
    rows = pairs.rows
    return dict(
        zip(
            zip(pairs.users.values[rows.row_numbers()], pairs.items.values[rows.indices], strict=True),
            rows.values,
            strict=True,
        )
    )


def test_a_query_gives_events_and_a_catalogue_with_their_types(shop):
    data = read(shop, query=SALES, value="quantity", time="at", item_feature_query="SELECT * FROM products")
    times = pd.to_datetime(["2024-03-01 08:00", "2024-03-02 10:00", "2024-03-03 10:00"])
    assert data.to_frame().to_numpy().tolist() == [
        [1, "007", 2, times[0]],
        [1, "08", 1.5, times[1]],
        [2, "007", 1, times[2]],
    ]
    assert data.item_features["stock"].fillna(-1).to_dict() == {"007": 0, "08": -1, "9": 4}


@pytest.mark.parametrize("end", ["", ";", " -- the offers", "; -- the offers\n", " /* ; */ ;"])
def test_a_query_is_sent_as_it_is_written(shop, end):
    assert read(shop, query=f"-- Offers\n{SALES} WHERE note LIKE '%; off'{end}").nnz == 1


def test_postgresql_keeps_uuids_long_numbers_and_arrays(postgres):  # noqa: F811
    key = "0a0eebc9-9c0b-4ef8-bb6d-6bb9bd380a11"
    data = read(
        postgres.new_database() + "?options=-c%20DateStyle%3DSQL,DMY",
        query=f"SELECT '{key}'::uuid AS user_id, (10::numeric ^ 20 + n) AS item, DATE '2024-03-01' + n AS day "
        "FROM generate_series(1, 2) n",
        time="day",
        item_feature_query="SELECT 100000000000000000001 AS item, ARRAY['a, b', 'c'] AS tags, true AS live, "
        "ARRAY[0.5, 0.25]::float8[] AS v, 4.50::numeric AS price",
    )
    assert data.to_frame().iloc[0].tolist() == [key, "100000000000000000001", 1, pd.Timestamp("2024-03-02")]
    model = kr.Popularity().fit(data)
    assert list(state_of(model).item_features.kinds().values()) == ["tags", "category", "vector", "number"]
    assert model.recommend_for(where=[("tags", "==", "a, b")])["item"].tolist() == ["100000000000000000001"]


def test_postgresql_gives_json_truth_values_and_binary_keys(postgres):  # noqa: F811
    query = """SELECT '\\xfe01'::bytea AS who, paid, '[{"sku": "007", "n": 2.5}, {"sku": 7, "n": 1}]'::jsonb AS lines,
        interval '1 day' AS wait, 'NaN'::float8 AS score, 'infinity'::timestamp AS until, 3::money AS fee
        FROM unnest(ARRAY[true, false]) paid"""
    names = {"user": "who", "item": "lines.sku", "value": "lines.n"}
    data = read(postgres.new_database(), query=query, where=[("paid", "==", True)], **names)
    assert data.to_frame()[["item", "value"]].to_numpy().tolist() == [["007", 2.5], ["7", 1]]
    assert data.user_ids.tolist() == kr.Interactions.from_frame({"user": [b"\xfe\x01"], "item": [1]}).user_ids.tolist()


@pytest.mark.parametrize(
    "command",
    [
        "compare {0} --query {1} --model popularity",
        "fit {0} --query {1} --friends {0} -o new.kith",
        "fit {0} --query {1} --names {0} -o new.kith",
        "fit {0} --query {1} --item nothing -o new.kith",
        "fit {0} --query {1} -o {0}",
        "evaluate m.kith {0} --train {0}",
        "recommend m.kith --deny {0}",
        "update m.kith --remove-users {0} -o new.kith",
        "embed {0} -o new.csv",
        "info {0}",
    ],
)
def test_no_command_shows_a_password(shop, command, capsys, caplog):
    kr.Popularity().fit(read(shop, query=SALES)).save("m.kith")
    with caplog.at_level("DEBUG"), caplog.at_level("DEBUG", "psycopg"):
        run([word.format(shop, SALES) for word in command.split()])
    assert not shows_password("".join(capsys.readouterr()) + caplog.text)


def test_no_query_changes_anything(shop, tmp_path):
    before = set(tmp_path.iterdir())
    for query in (
        "DELETE FROM sales RETURNING customer, sku",
        "WITH gone AS (DELETE FROM sales RETURNING *) SELECT * FROM gone",
        f"{SALES}; COMMIT; DELETE FROM sales",
        "DROP TABLE sales",
        "ATTACH 'other.db' AS other",
        "VACUUM INTO 'copy.db'",
        "PRAGMA journal_mode = WAL",
        "SELECT * INTO copied FROM sales",
    ):
        with refused("Cannot read.*only reads"):
            read(shop, query=query)
    assert read(shop, query=SALES).nnz == 3
    assert set(tmp_path.iterdir()) == before


def test_a_wrong_query_is_named(shop):
    with refused("needs a query. Its tables are (sales, products|products, sales). query="):
        read(shop)
    with refused("tables are.*item_feature_query="):
        read(shop, query=SALES, item_features=shop)
    with refused('two columns named "sku"'):
        read(shop, query=f"{SALES} JOIN products ON sales.sku = products.sku")
    with refused("orders"):
        read(shop, query="SELECT * FROM orders")
    with refused("is empty"):
        read(shop, query=f"{SALES} WHERE customer > 9")


def test_sqlite_is_known_by_its_contents_and_read_while_it_is_written(tmp_path, write):
    with closing(sqlite3.connect(file := tmp_path / "shop?#%.csv")) as writer:
        writer.executescript("PRAGMA journal_mode = WAL; CREATE TABLE sales (a, b); INSERT INTO sales VALUES (1, 2)")
        assert read(file, query=SALES).nnz == read(f"sqlite:///{file}", query=SALES).nnz == 1
    with refused("does not exist", OSError):
        read(tmp_path / "missing.db", query=SALES)
    assert not (tmp_path / "missing.db").exists()
    with refused("not a database"):
        read(write("user,item\n1,2\n"), query=SALES)


@pytest.mark.parametrize(("kind", "time"), [(kr.Trending, "at"), (kr.Popularity, "at"), (kr.Popularity, None)])
def test_an_update_runs_the_models_query_and_counts_each_row_once(shop, kind, time):
    kind().fit(read(shop, query=SALES, value="quantity", time=time)).save("m.kith")
    model = kr.load("m.kith").update(shop)
    assert values(model) == {(1, "007"): 2, (1, "08"): 1.5, (2, "007"): 1}
    sell_more(shop)
    grown = {(1, "007"): 5, (1, "08"): 1.5, (2, "007"): 1, (3, "08"): 1}
    assert values(model.update(shop)) == values(model.update(shop, query=f"{SALES} ORDER BY at DESC")) == grown
    assert values(kr.load("m.kith").update(shop, query=f"{SALES} WHERE at > '2024-03-03 23:00'")) == grown
    assert values(kr.load("m.kith").update(read(shop, query=SALES, value="quantity", time=time))) == grown
    assert values(model.update(shop, query=f"{SALES} WHERE customer > 9")) == grown


def test_rows_that_cannot_be_matched_are_not_counted_twice(shop):
    model = kr.Popularity().fit(read(shop, query=SALES, basket="note"))
    sell_more(shop)
    with refused("own events again.*event_id="):
        model.update(shop)


def test_a_catalogue_is_updated_by_its_own_query_or_another(shop):
    model = kr.Popularity().fit(read(shop, query=SALES, item_feature_query="SELECT * FROM products"))
    execute(shop, "UPDATE products SET stock = 7")
    assert set(model.update(item_features=shop).item_features_["stock"]) == {7}
    assert set(
        model.update(shop, item_feature_query="SELECT sku, 8 AS stock FROM products").item_features_["stock"]
    ) == {8}


def test_the_commands_take_a_database_and_keep_no_password(shop, capsys):
    products = ["--item-feature-query", "SELECT * FROM products"]
    assert run(["fit", shop, "--query", SALES, *products, "--model", "popularity", "-o", "m.kith"]) == 0
    sell_more(shop)
    assert run(["evaluate", "m.kith", shop, "--query", f"{SALES} WHERE customer = 3"]) == 0
    assert run(["update", "m.kith", shop, *products, "-o", "m.kith"]) == 0
    assert values(kr.load("m.kith")) == {(1, "007"): 2, (1, "08"): 1, (2, "007"): 1, (3, "08"): 1}
    assert run(["split", shop, "--query", SALES]) == run(["info", "m.kith"]) == 0
    assert run(["fit", shop, "--query", SALES, "--workers", "1", "-o", "m.kith"]) == 2
    assert run(["fit", shop, "--workers", "1", "-o", "m.kith"]) == 2
    kept = Path("m.kith").read_bytes() + pickle.dumps([kr.load("m.kith"), read(shop, query=SALES)])
    assert b"Xq7" not in kept
    assert not shows_password("".join(capsys.readouterr()))


def test_a_query_that_holds_a_password_is_not_remembered(shop):
    data = read(shop, query=f"{SALES} WHERE note <> 'host=other password=Xq7'")
    assert b"Xq7" not in pickle.dumps(data)


@pytest.mark.parametrize("query", [SALES, None])
@pytest.mark.parametrize(
    "written",
    [
        "postgresql://kithrec:Xq7@127.0.0.1:{port}/postgres",
        "postgresql://kithrec:Xq7@Zk9@127.0.0.1:{port}/postgres",
        "postgresql://kithrec:Xq7%Zk9@127.0.0.1:{port}/postgres",
        "postgresql://127.0.0.1:{port}/postgres?user=kithrec&password=Xq7",
        "postgresql:/kithrec:Xq7@127.0.0.1:{port}/postgres",
        "postgresql://kithrec:Xq7/Zk9@127.0.0.1:{port}/postgres",
        "host=127.0.0.1 port={port} user=kithrec password=Xq7",
        "host=127.0.0.1 port={port} password=Xq7 Zk9",
        "kithrec:Xq7@127.0.0.1:{port}/postgres",
        "mysql://kithrec:Xq7@127.0.0.1:{port}/shop",
        "jdbc:postgresql://127.0.0.1:{port}/shop?password=Xq7",
    ],
)
def test_no_error_repeats_a_password(postgres, written, query):  # noqa: F811
    with pytest.raises(kr.InputError) as caught:
        read(written.format(port=postgres.port), query=query)
    assert caught.value.__context__ is None
    assert not shows_password("".join(traceback.format_exception(caught.value)))


def test_ctrl_c_stops_a_query(shop):
    endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT max(i) AS a, 1 AS b FROM n"
    timer = threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT))
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        read(shop, query=endless)
