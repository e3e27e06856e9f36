"""kithrec compare"""

from typing import Annotated, Any

from typer import Option

from kithrec._util.messages import note, warn
from kithrec._util.outputs import require_distinct_outputs, require_model_output, require_page_output
from kithrec._util.paths import shown
from kithrec.cli.flags.groups import ExcludeSeen, Files, Force, SplitBy, text_option, with_flag_groups
from kithrec.cli.flags.names import NameFlags
from kithrec.cli.flags.reading import LogFlags, MinItemUsers, MinUserItems, filtered

_USUAL_PAGE = "comparison.html"


@with_flag_groups
def compare(
    files: Files,
    output: Annotated[
        str | None, Option("--output", "-o", metavar="PAGE", help=f"Where to write the page. [default: {_USUAL_PAGE}]")
    ] = None,
    *,
    save: Annotated[str | None, text_option("MODEL", "Where to save the best model, fitted to all the data.")] = None,
    force: Force = False,
    models: Annotated[
        list[str] | None, Option("--model", metavar="NAME", help="May be repeated. [default: those that suit the data]")
    ] = None,
    seconds: Annotated[float, Option(metavar="N", help="The budget. Models that would overrun it are stopped.")] = 90,
    metric: Annotated[str, Option(metavar="NAME@K", help="What decides.")] = "recall@20",
    by: SplitBy = None,
    test_size: Annotated[float, Option(metavar="SHARE", help="The share to test on.")] = 0.2,
    windows: Annotated[int, Option(metavar="N", help="Choose on the mean over so many validation parts.")] = 1,
    exclude_seen: ExcludeSeen = True,
    min_user_items: MinUserItems = 0,
    min_item_users: MinItemUsers = 0,
    seed: Annotated[int, Option(metavar="N", help="Seeds the split and the models.")] = 0,
    reading: LogFlags,
    naming: NameFlags,
) -> None:
    """Find the best model for a log, and write a page about it."""
    from kithrec.cli.output import write
    from kithrec.cli.reports import show_breakdown
    from kithrec.errors import MissingExtraError
    from kithrec.selection.comparison import breakdown_of, compare, require_page

    page: str | None = output or _USUAL_PAGE
    try:
        require_page()
    except MissingExtraError as error:
        if output is not None:
            raise
        page = None
        warn(f"There will be only a table. {error}")
    require_distinct_outputs([page, save], [*files, *reading.other_files(), naming["names"]])
    require_page_output(page)
    require_model_output(save)

    data = filtered(reading.read(files), min_user_items, min_item_users)
    names = naming.read(data.item_ids)
    options: dict[str, Any] = {"seconds": seconds, "metric": metric, "by": by, "test_size": test_size}
    chosen = [name.strip() for text in models for name in text.split(",")] if models else None
    result = compare(data, models=chosen, windows=windows, exclude_seen=exclude_seen, random_state=seed, **options)
    show_breakdown(breakdown_of(result))
    if save is not None:
        result.best.save(save, force=force)
        note(f"Saved {shown(save)}.")
    if page is not None:
        result.to_html(page, names=names)
        note(f"Wrote {shown(page)}.")
    write([result.table])
