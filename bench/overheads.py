"""The time to start."""

import subprocess
import sys
from functools import partial

from .measuring import alternating, show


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
    start()
