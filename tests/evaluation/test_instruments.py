import numpy as np
import pytest
import scipy.sparse as sp
from scipy.stats import ttest_rel

import kithrec as kr
from tests.support import interactions, refused


def test_friend_map_matches_a_full_ranking(small):
    model = kr.WMF(random_state=0).fit(small)
    ranked = model.similar_users(n=1000)
    friends = small.friends.toarray()
    averages = []
    for row, user in enumerate(small.user_ids):
        hits = ranked.loc[ranked["user"] == user, "similar"].isin(small.user_ids[friends[row] > 0]).to_numpy()
        if hits.any():
            averages.append((hits.cumsum() / np.arange(1, len(hits) + 1))[hits].mean())
    assert kr.social.friend_map(model, small) == pytest.approx(np.mean(averages))
    assert kr.social.friend_map(model, small, most_users=80) == pytest.approx(np.mean(averages), rel=0.2)
    assert kr.social.friend_map(model, kr.social.rewire(small, random_state=0)) < 0.7 * np.mean(averages)


def test_friend_map_gives_no_credit_for_ties():
    """With no vectors all three others tie. User 0 has two friends among them, and users 1 and 2 have one."""
    data = kr.Interactions.from_matrix(sp.eye_array(4), friends={"a": [0, 0], "b": [1, 2]})
    assert kr.social.friend_map(kr.Popularity().fit(data), data) == pytest.approx((2 / 3 + 1 / 3 + 1 / 3) / 3)
    with refused("No two of the model's users are friends"):
        kr.social.friend_map(kr.Popularity().fit(interactions(("x", 1))), data)


def test_the_t_test_matches_scipy_by_position_and_by_user(small):
    train, test = kr.split.per_user(small, random_state=0)
    first = kr.evaluate(kr.WMF(random_state=0).fit(train), test)
    second = kr.evaluate(
        kr.Popularity().fit(train), kr.Interactions.from_frame(test.to_frame())
    )  # Users in another order.
    columns = first.per_user["map@20"].sort_index(), second.per_user["map@20"]
    expected = ttest_rel(*columns)
    for found in (kr.paired_t_test(first, second, metric="map@20"), kr.paired_t_test(*map(list, columns))):
        assert (found.p_value, *found.interval) == pytest.approx(
            (expected.pvalue, *expected.confidence_interval()), rel=1e-9, abs=0
        )
        assert (found.difference, found.pairs) == (
            pytest.approx(first["map@20"] - second["map@20"]),
            len(first.per_user),
        )
    assert kr.paired_t_test(first, first).p_value == 1
    with refused("They share: recall@20"):
        kr.paired_t_test(first, second, metric="coverage@20")
    with refused("different users"):
        kr.paired_t_test(
            first, kr.evaluate(kr.Popularity().fit(train), kr.Interactions.from_frame(test.to_frame()[:9]))
        )


@pytest.mark.parametrize(("first", "second"), [([1], [2]), ([1, 2], [1, 2, 3]), ([1, np.nan], [1, 2]), (1, 2)])
def test_a_t_test_of_what_does_not_pair(first, second):
    with refused("A paired t-test"):
        kr.paired_t_test(first, second)
