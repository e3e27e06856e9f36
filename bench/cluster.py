"""A cluster beside one machine, and one machine at 100 million interactions."""

import argparse
import resource
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median
from time import perf_counter
from unittest.mock import patch

import numpy as np
import pandas as pd
import psutil
import scipy.sparse as sp

import kithrec as kr
from kithrec.models.als.training import AlsTrainer

from .libraries import Problem
from .measuring import in_new_process, measured, show, split

FILE_ROWS = 2_000_000
REPEATS = 3


def write_parts(data: kr.Interactions, folder: Path, pairs: int | None = None) -> str:
    """In random order, so that each user's pairs are in many files."""
    folder.mkdir()
    frame = data.to_frame()[["user", "item"]]
    order = np.random.default_rng(0).permutation(len(frame))[:pairs]
    assert pairs in (None, len(order))
    for number, rows in enumerate(np.array_split(order, max(len(order) // FILE_ROWS, 4))):
        frame.iloc[rows].to_parquet(folder / f"{number:03}.parquet", index=False)
    return str(folder / "*.parquet")


def generated(folder: Path, pairs: int, users: int, items: int) -> str:
    data = kr.datasets.synthetic(users=users, items=items, events=pairs * 3 // 2, random_state=0)
    return write_parts(data, folder, pairs)


def agreement(folder: Path) -> None:
    rows = []
    with kr.distributed.local_cluster(2) as client:
        for name in ("lastfm", "gowalla"):
            train, test = split(name)
            data = kr.Interactions.read(files := write_parts(train, folder / name))
            models = kr.WMF(random_state=0).fit(data), kr.distributed.fit(kr.WMF(random_state=0), files, client)
            for where, model in zip(("local", "cluster"), models, strict=True):
                settings = (model.params_[own] for own in ("factors", "alpha", "regularization", "threads"))
                loss = Problem(sp.csr_matrix(data.matrix), *settings).loss(
                    (model.user_embeddings_, model.item_embeddings_)
                )
                found = {
                    "loss": f"{loss:,.1f}",
                    "recall@20": kr.evaluate(model, test)["recall@20"],
                    "fit": model.fit_id_,
                }
                rows.append({"data": name, "where": where} | found)
    show("The same seed", rows)


def timed_epochs(files: str, workers: int) -> dict[str, float]:
    """The driver's memory includes that of the scheduler, which a local cluster runs in the same process."""
    seconds = []
    run_epoch = AlsTrainer.run_epoch
    model = kr.WMF(factors=64, epochs=5, threads=2, random_state=0)

    def timed(trainer: AlsTrainer) -> None:
        started = perf_counter()
        before = psutil.net_io_counters(pernic=True)["lo"].bytes_sent
        run_epoch(trainer)
        seconds.append((perf_counter() - started, psutil.net_io_counters(pernic=True)["lo"].bytes_sent - before))

    with patch.object(AlsTrainer, "run_epoch", timed):
        if workers:
            with kr.distributed.local_cluster(workers) as client:
                _, whole, megabytes = measured(lambda: kr.distributed.fit(model, files, client, histories=False))
        else:
            _, whole, megabytes = measured(lambda: model.fit(kr.Interactions.read(files)))
    epoch, sent = map(median, zip(*seconds, strict=True))
    return {"epoch s": epoch, "MB sent an epoch": sent / 1e6, "read and fit s": whole, "driver's peak MB": megabytes}


def epochs(folder: Path) -> None:
    rows = []
    for pairs in (20_000_000, 40_000_000):
        files = in_new_process(generated, folder / f"epochs-{pairs}", pairs, 400_000, 40_000)
        rows += [{"pairs": pairs, "workers": n} | in_new_process(timed_epochs, files, n) for n in (0, 2) * REPEATS]
    medians = pd.DataFrame(rows).groupby(["pairs", "workers"], as_index=False).median()
    show("400,000 users, 40,000 items, 64 factors", medians)


def whole_command(files: str, output: Path) -> dict[str, float]:
    started = perf_counter()
    subprocess.run([sys.executable, "-m", "kithrec", "fit", files, "--set", "factors=64", "-o", output], check=True)
    return {
        "seconds": perf_counter() - started,
        "peak GB": resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 976_562,
    }


def one_machine(folder: Path) -> None:
    sizes = 10_000_000, 100_000_000
    files = {n: in_new_process(generated, folder / f"large-{n}", n, n // 50, n // 500) for n in sizes}
    rows = [{"pairs": n} | in_new_process(whole_command, files[n], folder / f"{n}.kith") for n in sizes * REPEATS]
    show("From Parquet to a saved model, 64 factors", pd.DataFrame(rows).groupby("pairs", as_index=False).median())


def main() -> None:
    parts = {part.__name__: part for part in (agreement, epochs, one_machine)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    for name in parser.parse_args().parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](Path(folder))


if __name__ == "__main__":
    main()
