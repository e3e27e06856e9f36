import copy
import weakref

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kithrec as kr
from kithrec.data.interactions import as_dataset
from kithrec.models.als.training import AlsTrainer
from kithrec.models.blend import training
from kithrec.models.blend.holdout import hold_out
from kithrec.models.internals import algorithm_of, state_of
from tests.reference.rank import top_n
from tests.support import refused

USERS = 400
ITEMS = 200


def planted(cause, users=USERS):
    """A log in which one cause explains most events."""
    rng = np.random.default_rng(0)
    rows = []
    for user in range(users):
        staples = rng.choice(ITEMS, 3)
        item = rng.integers(ITEMS)
        for time in np.sort(rng.random(20)):
            choices = {
                "sequence": (item + 1) % ITEMS,
                "habit": rng.choice(staples),
                "fashion": int(time * 4) * 50 + rng.integers(8),
                "taste": user % 10 * 20 + rng.integers(20),
            }
            item = choices[cause] if rng.random() < 0.7 else rng.integers(ITEMS)
            rows.append((user, item, time))
    return kr.Interactions.from_frame(pd.DataFrame(rows, columns=["user", "item", "time"]), time="time")


@pytest.fixture(scope="module")
def walks():
    return planted("sequence")


@pytest.fixture(scope="module")
def walker(walks):
    return kr.Blend(factors=16, random_state=0).fit(walks)


@pytest.mark.parametrize("cause", ["sequence", "habit", "fashion", "taste"])
@pytest.mark.slow
def test_it_matches_whichever_rule_suits_the_log(cause):
    train, test = kr.split.by_time(planted(cause, 4 * USERS), test_size=0.1)
    models = kr.Blend(random_state=0), kr.WMF(random_state=0), kr.ItemKNN(), kr.Trending(), kr.Repeat()
    blend, *singles = (
        kr.evaluate(model.fit(train), test, metrics="recall@5", exclude_seen=False)["recall@5"] for model in models
    )
    assert blend > 0.93 * max(singles)
    assert blend > 1.5 * min(singles)


@pytest.mark.parametrize(
    ("cause", "column", "word"),
    [("sequence", "new_items", "follows"), ("habit", "own_items", "visit"), ("fashion", "new_items", "trend")],
)
def test_the_weights_name_the_cause(cause, column, word):
    weights = kr.Blend(factors=16, random_state=0).fit(planted(cause)).weights_
    assert weights[column].sum() == pytest.approx(1, abs=1e-3)
    assert word in weights.set_index("signal")[column].idxmax()


def test_without_times_only_some_signals_are_shown(small):
    assert not kr.Blend(random_state=0).fit(small).weights_["signal"].str.contains("trend|visit|follows").any()


def test_a_session_is_read_oldest_first(walker):
    assert walker.recommend_for([20, 120], n=1)["item"].item() == 121
    assert walker.recommend_for([120, 20], n=1)["item"].item() == 21


@pytest.mark.parametrize("when", [{"time": [1.0]}, {}], ids=["with a time", "without"])
def test_a_new_event_changes_the_next_list(walker, when):
    item = next(one for one in range(ITEMS) if {one, one + 1} <= set(walker.recommend(7, n=ITEMS)["item"][100:]))
    event = kr.Interactions.from_frame({"user": [7], "item": [item]} | when, **{name: name for name in when})
    assert copy.deepcopy(walker).update(event).recommend(7, n=1)["item"].item() == item + 1


@pytest.mark.parametrize("exclude_seen", [True, False])
def test_lists_with_times_are_exact(walker, walks, exclude_seen):
    scores = walker.score(*np.indices((USERS, ITEMS)).reshape(2, -1)).reshape(USERS, ITEMS)
    left_out = (walks.matrix.toarray() > 0) & exclude_seen
    left_out[:, ::3] = True
    found = walker.recommend(n=8, exclude_seen=exclude_seen, deny=range(0, ITEMS, 3))
    assert found["item"].tolist() == [item for best in top_n(scores, left_out, 8) for item in best]


def test_an_explanation_adds_up_by_signal_and_item(walker, walks):
    events = walks.to_frame()
    for user in range(10):
        last = events.query("user == @user")["item"].iloc[-1]
        for item in ((last + 1) % ITEMS, last):
            shares = walker.explain(user, item)
            assert shares["share"].sum() == pytest.approx(walker.score(user, item).item(), abs=1e-3)
            assert "remainder" not in set(shares["kind"])
        follows = walker.explain(user, (last + 1) % ITEMS).query("signal == 'what follows'")
        assert follows["id"].iloc[0] == last


@pytest.mark.parametrize("base", ["MF", "ExpoMF", "RBM", "SocialWMF", "SocialRBMWing", "SocialRBMDeep", "NVDM"])
def test_any_factor_model_is_a_base(base, small, tmp_path):
    settings = {"factors": 6, "epochs": 3, "random_state": 0}
    alone = getattr(kr, base)(**settings)
    blend = kr.Blend(base=alone).fit(small)
    assert not hasattr(alone, "params_")
    assert_allclose(blend.item_embeddings_, alone.fit(small).item_embeddings_, atol=1e-6)
    blend.save(tmp_path / "m.kith")
    assert kr.load(tmp_path / "m.kith").recommend().equals(blend.recommend())
    user, item = blend.recommend(n=1).iloc[0][["user", "item"]]
    assert blend.explain(user, item)["share"].sum() == pytest.approx(blend.score(user, item).item(), abs=1e-3)


