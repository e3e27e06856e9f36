"""Times exact top-20 lists from the same vectors in kithrec and implicit, and approximate ones in Faiss."""

import argparse
import copy
from functools import partial
from typing import Any

import faiss
import numpy as np
import scipy.sparse as sp
from implicit.cpu.als import AlternatingLeastSquares
from threadpoolctl import threadpool_limits

import kithrec as kr

from .measuring import DATA_NAMES, alternating, measured, show, split

SINGLE_REQUESTS = 1000
LEAST_RECALL = 0.95
_GRAPHS = (8, 20), (16, 20), (16, 40), (32, 40), (32, 100)  # HNSW's M and efConstruction.
_DEPTHS = 16, 24, 32, 48, 64, 96, 128, 192, 256, 384  # Its efSearch.


def against_hnsw(model: kr.WMF, rows: Any, repeats: int) -> None:
    """Faiss has the quickest set-up that finds 95% of the exact lists. It need not leave out what a user has seen."""
    users = model.user_embeddings_[rows]
    items = model.item_embeddings_.copy()
    truth = np.argpartition(-(users[::10] @ items.T), 20)[:, :20]

    def built(links: int, effort: int) -> Any:
        index = faiss.IndexHNSWFlat(items.shape[1], links, faiss.METRIC_INNER_PRODUCT)
        index.hnsw.efConstruction = effort
        index.add(items)
        return index

    def search(index: Any, depth: int, queries: Any) -> Any:
        index.hnsw.efSearch = depth
        return index.search(queries, 20)[1]

    plans = []
    for graph in _GRAPHS:
        index, building, _ = measured(partial(built, *graph))
        for depth in _DEPTHS:
            found, seconds, _ = measured(partial(search, index, depth, users[::10]))
            if (recall := (found[:, :, None] == truth[:, None]).any(axis=1).mean()) >= LEAST_RECALL:
                plans.append((building + 10 * seconds, graph, depth, recall))
                break
    _, graph, depth, recall = min(plans)
    copies = [copy.deepcopy(model) for _ in range(repeats + 1)]  # So that each run builds its index too.
    jobs = {
        "kithrec": lambda: copies.pop().recommend(model.user_ids_[rows], 20),
        "Faiss": lambda: search(built(*graph), depth, users),
    }
    times = alternating(jobs, repeats)
    row = {"M, efConstruction, efSearch": (*graph, depth), "recall": recall, **times}
    show("Everyone, with the index built", [row | {"ratio": times["Faiss"] / times["kithrec"]}])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", choices=DATA_NAMES, default="gowalla")
    parser.add_argument("--factors", type=int, default=128)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=3)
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
    faiss.omp_set_num_threads(options.threads)
    against_hnsw(ours, rows, options.repeats)


if __name__ == "__main__":
    main()
