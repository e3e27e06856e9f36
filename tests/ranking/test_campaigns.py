"""Boosts, pins, pages, buying again and similar items within a group, against a ranking of every score."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import kithrec as kr
from kithrec._native import kernels
from kithrec._native.search_index import with_bias
from kithrec.models.internals import state_of
from kithrec.models.registry import MODELS
from kithrec.ranking.rules import Rules
from tests.reference import rank
from tests.support import funnel, read_funnel, refused

pytestmark = pytest.mark.filterwarnings("ignore::kithrec.KithrecWarning")

ITEMS = 300
LOG_ODDS = {"Blend", "RBM", "SocialRBMWing", "SocialRBMDeep", "NVDM"}
BOOSTS = [(("margin", ">", 0.7), 3), ([("margin", "<", 0.5), ("tags", "==", "t1")], 0.2), (("margin", "<", 0.02), 1e5)]


def catalogue():
    rng = np.random.default_rng(0)
    tags = ["|".join(f"t{tag}" for tag in rng.choice(8, rng.integers(3), replace=False)) for _ in range(ITEMS)]
    brands = [f"b{number}" if number else None for number in rng.integers(25, size=ITEMS)]
    return pd.DataFrame(
        {"item": range(ITEMS), "margin": rng.random(ITEMS), "brand": brands, "tags": [own or None for own in tags]}
    )


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    users = rng.integers(80, size=3000)
    log = {"user": users, "item": (users % 4 * 60 + rng.geometric(0.02, 3000)) % (ITEMS - 10), "time": range(3000)}
    friends = {"user": range(80), "friend": np.arange(4, 84) % 80}
    return kr.Interactions.from_frame(log, time="time", item_features=catalogue(), friends=friends)


def fitted(name, data):
    if name == "NVDM":
        pytest.importorskip("torch")
    model = MODELS[name]()
    wanted = {"factors": 8, "epochs": 3, "random_state": 0}
    return model.set_params(**{key: wanted[key] for key in wanted.keys() & model.get_params()}).fit(data)


@pytest.fixture(scope="module", params=list(MODELS))
def model(request, data):
    return fitted(request.param, data)


@pytest.fixture(scope="module")
def blend(data):
    return fitted("Blend", data)


def lists(table, by="user", of="item"):
    return {key: rows[of].tolist() for key, rows in table.groupby(by, sort=False)}


def table_of(model):
    return catalogue().set_index("item").loc[model.item_ids_]


def factors_of(table):
    has_tag = table["tags"].str.contains("t1")
    margin = table["margin"]
    parts = np.where(margin > 0.7, 3, 1), np.where((margin < 0.5) & has_tag, 0.2, 1), np.where(margin < 0.02, 1e5, 1)
    return np.prod(parts, axis=0)


def brute_force(model, plain, rules):
    """One user's whole list and its scores, from their `plain` list of everything."""
    table = table_of(model)
    ids = table.index.tolist()
    scores = plain.set_index("item")["score"].reindex(ids).to_numpy(float, copy=True)
    if "boost" in rules:
        scores += np.log(factors_of(table))
    is_open = ~np.isnan(scores) & ~table.index.isin(rules.get("deny", []))
    if "where" in rules:
        is_open &= table["margin"].to_numpy() < 0.9
    if "candidates" in rules:
        is_open &= table.index.isin(rules["candidates"])
    members = np.zeros((len(ids), 0), bool)
    limits = np.zeros(0)
    if "max_per" in rules:
        members = table[rules["max_per"][0]].str.get_dummies().to_numpy(bool)
        limits = np.full(members.shape[1], rules["max_per"][1])
    pins = {ids.index(item): place for item, place in sorted(rules.get("pin", {}).items(), key=lambda pin: pin[1])}
    lifted = np.where(np.isin(np.arange(len(ids)), list(pins)), np.inf, scores)
    ranked = [*pins, *(item for item in np.argsort(-scores, kind="stable").tolist() if item not in pins)]
    ranked = [item for item in ranked if is_open[item]]
    picks = [ranked[place] for place in rank.select(ranked, np.zeros(len(ranked)), members, limits, len(ids))]
    pinned = [item for item in picks if item in pins]
    if "diversity" in rules:
        vectors = state_of(model).item_directions(1)
        picks = rank.diverse(ranked, lifted, members, limits, len(ids), vectors, rules["diversity"], pinned, len(pins))
    whole = [(ids[item], scores[item]) for item in picks if item not in pins]
    if not (rules["exclude_seen"] or "where" in rules):
        whole += [(item, np.nan) for item in rules.get("candidates", []) if item not in ids]
    for item in pinned:
        whole.insert(pins[item] - 1, (ids[item], scores[item]))
    return whole


