"""Scratch folders and locks, where locks work as they do on network file systems."""

import errno
import os
import socket
import stat
import time

import pytest

from kithrec._util.file_locks import locked, release, take_lock
from kithrec._util.scratch import scratch_folder

fcntl = pytest.importorskip("fcntl")
flock = fcntl.flock


def as_on_nfs(descriptor, how):
    """No other host sees a folder's lock, and a file's needs it open for writing."""
    if not stat.S_ISDIR(os.fstat(descriptor).st_mode):
        if fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY:
            raise OSError(errno.EBADF, "Bad file descriptor")
        flock(descriptor, how)


def with_local_locks(descriptor, how):
    """As on another host of a mount with `nolock`: every lock seems free."""


def with_no_locks(descriptor, how):
    raise OSError(errno.ENOLCK, "No locks available")


def sweep(parent):
    with scratch_folder(parent):
        pass


def age(folder, days):
    os.utime(folder, (time.time() - days * 86_400,) * 2)


@pytest.mark.parametrize(
    ("locks", "host", "days"),
    [(as_on_nfs, None, 30), (as_on_nfs, "other", 30), (with_local_locks, "other", 3), (with_no_locks, None, 3)],
)
def test_work_in_progress_is_left_alone(tmp_path, monkeypatch, locks, host, days):
    with scratch_folder(tmp_path) as folder:
        (folder / "part").touch()
        age(folder, days)
        monkeypatch.setattr(fcntl, "flock", locks)
        if host:
            monkeypatch.setattr(socket, "gethostname", lambda: host)
        sweep(tmp_path)
        assert (folder / "part").exists()
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("host", "days", "stays"), [(None, 0, False), ("other", 0, True), ("other", 8, False)])
def test_abandoned_work_goes_at_once_on_its_own_host_and_later_on_others(tmp_path, monkeypatch, host, days, stays):
    with scratch_folder(tmp_path) as folder:
        pass
    (folder / "part").mkdir(parents=True)
    age(folder, days)
    if host:
        monkeypatch.setattr(socket, "gethostname", lambda: host)
    sweep(tmp_path)
    assert folder.exists() == stays


def test_a_users_folder_of_a_like_name_stays_and_so_does_what_a_link_points_to(tmp_path):
    with scratch_folder(tmp_path) as link:
        pass
    (theirs := tmp_path / ".kithrec-settings").mkdir()
    age(theirs, 30)
    link.symlink_to(theirs)
    sweep(tmp_path)
    assert list(theirs.iterdir()) == []


@pytest.mark.parametrize("prefix", ["", "file://"])
def test_writers_take_turns_on_nfs(tmp_path, monkeypatch, prefix):
    faults = [OSError(errno.ESTALE, "Stale file handle")]  # As when the writer before has replaced the file.

    def stale_at_first(descriptor, how):
        if faults:
            raise faults.pop()
        as_on_nfs(descriptor, how)

    (file := tmp_path / "model.kith").touch()
    monkeypatch.setattr(fcntl, "flock", stale_at_first)
    other = os.open(file, os.O_RDWR)
    with locked(f"{prefix}{file}"):
        assert not take_lock(other, wait=False)
    assert take_lock(other, wait=False)
    release(other)
