"""The studies' figures."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from kithrec._util.arrays import Array
from kithrec._util.outputs import replacing


@dataclass(frozen=True)
class Line:
    label: str
    x: Sequence[float]
    y: Sequence[float]
    colour: int  # Lines that belong together share one.
    deviation: Sequence[float] | None = None
    cited: bool = False  # Someone else's figures, drawn dashed and hollow.


def save_panels(path: Path, title: str, panels: dict[str, list[Line]], x_label: str, y_label: str) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(5.2 * len(panels), 4.3), layout="constrained")
    figure.suptitle(title, parse_math=False)
    for axes, (name, lines) in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels.items(), strict=True):
        for line in lines:
            colour = f"C{line.colour}"
            style, face = ("--s", "white") if line.cited else ("-o", colour)
            axes.errorbar(
                line.x, line.y, line.deviation, fmt=style, color=colour, mfc=face, ms=4, capsize=2, label=line.label
            )
        axes.set_title(name, parse_math=False)
        axes.set(xlabel=x_label, ylabel=y_label)
        axes.grid(alpha=0.3)
        axes.legend(fontsize="small")
    with replacing(path) as scratch:
        figure.savefig(scratch, format="png", dpi=100)


def save_exposure(
    path: Path, title: str, word: str, place: int, *, prior: Array, neutral: Array, posterior: Array
) -> None:
    """Plot each word's exposure. Words come in order of their prior, and the one at `place` is named."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10.4, 4.3), layout="constrained")
    figure.suptitle(title, parse_math=False)
    whole, relative = figure.subplots(1, 2)
    whole.plot(prior, ".", color="C0", ms=3, label="Prior")
    whole.plot(posterior, ".", color="black", ms=3, label="Posterior")
    whole.set(yscale="log", ylabel="Probability of exposure")
    whole.legend()
    relative.plot(posterior / neutral, ".", color="black", ms=3)
    relative.set(ylabel="Posterior, over that at a score of 0")
    for axes, height in ((whole, posterior[place]), (relative, posterior[place] / neutral[place])):
        arrow = {"arrowstyle": "->", "color": "C3"}
        axes.annotate(word, (place, height), (-5, -45), textcoords="offset points", color="C3", arrowprops=arrow)
        axes.set(xlabel="Words, from the rarest")
        axes.grid(alpha=0.3)
    with replacing(path) as scratch:
        figure.savefig(scratch, format="png", dpi=100)
