"""How a slot's people are split, and that each variant's model is treated as the server's own is."""

import hashlib
import tempfile
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import pytest
from fastapi.testclient import TestClient

import kithrec as kr
from kithrec.cli.app import run
from kithrec.ranking.slots import SlotsFile
from tests.server.conftest import Server
from tests.stores import until

SLOTS = """\
[home]
n = 4
where = [["price", ">", 3]]
[home.variants.a]
[home.variants.b]
n = 2
where = [["price", "<", 30]]
[home.variants.other]
model = "models/other.kith"
[home.variants.own]
external = true

[alike]
query = "similar"
n = 3
[alike.variants.own]
external = true
share = 0.9
[alike.variants.ours]
[alike.variants.paused]
share = 0
"""
HOME = "a", "b", "other", "own"
PEOPLE = [f"person-{number}" for number in range(60)]


def ids(answer):
    return [row["item"] for row in answer["items"]]


def home_variant(person):
    """The reference. Changing the hash would move people between the variants of running experiments."""
    return HOME[hashlib.sha256(f"home\0{person}".encode()).digest()[0] // 64]


def someone_in(variant, people=PEOPLE):
    return next(person for person in people if home_variant(person) == variant)


def started(stack, folder):
    app = kr.server.create_app(folder / "model.kith", slots=folder / "slots.toml")
    return Server(None, stack.enter_context(TestClient(app, base_url="http://127.0.0.1")))


@pytest.fixture(scope="module")
def other(shop_data):
    return kr.Popularity().fit(shop_data)


def prepared(folder, blend, other):
    (folder / "models").mkdir()
    blend.save(folder / "model.kith")
    other.save(folder / "models/other.kith")
    (folder / "slots.toml").write_text(SLOTS)
    return folder


@pytest.fixture(scope="module")
def server(tmp_path_factory, blend, other):
    with ExitStack() as stack:
        yield started(stack, prepared(tmp_path_factory.mktemp("variants"), blend, other))


@pytest.mark.parametrize(
    ("stated", "shares"),
    [
        ([None, None, None, None], [0.25] * 4),
        ([90, 10], [0.9, 0.1]),
        ([None, 0.2, None], [0.4, 0.2, 0.4]),
        ([0, None], [0, 1]),
    ],
)
def test_shares_are_weights_or_leave_the_rest(stated, shares):
    lines = (f"[s.variants.v{at}]\n{'' if one is None else f'share = {one}'}" for at, one in enumerate(stated))
    slot = SlotsFile("slots.toml", "\n".join(lines)).slots()["s"]
    assert [variant.share for variant in slot.variants] == pytest.approx(shares)


def test_the_split_has_its_shares_and_is_independent_between_slots(server):
    slots = server.client.app.state.service.slots.current
    people = list(map(str, range(20_000)))
    home, alike = ([slots[name].variant_for(one).slot.variant.name for one in people] for name in ("home", "alike"))
    assert home == list(map(home_variant, people))
    counts = Counter(zip(home, alike, strict=True))
    expected = {(name, arm): count for name in HOME for arm, count in (("own", 4500), ("ours", 500))}
    assert counts.keys() == expected.keys()
    assert all(abs(counts[cell] - count) < 4 * count**0.5 for cell, count in expected.items())


def test_every_route_gives_a_person_one_variant(server):
    for person in [*PEOPLE[:8], 7, "7"]:
        answers = [
            server.get("recommendations", user=person, slot="home"),
            server.get("recommendations", visitor=person, slot="home"),
            server.post("recommendations", user=person, visitor="a cookie", slot="home"),
            server.post("recommendations", user="null", visitor=person, slot="home"),
            server.post("page", visitor=person, slots=["home"])["slots"]["home"],
        ]
        assert {answer["variant"] for answer in answers} == {home_variant(person)}


@pytest.mark.parametrize("nobody", [{}, {"user": "null"}, {"visitor": "undefined"}, {"visitor": ""}, {"user": "a\0"}])
def test_nobody_gets_the_control(server, nobody):
    assert server.post("recommendations", slot="home", **nobody)["variant"] == "a"


def test_each_variant_gives_the_list_of_its_options_and_model(server, blend, other, shop_data):
    dear = ("price", ">", 3)
    for variant, expected in {
        "a": lambda user: blend.recommend(user, 4, where=[dear])["item"].tolist(),
        "b": lambda user: blend.recommend(user, 2, where=[dear, ("price", "<", 30)])["item"].tolist(),
        "other": lambda user: other.recommend(user, 4, where=[dear])["item"].tolist(),
        "own": lambda _: [],
    }.items():
        user = someone_in(variant, shop_data.user_ids)
        answer = server.get("recommendations", user=user, slot="home")
        assert ids(answer) == expected(user)
        assert answer.get("external", False) == (variant == "own")
        assert ids(server.post("page", user=user, slots=["home"])["slots"]["home"]) == expected(user)
        assert (
            ids(server.post("recommendations", user=user, slot="home", preview="b")) != expected(user) or variant == "b"
        )


def test_a_slot_about_an_item_is_split_and_counts_an_unknown_one(server, blend, shop_data):
    item = shop_data.item_ids[0]
    answers = {person: server.get("similar", item=item, slot="alike", visitor=person) for person in PEOPLE}
    expected = {"own": [], "ours": blend.similar_items(item, 3)["similar"].tolist()}
    assert {answer["variant"]: ids(answer) for answer in answers.values()} == expected
    ours = next(person for person, answer in answers.items() if answer["variant"] == "ours")
    assert ids(server.post("page", slots=["alike"], item=item, user=ours)["slots"]["alike"]) == expected["ours"]
    unknown = server.post("similar", item="new", slot="alike", user=ours)
    assert (unknown["variant"], unknown["items"]) == ("ours", [])
    assert ids(server.post("similar", item=item, slot="alike", preview="paused")) == expected["ours"]
    assert server.client.post("/v1/similar", json={"item": item, "slot": "alike", "preview": "c"}).status_code == 422
    assert server.client.post("/v1/bought-with", json={"item": item, "slot": "alike"}).status_code == 422


def test_an_account_has_the_variant_of_its_first_guest(server):
    first = someone_in("own")
    second = someone_in("b")
    accounts = [f"account-{number}" for number in range(40)]
    account, later = [one for one in accounts if home_variant(one) == "a"][:2]
    for guest, into in (first, account), (second, account), (account, later):
        server.post("users/merge", **{"from": guest, "into": into})
        for asker in {"user": into}, {"visitor": guest}:
            assert server.get("recommendations", slot="home", **asker)["variant"] == "own"


def test_a_variants_model_sees_events_merges_items_and_erasures(server, shop_data):
    def listed(**asker):
        return ids(server.post("recommendations", slot="home", preview="other", **asker))

    newcomers = listed()
    user = next(one for one in shop_data.user_ids if listed(user=one) != newcomers)
    server.client.delete("/v1/users", params={"user": user}).raise_for_status()
    assert listed(user=user) == newcomers
    server.post("events", events=[{"visitor": "cookie", "item": newcomers[0]}])
    assert listed(visitor="cookie")[:3] == newcomers[1:]
    server.post("users/merge", **{"from": "cookie", "into": "newcomer"})
    assert listed(user="newcomer")[:3] == newcomers[1:]
    server.post("items", items=[{"item": newcomers[0], "price": 1}], retired=[newcomers[1]])
    assert listed()[:2] == newcomers[2:]


def test_a_variants_model_is_reloaded_erased_and_dropped(tmp_path, blend, other, shop_data, monkeypatch):
    (temporary := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    file = prepared(tmp_path, blend, other) / "models/other.kith"
    gone = shop_data.user_ids[0]
    with ExitStack() as stack:
        server = started(stack, tmp_path)

        def version():
            return server.post("recommendations", slot="home", preview="other")["version"]

        before = version()
        server.client.delete("/v1/users", params={"user": gone}).raise_for_status()
        assert run(["update", str(file), "-o", str(file)]) == 0
        assert gone not in kr.load(file).user_ids_
        until(lambda: version() != before)
        before = version()
        Path(f"{file}.new").write_text("damaged")
        Path(f"{file}.new").replace(file)
        until(lambda: "kithrec_model_file_refused 1.0" in server.client.get("/metrics").text)
        assert version() == before

        (tmp_path / "slots.toml").write_text(SLOTS.replace("other.kith", "third.kith"))
        assert "line 9" in until(lambda: server.get("slots")["error"])
        assert version() == before
        other.save(tmp_path / "models/third.kith")
        until(lambda: version() != before and "kithrec_model_file_refused 0.0" in server.client.get("/metrics").text)
    assert list(temporary.iterdir()) == []
