import os
import sys

import pytest

import kithrec as kr
from kithrec._util import resources
from tests.support import refused, run_python


@pytest.fixture
def container(tmp_path, monkeypatch):
    """A machine with 64 cores, whose cgroup files a test writes."""

    def describe(own, files):
        for name, text in {"self": own, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        resources._usable_cores.cache_clear()

    monkeypatch.setattr(resources, "_CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(resources, "_OWN_CGROUPS", tmp_path / "self")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    yield describe
    resources._usable_cores.cache_clear()


@pytest.mark.parametrize(
    ("own", "files", "threads"),
    [
        ("0::/", {"cpu.max": "max 100000"}, 64),
        ("0::/", {"cpu.max": "300000 100000"}, 3),
        ("0::/", {"cpu.max": "50000 100000"}, 1),
        ("0::/pod/job", {"pod/job/cpu.max": "max 100000", "pod/cpu.max": "400000 100000"}, 4),
        ("3:cpu,cpuacct:/hidden", {"cpu/cpu.cfs_quota_us": "200000", "cpu/cpu.cfs_period_us": "100000"}, 2),
        ("3:cpu,cpuacct:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
    ],
)
def test_threads_follow_the_container_quota(container, own, files, threads):
    container(own, files)
    assert resources.thread_count() == threads


def test_the_argument_beats_the_environment_which_beats_the_quota(container, monkeypatch):
    container("0::/", {"cpu.max": "300000 100000"})
    monkeypatch.setenv("OMP_NUM_THREADS", "7,2")
    assert (resources.thread_count(), resources.thread_count(5)) == (7, 5)


@pytest.mark.skipif(sys.platform == "win32", reason="the memory limit is not known on Windows")
def test_a_fit_that_cannot_fit_is_refused_with_the_figure(container):
    data = kr.datasets.synthetic(users=50_000, items=50_000, random_state=0)
    container("0::/", {"memory.max": "500000000"})
    with refused(r"needs about [\d.]+ GB of memory, and 0.5 GB is all.*fewer factors", MemoryError):
        kr.WMF(factors=2000).fit(data)
    with refused("lists of 50,000 needs about", MemoryError):
        kr.Popularity().fit(data).recommend(n=10**6)


def test_importing_loads_no_heavy_library():
    code = """
        import sys, kithrec, kithrec.cli
        print(sorted({"numpy", "pandas", "duckdb"} & set(sys.modules)))
        for name in kithrec.__all__:
            getattr(kithrec, name)
        print(sorted({"duckdb", "pooch", "sklearn", "torch"} & set(sys.modules)))
    """
    assert run_python(code) == "[]\n[]"
