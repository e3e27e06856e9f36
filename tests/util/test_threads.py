"""Every process that can use all the cores does, and none hangs."""

import os
import sys

import pytest

from kithrec._util.resources import thread_count
from tests.support import run_python

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs fork and GNU's OpenMP")

# Prints the threads that a fit is given, and the fit's ID, which is the same on any number of them.
FIT = """
def fit():
    import kithrec as kr
    from kithrec._util.resources import thread_count
    model = kr.WMF(epochs=2, random_state=0, threads=3).fit(kr.datasets.synthetic(random_state=0))
    print(thread_count(), model.fit_id_, flush=True)
"""


@pytest.fixture(scope="module")
def expected():
    printed = run_python(FIT + "fit()")
    assert printed.split()[0] == str(thread_count())
    return printed


@pytest.mark.parametrize("binding", [{"OMP_PROC_BIND": "true"}, {"OMP_PLACES": "threads"}], ids=str)
def test_binding_threads_to_cores_leaves_all_of_them_in_use(expected, binding):
    assert run_python(FIT + "fit()", env=os.environ | binding) == expected


@pytest.mark.parametrize(
    "in_parent",
    [
        "import kithrec",
        "import kithrec as kr; kr.WMF(threads=2, epochs=1).fit(kr.datasets.synthetic())",
        "import torch; torch.set_num_threads(2); torch.ones(10**6).exp()",
    ],
    ids=["imported", "fitted", "used PyTorch"],
)
def test_a_forked_child_fits_on_all_cores(expected, in_parent):
    forking = f"""
import os, signal
{in_parent}
if not os.fork():
    signal.alarm(60)
    fit()
    os._exit(0)
os.wait()
"""
    assert run_python(FIT + forking) == expected


def test_a_fork_servers_worker_fits_on_all_cores(expected, write):
    serving = """
if __name__ == "__main__":
    import multiprocessing
    multiprocessing.set_forkserver_preload(["kithrec", "kithrec.models.als.wmf"])
    multiprocessing.get_context("forkserver").Process(target=fit).start()
"""
    script = write(FIT + serving, "script.py")
    assert run_python("import os, sys; os.execv(sys.executable, [sys.executable, sys.argv[1]])", script) == expected
