"""Progress bars, for a terminal or a notebook."""

import sys
from typing import Any

from tqdm import tqdm

A_WHILE = 0.5  # Seconds. Work that ends sooner needs no bar that nobody asked for.


def progress_bar(progress: bool | None, **options: Any) -> Any:
    """Return a tqdm bar. With `progress` None, it shows where someone is watching: on a terminal or in a notebook.

    A notebook shows standard error as an alarm, so there the bar goes to the output. It is text, and needs no widget.
    """
    if type(sys.stdout).__module__.startswith("ipykernel."):
        return tqdm(file=sys.stdout, disable=progress is not None and not progress, **options)
    return tqdm(disable=None if progress is None else not progress, **options)
