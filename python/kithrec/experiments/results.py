"""A store's report: which lists are compared in each slot, and the figures of each variant."""

import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
import sqlalchemy as sql

from kithrec._util.duckdb_connection import connect, using_memory
from kithrec._util.messages import listed, quoted
from kithrec.data.time_units import DAY
from kithrec.errors import FileError, InputError
from kithrec.experiments.copying import copy_store
from kithrec.experiments.counting import CLICK_RATE, CREDIT_DAYS, PURCHASES, REVENUE, Counts, Place, count
from kithrec.experiments.sequences import Difference, Sums, difference
from kithrec.storage.events.decoding import EventDecoder
from kithrec.storage.events.store import EventStore
from kithrec.storage.events.tables import EXPERIMENTS, has_lists

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

COLUMNS = "slot", "variant", "measure", "users", "lists", "value", "difference", "low", "high"
_MEMORY = 512 << 20  # Past this, DuckDB spills.
_SOURCES = """
SELECT * FROM sources JOIN (SELECT source, min(served), max(served), count(*) FROM sent_lists GROUP BY 1) USING (source)
"""


class _Source(NamedTuple):
    """The lists of one variant: when they were served, and how many there were."""

    slot: str | None
    experiment: str | None
    variant: str | None
    has_sender: bool
    number: int
    first: float
    last: float
    lists: int


class Period(NamedTuple):
    """A slot's lists under one experiment, or under none."""

    last: float
    first: float
    experiment: str | None


class SlotResult(NamedTuple):
    slot: str | None
    period: Period
    other_periods: list[Period]
    shares: dict[str | None, float]  # By variant, from the control. A slot without variants has only None.
    unsplit_lists: int  # Those that got a variant with nobody to split by.
    counts: Counts

    @property
    def deciding_measure(self) -> str:
        revenue = self.counts.sums.get(REVENUE)
        return REVENUE if revenue is not None and revenue.events.any() else PURCHASES

    def latest(self, measure: str, place: int) -> Sums:
        return self.counts.sums[measure].at(place).at(-1)

    def course(self, measure: str, place: int) -> Difference:
        """Return a variant's difference from the control, as it stood at the end of each day."""
        sums = self.counts.sums[measure]
        return difference(sums.at(0), sums.at(place), len(self.shares) - 1)

    def rows(self) -> Iterator[tuple[object, ...]]:
        """Yield the COLUMNS of each variant and measure. NaN stands for a figure that there is not."""
        for place, variant in enumerate(self.shares):
            clicks = self.latest(CLICK_RATE, place)
            clicks = clicks._replace(x=clicks.x + self.counts.unnamed_lists, y=clicks.y + self.counts.unnamed_clicked)
            for measure in self.counts.sums:
                value = (clicks if measure == CLICK_RATE else self.latest(measure, place)).value()
                compared = [part[-1] for part in self.course(measure, place)] if place else [np.nan] * 3
                figures = [float(figure) if np.isfinite(figure) else np.nan for figure in (value, *compared)]
                yield self.slot, variant, measure, int(clicks.users), int(clicks.x), *figures


class Report(NamedTuple):
    slots: list[SlotResult]  # The experiments last.
    made: float

    def table(self) -> pd.DataFrame:
        return pd.DataFrame([row for slot in self.slots for row in slot.rows()], columns=COLUMNS)


def report_of(store: EventStore, decoder: EventDecoder, experiments: Collection[str] = ()) -> Report:
    """Read the store, and report each slot's latest experiment, or the one of its that `experiments` names."""
    made = time.time()
    with store.transaction() as connection:
        is_recorded = has_lists(connection)
    with _workspace() as duck:
        sources = []
        if is_recorded:
            copy_store(store, decoder, duck)
            sources = list(map(_Source._make, duck.execute(_SOURCES).fetchall()))
        _require_known(experiments, sources)
        return Report(_slot_results(duck, sources, _shares(store), experiments) if sources else [], made)


@contextmanager
def _workspace() -> Iterator["DuckDBPyConnection"]:
    with using_memory(_MEMORY), connect() as duck:
        import duckdb

        duck.execute("SET preserve_insertion_order = false")
        try:
            yield duck
        except (duckdb.IOException, duckdb.OutOfMemoryException):
            raise FileError("The report ran out of room for temporary files. Set TMPDIR to a larger disk.") from None


def _require_known(experiments: Collection[str], sources: Sequence[_Source]) -> None:
    slots = {source.experiment: source.slot for source in sources if source.experiment is not None}
    if unknown := [quoted(name) for name in experiments if name not in slots]:
        raise InputError(f"The store has no lists of the experiment {listed(unknown)}. The report names each slot's.")
    if len({slots[name] for name in experiments}) < len(set(experiments)):
        raise InputError("Two experiments of one slot cannot be reported together. Name one of them.")


def _shares(store: EventStore) -> dict[str | None, dict[str | None, float]]:
    """Return each experiment's shares by variant, from the control."""
    shares: dict[str | None, dict[str | None, float]] = defaultdict(dict)
    with store.transaction() as connection:
        for row in connection.execute(sql.select(EXPERIMENTS).order_by(EXPERIMENTS.c.place)):
            shares[row.experiment][row.variant] = row.share
    return shares


def _slot_results(
    duck: "DuckDBPyConnection",
    sources: Sequence[_Source],
    shares: dict[str | None, dict[str | None, float]],
    chosen: Collection[str],
) -> list[SlotResult]:
    by_slot = defaultdict(list)
    for source in sources:
        by_slot[source.slot].append(source)
    places = []
    variant_counts = []
    awaiting_counts = []
    for cohort, (slot, every) in enumerate(by_slot.items()):
        unsplit = [source for source in every if source.variant is not None and not source.has_sender]
        own = [source for source in every if source not in unsplit] or unsplit
        periods = _periods(own)
        period = next((one for one in periods if one.experiment in chosen), periods[0])
        until = np.inf if period is periods[0] else period.last + CREDIT_DAYS * DAY
        counted = [source for source in own if source.experiment == period.experiment]
        names = {source.variant for source in counted}
        split = shares.get(period.experiment) or {names.pop() if len(names) == 1 else None: 1.0}
        order = {variant: place for place, variant in enumerate(split)}
        places += [Place(source.number, cohort, order.get(source.variant, 0), until) for source in counted]
        periods.remove(period)
        variant_counts.append(len(split))
        unsplit_lists = 0 if own is unsplit else sum(source.lists for source in unsplit)
        awaiting_counts.append(partial(SlotResult, slot, period, periods, split, unsplit_lists))
    counts = count(duck, places, variant_counts)
    results = [result(of_slot) for result, of_slot in zip(awaiting_counts, counts, strict=True)]
    return sorted(results, key=lambda result: (len(result.shares) > 1, result.slot or ""))


def _periods(sources: Sequence[_Source]) -> list[Period]:
    """Return the periods of one slot, the latest first."""
    periods = []
    for experiment in {source.experiment for source in sources}:
        own = [source for source in sources if source.experiment == experiment]
        periods.append(Period(max(source.last for source in own), min(source.first for source in own), experiment))
    return sorted(periods, key=lambda period: (-period.last, period.experiment or ""))
