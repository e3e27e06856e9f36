"""kithrec update"""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from .._errors import InputError
from .._locks import locked
from .._messages import note
from .._outputs import require_model_output, require_writable
from .._paths import shown
from ._lists import id_option
from ._reading import ModelFile, Reading, with_flag_groups

if TYPE_CHECKING:
    from ..data._ids import Ids
    from ..models._fitted import Fitted


@with_flag_groups
def update(
    model_file: ModelFile,
    files: Annotated[
        list[str] | None, Argument(metavar="[FILE...]", help="New events, read by default as the training data was.")
    ] = None,
    *,
    output: Annotated[str, Option("--output", "-o", metavar="MODEL", help="Where to save it; may be the same file.")],
    remove_user: Annotated[list[str] | None, id_option("--remove-user", "A user to erase.")] = None,
    remove_item: Annotated[list[str] | None, id_option("--remove-item", "An item to retire.")] = None,
    remove_users: Annotated[str | None, Option(metavar="FILE", help="Users to erase, one a line.")] = None,
    remove_items: Annotated[str | None, Option(metavar="FILE", help="Items to retire, one a line.")] = None,
    refit: Annotated[
        bool, Option("--refit", help="Train on all the histories, starting from the old vectors.")
    ] = False,
    reading: Reading,
) -> None:
    """Add new events or friends to a model, or remove users or items."""
    from ..models._registry import load

    require_writable(output, [*(files or ()), reading.friends, remove_users, remove_items])
    require_model_output(output)
    with locked(output):  # From before the loading, so that two updates of one file take turns.
        model = load(model_file)
        fitted = model._state
        _check_flags(fitted, bool(files), reading)
        events = reading.read_later_events(files, fitted) or fitted.without_histories().as_data() if files else None
        note(f"The model had {fitted.as_data()._summary()}.")
        model.update(
            events,
            friends=reading.links(),
            remove_users=_to_remove(remove_user, remove_users, "user", fitted.users, events and events._users),
            remove_items=_to_remove(remove_item, remove_items, "item", fitted.items, events and events._items),
            refit=refit,
        )
        model.save(output)
    note(f"Saved {shown(output)}, with {model._state.as_data()._summary()}.")


def _check_flags(fitted: "Fitted", has_events: bool, reading: Reading) -> None:
    fitted.histories("update")
    if reading.aggregate not in (None, merged_by := fitted.reading.get("aggregate", "sum")):
        raise InputError(f"The model merges a repeated pair by --aggregate {merged_by}. Leave the flag out.")
    if reading.directed and fitted.graph is not None and not fitted.graph.directed:
        raise InputError("The model's links hold both ways. Leave out --directed.")
    if has_events and fitted.tokeniser is not None:
        raise InputError("New documents are added from Python, with a Corpus. For their vectors, use: kithrec embed")


def _to_remove(named: list[str] | None, path: str | None, noun: str, known: "Ids", new: Any) -> list[str] | None:
    """A file may list IDs that the model never had, which an ID typed by hand should not be."""
    from ..data._ids import merge
    from ._id_lists import read_ids

    if path is None:
        return named
    everyone = known if new is None else merge([known.values, new.values], noun)[0]
    return [*(named or ()), *read_ids(path, everyone, noun, erases=True)]
