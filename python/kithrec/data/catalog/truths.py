"""The ways in which databases and people write true and false."""

from collections.abc import Collection

TRUTHS = dict.fromkeys(("true", "yes", "t", "y", "1", "1.0"), True) | dict.fromkeys(
    ("false", "no", "f", "n", "0", "0.0"), False
)


def are_truths(labels: Collection[str]) -> bool:
    """Whether the labels are truth values, perhaps with a "maybe". The grades "F" and "N" are not both false."""
    if not 0 < len(labels) <= 3 * len(TRUTHS):
        return False
    words = {label.lower() for label in labels}
    if words >= {"true", "false"} or words >= {"yes", "no"}:
        return True
    return words <= TRUTHS.keys() and not (words & {"t", "f"} and words & {"y", "n"})
