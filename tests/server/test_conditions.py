import pytest

import kithrec as kr


@pytest.fixture(scope="module")
def server(serve):
    catalogue = {
        "id": [1, 2, 3],
        "tags": ["hidden|sale", "sale", ""],
        "price": ["$9.50", "$1,200.00", "$30"],
        "added": ["2025-06-10 22:00-05:00", "2025-06-10 09:00-05:00", "2025-06-11 09:00-05:00"],
    }
    data = kr.Interactions.from_frame({"user": [1, 2, 3], "item": [1, 2, 3]}, item_features=catalogue)
    return serve(kr.Popularity().fit(data))


@pytest.mark.parametrize(
    ("condition", "items"),
    [(["tags", "!=", "hidden"], [2, 3]), (["price", "<", "$1,000"], [1, 3]), (["added", "<=", "2025-06-10"], [1, 2])],
)
def test_a_condition_means_what_it_does_in_python(server, condition, items):
    answer = server.post("recommendations", items=[], where=[condition])
    assert sorted(int(row["item"]) for row in answer["items"]) == items
