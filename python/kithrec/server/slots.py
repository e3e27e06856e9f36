"""The slots in service: the last sound version of the slots file."""

import hashlib
import json
import logging
from contextlib import suppress
from contextvars import Context
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError

from kithrec._util.messages import collected_warnings, note
from kithrec._util.paths import shown
from kithrec.errors import InputError, KithrecError
from kithrec.ranking.slots import USER_OPTIONS, Slot, SlotsFile, combined, no_such_slot
from kithrec.server import answers, schemas
from kithrec.server.in_service import ModelInService
from kithrec.server.metrics import Metrics
from kithrec.server.models import Models
from kithrec.server.responses import Refusal
from kithrec.server.served import ServedModel
from kithrec.server.snapshots import signature_of
from kithrec.storage.events.lists import Experiment

# The body and the answer of each query about an item.
ITEM_QUERIES: dict[str, Any] = {
    "bought_with": (schemas.BoughtWithRequest, answers.bought_with),
    "similar": (schemas.SimilarRequest, answers.similar),
}

_log = logging.getLogger("kithrec")


def _body_of(slot: Slot) -> Any:
    """Return the options as a request's body, checked as that is."""
    try:
        if slot.query == "recommendations":
            slot.require_options_among([*USER_OPTIONS, "show"])
            return schemas.ListRequest(**_as_json(slot.options))
        request = ITEM_QUERIES[slot.query][0]
        of_a_request = {"item", *schemas.Asking.model_fields}
        slot.require_options_among([name for name in request.model_fields if name not in of_a_request])
        return request(item="", **_as_json(slot.options))
    except ValidationError as error:
        first = error.errors()[0]
        raise slot.fault(next(iter(first["loc"]), None), first["msg"].rstrip(".") + ".") from None


def _as_json(options: dict[str, Any]) -> Any:
    """Return the options with each TOML date as the text that JSON has for it."""
    return json.loads(json.dumps(options, default=lambda date: date.isoformat()))


