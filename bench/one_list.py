"""One user's list from Blend on one thread, beside implicit's from plain factors; and what reasons add to it."""

import argparse
from functools import partial

import numpy as np
import scipy.sparse as sp
from implicit.cpu.als import AlternatingLeastSquares
from threadpoolctl import threadpool_limits

import kithrec as kr

from .measuring import alternating, show
from .tasks import task

REQUESTS = 500
LENGTH = 10


def measure(name: str, repeats: int) -> dict[str, float]:
    train = task(name).train
    blend = kr.Blend(random_state=0).fit(train, progress=False).set_params(threads=1)
    theirs = AlternatingLeastSquares(blend.params_["factors"], num_threads=1)
    theirs.user_factors = blend.user_embeddings_.copy()
    theirs.item_factors = blend.item_embeddings_.copy()
    seen = sp.csr_matrix(train.matrix)
    rows = np.random.default_rng(0).choice(np.flatnonzero(np.diff(seen.indptr)), REQUESTS)
    requests = [(int(row), seen[row]) for row in rows]  # Cutting the row out is not charged to implicit.
    users = train.user_ids[rows].tolist()

    def tables(reasons: bool) -> None:
        for user in users:
            blend.recommend(user, LENGTH, reasons=reasons)

    seconds = alternating(
        {
            "implicit": lambda: [theirs.recommend(row, history, N=LENGTH) for row, history in requests],
            "arrays": lambda: [blend.recommend_arrays(user, LENGTH) for user in users],
            "table": partial(tables, False),
            "with reasons": partial(tables, True),
        },
        repeats,
    )
    ratios = {
        "implicit / arrays": seconds["implicit"] / seconds["arrays"],
        "with reasons / table": seconds["with reasons"] / seconds["table"],
    }
    return {job: 1000 * own / REQUESTS for job, own in seconds.items()} | ratios


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", default=["gowalla", "grocer"])
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    with threadpool_limits(1, "blas"):
        show("Milliseconds for one list", [{"data": name, **measure(name, options.repeats)} for name in options.tasks])


if __name__ == "__main__":
    main()
