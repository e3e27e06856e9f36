import shutil
import socket
import threading
from contextlib import contextmanager
from urllib.parse import urlencode

import numpy as np
import pandas as pd
import pytest
import uvicorn
from fastapi import FastAPI
from playwright.sync_api import expect, sync_playwright

import kithrec as kr
from kithrec.server import overview
from kithrec.storage.events.lists import Experiment
from tests.experiments.records import filled, trial
from tests.support import funnel_data, funnel_log

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on the PATH")

TOKEN = "s3cret"
FIRST = 2**63 - 1000  # JavaScript's numbers cannot tell these IDs apart.
USER = FIRST + 1
HOSTILE = ["<img src=x onerror='window.ran = 1'>", "</li><script>window.ran = 1</script>"]
NAMES = {FIRST + j: f"{HOSTILE[j % 2]} #{j:02}" for j in range(40)}
LISTED = "#list .name"
SLOTS = f'["{HOSTILE[0]}"]\nn = 3\n[alike]\nquery = "similar"\nn = 2\n[rest]\nn = 4'


@pytest.fixture(scope="module")
def model():
    log = kr.datasets.synthetic(users=60, items=40, events=700, tastes=4, random_state=0).to_frame()
    log[["user", "item"]] = log[["user", "item"]].astype(np.int64) + FIRST
    catalogue = pd.DataFrame(
        {
            "item": NAMES.keys(),
            "name": NAMES.values(),
            "genre": [*HOSTILE, "jazz", "folk"] * 10,
            "price": np.arange(40.0),
        }
    )
    return kr.Blend(random_state=0).fit(kr.Interactions.from_frame(log, item_features=catalogue))


@pytest.fixture(scope="module")
def url(serve, model, tmp_path_factory):
    (slots := tmp_path_factory.mktemp("slots") / "slots.toml").write_text(SLOTS)
    with listening(serve(model, token=TOKEN, slots=slots)) as address:
        yield address


