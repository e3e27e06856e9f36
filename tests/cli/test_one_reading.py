from pathlib import Path

import pandas as pd
import pytest

ROWS = [(user, (user + step) % 7, step) for step in range(6) for user in range(9)]


@pytest.fixture
def log():
    table = pd.DataFrame(ROWS, columns=["who", "what", "step"])
    days = pd.Timestamp("2024-03-10") + pd.to_timedelta(table["step"] * 7, unit="D")
    is_poor = (table["who"] + table["step"]) % 3 == 0
    table["what"] = table["what"].mask(is_poor, 90 + table["step"])
    return table.assign(date=days, stars=5 - 3.5 * is_poor, status=is_poor.map({True: "void", False: "paid"}))


def score(cli, arguments):
    return cli(f"evaluate m.kith {arguments} --metric recall@2").out


@pytest.mark.parametrize("flags", ["", "--cutoff 2024-04-01"])
def test_a_timed_log_is_split_by_time(cli, log, flags):
    log.to_csv("log.csv", index=False)
    cli(f"split log.csv {flags}")
    assert pd.read_csv("train.csv")["time"].max() < pd.read_csv("test.csv")["time"].min()


def test_a_log_of_one_moment_is_split_at_random(cli, log):
    log.assign(date="2024-03-01").to_csv("log.csv", index=False)
    assert "only one time, so the split is random" in cli("split log.csv").err


@pytest.mark.parametrize(
    ("flags", "written"),
    [
        ("--where status==paid --where date<2024-04-01", {}),
        ("--where status==paid --where step<4 --time step", {}),
        ("--value status --value-map paid=1,void=0 --separator ~", {"sep": "~"}),
        (
            "--value stars --min-value 4 --decimal , --encoding utf-16",
            {"sep": ";", "decimal": ",", "encoding": "utf-16"},
        ),
        ("--value stars --dislike-below 2 --time date --date-format %y|%d|%m", {"date_format": "%y|%d|%m"}),
        (
            "--user 1 --item 0 --where 5==paid --no-header",
            {"header": False, "columns": ["what", "who", "step", "date", "stars", "status"]},
        ),
    ],
)
@pytest.mark.parametrize("model", ["popularity", "trending"])
def test_evaluate_reads_an_export_as_the_model_did_and_still_reads_plain_pairs(cli, log, flags, written, model):
    if model == "trending" and "--no-header" in flags:
        flags += " --time 3"
    log[log["step"] < 4].to_csv("march.csv", index=False, **written)
    (april := log[log["step"] >= 4]).to_csv("april.csv", index=False, **written)
    cli(f"fit march.csv {flags} --model {model} -o m.kith")
    pairs = april.rename(columns={"who": "user", "what": "item", "date": "time"})
    pairs[["user", "item"]].to_csv("all.csv", index=False)
    pairs.query("status == 'paid'")[["user", "item", "time"]].to_csv("paid.csv", index=False)
    assert score(cli, "april.csv") == score(cli, "paid.csv") != score(cli, "all.csv")


def test_flags_override_and_what_is_not_applied_is_said(cli, log):
    log.to_csv("log.csv", index=False)
    cli("fit log.csv --where status==paid --where date<2024-04-01 --model popularity -o m.kith")
    assert "Did not apply the model's condition date < 2024-04-01" in cli("evaluate m.kith log.csv").err
    log.drop(columns="status").to_csv("bare.csv", index=False)
    bare = cli("evaluate m.kith bare.csv --metric recall@2")
    assert "warning: Did not apply the model's condition status == paid" in bare.err
    assert score(cli, "log.csv --where stars>0") == bare.out != score(cli, "log.csv")
    assert score(cli, "log.csv --train log.csv") == score(cli, "log.csv")


def test_what_split_wrote_is_read_by_a_model_of_the_export(cli, log):
    log.to_csv("log.csv", index=False, sep=";", decimal=",", date_format="%d/%m/%Y")
    flags = "--value stars --decimal , --dislike-below 2 --time date --date-format %d/%m/%Y"
    cli(f"split log.csv {flags} --cutoff 2024-04-01")
    cli(f"fit log.csv {flags} --where date<2024-04-01 --model trending -o m.kith")
    assert Path("test.csv").read_text("utf-8").startswith("user,item,value,time\n")
    assert score(cli, "test.csv") == score(cli, "log.csv --where date>=2024-04-01")
