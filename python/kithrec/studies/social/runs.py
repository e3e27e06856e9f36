"""The experiments of Nguyen and Lauw 2016: what to run."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from kithrec._util.extras import require_extra
from kithrec._util.version import __version__
from kithrec.data.interactions import Interactions
from kithrec.data.rewiring import rewire
from kithrec.datasets import loaders
from kithrec.evaluation.evaluator import evaluate
from kithrec.evaluation.friends import friend_map
from kithrec.evaluation.splits import per_user
from kithrec.models.internals import algorithm_of
from kithrec.models.rbm import defaults
from kithrec.models.registry import MODELS
from kithrec.studies.runner import Job, run_all
from kithrec.studies.social.report import LENGTHS, NO_PENALTIES, RBMS, write_report
from kithrec.studies.social.tuned import TUNED

LOADERS: dict[str, Callable[[], Interactions]] = {"Delicious": loaders.delicious, "Last.fm": loaders.lastfm}


@cache
def _data(name: str) -> Interactions:
    return LOADERS[name]()


def _unpenalised(model: str) -> dict[str, Any]:
    return {name: value for name, value in defaults.PAPER.items() if name in MODELS[model]().get_params()}


def _shortened(params: dict[str, Any]) -> dict[str, Any]:
    return {name: value // 10 if name.endswith("epochs") else value for name, value in params.items()}


def jobs(splits: int, quick: bool) -> list[Job]:
    """Return the study's jobs. Split j uses seed j for the split, the model and the random graph."""
    runs = []
    for data in LOADERS:
        for model in RBMS:
            plain = _unpenalised(model)
            for suffix, params in (("", plain | defaults.PAPER_SPARSITY[model]), (NO_PENALTIES, plain)):
                runs += [(data, model, "paper" + suffix, params)]
                runs += [(data, model, "random graph" + suffix, params)] * algorithm_of(MODELS[model]).uses_friends
            runs += [(data, model, "tuned", TUNED[data][model])]
        runs += [(data, model, "default", {}) for model in ("Popularity", "WMF", "SocialWMF")]
    return [
        {"data": data, "model": model, "kind": kind, "split": split, "version": __version__}
        | {"params": _shortened(params) if quick else params}
        for split in range(splits)
        for data, model, kind, params in runs
    ]


def run(job: Job) -> dict[str, Any]:
    data = _data(job["data"])
    train, test = per_user(data, test_size=0.2, random_state=job["split"])
    if job["kind"].startswith("random graph"):
        train = rewire(train, random_state=job["split"])
    model = MODELS[job["model"]]().set_params(threads=1, **job["params"])
    if "random_state" in model.get_params():
        model.set_params(random_state=job["split"])
    model.fit(train, progress=False)
    recalls = evaluate(model, test, metrics=[f"recall@{length}" for length in LENGTHS])
    found = {"friend_map": friend_map(model, data), **recalls}
    return {name: round(value, 7) for name, value in found.items()}


def reproduce(folder: Path, splits: int, quick: bool) -> Path:
    """Run what is not done yet, and return the path of the report."""
    require_extra("matplotlib", "report", "Drawing the study's figures")
    data = {name: _data(name) for name in LOADERS}
    return write_report(run_all(run, jobs(splits, quick), folder / "runs.jsonl"), data, folder, quick)
