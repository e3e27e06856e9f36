import logging
import os
import signal

import pytest

import kithrec as kr
from kithrec.models import MODEL_MODULES

# The quick tier leaves out the tests marked `slow`, and these.
SLOW_PATHS = (
    "tests/distributed/",
    "tests/faults/",
    "tests/models/expomf/",
    "tests/models/nvdm/",
    "tests/report/",
    "tests/studies/",
    "tests/cli/test_interrupt.py",
    "tests/server/test_explorer.py",
    "tests/server/test_processes.py",
    "tests/server/test_schema.py",
    "tests/test_notebook.py",
    "tests/util/test_threads.py",
)
SLOW_FIXTURES = {"launch", "postgres"}
SLOW_PARAMETERS = {name.lower() for name in MODEL_MODULES} - {"blend", "wmf"} | {"postgresql"}


def is_slow(item):
    values = item.callspec.params.values() if hasattr(item, "callspec") else ()
    names = [getattr(value, "__name__", value) for value in values if isinstance(value, str | type)]
    return (
        item.nodeid.startswith(SLOW_PATHS)
        or not SLOW_FIXTURES.isdisjoint(item.fixturenames)
        or any(name.lower().replace("-", "") in SLOW_PARAMETERS for name in names)
    )


def pytest_configure():
    # A shell starts its background jobs with SIGINT ignored, and the processes that tests interrupt would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(tryfirst=True)  # Before -m chooses.
def pytest_collection_modifyitems(items):
    for item in items:
        if is_slow(item):
            item.add_marker(pytest.mark.slow)
        if "real_data" in item.keywords and not os.environ.get("KITHREC_DATA"):
            item.add_marker(pytest.mark.skip(reason="needs the public data sets: set KITHREC_DATA to their folder"))


@pytest.fixture(scope="session")
def small():
    """Text IDs, counts and friends."""
    return kr.datasets.synthetic(users=120, items=90, events=2400, tastes=4, friends=6, names=True, random_state=0)


@pytest.fixture
def notes(caplog):
    caplog.set_level(logging.INFO, "kithrec")
    return caplog


@pytest.fixture
def write(tmp_path):
    def write(contents, name="plays.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return path

    return write


@pytest.fixture(scope="session")
def texts(small):
    """A text for each user of `small`, in words such as jazz007."""
    pairs = small.to_frame()
    words = (pairs["item"].str.replace("-", "") + " ").str.repeat(pairs["value"].clip(upper=3).astype(int))
    return words.groupby(pairs["user"]).sum().reindex(small.user_ids).tolist()
