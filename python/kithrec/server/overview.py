"""What a list shows over all users, or all items: its commonest items, and how much of the catalogue it reaches."""

import time
from functools import partial

import numpy as np

from kithrec._util.arrays import Array
from kithrec.ranking.results import Results
from kithrec.server import answers, schemas
from kithrec.server.served import OVERVIEWS, ServedModel
from kithrec.server.slots import ServedSlot

SECONDS = 2.0  # After which the lists made so far are taken as a sample.
_LARGEST_BATCH = 256
_MOST_ITEMS = 20


def overview_of(served: ServedModel, slot: ServedSlot | None) -> answers.Answer:
    """Return the counts for a slot, or for the plain list. They are made once for each model and set of options."""
    kept = served.state.cache.setdefault(OVERVIEWS, {})
    name = slot and slot.slot.name
    if name not in kept or kept[name][0] != slot:
        if slot is not None:
            slot.require_fit(served)
        kept[name] = slot, _counted(served, slot)
    return dict(kept[name][1])


def _counted(served: ServedModel, slot: ServedSlot | None) -> answers.Answer:
    state = served.state
    if slot is not None and slot.is_of_item:
        subjects = state.items
        lists_of = partial(_of_items, served, slot)
    else:
        subjects = state.users
        lists_of = partial(_of_users, served, slot.body if slot else schemas.ListRequest.model_validate({}))
    count = len(subjects)
    order = np.random.default_rng(0).permutation(np.arange(count, dtype=np.int32))
    counts = np.zeros(len(state.items), np.int64)
    examples = np.zeros(len(state.items), np.int32)  # For each item, the owner of a list that has it.
    done = filled = 0
    deadline = time.monotonic() + SECONDS
    while done < count and (not done or time.monotonic() < deadline):
        rows = order[done : done + min(done // 4 + 1, _LARGEST_BATCH)]  # So the last one overruns by a quarter at most.
        owners, items = lists_of(rows)
        np.add.at(counts, items[items >= 0], 1)
        examples[items[items >= 0]] = rows[owners[items >= 0]]
        filled += len(np.unique(owners))
        done += len(rows)
    shown = np.flatnonzero(counts)
    commonest = shown[np.argsort(-counts[shown], kind="stable")[:_MOST_ITEMS]].astype(np.int32)
    columns = {
        "item": state.items.texts(commonest),
        "name": served.names.take(commonest),
        "lists": counts[commonest].tolist(),
        "example": subjects.texts(examples[commonest]),
    }
    return {
        "lists": done,
        "all_lists": count,
        "empty_lists": done - filled,
        "places": int(counts.sum()),
        "catalogue": len(counts),
        "shown": len(shown),
        "items": [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)],
    }


def _of_users(served: ServedModel, body: schemas.ListRequest, rows: Array) -> tuple[Array, Array]:
    """Return which list each entry is in, and its item."""
    found: Results = answers.lists_of(served, served.state.stored_users(rows), body).found
    return found.queries, found.items


def _of_items(served: ServedModel, slot: ServedSlot, rows: Array) -> tuple[Array, Array]:
    items = served.state.items
    lists = [slot.items(served, answers.GUEST, id, {}) for id in items.texts(rows)]
    entries = [(place, items.find_one(row["item"])) for place, listed in enumerate(lists) for row in listed]
    owners, columns = np.array(entries, int).reshape(-1, 2).T
    return owners, columns
