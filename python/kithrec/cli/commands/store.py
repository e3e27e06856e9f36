"""kithrec backup, kithrec restore and kithrec prune"""

import time
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from kithrec._util.extras import require_extra
from kithrec._util.messages import counted, note
from kithrec._util.paths import readable, shown
from kithrec.cli.flags.groups import text_option
from kithrec.errors import InputError

Store = Annotated[str, Argument(metavar="STORE", help="A server's store of events: a SQLite file or postgresql://...")]


def backup(
    store: Store, output: Annotated[str, Option("--output", "-o", metavar="FILE", help="A new SQLite file.")]
) -> None:
    """Copy a store of events into one file, while servers go on using it."""
    require_extra("sqlalchemy", "serve", "A store of events")
    from kithrec.storage.events.access import opened
    from kithrec.storage.events.backups import back_up

    with opened(store) as source:
        note(f"Saved {shown(output)}, with the {counted(back_up(source, output), 'event')} of {source.name}.")


def restore(
    file: Annotated[str, Argument(metavar="FILE", help="A file that `kithrec backup` wrote.")], store: Store
) -> None:
    """Copy a backup into a new store of events: a new SQLite file, or a PostgreSQL database with none."""
    require_extra("sqlalchemy", "serve", "A store of events")
    from kithrec.storage.events import backups
    from kithrec.storage.events.store import EventStore

    with EventStore(store, creates=True, file_mode=readable(file).stat().st_mode & 0o666 | 0o600) as target:
        count = backups.restore(readable(file).absolute(), target)
        note(f"Restored {counted(count, 'event')} to {target.name}. Start its servers again.")


def prune(
    model_files: Annotated[list[str], Argument(metavar="MODEL...", help="Every model that uses the store.")],
    older_than: Annotated[float, Option(metavar="DAYS", min=0, help="How long ago an event must have been stored.")],
    events: Annotated[
        str | None, text_option("URL", "A SQLite file or postgresql://... [default: MODEL.events.sqlite]")
    ] = None,
    backup: Annotated[str | None, text_option("FILE", "Delete only the events that this backup has.")] = None,
    only_copy: Annotated[
        bool, Option("--only-copy", help="Delete events even if the store is their only copy.")
    ] = False,
    lists: Annotated[
        bool, Option("--lists", help="Delete the served lists of that age too, which shortens the report.")
    ] = False,
) -> None:
    """Delete old stored events that a model, and each that a rollback could return to, has absorbed."""
    require_extra("sqlalchemy", "serve", "A store of events")
    from kithrec.models.internals import state_of
    from kithrec.models.registry import load
    from kithrec.storage.erasures import Places
    from kithrec.storage.events import pruning
    from kithrec.storage.events.access import opened
    from kithrec.storage.events.records import default_store
    from kithrec.storage.releases import Releases

    if (backup is not None) == only_copy:
        raise InputError(
            "The store may be the only copy of its events, and a fresh fit would lack those that are pruned. Give "
            "either --backup FILE, from `kithrec backup`, or --only-copy."
        )
    others = [str(file) for file in Places(model_files).other_models() if file.exists()]
    model_files = [*model_files, *others]
    copies = [copy for file in model_files for releases in Releases.of_file(file) for copy in releases.copies()]
    with ExitStack() as stack:
        store = stack.enter_context(opened(default_store(model_files[0]) if events is None else events))
        saved = None if backup is None else stack.enter_context(opened(readable(backup).absolute()))
        if saved is not None and (saved.position()[0] != store.position()[0] or _is_same(saved.file, store.file)):
            raise InputError(f"{saved.name} is not a backup of {store.name}. Make one with `kithrec backup`.")
        states = (state_of(load(file)) for file in [*model_files, *map(str, copies)])
        before = time.time() - older_than * 24 * 3600
        if lists:
            count = sum(iter(lambda: pruning.prune_some_lists(store, before), 0))
            note(f"Pruned {counted(count, 'served list')} from {store.name}.")
        counts = pruning.prune(store, states, before, saved)
    note(f"Pruned {counted(counts['pruned'], 'event')} from {store.name}.")
    if counts["unabsorbed"]:
        note(f"Kept {counted(counts['unabsorbed'], 'old event')} that a model, or a rollback of it, would lack.")
        if others:
            note(f"The same server has had {', '.join(map(shown, others))}. Update each too, or delete it.")
    if counts["unsaved"]:
        note(f"Kept {counted(counts['unsaved'], 'old event')} that the backup lacks.")
    if counts["reported"]:
        note(f"Kept {counted(counts['reported'], 'old event')} that the report needs. --lists lets them go.")


def _is_same(first: Path | None, second: Path | None) -> bool:
    return first is not None and second is not None and first.samefile(second)
