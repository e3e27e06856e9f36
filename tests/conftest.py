import logging
import os
import signal

import pytest

import kithrec as kr


def pytest_configure():
    # A shell starts its background jobs with SIGINT ignored, and the processes that tests interrupt would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_modifyitems(items):
    if not os.environ.get("KITHREC_DATA"):
        for item in items:
            if "real_data" in item.keywords:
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
