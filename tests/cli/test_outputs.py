"""No output takes the place of someone's data."""

import io
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import kithrec as kr
from kithrec.cli.output import write as show
from tests.support import refused


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit -o d1.csv d2.csv", "is not a kithrec model"),
        ("update model.kith -o d1.csv d2.csv", "is not a kithrec model"),
        ("compare -o d1.csv d2.csv", "is not a web page"),
        ("compare --save d1.csv d2.csv", "is not a kithrec model"),
        ("fit d2.csv -o new.kith --recommendations d1.csv", "is not a list of recommendations"),
        ("fit d2.csv -o new.kith --checkpoint d1.csv", "d1.csv"),
        ("fit d2.csv -o new.kith --tune --tune-trials 1 --checkpoint d1.csv", "d1.csv"),
        ("fit d2.csv -o new.kith --tune-log d1.csv", "d1.csv"),
        ("split --train d1.csv d2.csv", "is named like the inputs"),
        ("embed posts -o posts/old.csv", "overwrite"),
        ("embed posts --save posts/0.txt", "overwrite"),
        ("split d1.csv --test missing/test.csv", "its folder does not exist"),
        ("fit d1.csv -o locked.kith", "is read-only"),
        ("fit d1.csv/part.csv -o model.kith", "part.csv does not exist"),
    ],
)
def test_a_slip_is_refused_before_the_work(cli, write, texts, command, message):
    for name in ("d1.csv", "d2.csv", "posts/old.csv"):
        write(Path("plays.csv").read_bytes(), name)
    for number, text in enumerate(texts[:20]):
        write(text, f"posts/{number}.txt")
    write(Path("model.kith").read_bytes(), "locked.kith").chmod(0o444)
    before = contents()
    said = cli(command, status=2).err
    assert message in said
    assert "FittedState" not in said
    assert contents() == before


def test_save_refuses_a_data_file_and_replaces_a_model_of_any_name(small, write, tmp_path):
    model = kr.Popularity().fit(small)
    with refused("is not a kithrec model", OSError):
        model.save(write("user,item\n1,2\n"))
    for _ in range(2):
        model.save(tmp_path / "model.bin")
    assert kr.load(tmp_path / "model.bin").fit_id_ == model.fit_id_


def test_fit_writes_the_lists_that_recommend_would(cli):
    for _ in range(2):
        cli("fit plays.csv --header -o model.kith --recommendations lists.csv -n 3")
    assert Path("lists.csv").read_text() == cli("recommend model.kith -n 3").out


@pytest.mark.skipif(sys.platform == "win32", reason="has no /dev/stdout")
def test_standard_output_by_name_is_appended_to(cli, write):
    with write("earlier\n", "log").open("a") as log:
        command = [sys.executable, "-m", "kithrec", "recommend", "model.kith", "-o", "/dev/stdout"]
        subprocess.run(command, stdout=log, check=True)
    assert Path("log").read_text() == "earlier\n" + cli("recommend model.kith").out


def test_a_terminal_gets_each_part_before_the_next_is_made(monkeypatch):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stdout", terminal)

    def parts():
        for number in range(3):
            assert terminal.getvalue().count("part") == number
            yield pd.DataFrame({"name": ["part"], "n": [number]})

    show(parts())
    assert terminal.getvalue() == "name  n\npart  0\npart  1\npart  2\n"
