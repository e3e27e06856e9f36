"""How the time and memory of reading a CSV file and fitting WMF grow, with users and items growing in step."""

import argparse
import tempfile
from pathlib import Path
from statistics import median

import kithrec as kr

from .measuring import in_new_process, measured, show


def write_log(path: Path, events: int) -> None:
    data = kr.datasets.synthetic(users=events // 50, items=events // 100, events=events, times=True, random_state=0)
    data.to_frame()[["user", "item"]].to_csv(path, index=False)


def read_and_fit(path: Path, warm_up: Path) -> tuple[float, float]:
    kr.WMF().fit(kr.Interactions.read(warm_up))  # Imports would flatter the ratio.
    return measured(lambda: kr.WMF(random_state=0).fit(kr.Interactions.read(path)))[1:]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, nargs="+", default=[1_000_000, 10_000_000])
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        paths = {events: Path(folder, f"{events}.csv") for events in [1000, *options.events]}
        for events, path in paths.items():
            write_log(path, events)
        rounds = [
            [in_new_process(read_and_fit, paths[events], paths[1000]) for events in options.events]
            for _ in range(options.repeats)
        ]
    medians = [[median(column) for column in zip(*runs, strict=True)] for runs in zip(*rounds, strict=True)]
    first_seconds, first_megabytes = medians[0]
    rows = [
        {
            "events": events,
            "seconds": seconds,
            "× time": seconds / first_seconds,
            "peak MB": megabytes,
            "× memory": megabytes / first_megabytes,
        }
        for events, (seconds, megabytes) in zip(options.events, medians, strict=True)
    ]
    show("Read and fit", rows)


if __name__ == "__main__":
    main()
