"""The sums behind every figure of the report, by variant and by day, from the copy that `copy_store` made."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from kithrec._util.arrays import Array
from kithrec.data.time_units import DAY
from kithrec.experiments.sequences import Sums

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

CREDIT_DAYS = 7  # From a click to a purchase of that item.

CLICK_RATE = "click rate"
PURCHASES = "purchases per user"
REVENUE = "revenue per user"
CREDITED_PURCHASES = "credited purchases per user"
CREDITED_REVENUE = "credited revenue per user"

# `places` gives each source that is reported its cohort, which is a slot, and its variant's place in that.
# A row of `people` with no person holds the lists that named nobody.
_PEOPLE = f"""
CREATE MACRO day_of(moment) AS floor(moment / {DAY})::INTEGER;
CREATE TABLE people AS
SELECT cohort, person, min(served) AS joined, arg_min(place, served) AS place, count(*) AS lists,
    min(place) < max(place) AS is_mixed
FROM lists JOIN places USING (source) GROUP BY cohort, person
"""
# Purchases push and undos pop, so an undo is the next event of its pair at its purchase's level.
# A purchase counts for its visitor where its user had had no list, as when a guest opens an account at the checkout.
_PURCHASES = f"""
CREATE TABLE named AS SELECT list, served, source, person FROM lists SEMI JOIN sent_events USING (list);
CREATE TABLE purchases AS
WITH timed AS (
    SELECT number, events.person, visitor, item, step, revenue, named.list, greatest(moment, served) AS moment
    FROM events LEFT JOIN named USING (list) WHERE step <> 0 OR named.list IS NOT NULL
), stacked AS (
    SELECT *, CASE WHEN step <> 2 THEN sum(step % 2) OVER so_far + (step < 0)::INTEGER END AS level,
        last_value(CASE WHEN step = 0 THEN list END IGNORE NULLS) OVER so_far AS clicked_list,
        last_value(CASE WHEN step = 0 THEN moment END IGNORE NULLS) OVER so_far AS clicked
    FROM timed SEMI JOIN (SELECT person, item FROM timed WHERE step > 0) USING (person, item)
    WINDOW so_far AS (PARTITION BY person, item ORDER BY moment, number ROWS UNBOUNDED PRECEDING)
)
SELECT number, person, visitor, moment, revenue, step % 2 AS purchase,
    coalesce(list, CASE WHEN moment - clicked <= {CREDIT_DAYS * DAY} THEN clicked_list END) AS list,
    CASE WHEN step = 1 THEN lead(moment) OVER (PARTITION BY person, item, level ORDER BY moment, number) END AS returned
FROM stacked WHERE step <> 0 QUALIFY step > 0;

CREATE TABLE clicked AS
SELECT list, served, cohort, people.person, people.place, lists FROM named JOIN places USING (source)
JOIN people USING (cohort) WHERE people.person = named.person;
CREATE TABLE credited AS
SELECT cohort, clicked.person, place, lists, moment, returned, revenue, purchase
FROM purchases JOIN clicked USING (list);
CREATE TABLE bought AS
WITH buyers AS (
    SELECT *, person AS buyer FROM purchases UNION ALL SELECT *, visitor FROM purchases WHERE visitor IS NOT NULL
)
SELECT cohort, people.person, place, lists, moment, returned, revenue, purchase
FROM buyers JOIN people ON buyer = people.person JOIN (SELECT DISTINCT cohort, until FROM places) USING (cohort)
WHERE moment BETWEEN joined AND until
QUALIFY row_number() OVER (PARTITION BY cohort, number ORDER BY buyer <> buyers.person) = 1
"""
# What each measure adds up: a table, and the amount of one of its rows.
_AMOUNTS = {
    CLICK_RATE: ("(SELECT *, served AS moment, NULL::DOUBLE AS returned FROM clicked)", "1.0"),
    PURCHASES: ("bought", "purchase"),
    REVENUE: ("bought", "revenue"),
    CREDITED_PURCHASES: ("credited", "purchase"),
    CREDITED_REVENUE: ("credited", "revenue"),
}
# Each day's change in the sums. A person's square changes by y² − (y − change)².
_CHANGES = """
WITH amounts AS (SELECT *, {amount}::DOUBLE AS amount FROM {table} WHERE {amount} <> 0),
signed AS (
    SELECT *, day_of(moment) AS day, 1 AS sign FROM amounts
    UNION ALL SELECT *, day_of(returned), -1 FROM amounts WHERE returned IS NOT NULL
), running AS (
    SELECT cohort, place, lists, day, sum(sign)::BIGINT AS events, sum(sign * amount) AS change,
        sum(events) OVER so_far AS all_events, sum(change) OVER so_far AS total
    FROM signed GROUP BY cohort, person, place, lists, day
    WINDOW so_far AS (PARTITION BY cohort, person ORDER BY day ROWS UNBOUNDED PRECEDING)
)
SELECT cohort, place, day, sum((all_events > 0)::INTEGER - (all_events > events)::INTEGER) AS active,
    sum(events) AS events, sum(change) AS y, sum(change * (2 * total - change)) AS yy, sum(change * lists) AS xy
