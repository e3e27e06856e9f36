"""The demo's experiment: simulated visitors, played against a real server of the generated shop."""

import json
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from itertools import chain, islice
from pathlib import Path

import pandas as pd
import sqlalchemy as sql
import uvicorn

from kithrec.data.interactions import Interactions
from kithrec.data.time_units import DAY
from kithrec.datasets.shop_visitors import Fields, visits
from kithrec.errors import KithrecError
from kithrec.models.baselines import Popularity
from kithrec.models.blend.model import Blend
from kithrec.server import create_app
from kithrec.server.workers import listening
from kithrec.storage.events.records import default_store
from kithrec.storage.events.store import EventStore
from kithrec.storage.events.tables import EVENTS, LISTS

VISITS = 2000
DAYS = 14
_VISITS_A_POST = 25
_SLOTS = """\
[home]
n = 4
[home.variants."best sellers"]
model = "popular.kith"
[home.variants.Blend]
"""


def play_experiment(folder: Path, shop: Interactions, products: pd.DataFrame, seed: int) -> Path:
    """Set Blend beside the best sellers, and return the file of the model whose store has what happened."""
    Blend(random_state=seed).fit(shop).save(model_file := folder / "shop.kith")
    Popularity().fit(shop).save(folder / "popular.kith")
    (folder / "slots.toml").write_text(_SLOTS, "utf-8")
    with _serving(model_file, folder / "slots.toml") as post:
        started = time.time()
        played = visits(
            list(shop.user_ids), products, lambda who: post("recommendations", who | {"slot": "home"}), seed
        )
        for _ in range(VISITS // _VISITS_A_POST):
            if events := list(chain.from_iterable(islice(played, _VISITS_A_POST))):
                post("events", {"events": events})
        now = time.time()
    # The server's clock ran for seconds. Stretch those over the days that they stand for.
    with EventStore(default_store(model_file)) as store, store.transaction() as connection:
        for table, column in (LISTS, LISTS.c.served), (EVENTS, EVENTS.c.received):
            connection.execute(sql.update(table).values({column: now - (now - column) * DAYS * DAY / (now - started)}))
    return model_file


@contextmanager
def _serving(model_file: Path, slots: Path) -> Iterator[Callable[[str, Fields], Fields]]:
    """Serve on a free port of this machine, and yield a function that posts to a route."""
    server = uvicorn.Server(uvicorn.Config(create_app(model_file, slots=slots), log_config=None, ws="none"))

    def post(route: str, body: Fields) -> Fields:
        client.request("POST", f"/v1/{route}", json.dumps(body).encode(), {"Content-Type": "application/json"})
        response = client.getresponse()
        answer: Fields = json.load(response)
        if response.status != 200:
            raise KithrecError(f"The demo's server refused a request. {answer['detail'][0]['msg']}")
        return answer

    with listening("127.0.0.1", 0) as listener, closing(HTTPConnection(*listener.getsockname())) as client:
        (thread := threading.Thread(target=server.run, args=([listener],))).start()
        try:
            yield post
        finally:
            server.should_exit = True
            thread.join()
