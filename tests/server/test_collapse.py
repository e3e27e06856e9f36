import shutil

import pytest

import kithrec as kr
from kithrec.cli.app import run
from kithrec.storage.kept import kept_copies
from tests import stores
from tests.server import processes
from tests.stores import until

pytestmark = processes.only_on_linux
postgres = stores.postgres
address = stores.address
model_file = processes.model_file
launch = processes.launch
serve = processes.serve


@pytest.fixture
def broken(small, tmp_path):
    kr.Popularity().fit(kr.Interactions.from_frame(small.to_frame()[:30])).save(tmp_path / "broken.kith")
    return tmp_path / "broken.kith"


def test_a_collapse_is_refused_across_a_restart_until_it_is_accepted(serve, model_file, broken):
    server = serve()
    good = server.fit_id()
    small_fit = kr.load(broken).fit_id_
    shutil.copy(broken, model_file)
    for restarts in (False, True):
        if restarts:
            server.kill()
            server = serve(workers=2)
        until(lambda server=server: "users in place of" in server.log and server.metric("model_file_refused") == 1)
        assert server.metric("model_file_collapsed", measure="users") == 1
        assert server.fit_id() == good
    assert run(["accept", str(model_file)]) == 0
    until(lambda: server.metric("reloads_total") == 2 and not server.metric("model_file_refused"))
    assert (server.fit_id(), server.metric("model_file_collapsed")) == (small_fit, 0)


def test_a_server_that_can_keep_no_copy_still_refuses_a_collapse(serve, model_file, broken):
    model_file.with_suffix(".kith.kept").touch()
    server = serve()
    good = server.fit_id()
    broken.replace(model_file)
    until(lambda: server.metric("model_file_refused") == 1)
    assert server.fit_id() == good
    assert "cannot return to this model" in server.log


def test_a_rollback_loses_no_stored_event_and_brings_back_no_erased_user(serve, model_file, address, small):
    server = serve("--events", address)
    item = small.item_ids[0]
    erased = small.user_ids[0]
    update = ["update", str(model_file), "-o", str(model_file), "--events", address]
    assert server.post("newcomer", item) == 200
    assert run([*update, "--remove-user", erased]) == 0
    until(lambda: server.metric("reloads_total") == 1)
    assert run(["rollback", str(model_file)]) == 0
    until(lambda: server.metric("reloads_total") == 2)
    assert {"newcomer", erased}.isdisjoint(kr.load(model_file).user_ids_)
    assert server.get("/v1/recommendations", user=erased)["unknown_user"]
    assert server.history("newcomer") == {item: 1}
    assert run(update) == 0
    until(lambda: server.metric("reloads_total") == 3)
    assert "newcomer" in kr.load(model_file).user_ids_
    assert server.history("newcomer") == {item: 1}


def test_a_rollback_applies_an_erasure_that_no_update_has(serve, model_file, small):
    server = serve()
    kr.Popularity().fit(small).save(model_file)
    with server.connection() as connection:
        connection.request("DELETE", f"/v1/users?user={small.user_ids[0]}")
        assert connection.getresponse().status < 300
    assert run(["rollback", str(model_file)]) == 0
    assert isinstance(kr.load(model_file), kr.WMF)
    for file in (model_file, *kept_copies(model_file)):
        assert set(kr.load(file).user_ids_) == set(small.user_ids[1:])
