"""The tables, figures and verdicts of the study of Nguyen and Lauw 2016, from its runs."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from kithrec._util.arrays import Array
from kithrec._util.outputs import replacing
from kithrec.data.interactions import Interactions, as_dataset
from kithrec.evaluation.significance import paired_t_test
from kithrec.report.markdown import table
from kithrec.report.plots import Line, save_panels
from kithrec.studies.social import paper

LENGTHS = tuple(range(20, 201, 20))
RBMS = RBM, WING, DEEP = "RBM", "SocialRBMWing", "SocialRBMDeep"
NO_PENALTIES = ", no penalties"  # Ends the kind of a run at the paper's settings, with Eq. 11 and 14 left out.
_SHORT = {WING: "Wing", DEEP: "Deep"}


class Arm(NamedTuple):
    model: str
    kind: str = "paper"


class Results:
    """One data set's runs."""

    def __init__(self, name: str, runs: pd.DataFrame) -> None:
        self.name = name
        self._runs = runs[runs["data"] == name].sort_values("split")

    def by_split(self, arm: Arm, column: str) -> Array:
        is_of_arm = (self._runs["model"] == arm.model) & (self._runs["kind"] == arm.kind)
        return self._runs.loc[is_of_arm, column].to_numpy(float)

    def stars(self, arm: Arm, other: Arm, column: str) -> int:
        """Return 2 if `arm` is above `other` at the 0.01 level, 1 at the 0.05 level, and otherwise 0."""
        test = paired_t_test(self.by_split(arm, column), self.by_split(other, column))
        return (test.difference > 0) * ((test.p_value < 0.05) + (test.p_value < 0.01))

    def cell(self, arm: Arm, column: str) -> str:
        values = self.by_split(arm, column)
        marks = ""
        if arm.model in (WING, DEEP):
            marks += "†" * self.stars(arm, Arm(RBM, arm.kind), column)
        if arm.model == DEEP:
            marks += "§" * self.stars(arm, Arm(WING, arm.kind), column)
        if arm.model == "SocialWMF":
            marks += "†" * self.stars(arm, Arm("WMF", arm.kind), column)
        return f"{values.mean():.4f} ± {values.std(ddof=1):.4f}{marks}"

    def recalls(self, arm: Arm) -> Array:
        """Return the recall for splits × LENGTHS."""
        return np.column_stack([self.by_split(arm, f"recall@{length}") for length in LENGTHS])

    def with_random_graph(self, model: str) -> Array:
        """Return the recall with a random graph for splits × LENGTHS, in per cent of the real graph's mean."""
        relative: Array = 100 * self.recalls(Arm(model, "random graph")) / self.recalls(Arm(model)).mean(axis=0)
        return relative


def _short(model: str) -> str:
    return _SHORT.get(model, model)


def _verdict(results: Results, arm: Arm, other: Arm, columns: list[str]) -> str:
    above = sum(results.stars(arm, other, column) > 0 for column in columns)
    below = sum(results.stars(other, arm, column) > 0 for column in columns)
    change = results.by_split(arm, columns[0]).mean() / results.by_split(other, columns[0]).mean() - 1
    if above == len(columns):
        word = "Holds"
    elif above:
        word = f"Holds at {above} of {len(columns)} lengths" + (f", reversed at {below}" if below else "")
    else:
        word = "Does not hold" + (": reversed" if below == len(columns) else "")
    return f"{word} ({change:+.1%})"


