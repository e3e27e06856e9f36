import pandas as pd
import pytest

import kithrec as kr
from kithrec.cli.app import run
from kithrec.server import overview
from tests.stores import until

SLOTS = """\
# The site's lists.
[home]
n = 4
where = [
  ["price", ">", 3],
]
max_per = ["genre", 3]

[more]
n = 5

[alike]
query = "similar"
n = 3
"""
HOME = {"n": 4, "where": [("price", ">", 3)], "max_per": ("genre", 3)}


def ids(answer):
    return [row["item"] for row in answer["items"]]


def refusal(response, status=422):
    assert response.status_code == status, response.text
    return response.json()["detail"][0]


@pytest.fixture(scope="module")
def user(shop_data):
    return shop_data.user_ids[0]


@pytest.fixture(scope="module")
def slots_file(tmp_path_factory):
    (path := tmp_path_factory.mktemp("slots") / "slots.toml").write_text(SLOTS)
    return path


@pytest.fixture(scope="module")
def shared(serve, blend, slots_file):
    return serve(blend, slots=slots_file)


@pytest.fixture
def use(shared, slots_file):
    """Returns the server, once it has taken up the slots of a text, or has refused them."""

    def use(text):
        slots = shared.client.app.state.service.slots
        before = slots.current, slots.error
        slots_file.with_suffix(".new").write_bytes(text if isinstance(text, bytes) else text.encode())
        slots_file.with_suffix(".new").replace(slots_file)
        until(lambda: (slots.current is not before[0] and slots.error is None) or slots.error not in (None, before[1]))
        return shared

    return use


@pytest.fixture
def server(use):
    return use(SLOTS)


def test_a_slot_gives_the_list_of_its_options(server, blend, user):
    expected = blend.recommend(user, **HOME)["item"].tolist()
    assert ids(server.get("recommendations", user=user, slot="home")) == expected
    assert ids(server.post("recommendations", user=user, slot="home")) == expected
    assert ids(server.get("recommendations", user=user, slot="home", n=2)) == expected[:2]
    guest = server.post("recommendations", slot="home", cart=expected[:1])
    assert ids(guest) == blend.recommend_for(cart=expected[:1], **HOME)["item"].tolist()


def test_a_request_adds_to_the_rules_of_its_slot_and_lifts_none(use, blend, user):
    best = blend.recommend(user, 9, where=HOME["where"])["item"].tolist()
    server = use(f'[a]\nwhere = [["price", ">", 3]]\ndeny = {best[:1]}\nallow = {best[:6]}')
    asked = {"user": user, "slot": "a", "where": [], "deny": best[1:2], "allow": best[:2] + best[3:]}
    assert ids(server.post("recommendations", **asked)) == best[3:6]
    found = use(SLOTS).post("recommendations", user=user, slot="home", where=[["price", "<", 6]], show=["price"])
    assert found["items"]
    assert all(3 < row["features"]["price"] < 6 for row in found["items"])


def test_a_page_has_full_lists_and_no_item_twice(server, blend, user):
    item, held = blend.recommend(user, 2)["item"]
    page = server.post("page", slots=["alike", "home", "more"], user=user, item=item, cart=[held], session=[item])
    taken = [item, held]
    visit = {"cart": [held], "session": [item]}
    for name, expected in {
        "alike": lambda taken: blend.similar_items(item, 3, deny=taken)["similar"],
        "home": lambda taken: blend.recommend(user, deny=taken, **HOME, **visit)["item"],
        "more": lambda taken: blend.recommend(user, 5, deny=taken, **visit)["item"],
    }.items():
        assert ids(page["slots"][name]) == expected(taken).tolist()
        taken += ids(page["slots"][name])
    assert len(set(taken)) == 2 + 3 + 4 + 5
    assert "warnings" not in page


def test_a_narrow_slot_gets_back_what_a_wide_one_can_spare(use, blend, user):
    best = blend.recommend(user, 9)["item"].tolist()
    server = use(f"[wide]\nn = 3\n[narrow]\nn = 2\nallow = {best[:3]}\n[rival]\nn = 2\nallow = {best[:3]}")
    lists = server.post("page", slots=["wide", "narrow"], user=user)["slots"]
    assert (ids(lists["wide"]), ids(lists["narrow"])) == (best[2:5], best[:2])
    lists = server.post("page", slots=["narrow", "rival"], user=user)["slots"]
    assert (ids(lists["narrow"]), ids(lists["rival"])) == (best[:2], best[2:3])


def test_a_pin_holds_in_the_first_slot_that_can_show_it(use, blend, user):
    best = blend.recommend(user, 12)["item"].tolist()
    pin = f'n = 3\npin = {{ "{best[0]}" = 2 }}'
    server = use(f"[top]\nn = 3\n[barred]\n{pin}\ndeny = {best[:1]}\n[offer]\n{pin}\n[again]\n{pin}")
    lists = server.post("page", slots=["top", "barred", "offer", "again"], user=user)["slots"]
    assert list(map(ids, lists.values())) == [best[1:4], best[4:7], [best[7], best[0], best[8]], best[9:]]


