"""Two threads against one, first on an idle machine and then while other processes keep every core busy."""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

import kithrec as kr

from .measuring import alternating, show, split

REPEATS = 3


@contextmanager
def other_work(processes: int) -> Iterator[None]:
    with ExitStack() as stack:
        for _ in range(processes):
            process = stack.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"]))
            stack.callback(process.kill)
        yield


def jobs() -> dict[str, Callable[[int], object]]:
    small = split("lastfm")[0]
    large = split("gowalla")[0]
    fitted = kr.WMF(factors=128, random_state=0).fit(large, progress=False)
    blend = kr.Blend(random_state=0).fit(small, progress=False)

    def fit(model: kr.Model, data: kr.Interactions, times: int = 1) -> Callable[[int], object]:
        return lambda threads: [model.set_params(threads=threads).fit(data, progress=False) for _ in range(times)]

    def lists(model: kr.Model, users: int, times: int) -> Callable[[int], object]:
        some = model.user_ids_[:users]
        return lambda threads: [model.set_params(threads=threads).recommend(some, 20) for _ in range(times)]

    return {
        "WMF, Gowalla": fit(kr.WMF(factors=64, epochs=3, random_state=0), large),
        "WMF, Last.fm, ten times": fit(kr.WMF(factors=32, epochs=3, random_state=0), small, 10),
        "ExpoMF, Last.fm": fit(kr.ExpoMF(factors=100, epochs=2, random_state=0), small),
        "RBM, Last.fm": fit(kr.RBM.paper(epochs=25, random_state=0), small),
        "SocialRBMDeep, Last.fm": fit(kr.SocialRBMDeep.paper(epochs=10, pretraining_epochs=5, random_state=0), small),
        "ItemKNN, Gowalla": fit(kr.ItemKNN(), large),
        "EASE, Last.fm": fit(kr.EASE(), small),
        "Blend, Last.fm": fit(kr.Blend(random_state=0), small),
        "WMF's top 20 for 10,000 users": lists(fitted, 10_000, 1),
        "WMF's top 20 for 50 users, 200 times": lists(fitted, 50, 200),
        "Blend's top 20 for 50 users, 100 times": lists(blend, 50, 100),
    }


def main() -> None:
    rows = []
    for name, job in jobs().items():
        row: dict[str, object] = {"job": name}
        for state, processes in (("idle", 0), ("busy", len(os.sched_getaffinity(0)))):
            with other_work(processes):
                seconds = alternating({"one": partial(job, 1), "two": partial(job, 2)}, REPEATS, warm_up=False)
            row |= {f"{state}: one thread": seconds["one"], f"{state}: two over one": seconds["two"] / seconds["one"]}
        rows.append(row)
    show("Seconds, and ratios of them", rows)


if __name__ == "__main__":
    main()
