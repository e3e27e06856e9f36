import io
import pickle

import pandas as pd
import pytest

import kithrec as kr
from kithrec.datasets.example_files import write_example_files

READING = {"time": "date", "kind": "step", "undo": "return", "basket": "order_id"}


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    """The demo shop's events, with a column of kinds whose name says nothing."""
    write_example_files(folder := tmp_path_factory.mktemp("shop") / "files", 0)
    return pd.read_csv(folder / "events.csv").rename(columns={"event": "step"})


@pytest.fixture
def parts(cli, log):
    is_late = log["date"] >= "2024-12"
    log[~is_late].to_csv("train.csv", index=False)
    log[is_late].to_csv("test.csv", index=False)
    train, test = (kr.Interactions.read(f"{name}.csv", **READING) for name in ("train", "test"))
    (model := kr.ItemKNN().fit(train)).save("shop.kith")
    return model, train, test


def recalls(result):
    return pd.read_csv(io.StringIO(result.out)).set_index("model")["recall@20"].to_dict()


def test_a_test_file_is_read_with_the_models_kinds(cli, parts):
    model, train, test = parts
    systems = {"ItemKNN": model, "Reminder": kr.Reminder().fit(train), "Popularity": kr.Popularity().fit(train)}
    expected = {label: kr.evaluate(system, test) for label, system in systems.items()}
    means = pytest.approx({label: result["recall@20"] for label, result in expected.items()})
    shown = cli("evaluate shop.kith test.csv")
    assert recalls(shown) == means
    browsed, discovered = expected["Reminder"].discovery["recall@20"]
    assert ["Reminder", f"{browsed:.4f}", f"{discovered:.4f}"] in [line.split() for line in shown.err.splitlines()]
    assert "\nBought together " in shown.err

    pd.read_csv("test.csv").drop(columns="date").to_csv("undated.csv", index=False)
    assert recalls(cli("evaluate shop.kith undated.csv")) == means
    bought = pd.read_csv("test.csv").query("step == 'order'")[["customer", "product"]]
    bought.to_csv("bought.csv", index=False)
    plain = kr.evaluate(model, kr.Interactions.from_frame(bought))["recall@20"]
    assert recalls(cli("evaluate shop.kith bought.csv"))["ItemKNN"] == pytest.approx(plain)


def test_anyones_lists_stand_beside_the_same_rules(cli, parts):
    parts[0].write_recommendations("lists.csv", n=20)
    found = recalls(cli("evaluate lists.csv test.csv --train train.csv --kind step --undo return --time date"))
    expected = recalls(cli("evaluate shop.kith test.csv"))
    assert found["Reminder"] == expected["Reminder"]
    assert found["lists.csv"] == pytest.approx(expected["ItemKNN"], abs=0.01)  # A stranger has no list.


def test_a_comparison_shows_and_keeps_its_carts(cli, parts):
    shown = cli("compare train.csv --time date --kind step --undo return --basket order_id --model itemknn")
    assert all(words in shown.err for words in ("discovered", "\nReminder ", "ndcg@10", "\nBought together "))
    result = kr.compare(parts[1], models="itemknn", random_state=0)
    again = pickle.loads(pickle.dumps(result))
    assert again.carts["model"].tolist() == ["ItemKNN", "Popularity", "Repeat", "Bought together"]
    assert again.to_html() == result.to_html()
    assert 'id="carts"' in again.to_html()


def test_the_rivals_are_shown_even_with_no_time_left(parts):
    result = kr.compare(parts[1], models="itemknn", seconds=1e-6, random_state=0)
    assert result.breakdown["model"].tolist() == ["ItemKNN", "Popularity", "Reminder"]
    assert result.carts["model"].tolist() == ["ItemKNN", "Popularity", "Repeat"]
