"""A month of posts, exports, kills, merges and erasures, in a random order. KITHREC_MONTH_SEED chooses another."""

import os
import tempfile

import pandas as pd
import pytest

import kithrec as kr
from tests import stores
from tests.server import processes
from tests.server.month import Shop, events_of
from tests.stores import until
from tests.support import training_data, triples

pytestmark = [processes.only_on_linux, pytest.mark.slow]
postgres = stores.postgres
address = stores.address
launch = processes.launch

SEED = int(os.environ.get("KITHREC_MONTH_SEED", "0"))


def test_a_month_leaves_the_histories_of_one_clean_fit_and_no_erased_id(address, launch, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))  # As it is for the servers.
    seed = SEED + ("://" in address)  # So that one run has a shop whose exports have IDs, and one whose have none.
    shop = Shop(tmp_path, address, launch, seed, has_ids=seed % 2 == 1)
    shop.open()
    # The search for erased IDs does find one that is there.
    places = {"model.kith", "model.kith.kept", "temporary"}
    until(lambda: places <= {name.split("/")[0] for name in shop.holders_of(["customer-000"])})
    shop.run_month()

    ledger = shop.ledger
    sales = pd.DataFrame(ledger.events().elements(), columns=["user", "item", "value", "time"])
    sales["time"] = pd.to_datetime(sales["time"], unit="s")
    clean = kr.Popularity().fit(kr.Interactions.from_frame(sales, **{name: name for name in sales}))
    model = kr.load(shop.model_file)
    assert events_of(model) == events_of(clean)
    assert triples(training_data(model)) == triples(training_data(clean))
    assert set(model.user_ids_) == set(clean.user_ids_)
    everyone = [*clean.user_ids_, *ledger.erased - ledger.accounts.keys()]
    until(lambda: not any(shop.server.each_worker(lambda: shop.wrong_histories(everyone))))

    assert len(ledger.erased) >= 5
    assert shop.holders_of(ledger.erased) == {}
    assert {"events.sqlite", "kithrec_events"} & shop.holders_of(clean.user_ids_).keys()
