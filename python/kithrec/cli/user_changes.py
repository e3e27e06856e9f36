"""How fit and update honour erasures and merges, and find the users whom update is asked to erase."""

import re
from contextlib import suppress
from typing import Any

from kithrec._util.paths import readable
from kithrec.cli.id_lists import read_ids_to_erase
from kithrec.cli.stored_events import Backlog
from kithrec.data.dataset import Dataset
from kithrec.data.ids import Ids, as_id_array, as_text, merge
from kithrec.data.user_changes import UserChanges, digest_of
from kithrec.errors import KithrecError
from kithrec.models.internals import state_of
from kithrec.models.loading import load_model
from kithrec.storage.erasures import Places
from kithrec.storage.events.access import stored_users
from kithrec.training.state import FittedState


def changed_backlog(backlog: Backlog, changes: UserChanges) -> Backlog:
    """Return the backlog without the events that an erasure bars, and with each guest's as their account's."""
    from kithrec.storage.events.barring import is_barred

    kept = (event for event in backlog.events if not is_barred(event, changes.erased))
    return backlog._replace(events=[event._replace(user=changes.merged.get(event.user, event.user)) for event in kept])


def users_to_erase(
    named: list[str] | None,
    path: str | None,
    state: FittedState[Any],
    new: Dataset | None,
    places: Places,
    changes: UserChanges,
) -> tuple[list[str] | None, list[str]]:
    """Return the users whom the model or the new events have, and those known only elsewhere or as erased.

    A guest who was merged stands for their account.
    """
    if not (named or path):
        return None, []
    known = state.users if new is None else merge([state.users.values, new.users.values], "user")[0]
    words = [
        *(named or ()),
        *(re.split(r"[\r\n,;\t\"]+", readable(path).read_text("utf-8-sig", "replace")) if path else ()),
    ]
    elsewhere = {as_text(word) for word in words if digest_of(word) in state.erased}
    elsewhere |= {*changes.merged, *changes.merged.values()}
    for file in places.other_models():
        with suppress(KithrecError, OSError):  # The save warns of it.
            elsewhere |= set(map(as_text, state_of(load_model(file)).users.values.tolist()))
    is_any_away = False
    for store in places.stores():
        try:
            elsewhere |= stored_users(store.address)
        except KithrecError:
            is_any_away = True
    others = Ids(as_id_array(sorted(user for user in elsewhere if known.find_one(user) < 0)).astype(object))
    everyone = merge([known.values, others.values], "user")[0] if len(others) else known
    present: list[str] = []
    absent: list[str] = []
    for user in [*(named or ()), *(read_ids_to_erase(path, everyone, "user") if path else ())]:
        spelling = others.values[row] if (row := others.find_one(user)) >= 0 else user
        account = changes.merged.get(spelling, spelling)
        if (own := known.find_one(account)) >= 0:
            present.append(str(known.values[own]))
        else:  # One whom nobody knows is left to the update to refuse, unless a store that is away may have them.
            (absent if row >= 0 or is_any_away else present).append(account)
    return present, absent