def random_rules(rng, takes_boosts):
    pinned = rng.choice(ITEMS, 5, replace=False).tolist()
    rules = {
        "pin": dict(zip(pinned, [int(rng.integers(3, 30)), 1, 2, 31, 250], strict=True)),
        "boost": BOOSTS,
        "where": [("margin", "<", 0.9)],
        "max_per": [("brand", 1), ("brand", 3), ("tags", 4)][rng.integers(3)],
        "deny": [pinned[1], *rng.choice(ITEMS, 20).tolist()],
        "diversity": 0.4,
        "candidates": [9002, *pinned[:4], *rng.choice(ITEMS, rng.choice([9, 150])).tolist(), *range(8000, 8030)],
    }
    chosen = {name: value for name, value in rules.items() if rng.random() < (0.7 if name in ("pin", "boost") else 0.4)}
    return {name: chosen[name] for name in chosen if takes_boosts or name != "boost"} | {
        "exclude_seen": bool(rng.integers(2))
    }


@pytest.mark.parametrize("seed", range(12))
def test_pages_are_those_of_brute_force(model, seed):
    rng = np.random.default_rng([seed, list(MODELS).index(type(model).__name__)])
    rules = random_rules(rng, type(model).__name__ in LOG_ODDS)
    users = rng.choice(80, 3, replace=False).tolist()
    visit = {"session": {"user": users[:1], "item": [7]}, "cart": {"user": users[:1], "item": [8]}} if seed % 2 else {}
    plain = model.recommend(users, ITEMS, exclude_seen=rules["exclude_seen"], **visit)
    longer = model.recommend(users, 60, **rules, **visit)
    pages = [model.recommend(users, n, offset=at, **rules, **visit) for at, n in [(0, 1), (1, 9), (10, 15), (25, 35)]]
    for user in users:
        expected = brute_force(model, plain[plain["user"] == user], rules)[:60]
        own = longer[longer["user"] == user].reset_index(drop=True)
        assert own["item"].tolist() == [item for item, _ in expected]
        assert own["rank"].tolist() == list(range(1, len(own) + 1))
        assert_allclose(own["score"], [score for _, score in expected], atol=1e-4)
        joined = pd.concat([page[page["user"] == user] for page in pages], ignore_index=True)
        pd.testing.assert_frame_equal(joined, own, check_dtype=False)


def test_only_models_of_log_odds_take_boosts(model):
    if type(model).__name__ in LOG_ODDS:
        assert table_of(model)["margin"][model.recommend(n=1, boost=(("margin", "<", 0.1), 1e12))["item"]].max() < 0.1
    else:
        with refused("not log-odds"):
            model.recommend(0, boost=BOOSTS)


def test_a_boost_multiplies_a_strangers_scores_and_lifts_unused_items(blend):
    table = table_of(blend)
    plain = blend.recommend_for(n=ITEMS).set_index("item")["score"][table.index]
    factors = factors_of(table)
    expected = (np.where(factors > 1, plain.clip(lower=plain.max() / 1e4), plain) * factors).astype(np.float32)
    found = blend.recommend(["stranger", 0], 40, on_unknown="popular", boost=BOOSTS, pin={5: 41})
    assert (
        lists(found)["stranger"]
        == [item for item in table.index[np.argsort(-expected, kind="stable")] if item != 5][:40]
    )
    assert plain[ITEMS - 1] == 0
    only_that = ("margin", "==", table["margin"][ITEMS - 1])
    assert blend.recommend_for(n=1, boost=[(only_that, 2e4)])["item"].item() == ITEMS - 1


def test_a_large_batch_gets_the_same_campaign(blend):
    rules = {"boost": BOOSTS, "pin": {3: 2, 4: 9}, "where": ("margin", "<", 0.5), "offset": 1}
    many = blend.recommend(list(range(50)) * 21, 3, **rules)
    pd.testing.assert_frame_equal(many[:150], blend.recommend(range(50), 3, **rules))


def test_requests_build_no_index_and_keep_few_campaigns(blend, monkeypatch):
    blend.recommend([0, "stranger"], on_unknown="popular")
    blend.similar_items(0)
    monkeypatch.delattr(kernels, "build_catalogue")
    for number in range(100):
        blend.recommend(
            [0, "stranger"], on_unknown="popular", boost=(("margin", ">", 0.5), 2 + number), pin={number: 1}
        )
    blend.similar_items(range(20), same="brand")
    assert len(state_of(blend).cache[Rules]) <= 32


def test_an_index_with_another_bias_is_the_one_that_the_kernel_builds():
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(100, 6)).astype(np.float32)
    old, new = rng.normal(size=(2, 100)).astype(np.float32)
    found = with_bias(kernels.build_catalogue(vectors, old, 1), new)
    for part, built in zip(found, kernels.build_catalogue(vectors, new, 1), strict=True):
        assert_allclose(part, built, rtol=2e-7)