@pytest.mark.parametrize("base", [kr.ItemKNN(), "popularity", "blend", "svd", 3])
def test_other_bases_are_refused(base, small):
    with pytest.raises(kr.InputError, match="base must be a factor model"):
        kr.Blend(base=base).fit(small)


def test_a_social_base_needs_friends(small):
    with refused("needs a friendship graph"):
        kr.Blend(base="social-wmf").fit(small.matrix)


def test_friends_give_a_newcomer_a_list_of_their_own(small):
    model = kr.Blend(random_state=0).fit(small)
    fans = [user for user in small.user_ids if user.startswith("folk")][:8]
    found = model.recommend_for(friends=fans, n=5)["item"]
    assert found.str.startswith("folk").sum() > model.recommend_for(n=5)["item"].str.startswith("folk").sum()


def test_too_little_data_gives_fixed_weights_and_says_so(notes):
    log = kr.Interactions.from_frame({"user": [1, 1, 2, 3, 4], "item": ["tea", "jam", "tea", "oats", "oats"]})
    assert kr.Blend().fit(log).recommend(2)["item"][0] == "jam"
    assert "too little data to learn the weights" in notes.text


def test_export_says_that_it_is_the_dense_part(walker):
    with pytest.warns(kr.KithrecWarning, match="only the dense part"):
        arrays = walker.export()
    assert (len(arrays["user_vectors"]), len(arrays["item_vectors"])) == (USERS, ITEMS)


def test_a_timed_fit_resumes_from_its_checkpoint(walker, walks, tmp_path):
    kr.Blend(factors=16, epochs=2, random_state=0).fit(walks, checkpoint=tmp_path / "state")
    resumed = kr.Blend(factors=16, random_state=0).fit(walks, checkpoint=tmp_path / "state")
    assert resumed.fit_id_ == walker.fit_id_


@pytest.mark.parametrize(("base", "times"), [("WMF", 1), ("SocialWMF", 1), ("RBM", 3)])
def test_the_weights_are_learned_again_for_each_epoch_only_where_the_base_needs_it(base, times, small, monkeypatch):
    learn = training.learn_mixture
    calls = []
    monkeypatch.setattr(training, "learn_mixture", lambda *arguments: calls.append(1) or learn(*arguments))
    kr.Blend(base=base, factors=4, epochs=3, random_state=0).fit(small, callback=lambda *_: None)
    assert len(calls) == times


def test_the_past_is_freed_before_all_the_data_is_counted(walks, monkeypatch):
    learn = training.learn_mixture
    count = training.count_statistics
    of_past = []
    alive = []

    def learn_and_watch(signal_set, holdout, *rest):
        sources = signal_set.sources
        arrays = sources.base.item_vectors, sources.statistics.by_name["neighbours"].values, holdout.past.rows.values
        of_past.extend(map(weakref.ref, arrays))
        return learn(signal_set, holdout, *rest)

    def look_and_count(*arguments):
        alive.append([array() is not None for array in of_past])
        return count(*arguments)

    monkeypatch.setattr(training, "learn_mixture", learn_and_watch)
    monkeypatch.setattr(training, "count_statistics", look_and_count)
    kr.Blend(factors=4, random_state=0).fit(walks)
    assert alive == [[], [False] * 3]


def test_an_interrupted_fit_keeps_the_learned_weights(walker, walks, monkeypatch):
    run_epoch = AlsTrainer.run_epoch

    def interrupt(trainer):
        if trainer.epochs_done == 7:  # Past the end of the holdout's fit.
            raise KeyboardInterrupt
        run_epoch(trainer)

    monkeypatch.setattr(AlsTrainer, "run_epoch", interrupt)
    with pytest.raises(KeyboardInterrupt):
        (model := kr.Blend(factors=16, epochs=9, random_state=0)).fit(walks)
    assert model.params_["epochs"] == 7
    assert_array_equal(*(state_of(one).weights.mixture.weights for one in (model, walker)))


@pytest.mark.parametrize("horizon", [0, 0.1])
def test_the_holdout_knows_nothing_of_its_targets(horizon):
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"user": np.arange(3000) // 10, "item": np.arange(3000) * 7 % 101, "time": rng.random(3000)})
    data = algorithm_of(kr.Blend).training_data(as_dataset(kr.Interactions.from_frame(log, time="time")), {})
    holdout = hold_out(data, horizon, 0)
    assert holdout.sessions.targets.n_rows > 100
    for rows, targets in (holdout.lists, holdout.sessions):
        assert not holdout.past.rows.contains(rows.user_numbers[targets.row_numbers()], targets.indices).any()
        assert not rows.history.contains(targets.row_numbers(), targets.indices).any()
    assert_array_equal(holdout.past.log.sums(101).indices, holdout.past.rows.indices)


@pytest.mark.parametrize("aggregate", ["max", "last"])
def test_the_holdouts_values_do_not_tell_which_pairs_recur(aggregate):
    log = kr.Interactions.from_frame(planted("habit").to_frame(), value="value", time="time", aggregate=aggregate)
    holdout = hold_out(algorithm_of(kr.Blend).training_data(as_dataset(log), {}), 0.1, 0)
    assert set(holdout.past.rows.values) == set(holdout.sessions.rows.history.values) == {1}


def test_one_parameter_of_the_base_can_be_set(small):
    base = kr.MF(factors=3)
    model = kr.Blend(base=base).set_params(base__regularization=2).fit(small)
    assert (model.params_["base"]["regularization"], model.params_["factors"], base.regularization) == (2, 3, None)
    with refused('no parameter "alpha"'):
        model.set_params(base__alpha=1)
