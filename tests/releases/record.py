"""Keeps what the installed kithrec stores and offers, for the tests to hold every later commit to.

Run once at each release, and never again for that folder: python -m tests.releases.record FOLDER
"""

import json
import pickle
import shutil
import sys
from pathlib import Path
from unittest.mock import patch

import pandas as pd

import kithrec as kr
from kithrec.cli.app import run
from kithrec.compat.implicit import AlternatingLeastSquares, BM25Recommender
from kithrec.compat.sklearn import Embedder
from kithrec.models.blend import small_updates
from kithrec.models.internals import state_of
from tests.releases import surface
from tests.releases.answers import answers, answers_of_events, serving
from tests.releases.service import answers_of_service, funnel, record_service

SETTINGS = {
    "factors": 3,
    "epochs": 3,
    "pretraining_epochs": 2,
    "weighting": "bm25",
    "regularization_exponent": 0.5,
    "prior": "frequency",
    "threads": 1,
    "random_state": 0,
}
TEXTS = [
    "Brew green tea in a warm pot, then pour the tea",
    "The café brews coffee and tea for owners",
    "Bake oat bread in a warm oven",
    "Bread and jam, with a pot of coffee",
    "Café owners bake bread, and sell jam",
]
TUNED = "WMF", "Blend", "ExpoMF"


def model_classes():
    values = (getattr(kr, name) for name in sorted(kr.__all__))
    return [own for own in values if isinstance(own, type) and issubclass(own, kr.Model) and own is not kr.Model]


def quick(kind, **settings):
    return kind(**{name: value for name, value in (SETTINGS | settings).items() if name in kind().get_params()})


def read_events(folder):
    columns = {name: name for name in ("user", "item", "value", "time")}
    return kr.Interactions.read(folder / "events.csv", friends=folder / "friends.csv", header=True, **columns)


def resume_search(name, folder, log, trials):
    model = getattr(kr, name)(factors=3, threads=1)
    return kr.tune(model, read_events(folder), trials=trials, log=log, random_state=0)


def write_inputs(folder):
    source = kr.datasets.synthetic(users=10, items=14, events=70, tastes=2, friends=3, times=True, random_state=0)
    users = pd.Series([*"abcdefghié"], source.user_ids)
    events = source.to_frame()
    events.loc[::17, "value"] *= -1
    events.assign(user=events["user"].map(users)).to_csv(folder / "events.csv", index=False)
    followers, followed = source.friends.nonzero()
    links = {"user": users.to_numpy()[followers], "friend": users.to_numpy()[followed]}
    pd.DataFrame(links).to_csv(folder / "friends.csv", index=False)
    (folder / "today.csv").write_text(
        "user,item,value,time\na,3,2,2025-01-01\nnew,1,1,2025-01-01\nnew,2,4,2025-01-02\n"
    )

    # IDs as pandas writes a column that had gaps, and every option that a model remembers.
    orders = {"event": ["view", "buy", "buy", "look"] * 15, "customer": events["user"][:60] + 95.0}
    orders |= {"product": events["item"][:60], "day": [f"{1 + row // 3:02}/03/2024" for row in range(60)]}
    pd.DataFrame(orders).to_csv(folder / "orders.csv", index=False)
    today = "event,customer,product,day\nbuy,100.0,3,25/03/2024\nlook,100.0,1,25/03/2024\nbuy,7.0,2,26/03/2024\n"
    (folder / "today-orders.csv").write_text(today)


def shop(folder):
    """Enough for Blend to learn its weights."""
    log = kr.datasets.synthetic(users=80, items=30, events=900, tastes=3, times=True, names=True, random_state=0)
    items = pd.Series(log.item_ids)
    users = pd.Series(log.user_ids)
    catalogue = pd.DataFrame({"id": items, "genre": items.str.split("-").str[0], "price": items.index + 0.5})
    catalogue["title"] = "The record of " + catalogue["genre"] + " called " + items
    people = pd.DataFrame({"id": users, "club": users.str.split("-").str[0]})
    (folder / "today-shop.csv").write_text("user,item,time\njazz-fan-001,folk-002,2025-01-02\n")
    return kr.Interactions.from_frame(log.to_frame(), time="time", item_features=catalogue, user_features=people)


def with_backlog(model):
    """The model after a small update, which only a far larger log would get."""
    with patch.multiple(small_updates, _LEAST_PAIRS=0, _MOST_BACKLOG=1):
        assert state_of(
            model.update({"user": model.user_ids_[:1], "item": model.item_ids_[:1]})
        ).weights.statistics.backlog
    return model


