"""Ctrl-C ends any command with status 130 and no traceback."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")

# Runs the command line with one function replaced by something that says "busy", and then never ends.
STUCK = """
import importlib, sys
from kithrec.cli import main

def stuck(*_, **__):
    import duckdb, re, time
    print("busy", flush=True)
    {work}

setattr(importlib.import_module({module!r}), {function!r}, stuck)
main()
"""


def interrupted(program, arguments):
    """Signals the whole group, as a terminal does, and returns what was written to standard error."""
    with subprocess.Popen(
        [sys.executable, "-c", program, *arguments.split()],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        process_group=0,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # A background job inherits SIG_IGN.
    ) as process:
        try:
            assert process.stdout.readline() == "busy\n"
            os.killpg(process.pid, signal.SIGINT)
            assert process.wait(60) == 130
        finally:
            process.kill()
        return process.stderr.read()


@pytest.mark.parametrize(
    ("module", "function", "work"),
    [
        (
            "kithrec.data.readers.files",
            "read_file",
            "duckdb.sql('SELECT sum(hash(range)) FROM range(99999999999999)').show()",
        ),
        ("kithrec.data.readers.files", "read_file", "sum(range(10**18))"),
        ("kithrec._util.array_files", "save_file", "time.sleep(999)"),
    ],
    ids=["in a query", "in a call that checks for no signal", "while saving"],
)
@pytest.mark.usefixtures("cli")
def test_a_command_stops_quietly_and_keeps_the_old_output(module, function, work):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    stuck = STUCK.format(module=module, function=function, work=work)
    assert "Traceback" not in interrupted(stuck, "fit plays.csv -o model.kith")
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.usefixtures("cli")
def test_a_local_clusters_workers_say_nothing():
    stuck = STUCK.format(module="kithrec.cli.on_cluster", function="fit_on_cluster", work="time.sleep(999)")
    assert interrupted(stuck, "fit plays.csv -o model.kith --workers 1") == ""
