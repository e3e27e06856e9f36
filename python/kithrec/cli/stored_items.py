"""How fit and update take the changes to items that were posted to a server."""

from kithrec.models.base import Model
from kithrec.models.internals import algorithm_of, state_of
from kithrec.storage.events.access import opened
from kithrec.training.posted_items import changed_rows, new_items, retired_items


def absorb_items(model: Model, address: str) -> None:
    """Update the model with the store's retirements, and with those of its cells that are later than the model's."""
    with opened(address) as store:
        from kithrec.storage.events.items import changes_after  # It needs the extra, which `opened` asks for.

        changes = changes_after(store, 0)
    state = state_of(model)
    rows = changed_rows(state, changes, new_items(state, changes) if algorithm_of(model).places_new_items else [])
    retired = sorted(item for item in retired_items(changes) if state.items.find_one(item) >= 0)
    if rows is not None or retired:
        model.update(item_features=rows, remove_items=retired or None)
