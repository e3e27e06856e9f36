"""What Prometheus scrapes. With several workers, each keeps its numbers in a file, and any one reports them all."""

import os
from contextlib import suppress
from pathlib import Path

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector

_BUCKETS = 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10
_FILE_BYTES = 1 << 17  # Enough for every route and status.


def take_over(folder: Path, worker: int) -> None:
    """Continue in the files of a worker that died, so that this one needs no more room, and they never pile up."""
    for file in list(folder.glob(f"*_{worker}.db")):
        with suppress(OSError):
            file.replace(folder / file.name.replace(f"_{worker}.", f"_{os.getpid()}."))


class Metrics:
    def __init__(self) -> None:
        self._registry = CollectorRegistry()
        self._requests = self._counter("requests", "Requests that were answered.", "route", "status")
        self._seconds = Histogram(
            "kithrec_request_seconds", "The time to answer.", ["route"], registry=self._registry, buckets=_BUCKETS
        )
        self._by_labels: dict[tuple[str, int], tuple[Counter, Histogram]] = {}
        self.unknown_users = self._counter("unknown_users", "Lists for a user whom the model does not know.")
        self.events = self._counter("events", "Events that were stored, without retries.")
        self.lists_recorded = self._counter("lists_recorded", "Lists whose record was stored.")
        self.lists_lost = self._counter("lists_lost", "Lists whose record was dropped, as the store was slow or away.")
        self.reloads = self._counter("reloads", "Times that a worker took up a new model file.")
        self.reload_failures = self._counter("reload_failures", "Times that a worker could not.")
        self.model_file_refused = self._gauge(
            "model_file_refused", "1 while an older model serves in the file's place."
        )
        self.model_file_collapsed = self._gauge(
            "model_file_collapsed", "1 while the file is refused for having too little of this.", "measure"
        )
        self.slots_file_refused = self._gauge("slots_file_refused", "1 while older slots serve in the file's place.")
        self.misfit_slots = self._gauge("misfit_slots", "Slots that give no list, since they do not fit the model.")
        self.model_age = self._gauge("model_age_seconds", "The time since the model being served was saved.")
        self.event_lag = self._gauge("event_lag_seconds", "The time since the slowest worker had every stored event.")
        self.lists_waiting = self._gauge("lists_waiting", "Records of lists in the longest queue of any worker.")
        self.pending_events = self._gauge("pending_events", "Stored events that no update has absorbed.")

    def _counter(self, name: str, meaning: str, *labels: str) -> Counter:
        return Counter(f"kithrec_{name}", meaning, labels, registry=self._registry)

    def _gauge(self, name: str, meaning: str, *labels: str) -> Gauge:
        return Gauge(f"kithrec_{name}", meaning, labels, registry=self._registry, multiprocess_mode="livemax")

    def reserve_room(self) -> None:
        """Write out this worker's files. They are mapped, so a write to a hole on a full disk would kill it."""
        if folder := os.environ.get("PROMETHEUS_MULTIPROC_DIR"):
            for kind in ("counter", "histogram", "gauge_livemax"):
                if not (file := Path(folder, f"{kind}_{os.getpid()}.db")).exists():
                    with suppress(OSError):
                        file.with_suffix(".new").write_bytes(bytes(_FILE_BYTES))
                        file.with_suffix(".new").replace(file)  # Another worker cannot read an empty one.

    def record(self, route: str, status: int, seconds: float) -> None:
        if (found := self._by_labels.get((route, status))) is None:
            found = self._by_labels[route, status] = self._requests.labels(route, status), self._seconds.labels(route)
        found[0].inc()
        found[1].observe(seconds)

    def text(self) -> bytes:
        if "PROMETHEUS_MULTIPROC_DIR" not in os.environ:
            return generate_latest(self._registry)
        MultiProcessCollector(everyone := CollectorRegistry())  # type: ignore[no-untyped-call]
        for _ in range(3):
            with suppress(FileNotFoundError):  # A new worker took one over meanwhile.
                return generate_latest(everyone)
        return generate_latest(everyone)
