"""kithrec similar"""

from typing import Annotated, Any

from kithrec.cli.flags.groups import Length, ModelFile, Output, Raw, id_option, text_option, with_flag_groups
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
    output: Output = None,
    raw: Raw = False,
    *,
    naming: NameFlags,
) -> None:
    """Find the items most like an item, the users most like a user, or the documents most like a text."""
    from kithrec._util.table_files import check_destination
    from kithrec.cli.output import write_with_names
    from kithrec.models.queries.tables import batches
    from kithrec.models.registry import load

    if bool(items) + bool(users) + (text is not None) > 1:
        raise InputError("Give only one of --item, --user and --text.")
    check_destination(output, [model_file, naming["names"]])
    model = load(model_file)
    names = naming.read(model.item_ids_)
    if text is not None:
        write_with_names([model.nearest_documents(text, n).drop(columns="text")], names, output, raw)
        return
    parts: Any = [users or items] if users or items else batches(model.item_ids_, n)
    write_with_names(
        ((model.similar_users if users else model.similar_items)(part, n) for part in parts), names, output, raw
    )
