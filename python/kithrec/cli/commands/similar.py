"""kithrec similar"""

from typing import Annotated, Any

from kithrec.cli.flags.groups import Length, ModelFile, Output, Raw, Shown, id_option, text_option, with_flag_groups
from kithrec.cli.flags.lists import SimilarFlags
from kithrec.cli.flags.names import NameFlags
from kithrec.errors import InputError


@with_flag_groups
def similar(
    model_file: ModelFile,
    items: Annotated[
        list[str] | None, id_option("--item", "An item. Without any --item or --user, every item.")
    ] = None,
    users: Annotated[list[str] | None, id_option("--user", "A user, to find users like them.")] = None,
    text: Annotated[str | None, text_option("TEXT", "A new text, to find the documents most like it.")] = None,
    n: Length = 10,
    show: Shown = None,
    output: Output = None,
    raw: Raw = False,
    *,
    rules: SimilarFlags,
    naming: NameFlags,
) -> None:
    """Find the items most like an item, the users most like a user, or the documents most like a text."""
    from kithrec._util.table_files import check_destination
    from kithrec.models.internals import state_of
    from kithrec.models.registry import load
    from kithrec.ranking.tables import batches

    if bool(items) + bool(users) + (text is not None) > 1:
        raise InputError("Give only one of --item, --user and --text.")
    if (users or text is not None) and (rules.given() or show):
        raise InputError("Rules, --approximate and --show are for similar items. Leave them out, or ask with --item.")
    check_destination(output, [model_file, *rules.files(), naming["names"]])
    model = load(model_file)
    state = state_of(model)
    display = naming.display(state, show)
    if text is not None:
        display.write([model.nearest_documents(text, n).drop(columns="text")], output, raw)
    elif users:
        display.write([model.similar_users(users, n)], output, raw)
    else:
        options = rules.options(state)
        parts: Any = [items or None] if items or rules["approximate"] else batches(model.item_ids_, n + rules["offset"])
        display.write((model.similar_items(part, n, **options) for part in parts), output, raw)
