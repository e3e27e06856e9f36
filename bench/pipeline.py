"""From a CSV file of 10 million rows with text IDs to a saved model, against pandas and implicit at equal loss."""

import resource
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median
from time import perf_counter

import kithrec as kr

from .equal_loss import Plan, epochs_to_loss, race
from .libraries import SET_UPS, Problem
from .measuring import sized
from .processes import in_new_process
from .results import Cells, Row

ROWS = sized(10_000_000, 20_000)
FACTORS = 64
REPEATS = sized(3, 1)

# Arrow's parser and categories are the quickest way that pandas has.
PEER = """
import sys, numpy as np, pandas as pd, scipy.sparse as sp
from implicit.cpu.als import AlternatingLeastSquares
from threadpoolctl import threadpool_limits
path, factors, alpha, ridge, epochs, steps = sys.argv[1], *map(eval, sys.argv[2:])
table = pd.read_csv(path, engine="pyarrow")
(rows, users), (columns, items) = pd.factorize(table.pop("user")), pd.factorize(table.pop("item"))
likes = sp.csr_matrix((np.ones(len(rows), np.float32), (rows, columns)))
likes.data[:] = 1
del rows, columns
with threadpool_limits(1, "blas"):
    model = AlternatingLeastSquares(factors, ridge, alpha + 1, iterations=epochs, num_threads=2, random_state=0)
    model.cg_steps = steps
    model.fit(likes, show_progress=False)
model.save(path + ".npz")
np.savez(path + ".ids.npz", users=users.to_numpy(str), items=items.to_numpy(str))
"""


def prepare(path: Path) -> tuple[float, float, dict[str, Plan]]:
    data = kr.datasets.synthetic(
        users=ROWS // 50, items=sized(50_000, 1000), events=ROWS * sized(5, 40) // 4, names=True, random_state=0
    )
    data.to_frame()[["user", "item"]].sample(ROWS, random_state=0).to_csv(path, index=False)
    problem = Problem.derived(kr.Interactions.read(path, header=True).matrix, FACTORS, 2)
    peer = race(problem, {"implicit": SET_UPS["implicit"]})
    own = Plan(0, epochs_to_loss(problem, peer.goal), {})
    return problem.alpha, problem.ridge, {"kithrec": own, "implicit": peer.its_plan}


def run(arguments: list[object]) -> tuple[float, float]:
    started = perf_counter()
    subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)
    return perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024


def _race() -> list[Row]:
    with tempfile.TemporaryDirectory() as folder:
        alpha, ridge, best = in_new_process(prepare, path := Path(folder, "events.csv"))
        own = {"factors": FACTORS, "alpha": alpha, "regularization": ridge, "epochs": best["kithrec"].epochs}
        peer = best["implicit"]
        commands: dict[str, list[object]] = {
            "kithrec": ["-m", "kithrec", "fit", path, "--header", "-o", path.with_suffix(".kith")],
            "implicit": ["-c", PEER, path, FACTORS, alpha, ridge, peer.epochs, peer.settings.get("cg_steps", 3)],
        }
        commands["kithrec"] += [f"--set={name}={value}" for name, value in own.items()]
        rounds = [[in_new_process(run, command) for command in commands.values()] for _ in range(REPEATS)]
    return [
        {"Library": library, "details": {"epochs": best[library].epochs}}
        | dict(zip(("Seconds", "Peak MB"), map(median, zip(*runs, strict=True)), strict=True))
        for library, runs in zip(commands, zip(*rounds, strict=True), strict=True)
    ]


def pipeline() -> Cells:
    return {"generated": _race}
