"""kithrec serve"""

import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from typer import Option

from kithrec._util.messages import note
from kithrec._util.paths import readable, shown
from kithrec.cli.flags.groups import Force, ModelFile, text_option, with_flag_groups
from kithrec.cli.flags.names import NameFlags
from kithrec.errors import InputError
from kithrec.storage.events.records import DAYS_OF_LISTS

if TYPE_CHECKING:
    from kithrec.server.settings import Settings

Port = Annotated[int, Option(metavar="N", min=0, max=65535, help="The port; 0 takes any that is free.")]


@with_flag_groups
def serve(
    model_file: ModelFile,
    host: Annotated[
        str, Option(metavar="ADDRESS", help="Any but loopback needs a token, or --no-token.")
    ] = "127.0.0.1",
    port: Port = 8000,
    workers: Annotated[
        int, Option(metavar="N", min=1, max=256, help="Processes, which share one copy of the model.")
    ] = 1,
    token_file: Annotated[
        str | None, text_option("FILE", "Holds the token that callers must send. [default: $KITHREC_TOKEN, if set]")
    ] = None,
    read_token_file: Annotated[str | None, text_option("FILE", "Holds a second token, which only reads lists.")] = None,
    no_token: Annotated[bool, Option("--no-token", help="Answer anyone, through a proxy too.")] = False,
    events: Annotated[
        str | None, text_option("URL", "A SQLite file or postgresql://... for events. [default: MODEL.events.sqlite]")
    ] = None,
    slots: Annotated[
        str | None, text_option("FILE", "A TOML file that names the site's lists. It is reloaded too.")
    ] = None,
    no_record: Annotated[bool, Option("--no-record", help="Keep no record of lists for `kithrec report`.")] = False,
    keep_lists: Annotated[float, Option(metavar="DAYS", help="How long those records are kept.")] = DAYS_OF_LISTS,
    force: Force = False,
    *,
    naming: NameFlags,
) -> None:
    """Serve a model over HTTP, with a page to explore it. It takes events, and reloads the file when that changes."""
    from kithrec.server import require_server_extra
    from kithrec.server.settings import Settings
    from kithrec.storage.releases import accept

    require_server_extra()
    token = _token(token_file, no_token)
    read_token = None if read_token_file is None else _token(read_token_file, no_token)
    settings = Settings.checked(
        model_file, token, no_token, events, naming["names"], slots, read_token, not no_record, keep_lists
    )
    if force:
        accept(model_file)
    run_server(replace(settings, names_options=naming.file_options()), host, port, workers)


def _token(token_file: str | None, no_token: bool) -> str | None:
    """The file's token, or else the environment's. A blank one is a secret that failed to arrive, and no waiver."""
    if token_file is not None:
        if not (token := readable(token_file).read_text("utf-8-sig", "replace").strip()):
            raise InputError(f"The token file {shown(token_file)} is empty. Fill it with: openssl rand -hex 32")
        return token
    token = os.environ.get("KITHREC_TOKEN", "").strip()
    if "KITHREC_TOKEN" in os.environ and not token and not no_token:
        raise InputError("KITHREC_TOKEN is set, and empty. Give it a token, or unset it.")
    return token or None


def run_server(
    settings: "Settings", host: str, port: int, workers: int, on_ready: Callable[[str], object] | None = None
) -> None:
    """Serve until a signal ends it. `on_ready` gets the address of the page."""
    from kithrec._util.scratch import scratch_folder

    if workers > 1 and not hasattr(os, "fork"):
        raise InputError("Several workers need a system that can fork. Run several servers instead.")
    with ExitStack() as stack:
        stack.enter_context(tidy_on_sigterm())
        folder = stack.enter_context(scratch_folder()) if workers > 1 else None
        if folder is not None:  # prometheus_client reads it when it is imported.
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = str(folder)
        from kithrec.server.app import build_app
        from kithrec.server.gate import is_loopback
        from kithrec.server.workers import listening, run_forked, run_here

        if settings.token is None and not settings.no_token and not is_loopback(host):
            raise InputError(
                f"Other machines can reach {shown(host)}, and a model reveals what users did. Give a token with "
                "--token-file, or waive it with --no-token."
            )
        listener = stack.enter_context(listening(host, port))
        app = build_app(settings)
        stack.callback(app.state.service.stop)
        address, port = listener.getsockname()[:2]
        url = f"http://{f'[{address}]' if ':' in address else address}:{port}/"
        note(f"Serving {shown(settings.model_file)} at {url} with events in {app.state.service.feed.store.name}.")
        if on_ready is not None:
            on_ready(url)
        run_here(app, listener) if folder is None else run_forked(app, listener, workers, folder)


@contextmanager
def tidy_on_sigterm() -> Iterator[None]:
    """Make SIGTERM a clean exit before the server handles it, so that no temporary file is left behind."""
    before = signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)
