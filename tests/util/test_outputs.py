import os
import stat
import sys
import threading

import pytest

import kithrec as kr
from kithrec._util.outputs import replacing, replacing_all
from tests.support import refused

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX modes, links and pipes")


def test_a_failed_write_leaves_the_old_file_and_no_litter(write):
    path = write("old")
    with refused("Cannot write .*No space left", OSError), replacing(path) as scratch:
        scratch.write_text("half")
        raise OSError(28, "No space left on device")
    assert {file.name: file.read_text() for file in path.parent.iterdir()} == {path.name: "old"}


def test_a_link_and_the_old_mode_survive(write, tmp_path):
    path = write("old")
    link = tmp_path / "link"
    path.chmod(0o640)
    link.symlink_to(path)
    with replacing(link) as scratch:
        scratch.write_text("new")
    assert (link.is_symlink(), path.read_text(), stat.S_IMODE(path.stat().st_mode)) == (True, "new", 0o640)


def test_a_pipe_is_written_into_and_not_replaced(tmp_path):
    pipe = tmp_path / "pipe"
    received = []
    os.mkfifo(pipe)
    reader = threading.Thread(target=lambda: received.append(pipe.read_text()), daemon=True)
    reader.start()
    with replacing(pipe) as scratch:
        scratch.write_text("new")
    reader.join(10)
    assert (received, pipe.is_fifo()) == (["new"], True)


@pytest.mark.skipif(sys.platform == "win32" or os.geteuid() != 0, reason="only root may give a file away")
def test_the_owner_and_the_group_survive(write):
    os.chown(path := write("old"), 1234, 5678)
    with replacing(path) as scratch:
        scratch.write_text("new")
    assert (path.stat().st_uid, path.stat().st_gid) == (1234, 5678)


def test_a_new_model_file_gets_ordinary_permissions(small, write, tmp_path):
    kr.Popularity().fit(small).save(tmp_path / "model.kith")
    assert (tmp_path / "model.kith").stat().st_mode == write("any").stat().st_mode


@pytest.mark.parametrize("had_first", [False, True])
def test_files_that_belong_together_all_change_or_none(write, tmp_path, had_first):
    first = write("old", "first") if had_first else tmp_path / "first"
    second = tmp_path / "second"
    with refused("Cannot write .*second", OSError), replacing_all([first, second]) as scratches:
        for scratch in scratches:
            scratch.write_text("new")
        second.mkdir()
    assert [file.read_text() for file in tmp_path.iterdir() if file != second] == ["old"] * had_first


def test_a_write_in_progress_is_not_taken_for_leftovers(tmp_path):
    with replacing(tmp_path / "slow") as slow:
        slow.write_text("slow")
        with replacing(tmp_path / "quick") as quick:
            quick.write_text("quick")
    assert sorted(file.read_text() for file in tmp_path.iterdir()) == ["quick", "slow"]
