"""Items that are one thing in several sizes, as their names tell."""

import re

import numpy as np

from kithrec._util.arrays import Positions, distinct_values, gather
from kithrec.data.catalog.features import Features
from kithrec.data.catalog.names import name_column

# A bare number is no size, since it may name a volume of a series or a model.
_SIZE = re.compile(
    r"""(?<![\w'’.])(?:
        \d+(?:[.,]\d+)? (?:\s?x\s?\d+)? [\s-]? (?:[mk]?g|[mc]?l|[mc]?m|[gt]b|(?:fl\.?\s?)?oz|lbs?|inch|ct|pk|pack|pcs)
        | (?:size|pack\sof)\s\w+ | (?:extra[\s-])?(?:small|large) | medium | x+[sl]
    )\b | (?<=[\s(])[sml]\)?$""",
    re.VERBOSE,
)
_MOST_SIZES = 20  # A name that more items share is that of a kind of thing.


def size_families(catalogue: Features | None) -> Positions | None:
    """Return a number for each item, which those share whose names differ at most in a size; -1 for one by itself."""
    if (column := name_column(catalogue)) is None or not len(column.labels):
        return None
    plain = np.array([" ".join(re.findall(r"[\w+]+", _SIZE.sub(" ", name.lower()))) for name in column.labels], object)
    families = gather(np.where(plain == "", -1, distinct_values(plain)[0]), column.codes, -1)
    members = np.bincount(families + 1)[families + 1]
    return np.where((members > 1) & (members <= _MOST_SIZES), families, -1).astype(np.int32)
