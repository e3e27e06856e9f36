"""The copies of a served model, which are kept in the folder MODEL.kept for a restart and a rollback."""

import os
from pathlib import Path

from kithrec._util.paths import PathLike, as_path, is_url, without_file_scheme

SUFFIX = ".kept"


def kept_folder(path: PathLike) -> Path:
    """Return the folder of the copies that were served under this very name, which may be a link."""
    return Path(os.fspath(as_path(without_file_scheme(path)).absolute()) + SUFFIX)


def kept_folders(path: PathLike) -> list[Path]:
    """Return the folders that exist for the file: under this name, its real one, and each link that was served."""
    if is_url(path := without_file_scheme(path)):
        return []
    own = [folder for folder in map(kept_folder, (path, os.path.realpath(as_path(path)))) if os.path.isdir(folder)]  # noqa: PTH112  The name may be too long.
    linked = [link for folder in own for link in sorted(folder.glob(f"*{SUFFIX}")) if link.is_dir()]
    return list(dict.fromkeys(folder.resolve() for folder in own + linked))


def kept_copies(path: PathLike) -> list[Path]:
    """Return every kept copy of the model file. Each is a model file, and may be rewritten under its own name."""
    return [copy for folder in kept_folders(path) for copy in sorted(folder.glob("*.kith"))]
