"""kithrec recommend"""

from pathlib import Path
from typing import Annotated, Any

from typer import Context

from kithrec._util.messages import note
from kithrec._util.paths import shown
from kithrec.cli.flags.cluster import ClusterFlags
from kithrec.cli.flags.groups import Length, ModelFile, Output, Raw, Shown, id_option, text_option, with_flag_groups
from kithrec.cli.flags.lists import ListFlags, was_typed
from kithrec.cli.flags.names import NameFlags
from kithrec.errors import InputError
from kithrec.ranking.options import DEFAULT_LENGTH, KnownUserOptions


@with_flag_groups
def recommend(
    context: Context,
    model_file: ModelFile,
    users: Annotated[list[str] | None, id_option("--user", "A user of the model. Without any, everyone.")] = None,
    for_items: Annotated[list[str] | None, id_option("--for-item", "An item that a new user has used.")] = None,
    for_friends: Annotated[list[str] | None, id_option("--for-friend", "A user whom a new user follows.")] = None,
    for_text: Annotated[
        str | None, text_option("TEXT", "A text, to list the words that it lacks and suggests.")
    ] = None,
    n: Length = 10,
    slots: Annotated[str | None, text_option("FILE", "A TOML file that names a site's lists, for --slot.")] = None,
    slot: Annotated[str | None, text_option("NAME", "The slot whose options the lists take.")] = None,
    show: Shown = None,
    seen: Annotated[
        list[str] | None, text_option("FILE", "On a cluster: events to leave out, in place of the model's histories.")
    ] = None,
    output: Output = None,
    raw: Raw = False,
    *,
    rules: ListFlags,
    cluster: ClusterFlags,
    naming: NameFlags,
) -> None:
    """Recommend items to users of a model, or to someone new."""
    from kithrec._util.table_files import check_destination
    from kithrec.cli.slot_options import slot_of, with_slot
    from kithrec.models.internals import state_of, threads_of
    from kithrec.models.queries.lists import recommend_in_batches
    from kithrec.models.registry import load

    named = slot_of(slots, slot)
    if users and (for_items or for_friends):
        raise InputError("--user asks for users of the model, and --for-item or --for-friend for someone new. Use one.")
    if for_text is not None and (users or for_items or for_friends or rules.given() or show or named):
        raise InputError("--for-text takes no users, items, friends, filters or --show. Leave them out.")
    if cluster.given():
        cluster.refuse({"--user": users, "--for-item": for_items, "--for-friend": for_friends, "--for-text": for_text})
        cluster.refuse(rules.spelled(but=KnownUserOptions) | {"--show": show, "--slot": slot})
        if output is None or Path(output).suffix.lower() not in ("", ".parquet"):
            raise InputError("A cluster writes a folder of Parquet files. Name one, as in: -o lists.parquet")
        _on_cluster(cluster, model_file, output, n, seen, rules, naming)
        return
    if seen:
        raise InputError("--seen is read by a cluster. Add --workers or --scheduler.")
    check_destination(output, [model_file, *rules.files(), naming["names"], slots])
    model = load(model_file)
    state = state_of(model)
    display = naming.display(state, show or (named and named.options.get("show")))
    options = rules.options(state)
    if was_typed(context, "exclude_seen"):
        options["exclude_seen"] = rules["exclude_seen"]
    if was_typed(context, "n"):
        options["n"] = n
    if named is not None:
        options = with_slot(named, state, options)
    n = options.pop("n", DEFAULT_LENGTH)
    if for_text is not None:
        display.write([model.complete(for_text, n).drop(columns="text")], output, raw)
    elif for_items or for_friends or (not users and _has_own_visit(options)):
        display.write([model.recommend_for(for_items, friends=for_friends, n=n, **options)], output, raw)
    else:
        progress = None if output else False  # A bar would come between the rows.
        display.write(recommend_in_batches(state, threads_of(model), users or None, n, options, progress), output, raw)


def _has_own_visit(options: dict[str, Any]) -> bool:
    """Return whether a session or a cart names no user. With no --user either, it is a guest's."""
    from kithrec.ranking.user_events import UserEvents

    visits = [options[name] for name in ("session", "cart") if name in options]
    return any(isinstance(one, list) or (isinstance(one, UserEvents) and one.users is None) for one in visits)


def _on_cluster(
    cluster: ClusterFlags,
    model_file: str,
    folder: str,
    n: int,
    seen: list[str] | None,
    rules: ListFlags,
    naming: NameFlags,
) -> None:
    from kithrec.distributed.lists import item_side_of, write_recommendations
    from kithrec.storage.model_slices import user_ids

    state = item_side_of(model_file)
    display = naming.display(state, None)
    options = rules.options(state, user_ids(model_file) if any(rules.files()) else None)
    options |= {"item_where": options.pop("where", None), "names": display.names, "keep_ids": display.keep_ids}
    with cluster.client() as client:
        write_recommendations(model_file, folder, client, n, seen=seen or None, **options)
    note(f"Wrote {shown(folder)}.")
