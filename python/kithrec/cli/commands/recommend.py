"""kithrec recommend"""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from kithrec._util.messages import note
from kithrec._util.paths import shown
from kithrec.cli.flags.cluster import ClusterFlags
from kithrec.cli.flags.groups import Length, ModelFile, Output, Raw, id_option, text_option, with_flag_groups
from kithrec.cli.flags.names import NameFlags
from kithrec.errors import InputError


@with_flag_groups
def recommend(
    model_file: ModelFile,
    users: Annotated[list[str] | None, id_option("--user", "A user of the model. Without any, everyone.")] = None,
    for_items: Annotated[list[str] | None, id_option("--for-item", "An item that a new user has used.")] = None,
    for_friends: Annotated[list[str] | None, id_option("--for-friend", "A user whom a new user follows.")] = None,
    for_text: Annotated[
        str | None, text_option("TEXT", "A text, to list the words that it lacks and suggests.")
    ] = None,
    n: Length = 10,
    allow: Annotated[str | None, Option(metavar="FILE", help="The only items that may appear, one a line.")] = None,
    deny: Annotated[str | None, Option(metavar="FILE", help="Items that may not appear, one a line.")] = None,
    exclude_seen: Annotated[bool, Option(help="Whether to leave out what a user already has.")] = True,
    on_unknown: Annotated[str, Option(metavar="raise|popular|skip", help="What an unknown user gets.")] = "raise",
    seen: Annotated[
        list[str] | None, text_option("FILE", "On a cluster: events to leave out, in place of the model's histories.")
    ] = None,
    output: Output = None,
    raw: Raw = False,
    *,
    cluster: ClusterFlags,
    naming: NameFlags,
) -> None:
    """Recommend items to users of a model, or to someone new."""
    from kithrec._util.table_files import check_destination
    from kithrec.cli.id_lists import read_ids
    from kithrec.cli.output import write_with_names
    from kithrec.models.base import state_of, threads_of
    from kithrec.models.queries.lists import recommend_in_batches
    from kithrec.models.registry import load

    if users and (for_items or for_friends):
        raise InputError("--user asks for users of the model, and --for-item or --for-friend for someone new. Use one.")
    if for_text is not None and (users or for_items or for_friends or allow or deny or not exclude_seen):
        raise InputError("--for-text takes no users, items, friends or filters. Leave them out.")
    if cluster.given():
        cluster.refuse({"--user": users, "--for-item": for_items, "--for-friend": for_friends, "--for-text": for_text})
        if output is None or Path(output).suffix.lower() not in ("", ".parquet"):
            raise InputError("A cluster writes a folder of Parquet files. Name one, as in: -o lists.parquet")
    elif seen:
        raise InputError("--seen is read by a cluster. Add --workers or --scheduler.")
    else:
        check_destination(output, [model_file, allow, deny, naming["names"]])
    model = load(model_file)
    items = state_of(model).items
    names = naming.read(model.item_ids_)
    options: dict[str, Any] = {"exclude_seen": exclude_seen}
    for name, path in (("allow", allow), ("deny", deny)):
        if path is not None:  # All that is sold out may be newer than the model.
            options[name] = read_ids(path, items, "item", needs_one=name == "allow")
    if cluster.given():
        from kithrec.distributed import write_recommendations

        with cluster.client() as client:
            write_recommendations(model, str(output), client, n, seen=seen or None, names=names, **options)
        note(f"Wrote {shown(str(output))}.")
    elif for_text is not None:
        write_with_names([model.complete(for_text, n).drop(columns="text")], names, output, raw)
    elif for_items or for_friends:
        write_with_names([model.recommend_for(for_items, friends=for_friends, n=n, **options)], names, output, raw)
    else:
        options["on_unknown"] = on_unknown
        write_with_names(
            recommend_in_batches(state_of(model), threads_of(model), users or None, n, options), names, output, raw
        )
