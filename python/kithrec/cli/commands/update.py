"""kithrec update"""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from kithrec._util.file_locks import locked
from kithrec._util.messages import note
from kithrec._util.outputs import require_model_output, require_writable
from kithrec._util.paths import shown
from kithrec.cli.flags.documents import DocumentFlags
from kithrec.cli.flags.groups import Events, Force, ModelFile, id_option, with_flag_groups
from kithrec.cli.flags.reading import ReadingFlags
from kithrec.errors import InputError

if TYPE_CHECKING:
    from kithrec.data.dataset import Dataset
    from kithrec.data.ids import Ids
    from kithrec.models.base import Model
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
    events: Events = None,
    forget_store: Annotated[
        list[str] | None, Option(metavar="URL", help="A store that is gone, which erasures need no longer reach.")
    ] = None,
    refit: Annotated[
        bool, Option("--refit", help="Train on all the histories, starting from the old vectors.")
    ] = False,
    force: Force = False,
    reading: ReadingFlags,
    documents: DocumentFlags,
) -> None:
    """Add new events, friends, features or documents to a model, or remove users or items."""
    from kithrec.cli.stored_events import Backlog
    from kithrec.cli.stored_items import absorb_items
    from kithrec.cli.user_changes import changed_backlog, users_to_erase
    from kithrec.models.erasure import apply_user_changes, record_erased, save_without_erased
    from kithrec.models.internals import algorithm_of, record_absorbed, state_of
    from kithrec.models.registry import load
    from kithrec.storage.erasures import Places
    from kithrec.training.new_events import no_events

    require_writable(output, [*(files or ()), *reading.other_files(), remove_users, remove_items])
    require_model_output(output)
    with locked(output):  # From before the loading, so that two updates of one file take turns.
        model = load(model_file)
        state = state_of(model)
        _check_flags(state, reading, files)
        places = Places([output, model_file], [events])
        for name in forget_store or ():
            places.forget(name)
        changes = places.user_changes()  # Before the events, so that none that it bars is missed.
        if files and state.tokeniser is not None:
            new: Dataset | None = documents.read_later(files, reading.file_flags(), state)
        elif documents.given():
            raise InputError("--text, --id and --pattern describe new documents, for a model of documents.")
        else:
            new = reading.read_later_events(files, state, changes.merged) or no_events(state) if files else None
        note(f"The model had {state.as_dataset().summary()}.")
        apply_user_changes(model, changes)
        if state_of(model) is not state or forget_store:
            state = state_of(model)
            new = new or no_events(state)
        new = new and changes.applied_to(new)
        if events is not None:
            backlog = changed_backlog(Backlog.read(events, state), changes)
            Places([output], [events]).remember()
            stored = backlog.for_update(state, refit or algorithm_of(model).absorbs_new_items(state.params))
            new = _last_events(new, stored, model, refit) or no_events(state)
            state = state_of(model)

        erased, absent = users_to_erase(remove_user, remove_users, state, new, places, changes)
        model.update(
            no_events(state) if new is None and absent else new,
            friends=reading.friends(),
            remove_users=erased,
            remove_items=_ids_to_remove(remove_item, remove_items, "item", state.items, new and new.items),
            refit=refit,
            item_features=reading.features("item", state, files),
            user_features=reading.features("user", state, files),
        )
        if events is not None:
            absorb_items(model, events)
            record_absorbed(model, backlog.absorbed)
        record_erased(model, absent)
        save_without_erased(model, output, True, force, [events])
    note(f"Saved {shown(output)}, with {state_of(model).as_dataset().summary()}.")


def _last_events(
    from_files: "Dataset | None", stored: "Dataset | None", model: "Model", refit: bool
) -> "Dataset | None":
    """Return the events for the last update. Where there are both, first update the model with those of the files."""
    from kithrec.models.internals import algorithm_of

    if from_files is not None and stored is not None:
        model.update(from_files, refit=refit and not algorithm_of(model).absorbs_new_items(model.params_))
    return stored or from_files


def _check_flags(state: "FittedState[Any]", reading: ReadingFlags, files: list[str] | None) -> None:
    state.require_histories("update")
    if reading["query"] is not None and (not files or state.tokeniser is not None):
        raise InputError("--query selects new events. Name their database, which a model does not remember, as FILE.")
    if reading["aggregate"] not in (None, merged_by := state.reading.get("aggregate", "sum")):
        raise InputError(f"The model merges a repeated pair by --aggregate {merged_by}. Leave the flag out.")
    if reading["directed"] and state.graph is not None and not state.graph.directed:
        raise InputError("The model's links hold both ways. Leave out --directed.")


def _ids_to_remove(named: list[str] | None, path: str | None, noun: str, known: "Ids", new: Any) -> list[str] | None:
    """Return the IDs typed and those of the file. Only the file may list IDs that the model never had."""
    from kithrec.cli.id_lists import read_ids_to_erase
    from kithrec.data.ids import merge

    if path is None:
        return named
    everyone = known if new is None else merge([known.values, new.values], noun)[0]
    return [*(named or ()), *read_ids_to_erase(path, everyone, noun)]
