import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal

import kithrec as kr
from kithrec.models.internals import state_of

TASTES = 6
USERS = 240
ITEMS = 180
KINDS = ["category", "tags", "number", "date", "text", "vector"]
NEW_ITEMS = np.arange(ITEMS, ITEMS + 2 * TASTES)
NEW_USERS = np.arange(USERS, USERS + 2 * TASTES)


def events(times=True, users=USERS):
    """A user's or an item's taste is its ID modulo TASTES. Items arrive throughout the log."""
    rng = np.random.default_rng(0)
    who = np.arange(users).repeat(12)
    when = rng.random(len(who))
    tastes = np.where(rng.random(len(who)) < 0.9, who, rng.integers(TASTES, size=len(who))) % TASTES
    items = tastes + TASTES * (rng.random(len(who)) * (0.5 + when / 2) * (ITEMS // TASTES)).astype(int)
    return pd.DataFrame({"user": who, "item": items} | ({"time": when} if times else {}))


def described(ids, kinds=("category", "text", "vector")):
    rng = np.random.default_rng(ids[0])
    tastes = np.asarray(ids) % TASTES
    words = np.array(["jazz", "folk", "metal", "opera", "disco", "blues"])[tastes]
    columns = {
        "category": words,
        "tags": [[word, f"shelf{rng.integers(4)}"] for word in words],
        "number": 10.0**tastes + rng.random(len(ids)),
        "date": [f"20{10 + 2 * taste}-03-{rng.integers(10, 28)}" for taste in tastes],
        "text": [
            f"a {word} record, pressing{one} of label{rng.integers(9)}" for word, one in zip(words, ids, strict=True)
        ],
        "vector": list(3 + np.eye(TASTES)[tastes] + rng.normal(0, 0.1, (len(ids), TASTES))),
    }
    return pd.DataFrame({"id": ids} | {kind: columns[kind] for kind in kinds})


def read(frame, **features):
    return kr.Interactions.from_frame(frame, time="time" if "time" in frame else None, **features)


def blend(**settings):
    return kr.Blend(**{"factors": 6, "epochs": 3, "random_state": 0} | settings)


def catalogue(ids):
    return described(ids).assign(price=np.asarray(ids) % 7 + 0.5, stock=np.asarray(ids) % 5)


def share_in_taste(lists, asked="user", given="item"):
    return (lists[asked] % TASTES == lists[given] % TASTES).mean()


def assert_same_lists(model, other, **options):
    assert_frame_equal(model.recommend(**options), other.recommend(**options), check_exact=True)


@pytest.fixture(scope="module")
def shop():
    """Its last items and users have only features."""
    items = catalogue(np.arange(ITEMS + TASTES))
    return read(events(), item_features=items, user_features=described(np.arange(USERS + TASTES), ["category"]))


@pytest.fixture(scope="module")
def fitted(shop):
    return blend().fit(shop)


@pytest.fixture
def model(fitted):
    """With more of both, from an update."""
    users = described(NEW_USERS[TASTES:], ["category"])
    return copy.deepcopy(fitted).update(item_features=catalogue(NEW_ITEMS[TASTES:]), user_features=users)


@pytest.mark.parametrize(("kind", "times"), [*((kind, True) for kind in KINDS), ("text", False)])
def test_a_new_item_has_neighbours_and_is_recommended_among_old_ones(kind, times):
    data = read(events(times), item_features=described(np.arange(ITEMS), [kind]), item_feature_kinds={kind: kind})
    model = blend().fit(data).update(item_features=described(NEW_ITEMS, [kind]))
    similar = model.similar_items(NEW_ITEMS, 5, deny=NEW_ITEMS)
    assert len(similar) == 5 * len(NEW_ITEMS)
    assert share_in_taste(similar, *similar.columns[:2]) > 0.8
    assert share_in_taste(model.recommend(n=2, allow=NEW_ITEMS)) > 0.8
    lists = model.recommend(n=15)
    new = lists[lists["item"] >= ITEMS]
    assert 0.03 < len(new) / len(lists) < 0.3
    assert share_in_taste(new) > 0.8


def test_a_user_with_only_features_gets_their_taste(model):
    lists = model.recommend(NEW_USERS)
    assert share_in_taste(lists) > 0.9
    nobody = model.recommend(NEW_USERS + 60, on_unknown="popular")
    assert share_in_taste(nobody) == pytest.approx(1 / TASTES)
    table = described(np.append(0, NEW_USERS + 60), ["category"])
    strangers = read(events()[:1], user_features=table.assign(other=1)[["id", "other", "category"]])
    theirs = model.recommend_for(strangers).query("user > 0")
    assert_array_equal(theirs[["item", "score"]], lists[["item", "score"]])
    one = model.recommend_for(features={"Category": table["category"][1]})
    assert_array_equal(one[["item", "score"]], lists[["item", "score"]][: len(one)])
    with pytest.raises(kr.InputError, match=r'no column "age".*category'):
        model.recommend_for(features={"age": 31})


def test_shuffled_features_do_no_harm():
    rng = np.random.default_rng(0)
    items = described(np.arange(ITEMS), KINDS).assign(id=rng.permutation(ITEMS))
    users = described(np.arange(900), ["category"]).assign(id=rng.permutation(900))
    recalls = []
    for features in ({}, {"item_features": items, "user_features": users}):
        train, test = kr.split.by_time(read(events(users=900), **features), test_size=0.25)
        recalls.append(kr.evaluate(blend().fit(train), test, metrics="recall@25")["recall@25"])
    assert recalls[0] > 0.5
    assert recalls[1] > 0.99 * recalls[0]


def test_stock_and_prices_change_the_filters_and_no_score(model):
    before = copy.deepcopy(model)
    model.update(item_features=pd.DataFrame({"id": [3, ITEMS, NEW_ITEMS[-1]], "price": 999.0, "stock": 0}))
    assert_same_lists(model, before, n=1000, exclude_seen=False)
    dear = model.recommend(0, where=[("price", ">", 100)], exclude_seen=False)
    assert set(dear["item"]) == {3, ITEMS, NEW_ITEMS[-1]}


def test_scores_lists_and_explanations_agree(model):
    lists = model.recommend(n=1000, exclude_seen=False)
    assert_array_equal(model.score(lists["user"], lists["item"]), lists["score"])
    for user in (0, USERS, NEW_USERS[-1]):
        for item in (events()["item"][0], 7, ITEMS, NEW_ITEMS[-1]):
            total = model.explain(user, item, n=None)["share"].sum()
            assert total == pytest.approx(model.score(user, item)[0], abs=1e-3)
    shares = model.explain(0, ITEMS, n=None)
    assert shares["signal"].str.startswith("new").any()
    assert "remainder" not in set(shares["kind"])


def test_any_thread_count_gives_the_same_bits(shop, fitted):
    for threads in (1, 3):
        assert_same_lists(blend(threads=threads).fit(shop), fitted, n=30, reasons=True)


def test_a_copy_gives_the_same_lists_and_takes_the_same_updates(model, tmp_path):
    model.save(tmp_path / "model.kith")
    copies = kr.load(tmp_path / "model.kith"), pickle.loads(pickle.dumps(model))
    for one in (model, *copies):
        one.update(item_features=catalogue([600]), user_features=described([600], ["category"]))
    for one in copies:
        assert_same_lists(one, model, n=30, reasons=True)


@pytest.mark.parametrize("who", ["session", "stranger"])
def test_a_file_without_histories_serves_sessions_and_strangers(model, who, tmp_path):
    model.save(tmp_path / "model.kith", histories=False)
    loaded = kr.load(tmp_path / "model.kith")
    asked = [1, ITEMS + 1] if who == "session" else read(events()[:1], user_features=described([0, 999], ["category"]))
    assert_frame_equal(loaded.recommend_for(asked), model.recommend_for(asked), check_exact=True)


def test_a_resumed_fit_gives_the_same_bits(shop, fitted, tmp_path):
    def fail(model, epoch):
        if epoch == 2:
            raise RuntimeError("power cut")

    with pytest.raises(RuntimeError, match="power cut"):
        blend().fit(shop, checkpoint=tmp_path / "checkpoint", callback=fail)
    assert_same_lists(blend().fit(shop, checkpoint=tmp_path / "checkpoint"), fitted)


@pytest.mark.parametrize("way", ["validation", "warm start", "refit", "tune"])
def test_every_way_of_fitting_keeps_the_features(shop, model, way):
    train, validation = kr.split.by_time(shop, test_size=0.2)
    model = {
        "validation": lambda: blend().fit(train, validation=validation),
        "warm start": lambda: model.fit(shop, warm_start=True),
        "refit": lambda: model.update(refit=True),
        "tune": lambda: kr.tune(blend(), shop, trials=2, random_state=0).model,
    }[way]()
    assert share_in_taste(model.recommend(n=1, allow=NEW_ITEMS[:TASTES])) > 0.9
    assert share_in_taste(model.recommend(NEW_USERS[:TASTES])) > 0.9


def test_a_comparison_uses_the_features(shop):
    result = kr.compare(shop, models={"Blend": blend()}, random_state=0)
    scores = result.table.set_index("model")["validation"]
    assert scores["Blend"] > 2 * scores["Popularity"]


def test_removed_users_and_items_leave_the_others_in_place(model, tmp_path):
    gone = [0, 1, ITEMS, NEW_ITEMS[-1]]
    model.update(remove_users=[0, USERS], remove_items=gone, item_features=catalogue([600]))
    model.save(tmp_path / "model.kith")
    model = kr.load(tmp_path / "model.kith")
    assert not model.recommend(n=1000)["item"].isin(gone).any()
    assert share_in_taste(model.recommend(n=1, allow=[*NEW_ITEMS, 600])) > 0.9
    assert share_in_taste(model.recommend(NEW_USERS[1:])) > 0.9
    assert model.update({"user": [10 * USERS], "item": [5]}).recommend(10 * USERS, 1)["item"][0] % TASTES == 5


@pytest.mark.parametrize("base", ["RBM", "SocialWMF"])
def test_any_base_places_new_items_and_users(base):
    friends = pd.DataFrame({"user": np.arange(USERS), "friend": (np.arange(USERS) + TASTES) % USERS})
    features = {"item_features": described(np.arange(ITEMS)), "user_features": described(np.arange(USERS), ["tags"])}
    data = read(events(), friends=friends if "Social" in base else None, **features)
    model = blend(base=base, factors=None, epochs=None).fit(data)
    model.update(events()[:1], item_features=described(NEW_ITEMS), user_features=described(NEW_USERS, ["tags"]))
    assert share_in_taste(model.recommend(np.arange(USERS), n=2, allow=NEW_ITEMS, reasons=True)) > 0.8
    assert share_in_taste(model.recommend(NEW_USERS)) > 0.5
    assert model.explain(0, ITEMS)["share"].sum() == pytest.approx(model.score(0, ITEMS)[0], abs=1e-3)


def test_a_session_of_only_new_items_gets_their_taste(model):
    for item in NEW_ITEMS:
        lists = model.recommend_for([item], n=5, reasons=True)
        assert (lists["item"] % TASTES == item % TASTES).all()
        assert set(lists["reason_id"].dropna()) == {item}


def test_a_new_items_first_event_does_not_bury_it(shop):
    """So small a log leaves the new items' level uncertain, so ranks are medians over five seeds."""
    item = NEW_ITEMS[-1]

    def ranks_by_taste(model):
        ranks = model.recommend(np.arange(USERS), n=1000).query(f"item == {item}")
        return ranks.groupby(ranks["user"] % TASTES)["rank"].median()

    models = [blend(random_state=seed).fit(shop) for seed in range(5)]
    before, after = (
        pd.DataFrame([ranks_by_taste(model.update(**change)) for model in models]).median()
        for change in ({"item_features": catalogue(NEW_ITEMS[TASTES:])}, {"new_events": {"user": [5], "item": [item]}})
    )
    assert after[item % TASTES] <= before[item % TASTES]
    assert after.pop(item % TASTES) < 5  # A user has about 20 items of their taste left.
    assert after.min() > 20
    similar = models[0].similar_items(item, 5)
    assert share_in_taste(similar, *similar.columns[:2]) == 1


def test_an_old_item_can_be_described_later():
    model = blend().fit(read(events(), item_features=described(np.arange(TASTES, ITEMS))))
    model.update(item_features=described(np.arange(TASTES)))
    assert state_of(model).weights.content.is_placed.all()
    assert share_in_taste(model.recommend(n=1, allow=np.arange(TASTES), exclude_seen=False)) > 0.9


TINY = {
    "whole": lambda table: table,
    "one row": lambda table: table[:1],
    "only an unused one": lambda table: table.assign(**{kind: [None] * 5 + [table[kind][5]] for kind in KINDS}),
    "all gaps": lambda table: table.assign(**dict.fromkeys(KINDS)).drop(columns="vector"),
    "one value": lambda table: table.assign(**{kind: [table[kind][0]] * len(table) for kind in KINDS}),
    "half gaps": lambda table: table.assign(**{kind: table[kind].where(table["id"] % 2 == 0, None) for kind in KINDS}),
    "no words": lambda table: table[["id"]].assign(text="the", vector=[np.zeros(TASTES)] * len(table)),
    "huge": lambda table: table.assign(number=1e308 * (-1.0) ** table["id"], vector=table["vector"] * 1e10),
}


@pytest.mark.filterwarnings("ignore::kithrec.errors.KithrecWarning")
@pytest.mark.parametrize("shape", TINY)
@pytest.mark.parametrize(("count", "times"), [(2, False), (10, True)])
def test_tiny_data_gives_full_lists(shape, count, times, tmp_path):
    frame = pd.DataFrame({"user": np.arange(count) % 3, "item": np.arange(count) % 4, "time": np.arange(count)})
    table = TINY[shape](described(np.arange(6), KINDS))
    kinds = {kind: kind for kind in table.columns[1:]}
    features = {
        "item_features": table,
        "user_features": table,
        "item_feature_kinds": kinds,
        "user_feature_kinds": kinds,
    }
    model = kr.Blend(random_state=0).fit(read(frame if times else frame.drop(columns="time"), **features))
    new = described([9], kinds)
    model.update(item_features=new, user_features=new).save(tmp_path / "model.kith")
    model = kr.load(tmp_path / "model.kith")
    lists = model.recommend(exclude_seen=False, reasons=True, diversity=0.2)
    assert len(lists) == len(model.user_ids_) * len(model.item_ids_)
    assert np.isfinite(lists["score"]).all()
    assert model.explain(0, 9)["share"].sum() == pytest.approx(model.score(0, 9)[0], abs=1e-3)
    assert len(model.recommend_for([9], reasons=True)) == len(model.item_ids_) - 1
    assert np.isfinite(model.weights_["weight"]).all()
