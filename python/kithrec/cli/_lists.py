"""kithrec recommend, and kithrec similar."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeAlias

from typer import Option

from .._errors import InputError
from .._messages import note
from .._paths import shown
from ._cluster import Cluster
from ._naming import Naming
from ._reading import ModelFile, text_option, with_flag_groups

if TYPE_CHECKING:
    import pandas as pd

    from ..data._names import ItemNames

Length: TypeAlias = Annotated[int, Option("-n", metavar="N", min=1, help="The length of each list.")]
Output: TypeAlias = Annotated[
    str | None,
    Option("--output", "-o", metavar="FILE", help="A .csv, .tsv or .parquet file. [default: standard output]"),
]
Raw: TypeAlias = Annotated[bool, Option("--raw", help="Write IDs exactly, even those that a spreadsheet would run.")]


def id_option(flag: str, help: str) -> Any:
    return Option(flag, metavar="ID", help=f"{help} May be repeated.")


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
    cluster: Cluster,
    naming: Naming,
) -> None:
    """Recommend items to users of a model, or to someone new."""
    from .._tables import check_destination
    from ..models._registry import load
    from ._id_lists import read_ids

    if users and (for_items or for_friends):
        raise InputError("--user asks for users of the model, and --for-item or --for-friend for someone new. Use one.")
    if for_text is not None and (users or for_items or for_friends or allow or deny or not exclude_seen):
        raise InputError("--for-text takes no users, items, friends or filters. Leave them out.")
    if cluster:
        cluster.refuse({"--user": users, "--for-item": for_items, "--for-friend": for_friends, "--for-text": for_text})
        if output is None or Path(output).suffix.lower() not in ("", ".parquet"):
            raise InputError("A cluster writes a folder of Parquet files. Name one, as in: -o lists.parquet")
    elif seen:
        raise InputError("--seen is read by a cluster. Add --workers or --scheduler.")
    else:
        check_destination(output, [model_file, allow, deny, naming.names])
    model = load(model_file)
    items, names = model._state.items, naming.read(model.item_ids_)
    options: dict[str, Any] = {"exclude_seen": exclude_seen}
    for name, path in (("allow", allow), ("deny", deny)):
        if path is not None:  # All that is sold out may be newer than the model.
            options[name] = read_ids(path, items, "item", needs_one=name == "allow")
    if cluster:
        from ..distributed import write_recommendations

        with cluster.client() as client:
            write_recommendations(model, str(output), client, n, seen=seen or None, names=names, **options)
        note(f"Wrote {shown(str(output))}.")
    elif for_text is not None:
        _write([model.complete(for_text, n).drop(columns="text")], names, output, raw)
    elif for_items or for_friends:
        _write([model.recommend_for(for_items, friends=for_friends, n=n, **options)], names, output, raw)
    else:
        _write(model._lists(users or None, n, options | {"on_unknown": on_unknown}), names, output, raw)


@with_flag_groups
def similar(
    model_file: ModelFile,
    items: Annotated[
        list[str] | None, id_option("--item", "An item. Without any --item or --user, every item.")
    ] = None,
    users: Annotated[list[str] | None, id_option("--user", "A user, to find users like them.")] = None,
    text: Annotated[str | None, text_option("TEXT", "A new text, to find the documents most like it.")] = None,
    n: Length = 10,
    output: Output = None,
    raw: Raw = False,
    *,
    naming: Naming,
) -> None:
    """Find the items most like an item, the users most like a user, or the documents most like a text."""
    from .._tables import check_destination
    from ..models._registry import load
    from ..models._serving import batches

    if bool(items) + bool(users) + (text is not None) > 1:
        raise InputError("Give only one of --item, --user and --text.")
    check_destination(output, [model_file, naming.names])
    model = load(model_file)
    names = naming.read(model.item_ids_)
    if text is not None:
        _write([model.nearest_documents(text, n).drop(columns="text")], names, output, raw)
        return
    parts: Any = [users or items] if users or items else batches(model.item_ids_, n)
    _write(((model.similar_users if users else model.similar_items)(part, n) for part in parts), names, output, raw)


def _write(tables: Iterable["pd.DataFrame"], names: "ItemNames | None", output: str | None, raw: bool) -> None:
    from ._output import write

    write(tables if names is None else map(names._shown_in, tables), output, raw)
