import os
import shutil

import kithrec as kr
from kithrec.cli.app import run
from kithrec.models.internals import state_of
from tests import stores
from tests.server import processes
from tests.stores import stored, until

pytestmark = processes.only_on_linux
postgres = stores.postgres
address = stores.address
model_file = processes.model_file
launch = processes.launch
serve = processes.serve


def fitted(data, seed):
    return kr.WMF(factors=4 + seed, epochs=2, random_state=seed).fit(data)


def await_model(server, model, user):
    """It asks for lists meanwhile, none of which may fail."""
    until(lambda: server.get("/v1/recommendations", user=user)["fit_id"] == state_of(model).fit_id)
    assert server.listed(user) == model.recommend(user)["item"].tolist()


def update(server, model_file, *flags):
    before = server.metric("reloads_total")
    assert run(["update", str(model_file), "-o", str(model_file), *flags]) == 0
    until(lambda: server.metric("reloads_total") > before)


def test_a_file_is_taken_up_after_a_rename_or_a_write_in_place(serve, model_file, small, tmp_path):
    server = serve(workers=2)
    user = small.user_ids[0]
    (renamed := fitted(small, 1)).save(model_file)
    until(lambda: server.metric("reloads_total") == 2)
    server.each_worker(lambda: await_model(server, renamed, user))
    (copied := fitted(small, 2)).save(tmp_path / "next.kith")
    model_file.write_bytes((tmp_path / "next.kith").read_bytes())
    until(lambda: server.metric("reloads_total") == 4)
    server.each_worker(lambda: await_model(server, copied, user))
    assert len(list(server.temporary.glob("kithrec-serve-*/*"))) == 1
    assert "replaced" not in server.log


def test_the_old_model_serves_while_the_file_is_damaged_or_gone(serve, model_file, small):
    server = serve()
    user = small.user_ids[0]
    before = server.listed(user)
    flipped = bytearray(model_file.read_bytes())
    flipped[-20] ^= 1
    damages = [lambda: os.truncate(model_file, 100), lambda: model_file.write_bytes(flipped), model_file.unlink]
    for count, damage in enumerate(damages, 1):
        damage()
        until(lambda count=count: server.log.count(f"Still serving the fit {server.fit_id()}.") >= count)
        until(lambda: server.metric("model_file_refused") == 1)
        assert server.listed(user) == before
    until(lambda: server.metric("reload_failures_total") >= 3)
    (model := fitted(small, 1)).save(model_file)
    await_model(server, model, user)
    until(lambda: server.metric("model_file_refused") == 0)


def test_a_worker_that_starts_while_the_file_is_damaged_serves_the_last_good_model(serve, launch, model_file, small):
    server = serve(workers=2)
    (model := fitted(small, 1)).save(model_file)
    until(lambda: server.metric("reloads_total") == 2)
    shutil.rmtree(f"{model_file}.kept")  # Only the snapshot is left.
    model_file.write_bytes(b"")
    assert launch("serve", model_file, "--port", 0).ended() == 2  # It must not take the first one's snapshot along.
    for worker in server.workers():
        worker.kill()
    until(lambda: server.log.count("is replaced") == 2)
    assert server.fit_id() == state_of(model).fit_id
    until(lambda: server.metric("model_file_refused") == 1)


def test_a_server_removes_the_snapshots_of_a_killed_one_and_not_of_a_running_one(serve):
    def snapshots():
        return set(first.temporary.glob("kithrec-serve-*/*"))

    first = serve()
    (of_first,) = snapshots()
    serve()
    (of_second,) = snapshots() - {of_first}
    assert of_first.exists()
    first.kill()
    serve()
    assert snapshots() & {of_first, of_second} == {of_second}


def test_a_reload_needs_no_temporary_folder(serve, model_file, small):
    server = serve()
    server.temporary.rename(server.temporary.with_name("gone"))
    (model := fitted(small, 1)).save(model_file)
    await_model(server, model, small.user_ids[0])
    until(lambda: "this process's own memory" in server.log)
    model_file.write_bytes(b"")
    await_model(server, model, small.user_ids[0])


def test_no_event_is_lost_or_doubled_by_a_reload_or_a_return_to_an_older_model(serve, model_file, address, small):
    server = serve("--events", address)
    item = small.item_ids[0]
    older = model_file.read_bytes()
    assert server.post("newcomer", item, id="1") == server.post("newcomer", "new item") == 200
    assert run(["update", str(model_file), "-o", f"{model_file}.next", "--events", address]) == 0
    assert server.post("newcomer", item, value=10) == 200
    assert server.history("newcomer") == {item: 11}
    model_file.with_suffix(".kith.next").replace(model_file)
    until(lambda: server.metric("reloads_total") == 1)
    assert server.post("newcomer", item, id="1") == 200
    assert (server.history("newcomer"), server.metric("pending_events")) == ({item: 11, "new item": 1}, 1)
    model_file.write_bytes(older)
    until(lambda: server.metric("reloads_total") == 2)
    assert (server.history("newcomer"), server.metric("pending_events")) == ({item: 11}, 3)


def test_a_running_server_forgets_erased_users(serve, model_file, small):
    server = serve()
    users = [small.user_ids[0], "passer-by"]
    for user in (*users, "regular"):
        assert server.post(user, small.item_ids[0]) == 200
    update(server, model_file, *(f"--remove-user={user}" for user in users))
    assert [server.get("/v1/recommendations", user=user)["unknown_user"] for user in users] == [True, True]
    assert server.history("regular") == {small.item_ids[0]: 1}
    assert [one.user for one in stored(f"{model_file}.events.sqlite")] == ["regular"]
    files = [file for file in model_file.parent.rglob("*") if file.is_file()]
    assert not any(user.encode() in file.read_bytes() for user in users for file in files)


def test_a_new_worker_serves_the_last_good_slots(serve, model_file, small, tmp_path):
    (slots := tmp_path / "slots.toml").write_text("[home]\nn = 2")
    server = serve("--slots", slots, workers=2)

    def length():
        return len(server.get("/v1/recommendations", user=small.user_ids[0], slot="home")["items"])

    slots.write_text("[home]\nn = 3")
    until(lambda: server.log.count("Serving the slots of") == 2)
    slots.write_text("[home]\nn = 4\nwere = 1")
    fitted(small, 1).save(model_file)  # Its snapshot sweeps the folder that keeps the slots.
    until(lambda: server.metric("reloads_total") == 2)
    for worker in (old := server.workers()):
        worker.kill()
    until(lambda: not set(old) & set(server.workers()))
    server.await_workers()
    assert server.each_worker(length) == [3, 3]
    assert server.metric("slots_file_refused") == 1
    assert "slots.toml, line 3: " in server.log
    server.process.terminate()
    assert server.ended() == 0
    assert not list(server.temporary.glob("kithrec-serve-*"))
