import shutil
import socket
import threading
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest
import uvicorn
from fastapi import FastAPI
from playwright.sync_api import expect, sync_playwright

import kithrec as kr
from tests.support import funnel_data, funnel_log

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on the PATH")

TOKEN = "s3cret"
FIRST = 2**63 - 1000  # JavaScript's numbers cannot tell these IDs apart.
USER = FIRST + 1
HOSTILE = ["<img src=x onerror='window.ran = 1'>", "</li><script>window.ran = 1</script>"]
NAMES = {FIRST + j: f"{HOSTILE[j % 2]} #{j:02}" for j in range(40)}
LISTED = "#list .main span:first-child"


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
def url(serve, model):
    with listening(serve(model, token=TOKEN)) as address:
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


def expect_list(page, table):
    expect(page.locator(LISTED)).to_have_text([NAMES[item] for item in table["item"]])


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
    why = page.get_by_label(f"Why {NAMES[best]}", exact=True).and_(page.locator("button"))
    for key in ["Tab", "Enter", *["Tab"] * 10]:  # By the link that skips, and past the rules.
        page.keyboard.press(key)
    expect(why).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.locator("#detail-title")).to_have_text(f"Why {NAMES[best]}")
    shares = list(map(float, page.locator("#detail .share").all_inner_texts()))
    assert sum(shares) == pytest.approx(table["score"][0], abs=0.005 * len(shares))
    page.keyboard.press("Escape")
    expect(why).to_be_focused()
    page.keyboard.press("Shift+Tab")
    page.keyboard.press("Enter")
    expect_list(page, model.recommend_for([best]))
    expect(page.locator("#list .main").first).to_be_focused()


def test_clicks_make_a_session(page, model):
    page.fill("#search", "#07")
    expect(page.locator("#items .main")).to_have_text([NAMES[FIRST + 7]])
    page.click("#items .main")
    expect_list(page, model.recommend_for([FIRST + 7]))
    page.locator("#items").get_by_text("Similar").click()
    similar = model.similar_items(FIRST + 7).iloc[:, 1].tolist()
    expect(page.locator("#detail .main")).to_have_text([NAMES[item] for item in similar])
    page.locator("#detail .main").first.click()
    expect_list(page, model.recommend_for([FIRST + 7, similar[0]]))
    expect(page.locator("#history .main")).to_have_text([NAMES[similar[0]], NAMES[FIRST + 7]])
    page.get_by_label(f"Remove {NAMES[FIRST + 7]}").click()
    expect_list(page, model.recommend_for(similar[:1]))
    page.click("#clear")
    expect_list(page, model.recommend_for())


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
