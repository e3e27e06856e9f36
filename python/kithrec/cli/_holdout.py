"""kithrec split, and kithrec evaluate."""

import re
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from .._errors import FileError, InputError
from .._messages import note
from .._outputs import replacing_all
from .._paths import as_path, matches, shown
from ._lists import Raw
from ._reading import Files, ModelFile, Reading, with_flag_groups

if TYPE_CHECKING:
    import pandas as pd

    from ..data._interactions import Interactions
    from ..models._base import Model

_SPLIT_FLAGS = {"user": {"test_size"}, "time": {"test_size", "cutoff"}, "last": set[str]()}


@with_flag_groups
def split(
    files: Files,
    *,
    by: Annotated[
        str,
        Option(metavar="user|time|last", help="A share of each user's items, the latest events, or each user's last."),
    ] = "user",
    test_size: Annotated[float | None, Option(metavar="SHARE", help="The share to hold out. [default: 0.2]")] = None,
    cutoff: Annotated[str | None, Option(metavar="TIME", help="With --by time: the first moment held out.")] = None,
    train: Annotated[str, Option(metavar="FILE", help="Where to write the training part.")] = "train.csv",
    test: Annotated[str, Option(metavar="FILE", help="Where to write the held-out part.")] = "test.csv",
    seed: Annotated[int, Option(metavar="N", help="Seeds --by user.")] = 0,
    raw: Raw = False,
    reading: Reading,
) -> None:
    """Split a log into a training file and a test file."""
    from .._limits import Choice
    from .._tables import check_destination, write_file
    from ..data._splits import by_time, leave_last, per_user

    given: dict[str, Any] = {"test_size": test_size, "cutoff": cutoff}
    options = {name: value for name, value in given.items() if value is not None}
    for name in options.keys() - _SPLIT_FLAGS[Choice(*_SPLIT_FLAGS)("--by", by)]:
        raise InputError(f"--{name.replace('_', '-')} means nothing with --by {by}. Leave it out.")
    for path in (train, test):
        check_destination(path, [*files, reading.friends])
        _require_outside_the_series(path, files)
    if as_path(train).resolve() == as_path(test).resolve():
        raise InputError("--train and --test are the same file. Give each its own.")

    data = reading.read(files)
    if by == "user":
        parts = per_user(data, random_state=seed, **options)
    else:
        parts = by_time(data, **options) if by == "time" else leave_last(data)
    if not parts[1].nnz:
        raise InputError("Nothing was held out, since each user keeps an item for training. Use more data.")
    tables = [part.to_frame() for part in parts]
    if all((table["value"] == 1).all() for table in tables):
        tables = [table.drop(columns="value") for table in tables]
    with replacing_all([train, test]) as scratches:
        for path, scratch, table in zip((train, test), scratches, tables, strict=True):
            write_file([table], scratch, path, raw)
    flags = " ".join(f"--{name} {name}" for name in tables[0])
    flags += f" --aggregate {reading.aggregate}" if reading.time and reading.aggregate not in (None, "sum") else ""
    note(
        f"Wrote {len(tables[0]):,} rows to {shown(train)} and {len(tables[1]):,} to {shown(test)}. "
        f"Read them with {flags}"
    )


def _require_outside_the_series(path: str, files: list[str]) -> None:
    """With its name forgotten, `--train day*.csv` makes the first day the output, and a part looks like any log."""
    series = {re.sub(r"\d+", "0", str(as_path(match))) for file in files for match in matches(file)}
    if as_path(path).is_file() and re.sub(r"\d+", "0", str(as_path(path))) in series:
        raise FileError(
            f"{shown(path)} exists and is named like the inputs, so it was left alone. If the output's name was "
            "forgotten, add it; otherwise remove that file first."
        )


@with_flag_groups
def evaluate(
    model_file: ModelFile,
    files: Files,
    *,
    metrics: Annotated[
        list[str] | None, Option("--metric", metavar="NAME@K", help="Such as recall@20 or ndcg@100. May be repeated.")
    ] = None,
    exclude: Annotated[str | None, Option(metavar="FILE", help="More pairs to leave out of the ranking.")] = None,
    history: Annotated[
        str | None, Option(metavar="FILE", help="Pairs from which to encode their users afresh.")
    ] = None,
    exclude_seen: Annotated[bool, Option(help="Whether to leave out what a user had in training.")] = True,
    reading: Reading,
) -> None:
    """Measure a model on held-out data, beside popularity."""
    from ..models._registry import load
    from ._output import write

    model, held_out = load(model_file), reading.read(files)
    options: dict[str, Any] = {
        name: reading.read([path]) for name, path in (("exclude", exclude), ("history", history)) if path
    }
    if metrics:
        options["metrics"] = [name for text in metrics for name in text.split(",")]
    write([quality_beside_popularity(model, held_out, exclude_seen=exclude_seen, **options)])


def quality_beside_popularity(model: "Model", test: "Interactions", **options: Any) -> "pd.DataFrame":
    import pandas as pd

    from ..evaluation._evaluate import evaluate
    from ..models._popularity import Popularity

    model._state.histories("measuring it beside popularity")
    baseline = Popularity().fit(model._state.as_data())
    results = {fitted._name: evaluate(fitted, test, **options) for fitted in (model, baseline)}
    note(f"Tested on {test.nnz:,} pairs: {results[model._name]._summary()}.")
    return pd.DataFrame([{"model": name, **result} for name, result in results.items()])