@contextmanager
def listening(served):
    """Serves it under a prefix."""
    outer = FastAPI()
    outer.mount("/recs", served.client.app)
    server = uvicorn.Server(uvicorn.Config(outer, log_config=None, loop="asyncio", ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        address = f"http://127.0.0.1:{listener.getsockname()[1]}/recs/"
        thread.start()
        try:
            yield address
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=30_000)
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def locked(browser, url):
    requests = []
    errors = []
    with browser.new_page() as page:
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(url)
        expect(page.locator("#token")).to_be_focused()
        yield page
        assert page.evaluate("window.ran") is None
        assert page.locator("img, body script").count() == 0
    assert not errors
    assert all(request.startswith(url) and TOKEN not in request for request in requests)


@pytest.fixture
def page(locked, model):
    enter(locked, TOKEN)
    expect_list(locked, model.recommend_for())
    return locked


def enter(page, text):
    page.keyboard.insert_text(text)
    page.keyboard.press("Enter")


def names(items):
    return [NAMES[item] for item in items]


def expect_list(page, table):
    expect(page.locator(LISTED)).to_have_text(names(table["item"]))


def expect_shares(page, item, score):
    expect(page.locator("#detail")).to_be_visible()
    expect(page.locator("#detail-title")).to_have_text(f"Why {NAMES[item]}")
    shares = list(map(float, page.locator("#detail .share").all_inner_texts()))
    assert sum(shares) == pytest.approx(score, abs=0.005 * len(shares))


def test_it_asks_for_the_token_until_it_is_right(locked):
    expect(locked.locator("#explorer")).to_be_hidden()
    enter(locked, "wrong")
    expect(locked.locator("#fault")).to_have_text("That is not the token.")
    enter(locked, "日本語")  # No header can hold it.
    assert locked.evaluate("sessionStorage.length") == 0
    locked.fill("#token", "")
    enter(locked, TOKEN)
    expect(locked.locator("#about")).to_contain_text("Blend · 60 users · 40 items")
    locked.reload()
    expect(locked.locator(LISTED)).to_have_count(10)


def test_a_users_history_list_and_reasons_by_keyboard_alone(page, model):
    expect(page.locator("#search")).to_be_focused()
    enter(page, str(USER))
    expect(page.locator("#who")).to_have_text(f"User {USER}")
    table = model.recommend(USER, reasons=True)
    expect_list(page, table)
    unseen = set(model.recommend(USER, 40)["item"])
    expect(page.locator("#history li")).to_have_count(40 - len(unseen))
    assert set(page.locator("#history .main").all_inner_texts()) == {NAMES[item] for item in NAMES.keys() - unseen}
    reasons = page.locator("#list .reason").all_inner_texts()
    assert all(pd.isna(cause) or NAMES[cause] in text for cause, text in zip(table["reason_id"], reasons, strict=True))

    best = table["item"][0]
    first = page.locator("#list .main").first
    for key in ["Tab", "Enter", *["Tab"] * 9]:  # By the button that skips, and past the rules.
        page.keyboard.press(key)
    expect(first).to_be_focused()
    page.keyboard.press("Enter")
    expect_shares(page, best, table["score"][0])
    page.keyboard.press("Escape")
    expect(first).to_be_focused()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect_list(page, model.recommend(USER, session=[best]))
    expect(page.locator("#list .actions button").first).to_be_focused()


def test_a_guests_session_and_cart_are_in_the_url(page, model):
    page.fill("#search", "#07")
    expect(page.locator("#items .main")).to_have_text([NAMES[FIRST + 7]])
    page.locator("#items").get_by_text("View").click()
    viewed = model.recommend_for(session=[FIRST + 7])
    expect_list(page, viewed)
    held = viewed["item"][1]
    page.locator("#list").get_by_text("Cart").nth(1).click()
    filled = model.recommend_for(session=[FIRST + 7], cart=[held])
    expect_list(page, filled)
    page.locator("#list .main").first.click()
    expect_shares(page, filled["item"][0], filled["score"][0])

    page.reload()  # As for someone who was sent the link.
    expect_shares(page, filled["item"][0], filled["score"][0])
    expect(page.locator("#cart .main")).to_have_text([NAMES[held]])
    expect(page.locator("#session .main")).to_have_text([NAMES[FIRST + 7]])
    page.go_back()
    expect(page.locator("#detail")).to_be_hidden()
    page.go_back()
    expect_list(page, viewed)
    expect(page.locator("#cart li")).to_have_count(0)
    page.go_forward()
    expect_list(page, filled)
    page.get_by_label(f"Remove {NAMES[FIRST + 7]} from the session").click()
    expect_list(page, model.recommend_for(cart=[held]))
    page.click("#clear")
    expect_list(page, model.recommend_for())


def test_a_products_page(page, model):
    item = model.recommend_for()["item"][0]
    page.locator("#list .main").first.click()
    page.click("#detail-product")
    expect(page.locator("#view-title")).to_have_text(NAMES[item])
    with pytest.warns(kr.KithrecWarning, match="no baskets"):
        expect(page.locator("#bought_with .name")).to_have_text(names(model.bought_with(item, 6)["other"]))
    expect(page.locator("#status")).to_contain_text("no baskets")
    expect(page.locator("#similar .name")).to_have_text(names(model.similar_items(item, 6)["similar"]))
    page.locator("#similar .main").nth(1).click()
    expect(page.locator("#detail-place")).to_contain_text(f"It is number 2. The model finds it like {NAMES[item]}")


def test_slots_are_shown_as_one_page(page, url, model):
    page.set_viewport_size({"width": 360, "height": 800})
    page.goto(f"{url}#view=slots&user={USER}")
    own, alike, rest = (page.locator(".slot").nth(place) for place in range(3))
    expect(own.locator("h3")).to_have_text(HOSTILE[0])
    best = model.recommend(USER, 7)["item"]
    expect(own.locator(".name")).to_have_text(names(best[:3]))
    expect(rest.locator(".name")).to_have_text(names(best[3:]))
    expect(alike).to_contain_text("View an item")
    own.get_by_role("checkbox").click()
    expect(rest.locator(".name")).to_have_text(names(best[:4]))
    rest.get_by_text("View").first.click()
    expect(alike.locator(".name")).to_have_text(names(model.similar_items(best[0], 2)["similar"]))
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_the_overview_tells_what_is_shown_and_to_whom(page, model, monkeypatch):
    monkeypatch.setattr(overview, "SECONDS", 600)
    page.get_by_role("link", name="Overview").click()
    lists = model.recommend()
    expect(page.locator(".tile").first).to_contain_text(f"is shown: {lists['item'].nunique()} of 40 items")
    expect(page.locator("#status")).to_contain_text("all 60 users")
    page.locator("#commonest .main").first.click()
    expect(page.locator("#detail-place")).to_contain_text(f"It is in {lists['item'].value_counts().max()} of 60 lists")
    user = int(page.inner_text("#detail-place").split()[-1].rstrip("."))
    item = {f"Why {name}": item for item, name in NAMES.items()}[page.inner_text("#detail-title")]
    expect_shares(page, item, lists.set_index(["user", "item"])["score"][user, item])
    page.click("#detail-close")
    monkeypatch.setattr(overview, "SECONDS", 0)
    page.select_option("#overview-slot", "rest")
    expect(page.locator("#status")).to_contain_text("a random sample: the lists of 1 of 60 users")
    expect(page.locator(".tile strong").first).to_have_text("≥ 10.0%")


def test_a_links_text_stays_text_and_a_damaged_link_is_told(page, url):
    page.goto(f"{url}#{urlencode({'view': 'constructor', 'user': HOSTILE[0], 'cart': HOSTILE[1]})}")
    expect(page.locator("#who")).to_have_text(f"User {HOSTILE[0]}")
    expect(page.locator("#cart .main")).to_have_text([HOSTILE[1]])
    expect(page.locator("#status")).to_contain_text(HOSTILE[1])
    page.goto(f"{url}#where=%5B")
    expect(page.locator("#fault")).to_have_text("A filter in this link is damaged.")
    expect(page.locator(LISTED)).to_have_count(0)


def test_filters_on_a_narrow_screen(page, model):
    page.set_viewport_size({"width": 360, "height": 800})
    page.select_option("#column", "price")
    page.select_option("#operator", "<")
    page.fill("#value", "cheap")
    page.press("#value", "Enter")
    expect(page.locator("#fault")).to_contain_text("Compare it with a number")
    expect(page.locator("#conditions li")).to_have_count(0)
    page.fill("#value", "20")
    page.press("#value", "Enter")
    expect_list(page, model.recommend_for(where=[("price", "<", 20)]))
    page.select_option("#cap-column", "genre")
    expect_list(page, model.recommend_for(where=[("price", "<", 20)], max_per=("genre", 2)))
    page.get_by_label("Remove the filter price < 20").click()
    page.locator("#diversity").fill("0.5")
    expect_list(page, model.recommend_for(max_per=("genre", 2), diversity=0.5))
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_a_failing_server_is_told_in_words(page):
    page.route("**/v1/recommendations?", lambda route: route.fulfill(status=502, body="<h1>Bad gateway</h1>"))
    page.click("#exclude-seen")
    expect(page.locator("#fault")).to_have_text("The server answered with status 502.")


def test_kinds_of_any_name_are_shown_as_text(browser, serve):
    words = HOSTILE[0], "constructor", "buy", "return"
    served = serve(kr.Reminder().fit(funnel_data(funnel_log(words))))
    served.post("events", events=[{"user": "new", "item": f"i0{j}", "kind": word} for j, word in enumerate(words)])
    with listening(served) as address, browser.new_page() as page:
        page.goto(address)
        expect(page.locator("#search")).to_be_focused()
        enter(page, "new")
        expect(page.locator("#history li > .quiet")).to_have_text(list(words[::-1]))
        reasons = page.locator("#list .reason")
        expect(reasons.filter(has_text="Their own")).to_have_count(2)
        assert set(reasons.all_inner_texts()) == {"Popular", *(f"Their own: {word}" for word in words[:2])}
        assert page.locator("img, body script").count() == 0


def test_the_report_shows_figures_a_plot_and_the_verdict_with_names_as_text(serve, model, browser, tmp_path):
    split = Experiment(HOSTILE[0], ("a", HOSTILE[1]), (0.5, 0.5))
    store = filled(tmp_path / "events.sqlite", *trial((100, 200), split, kind=None), splits=[split])
    with listening(serve(model, events=store)) as address, browser.new_page() as page:
        page.goto(address)
        page.get_by_role("link", name="Report").click()
        expect(page.locator(".verdict")).to_contain_text(f'"{HOSTILE[1]}" is better than "a"')
        expect(page.locator("#report h3")).to_have_text(HOSTILE[0])
        expect(page.locator(".decides").last).to_contain_text("+0.1000")
        expect(page.locator("#report svg polygon")).to_be_visible()
        assert "NaN" not in page.inner_html("#report")
        assert page.locator("img, body script").count() == 0
