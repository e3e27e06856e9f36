"""kithrec recommend, and kithrec similar."""

import csv
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any, TypeAlias

from typer import Option

from .._errors import InputError
from .._messages import note, warn
from .._paths import readable, shown
from ._reading import ModelFile, text_option

if TYPE_CHECKING:
    from .._arrays import Array
    from ..data._ids import Ids

Length: TypeAlias = Annotated[int, Option("-n", metavar="N", min=1, help="The length of each list.")]
Output: TypeAlias = Annotated[
    str | None,
    Option("--output", "-o", metavar="FILE", help="A .csv, .tsv or .parquet file. [default: standard output]"),
]
Raw: TypeAlias = Annotated[bool, Option("--raw", help="Write IDs exactly, even those that a spreadsheet would run.")]

_BATCH_ROWS = 500_000


def _ids(flag: str, help: str) -> Any:
    return Option(flag, metavar="ID", help=f"{help} May be repeated.")


def recommend(
    model_file: ModelFile,
    users: Annotated[list[str] | None, _ids("--user", "A user of the model. Without any, everyone.")] = None,
    for_items: Annotated[list[str] | None, _ids("--for-item", "An item that a new user has used.")] = None,
    for_friends: Annotated[list[str] | None, _ids("--for-friend", "A user whom a new user follows.")] = None,
    for_text: Annotated[
        str | None, text_option("TEXT", "A text, to list the words that it lacks and suggests.")
    ] = None,
    n: Length = 10,
    allow: Annotated[str | None, Option(metavar="FILE", help="The only items that may appear, one a line.")] = None,
    deny: Annotated[str | None, Option(metavar="FILE", help="Items that may not appear, one a line.")] = None,
    exclude_seen: Annotated[bool, Option(help="Whether to leave out what a user already has.")] = True,
    on_unknown: Annotated[str, Option(metavar="raise|popular|skip", help="What an unknown user gets.")] = "raise",
    output: Output = None,
    raw: Raw = False,
) -> None:
    """Recommend items to users of a model, or to someone new."""
    from ..models._registry import load
    from ._output import check_destination, write

    if users and (for_items or for_friends):
        raise InputError("--user asks for users of the model, and --for-item or --for-friend for someone new. Use one.")
    if for_text is not None and (users or for_items or for_friends or allow or deny or not exclude_seen):
        raise InputError("--for-text takes no users, items, friends or filters. Leave them out.")
    check_destination(output, [model_file, allow, deny])
    model = load(model_file)
    items = model._state.items
    options: dict[str, Any] = {"n": n, "exclude_seen": exclude_seen}
    options |= {"allow": _read_items(allow, items), "deny": _read_items(deny, items)}
    if for_text is not None:
        write([model.complete(for_text, n).drop(columns="text")], output, raw)
    elif for_items or for_friends:
        write([model.recommend_for(for_items, friends=for_friends, **options)], output, raw)
    else:
        options["on_unknown"] = on_unknown
        batches: Any = [users] if users else _batches(model.user_ids_, n)
        write((model.recommend(batch, **options) for batch in batches), output, raw)


def similar(
    model_file: ModelFile,
    items: Annotated[list[str] | None, _ids("--item", "An item. Without any --item or --user, every item.")] = None,
    users: Annotated[list[str] | None, _ids("--user", "A user, to find users like them.")] = None,
    text: Annotated[str | None, text_option("TEXT", "A new text, to find the documents most like it.")] = None,
    n: Length = 10,
    output: Output = None,
    raw: Raw = False,
) -> None:
    """Find the items most like an item, the users most like a user, or the documents most like a text."""
    from ..models._registry import load
    from ._output import check_destination, write

    if bool(items) + bool(users) + (text is not None) > 1:
        raise InputError("Give only one of --item, --user and --text.")
    check_destination(output, [model_file])
    model = load(model_file)
    if text is not None:
        write([model.nearest_documents(text, n).drop(columns="text")], output, raw)
        return
    batches: Any = [users or items] if users or items else _batches(model.item_ids_, n)
    write(((model.similar_users if users else model.similar_items)(batch, n) for batch in batches), output, raw)


def _batches(ids: "Array", n: int) -> Iterator["Array"]:
    size = max(_BATCH_ROWS // n, 1)
    return (ids[start : start + size] for start in range(0, len(ids), size))


def _read_items(path: str | None, known: "Ids") -> list[str] | None:
    """A line is an ID; or, if the model knows no such ID, a row of CSV whose first field is one."""
    if path is None:
        return None
    try:
        lines = [line for line in readable(path).read_text(encoding="utf-8-sig").split("\n") if line.strip(" \t,;")]
        ids = [line if known.find_one(line) >= 0 else next(csv.reader([line]))[0] for line in lines]
    except (UnicodeError, csv.Error):
        raise InputError(f"{shown(path)} is not UTF-8 text. Save it as that, with one item ID a line.") from None
    found = sum(known.find_one(one) >= 0 for one in ids)
    if not ids:
        warn(f"{shown(path)} lists no item.")
    elif not found:
        raise InputError(f"The model knows none of the items in {shown(path)}. Give one item ID a line.")
    if found < len(ids):
        note(f"Ignored {len(ids) - found:,} of the {len(ids):,} lines of {shown(path)}, as unknown items.")
    return ids
