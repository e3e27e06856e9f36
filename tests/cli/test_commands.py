import inspect
import io
import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import kithrec as kr
from kithrec.ranking import tables
from tests.support import links, triples

USER = "jazz-fan-001"


def parsed(text):
    return pd.read_csv(io.StringIO(text), dtype={"score": "float32"})


@pytest.mark.slow
def test_demo(cli):
    out = cli("demo").out
    rows = "Blend ", "Reminder ", "Popularity "
    recall = {line.split()[0]: float(line.split()[1]) for line in out.splitlines() if line.startswith(rows)}
    assert "This data is synthetic" in out
    assert recall["Blend"] > max(recall["Reminder"], 2 * recall["Popularity"])


def test_the_example_files_replace_nothing(cli):
    before = Path("plays.csv").read_bytes()
    assert "is not empty" in cli("demo --files .", 2).err
    assert Path("plays.csv").read_bytes() == before
    assert "Cannot write" in cli("demo --files plays.csv", 2).err


def test_fit_says_what_it_took_and_matches_python(cli):
    out, err = cli("fit plays.csv --set factors=5 --set weighting=binary --set alpha=2.5 --seed 3 -o new.kith")
    assert out == ""
    assert 'took user from "user", item from "item"; did not use value' in err
    expected = kr.WMF(factors=5, weighting="binary", alpha=2.5, random_state=3).fit(kr.Interactions.read("plays.csv"))
    assert kr.load("new.kith").fit_id_ == expected.fit_id_


def test_holdout_reports_beside_popularity_and_then_fits_everything(cli):
    quality = parsed(cli("fit plays.csv --holdout 0.2 -o held.kith").out).set_index("model")["recall@20"]
    cli("fit plays.csv -o plain.kith")
    assert quality["WMF"] > quality["Popularity"]
    assert kr.load("held.kith").fit_id_ == kr.load("plain.kith").fit_id_


def test_every_reading_option_has_a_flag(cli):
    options = list(inspect.signature(kr.Interactions.read).parameters)[1:]
    usage = cli("fit --help").out
    assert [name for name in options if f"--{name.replace('_', '-')} " not in usage] == []
    Path("log.txt").write_bytes("Title\né 1 view 02/01/2024\né 2 buy 01/02/2024\n".encode("cp1252"))
    flags = "--separator space --no-header --skip-rows 1 --encoding cp1252 --time 3 --date-format %d/%m/%Y"
    cli(f"split log.txt --by last --value 2 --value-map view=1,buy=5 {flags}")
    assert Path("test.csv").read_text("utf-8") == "user,item,value,time\né,2,5.0,2024-02-01\n"


def test_recommend_matches_python_in_each_format(cli, monkeypatch):
    monkeypatch.setattr(tables, "_BATCH_ROWS", 100)
    expected = kr.load("model.kith").recommend(n=3)
    pd.testing.assert_frame_equal(parsed(cli("recommend model.kith -n 3").out), expected)
    for name, read in [("a.parquet", pd.read_parquet), ("a.csv.gz", pd.read_csv), ("a.tsv", pd.read_table)]:
        assert cli(f"recommend model.kith -n 3 -o {name}").out == ""
        pd.testing.assert_frame_equal(read(name), expected, check_dtype=False)


def test_recommend_with_filters_and_for_someone_new(cli):
    Path("allow.txt").write_text('\ufeffitem\r\njazz-001\r\n\r\n"jazz-002"\r\njazz-003,Name\r\n', "utf-8", newline="")
    Path("deny.txt").write_text("jazz-002\n")
    out, err = cli(f"recommend model.kith --user {USER} --allow allow.txt --deny deny.txt --no-exclude-seen")
    assert set(parsed(out)["item"]) == {"jazz-001", "jazz-003"}
    assert "Ignored 1 of the 4 lines" in err
    expected = kr.load("model.kith").recommend_for(["jazz-001", "folk-002"])
    pd.testing.assert_frame_equal(
        parsed(cli("recommend model.kith --for-item jazz-001 --for-item folk-002").out), expected
    )


@pytest.mark.parametrize(
    ("flag", "kind"),
    [("", kr.SocialWMF), ("--model social-rbm-wing", kr.SocialRBMWing), ("--model SocialRBMDeep", kr.SocialRBMDeep)],
)
def test_friends_give_newcomers_their_taste(cli, small, flag, kind):
    jazz_fans = [user for user in small.user_ids if user.startswith("jazz")][:8]
    pd.DataFrame([*links(small), *(("new", user) for user in jazz_fans)]).to_csv(
        "friends.csv", header=False, index=False
    )
    cli(f"fit plays.csv --friends friends.csv --no-friend-header {flag} -o social.kith")
    assert type(kr.load("social.kith")) is kind
    for who in ("--user new", " ".join(f"--for-friend {user}" for user in jazz_fans)):
        assert parsed(cli(f"recommend social.kith -n 10 {who}").out)["item"].str.startswith("jazz").sum() >= 5


def test_similar(cli):
    model = kr.load("model.kith")
    pd.testing.assert_frame_equal(
        parsed(cli("similar model.kith --item jazz-001").out), model.similar_items("jazz-001")
    )
    pd.testing.assert_frame_equal(
        parsed(cli(f"similar model.kith --user {USER} -n 2").out), model.similar_users(USER, 2)
    )