def _claims(everything: list[Results]) -> str:
    recalls = [f"recall@{length}" for length in paper.LENGTHS]
    maps = ["friend_map"]
    claims = [
        ("Wing beats RBM", Arm(WING), Arm(RBM), recalls),
        ("Deep beats RBM", Arm(DEEP), Arm(RBM), recalls),
        ("Deep beats Wing", Arm(DEEP), Arm(WING), recalls),
        ("Wing does better with the real graph than a random one", Arm(WING), Arm(WING, "random graph"), recalls),
        ("Deep does better with the real graph than a random one", Arm(DEEP), Arm(DEEP, "random graph"), recalls),
        ("Friends' vectors are more alike in Wing than in RBM", Arm(WING), Arm(RBM), maps),
        ("Friends' vectors are more alike in Deep than in RBM", Arm(DEEP), Arm(RBM), maps),
    ]
    added = [
        ("Not in the paper: Wing beats RBM once both are tuned", Arm(WING, "tuned"), Arm(RBM, "tuned"), recalls),
        ("Not in the paper: Deep beats RBM once both are tuned", Arm(DEEP, "tuned"), Arm(RBM, "tuned"), recalls),
    ]
    rows = []
    for claim, arm, other, columns in claims:
        pairs = [(arm, other), (_unpenalised(arm), _unpenalised(other))]
        rows.append([claim, *(_verdict(results, *pair, columns) for pair in pairs for results in everything)])
    for claim, arm, other, columns in added:
        rows.append(
            [claim, *(_verdict(results, arm, other, columns) for results in everything), *[""] * len(everything)]
        )
    return table(["Claim", *(results.name + suffix for suffix in ("", NO_PENALTIES) for results in everything)], rows)


def _unpenalised(arm: Arm) -> Arm:
    return Arm(arm.model, arm.kind + NO_PENALTIES)


def _penalty_table(everything: list[Results]) -> str:
    rows = []
    for results in everything:
        for model in RBMS:
            arms = (Arm(model), _unpenalised(Arm(model)))
            cells = []
            for column in ("recall@20", "recall@200", "friend_map"):
                for arm, other in (arms, arms[::-1]):
                    cells.append(f"{results.by_split(arm, column).mean():.4f}{'‡' * results.stars(arm, other, column)}")
            rows.append([results.name, _short(model), *cells])
    measures = [name for measure in ("Recall@20", "Recall@200", "MAP of friends") for name in (measure, "without")]
    return table(["Data", "Model", *measures], rows)


def _sizes(data: dict[str, Interactions]) -> str:
    def facts(users: int, items: int, pairs: int, links: int) -> list[str]:
        return [
            *(f"{count:,}" for count in (users, items, pairs, links)),
            f"{pairs / users / items:.2%}",
            f"{links / users**2:.2%}",
        ]

    rows = []
    for name, dataset in data.items():
        found = facts(*dataset.shape, dataset.nnz, as_dataset(dataset).require_graph("The study").links.nnz)
        rows += [[name, *found], [f"{name}, paper", *facts(*paper.SIZES[name])]]
    return table(["Data", "Users", "Items", "Adoptions", "Social links", "Adoption density", "Social density"], rows)


def _beside_the_paper(first: str, rows: list[tuple[object, Results, str, dict[str, float]]]) -> str:
    header = [first, *(name for model in RBMS for name in (_short(model), "paper"))]
    cells = [
        [label, *(cell for model in RBMS for cell in (results.cell(Arm(model), column), f"{cited[model]:.4f}"))]
        for label, results, column, cited in rows
    ]
    return table(header, cells)


def _recall_table(results: Results) -> str:
    cited = [{model: paper.RECALL[results.name][model][j] for model in RBMS} for j in range(len(paper.LENGTHS))]
    return _beside_the_paper(
        "M", [(m, results, f"recall@{m}", row) for m, row in zip(paper.LENGTHS, cited, strict=True)]
    )


_ADDED = {
    **{model: Arm(model, "default") for model in ("Popularity", "WMF", "SocialWMF")},
    **{f"{_short(model)}, tuned": Arm(model, "tuned") for model in RBMS},
}


def _added_table(results: Results) -> str:
    columns = ["recall@20", "recall@100", "recall@200", "friend_map"]
    rows = [[label, *(results.cell(arm, column) for column in columns)] for label, arm in _ADDED.items()]
    return table([results.name, "Recall@20", "Recall@100", "Recall@200", "MAP of friends"], rows)


def _curve(label: str, by_split: Array, colour: int) -> Line:
    return Line(label, LENGTHS, by_split.mean(axis=0), colour, by_split.std(axis=0, ddof=1))


