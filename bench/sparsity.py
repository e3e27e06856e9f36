"""The search behind the sparsity penalties of the RBMs' paper preset, on a fifth of split 0's training pairs."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import kithrec as kr
from kithrec.studies.runner import Job, run_all

PENALTIES = 0.03, 0.3, 3.0


def settings(model: str) -> list[dict[str, float]]:
    """No penalty; then Eq. 11 alone; and for Deep, Eq. 14 beside the preset's Eq. 11."""
    is_deep = model == "SocialRBMDeep"
    lower = [{"sparsity_target": target, "sparsity_penalty": cost} for target in (0.05, 0.2, 0.5) for cost in PENALTIES]
    top = [{"top_sparsity_target": target, "top_sparsity_penalty": cost} for target in (0.1, 0.5) for cost in PENALTIES]
    alone = [{"sparsity_penalty": 0.0}, *lower]
    return [own | {"top_sparsity_penalty": 0.0} for own in alone] + top if is_deep else alone


def run(job: Job) -> dict[str, Any]:
    train, _ = kr.split.per_user(getattr(kr.datasets, job["data"])(), test_size=0.2, random_state=0)
    train, validation = kr.split.per_user(train, test_size=0.2, random_state=0)
    model = getattr(kr, job["model"]).paper().set_params(threads=1, random_state=0, **job["params"])
    return {"recall@20": kr.evaluate(model.fit(train, progress=False), validation, metrics="recall@20")["recall@20"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--log", type=Path, default=Path("build/sparsity.jsonl"), help="for resuming")
    jobs = [
        {"data": data, "model": model, "params": params}
        for data in ("delicious", "lastfm")
        for model in ("RBM", "SocialRBMWing", "SocialRBMDeep")
        for params in settings(model)
    ]
    runs = pd.DataFrame(run_all(run, jobs, parser.parse_args().log)).astype({"params": str})
    recalls = runs.pivot_table("recall@20", ["model", "params"], "data", sort=False)
    recalls["geometric mean"] = np.sqrt(recalls.prod(axis=1))
    print(recalls.round(4).to_string())


if __name__ == "__main__":
    main()
