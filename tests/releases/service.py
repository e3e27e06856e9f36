"""A shop's folder after some days of service: its model, event store, slots and erasures, and what they answer."""

import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import kithrec as kr
from kithrec.cli.app import run
from tests.releases.answers import lasting, plain, serving

SLOTS = "[home.variants.own]\nexternal = true\n[home.variants.kithrec]\nn = 3\n"
ERASED = "erased-customer"


def funnel():
    """Views, carts, orders and returns, with enough of each for Blend to learn every set of weights."""
    log = kr.datasets.synthetic(users=60, items=24, events=1500, tastes=3, times=True, names=True, random_state=0)
    events = log.to_frame()[["user", "item", "time"]].sort_values(["user", "time"], ignore_index=True)
    events["kind"] = np.resize(["view", "cart", "purchase", "purchase", "purchase"] * 3 + ["return"], len(events))
    events["order"] = (events.index // 5).where(events["kind"] == "purchase")
    events["id"] = [f"event-{row}" for row in events.index]
    events.loc[events["user"] == log.user_ids[-1], "user"] = ERASED
    catalogue = pd.DataFrame({"id": log.item_ids, "stock": 1})
    catalogue["genre"] = catalogue["id"].str.split("-").str[0]
    columns = {"time": "time", "kind": "kind", "basket": "order", "event_id": "id"}
    return kr.Interactions.from_frame(events, **columns, target="purchase", undo="return", item_features=catalogue)


def record_service(folder):
    folder.mkdir()
    (folder / "slots.toml").write_text(SLOTS)
    model = kr.Blend(factors=3, epochs=3, neighbours=8, threads=1, random_state=0).fit(funnel())
    users = model.user_ids_[model.user_ids_ != ERASED].tolist()
    items = model.item_ids_.tolist()
    model.save(folder / "model.kith")
    with serving(folder / "model.kith", folder / "events.sqlite", slots=folder / "slots.toml") as client:

        def post(route, body):
            return client.post(f"/v1/{route}", json=body).raise_for_status().json()

        for place, who in enumerate([*({"user": user} for user in (*users[:12], ERASED)), {"visitor": "guest"}]):
            answer = client.get("/v1/recommendations", params=who | {"slot": "home"}).raise_for_status().json()
            event = who | {"item": items[place], "list_id": answer["list_id"]}
            bought = [event | {"kind": "purchase", "revenue": 5 + place, "id": f"order-{place}"}] * (place % 2)
            post("events", {"events": [event | {"kind": "view"}, *bought]})
        post("users/merge", {"from": "guest", "into": users[20]})
        post(
            "items",
            {"items": [{"item": items[0], "stock": 0}, {"item": "new", "genre": "jazz"}], "retired": items[1:2]},
        )
        client.delete("/v1/users", params={"user": ERASED}).raise_for_status()
    shutil.rmtree(folder / "model.kith.kept")
    erasures = folder / "model.kith.erasures"
    erasures.write_text(json.dumps(json.loads(erasures.read_text()) | {"snapshots": []}))  # Those are this machine's.


def answers_of_service(folder):
    """What the report says, and then a server, before and after an update."""
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(shutil.copytree(folder, f"{scratch}/service"))
        model_file = str(copy / "model.kith")
        events = str(copy / "events.sqlite")
        assert run(["report", model_file, "--events", events, "-o", f"{scratch}/report.csv"]) == 0
        found = {"report": pd.read_csv(f"{scratch}/report.csv")[["variant", "measure", "users", "lists", "value"]]}
        model = kr.load(model_file)
        users = model.user_ids_[model.user_ids_ != ERASED].tolist()
        items = model.item_ids_.tolist()
        found["weights"] = model.weights_
        found["cart"] = model.recommend(users[0], 3, cart=items[2:4], reasons=True)
        found["bought with"] = model.bought_with(items[2], 3)
        for stage in ("pending", "absorbed"):
            with serving(model_file, events, slots=copy / "slots.toml") as client:
                found[stage] = [
                    lasting(answer.raise_for_status().json())
                    for answer in (
                        *(client.get(f"/v1/history?user={user}&n=3") for user in (users[1], users[20], ERASED)),
                        client.post("/v1/recommendations", json={"user": users[1], "where": [["stock", "<", 1]]}),
                        client.get("/v1/model"),
                    )
                ]
            assert run(["update", model_file, "--events", events, "-o", model_file]) == 0
    return plain(found)