def _recall_figure(results: Results, path: Path) -> None:
    measured = [_curve(_short(model), results.recalls(Arm(model)), j) for j, model in enumerate(RBMS)]
    cited = [
        Line(f"{_short(m)}, paper", paper.LENGTHS, paper.RECALL[results.name][m], j, cited=True)
        for j, m in enumerate(RBMS)
    ]
    added = [_curve(label, results.recalls(arm), (j + 3) % 6) for j, (label, arm) in enumerate(_ADDED.items())]
    save_panels(path, results.name, {"The paper's settings": measured + cited, "Added models": added}, "M", "Recall@M")


def _random_graph_figure(results: Results, path: Path) -> None:
    panels = {
        _short(model): [
            Line("Real graph", LENGTHS, [100] * len(LENGTHS), 7),
            _curve("Random graph", results.with_random_graph(model), j),
            Line("Random graph, paper", [20], [paper.RANDOM_GRAPH[results.name][model]], j, cited=True),
        ]
        for j, model in enumerate((WING, DEEP), 1)
    }
    save_panels(
        path, f"{results.name}: random graphs with the same degrees", panels, "M", "Recall@M, % of the real graph's"
    )


def _random_graph_table(everything: list[Results]) -> str:
    rows = []
    for results in everything:
        for model in (WING, DEEP):
            shares = results.with_random_graph(model).mean(axis=0)
            cells = []
            for length in (20, 100, 200):
                stars = results.stars(Arm(model), Arm(model, "random graph"), f"recall@{length}")
                cells.append(f"{shares[LENGTHS.index(length)]:.1f}%{'‡' * stars}")
            rows.append([results.name, _short(model), *cells, f"{paper.RANDOM_GRAPH[results.name][model]}%"])
    return table(["Data", "Model", "M = 20", "M = 100", "M = 200", "paper"], rows)


def _sections(everything: list[Results], data: dict[str, Interactions], folder: Path) -> Iterator[str]:
    yield "## Verdicts"
    yield (
        "A claim holds if the difference is significant at the 0.05 level at each M of the paper's tables. In brackets "
        "is the relative difference in Recall@20, or in MAP."
    )
    yield _claims(everything)
    yield "## Table 1: the data"
    yield _sizes(data)
    yield "## Tables 2 and 3, Figure 4: Recall@M"
    yield (
        "Cells are the mean ± standard deviation over splits. † marks a gain over RBM (for SocialWMF, over WMF), and § "
        "a gain over Wing: one mark at the 0.05 level and two at 0.01, by two-sided t-tests paired by split."
    )
    for results in everything:
        figure = f"recall-{results.name.lower().replace('.', '')}.png"
        _recall_figure(results, folder / figure)
        yield from (
            f"### {results.name}",
            _recall_table(results),
            _added_table(results),
            f"![Recall on {results.name}]({figure})",
        )
    yield "## Figures 5 and 6: random graphs"
    yield "Recall with a random graph, as a share of that with the real one. ‡ marks a significant drop."
    yield _random_graph_table(everything)
    for results in everything:
        figure = f"random-graph-{results.name.lower().replace('.', '')}.png"
        _random_graph_figure(results, folder / figure)
        yield f"![Random graphs on {results.name}]({figure})"
    yield "## Table 4: MAP of friends by cosine similarity"
    yield _beside_the_paper(
        "Data", [(results.name, results, "friend_map", paper.FRIEND_MAP[results.name]) for results in everything]
    )
    yield "## Equations 11 and 14: the sparsity penalties"
    yield "Means with the penalties, as in every table above, and without. ‡ marks the significantly higher of a pair."
    yield _penalty_table(everything)


def write_report(runs: list[dict[str, Any]], data: dict[str, Interactions], folder: Path, quick: bool) -> Path:
    frame = pd.DataFrame(runs)
    splits = f"{frame['split'].nunique()} splits"
    scope = f"A quick run, of {splits} and a tenth of the epochs. It tests none of the paper's claims."
    opening = ["# Results of the social study", scope if quick else f"From `kithrec reproduce social`, over {splits}."]
    text = "\n\n".join([*opening, *_sections([Results(name, frame) for name in data], data, folder)]) + "\n"
    with replacing(folder / "results.md") as report:
        report.write_text(text, encoding="utf-8")
    return folder / "results.md"
