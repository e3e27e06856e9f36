"""One user's list from Blend on one thread, beside implicit's from plain factors."""

from functools import partial

import numpy as np
import scipy.sparse as sp
from implicit.cpu.als import AlternatingLeastSquares
from threadpoolctl import threadpool_limits

import kithrec as kr

from .measuring import alternating, sized
from .results import Cells, Row
from .tasks import task

REQUESTS = sized(500, 5)
LENGTH = 10
_TITLES = {"gowalla": "Gowalla", "shop": "Shop", "grocer": "Grocer, with long histories"}


def _milliseconds(name: str) -> Row:
    train = task(name).train
    blend = kr.Blend(random_state=0).fit(train, progress=False).set_params(threads=1)
    seen = sp.csr_matrix(train.matrix)
    rows = np.random.default_rng(0).choice(np.flatnonzero(np.diff(seen.indptr)), REQUESTS)
    requests = [(int(row), seen[row]) for row in rows]  # Cutting the row out is not charged to implicit.
    users = train.user_ids[rows].tolist()

    def tables(reasons: bool) -> None:
        for user in users:
            blend.recommend(user, LENGTH, reasons=reasons)

    with threadpool_limits(1, "blas"):
        theirs = AlternatingLeastSquares(blend.params_["factors"], num_threads=1)
        theirs.user_factors = blend.user_embeddings_.copy()
        theirs.item_factors = blend.item_embeddings_.copy()
        seconds = alternating(
            {
                "`recommend_arrays`": lambda: [blend.recommend_arrays(user, LENGTH) for user in users],
                "`recommend`": partial(tables, False),
                "With `reasons`": partial(tables, True),
                "implicit": lambda: [theirs.recommend(row, history, N=LENGTH) for row, history in requests],
            },
            repeats=3,
            warm_up=False,
        )
    return {"Data": _TITLES[name]} | {job: 1000 * own / REQUESTS for job, own in seconds.items()}


def latency() -> Cells:
    return {name: partial(_milliseconds, name) for name in _TITLES}
