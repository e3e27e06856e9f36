"""How the time and memory of reading a CSV file and fitting WMF grow, with users and items growing in step."""

import argparse
import tempfile
from pathlib import Path
from statistics import median

import kithrec as kr

from .measuring import in_new_process, measured, show


def write_log(path: Path, pairs: int) -> None:
    """Distinct pairs in random order: 50 for each user and 100 for each item, on average."""
    data = kr.datasets.synthetic(users=pairs // 50, items=pairs // 100, events=pairs * 3 // 2, random_state=0)
    data.to_frame()[["user", "item"]].sample(pairs, random_state=0).to_csv(path, index=False)


def read_and_fit(path: Path) -> tuple[float, float]:
    warm_up = path.with_name("warm-up.csv")
    warm_up.write_text("user,item\n1,2\n")
    kr.WMF().fit(kr.Interactions.read(warm_up))  # Imports would flatter the ratio.
    return measured(lambda: kr.WMF(random_state=0).fit(kr.Interactions.read(path)))[1:]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, nargs="+", default=[1_000_000, 10_000_000])
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        paths = {pairs: Path(folder, f"{pairs}.csv") for pairs in options.pairs}
        for pairs, path in paths.items():
            write_log(path, pairs)
        rounds = [
            [in_new_process(read_and_fit, paths[pairs]) for pairs in options.pairs] for _ in range(options.repeats)
        ]
    medians = [[median(column) for column in zip(*runs, strict=True)] for runs in zip(*rounds, strict=True)]
    first_seconds, first_megabytes = medians[0]
    rows = [
        {
            "pairs": pairs,
            "seconds": seconds,
            "× time": seconds / first_seconds,
            "peak MB": megabytes,
            "× memory": megabytes / first_megabytes,
        }
        for pairs, (seconds, megabytes) in zip(options.pairs, medians, strict=True)
    ]
    show("Read and fit", rows)


if __name__ == "__main__":
    main()
