import json

import pandas as pd

import kithrec as kr
from kithrec._util import extras
from kithrec.cli.app import run
from kithrec.studies import runner
from kithrec.studies.social import report, runs
from tests.support import refused


def test_the_plan_has_every_arm_on_ten_splits():
    plan = pd.DataFrame(runs.jobs(10, quick=False))
    assert set(plan.groupby(["data", "model", "kind"])["split"].agg(tuple)) == {tuple(range(10))}
    assert plan.groupby("kind")["model"].nunique().to_dict() == {
        "default": 3,
        "paper": 3,
        "paper, no penalties": 3,
        "random graph": 2,
        "random graph, no penalties": 2,
        "tuned": 3,
    }
    for job in plan.query("kind in ('paper', 'random graph')").itertuples():
        assert getattr(kr, job.model)(**job.params).get_params() == getattr(kr, job.model).paper().get_params()
        assert job.params["sparsity_penalty"] > 0
        assert job.model != "SocialRBMDeep" or job.params["top_sparsity_penalty"] > 0


def test_a_run_measures_what_the_public_functions_do(small, monkeypatch):
    monkeypatch.setattr(runs, "_data", lambda _: small)
    found = runs.run(
        {"data": "", "model": "SocialRBMWing", "kind": "random graph", "split": 3, "params": {"epochs": 5}}
    )
    train, test = kr.split.per_user(small, random_state=3)
    model = kr.SocialRBMWing(epochs=5, random_state=3).fit(kr.social.rewire(train, random_state=3))
    assert found["recall@20"] == round(kr.evaluate(model, test)["recall@20"], 7)
    assert found["friend_map"] == round(kr.social.friend_map(model, small), 7)


def test_a_study_resumes_with_only_the_runs_that_are_missing(tmp_path):
    jobs = [{"number": number} for number in range(3)]
    log = tmp_path / "runs.jsonl"
    log.write_text(json.dumps({"job": jobs[1], "result": {"from": "before"}}))
    assert runner.run_all(dict, jobs, log) == [jobs[0], jobs[1] | {"from": "before"}, jobs[2]]
    assert len(log.read_text().splitlines()) == 3
    log.write_text("someone else's file")
    with refused("is not a log of this study's runs"):
        runner.run_all(dict, jobs, log)


def test_the_report_marks_only_real_differences(small, tmp_path, monkeypatch, capsys):
    """Wing is above the rest on every split. The others trade places from one split to the next."""

    def invented(_, jobs, __):
        for job in jobs:
            wobble = 0.001 * (-1) ** job["split"] * (len(job["model"]) + len(job["kind"]) / 10)
            value = 0.2 + wobble + 0.1 * (job["model"] == "SocialRBMWing" and job["kind"] == "paper")
            job |= {"friend_map": value} | {f"recall@{length}": value for length in report.LENGTHS}
        return jobs

    monkeypatch.setattr(runs, "_data", lambda _: small)
    monkeypatch.setattr(runs, "run_all", invented)
    assert run(["reproduce", "social", "-o", str(tmp_path)]) == 0
    text = capsys.readouterr().out
    assert "| Wing beats RBM | Holds (+50.0%) |" in text
    assert "| Deep beats Wing | Does not hold: reversed (-33.3%) |" in text
    assert "| Deep beats RBM | Does not hold (" in text
    assert "| 20 | 0.2000 ± 0.0037 | 0.0040 | 0.3000 ± 0.0142†† | 0.0092 | 0.2000 ± 0.0142 | 0.0105 |" in text
    assert "| Delicious | Wing | 66.7%‡‡ |" in text
    assert {path.suffix for path in tmp_path.iterdir()} == {".md", ".png"}


def test_a_missing_extra_is_named_before_any_work(monkeypatch, capsys, tmp_path):
    monkeypatch.setattr(extras, "find_spec", lambda _: None)
    assert run(["reproduce", "social", "-o", str(tmp_path)]) == 2
    assert "pip install 'kithrec[report]'" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