def test_pins_are_marked_and_unknown_ones_are_told_of(blend):
    rules = {"exclude_seen": False, "reasons": True}
    plain = blend.recommend(0, 5, **rules)
    with pytest.warns(kr.KithrecWarning, match="1 pinned item.*gone"):
        found = blend.recommend(0, 6, pin={"299": 2, "gone": 1}, **rules)
    assert found.iloc[1][["item", "reason"]].tolist() == [299, "pinned"]
    columns = ["item", "score", "reason", "reason_id"]
    pd.testing.assert_frame_equal(found.drop(1)[columns].reset_index(drop=True), plain[columns])
    assert blend.recommend(0, 1, pin={299: 1}, **rules)["reason"].tolist() == ["pinned"]
    assert blend.recommend_arrays(0, 2, pin={299: 3}, offset=1, exclude_seen=False)[0][1] == 299
    rest = blend.recommend(0, candidates=["a", 5, "b", 6, "c"], pin={6: 4}, offset=2, **rules)
    assert rest[["item", "reason"]].to_numpy().tolist() == [["b", "new"], [6, "pinned"], ["c", "new"]]


@pytest.mark.parametrize(
    ("rules", "cause"),
    [
        ({"boost": [(("margin", ">", 0), 0)]}, "factor of a boost"),
        ({"boost": [(("margin", ">", 0), np.nan)]}, "factor of a boost"),
        ({"boost": [("margin", ">", 0)]}, "conditions with factors"),
        ({"boost": {"margin": 2}}, "conditions with factors"),
        ({"boost": [(("colour", "==", "red"), 2)]}, "colour"),
        ({"pin": [1, 2]}, "a rank for each item"),
        ({"pin": {1: 0}}, "rank of a pin"),
        ({"pin": {1: 2, 3: 2}}, "1 and 3 at rank 2"),
        ({"pin": {1: 2, "1": 3}}, "twice"),
        ({"pin": {item: item + 1 for item in range(101)}}, "limit is 100"),
        ({"offset": -1}, "offset"),
        ({"offset": 1001, "diversity": 0.1}, "up to 1,000"),
    ],
)
def test_bad_campaigns_are_refused(blend, rules, cause):
    with pytest.raises(kr.InputError, match=cause):
        blend.recommend(0, **rules)


def test_buying_again_ranks_a_users_own_items(model, data):
    own = data.to_frame()[["user", "item"]].drop_duplicates()
    rules = {"deny": [61, 62], "where": ("margin", "<", 0.9), "offset": 2}
    expected = model.recommend(range(9), allow=own, exclude_seen=False, **rules)
    pd.testing.assert_frame_equal(model.recommend(range(9), only_seen=True, exclude_seen=True, **rules), expected)
    assert set(model.recommend_for([1, 2, 3], cart=[2], only_seen=True)["item"]) == {1, 3}
    assert model.recommend_for([1, 2], candidates=[2, 3, "new"], only_seen=True)["item"].tolist() == [2]
    assert model.recommend("stranger", on_unknown="popular", only_seen=True).empty


@pytest.mark.parametrize("kind", [kr.Blend, kr.WMF, kr.Repeat])
def test_views_and_returns_are_not_bought_again(kind, tmp_path):
    deeds = {1: "view", 2: "buy", 3: "view buy return", 4: "buy return", 5: "buy buy return", 6: "buy return buy view"}
    rows = [(99, item, deed) for item, words in deeds.items() for deed in words.split()]
    own = pd.DataFrame(rows, columns=["user", "item", "kind"]).assign(time=range(len(rows)))
    model = kind().fit(read_funnel(pd.concat([funnel()[own.columns], own])))
    assert set(model.recommend(99, only_seen=True)["item"]) == {2, 5, 6}
    session = [{"item": 7, "kind": "buy"}, {"item": 8, "kind": "view"}, {"item": 2, "kind": "return"}]
    assert set(model.recommend(99, only_seen=True, session=session)["item"]) == {5, 6, 7}
    model.save(tmp_path / "bare.kith", histories=False)
    with refused("without histories"):
        kr.load(tmp_path / "bare.kith").recommend(99, only_seen=True)


@pytest.mark.parametrize("name", ["Blend", "WMF", "ItemKNN"])
@pytest.mark.parametrize("same", ["brand", "tags", ["brand", "tags"]], ids=str)
def test_similar_items_are_exact_within_the_group(data, name, same):
    model = fitted(name, data)
    table = table_of(model)
    asked = [*range(60, 0, -1)]
    plain = model.similar_items(asked, ITEMS, where=("margin", "<", 0.9))
    for column in np.atleast_1d(same):
        members = table[column].str.get_dummies()
        plain = plain[(members.loc[plain["item"]].to_numpy() & members.loc[plain["similar"]].to_numpy()).any(axis=1)]
    plain["rank"] = plain.groupby("item").cumcount() + 1
    with pytest.warns(kr.KithrecWarning, match="has a gap"):
        found = model.similar_items(asked, 4, same=same, offset=1, where=("margin", "<", 0.9))
    pd.testing.assert_frame_equal(found, plain[plain["rank"].between(2, 5)].reset_index(drop=True))
    with refused("colour"):
        model.similar_items(1, same="colour")


def test_a_file_of_what_was_sent_may_be_named_by_text(blend, tmp_path):
    blend.write_recommendations(sent := str(tmp_path / "sent.csv"), n=5)
    assert lists(blend.recommend(n=5, deny=sent)) == lists(blend.recommend(n=5, offset=5))
