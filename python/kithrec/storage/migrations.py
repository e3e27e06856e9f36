"""From each earlier format of the model file to the next. A change of format is one function and one line here."""

import json
from collections.abc import Callable
from typing import NamedTuple

from kithrec._util.arrays import Array
from kithrec.storage import format_2


class RawFile(NamedTuple):
    """A file's contents, whose checksums hold. A migration changes them in place."""

    arrays: dict[str, Array]
    metadata: dict[str, str]


def _drop_empty_vectors(file: RawFile) -> None:
    """Version 1 gave Popularity vectors with no factors. A model now stores only the arrays that it declares."""
    if file.metadata["model"] == "Popularity":
        del file.arrays["user_vectors"]
        del file.arrays["item_vectors"]


def _keep_events_and_name_signals(file: RawFile) -> None:
    """Version 3 keeps one log of events with their values, and each of Blend's signals under its name."""
    arrays = file.arrays
    if "low.indptr" in arrays:
        format_2.keep_seen_pairs(arrays)
    if "timeline.items" in arrays or "latest.pairs" in arrays:
        format_2.replace_timeline(arrays, json.loads(file.metadata["reading"]).get("aggregate", "sum"))
    if file.metadata["model"] == "Blend":
        format_2.name_signals(arrays)


# By the version that each one starts from.
MIGRATIONS: dict[int, Callable[[RawFile], None]] = {1: _drop_empty_vectors, 2: _keep_events_and_name_signals}

FORMAT_VERSION = len(MIGRATIONS) + 1


def migrate(file: RawFile) -> None:
    for version in range(int(file.metadata["format_version"]), FORMAT_VERSION):
        MIGRATIONS[version](file)
