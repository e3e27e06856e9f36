import json

import pytest

import kithrec as kr
from kithrec.data.interactions import as_interactions
from kithrec.errors import DivergenceError
from kithrec.selection import tuning
from tests.support import refused, triples


def settings(found):
    return found.trials.drop(columns="seconds")


def test_the_first_trial_is_the_defaults_and_the_search_improves_on_bad_ones(small):
    train, held = kr.split.per_user(small, random_state=0)
    found = kr.tune(kr.WMF(alpha=2000, random_state=1), train, validation=held, trials=12, random_state=0)
    plain = kr.WMF(alpha=2000, random_state=1).fit(train)
    assert found.default_score == kr.evaluate(plain, held, metrics="ndcg@20")["ndcg@20"]
    assert found.trials["regularization"][0] == plain.params_["regularization"]
    assert found.score == kr.evaluate(found.model, held, metrics="ndcg@20")["ndcg@20"] > found.default_score
    assert "pruned" in set(found.trials["state"])


def test_no_trial_trains_on_the_validation_pairs(small, monkeypatch):
    trained = []
    judged = []
    objective = tuning.objective
    begin = tuning.begin_trial_fit
    monkeypatch.setattr(tuning, "objective", lambda *a: judged.append(as_interactions(a[2])) or objective(*a))
    monkeypatch.setattr(tuning, "begin_trial_fit", lambda *a: trained.append(as_interactions(a[1])) or begin(*a))
    kr.tune(kr.WMF(), small, trials=3)
    assert len(trained) == 3
    assert all(not triples(part).keys() & triples(judged[0]).keys() for part in trained)


def test_a_killed_search_resumes_and_goes_the_same_way(small, tmp_path, monkeypatch):
    whole = kr.tune(kr.WMF(), small, trials=9, random_state=0)
    log = tmp_path / "log.json"
    run = tuning._Search._run
    calls = []

    def killed_in_the_fifth(*arguments):
        calls.append(1)
        if len(calls) == 5:
            raise KeyboardInterrupt
        run(*arguments)

    monkeypatch.setattr(tuning._Search, "_run", killed_in_the_fifth)
    with pytest.raises(KeyboardInterrupt):
        kr.tune(kr.WMF(), small, trials=9, random_state=0, log=log)
    assert len(json.loads(log.read_text())["trials"]) == 4
    resumed = kr.tune(kr.WMF(), small, trials=9, log=log)
    assert len(calls) == 10
    assert settings(resumed).equals(settings(whole))
    assert resumed.model.fit_id_ == whole.model.fit_id_
    with refused("another model, data, metric or seed"):
        kr.tune(kr.WMF(factors=3), small, log=log)


def test_another_file_is_not_overwritten_as_a_log(small, write):
    with refused("not a log"):
        kr.tune(kr.WMF(), small, log=(path := write("user,item\n")))
    assert path.read_text() == "user,item\n"


def test_a_diverged_trial_does_not_end_the_search(small, monkeypatch):
    fit = tuning.begin_trial_fit
    calls = []

    def diverges_second(*arguments):
        calls.append(1)
        if len(calls) == 2:
            raise DivergenceError("overflow")
        return fit(*arguments)

    monkeypatch.setattr(tuning, "begin_trial_fit", diverges_second)
    assert kr.tune(kr.WMF(), small, trials=3).trials["state"].tolist() == ["complete", "diverged", "complete"]
    with refused("Every trial"):
        kr.tune(kr.RBM(learning_rate=50, weight_decay=50, epochs=40), small, trials=2)


def test_a_spent_budget_leaves_the_defaults(small):
    found = kr.tune(kr.WMF(), small, seconds=1e-9)
    assert (len(found.trials), found.params) == (1, {})


@pytest.mark.parametrize("options", [{"trials": 0}, {"seconds": 0}, {"metric": "recall"}])
def test_bad_options(small, options):
    with refused("trials|seconds|metric"):
        kr.tune(kr.WMF(), small, **options)