def test_a_slot_takes_campaigns_and_what_goes_with_an_item(use, blend, user):
    text = '[sale]\nn = 3\nboost = [[["price", ">", 30], 1e4]]\noffset = 1\n[goes]\nquery = "bought_with"'
    item = blend.item_ids_[0]
    page = use(text).post("page", slots=["goes", "sale"], user=user, item=item)["slots"]
    with pytest.warns(kr.KithrecWarning, match="no baskets"):
        assert ids(page["goes"]) == blend.bought_with(item)["other"].tolist()
    sale = {"n": 3, "boost": [(("price", ">", 30), 1e4)], "offset": 1}
    assert ids(page["sale"]) == blend.recommend(user, deny=[item, *ids(page["goes"])], **sale)["item"].tolist()


def test_a_page_of_a_new_item_for_a_new_user_still_comes(server, blend):
    page = server.post("page", slots=["alike", "more"], user="nobody", item="added today")
    assert page["unknown_user"]
    assert page["slots"]["alike"] == {"items": []}
    assert ids(page["slots"]["more"]) == blend.recommend_for(n=5)["item"].tolist()
    assert ["added today" in warning for warning in page["warnings"]] == [True]


@pytest.mark.parametrize(
    ("route", "body", "field", "words"),
    [
        ("page", {"slots": ["hom"]}, "slots", "home, more, alike"),
        ("page", {"slots": ["home", "home"]}, "slots", "more than once"),
        ("page", {"slots": []}, "slots", "at least 1"),
        ("page", {"slots": ["alike"]}, "item", "about an item"),
        ("page", {"slots": ["home"], "show": ["colour"]}, "show", "colour"),
        ("recommendations", {"slot": "alike"}, "slot", "/v1/page"),
        ("recommendations", {"slot": "home", "where": [["colour", "==", "red"]]}, "where", "colour"),
    ],
)
def test_a_bad_request_is_refused_by_its_field(server, route, body, field, words):
    fault = refusal(server.client.post(f"/v1/{route}", json=body))
    assert fault["loc"] == ["body", field]
    assert words in fault["msg"]


BAD_FILES = [
    ("[a]\nn = 3\n\n[b]\nn = = 3\n", 5, "not TOML"),
    ('[a]\nn = 3\nwhere = [["price", ">", 3]\n', 3, "not TOML"),
    ("[a]\nn = 3\n[a]\n", 3, "twice"),
    ("# Nothing yet.\n", 1, "no slot"),
    ("\nn = 3\n[a]\n", 2, "in no slot"),
    ("[[a]]\nn = 3\n", 1, "in no slot"),
    ("[a]\nn = 3\n[b]\n# n = 2\nn = 0\n[c]\nn = 1", 5, '"n" of the slot "b"'),
    ("\ufeff[a]\r\nreasons = true\r\nwere = 1\r\n", 3, "no such option"),
    ('[a]\nuser = "al"', 2, "no such option"),
    ('[a]\n\nwhere = [\n  ["price", ">", 1],\n  ["colour", "==", "red"],\n]\nn = 2', 3, "colour"),
    ('[a]\nquery = "alike"', 2, "similar"),
    ('[a]\nquery = "similar"\nexclude_seen = false', 3, "no such option"),
    ("[a]\nn = 2\n\n[a.variants.x]\n[a.variants.y]\nn = 0", 6, '"n" of the variant "y" of the slot "a"'),
    ("[a]\nvariants = 2", 2, "a table of its own"),
    ("[a.variants.x]\nshare = nan", 2, "from 0 up"),
    ("[a.variants.x]\nshare = 3\n[a.variants.y]", 1, 'nothing for "y"'),
    ("[a.variants.x]\nshare = 0", 1, "Every share is 0"),
    ("[a.variants.x]\nn = 3\nexternal = true", 3, "no model and no options"),
    ('[a.variants.x]\nquery = "similar"', 2, "no such option"),
    ('[a]\nwhere = [["price", ">", 1]]\n[a.variants.x]\nwhere = 3', 4, "list"),
    ('[a.variants.x]\n[a.variants.y]\nwhere = [["colour", "==", "red"]]', 3, "colour"),
    ('[a.variants.x]\n[a.variants.y]\nmodel = "none.kith"', 3, "none.kith"),
    ('[a.variants.x]\nmodel = "slots.toml"', 2, '"model" of the variant "x"'),
    ('a.n = 2\n"b c" = { diversity = nan }', 2, '"diversity" of the slot "b c"'),
    ('[a]\nshow = ["colour"]', 2, "colour"),
    ("[a]\n# Café\n".encode("latin-1"), 2, "UTF-8"),
]


@pytest.mark.parametrize(("text", "line", "words"), BAD_FILES)
def test_a_bad_file_is_refused_by_line_and_the_old_one_serves(server, use, user, text, line, words):
    before = server.get("recommendations", user=user, slot="home")
    error = use(text).get("slots")["error"]
    assert f"slots.toml, line {line}: " in error
    assert words in error
    assert server.get("recommendations", user=user, slot="home") == before
    assert "kithrec_slots_file_refused 1" in until(
        lambda: "slots_file_refused 1.0" in (text := server.client.get("/metrics").text) and text
    )


