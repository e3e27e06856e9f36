"""What Windows does otherwise, as far as it can be imitated here."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import kithrec.cli
from kithrec._util import scratch
from kithrec.studies import runner


def test_any_text_goes_into_a_pipe_of_a_code_page(cli, write):
    write("user,item,β\n1,a,x\n2,b,y\n", "greek.csv")
    write("item,β\na,1\nb,2\n", "features.csv")
    cli("fit greek.csv --item-features features.csv --model popularity -o greek.kith")
    command = [sys.executable, "-m", "kithrec", "info", "greek.kith"]
    done = subprocess.run(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, capture_output=True, check=True)
    assert "β (number)" in done.stdout.decode()


def test_typer_is_given_the_arguments_and_so_expands_none(monkeypatch):
    given = []
    monkeypatch.setattr(sys, "argv", ["kithrec", "fit", "*.csv"])
    monkeypatch.setattr(sys, "stdout", sys.__stdout__.buffer)
    monkeypatch.setattr("kithrec.cli.CtrlC.listen", lambda _: None)
    monkeypatch.setattr("kithrec.cli.app.run", lambda arguments: given.append(arguments))
    with pytest.raises(SystemExit):
        kithrec.cli.main()
    assert given == [["fit", "*.csv"]]


@pytest.mark.parametrize(("platform", "mode"), [("win32", 0o777), ("linux", 0o700)])
def test_the_folder_of_an_output_in_progress_sets_no_private_acl(monkeypatch, tmp_path, platform, mode):
    modes = []
    mkdir = Path.mkdir
    monkeypatch.setattr(Path, "mkdir", lambda path, mode: (modes.append(mode), mkdir(path, mode)))
    monkeypatch.setattr(sys, "platform", platform)
    with scratch.scratch_folder(tmp_path), scratch.scratch_folder():
        assert modes == [mode, 0o700]


@pytest.mark.parametrize(("platform", "workers"), [("win32", 61), ("linux", 128)])
def test_a_study_starts_no_more_workers_than_the_system_can_wait_on(monkeypatch, platform, workers):
    monkeypatch.setattr(runner, "thread_count", lambda: 128)
    monkeypatch.setattr(sys, "platform", platform)
    assert runner.worker_count() == workers
