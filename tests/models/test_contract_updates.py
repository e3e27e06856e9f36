"""What every model does with new events, and with a warm start."""

import copy

import numpy as np
import pytest

import kithrec as kr
from tests.support import interactions, links, refused, table, triples

FAN, OTHER = "jazz-fan-001", "folk-fan-001"


@pytest.fixture
def own(model):
    return copy.deepcopy(model)


def history(model):
    return triples(model._state.as_data())


def vector_of(model, user):
    return model.user_embeddings_[model.user_ids_.tolist().index(user)]


def test_new_events_join_the_stored_history(own, model, train):
    seen, fresh = next(item for user, item in triples(train) if user == FAN), model.recommend(FAN, 1)["item"].item()
    assert own.update(interactions((FAN, fresh, 2), (FAN, seen, 3), ("a newcomer", seen, 1))) is own
    merged = {(FAN, fresh): 2, (FAN, seen): triples(train)[FAN, seen] + 3, ("a newcomer", seen): 1}
    assert history(own) == triples(train) | merged
    assert own.user_ids_.tolist() == [*model.user_ids_, "a newcomer"]
    assert not {fresh, seen} & set(own.recommend(FAN, 1000)["item"])
    assert own.params_ == model.params_


def test_a_touched_user_gets_the_vector_of_their_whole_history(own, model):
    liked = ["jazz-001", "jazz-002", "jazz-003"]
    own.update(table(*[(user, item) for user in ("newcomer", FAN) for item in liked]))
    encoded = own.transform(own._state.as_data())
    for user in ("newcomer", FAN):
        row = own.user_ids_.tolist().index(user)
        np.testing.assert_allclose(own.user_embeddings_[row], encoded[row], atol=2e-3)
    if not own._uses_friends:
        np.testing.assert_array_equal(vector_of(own, OTHER), vector_of(model, OTHER))
    untouched = ~np.isin(model.item_ids_, liked)
    np.testing.assert_array_equal(own.item_embeddings_[untouched], model.item_embeddings_[untouched])


def test_a_new_item_is_placed_or_the_model_says_that_it_cannot(own, model, train):
    fans = [user for user in train.user_ids if user.startswith("jazz")]
    events = table(*[(fan, "new record") for fan in fans[1:]])
    if not own._places_items:
        with refused("cannot place 1 new item .*refit=True"):
            own.update(events)
        assert own.fit_id_ == model.fit_id_
    own.update(events, refit=not own._places_items)
    assert own.item_ids_.tolist() == [*model.item_ids_, "new record"]
    assert own.score(fans[0], "new record") > own.score(fans[0], "unused")


def test_removal_erases_every_trace(own, train, tmp_path):
    own.update(table((FAN, "jazz-002")), remove_users=FAN, remove_items=["jazz-001"]).save(tmp_path / "m.kith")
    assert history(own) == {pair: v for pair, v in triples(train).items() if pair[0] != FAN and pair[1] != "jazz-001"}
    if own._uses_friends:
        assert links(own._state.as_data()) == {link for link in links(train) if FAN not in link}
    assert FAN.encode() not in (tmp_path / "m.kith").read_bytes()
    assert "jazz-001" not in set(own.recommend(n=1000, exclude_seen=False)["item"])
    assert kr.load(tmp_path / "m.kith").recommend().equals(own.recommend())
    with refused("does not know the user", KeyError):
        own.recommend(FAN)


def test_new_friends(own, model):
    friends = {"user": ["newcomer"], "friend": [FAN]}
    if not own._uses_friends:
        with pytest.warns(kr.KithrecWarning, match="does not use friends"):
            own.update(friends=friends)
        assert own.fit_id_ == model.fit_id_
        return
    own.update(friends=friends)
    assert links(own._state.as_data()) == links(model._state.as_data()) | {("newcomer", FAN), (FAN, "newcomer")}
    row = own.transform(own._state.as_data())[-1]
    np.testing.assert_allclose(vector_of(own, "newcomer"), row, atol=2e-3)


@pytest.mark.parametrize(
    ("arguments", "message", "builtin"),
    [
        ({}, "nothing to update", ValueError),
        ({"new_events": {"user": [None], "item": ["jazz-001"]}}, "no user|missing|no ID|blank", ValueError),
        ({"new_events": "absent.csv"}, "does not exist", FileNotFoundError),
        ({"new_events": table((FAN, "jazz-001")), "remove_users": "stranger"}, "does not know", KeyError),
    ],
)
def test_a_failed_update_leaves_the_model_as_it_was(own, arguments, message, builtin):
    before = own._state
    with refused(message, builtin):
        own.update(**arguments)
    assert own._state is before


def test_a_failure_in_the_middle_changes_no_array(own, model, monkeypatch):
    revise = type(own)._revise

    def fail(self, change, threads):
        revise(self, change, threads)
        raise MemoryError

    monkeypatch.setattr(type(own), "_revise", fail)
    with pytest.raises(MemoryError):
        own.update(table((FAN, "folk-001")), friends={"a": [FAN], "b": [OTHER]} if own._uses_friends else None)
    np.testing.assert_equal(own._state.learned, model._state.learned)


def test_everyone_cannot_be_removed(own):
    with refused("no like"):
        own.update(remove_users=own.user_ids_)


def test_an_integer_model_refuses_a_text_id_and_appends_in_order(make):
    model = make().fit(kr.datasets.synthetic(users=40, items=20, events=300, friends=4, random_state=0))
    with refused('ids="text"'):
        model.update(table(("x", 1)))
    assert model.update(table(("-5", "1"), (1000, 2))).user_ids_[-2:].tolist() == [-5, 1000]


@pytest.mark.usefixtures("needs_epochs")
def test_a_warm_refit_keeps_the_basis(make, small):
    old = make(epochs=20).fit(small)
    warm = copy.deepcopy(old).set_params(random_state=1, epochs=3).update(table(("newcomer", "jazz-001")), refit=True)
    before, after = (one.item_embeddings_.ravel() for one in (old, warm))
    assert warm.fit_id_ != old.fit_id_
    assert before @ after / np.linalg.norm(before) / np.linalg.norm(after) > 0.9
    with refused("cannot change factors"):
        warm.set_params(factors=3).fit(small, warm_start=True)


def test_new_events_are_read_as_the_training_data_was(write, tmp_path):
    options = {"user": "who", "item": "what", "value": "event", "value_map": {"view": 1, "buy": 5, "undo": 0}}
    data = kr.Interactions.read(write("what,who,event\n1,7,view\n2,7,buy\n1,8,buy\n"), aggregate="last", **options)
    kr.WMF().fit(data).save(tmp_path / "m.kith")
    model = kr.load(tmp_path / "m.kith").update(write("event,who,what\nbuy,7,1\nundo,7,2\n", "today.csv"))
    assert history(model) == {(7, 1): 5, (8, 1): 5}
