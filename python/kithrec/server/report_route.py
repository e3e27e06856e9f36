"""The route of the report, which reads the whole store, and so keeps its answer for a while."""

import threading
import time
from collections.abc import Callable
from typing import Any

from fastapi import FastAPI, Response
from pydantic import BaseModel, Field

from kithrec._util.resources import using_threads
from kithrec.errors import KithrecError
from kithrec.server.askers import Run
from kithrec.server.responses import Refusal, as_json
from kithrec.server.service import Service

LEAST_SECONDS_KEPT = 10.0
_KEPT_FOR = 10  # Times as long as it took to make.
_SECONDS_TO_WAIT = 300


class Course(BaseModel):
    title: str = Field(description="The measure, the variant and the control.")
    days: list[str] = Field(description="Dates in UTC, from the first with an interval.")
    estimate: list[float] = Field(description="The variant's value less the control's, as it stood each day.")
    low: list[float] = Field(description="The lower end of each day's interval.")
    high: list[float] = Field(description="The upper end of each day's interval.")


class SlotReport(BaseModel):
    title: str = Field(description="The slot's name.")
    notes: list[str] = Field(description="When it was served, its split, and what was not counted.")
    header: list[str] = Field(description="The names of the table's columns.")
    rows: list[list[str]] = Field(description="The table's cells, with a row for each measure and variant.")
    measure: str | None = Field(description="The measure that decides. Null if the slot has no variants.")
    courses: list[Course] = Field(description="One for each variant whose difference from the control has an interval.")
    verdict: str | None = Field(description="Which variant is better, in a sentence. Null if the slot has none.")


class Report(BaseModel):
    made: str = Field(description="When the store was read.")
    slots: list[SlotReport] = Field(description="Each slot's notes, table and course by day, worded for display.")
    method: str = Field(description="What the figures mean.")
    verdicts: list[str] = Field(description="A sentence for each experiment.")


class _LatestReport:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._making = threading.Lock()
        self._words: dict[str, Any] = {}
        self._expires = 0.0

    def get(self) -> dict[str, Any]:
        from kithrec.experiments.results import report_of  # Most workers never need what it imports.
        from kithrec.experiments.wording import in_words

        with self._making, using_threads(1):
            if (started := time.monotonic()) >= self._expires:
                self._words = in_words(report_of(self._service.feed.store, self._service.current.served.decoder))
                ended = time.monotonic()
                self._expires = ended + max(LEAST_SECONDS_KEPT, _KEPT_FOR * (ended - started))
            return self._words


def add_report_route(app: FastAPI, service: Service, run: Run, answering: Callable[[type], dict[str, Any]]) -> None:
    """Add the route. `run` runs a job on a thread of some kind, and `answering` declares a route's responses."""
    latest = _LatestReport(service)

    @app.get("/v1/report", **answering(Report))
    async def report() -> Response:
        """What people did with the lists of each slot and variant, as `kithrec report` shows it."""
        try:
            return as_json(await run("reports", latest.get, _SECONDS_TO_WAIT))
        except TimeoutError:
            raise Refusal.busy("The report is still being made. Ask again in a moment.") from None
        except KithrecError as error:
            raise Refusal.busy(str(error)) from None
