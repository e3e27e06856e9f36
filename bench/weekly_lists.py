"""The time and peak memory of everyone's lists, with and without last week's as `deny`. Needs Linux."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import kithrec as kr

from .measuring import in_new_process, measured, show

ITEMS = 5000
EVENTS_EACH = 5


def save_model(folder: Path, users: int) -> None:
    owners = np.arange(users).repeat(EVENTS_EACH)
    items = np.random.default_rng(0).geometric(5 / ITEMS, len(owners)) % ITEMS
    data = kr.Interactions.from_frame({"user": owners, "item": items})
    kr.WMF(factors=16, epochs=1, random_state=0).fit(data, progress=False).save(folder / "model.kith")


def write_lists(folder: Path, name: str, sent: Path | None) -> tuple[float, float]:
    """Return the seconds, and the peak megabytes above those of the loaded model."""
    model = kr.load(folder / "model.kith")
    return measured(lambda: model.write_recommendations(folder / name, deny=sent))[1:]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--users", nargs="+", type=int, default=[250_000, 1_000_000])
    rows = []
    for users in parser.parse_args().users:
        with TemporaryDirectory() as name:
            in_new_process(save_model, folder := Path(name), users)
            for week, sent in (("first.parquet", None), ("second.parquet", folder / "first.parquet")):
                seconds, peak = in_new_process(write_lists, folder, week, sent)
                rows.append({"users": users, "deny": sent is not None, "seconds": seconds, "peak MB": peak})
    show("Ten items for each user", rows)


if __name__ == "__main__":
    main()