class ServedSlot(NamedTuple):
    """A slot, or one of its variants."""

    slot: Slot
    body: Any  # Its options, as the body of a request to the route of its query.
    model: ModelInService
    variants: tuple["ServedSlot", ...] = ()
    experiment: Experiment | None = None  # Where at least two of the slot's variants have a share.

    def variant_for(self, person: str | None) -> "ServedSlot":
        """Return the person's variant, or the control for nobody; or the slot itself, if it has no variants.

        The hash must never change, or a release would move people between the variants of a running experiment.
        """
        point = 0.0
        if person is not None and self.variants:
            digest = hashlib.sha256(f"{self.slot.name}\0{person}".encode()).digest()
            point = int.from_bytes(digest[:6], "big") / 2**48
        chosen = self
        for served, variant in zip(self.variants, self.slot.variants, strict=True):
            if variant.share and point >= 0:
                chosen = served
                point -= variant.share
        return chosen

    def variant_named(self, name: object) -> "ServedSlot | None":
        return next((one for one in self.variants if one.slot.variant and one.slot.variant.name == name), None)

    @property
    def is_external(self) -> bool:
        return self.slot.variant is not None and self.slot.variant.is_external

    @property
    def is_of_item(self) -> bool:
        return self.slot.query != "recommendations"

    def ids_in(self, option: str) -> list[str]:
        return list(map(str, self.slot.options.get(option, ())))

    def summary(self) -> answers.Answer:
        summary = {"name": self.slot.name, "query": self.slot.query, "options": _as_json(self.slot.options)}
        variants = [
            {
                "name": one.name,
                "share": one.share,
                "model": one.model,
                "external": one.is_external,
                "options": _as_json(one.options),
            }
            for one in self.slot.variants
        ]
        return summary | ({"variants": variants} if variants else {})

    def with_options(self, asked: dict[str, Any]) -> Any:
        """Return the slot's body with a request's checked fields, of which None means not given."""
        own = {name: getattr(self.body, name) for name in self.body.model_fields_set}
        return self.body.model_copy(update=combined(own, {name: one for name, one in asked.items() if one is not None}))

    def items(self, served: ServedModel, user: answers.User, item: object, asked: dict[str, Any]) -> list[Any]:
        """Return the slot's list for the user, or for the item if its query is of one."""
        body = self.with_options(asked)
        if self.is_of_item:
            return list(ITEM_QUERIES[self.slot.query][1](served, item, "body", body)["items"])
        return list(answers.user_list(served, user, body)["items"])

    def misfit(self, served: ServedModel) -> InputError | None:
        """Return the error, with its line, if the model cannot fill the slot."""
        return Context().run(self._tried, served)  # Where no message spells an option as a flag.

    def misfits(self) -> list[InputError]:
        """Return the errors of the slot, or of each of its variants, with the models that their files now have."""
        making_lists = (one for one in self.variants or [self] if not one.is_external)
        return [error for one in making_lists if (error := one.misfit(one.model.served))]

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

    def __init__(self, path: str | None, models: Models, metrics: Metrics) -> None:
        self.current: dict[str, ServedSlot] = {}
        self.error: str | None = None  # While an older file serves.
        self._path = path
        self._file: SlotsFile | None = None  # That of `current`.
        self._models = models
        self._snapshots = models.main.snapshots
        self._metrics = metrics
        self._unusable: list[str] = []  # The model file for which the slots were refused, if any.
        self._seen = ""  # The signature of both files at the last look.
        self._tried: object = None  # That at the last load, with the models' versions.

    def load(self) -> None:
        """Take up the file, or raise if it is unsound or any slot does not fit its model."""
        if self._path is None:
            return
        self._unusable = []
        try:
            slots = self._slots_of(file := SlotsFile.read(self._path))
            for slot in slots.values():
                if errors := slot.misfits():
                    raise errors[0]
            self._snapshots.keep_slots(file.text)
            self.current = slots
            self._file = file
        finally:
            self._models.keep_only([one.model for slot in self.current.values() for one in slot.variants])

    def start(self) -> None:
        """Catch up with the other workers: a new one has the slots that the server began with."""
        self._metrics.slots_file_refused.set(0)
        self._metrics.misfit_slots.set(0)
        if self._path is not None and self._file is not None:
            self._file = self._file._replace(text=self._snapshots.last_good_slots() or self._file.text)
            self.current = {}
            with suppress(KithrecError):  # A variant's model is gone with all its copies. The reload logs that.
                self.current = self._slots_of(self._file, may_be_missing=True)
            self._reload(signature_of([self._path]))

    def watch(self) -> None:
        """Take up a changed file once it is the same on two calls. A new model may make a refused one fit."""
        if self._path is not None:
            signature = signature_of([self._path, *self._unusable])
            if signature == self._seen and (signature, self._models.versions()) != self._tried:
                self._reload(signature)
            self._seen = signature

    def _reload(self, signature: str) -> None:
        self._tried = signature, self._models.versions()
        old = self._file
        misfits = []
        try:
            self.load()
        except (KithrecError, OSError) as error:
            if str(error) != self.error:
                _log.error("Still serving the slots as they were. %s", error)
            self.error = str(error)
            misfits = [fault for slot in self.current.values() for fault in slot.misfits()[:1]]
            for fault in misfits:
                _log.error("A slot does not fit its model, and gives no list. %s", fault)
        else:
            if self.error or self._file != old:
                note(f"Serving the slots of {shown(str(self._path))}.")
            self.error = None
        self._metrics.slots_file_refused.set(self.error is not None)
        self._metrics.misfit_slots.set(len(misfits))

    def _slots_of(self, file: SlotsFile, may_be_missing: bool = False) -> dict[str, ServedSlot]:
        return {name: self._served(slot, may_be_missing) for name, slot in file.slots().items()}

    def _served(self, slot: Slot, may_be_missing: bool) -> ServedSlot:
        body = _body_of(slot)
        shares = {one.name: one.share for one in slot.variants if one.share}
        experiment = Experiment(slot.name, tuple(shares), tuple(shares.values())) if len(shares) > 1 else None
        variants = []
        for variant in slot.variants:
            _body_of(slot._replace(options=variant.options, variant=variant))
            whole = slot.as_variant(variant)
            model = self._models.main if variant.model is None else self._model(whole, variant.model, may_be_missing)
            variants.append(ServedSlot(whole, _body_of(whole), model, (), experiment))
        return ServedSlot(slot, body, self._models.main, tuple(variants), experiment)

    def _model(self, slot: Slot, name: str, may_be_missing: bool) -> ModelInService:
        file = str(Path(self._path or "").parent / name)
        try:
            return self._models.opened(file, may_be_missing)
        except (KithrecError, OSError) as error:
            self._unusable = [file]
            raise slot.fault("model", str(error)) from None
