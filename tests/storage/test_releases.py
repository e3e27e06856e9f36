import shutil
import time
from pathlib import Path

import pandas as pd
import pytest

import kithrec as kr
from kithrec._util.scratch import this_host
from kithrec.cli.app import run
from kithrec.data.user_changes import digest_of
from kithrec.storage.erasures import Places
from kithrec.storage.kept import kept_copies
from kithrec.storage.releases import MOST_KEPT, CollapseError, Releases, accept, roll_back

pytestmark = pytest.mark.filterwarnings("ignore::kithrec.KithrecWarning")

# Each of 20 users has 10 of 20 items, three times each.
LOG = pd.DataFrame(
    [
        (f"u{user}", f"i{(user + step) % 20}", step, turn)
        for user in range(20)
        for step in range(10)
        for turn in range(3)
    ],
    columns=["user", "item", "step", "turn"],
).assign(time=range(600))
BROKEN = {
    "users": LOG[:270],
    "items": LOG.assign(item=LOG["item"].str[:2].replace("i9", "i8")),
    "pairs": LOG[LOG["step"] < 4],
    "events": LOG[LOG["turn"] == 0],
    "user_ids": LOG.assign(user="x" + LOG["user"]),
    "item_ids": LOG.assign(item="x" + LOG["item"]),
}


def fitted(log=LOG):
    return kr.Repeat().fit(kr.Interactions.from_frame(log, time="time"))


def users(path="model.kith"):
    return set(kr.load(path).user_ids_)


def grow(user):
    kr.load("model.kith").update({"user": [user], "item": ["i0"]}).save("model.kith")


@pytest.fixture(autouse=True)
def served(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fitted().save("model.kith")
    accept("model.kith")


@pytest.mark.parametrize("measure", BROKEN)
def test_a_collapse_is_not_saved_over_a_served_file(measure):
    before = Path("model.kith").read_bytes()
    with pytest.raises(CollapseError, match="force=True") as refusal:
        fitted(BROKEN[measure]).save("model.kith")
    assert measure in refusal.value.measures
    assert Path("model.kith").read_bytes() == before
    fitted(BROKEN[measure]).save("model.kith", force=True)
    assert Path("model.kith").read_bytes() != before
    Releases("model.kith").vet(None)


def test_exactly_a_half_passes_as_does_a_file_without_histories():
    fitted(LOG[:300]).save("model.kith")
    fitted(LOG[:300]).save("model.kith", histories=False)
    assert len(users()) == 10


def test_a_file_that_nobody_serves_stays_free():
    for log in (LOG, LOG[:5]):
        fitted(log).save("trial.kith")
    assert (users("trial.kith"), list(Path().glob("trial*"))) == ({"u0"}, [Path("trial.kith")])


def test_the_commands_say_why_and_take_one_flag(capsys):
    LOG[:30].to_csv("cut.csv", index=False)
    fit = ["fit", "cut.csv", "--user", "user", "--item", "item", "--model", "popularity", "-o", "model.kith"]
    assert run(fit) == 2
    assert "1 user in place of 20" in capsys.readouterr().err
    fitted(LOG[:30]).save("cut.kith")
    assert (
        run(["update", "cut.kith", "--refit", "-o", "model.kith"])
        == run(["export", "cut.kith", "-o", "model.kith"])
        == 2
    )
    assert len(users()) == 20
    assert (run([*fit, "--force"]), users()) == (0, {"u0"})
    assert (run(["rollback", "model.kith"]), len(users())) == (0, 20)


@pytest.mark.parametrize("refit", [False, True])
@pytest.mark.parametrize("noun", ["user", "item"])
def test_a_removal_on_request_is_no_collapse_and_excuses_no_later_one(noun, refit):
    model = kr.load("model.kith")
    for numbers in (range(8), range(8, 16)):
        model.update(**{f"remove_{noun}s": [f"{noun[0]}{number}" for number in numbers]}, refit=refit)
        model.save("next.kith")
        model = kr.load("next.kith")
    model.update({"user": ["new"], "item": ["i19"]}).save("next.kith")
    Path("next.kith").replace("model.kith")
    releases = Releases("model.kith")
    releases.record(releases.vet(None))
    with pytest.raises(CollapseError):
        fitted(LOG[-1:]).save("model.kith")


def test_a_fresh_fit_without_erased_users_is_no_collapse():
    Places(["model.kith"]).record({digest_of(f"u{user}"): time.time() for user in range(4, 20)})  # As DELETE does.
    fitted(LOG[:120]).save("model.kith")
    assert all(len(users(copy)) == 4 for copy in kept_copies("model.kith"))


def test_an_erasure_clears_what_a_killed_copier_left():
    (left := Path("model.kith.kept", f".kithrec-{this_host()}-00000000")).mkdir()
    shutil.copy("model.kith", left / "part")
    kr.load("model.kith").update(remove_users=["u0"]).save("model.kith")
    assert not left.exists()


def test_a_link_guards_the_file_that_it_leads_to_and_no_other():
    fitted().save("first.kith")
    Path("current.kith").symlink_to("first.kith")
    accept("current.kith")
    assert kept_copies("first.kith") == kept_copies("current.kith") != []
    for name in ("first.kith", "current.kith"):
        with pytest.raises(CollapseError):
            fitted(LOG[:30]).save(name)
    fitted(LOG[:30]).save("second.kith")
    Path("current.kith").unlink()
    Path("current.kith").symlink_to("second.kith")
    with pytest.raises(CollapseError):
        Releases("current.kith").vet(None)
    fitted(LOG[:30]).save("first.kith")
    roll_back("current.kith")
    assert len(users("current.kith")) == 20


def test_each_rollback_goes_one_model_back_while_there_is_one():
    for user in "abcd":
        grow(user)
    assert len(kept_copies("model.kith")) == MOST_KEPT
    for left in ("abc", "ab"):
        roll_back("model.kith")
        assert users() - set(LOG["user"]) == set(left)
    assert "c" in users("model.kith.kept/rolled-back.kith")
    with pytest.raises(kr.InputError, match="No model before"):
        roll_back("model.kith")
    with pytest.raises(kr.InputError, match="has not been served"):
        roll_back("other.kith")


@pytest.mark.parametrize("fault", ["collapse", "cut", "gone"])
def test_a_rollback_of_a_bad_file_returns_to_the_last_good_model(fault):
    grow("a")
    good = (file := Path("model.kith")).read_bytes()
    if fault == "collapse":
        fitted(LOG[:30]).save("cut.kith")
        shutil.copy("cut.kith", file)
    else:
        file.write_bytes(good[:-1]) if fault == "cut" else file.unlink()
    roll_back(file)
    assert file.read_bytes() == good


def test_a_copy_is_as_private_as_the_model():
    Path("model.kith").chmod(0o600)
    grow("a")
    assert kept_copies("model.kith")[-1].stat().st_mode == Path("model.kith").stat().st_mode
