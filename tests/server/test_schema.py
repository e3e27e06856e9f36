"""Requests made from /openapi.json. KITHREC_EXAMPLES sets how many, for each route and kind."""

import os

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode

EXAMPLES = int(os.environ.get("KITHREC_EXAMPLES", "15"))
SEEDED = settings(
    max_examples=EXAMPLES,
    derandomize=True,
    database=None,
    deadline=None,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)


@pytest.fixture(scope="module", params=["blend", "of_documents"])
def server(request, serve):
    return serve(request.getfixturevalue(request.param))


@pytest.fixture(scope="module")
def schema(server):
    return schemathesis.openapi.from_dict(server.client.get("/openapi.json").json())


def check(operation, response):
    assert response.status_code < 500, response.text
    operation.validate_response(response)
    assert response.is_success or response.json()["detail"][0]["loc"][0] in ("query", "body", "header")


@pytest.mark.parametrize("mode", GenerationMode)
def test_requests_from_the_schema_get_answers_that_fit_it(server, schema, mode):
    operations = [result.ok() for result in schema.get_all_operations()]
    assert len(operations) == 25
    for operation in operations:
        if operation.method == "post" or list(operation.iter_parameters()):

            @SEEDED
            @given(operation.as_strategy(generation_mode=mode))
            def ask(case):
                sent = case.as_transport_kwargs(base_url="http://127.0.0.1")
                if isinstance(sent.get("data"), bytes | str):
                    sent["content"] = sent.pop("data")
                names = ("method", "url", "params", "headers", "json", "content")
                check(case.operation, server.client.request(**{name: sent[name] for name in names if name in sent}))

            ask()
        else:
            check(operation, server.client.get(operation.path))


def test_odd_values_for_the_models_own_ids_and_columns(server, schema):
    """The schema knows no ID or column, so most of its requests stop short of the model."""
    users = st.sampled_from(server.model.user_ids_.tolist())
    items = st.sampled_from(server.model.item_ids_.tolist())
    number = st.floats(allow_nan=False, allow_infinity=False)
    one = st.booleans() | st.integers() | number | st.text() | st.sampled_from(["jazz", "3", "2024-03-01", "nan", ""])
    value = one | st.lists(one, max_size=3)
    column = st.sampled_from(["genre", "price", "name"])
    rules = {
        "where": st.lists(st.tuples(column, st.sampled_from(["==", "!=", "<", "in", "not in"]), value), max_size=1),
        "max_per": st.tuples(column, st.integers(1, 10**9)),
        "candidates": st.lists(items, max_size=5),
        "diversity": st.floats(0, 1),
        "reasons": st.booleans(),
        "exclude_seen": st.booleans(),
    }
    visitor = {
        "items": st.lists(items, max_size=5) | st.dictionaries(items, number, max_size=5),
        "friends": st.lists(users, max_size=3),
        "features": st.dictionaries(st.sampled_from(["club", "user", "age"]), value),
    }
    requests = st.fixed_dictionaries({"user": users}, optional=rules) | st.fixed_dictionaries(
        {}, optional=visitor | rules
    )
    moments = st.datetimes().map(str) | number
    event = st.fixed_dictionaries({"user": users, "item": items}, optional={"value": number, "time": moments})

    @settings(SEEDED, max_examples=EXAMPLES * 4)
    @given(requests, event)
    def ask(request, event):
        check(schema["/v1/recommendations"]["POST"], server.client.post("/v1/recommendations", json=request))
        check(schema["/v1/events"]["POST"], server.client.post("/v1/events", json={"events": [event]}))
        for path in ("/v1/recommendations", "/v1/history", "/v1/explanation", "/v1/similar"):
            ids = [one.name for one in schema[path]["GET"].iter_parameters() if one.name in ("user", "item")]
            response = server.client.get(path, params={name: event[name] for name in ids})
            assert response.is_success, response.text
            check(schema[path]["GET"], response)

    ask()
