"""kithrec explain"""

from typing import Annotated

from typer import Option

from kithrec._util.messages import note
from kithrec.cli.flags.groups import ModelFile, Output, Raw, with_flag_groups
from kithrec.cli.flags.names import NameFlags


@with_flag_groups
def explain(
    model_file: ModelFile,
    user: Annotated[str, Option(metavar="ID", help="A user of the model.")],
    item: Annotated[str | None, Option(metavar="ID", help="An item. [default: their first recommendation]")] = None,
    n: Annotated[int, Option("-n", metavar="N", min=1, help="How many items and friends to list.")] = 10,
    output: Output = None,
    raw: Raw = False,
    *,
    naming: NameFlags,
) -> None:
    """Show which of a user's items and friends are behind a score."""
    from kithrec._util.messages import quoted
    from kithrec._util.table_files import check_destination
    from kithrec.data.catalog.names import names_of
    from kithrec.data.ids import as_id_array
    from kithrec.errors import InputError
    from kithrec.models.internals import state_of
    from kithrec.models.registry import load

    check_destination(output, [model_file, naming["names"]])
    model = load(model_file)
    state_of(model).require_histories("explain")
    state_of(model).users.require(as_id_array(user), "user")
    display = naming.display(state_of(model))
    names = display.names
    items = model.recommend_arrays(user, 1)[0] if item is None else as_id_array(item)
    if not len(items):
        raise InputError(f"There is nothing left to recommend to {quoted(user)}. Name an item with --item.")
    table = model.explain(user, items[0], n)
    meaning = (
        "Each share is how far that would fall without the item or friend, so they do not sum to it."
        if (table["method"] == "leave-one-out").any()
        else "The shares sum to that."
    )
    shown = items[0] if names is None else names_of(names, items)[0]
    note(f"The score of {quoted(shown)} for {quoted(user)} is {model.score(user, items)[0]:.4f}. {meaning}")
    display.write([table], output, raw)
