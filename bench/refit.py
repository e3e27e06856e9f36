"""What `update` gives some users, beside a fresh fit."""

from functools import partial

import numpy as np
import pandas as pd

import kithrec as kr

from .measuring import SEEDS, sized
from .results import Cells, Row
from .tasks import task

_WITHHELD = {"Half of their events": 0.5, "All": 1.0}


def _recalls(share: float, seed: int) -> dict[str, float]:
    job = task("gowalla")
    rng = np.random.default_rng(seed)
    pairs = job.train.to_frame()
    held = job.test.to_frame()
    chosen = rng.choice(job.train.user_ids, len(job.train.user_ids) // sized(100, 5), replace=False)
    asked = kr.Interactions.from_frame(held[held["user"].isin(chosen)])
    is_late = pairs["user"].isin(chosen) & (rng.random(len(pairs)) < share)

    def recall(model: kr.Model) -> float:
        return kr.evaluate(model, asked, exclude=kr.Interactions.from_frame(pairs[is_late]))["recall@20"]

    model = kr.WMF(random_state=seed).fit(kr.Interactions.from_frame(pairs[~is_late]), progress=False)
    return {
        "Before": recall(model),
        "After `update`": recall(model.update(pairs[is_late])),
        "After a fresh fit": recall(kr.WMF(random_state=seed).fit(job.train, progress=False)),
    }


def _measure(withheld: str) -> Row:
    means = pd.DataFrame([_recalls(_WITHHELD[withheld], seed) for seed in SEEDS]).mean()
    return {"Withheld": withheld} | {str(name): mean for name, mean in means.items()}


def against_update() -> Cells:
    return {withheld: partial(_measure, withheld) for withheld in _WITHHELD}