FROM running GROUP BY ALL
"""
_ARRIVALS = """
SELECT cohort, place, day_of(joined) AS day, count(*) AS users, sum(lists) AS x, sum(lists * lists) AS xx,
    count_if(is_mixed) AS mixed
FROM people WHERE person IS NOT NULL GROUP BY ALL
"""
_UNNAMED = """
SELECT cohort, lists, (SELECT count(*) FROM named JOIN places USING (source)
    WHERE named.person IS NULL AND places.cohort = people.cohort)
FROM people WHERE person IS NULL
"""


class Place(NamedTuple):
    """The slot and variant under which the report counts the lists of one row of `sources`."""

    source: int
    cohort: int
    place: int
    until: float  # Later purchases do not count.


class Counts(NamedTuple):
    """One slot's figures. Each of the sums has the shape (variants, days), and runs up to the end of its day."""

    days: Array  # From 1970, in UTC.
    sums: dict[str, Sums]  # By measure. The click rate's are right only on the last day.
    mixed: int  # Users who were served more than one variant.
    unnamed_lists: int  # Those with no person, which are in none of the sums,
    unnamed_clicked: int  # and those of them that an event names.


def count(duck: "DuckDBPyConnection", places: Sequence[Place], variant_counts: Sequence[int]) -> list[Counts]:
    """Return the figures of each cohort. Revenue is left out if no event has any."""
    duck.register("places", pd.DataFrame(places)).execute(_PEOPLE).execute(_PURCHASES)
    has_revenue = duck.execute("SELECT 1 FROM sent_events WHERE step > 0 AND revenue IS NOT NULL LIMIT 1").fetchone()
    changes = {
        measure: duck.execute(_CHANGES.format(table=table, amount=amount)).df()
        for measure, (table, amount) in _AMOUNTS.items()
        if has_revenue or amount != "revenue"
    }
    arrivals = duck.execute(_ARRIVALS).df()
    unnamed = {cohort: (lists, clicked) for cohort, lists, clicked in duck.execute(_UNNAMED).fetchall()}
    return [
        _running(
            arrivals[arrivals["cohort"] == cohort],
            {measure: table[table["cohort"] == cohort] for measure, table in changes.items()},
            variants,
            unnamed.get(cohort, (0, 0)),
        )
        for cohort, variants in enumerate(variant_counts)
    ]


def _running(
    arrivals: pd.DataFrame, changes: dict[str, pd.DataFrame], variants: int, unnamed: tuple[int, int]
) -> Counts:
    dated = [day for table in (arrivals, *changes.values()) for day in table["day"]] or [0]
    days = np.arange(min(dated), max(dated) + 1)

    def totals(table: pd.DataFrame, *columns: str) -> Array:
        daily = np.zeros((len(columns), variants, len(days)))
        daily[:, table["place"], table["day"] - days[0]] = table[list(columns)].to_numpy(float).T
        return daily.cumsum(axis=2)

    users, lists, lists_squared = totals(arrivals, "users", "x", "xx")
    sums = {}
    for measure, table in changes.items():
        active, events, y, yy, xy = totals(table, "active", "events", "y", "yy", "xy")
        y = np.where(events > 0, y, 0)  # Returns leave a trace of rounding.
        one = Sums.per_user(users, active, events, y, yy)
        sums[measure] = one._replace(x=lists, xx=lists_squared, xy=xy) if measure == CLICK_RATE else one
    return Counts(days, sums, int(arrivals["mixed"].sum()), *unnamed)
