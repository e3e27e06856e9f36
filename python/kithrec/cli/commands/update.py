"""kithrec update"""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from kithrec._util.file_locks import locked
from kithrec._util.messages import note
from kithrec._util.outputs import require_model_output, require_writable
from kithrec._util.paths import shown
from kithrec.cli.flags.documents import DocumentFlags
from kithrec.cli.flags.groups import ModelFile, id_option, with_flag_groups
from kithrec.cli.flags.reading import ReadingFlags
from kithrec.errors import InputError

if TYPE_CHECKING:
    from kithrec.data.dataset import Dataset
    from kithrec.data.ids import Ids
    from kithrec.training.state import FittedState


@with_flag_groups
def update(
    model_file: ModelFile,
    files: Annotated[
        list[str] | None,
        Argument(metavar="[FILE...]", help="New events, read by default as the training data was; or new documents."),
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
    reading: ReadingFlags,
    documents: DocumentFlags,
) -> None:
    """Add new events, friends, features or documents to a model, or remove users or items."""
    from kithrec.models.base import state_of
    from kithrec.models.registry import load
    from kithrec.training.new_events import no_events

    require_writable(output, [*(files or ()), *reading.other_files(), remove_users, remove_items])
    require_model_output(output)
    with locked(output):  # From before the loading, so that two updates of one file take turns.
        model = load(model_file)
        state = state_of(model)
        _check_flags(state, reading)
        if files and state.tokeniser is not None:
            events: Dataset | None = documents.read_later(files, reading.of_file(), state)
        elif documents.given():
            raise InputError("--text, --id and --pattern describe new documents, for a model of documents.")
        else:
            events = reading.read_later_events(files, state) or no_events(state) if files else None
        note(f"The model had {state.as_dataset().summary()}.")
        model.update(
            events,
            friends=reading.friends(),
            remove_users=_to_remove(remove_user, remove_users, "user", state.users, events and events.users),
            remove_items=_to_remove(remove_item, remove_items, "item", state.items, events and events.items),
            refit=refit,
            item_features=reading.features("item", state),
            user_features=reading.features("user", state),
        )
        model.save(output)
    note(f"Saved {shown(output)}, with {state_of(model).as_dataset().summary()}.")


def _check_flags(state: "FittedState[Any]", reading: ReadingFlags) -> None:
    state.require_histories("update")
    if reading["aggregate"] not in (None, merged_by := state.reading.get("aggregate", "sum")):
        raise InputError(f"The model merges a repeated pair by --aggregate {merged_by}. Leave the flag out.")
    if reading["directed"] and state.graph is not None and not state.graph.directed:
        raise InputError("The model's links hold both ways. Leave out --directed.")


def _to_remove(named: list[str] | None, path: str | None, noun: str, known: "Ids", new: Any) -> list[str] | None:
    """A file may list IDs that the model never had, which an ID typed by hand should not be."""
    from kithrec.cli.id_lists import read_ids
    from kithrec.data.ids import merge

    if path is None:
        return named
    everyone = known if new is None else merge([known.values, new.values], noun)[0]
    return [*(named or ()), *read_ids(path, everyone, noun, erases=True)]
