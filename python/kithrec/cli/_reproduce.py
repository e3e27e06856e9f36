"""kithrec reproduce"""

from typing import Annotated

from typer import Argument, Option

from .._messages import note
from .._paths import as_path, shown


def reproduce(
    study: Annotated[
        str, Argument(metavar="STUDY", help="social (Nguyen and Lauw 2016) or documents (Caccia et al. 2019).")
    ],
    output: Annotated[
        str | None,
        Option("--output", "-o", metavar="FOLDER", help="For runs, tables and plots. [default: STUDY-study]"),
    ] = None,
    splits: Annotated[
        int | None,
        Option(metavar="N", min=2, max=100, help="[default: 10 for social, 5 for documents; fewer with --quick]"),
    ] = None,
    quick: Annotated[bool, Option("--quick", help="A small trial: minutes in place of an hour.")] = False,
) -> None:
    """Rerun a paper's experiments. Run it again to resume."""
    from .._limits import Choice
    from ..studies import _documents, _social

    run, full, few = {"social": (_social.reproduce, 10, 3), "documents": (_documents.reproduce, 5, 2)}[
        Choice("social", "documents")("STUDY", study)
    ]
    report = run(as_path(output or f"{study}-study{'-quick' * quick}"), splits or (few if quick else full), quick)
    print(report.read_text("utf-8"), end="")
    note(f"Saved {shown(report)}, with its plots and runs beside it.")
