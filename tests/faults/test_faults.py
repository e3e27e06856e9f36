import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import kithrec as kr


@pytest.mark.parametrize(("fuzzer", "cases"), [("fuzz_bindings", 3000), ("fuzz_model_file", 300)])
def test_the_first_cases_of_each_fuzzer(fuzzer, cases):
    command = [sys.executable, "-m", f"tests.faults.{fuzzer}", "--cases", str(cases)]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr[-2000:]
    assert "refused" in done.stdout
    assert "answered" in done.stdout or "loaded" in done.stdout


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_save_killed_at_any_moment_leaves_the_old_file_or_the_new(tmp_path):
    data = kr.datasets.synthetic(random_state=0)
    path = tmp_path / "m.kith"
    rng = np.random.default_rng(0)
    models = [kr.WMF(epochs=1, random_state=seed).fit(data) for seed in (0, 1)]
    found = set()
    leftovers = []
    started = time.monotonic()
    models[0].save(path)
    one_save = time.monotonic() - started
    for _ in range(60):
        if not (child := os.fork()):
            try:
                while True:
                    for model in models[::-1]:
                        model.save(path)
            finally:
                os._exit(1)
        time.sleep(rng.uniform(0, 6 * one_save))
        os.kill(child, signal.SIGKILL)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL
        found.add(kr.load(path).fit_id_)
        leftovers += tmp_path.glob(".kithrec-*")
    assert found <= {model.fit_id_ for model in models}
    assert leftovers, "no kill came in the middle of a save"
    models[0].save(path)
    assert list(tmp_path.iterdir()) == [path]
