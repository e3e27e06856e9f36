"""The README's figures, which are those of the default model. A line is left out until its parts are measured."""

from collections.abc import Callable
from contextlib import suppress

from .results import Results, Row


def _first_row(results: Results, part: str, cell: str) -> Row:
    return results[part][cell]["rows"][0]


def _against_tuned(results: Results) -> str:
    ratios = [
        own["`Blend()`"] / single["Its recall"]
        for cell, record in results["tuned"].items()
        for own, single in zip(results["quality"][cell]["rows"], record["rows"], strict=True)
    ]
    return (
        f"On {len(ratios)} tasks, {min(ratios):.2f} to {max(ratios):.1f} times that of kithrec's best single model, "
        "tuned in an earlier run. The defaults were chosen on validation parts of the same data."
    )


def _purchase(results: Results) -> str:
    row = _first_row(results, "quality", "tmall")
    return f"On Tmall, a Recall@10 of {row['`Blend()`']:.3f}. The best plain rule has {row['Its score']:.3f}."


def _cart(results: Results) -> str:
    row = _first_row(results, "quality", "shop-cart")
    return (
        f"At a gift wholesaler, ten items find {row['`Blend()`']:.0%} of it. "
        f"The best plain rule finds {row['Its score']:.0%}."
    )


def _next_item(results: Results) -> str:
    own = _first_row(results, "quality", "beauty-next")
    peer = _first_row(results, "peers", "beauty-next, SASRec")
    return (
        f"A hit rate at 10 of {own['`Blend()`']:.3f} after {own['Fit, s']:.1f} seconds. SASRec has "
        f"{peer['recall']:.3f} after {peer['seconds'] / 60:.0f} minutes, with one thread and one set-up, "
        "in an earlier run."
    )


def _ratios(results: Results, job: int) -> str:
    beauty, shop, gowalla = (
        results["speed"][cell]["rows"][job]["Times as fast"] for cell in ("beauty", "shop", "gowalla")
    )
    return f"{beauty:.1f} times as fast on Beauty, {shop:.1f} at the wholesaler, and {gowalla:.1f} on Gowalla"


def _fit(results: Results) -> str:
    return f"{_ratios(results, 0)}, which has no times. implicit has 15 epochs, and both have 128 factors."


def _lists(results: Results) -> str:
    return f"{_ratios(results, 1)}. implicit ranks by plain factors."


def _serving(results: Results) -> str:
    row = _first_row(results, "serving", "Blend, shop")
    return (
        f"At the wholesaler, {row['Requests a second']:,.0f} lists a second from one core. "
        f"At half that load, 99% take under {row['99th percentile, ms']:.1f} ms."
    )


def _catalogue(results: Results) -> str:
    row = _first_row(results, "memory", "titles")
    gigabytes = row["Peak MB"] * 2**20 / 1e9
    return f"With titles and five million generated events, a fit takes {row['Seconds']:.0f} s and {gigabytes:.1f} GB."


_LINES: dict[str, Callable[[Results], str]] = {
    "Recall": _against_tuned,
    "The next purchase, from carts and wishes": _purchase,
    "The rest of a cart": _cart,
    "The next item on Amazon Beauty": _next_item,
    "The fit, against implicit's ALS": _fit,
    "Exact lists for everyone, against implicit": _lists,
    "Serving": _serving,
    "A million items": _catalogue,
}


def headlines(results: Results) -> list[Row]:
    rows = []
    for subject, line in _LINES.items():
        with suppress(KeyError):
            rows.append({"What": subject, "Blend": line(results)})
    return rows
