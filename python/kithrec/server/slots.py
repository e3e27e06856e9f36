"""The slots in service: the last sound version of the slots file."""

import json
import logging
from contextvars import Context
from typing import Any, NamedTuple

from pydantic import ValidationError

from kithrec._util.messages import collected_warnings, note
from kithrec._util.paths import shown
from kithrec.errors import InputError, KithrecError
from kithrec.ranking.slots import USER_OPTIONS, Slot, SlotsFile, combined, no_such_slot
from kithrec.server import answers, schemas
from kithrec.server.metrics import Metrics
from kithrec.server.responses import Refusal
from kithrec.server.served import ServedModel
from kithrec.server.snapshots import Snapshots, signature_of

# The body and the answer of each query about an item.
_ITEM_QUERIES: dict[str, Any] = {
    "bought_with": (schemas.BoughtWithRequest, answers.bought_with),
    "similar": (schemas.SimilarRequest, answers.similar),
}

_log = logging.getLogger("kithrec")


class ServedSlot(NamedTuple):
    slot: Slot
    body: Any  # Its options, as the body of a request to the route of its query.

    @classmethod
    def of(cls, slot: Slot) -> "ServedSlot":
        """Check the options as a request's are. A TOML date becomes the text that JSON has for it."""
        options = json.loads(json.dumps(slot.options, default=lambda date: date.isoformat()))
        slot = slot._replace(options=options)
        try:
            if slot.query == "recommendations":
                slot.require_options_among([*USER_OPTIONS, "show"])
                return cls(slot, schemas.ListRequest(**options))
            request = _ITEM_QUERIES[slot.query][0]
            slot.require_options_among([name for name in request.model_fields if name != "item"])
            return cls(slot, request(item="", **options))
        except ValidationError as error:
            first = error.errors()[0]
            raise slot.fault(next(iter(first["loc"]), None), first["msg"].rstrip(".") + ".") from None

    @property
    def is_of_item(self) -> bool:
        return self.slot.query != "recommendations"

    def ids_in(self, option: str) -> list[str]:
        return list(map(str, self.slot.options.get(option, ())))

    def summary(self) -> answers.Answer:
        return {"name": self.slot.name, "query": self.slot.query, "options": self.slot.options}

    def with_options(self, asked: dict[str, Any]) -> Any:
        """Return the slot's body with a request's checked fields, of which None means not given."""
        own = {name: getattr(self.body, name) for name in self.body.model_fields_set}
        return self.body.model_copy(update=combined(own, {name: one for name, one in asked.items() if one is not None}))

    def items(self, served: ServedModel, user: answers.User, item: object, asked: dict[str, Any]) -> list[Any]:
        """Return the slot's list for the user, or for the item if its query is of one."""
        body = self.with_options(asked)
        if self.is_of_item:
            return list(_ITEM_QUERIES[self.slot.query][1](served, item, "body", body)["items"])
        return list(answers.user_list(served, user, body)["items"])

    def misfit(self, served: ServedModel) -> InputError | None:
        """Return the error, with its line, if the model cannot fill the slot."""
        return Context().run(self._tried, served)  # Where no message spells an option as a flag.

    def _tried(self, served: ServedModel) -> InputError | None:
        state = served.state
        try:
            with collected_warnings():
                self.items(
                    served, answers.User(0, (), False), state.items.texts([int(state.popularity.argmax())])[0], {}
                )
        except (Refusal, KithrecError) as error:
            return self.slot.fault(getattr(error, "field", None), str(error))
        return None

    def require_fit(self, served: ServedModel) -> None:
        """Refuse the request if the slot is at fault. Call it where a list failed, before the caller is blamed."""
        if error := self.misfit(served):
            raise Refusal(503, "server", "slot", f"The slot does not fit the model in service. {error}")


def slot_named(slots: dict[str, ServedSlot], name: str, part: str, field: str) -> ServedSlot:
    if name not in slots:
        message = no_such_slot(name, slots) if slots else "This server has no slots. Start it with --slots FILE."
        raise Refusal(422, part, field, message)
    return slots[name]


class SlotsInService:
    """Reloads the file. A new model is served whether or not the slots fit it, since it may hold an erasure."""

    def __init__(self, path: str | None, snapshots: Snapshots, metrics: Metrics) -> None:
        self.current: dict[str, ServedSlot] = {}
        self.error: str | None = None  # While an older file serves.
        self._path = path
        self._file: SlotsFile | None = None  # That of `current`.
        self._snapshots = snapshots
        self._metrics = metrics
        self._seen = ""  # The file's signature at the last look.
        self._tried: object = None  # That at the last load, with the model's version.

    def load(self, served: ServedModel) -> None:
        """Take up the file, or raise if it is unsound or any slot does not fit the model."""
        if self._path is not None:
            slots = _slots_of(file := SlotsFile.read(self._path))
            for slot in slots.values():
                if error := slot.misfit(served):
                    raise error
            self._snapshots.keep_slots(file.text)
            self.current = slots
            self._file = file

    def start(self, served: ServedModel) -> None:
        """Catch up with the other workers: a new one has the slots that the server began with."""
        self._metrics.slots_file_refused.set(0)
        self._metrics.misfit_slots.set(0)
        if self._path is not None and self._file is not None:
            self._file = self._file._replace(text=self._snapshots.last_good_slots() or self._file.text)
            self.current = _slots_of(self._file)
            self._reload(served, signature_of([self._path]))

    def watch(self, served: ServedModel) -> None:
        """Take up a changed file once it is the same on two calls. A new model may make a refused one fit."""
        if self._path is not None:
            signature = signature_of([self._path])
            if signature == self._seen and (signature, served.version) != self._tried:
                self._reload(served, signature)
            self._seen = signature

    def _reload(self, served: ServedModel, signature: str) -> None:
        self._tried = signature, served.version
        old = self._file
        misfits = []
        try:
            self.load(served)
        except (KithrecError, OSError) as error:
            self.error = str(error)
            _log.error("Still serving the slots as they were. %s", error)
            misfits = [fault for slot in self.current.values() if (fault := slot.misfit(served))]
            for fault in misfits:
                _log.error("A slot does not fit the fit %s, and gives no list. %s", served.state.fit_id, fault)
        else:
            if self.error or self._file != old:
                note(f"Serving the slots of {shown(str(self._path))}.")
            self.error = None
        self._metrics.slots_file_refused.set(self.error is not None)
        self._metrics.misfit_slots.set(len(misfits))


def _slots_of(file: SlotsFile) -> dict[str, ServedSlot]:
    return {name: ServedSlot.of(slot) for name, slot in file.slots().items()}
