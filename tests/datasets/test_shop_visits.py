import pandas as pd
import pytest

from kithrec.datasets.record_shop import record_shop
from kithrec.datasets.shop_visits import shop_visits

PAIR = ["customer", "product"]


@pytest.fixture(scope="module")
def shop():
    orders, products = record_shop(1)
    events = shop_visits(orders, products, 1)
    return orders, events, dict(list(events.groupby("event")))


def test_the_purchases_are_those_of_the_orders(shop):
    orders, events, kinds = shop
    recent = orders[orders["date"] >= events["date"].min().normalize()]
    assert set(map(tuple, kinds["order"][PAIR].to_numpy())) == set(map(tuple, recent[PAIR].to_numpy()))
    assert events["date"].is_monotonic_increasing


def test_an_order_is_one_customers_at_one_time_and_a_return_names_it(shop):
    _, events, kinds = shop
    assert (kinds["order"].groupby("order_id")[["customer", "date"]].nunique() == 1).all(axis=None)
    assert kinds["order"].groupby("order_id").size().mean() > 2
    assert events["order_id"].isna().equals(events["event"].isin(["view", "cart"]))
    returned = kinds["return"].merge(kinds["order"], on=[*PAIR, "order_id"])
    assert len(returned) == len(kinds["return"]) > 100
    assert (returned["date_x"] > returned["date_y"]).all()


def test_most_events_are_views_and_a_cart_may_wait_or_be_left(shop):
    _, events, kinds = shop
    assert len(kinds["view"]) > 0.6 * len(events)
    carts = pd.merge_asof(
        kinds["cart"], kinds["order"].assign(paid=lambda rows: rows["date"]), on="date", by=PAIR, direction="forward"
    )
    waits = carts["paid"] - carts["date"]
    assert (waits < pd.Timedelta("1h")).mean() > 0.3
    assert (waits > pd.Timedelta("1D")).mean() > 0.1
    assert waits.isna().mean() > 0.1
