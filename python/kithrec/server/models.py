"""The models in service: the server's own, and those of variants. All follow one feed of events and of items."""

import threading
import time
from collections.abc import Collection
from dataclasses import replace

from kithrec._util.paths import readable
from kithrec.server.feed import EventFeed
from kithrec.server.in_service import ModelInService
from kithrec.server.live_items import LiveItems
from kithrec.server.metrics import Metrics
from kithrec.server.settings import Settings
from kithrec.server.snapshots import Snapshots
from kithrec.storage.collapse import MEASURES
from kithrec.storage.releases import CollapseError


class Models:
    def __init__(self, settings: Settings, feed: EventFeed, metrics: Metrics, items: LiveItems) -> None:
        self.main = ModelInService(settings, Snapshots(settings), feed, metrics, items)
        self._settings = settings
        self._feed = feed
        self._metrics = metrics
        self._items = items
        self._watching = threading.Lock()  # So that no model is reloaded as it is dropped.
        self._serve({settings.model_file: self.main})

    def _serve(self, by_file: dict[str, ModelInService]) -> None:
        self._by_file = by_file  # Replaced whole, since other threads read it.
        self._feed.users.models = {file: model.snapshots.folder for file, model in by_file.items()}

    def opened(self, file: str, may_be_missing: bool) -> ModelInService:
        """Return the model of a variant's file. Raise if neither that nor a kept copy can be served."""
        if (model := self._by_file.get(file)) is None:
            settings = replace(self._settings, model_file=file if may_be_missing else str(readable(file)))
            snapshots = Snapshots(settings, self.main.snapshots)
            model = ModelInService(settings, snapshots, self._feed, self._metrics, self._items)
            model.load()
        if self.main.is_started and not model.is_started:
            model.start()
        self._serve(self._by_file | {file: model})
        return model

    def keep_only(self, wanted: Collection[ModelInService]) -> None:
        """Drop the variants' models that are not `wanted`. A request that has one can still finish."""
        models = self._by_file
        if dropped := [model for model in models.values() if model is not self.main and model not in wanted]:
            with self._watching:
                self._serve({file: model for file, model in models.items() if model not in dropped})
                for model in dropped:
                    if model.is_started:
                        model.stop()
                    model.snapshots.remove()

    def started(self) -> list[ModelInService]:
        return [model for model in self._by_file.values() if model.is_started]

    def versions(self) -> list[tuple[str, float]]:
        return [model.served.version for model in self.started()]

    def unload(self) -> None:
        for model in self._by_file.values():
            model.unload()

    def stop(self) -> None:
        for model in self.started():
            model.stop()

    def place_items(self) -> None:
        for model in self.started():
            self._items.place(model.current.served)

    def watch(self) -> None:
        self.report()
        with self._watching:
            for model in self.started():
                model.watch()
        self.report()

    def report(self) -> None:
        """Set the gauges. Those of age and of pending events are of the server's own model."""
        refusals = [model.refusal for model in self.started() if model.refusal is not None]
        collapsed = {measure for one in refusals if isinstance(one, CollapseError) for measure in one.measures}
        for measure in MEASURES:
            self._metrics.model_file_collapsed.labels(measure).set(measure in collapsed)
        self._metrics.model_file_refused.set(bool(refusals))
        served, pending = self.main.current
        self._metrics.model_age.set(max(time.time() - served.saved_at, 0))
        self._metrics.event_lag.set(pending.lag)
        self._metrics.pending_events.set(pending.through - pending.after)