def test_a_bad_file_stops_the_start(serve, blend, tmp_path):
    (tmp_path / "slots.toml").write_text('[a]\nn = 2\nmax_per = ["colour", 1]')
    with pytest.raises(kr.InputError, match=r"slots\.toml, line 3: .*colour"):
        serve(blend, slots=tmp_path / "slots.toml")


def test_a_slot_that_a_new_model_cannot_fill_fails_alone(serve, blend, small, user, tmp_path, caplog):
    (tmp_path / "slots.toml").write_text(SLOTS)
    server = serve(blend, slots=tmp_path / "slots.toml")
    path = server.client.app.state.service.model.snapshots._files[0]
    (plain := kr.Popularity().fit(small)).save(path)
    until(lambda: "kithrec_misfit_slots 0.0" not in server.client.get("/metrics").text)
    assert 'line 4: In "where" of the slot "home"' in caplog.text
    fault = refusal(server.client.get("/v1/recommendations", params={"user": user, "slot": "home"}), 503)
    assert "line 4" in fault["msg"]
    page = server.post("page", slots=["home", "more"], user=user)
    assert page["slots"]["home"]["items"] == []
    assert "line 4" in page["slots"]["home"]["error"]
    assert "line 4" in page["warnings"][0]
    assert ids(page["slots"]["more"]) == plain.recommend(user, 5)["item"].tolist()
    blend.save(path)
    until(lambda: "kithrec_misfit_slots 0.0" in server.client.get("/metrics").text)
    assert len(ids(server.get("recommendations", user=user, slot="home"))) == 4


def test_the_overview_counts_everyones_lists(server, blend, monkeypatch):
    monkeypatch.setattr(overview, "SECONDS", 600)
    for slot, items in [
        ({}, blend.recommend()["item"]),
        ({"slot": "home"}, blend.recommend(**HOME)["item"]),
        ({"slot": "alike"}, blend.similar_items(n=3)["similar"]),
    ]:
        found = server.get("overview", **slot)
        counts = items.value_counts()
        assert found["lists"] == found["all_lists"]
        assert (found["shown"], found["places"]) == (len(counts), len(items))
        assert [row["lists"] for row in found["items"]] == counts.tolist()[:20]
        assert all(counts[row["item"]] == row["lists"] for row in found["items"])


def test_the_overview_stops_at_its_time_limit_with_a_sample(use, blend, monkeypatch):
    monkeypatch.setattr(overview, "SECONDS", 0)
    found = use("[brief]\nn = 2").get("overview", slot="brief")
    assert (found["lists"], found["all_lists"], found["shown"]) == (1, len(blend.user_ids_), 2)


@pytest.mark.parametrize("histories", [True, False])
def test_a_model_of_factors_fills_pages_and_overviews(serve, small, user, tmp_path, histories):
    (tmp_path / "slots.toml").write_text("[a]\nn = 2\n[b]\nn = 3")
    model = kr.WMF(factors=4, epochs=2, random_state=0).fit(small)
    server = serve(model, histories, slots=tmp_path / "slots.toml")
    lists = server.post("page", slots=["a", "b"], user=user)["slots"]
    assert ids(lists["a"]) + ids(lists["b"]) == model.recommend(user, 5, exclude_seen=histories)["item"].tolist()
    found = server.get("overview", slot="b")
    assert found["places"] == 3 * found["lists"] > 0


def test_a_score_is_explained_with_its_session_and_cart(server, blend, user):
    first, second = blend.item_ids_[:2]
    for who in ({"user": user}, {}):
        visit = who | {"session": [first], "cart": [second]}
        (best,) = server.post("recommendations", n=1, **visit)["items"]
        found = server.post("explanation", item=best["item"], **visit)
        assert found["score"] == pytest.approx(best["score"], abs=1e-4)
        assert sum(part["share"] for part in found["shares"]) == pytest.approx(best["score"], abs=1e-3)


def test_the_command_line_takes_a_slot(blend, user, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blend.save("model.kith")
    (tmp_path / "slots.toml").write_text(SLOTS + '[bad]\nn = 2\nwhere = [["colour", "==", "red"]]\n')
    command = ["recommend", "model.kith", "--user", user, "--slots", "slots.toml", "-o", "lists.csv", "--slot"]
    for name, words in [("bad", 'line 17: In "where"'), ("alike", "line 13"), ("none", "home, more, alike, bad")]:
        assert run([*command, name]) == 2
        assert words in capsys.readouterr().err
    assert not (tmp_path / "lists.csv").exists()
    assert run([*command, "home", "--where", "price<30", "--keep-ids"]) == 0
    expected = blend.recommend(user, **HOME | {"where": [("price", ">", 3), ("price", "<", 30)]})
    assert pd.read_csv("lists.csv")["item"].tolist() == expected["item"].tolist()
