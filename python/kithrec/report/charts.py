"""The page's charts, as SVG. They are small, so that their text can be read at a phone's width."""

import io
import warnings
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Concatenate, ParamSpec

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import DateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator, PercentFormatter

from kithrec._util.arrays import Array

_P = ParamSpec("_P")

# First Okabe and Ito's palette, which stays distinct to colour-blind eyes.
COLOURS = (
    "#0072b2",
    "#d55e00",
    "#009e73",
    "#cc79a7",
    "#e69f00",
    "#56b4e9",
    "#000000",
    "#882255",
    "#999933",
    "#332288",
    "#44aa99",
    "#7b4f2c",
)
GREY = "#8a8f98"

_STYLE = {
    "svg.fonttype": "none",  # The browser sets the text, in any script.
    "svg.hashsalt": "kithrec",
    "text.parse_math": False,
    "font.size": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#e3e5e8",
}


def _chart(draw: Callable[Concatenate[Axes, _P], None]) -> Callable[_P, str]:
    @wraps(draw)
    def as_svg(*arguments: _P.args, **options: _P.kwargs) -> str:
        with matplotlib.rc_context(), warnings.catch_warnings():
            matplotlib.rcdefaults()
            matplotlib.rcParams.update(_STYLE)  # type: ignore[arg-type]
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
            figure = Figure(figsize=(4.4, 2.9), layout="constrained")
            text = io.StringIO()
            draw(figure.subplots(), *arguments, **options)
            figure.savefig(text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
        return text.getvalue()[text.getvalue().index("<svg") :]

    return as_svg


@_chart
def lines(axes: Axes, ticks: Sequence[str], series: Sequence[tuple[str, Sequence[float]]], x: str, y: str) -> None:
    """Draw each series, which is a colour and a share for each tick. The first is drawn on top."""
    for place, (colour, shares) in reversed(list(enumerate(series))):
        axes.plot(shares, "--o" if colour == GREY else "-o", color=colour, ms=3.5, lw=1.2 if place else 2.4)
    axes.set_xticks(range(len(ticks)), ticks, fontsize=8.5)
    axes.set(xlabel=x, ylabel=y, ylim=(0, None))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(axis="y")


@_chart
def bars(axes: Axes, labels: Sequence[str], counts: Array, x: str) -> None:
    axes.barh(range(len(labels)), counts, color=COLOURS[0])
    axes.set_yticks(range(len(labels)), [label if len(label) <= 22 else label[:21] + "…" for label in labels])
    axes.invert_yaxis()
    axes.set(xlabel=x)
    axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.grid(axis="x")


@_chart
def histogram(axes: Axes, sizes: Array, x: str, y: str) -> None:
    """Draw a histogram of `sizes`, which start at 1, in bins that double."""
    counts = np.bincount(np.log2(sizes).astype(int))
    edges = 2.0 ** np.arange(len(counts))
    axes.bar(edges, counts, edges, align="edge", color=COLOURS[0], ec="white")
    axes.set_xscale("log", base=2)
    axes.set_xticks(2.0 ** np.arange(0, len(counts) + 1, len(counts) // 7 + 1))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter("{x:,.0f}")
    axes.set(xlabel=x, ylabel=y)
    axes.grid(axis="y")


@_chart
def band(axes: Axes, days: Sequence[str], middle: Sequence[float], low: Sequence[float], high: Sequence[float]) -> None:
    """Draw a figure by day, with its interval and the line of zero."""
    dates = np.array(days, "datetime64[D]")
    axes.axhline(0, color="black", lw=0.8)
    axes.fill_between(dates, low, high, color=COLOURS[0], alpha=0.18, lw=0)
    axes.plot(dates, middle, color=COLOURS[0], lw=2)
    axes.plot(dates[[-1, -1, -1]], [low[-1], middle[-1], high[-1]], "-o", color=COLOURS[0], ms=4, markevery=[1])
    axes.set_xticks(dates[:: -(len(dates) // 5 + 1)])
    axes.xaxis.set_major_formatter(DateFormatter("%d %b"))  # type: ignore[no-untyped-call]
    axes.grid(axis="y")
