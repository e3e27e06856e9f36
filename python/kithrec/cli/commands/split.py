"""kithrec split"""

import re
import shlex
from typing import TYPE_CHECKING, Annotated

from typer import Option

from kithrec._util.messages import note
from kithrec._util.outputs import replacing_all
from kithrec._util.paths import as_path, matches, shown
from kithrec.cli.flags.groups import Files, Raw, given_flags, with_flag_groups
from kithrec.cli.flags.reading import LogFlags
from kithrec.errors import FileError, InputError

if TYPE_CHECKING:
    from kithrec.data.dataset import Dataset

_SPLIT_FLAGS = {"user": {"test_size"}, "time": {"test_size", "cutoff"}, "last": set[str]()}


@with_flag_groups
def split(
    files: Files,
    *,
    by: Annotated[
        str | None,
        Option(
            metavar="user|time|last",
            help="A share of each user's items, the latest events, or each user's last. [default: time, if it can]",
        ),
    ] = None,
    test_size: Annotated[float | None, Option(metavar="SHARE", help="The share to hold out. [default: 0.2]")] = None,
    cutoff: Annotated[str | None, Option(metavar="TIME", help="The first moment held out, in a split by time.")] = None,
    train: Annotated[str, Option(metavar="FILE", help="Where to write the training part.")] = "train.csv",
    test: Annotated[str, Option(metavar="FILE", help="Where to write the held-out part.")] = "test.csv",
    seed: Annotated[int, Option(metavar="N", help="Seeds --by user.")] = 0,
    raw: Raw = False,
    reading: LogFlags,
) -> None:
    """Split a log into a training file and a test file."""
    from kithrec._util.limits import seed as checked_seed
    from kithrec._util.limits import share
    from kithrec._util.table_files import check_destination, write_file
    from kithrec.data.interactions import as_dataset, as_interactions
    from kithrec.evaluation.holdout import checked_by, split_by
    from kithrec.evaluation.splits import by_time

    options = given_flags(test_size=test_size, cutoff=cutoff)
    for name in options.keys() - _SPLIT_FLAGS[checked_by("--by", by) or "time"]:
        raise InputError(f"--{name.replace('_', '-')} means nothing with --by {by}. Leave it out.")
    for path in (train, test):
        check_destination(path, [*files, *reading.other_files()])
        _require_outside_the_series(path, files)
    if as_path(train).resolve() == as_path(test).resolve():
        raise InputError("--train and --test are the same file. Give each its own.")

    data = reading.read(files)
    if cutoff is None:
        size = share("test_size", options.get("test_size", 0.2))
        holdout = split_by(by or _usual_split(as_dataset(data)), as_dataset(data), size, checked_seed("--seed", seed))
        note(f"Held out {holdout.describe()}.")
        parts = as_interactions(holdout.train), as_interactions(holdout.held)
    else:
        parts = by_time(data, **options)
    if not parts[1].nnz:
        raise InputError("Nothing was held out, since each user keeps an item for training. Use more data.")
    tables = [part.to_frame() for part in parts]
    if reading["value"] is None and set(tables[0]) == {"user", "item", "value"}:  # Counts, which then need no flag.
        tables = [table.loc[table.index.repeat(table["value"].astype(int))].assign(value=1.0) for table in tables]
    kinds = as_dataset(data).kinds
    is_mapped = bool(kinds and reading["value_map"] and reading["value"] == reading["kind"])
    if is_mapped or not any(_has_own_values(as_dataset(part)) for part in parts):
        tables = [table.drop(columns="value") for table in tables]
    with replacing_all([train, test]) as scratches:
        for path, scratch, table in zip((train, test), scratches, tables, strict=True):
            write_file([table], scratch, path, raw)
    flags = " ".join(f"--{name} {name}" for name in tables[0])
    for name, words in (("target", kinds.targets), ("undo", kinds.undos)) if kinds else ():
        flags += f" --{name} {shlex.quote(','.join(words))}" if words else ""
    if is_mapped:
        flags += f" --value kind --value-map {shlex.quote(','.join(reading['value_map']))}"
    if {"time", "kind", "basket"} & set(tables[0]) and reading["aggregate"] not in (None, "sum"):
        flags += f" --aggregate {reading['aggregate']}"
    note(
        f"Wrote {len(tables[0]):,} rows to {shown(train)} and {len(tables[1]):,} to {shown(test)}. "
        f"Read them with {flags}"
    )


def _usual_split(data: "Dataset") -> str:
    """Return "time" wherever the times can divide the log, since a random split trains on the future."""
    from kithrec.evaluation.holdout import target_times

    if data.times is not None and len(times := target_times(data)) and times[0] != times[-1]:
        return "time"
    cause = "no times (--time names their column)" if data.times is None else "only one time"
    note(f"The log has {cause}, so the split is random, which flatters a model.")
    return "user"


def _has_own_values(data: "Dataset") -> bool:
    """Whether the table of `data` needs its column of values. Those that follow from the kinds need none."""
    from kithrec.data.kinds import is_undo

    if (events := data.counted_events) is None or not (data.kinds or data.has_baskets or events.times is not None):
        return bool((data.rows.values != 1).any())
    return not ((events.column("values") == 1) | events.is_browsing() | is_undo(events.column("kinds"))).all()


def _require_outside_the_series(path: str, files: list[str]) -> None:
    """Refuse an output that is named like the inputs.

    With its name forgotten, `--train day*.csv` makes the first day the output, and a part looks like any log.
    """
    series = {re.sub(r"\d+", "0", str(as_path(match))) for file in files for match in matches(file)}
    if as_path(path).is_file() and re.sub(r"\d+", "0", str(as_path(path))) in series:
        raise FileError(
            f"{shown(path)} exists and is named like the inputs, so it was left alone. If the output's name was "
            "forgotten, add it; otherwise remove that file first."
        )