def test_split_fit_evaluate(cli, small):
    assert "Read them with --user user --item item --value value" in cli("split plays.csv --value value").err
    train, test = (kr.Interactions.read(name, value="value") for name in ("train.csv", "test.csv"))
    assert triples(train) | triples(test) == triples(small)
    cli("fit train.csv -o part.kith")
    found = parsed(cli("evaluate part.kith test.csv --metric recall@5,ndcg@9").out).set_index("model")
    for name, model in (("WMF", kr.load("part.kith")), ("Popularity", kr.Popularity().fit(train))):
        assert found.loc[name].to_dict() == pytest.approx(
            dict(kr.evaluate(model, test, metrics=["recall@5", "ndcg@9"]))
        )


def test_info_and_help(cli):
    assert "instruction set" in cli("info").out
    assert "120 users, 90 items" in cli("info model.kith").out
    assert cli("--version").out == f"kithrec {kr.__version__}\n"
    assert cli("").out == cli("--help").out


def test_the_list_of_commands_has_each_ones_whole_first_sentence(cli):
    listed = " ".join(cli("--help").out.partition("Commands:")[2].split())
    assert "..." not in listed
    assert "serve Serve a model over HTTP, with a page to explore it. report" in listed


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit nowhere.csv -o model.kith", "nowhere.csv does not exist"),
        (
            "fit plays.csv --item artist -o model.kith",
            'no column "artist". Its columns are user, item, value. Name one with --item.',
        ),
        ("fit plays.csv --set factors=0 -o model.kith", "factors must be"),
        ("fit plays.csv --set factors -o model.kith", "NAME=VALUE"),
        ("fit plays.csv --set rank=3 -o model.kith", 'no parameter "rank"'),
        ("fit plays.csv --model social-wmf -o model.kith", "needs a friendship graph. Give one with --friends"),
        ("fit plays.csv --model svd -o model.kith", 'no model "svd"'),
        ("fit plays.csv --by time -o model.kith", "--by means nothing"),
        ("fit plays.csv --windows 2 -o model.kith", "--windows means nothing"),
        ("fit plays.csv --holdout 0.4 --windows 3 -o model.kith", "nothing to train on"),
        ("fit plays.csv --holdout 20 -o model.kith", "--holdout must be"),
        ("fit plays.csv -o nowhere/model.kith", "folder does not exist"),
        ("fit *.csv -o plays.csv", "would overwrite an input"),
        ("fit plays.csv", "Missing option '--output'"),
        ("fit plays.csv --colour", "See: kithrec fit --help"),
        ("train", "No such command"),
        ("recommend plays.csv", "not a kithrec model"),
        (
            "recommend model.kith --user x\x1b[2J -o plays.csv",
            r'user "x\x1b[2J". Check the ID, or give such users popular items with --on-unknown',
        ),
        ("recommend model.kith -n 0", "-n"),
        ("recommend model.kith -o out.xlsx", "End its name in .csv"),
        ("recommend model.kith --allow model.kith", "is not UTF-8 text"),
        ("recommend model.kith --user a --for-item b", "Use one"),
        ("similar model.kith --item nothing", 'item "nothing"'),
        ("split plays.csv --by time", "Name its column with --time"),
        ("split plays.csv --by last --test-size 0.5", "--test-size means nothing with --by last"),
        ("split plays.csv --test train.csv", "same file"),
        ("evaluate model.kith plays.csv", "--no-exclude-seen"),
    ],
)
def test_a_mistake_gets_one_line_and_changes_no_file(cli, command, message):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    out, err = cli(command, status=2)
    assert (out, err.count("error: "), err.splitlines()[-1].startswith("error: ")) == ("", 1, True)
    assert message in err.splitlines()[-1]
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


HOSTILE = ["=1+1", "+x", "-x", "@x", "red\x1b[31m", "a\u202eb", 'say "hi", twice']


def test_ids_stay_text_when_written_or_shown(cli, monkeypatch):
    pd.DataFrame({"user": -5, "item": HOSTILE}).to_csv("odd.csv", index=False)
    cli("fit odd.csv --model popularity -o odd.kith")
    command = "recommend odd.kith --no-exclude-seen"
    out, err = cli(command)
    assert set(parsed(out)["item"]) == {"'=1+1", "'+x", "'-x", "'@x", r"red\x1b[31m", r"a\u202eb", HOSTILE[-1]}
    assert set(parsed(out)["user"]) == {-5}
    assert "Escaped 6 IDs" in err
    assert "--raw" in err
    assert set(parsed(cli(f"{command} --raw").out)["item"]) == set(HOSTILE)
    cli(f"{command} -o odd.parquet")
    assert set(pd.read_parquet("odd.parquet")["item"]) == set(HOSTILE)

    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    lines = cli(f"{command} --raw").out.splitlines()
    assert lines[0].split() == ["user", "item", "rank", "score"]
    assert all(line.isprintable() and len(line) == len(lines[0]) for line in lines)


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full and POSIX limits")
@pytest.mark.usefixtures("cli")
@pytest.mark.parametrize("destination", ["> /dev/full", "-o plays.csv", "-o out.parquet"])
@pytest.mark.slow
def test_a_full_disk(destination):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    script = f'ulimit -f 2; "$0" -m kithrec recommend model.kith -n 50 {destination}'
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
    done = subprocess.run(["sh", "-c", script, sys.executable], capture_output=True, text=True, env=environment)
    assert (done.returncode, done.stderr.count("\n"), done.stderr[:19]) == (2, 1, "error: Cannot write")
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
