"""kithrec reproduce"""

from typing import Annotated

from typer import Argument, Option

from .._messages import note
from .._paths import as_path, shown


def reproduce(
    study: Annotated[str, Argument(metavar="STUDY", help="social: the RBMs of Nguyen and Lauw 2016.")],
    output: Annotated[
        str | None,
        Option("--output", "-o", metavar="FOLDER", help="For runs, tables and plots. [default: STUDY-study]"),
    ] = None,
    splits: Annotated[int | None, Option(metavar="N", min=2, max=100, help="[default: 10, or 3 with --quick]")] = None,
    quick: Annotated[
        bool, Option("--quick", help="A tenth of the epochs: minutes in place of an hour or two.")
    ] = False,
) -> None:
    """Rerun a paper's experiments. Run it again to resume."""
    from .._limits import Choice
    from ..studies import _social

    Choice("social")("STUDY", study)
    report = _social.reproduce(
        as_path(output or f"{study}-study{'-quick' * quick}"), splits or (3 if quick else 10), quick
    )
    print(report.read_text("utf-8"), end="")
    note(f"Saved {shown(report)}, with its plots and runs beside it.")
