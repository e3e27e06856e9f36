"""The visits behind a generated shop's orders: what its customers viewed, put in their carts, ordered and returned."""

import numpy as np
import pandas as pd

from kithrec._util.arrays import Array

_MINUTE = np.timedelta64(60, "s")
_DAY = 24 * 60 * _MINUTE
_DAYS_LOGGED = 182
_DAYS_OF_ONE_ORDER = 21
# For each line of an order, the chance of...
_EARLIER_VISIT = 0.45  # ...a look at that record on an earlier day,
_IDLE_VISIT = 0.5  # a visit that leads to no order,
_RETURN = 0.04  # and its return.
_CARTED_EARLIER = 0.5
_CARTED_IDLY = 0.35
_OTHER_VIEWS = 1.3  # On average, on the way to each record.


def shop_visits(orders: pd.DataFrame, products: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Return the events of the last half year, in which customers order the records that they do in `orders`."""
    rng = np.random.default_rng(seed)
    end = orders["date"].max()
    start = (end - _DAYS_LOGGED * _DAY).normalize()
    lines = _checkouts(orders[orders["date"] >= start], start, rng)
    size = len(lines)
    genres = products.set_index("id")["genre"]

    def before(rows: pd.DataFrame, waits: Array) -> pd.DataFrame:
        return rows.assign(date=rows["date"] - waits)

    def some(rows: pd.DataFrame, chance: float) -> pd.DataFrame:
        return rows[rng.random(len(rows)) < chance]

    def of_same_genre(rows: pd.DataFrame) -> pd.DataFrame:
        """Swap each record for one of its genre, drawn in proportion to their sales."""
        on_sale = lines["product"].to_numpy()[np.argsort(genres[lines["product"]].to_numpy(), kind="stable")]
        first, last = (genres[on_sale].searchsorted(genres[rows["product"]], side) for side in ("left", "right"))
        return rows.assign(product=on_sale[rng.integers(first, last)])

    wanted = lines.drop(columns="order_id")
    at_checkout = before(wanted, rng.uniform(2, 15, size) * _MINUTE)
    earlier = some(before(wanted, (1 + rng.exponential(14, size)) * _DAY), _EARLIER_VISIT)
    idle = of_same_genre(some(wanted.assign(date=start + rng.random(size) * (end - start)), _IDLE_VISIT))
    left_in_cart = some(earlier, _CARTED_EARLIER)
    carts = pd.concat([at_checkout.drop(left_in_cart.index), left_in_cart, some(idle, _CARTED_IDLY)])
    looks = pd.concat([at_checkout, earlier, idle])
    on_the_way = of_same_genre(looks.iloc[np.repeat(np.arange(len(looks)), rng.poisson(_OTHER_VIEWS, len(looks)))])
    by_kind = {
        "view": pd.concat(
            [
                before(looks, rng.uniform(0.2, 1, len(looks)) * _MINUTE),
                before(on_the_way, rng.uniform(1, 10, len(on_the_way)) * _MINUTE),
            ]
        ),
        "cart": carts,
        "order": lines,
        "return": some(lines.assign(date=lines["date"] + rng.uniform(3, 14, size) * _DAY), _RETURN),
    }
    events = pd.concat([rows.assign(event=kind) for kind, rows in by_kind.items()], ignore_index=True)
    events = events[events["date"].between(start, end)].sort_values("date", kind="stable", ignore_index=True)
    return events.assign(date=events["date"].dt.floor("s"))[["customer", "product", "date", "event", "order_id"]]


def _checkouts(orders: pd.DataFrame, start: pd.Timestamp, rng: np.random.Generator) -> pd.DataFrame:
    """Gather each customer's purchases of a few weeks into one order, which a record and its sequel often share."""
    customers, distinct = pd.factorize(orders["customer"])
    periods = (orders["date"] - start) / (_DAYS_OF_ONE_ORDER * _DAY) + rng.random(len(distinct))[customers]
    lines = orders.assign(date=orders.groupby([customers, periods.astype(int)])["date"].transform("max"))
    lines = lines.drop_duplicates(ignore_index=True)
    return lines.assign(order_id=(10_001 + lines.groupby(["date", "customer"]).ngroup()).astype("Int64"))
