"""Recall@20 with no settings, beside popularity and implicit's defaults: the mean and deviation over seeds 0 to 4."""

import argparse

import numpy as np
import scipy.sparse as sp
from implicit.cpu.als import AlternatingLeastSquares
from threadpoolctl import threadpool_limits

import kithrec as kr

from .libraries import recall_at_20
from .measuring import DATA_NAMES, show, split


def recalls(name: str, seed: int) -> dict[str, float]:
    train, test = split(name, seed)
    ours = kr.Popularity(), kr.MF(random_state=seed), kr.WMF(random_state=seed)
    found = {
        type(model).__name__: kr.evaluate(model.fit(train), test, metrics="recall@20")["recall@20"] for model in ours
    }
    with threadpool_limits(1, "blas"):
        theirs = AlternatingLeastSquares(random_state=seed)
        theirs.fit(sp.csr_matrix(train.matrix), show_progress=False)
    return found | {"implicit": recall_at_20((theirs.user_factors, theirs.item_factors), train, test)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", choices=DATA_NAMES, nargs="+", default=DATA_NAMES)
    rows = []
    for name in parser.parse_args().data:
        runs = [recalls(name, seed) for seed in range(5)]
        by_model = {model: [run[model] for run in runs] for model in runs[0]}
        rows.append(
            {"data": name} | {model: f"{np.mean(v):.4f} ± {np.std(v, ddof=1):.4f}" for model, v in by_model.items()}
        )
    show("Recall@20", rows)


if __name__ == "__main__":
    main()
