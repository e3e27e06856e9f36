"""The page of `kithrec report`."""

from typing import Any

from kithrec._util.version import __version__
from kithrec.report import charts
from kithrec.report.templates import templates


def render(words: dict[str, Any], notice: str | None) -> str:
    """Return the page of a report that `in_words` has worded, under any `notice` about its data."""
    return (
        templates()
        .get_template("experiment_page.html")
        .render(words, notice=notice, band=charts.band, version=__version__)
    )
