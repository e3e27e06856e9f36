"""Whether a model has collapsed: it has too little of the users, items or events of the one that it would replace."""

from dataclasses import replace
from typing import Any, NamedTuple

from kithrec._util.array_files import ArraySlices
from kithrec._util.messages import counted
from kithrec._util.paths import PathLike
from kithrec._util.remote import opened
from kithrec.data.ids import Ids
from kithrec.storage.model_file import naming_damage, read_removals, require_known_version
from kithrec.storage.stored_arrays import ArrayReader
from kithrec.training.state import FittedState, Removals

LEAST_SHARE = 0.5
MEASURES = "users", "items", "pairs", "events", "user_ids", "item_ids"

_COUNTED_ARRAYS = {"pairs": "history.indices", "events": "events.items"}


class Census(NamedTuple):
    """What one model has."""

    ids: dict[str, Ids]  # Of "user" and "item".
    counts: dict[str, int]  # It lacks the pairs without histories, and the events without a log.
    removals: Removals | None

    @classmethod
    def of_state(cls, state: FittedState[Any]) -> "Census":
        users = _members(state.users)
        counts = {"users": len(users), "items": len(state.items)}
        if state.histories is not None:
            counts["pairs"] = state.histories.pairs.nnz
            if state.histories.log is not None:
                counts["events"] = len(state.histories.log)
        return cls({"user": users, "item": state.items}, counts, state.removals)

    @classmethod
    def of_file(cls, path: PathLike) -> "Census":
        """Read only the file's description and its IDs."""
        with naming_damage(path), opened(path) as stream:
            require_known_version(path, (file := ArraySlices(stream)).metadata)
            names = (name for name in file.shapes if name.startswith(("user_ids", "item_ids")))
            arrays = ArrayReader({name: file.rows(name) for name in names})
            ids = {"user": _members(arrays.ids("user_ids")), "item": arrays.ids("item_ids")}
            counts = {f"{noun}s": len(found) for noun, found in ids.items()}
            counts |= {what: file.shapes[name][0] for what, name in _COUNTED_ARRAYS.items() if name in file.shapes}
            return cls(ids, counts, read_removals(file.metadata))


def _members(users: Ids) -> Ids:
    """Return the users without guests' orders, which never come back, and would hide a loss of customers."""
    return Ids(users.without_guests(users.values)) if len(users.guests) else users


def shortfalls(old: Census, new: Census) -> dict[str, str]:
    """Return a clause for each measure in which `new` has less than the least share of `old`.

    What was removed from `new` on request counts as still there, unless it was gone from `old` too.
    """
    since, asked = new.removals or Removals("", {})
    earlier = old.removals.counts if old.removals and old.removals.since == since else {}
    removed = {what: max(asked.get(what, 0) - earlier.get(what, 0), 0) for what in MEASURES}
    found = {
        what: f"{counted(count, what.removesuffix('s'))} in place of {old.counts[what]:,}"
        for what, count in new.counts.items()
        if count + removed[what] < LEAST_SHARE * old.counts.get(what, 0)
    }
    for noun, ids in old.ids.items():
        left = int((new.ids[noun].find(ids.values) >= 0).sum())
        if f"{noun}s" not in found and left + removed[f"{noun}s"] < LEAST_SHARE * len(ids):
            found[f"{noun}_ids"] = f"{left:,} of the {len(ids):,} old {noun}s' IDs"
    return found


def with_removals(old: FittedState[Any], new: FittedState[Any], users: int, items: int) -> FittedState[Any]:
    """Return `new`, an update of `old` that removed so many users and items, with all that was removed since the fit.

    An update loses nothing unless it is asked to, so any fall in a count is such a removal.
    """
    before, after = (Census.of_state(state).counts for state in (old, new))
    least = {"users": users, "items": items}
    lost = {what: max(before[what] - after.get(what, 0), least.get(what, 0)) for what in before}
    if not any(lost.values()):
        return replace(new, removals=old.removals)
    since, earlier = old.removals or Removals(old.fit_id, {})
    return replace(new, removals=Removals(since, {what: earlier.get(what, 0) + lost[what] for what in lost}))
