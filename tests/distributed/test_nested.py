"""Dotted names and partitions' folders on a cluster."""

import json

import kithrec as kr
from tests.distributed.support import assert_same
from tests.support import triples


def test_nested_events_in_partitions_fit_as_they_do_here(client, write, tmp_path):
    for day in range(1, 5):
        orders = [{"buyer": {"id": n}, "lines": [{"sku": f"0{n * day % 7}"}, {"sku": "8"}]} for n in range(9)]
        orders = [order | ({"via": "app"} if day > 2 else {}) | ({"lines": []} if day == 1 else {}) for order in orders]
        write("\n".join(map(json.dumps, orders)), f"log/day=2024-03-0{day}/part.json")
    options = {"user": "buyer.id", "item": "lines.sku", "time": "day", "where": [("via", "==", "app")]}
    data = kr.Interactions.read(tmp_path / "log", **options)
    assert {item: n for (user, item), n in triples(data).items() if user == 1} == {"03": 1, "04": 1, "8": 2}
    here = kr.WMF(factors=2, epochs=2, random_state=0).fit(data)
    kr.distributed.fit_to_file(kr.WMF(**here.get_params()), tmp_path / "log", client, tmp_path / "m.kith", **options)
    assert_same(kr.load(tmp_path / "m.kith"), here)
