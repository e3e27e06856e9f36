"""Every fit goes on from its checkpoint as if nothing had happened."""

import signal
import subprocess
import sys

import numpy as np
import pytest

import kithrec as kr
from kithrec.cli.app import run
from kithrec.training import checkpoint
from tests.models.kinds import with_epochs
from tests.support import arrays_of, refused


class KilledError(Exception):
    pass


@pytest.fixture
def killed_after(monkeypatch):
    """Runs a job, and kills it once it has saved so many times."""

    def run(saves, job):
        save = checkpoint.Checkpoint.save
        count = iter(range(saves - 1))

        def save_and_die(*arguments):
            save(*arguments)
            if next(count, None) is None:
                raise KilledError

        with monkeypatch.context() as patch:
            patch.setattr(checkpoint.Checkpoint, "save", save_and_die)
            patch.setattr(checkpoint, "_FREE_SECONDS", np.inf)
            with pytest.raises(KilledError):
                job()

    return run


def assert_same(found, expected):
    assert (found.params_, found.validation_scores_) == (expected.params_, expected.validation_scores_)
    np.testing.assert_equal(arrays_of(found), arrays_of(expected))


@with_epochs
def test_a_fit_killed_after_every_epoch_ends_the_same(make, model, train, tmp_path, killed_after):
    path = tmp_path / "state"
    epochs = []
    for _ in range(2 * model.params_.get("pretraining_epochs", 0) + 2):
        killed_after(1, lambda: make().fit(train, checkpoint=path))
    assert_same(make().fit(train, checkpoint=path, callback=lambda model, epoch: epochs.append(epoch)), model)
    assert epochs == [3, 4]
    assert_same(make().fit(train, checkpoint=path, callback=lambda *_: pytest.fail("ran again")), model)


@with_epochs
def test_early_stopping_keeps_its_place_and_its_best_epoch(make, small, tmp_path, killed_after, monkeypatch):
    def score(state):
        return [0.1, 0.3, 0.2, 0.2, 0.9][state.params["epochs"] - 1]

    monkeypatch.setattr("kithrec.models.internals.objective", lambda *_: score)
    options = {"validation": small, "patience": 2}
    whole = make(epochs=5).fit(small, **options)
    first = 2 * (make().get_params().get("pretraining_epochs") or 0)
    killed_after(first + 3, lambda: make(epochs=5).fit(small, checkpoint=tmp_path / "state", **options))
    assert_same(make(epochs=5).fit(small, checkpoint=tmp_path / "state", **options), whole)
    assert (whole.params_["epochs"], len(whole.validation_scores_)) == (2, 4)


@pytest.mark.parametrize("seed", [lambda: None, np.random.default_rng])
def test_a_drawn_seed_is_kept(small, tmp_path, seed):
    first = kr.RBM(epochs=1, random_state=seed()).fit(small, checkpoint=tmp_path / "state")
    resumed = kr.RBM(epochs=3, random_state=seed(), threads=1).fit(small, checkpoint=tmp_path / "state")
    assert_same(resumed, kr.RBM(epochs=3, random_state=first.params_["random_state"], threads=1).fit(small))


def test_the_file_of_another_fit_is_refused_and_kept(small, tmp_path, write):
    path = tmp_path / "state"
    kr.WMF(epochs=2).fit(small, checkpoint=path).save(tmp_path / "m.kith")
    matrix = small.matrix
    before = path.read_bytes()
    matrix.data[-1] += 1
    changed = kr.Interactions.from_matrix(matrix, user_ids=small.user_ids, item_ids=small.item_ids)
    for model, data in ((kr.WMF(alpha=3), small), (kr.MF(), small), (kr.WMF(), changed), (kr.WMF(), small.matrix)):
        with refused("other data or settings"):
            model.fit(data, checkpoint=path)
    with refused("already at epoch 2"):
        kr.WMF(epochs=1).fit(small, checkpoint=path)
    assert path.read_bytes() == before
    for other in (tmp_path / "m.kith", write("user,item\n"), write(before[:-1] + b"x", "bad")):
        with refused("not a checkpoint"):
            kr.WMF().fit(small, checkpoint=other)


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
@pytest.mark.slow
def test_a_killed_command_resumes(small, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    small.to_frame().to_csv("plays.csv", index=False)
    command = ["fit", "plays.csv", "--header", "--set", "epochs=1000", "--set", "threads=1", "-o", "m.kith"]
    with subprocess.Popen([sys.executable, "-m", "kithrec", *command, "--checkpoint", "state"]) as process:
        while not (tmp_path / "state").exists() and process.poll() is None:
            pass
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert run([*command, "--checkpoint", "state"]) == 0
    assert "Resuming from state" in capsys.readouterr().err
    assert not (tmp_path / "state").exists()
    data = kr.Interactions.read("plays.csv", header=True)
    assert_same(kr.load("m.kith"), kr.WMF(epochs=1000, threads=1, random_state=0).fit(data))