def write_events(folder):
    """The model absorbs the first batch, and the second stays pending."""
    files = [str(folder / name) for name in ("shop-Blend.kith", "events.sqlite")]
    batches = (
        [{"user": "é", "item": "jazz-001", "id": "first", "time": "2024-12-31T10:00:00Z"}],
        [
            {"user": user, "item": "metal-002", "value": 2, "time": "2025-01-01T10:00:00Z"}
            for user in ("é", "jazz-fan-001")
        ],
    )
    for events in batches:
        with serving(*files) as client:
            client.post("/v1/events", json={"events": events}).raise_for_status()
        if events is batches[0]:
            assert run(["update", files[0], "--events", files[1], "-o", files[0]]) == 0
    shutil.rmtree(folder / "shop-Blend.kith.kept")
    (folder / "shop-Blend.kith.erasures").unlink()


def objects(folder):
    data = read_events(folder)
    train, test = kr.split.per_user(data, random_state=0)
    corpus = kr.Corpus.from_texts(TEXTS, labels=[*"aabba"], strip_accents=True)
    orders = kr.Interactions.read(
        folder / "orders.csv",
        user="customer",
        item="product",
        value="event",
        value_map={"look": 0.5, "view": 1, "buy": 5},
        min_value=1,
        aggregate="last",
        time="day",
        date_format="%d/%m/%Y",
    )
    adapter = AlternatingLeastSquares(factors=3, regularization=0.5, alpha=2.0, iterations=3, random_state=0)
    adapter.fit(data.matrix, show_progress=False)
    adapter.similar_items(0)  # Its pickle then holds what it derived.
    neighbours = BM25Recommender(K=5)
    neighbours.fit(abs(data.matrix), show_progress=False)
    catalogued = shop(folder)
    quick(kr.Blend, neighbours=8).fit(catalogued).save(folder / "shop-Blend.kith")
    write_events(folder)
    evaluations = [kr.evaluate(quick(kind).fit(train), test, metrics="ndcg@5") for kind in (kr.WMF, kr.Popularity)]
    return {kind.__name__: quick(kind).fit(data) for kind in model_classes()} | {
        "orders-WMF": quick(kr.WMF).fit(orders),
        "validated-ExpoMF": quick(kr.ExpoMF, prior="learned").fit(train, validation=test),
        "documents-WMF": quick(kr.WMF, weighting=None).fit(corpus),
        "documents-ExpoMF": quick(kr.ExpoMF).fit(corpus),
        "documents-NVDM": quick(kr.NVDM, hidden_layers=1, hidden_size=4).fit(corpus),
        "unfitted": kr.ExpoMF(prior="learned"),
        "Interactions": data,
        "Corpus": corpus,
        "ItemNames": kr.ItemNames({1: "Tea", 2: "Jam"}),
        "Evaluation": evaluations[0],
        "PairedTest": kr.paired_t_test(*evaluations, metric="ndcg@5"),
        "Comparison": kr.compare(data, models=[quick(kr.WMF), quick(kr.SocialWMF)], metric="ndcg@5", random_state=0),
        "Tuning": [resume_search(name, folder, folder / f"tuning-{name}.json", 3) for name in TUNED][-1],
        "Embedder": Embedder(quick(kr.WMF)).fit(TEXTS),
        "adapter": adapter,
        "neighbours": neighbours,
        "shop-Blend": kr.load(folder / "shop-Blend.kith"),
        "shop-Interactions": catalogued,
        "shop-backlog-Blend": with_backlog(kr.load(folder / "shop-Blend.kith")),
        "funnel-Interactions": funnel(),
    }


def write_json(path, entries):
    lines = [f"{json.dumps(name)}: {json.dumps(value)}" for name, value in entries.items()]
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def record(folder):
    folder.mkdir()
    write_inputs(folder)
    found = {}
    for name, kept in objects(folder).items():
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(kept, protocol=5))
        found[name] = answers(kept, name, folder)
        if hasattr(kept, "save") and name != "unfitted":
            kept.save(folder / (f"{name}.kith" if isinstance(kept, kr.Model) else f"{name}.npz"))
    bare = folder / "no-histories-SocialWMF.kith"
    kr.load(folder / "SocialWMF.kith").save(bare, histories=False)
    found[bare.stem] = answers(kr.load(bare), bare.stem, folder)
    record_service(folder / "service")
    found |= {"events": answers_of_events(folder), "service": answers_of_service(folder / "service")}
    write_json(folder / "answers.json", found)
    write_json(folder / "routes.json", surface.routes(folder / "documents-WMF.kith"))
    write_json(folder / "examples.json", surface.manual_examples())
    write_json(folder / "names.json", surface.python_names())
    write_json(folder / "flags.json", surface.command_flags())


if __name__ == "__main__":
    record(Path(sys.argv[1]))
