"""The tables, figure and verdicts of the study of Caccia, Caccia and Charlin 2019, from its runs."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kithrec._util.arrays import Array
from kithrec._util.outputs import replacing
from kithrec.report.markdown import table
from kithrec.report.plots import save_exposure
from kithrec.studies.documents import paper

PREPARATIONS = "No stop words", "Stop words kept", "Stop words and headers kept"
BY_PREFERENCE = "ExpoMF, by preference"
_SHALLOW = ("1-layer AE", "1-layer β-VAE", "1-layer VAE")
_DEEP = ("AE", "β-VAE", "VAE")
_ADDED = "WMF on TF-IDF", "ExpoMF, constant prior", "LSA", "Full TF-IDF"


class Chosen:
    """The runs of one task that validation data picks."""

    def __init__(self, runs: pd.DataFrame, task: str, regime: str, preparation: str = PREPARATIONS[0]) -> None:
        self._runs = runs[(runs["task"] == task) & (runs["regime"] == regime) & (runs["preparation"] == preparation)]

    def runs(self, rows: Sequence[str]) -> pd.DataFrame:
        """Return each seed's best run of any of `rows`."""
        selected = self._runs[self._runs["row"].isin(rows)]
        return selected.loc[selected.groupby("seed")["validation"].idxmax()]

    def values(self, rows: Sequence[str], column: str = "test") -> Array:
        return self.runs(rows)[column].to_numpy(float)


def _cell(values: Array) -> str:
    return f"{values.mean():.3f} ± {values.std(ddof=1):.3f}"


def _verdict(gains: Array) -> str:
    word = "Holds" if (gains > 0).all() else "Does not hold" if (gains <= 0).all() else "Depends on the seed"
    return f"{word} ({100 * gains.mean():+.1f})"


def _claims(runs: pd.DataFrame) -> str:
    comparisons = [
        ("WMF beats MF", ["WMF"], ["MF"]),
        ("ExpoMF beats MF", ["ExpoMF"], ["MF"]),
        ("WMF beats ExpoMF", ["WMF"], ["ExpoMF"]),
        ("WMF beats the best 1-layer autoencoder", ["WMF"], _SHALLOW),
        ("ExpoMF beats the best 1-layer autoencoder", ["ExpoMF"], _SHALLOW),
        ("MF beats the best 1-layer autoencoder", ["MF"], _SHALLOW),
        ("WMF beats the best deep autoencoder", ["WMF"], _DEEP),
        ("Deep autoencoders beat 1-layer ones", _DEEP, _SHALLOW),
        ("The KL term harms a 1-layer model: its AE beats its VAE", ["1-layer AE"], ["1-layer VAE"]),
        ("The supervised MLP beats WMF", ["Supervised MLP"], ["WMF"]),
        ("Not in the paper: WMF on TF-IDF beats LSA", ["WMF on TF-IDF"], ["LSA"]),
    ]
    regimes = [Chosen(runs, "classify", regime) for regime in paper.REGIMES]
    completion = Chosen(runs, "complete", paper.LOW)
    rows = [
        [claim, *(_verdict(regime.values(a) - regime.values(b)) for regime in regimes)] for claim, a, b in comparisons
    ]
    for row in ("WMF", "ExpoMF"):
        gains = completion.values([row], "ndcg@100") - completion.values(["MF"], "ndcg@100")
        rows.append([f"{row} completes documents better than MF, by NDCG@100", _verdict(gains), ""])
    return table(["Claim", *paper.REGIMES], rows)


def _completion_table(runs: pd.DataFrame) -> str:
    rows = [[row, "Paper", *(f"{value:.2f}" for value in cited), ""] for row, cited in paper.COMPLETION.items()]
    for preparation in PREPARATIONS:
        chosen_runs = Chosen(runs, "complete", paper.LOW, preparation)
        rows += [
            [
                row,
                preparation,
                *(_cell(chosen_runs.values([row], name)) for name in (*paper.COMPLETION_METRICS, "recall@20")),
            ]
            for row in (*paper.COMPLETION, BY_PREFERENCE, "Popularity")
        ]
    return table(["Model", "Text", "Recall@20", "Recall@50", "NDCG@100", "MAP@100", "Uncapped Recall@20"], rows)


def _accuracy_table(runs: pd.DataFrame) -> str:
    rows = []
    for row in (*paper.ACCURACY, *_ADDED):
        cells = [row]
        choices = []
        for place, regime in enumerate(paper.REGIMES):
            chosen = Chosen(runs, "classify", regime).runs([row])
            cells += [
                _cell(chosen["test"].to_numpy()),
                f"{paper.ACCURACY[row][place]:.2f}" if row in paper.ACCURACY else "",
            ]
            choices += [params["likelihood"] for params in chosen["params"] if "likelihood" in params]
        rows.append([*cells, ", ".join(f"{name} {choices.count(name)}" for name in sorted(set(choices)))])
    return table(["Model", paper.LOW, "paper", paper.BIG, "paper", "Times that each likelihood was chosen"], rows)


def _sections(runs: pd.DataFrame, folder: Path) -> Iterator[str]:
    yield "## Verdicts"
    yield "A claim holds if it does on every seed. In brackets is the mean difference, in points."
    yield _claims(runs)
    yield "## Table 1: document completion"
    yield (
        "In the low-data regime. A test post is encoded from a random four fifths of its distinct words, and the other "
        "words of the vocabulary are ranked. Recall@k is hits / min(k, held-out words); the uncapped one is hits / "
        "held-out words. ExpoMF ranks by the expected click, unless its row says otherwise. Cells are the mean ± "
        "standard deviation over seeds."
    )
    yield _completion_table(runs)
    yield "## Table 2: test accuracy of a linear classifier"
    yield _accuracy_table(runs)
    yield "## Figure 2: exposure"
    exposure = runs[runs["task"] == "exposure"].sort_values("seed")
    shown = exposure.iloc[0]
    series = {name: np.array(shown[name]) for name in ("prior", "neutral", "posterior")}
    save_exposure(
        folder / "exposure.png", f"Words absent from {shown['post']}", paper.WORD, int(shown["place"]), **series
    )
    yield "![Prior and posterior exposure](exposure.png)"
    yield (
        f'An absent word has a posterior below its prior even at a score of 0. In posts that lack "{paper.WORD}", '
        f"its posterior is {_cell(exposure['in group'].to_numpy())} times that at a score of 0 in {paper.GROUP}, and "
        f"{_cell(exposure['elsewhere'].to_numpy())} times in the other groups."
    )


def write_report(runs: list[dict[str, Any]], folder: Path, quick: bool) -> Path:
    frame = pd.DataFrame(runs)
    seeds = f"{frame['seed'].nunique()} seeds"
    scope = f"A quick run, of {seeds}, a tenth of the posts and three epochs. It tests none of the paper's claims."
    opening = [
        "# Results of the document study",
        scope if quick else f"From `kithrec reproduce documents`, over {seeds}.",
    ]
    with replacing(folder / "results.md") as report:
        report.write_text("\n\n".join([*opening, *_sections(frame, folder)]) + "\n", encoding="utf-8")
    return folder / "results.md"
