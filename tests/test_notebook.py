"""Results and progress, in a real notebook kernel."""

import pytest

import kithrec as kr

HOSTILE = "<script>alert(1)</script>"


@pytest.fixture(scope="module")
def cell():
    """Runs code, and returns what it printed to each stream and the HTML of its value."""
    manager = pytest.importorskip("jupyter_client.manager")
    kernel, client = manager.start_new_kernel(kernel_name="python3")

    def cell(code):
        shown = {"stdout": "", "stderr": "", "html": ""}

        def keep(message):
            content = message["content"]
            if message["msg_type"] == "stream":
                shown[content["name"]] += content["text"]
            elif message["msg_type"] == "execute_result":
                shown["html"] += content["data"].get("text/html", "")

        reply = client.execute_interactive(code, output_hook=keep, timeout=120)["content"]
        assert reply["status"] == "ok", reply
        return shown

    cell("import kithrec as kr; data = kr.datasets.synthetic(users=100, items=80, events=2000, random_state=0)")
    yield cell
    client.stop_channels()
    kernel.shutdown_kernel(now=True)


@pytest.mark.parametrize(
    ("code", "progress", "html"),
    [
        ("data", "", "100 users, 80 items"),
        ("kr.WMF()", "", "not fitted"),
        ("kr.Blend(random_state=0).fit(data)", "weighing the signals", "<td>alpha</td>"),
        ("kr.evaluate(kr.Popularity().fit(data), data, exclude_seen=False)", "", "<th>recall@20</th>"),
        ("kr.compare(data, models=['wmf'], random_state=0)", "Comparing: 100%", "<th>p_value</th>"),
        ("kr.tune(kr.WMF(factors=4), data, trials=2, random_state=0)", "Tuning: 100%", "The best of 2 trials"),
    ],
)
def test_a_cell_shows_its_progress_and_its_result(cell, code, progress, html):
    shown = cell(code)
    assert progress in shown["stdout"]
    assert html in shown["html"]
    assert "%|" not in shown["stderr"]


def test_progress_can_be_turned_off(cell):
    assert cell("kr.Blend().fit(data, progress=False)")["stdout"] == ""


def test_ids_stay_text():
    shown = kr.Interactions.from_frame({"user": ["a", HOSTILE], "item": [HOSTILE, "b"]})._repr_html_()
    assert "<script" not in shown
    assert shown.count("&lt;script&gt;") == 2
