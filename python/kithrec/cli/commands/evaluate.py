"""kithrec evaluate"""

from typing import Annotated, Any

from typer import Argument, Option

from kithrec._util.outputs import is_model
from kithrec._util.paths import as_path, readable, shown
from kithrec.cli.flags.groups import ExcludeSeen, Files, text_option, with_flag_groups
from kithrec.cli.flags.reading import LogFlags


@with_flag_groups
def evaluate(
    model_file: Annotated[
        str,
        Argument(metavar="MODEL", help="A file that `kithrec fit` wrote, or any system's table of user, item, rank."),
    ],
    files: Files,
    *,
    metrics: Annotated[
        list[str] | None, Option("--metric", metavar="NAME@K", help="Such as recall@20 or ndcg@100. May be repeated.")
    ] = None,
    lists: Annotated[
        list[str] | None, text_option("FILE", "Another system's table of user, item, rank. May be repeated.")
    ] = None,
    train: Annotated[
        str | None, text_option("FILE", "What users had seen, to leave out of lists. [default: the model's histories]")
    ] = None,
    exclude: Annotated[str | None, Option(metavar="FILE", help="More pairs to leave out of the ranking.")] = None,
    history: Annotated[
        str | None, Option(metavar="FILE", help="Pairs from which to encode their users afresh.")
    ] = None,
    exclude_seen: ExcludeSeen = True,
    reading: LogFlags,
) -> None:
    """Measure a model, or anyone's lists, on held-out data, beside the plain rules."""
    from kithrec.cli.held_out import read_as_trained
    from kithrec.cli.output import write
    from kithrec.cli.reports import plain_rules, quality_table, show_carts, with_plain_rules
    from kithrec.data.readers.ranked_lists import read_lists
    from kithrec.models.internals import state_of
    from kithrec.models.registry import load

    model = load(model_file) if _is_model_file(model_file) else None
    trained = None if model is None else state_of(model)
    held_out = read_as_trained(files, reading, trained)
    paths = {"train": train, "exclude": exclude, "history": history}
    options: dict[str, Any] = {
        name: read_as_trained([path], reading, trained, name) for name, path in paths.items() if path
    }
    if metrics:
        options["metrics"] = [name for text in metrics for name in text.split(",")]

    if model is None:
        systems: dict[str, Any] = {shown(model_file): read_lists(model_file)}
        if train is not None:
            systems |= plain_rules(options["train"])
    else:
        systems = with_plain_rules(model)
        if lists and train is None:
            options["train"] = state_of(model).as_dataset()
    systems |= {shown(path): read_lists(path) for path in lists or ()}
    table = quality_table(systems, held_out, with_discovery=True, exclude_seen=exclude_seen, **options)
    if model is not None and history is None:
        show_carts(model, options["train"] if train else None, held_out)
    write([table])


def _is_model_file(path: str) -> bool:
    """Whether the path is a model, and not a file, folder or glob of lists. A damaged model is told by its name."""
    if path.lower().endswith(".kith"):
        return True
    if not as_path(path).is_file():
        return False
    with readable(path).open("rb") as stream:
        return is_model(stream.read(16))
