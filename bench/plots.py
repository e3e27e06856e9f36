"""The two pictures of the benchmarks."""

import pandas as pd
from matplotlib.figure import Figure

from .results import Row

_TITLES = {
    "shop": "A shop's next 30 days, Recall@20",
    "beauty-next": "Beauty's next item, hit rate@10",
    "gowalla": "Gowalla's published split, Recall@20",
}
_COLOURS = {"kithrec": "#0072b2", "irspack": "#d55e00", "RecTools": "#009e73"}


def draw_grid(rows: list[Row]) -> Figure:
    ratios = pd.DataFrame(rows).pivot_table("Times as fast", "Data", "Factors", sort=False)
    axes = (figure := Figure(figsize=(8, 3.2), layout="constrained")).subplots()
    ratios.plot.bar(ax=axes, rot=0, width=0.8, xlabel="", color=["#9ecae1", "#4292c6", "#08519c"], legend=False)
    for bars in axes.containers:
        axes.bar_label(bars, fmt=lambda own: f"{own:.1f}" if own else "", fontsize=9)  # type: ignore[arg-type]
    figure.legend(title="Factors", loc="outside right center", frameon=False)
    axes.axhline(1, color="black", linewidth=0.8, linestyle="--")
    axes.set(ylabel="Times as fast", title="WMF against the fastest peer, to the same loss and recall")
    axes.spines[["top", "right"]].set_visible(False)
    axes.margins(y=0.1)
    return figure


def draw_peers(results: list[Row]) -> Figure:
    table = pd.DataFrame(results)
    figure = Figure(figsize=(10, 3.3), layout="constrained")
    for axes, (name, title) in zip(figure.subplots(1, len(_TITLES)), _TITLES.items(), strict=True):
        rows = table[table["task"] == name]
        for library, colour in _COLOURS.items():
            own = rows[rows["library"] == library]
            axes.scatter(own["seconds"], own["recall"], color=colour, label=library * (name == "shop"))
        lower = rows.set_index("model")["recall"].filter(["WMF", "RP3beta"]).idxmin()  # Those two lie close together.
        for model, seconds, recall in rows[["model", "seconds", "recall"]].to_numpy():
            place = (6, -3) if model == "iALS" else (0, -13 if model == lower else 6)
            side = "left" if model == "iALS" else "center"
            style = {"weight": "bold" if model == "Blend" else "normal", "size": 9, "ha": side}
            axes.annotate(model, (seconds, recall), place, textcoords="offset points", **style)
        axes.set(xscale="log", xlabel="Seconds to fit, on one core")
        axes.set_title(title, size=10)
        axes.xaxis.set_major_formatter("{x:,g}")
        axes.margins(x=0.2, y=0.18)
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside right center", frameon=False)
    return figure
