"""kithrec report"""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from kithrec._util.extras import require_extra
from kithrec._util.messages import note
from kithrec._util.paths import PathLike, shown
from kithrec.cli.flags.groups import ModelFile, text_option

if TYPE_CHECKING:
    from kithrec.experiments.results import Report

_PAGE_SUFFIXES = ".html", ".htm"


def report(
    model_file: ModelFile,
    output: Annotated[
        str | None, Option("--output", "-o", metavar="FILE", help="A page for .html, or a table for .csv or .parquet.")
    ] = None,
    events: Annotated[
        str | None, text_option("URL", "A SQLite file or postgresql://... [default: MODEL.events.sqlite]")
    ] = None,
    experiments: Annotated[
        list[str] | None,
        Option("--experiment", metavar="ID", help="An earlier experiment, in place of its slot's latest."),
    ] = None,
) -> None:
    """Show what people did with a server's lists, and whether one variant of a slot earns more than another."""
    require_extra("sqlalchemy", "serve", "A report")
    from kithrec._util.table_files import check_destination, require_table_of, write_table
    from kithrec.experiments.wording import in_words
    from kithrec.selection.comparison import require_page
    from kithrec.storage.events.access import public_address
    from kithrec.storage.events.records import default_store

    store = default_store(model_file) if events is None else events
    check_destination(output, [model_file, public_address(store)[0]], _PAGE_SUFFIXES)
    if is_page := output is not None and shown(output).lower().endswith(_PAGE_SUFFIXES):
        require_page()
    else:
        require_table_of(output, "a report", "measure")
    found = read_report(model_file, store, experiments or [])
    words = in_words(found)
    if output is None:
        print_report(words)
        return
    if is_page:
        write_page(words, output)
    else:
        write_table([found.table()], output, raw=False)
    for sentence in (f"Wrote {shown(output)}.", *words["verdicts"]):
        note(sentence)


def read_report(model_file: PathLike, events: PathLike, experiments: list[str]) -> "Report":
    from kithrec.experiments.results import report_of
    from kithrec.models.internals import state_of
    from kithrec.models.registry import load
    from kithrec.storage.events.access import opened
    from kithrec.storage.events.decoding import EventDecoder

    decoder = EventDecoder.for_model(state_of(load(model_file)))
    with opened(events) as store:
        return report_of(store, decoder, experiments)


def write_page(words: dict[str, Any], path: PathLike, notice: str | None = None) -> None:
    from kithrec._util.outputs import replacing
    from kithrec.report.experiment_page import render

    with replacing(path) as scratch:
        scratch.write_text(render(words, notice), "utf-8")


def print_report(words: dict[str, Any]) -> None:
    import pandas as pd

    from kithrec.cli.output import aligned

    for slot in words["slots"]:
        table = aligned(pd.DataFrame(slot["rows"], columns=slot["header"]))
        print(slot["title"], *slot["notes"], "", table, "", sep="\n")
    print(*words["verdicts"], sep="\n")
