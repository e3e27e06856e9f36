"""kithrec explain"""

from typing import Annotated

from typer import Option

from .._messages import note
from ._lists import Output, Raw
from ._naming import Naming
from ._reading import ModelFile, with_flag_groups


@with_flag_groups
def explain(
    model_file: ModelFile,
    user: Annotated[str, Option(metavar="ID", help="A user of the model.")],
    item: Annotated[str | None, Option(metavar="ID", help="An item. [default: their first recommendation]")] = None,
    n: Annotated[int, Option("-n", metavar="N", min=1, help="How many items and friends to list.")] = 10,
    output: Output = None,
    raw: Raw = False,
    *,
    naming: Naming,
) -> None:
    """Show which of a user's items and friends are behind a score."""
    from .._errors import InputError
    from .._messages import quoted
    from .._tables import check_destination
    from ..data._ids import as_id_array
    from ..models._registry import load
    from ._output import write

    check_destination(output, [model_file, naming.names])
    model = load(model_file)
    model._state.histories("explain")
    model._state.users.require(as_id_array(user), "user")
    names = naming.read(model.item_ids_)
    items = model.recommend_arrays(user, 1)[0] if item is None else as_id_array(item)
    if not len(items):
        raise InputError(f"There is nothing left to recommend to {quoted(user)}. Name an item with --item.")
    table = model.explain(user, items[0], n)
    meaning = (
        "Each share is how far that would fall without the item or friend, so they do not sum to it."
        if (table["method"] == "leave-one-out").any()
        else "The shares sum to that."
    )
    shown = items[0] if names is None else names._of(items)[0]
    note(f"The score of {quoted(shown)} for {quoted(user)} is {model.score(user, items)[0]:.4f}. {meaning}")
    write([table if names is None else names._shown_in(table)], output, raw)
