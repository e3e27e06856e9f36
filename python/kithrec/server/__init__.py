"""The HTTP service. It needs the extra ``serve``."""

from typing import TYPE_CHECKING

from kithrec._util.extras import require_extra
from kithrec._util.paths import PathLike
from kithrec.storage.events.records import DAYS_OF_LISTS

if TYPE_CHECKING:
    from fastapi import FastAPI

__all__ = ["create_app"]


def create_app(
    path: PathLike,
    *,
    token: str | None = None,
    read_token: str | None = None,
    no_token: bool = False,
    events: PathLike | None = None,
    names: PathLike | None = None,
    slots: PathLike | None = None,
    record: bool = True,
    keep_lists: float = DAYS_OF_LISTS,
) -> "FastAPI":
    """The ASGI application of ``kithrec serve``, for a set-up of your own.

    Parameters
    ----------
    path
        A model file. The application takes up a new one when the file is replaced.
    token
        What requests must send as ``Authorization: Bearer``. Without one, only callers on this machine are served,
        and none through a proxy.
    read_token
        A second token, which only reads lists. It needs `token`.
    no_token
        Whether to serve any address and any ``Host`` without a token, as behind a gateway that checks callers.
    events
        Where events are stored: a SQLite file, or a ``postgresql://`` URL. By default `path` with ``.events.sqlite``.
    names
        A table of item ID and name. By default the names are the catalogue's.
    slots
        A TOML file that names the lists of a site. The application takes up a new one, as it does a model.
    record
        Whether to record each list in the store, for ``kithrec report``.
    keep_lists
        The days after which those records are deleted.

    Returns
    -------
    fastapi.FastAPI
        With the model loaded.

    Raises
    ------
    InputError
        If the model, the names, the slots, the token or the address of the events cannot be used.
    OSError
        If a file is missing or unreadable.

    Examples
    --------
    >>> import kithrec as kr
    >>> kr.Popularity().fit(kr.datasets.synthetic(users=50, random_state=0)).save("model.kith")
    >>> kr.server.create_app("model.kith").title
    'kithrec'
    """
    require_server_extra()
    from kithrec.server.app import build_app
    from kithrec.server.settings import Settings

    return build_app(Settings.checked(path, token, no_token, events, names, slots, read_token, record, keep_lists))


def require_server_extra() -> None:
    for module in ("fastapi", "uvicorn", "httptools", "prometheus_client", "sqlalchemy"):
        require_extra(module, "serve", "Serving")
