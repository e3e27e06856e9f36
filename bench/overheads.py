"""Two threads against one, and the time to start."""

import subprocess
import sys
from collections.abc import Callable
from functools import partial

import kithrec as kr

from .measuring import alternating, show, split


def threads() -> None:
    lastfm = split("lastfm")[0]
    gowalla = split("gowalla")[0]
    fitted = kr.WMF(factors=128, random_state=0).fit(gowalla)
    jobs: dict[str, Callable[[int], object]] = {
        "WMF's fit, Gowalla": lambda n: kr.WMF(factors=128, threads=n, random_state=0).fit(gowalla),
        "ExpoMF's fit, Last.fm": lambda n: kr.ExpoMF(factors=100, threads=n, random_state=0).fit(lastfm),
        "200 RBM epochs, Last.fm": lambda n: kr.RBM.paper(epochs=200, threads=n, random_state=0).fit(lastfm),
        "Top 20 for all, Gowalla": lambda n: fitted.set_params(threads=n).recommend(n=20),
    }
    rows = []
    for name, job in jobs.items():
        seconds = alternating({"one": partial(job, 1), "two": partial(job, 2)}, 3, warm_up=False)
        rows.append({"job": name, **seconds, "ratio": seconds["one"] / seconds["two"]})
    show("Seconds on one thread and on two", rows)


def start() -> None:
    commands = {
        "import pandas, scipy.sparse": ["-c", "import pandas, scipy.sparse"],
        "import kithrec": ["-c", "import kithrec"],
        "from kithrec import WMF, Interactions": ["-c", "from kithrec import WMF, Interactions"],
        "kithrec --help": ["-m", "kithrec", "--help"],
    }
    run = partial(subprocess.run, check=True, capture_output=True)
    seconds = alternating({name: partial(run, [sys.executable, *own]) for name, own in commands.items()}, 7)
    first = next(iter(seconds.values()))
    show("Starting", [{"command": name, "seconds": time, "ratio": time / first} for name, time in seconds.items()])


if __name__ == "__main__":
    threads()
    start()
