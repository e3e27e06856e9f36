from contextlib import ExitStack
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient

import kithrec as kr
from tests.server.processes import without_list_id


class Server(NamedTuple):
    model: kr.Model
    client: TestClient

    def get(self, route, **query):
        return self._content(self.client.get(f"/v1/{route}", params=query))

    def post(self, route, **body):
        return self._content(self.client.post(f"/v1/{route}", json=body))

    def _content(self, response):
        assert response.status_code == 200, response.text
        return response.json(object_hook=without_list_id)


@pytest.fixture(scope="module")
def serve(tmp_path_factory):
    """Saves a model, and serves it in this process until the module's tests end."""
    with ExitStack() as stack:

        def serve(model, histories=True, **options):
            model.save(path := tmp_path_factory.mktemp("served") / "model.kith", histories=histories)
            client = TestClient(kr.server.create_app(path, **options), base_url="http://127.0.0.1")
            return Server(kr.load(path), stack.enter_context(client))

        yield serve


@pytest.fixture(scope="session")
def shop_log(small):
    days = np.random.default_rng(0).permutation(small.matrix.nnz) / 10
    return small.to_frame().assign(time=pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D").round("s"))


@pytest.fixture(scope="session")
def shop_data(small, shop_log):
    """Text IDs, dates, friends, a catalogue and users' features."""
    ids = pd.Series(sorted(small.item_ids))
    catalogue = pd.DataFrame(
        {
            "item": ids,
            "name": ["Crème brûlée", *(f"The record called {one}" for one in ids[1:])],
            "genre": ids.str.split("-").str[0],
            "price": np.arange(len(ids)) + 0.5,
        }
    )
    people = pd.DataFrame({"user": small.user_ids, "club": [user.split("-")[0] for user in small.user_ids]})
    graph = small.friends.tocoo()
    friends = pd.DataFrame({"user": small.user_ids[graph.row], "friend": small.user_ids[graph.col]})
    return kr.Interactions.from_frame(
        shop_log, **{name: name for name in shop_log}, friends=friends, item_features=catalogue, user_features=people
    )


@pytest.fixture(scope="session")
def blend(shop_data):
    return kr.Blend(random_state=0).fit(shop_data)


@pytest.fixture(scope="session")
def of_documents(texts):
    pytest.importorskip("torch")
    return kr.NVDM(factors=4, epochs=2, random_state=0).fit(kr.Corpus.from_texts(texts))
