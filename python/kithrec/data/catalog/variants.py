"""Items that are one thing in several sizes or colours, as their names tell."""

import re

import numpy as np

from kithrec._util.arrays import Positions, distinct_values, gather
from kithrec.data.catalog.features import Features
from kithrec.data.catalog.names import name_column

# A bare number is no size, since it may name a volume of a series or a model.
_SIZE_OR_COLOUR = re.compile(
    r"""(?<![\w'’.])(?:
        \d+(?:[.,]\d+)? (?:\s?x\s?\d+)? [\s-]? (?:[mk]?g|[mc]?l|[mc]?m|[gt]b|(?:fl\.?\s?)?oz|lbs?|inch|ct|pk|pack|pcs)
        | (?:size|pack\sof)\s\w+ | (?:extra[\s-])?(?:small|large) | medium | x+[sl]
        | black | white | gr[ae]y | red | pink | orange | yellow | green | blue | navy | purple | brown | beige | ivory
        | silver | gold
    )\b | (?<=[\s(])[sml]\)?$""",
    re.VERBOSE,
)
_MOST_VARIANTS = 20  # A name that more items share is that of a kind of thing.


def variant_families(catalogue: Features | None) -> Positions | None:
    """Number the items so that those whose names differ at most in size and colour are alike. One alone has -1."""
    if (column := name_column(catalogue)) is None or not len(labels := column.label_ids):
        return None
    stripped = (_SIZE_OR_COLOUR.sub(" ", name.lower()) for name in labels.texts(np.arange(len(labels))))
    plain = np.array([" ".join(re.findall(r"[\w+]+", name)) for name in stripped], object)
    families = gather(np.where(plain == "", -1, distinct_values(plain)[0]), column.codes, -1)
    members = np.bincount(families + 1)[families + 1]
    return np.where((members > 1) & (members <= _MOST_VARIANTS), families, -1).astype(np.int32)
