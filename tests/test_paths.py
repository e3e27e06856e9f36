import os
import stat
import sys
import threading

import pytest

from kithrec._paths import replacing
from tests.support import refused

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX modes, links and pipes")


def test_a_failed_write_leaves_the_old_file_and_no_litter(write):
    path = write("old")
    with refused("Cannot write .*No space left", OSError), replacing(path) as scratch:
        scratch.write_text("half")
        raise OSError(28, "No space left on device")
    assert {file.name: file.read_text() for file in path.parent.iterdir()} == {path.name: "old"}


def test_a_link_and_the_old_mode_survive(write, tmp_path):
    path, link = write("old"), tmp_path / "link"
    path.chmod(0o640)
    link.symlink_to(path)
    with replacing(link) as scratch:
        scratch.write_text("new")
    assert (link.is_symlink(), path.read_text(), stat.S_IMODE(path.stat().st_mode)) == (True, "new", 0o640)


def test_a_pipe_is_written_into_and_not_replaced(tmp_path):
    pipe, received = tmp_path / "pipe", []
    os.mkfifo(pipe)
    reader = threading.Thread(target=lambda: received.append(pipe.read_text()), daemon=True)
    reader.start()
    with replacing(pipe) as scratch:
        scratch.write_text("new")
    reader.join(10)
    assert (received, pipe.is_fifo()) == (["new"], True)
