import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import kithrec as kr
from kithrec.cli.app import run
from kithrec.errors import EventStoreError
from kithrec.experiments import results
from kithrec.server import report_route
from tests.experiments.records import filled, trial


@pytest.fixture
def model(small):
    return kr.Popularity().fit(small)


def test_the_route_has_what_the_command_prints_and_needs_the_first_token(serve, model, tmp_path, capsys):
    store = filled(tmp_path / "events.sqlite", *trial((100, 200), kind=None))
    client = serve(model, events=store, token="first", read_token="second").client
    answers = [
        client.get("/v1/report", headers={"Authorization": f"Bearer {one}"}) for one in ("no", "second", "first")
    ]
    assert [answer.status_code for answer in answers] == [401, 403, 200]
    found = report_route.Report(**answers[2].json())
    model.save(tmp_path / "model.kith")
    assert run(["report", str(tmp_path / "model.kith"), "--events", str(store)]) == 0
    printed = " ".join(capsys.readouterr().out.split())
    assert printed.endswith(found.verdicts[0])
    assert all(" ".join(row).strip() in printed for row in found.slots[0].rows)
    assert found.slots[0].courses[0].estimate[-1] == pytest.approx(0.1)


def test_lists_come_while_a_report_is_made_and_it_is_made_once(serve, model, monkeypatch):
    server = serve(model)
    begun = threading.Semaphore(0)
    may_end = threading.Event()

    def slow(*_):
        begun.release()
        assert may_end.wait(60)
        return results.Report([], 0)

    monkeypatch.setattr(results, "report_of", slow)
    monkeypatch.setattr(report_route, "LEAST_SECONDS_KEPT", 600)
    with ThreadPoolExecutor(3) as pool:
        asked = [pool.submit(server.get, "report") for _ in range(3)]
        assert begun.acquire(timeout=60)
        assert server.post("recommendations", user="jazz-fan-001")["items"]
        may_end.set()
    assert [one.result() for one in asked] == [server.get("report")] * 3
    assert not begun.acquire(blocking=False)


def test_a_store_that_is_away_is_a_503_which_is_not_kept(serve, model, monkeypatch):
    def away(*_):
        raise EventStoreError("Cannot use the events.")

    server = serve(model)
    with monkeypatch.context() as patch:
        patch.setattr(results, "report_of", away)
        assert server.client.get("/v1/report").status_code == 503
    assert server.get("report")["verdicts"][0].startswith("There are no lists yet.")
