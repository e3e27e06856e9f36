"""What every model does with new events, and with a warm start."""

import copy

import numpy as np
import pytest

import kithrec as kr
from kithrec.models.internals import algorithm_of, state_of
from tests.models.kinds import with_epochs, without_epochs
from tests.support import arrays_of, interactions, links, refused, table, training_data, triples, uses_friends

FAN = "jazz-fan-001"
OTHER = "folk-fan-001"


@pytest.fixture
def twin(model):
    return copy.deepcopy(model)


def history(model):
    return triples(training_data(model))


def vector_of(model, user):
    return model.user_embeddings_[model.user_ids_.tolist().index(user)]


def test_new_events_join_the_stored_history(twin, model, train):
    seen = next(item for user, item in triples(train) if user == FAN)
    fresh = model.recommend(FAN, 1)["item"].item()
    assert twin.update(interactions((FAN, fresh, 2), (FAN, seen, 3), ("a newcomer", seen, 1))) is twin
    merged = {(FAN, fresh): 2, (FAN, seen): triples(train)[FAN, seen] + 3, ("a newcomer", seen): 1}
    assert history(twin) == triples(train) | merged
    assert twin.user_ids_.tolist() == [*model.user_ids_, "a newcomer"]
    assert not {fresh, seen} & set(twin.recommend(FAN, 1000)["item"])
    assert twin.params_ == model.params_


@with_epochs
def test_a_touched_user_gets_the_vector_of_their_whole_history(twin, model):
    liked = ["jazz-001", "jazz-002", "jazz-003"]
    twin.update(table(*[(user, item) for user in ("newcomer", FAN) for item in liked]))
    encoded = twin.transform(training_data(twin))
    for user in ("newcomer", FAN):
        row = twin.user_ids_.tolist().index(user)
        np.testing.assert_allclose(twin.user_embeddings_[row], encoded[row], atol=2e-3)
    if not uses_friends(twin):
        np.testing.assert_array_equal(vector_of(twin, OTHER), vector_of(model, OTHER))
    untouched = ~np.isin(model.item_ids_, liked)
    np.testing.assert_array_equal(twin.item_embeddings_[untouched], model.item_embeddings_[untouched])


@without_epochs
def test_an_update_without_epochs_is_a_fresh_fit(twin, kind):
    twin.update(table(("newcomer", "jazz-001"), (FAN, "new record")), remove_items="folk-001")
    assert twin.recommend().equals(kind(**twin.params_).fit(training_data(twin)).recommend())


def test_a_new_item_is_placed_or_the_model_says_that_it_cannot(twin, model, train):
    fans = [user for user in train.user_ids if user.startswith("jazz")]
    events = table(*[(fan, "new record") for fan in fans[1:]])
    if not algorithm_of(twin).places_new_items:
        with refused("cannot place 1 new item .*refit=True"):
            twin.update(events)
        assert twin.fit_id_ == model.fit_id_
    twin.update(events, refit=not algorithm_of(twin).places_new_items)
    assert twin.item_ids_.tolist() == [*model.item_ids_, "new record"]
    assert twin.score(fans[0], "new record") > twin.score(fans[0], "unused")


def test_removal_erases_every_trace(twin, train, tmp_path):
    twin.update(table((FAN, "jazz-002")), remove_users=FAN, remove_items=["jazz-001"]).save(tmp_path / "m.kith")
    assert history(twin) == {pair: v for pair, v in triples(train).items() if pair[0] != FAN and pair[1] != "jazz-001"}
    if uses_friends(twin):
        assert links(training_data(twin)) == {link for link in links(train) if FAN not in link}
    assert FAN.encode() not in (tmp_path / "m.kith").read_bytes()
    assert "jazz-001" not in set(twin.recommend(n=1000, exclude_seen=False)["item"])
    assert kr.load(tmp_path / "m.kith").recommend().equals(twin.recommend())
    with refused("does not know the user", KeyError):
        twin.recommend(FAN)


def test_new_friends(twin, model):
    friends = {"user": ["newcomer"], "friend": [FAN]}
    if not uses_friends(twin):
        with pytest.warns(kr.KithrecWarning, match="does not use friends"):
            twin.update(friends=friends)
        assert twin.fit_id_ == model.fit_id_
        return
    twin.update(friends=friends)
    assert links(training_data(twin)) == links(training_data(model)) | {("newcomer", FAN), (FAN, "newcomer")}
    row = twin.transform(training_data(twin))[-1]
    np.testing.assert_allclose(vector_of(twin, "newcomer"), row, atol=2e-3)


@pytest.mark.parametrize(
    ("arguments", "message", "builtin"),
    [
        ({}, "nothing to update", ValueError),
        ({"new_events": {"user": [None], "item": ["jazz-001"]}}, "no user|missing|no ID|blank", ValueError),
        ({"new_events": "absent.csv"}, "does not exist", FileNotFoundError),
        ({"new_events": table((FAN, "jazz-001")), "remove_users": "stranger"}, "does not know", KeyError),
    ],
)
def test_a_failed_update_leaves_the_model_as_it_was(twin, arguments, message, builtin):
    before = state_of(twin)
    with refused(message, builtin):
        twin.update(**arguments)
    assert state_of(twin) is before


def test_a_failure_in_the_middle_changes_no_array(twin, model, monkeypatch):
    update = algorithm_of(twin).update

    def fail(*arguments):
        update(*arguments)
        raise MemoryError

    monkeypatch.setattr(algorithm_of(twin), "update", fail)
    with pytest.raises(MemoryError):
        twin.update(table((FAN, "folk-001")), friends={"a": [FAN], "b": [OTHER]} if uses_friends(twin) else None)
    np.testing.assert_equal(arrays_of(twin), arrays_of(model))


def test_everyone_cannot_be_removed(twin):
    with refused("no like"):
        twin.update(remove_users=twin.user_ids_)


def test_an_integer_model_refuses_a_text_id_and_appends_in_order(make):
    model = make().fit(kr.datasets.synthetic(users=40, items=20, events=300, friends=4, random_state=0))
    with refused('ids="text"'):
        model.update(table(("x", 1)))
    assert model.update(table(("-5", "1"), (1000, 2))).user_ids_[-2:].tolist() == [-5, 1000]


@with_epochs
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
