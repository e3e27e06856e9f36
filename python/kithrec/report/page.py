"""The page of a comparison. Jinja escapes every value, and Matplotlib the text of a chart."""

from collections.abc import Iterator
from functools import partial
from itertools import cycle
from typing import Any

import numpy as np

from kithrec._util.messages import printable
from kithrec._util.version import __version__
from kithrec.data.catalog.names import ItemNames, names_of
from kithrec.report import charts
from kithrec.report.findings import Breakdown, Findings, Group
from kithrec.report.templates import templates

_SIGNIFICANT = 0.05
_MEANINGS = {
    "recall": "the share of a user's hidden items that are among the first {k} recommended",
    "capped_recall": "how many of a user's hidden items are among the first {k}, out of as many as could be",
    "precision": "the share of the first {k} recommendations that are among the user's hidden items",
    "map": "a score for finding a user's hidden items early among the first {k} recommended",
    "ndcg": "a score for finding a user's hidden items early among the first {k} recommended",
    "hit_rate": "the share of users who have a hidden item among their first {k} recommendations",
    "mrr": "one over the place of the first hidden item, among the first {k} recommended",
}
_HIDDEN = {"user": "a random part of each user's items", "time": "the latest events", "last": "each user's last event"}


def _percent(share: float) -> str:
    return f"{share:.1%}" if share >= 0.01 or share == 0 else f"{share:.2%}"


def _verdict(found: Findings) -> Iterator[str]:
    """Yield the page's headline, and then the sentences under it."""
    name = str(found.metric)
    rows = found.table.query("status == 'finished'").set_index("model")
    best = str(rows.index[0])
    baseline = rows.loc[found.baseline].to_dict()
    score = _percent(rows[name].iloc[0])
    others = rows.iloc[1:].drop(found.baseline, errors="ignore")
    if best == found.baseline:
        yield "Recommend the most popular items"
        yield f"No personal model did better on the validation data. Popular items reach a {name} of {score}."
    elif baseline["difference"] < 0 and baseline["p_value"] < _SIGNIFICANT:
        yield f"Use {best}"
        ratio = f", or {rows[name].iloc[0] / baseline[name]:.2f} times as much" if baseline[name] else ""
        yield f"Its {name} is {score}, against {_percent(baseline[name])} from showing everyone popular items{ratio}."
    else:
        yield f"{best} is not clearly better than popular items"
        yield f"It led on the validation data. On the test its {name} is {score}, against {_percent(baseline[name])}."
    if len(level := others.index[others["p_value"] >= _SIGNIFICANT]):
        yield f"The test cannot tell it from {', '.join(level)}."
    if len(ahead := others.index[(others["p_value"] < _SIGNIFICANT) & (others["difference"] > 0)]):
        yield f"It was chosen before the test, on which {', '.join(ahead)} did better."
    if found.breakdown is not None:
        yield from _rules_verdict(found.breakdown, best)
    if found.friends:
        helps = any(one.p_value < _SIGNIFICANT and one.with_friends > one.alone for one in found.friends)
        is_advised = helps and best not in ("SocialWMF", "Blend")
        yield _friends_verdict(found) + (" If you have many such users, prefer SocialWMF." if is_advised else "")


def _rules_verdict(breakdown: Breakdown, best: str) -> Iterator[str]:
    scores = breakdown.table.set_index("model")
    if "all_events" in scores and (leader := str(scores["all_events"].idxmax())) != best:
        yield f"Where what users had before counts too, {leader} scored highest."
    if breakdown.browsed is not None and "Reminder" in scores.index and "new_items" in scores and best != "Reminder":
        own, plain = (_percent(scores["new_items"][label]) for label in (best, "Reminder"))
        yield f"On known users' new items it scores {own}, and just reminding them of what they browsed scores {plain}."
    if breakdown.browsed is not None and "discovered" in scores:
        share = _percent(1 - breakdown.browsed)
        score = _percent(scores["discovered"][best])
        yield f"On true discoveries, which are {share} of the new items, it scores {score}."


def _friends_verdict(found: Findings) -> str:
    effects = [one for one in found.friends or () if one.p_value < _SIGNIFICANT]
    helped, harmed = (
        [one.history.lower() for one in effects if (one.with_friends > one.alone) == up] for up in (True, False)
    )
    clauses = [f"{verb} users with {' or '.join(who)}" for verb, who in (("help", helped), ("harm", harmed)) if who]
    return f"Friends {', and '.join(clauses)}." if clauses else "Friends make no clear difference."


def _breakdown(groups: dict[str, list[Group]], colours: dict[str, str], x: str, y: str) -> dict[str, Any]:
    first = next(iter(groups.values()))
    series = [(colours[label], [group.score for group in of_model]) for label, of_model in groups.items()]
    return {"chart": charts.lines([group.label for group in first], series, x, y), "columns": first, "rows": groups}


def render(found: Findings, names: ItemNames) -> str:
    palette = cycle(charts.COLOURS)
    name = str(found.metric)
    measures = found.measures
    colours = {label: charts.GREY if label == found.baseline else next(palette) for label in measures}
    curves = {
        label: [Group(str(k), 0, recall) for k, recall in of_model.curve.items()]
        for label, of_model in measures.items()
    }
    by_history = {label: of_model.by_history for label, of_model in measures.items()}
    by_popularity = {label: of_model.by_popularity for label, of_model in measures.items()}
    lengths = found.history_lengths
    counts = np.sort(found.item_counts)[::-1]
    top_names = [printable(text) for text in names_of(names, found.top_items[0])]

    environment = templates()
    environment.filters |= {"percent": _percent, "count": "{:,.0f}".format, "named": partial(names_of, names)}
    return environment.get_template("page.html").render(
        found=found,
        verdict=list(_verdict(found)),
        friends_verdict=_friends_verdict(found),
        metric=name,
        meaning=_MEANINGS[found.metric.kind].format(k=found.metric.k),
        hidden=_HIDDEN[found.split] if found.breakdown is None else found.breakdown.held_out,
        significant=_SIGNIFICANT,
        rows=found.table.to_dict("records"),
        colours=colours,
        median_history=np.median(lengths),
        head_share=counts[: -(-len(counts) // 10)].sum() / counts.sum(),
        lengths_chart=charts.histogram(lengths[lengths > 0], "Items in a user's history", "Users"),
        top_chart=charts.bars(top_names, found.top_items[1], "Users"),
        curves=_breakdown(curves, colours, "Length of the list", "Recall"),
        by_history=_breakdown(by_history, colours, "Items that the model knew of the user", name),
        by_popularity=_breakdown(by_popularity, colours, "Users that the item had", f"recall@{found.metric.k}"),
        version=__version__,
    )
