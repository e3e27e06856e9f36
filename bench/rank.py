"""Times exact top-20 lists from the same vectors in kithrec and implicit: for everyone, and for one user at a time."""

import argparse

import numpy as np
import scipy.sparse as sp
from implicit.cpu.als import AlternatingLeastSquares
from threadpoolctl import threadpool_limits

import kithrec as kr

from .measuring import DATA_NAMES, alternating, show, split

SINGLE_REQUESTS = 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", choices=DATA_NAMES, default="gowalla")
    parser.add_argument("--factors", type=int, default=128)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()

    train, _ = split(options.data)
    ours = kr.WMF(factors=options.factors, alpha=49, regularization=50, threads=options.threads, random_state=0).fit(
        train
    )
    with threadpool_limits(1, "blas"):
        theirs = AlternatingLeastSquares(options.factors, num_threads=options.threads)
    theirs.user_factors = ours.user_embeddings_.copy()
    theirs.item_factors = ours.item_embeddings_.copy()
    rows = np.flatnonzero(ours.user_embeddings_.any(axis=1))
    users = train.user_ids[rows]
    seen = sp.csr_matrix(train.matrix)[rows]
    sample = np.random.default_rng(0).choice(len(rows), SINGLE_REQUESTS)
    requests = [(int(rows[place]), seen[place]) for place in sample]  # Cutting the row out is not charged to implicit.

    their_scores = theirs.recommend(rows, seen, N=20)[1].ravel()
    print(f"Largest difference in scores: {np.abs(ours.recommend(users, 20)['score'] - their_scores).max():.1e}")
    tasks = {
        "everyone": (lambda: ours.recommend(users, 20), lambda: theirs.recommend(rows, seen, N=20)),
        f"{SINGLE_REQUESTS} single users": (
            lambda: [ours.recommend_arrays(user, 20) for user in users[sample]],
            lambda: [theirs.recommend(row, history, N=20) for row, history in requests],
        ),
    }
    results = []
    for task, (our_job, their_job) in tasks.items():
        for blas_threads in sorted({1, options.threads}):
            with threadpool_limits(blas_threads, "blas"):
                seconds = alternating({"kithrec": our_job, "implicit": their_job}, options.repeats)
            results.append(
                {
                    "task": task,
                    "BLAS threads": blas_threads,
                    **seconds,
                    "ratio": seconds["implicit"] / seconds["kithrec"],
                }
            )
    show(f"{options.data}, {options.factors} factors, seconds", results)


if __name__ == "__main__":
    main()
