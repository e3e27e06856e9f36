"""The new folder of a cluster's lists. Workers write in a folder that is the job's alone, whose parts then move in."""

import re
import secrets
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path

from kithrec._util.outputs import keep_access, named_failure
from kithrec._util.paths import PathLike, shown
from kithrec._util.remote import (
    Place,
    Remote,
    beside,
    make_folder,
    opened,
    place_of,
    remove_empty_folder,
    remove_file,
    remove_matching,
)
from kithrec._util.scratch import scratch_folder
from kithrec.errors import FileError

_SUCCESS = "_SUCCESS"
_REMOTE_WORK = "_kithrec-"  # Readers of Parquet pass over what begins with an underscore.
_WORK_FILES = re.compile(r"_model\.kith|part-\d+\.parquet")


def new_folder(folder: PathLike) -> AbstractContextManager[tuple[Place, list[Place]]]:
    """Yield a folder to work in, and a list for the parts there that are to move into `folder`."""
    target = place_of(folder)
    return _new_remote_folder(target) if isinstance(target, Remote) else _new_local_folder(target, folder)


def _not_new(folder: PathLike) -> FileError:
    return FileError(f"Cannot write {shown(folder)}: a cluster writes a new folder, within one that exists.")


@contextmanager
def _new_local_folder(target: Path, folder: PathLike) -> Iterator[tuple[Place, list[Place]]]:
    if not target.parent.is_dir() or (target.exists() and (not target.is_dir() or any(target.iterdir()))):
        raise _not_new(folder)
    parts: list[Place] = []
    with ExitStack() as stack:
        with named_failure(folder, "Choose another place."):
            scratch = stack.enter_context(scratch_folder(target.parent, 0o777))  # A worker may run as another user.
        yield scratch, parts
        with named_failure(folder, "Choose another place."):
            (whole := scratch / "whole").mkdir()  # Leaves behind what a killed worker had begun.
            for part in parts:
                Path(part).rename(whole / part.name)
            if target.is_dir():
                keep_access(whole, target.stat())
            whole.replace(target)


@contextmanager
def _new_remote_folder(target: Remote) -> Iterator[tuple[Place, list[Place]]]:
    """Work under a prefix that others may write to meanwhile. What is theirs is neither replaced nor removed."""
    if any(not name.startswith(_REMOTE_WORK) for name in target.contents()):
        raise _not_new(target)
    work = beside(target, f"/{_REMOTE_WORK}{secrets.token_hex(8)}")
    parts: list[Place] = []
    with ExitStack() as on_failure:
        if make_folder(target):
            on_failure.callback(remove_empty_folder, target)
        make_folder(work)
        try:
            yield work, parts
            if not {_SUCCESS, *(part.name for part in parts)}.isdisjoint(target.contents()):
                raise FileError(f"Another job wrote lists to {target.url} meanwhile. Give each a folder of its own.")
            for part in parts:
                on_failure.callback(remove_file, moved := Remote.of(beside(target, f"/{part.name}")))
                Remote.of(part).move_to(moved)
            with opened(beside(target, f"/{_SUCCESS}"), "wb"):
                pass
        finally:
            remove_matching(work, _WORK_FILES)
        on_failure.pop_all()
