"""kithrec reproduce"""

from typing import Annotated

from typer import Argument, Option

from kithrec._util.messages import note
from kithrec._util.paths import as_path, shown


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
        Option(
            metavar="N", min=2, max=100, help="How many. [default: 10 for social, 5 for documents; fewer with --quick]"
        ),
    ] = None,
    quick: Annotated[bool, Option("--quick", help="A small trial, which takes minutes.")] = False,
) -> None:
    """Rerun a paper's experiments. Run it again to resume."""
    from kithrec._util.limits import Choice
    from kithrec.studies.documents import runs as documents
    from kithrec.studies.social import runs as social

    studies = {"social": (social.reproduce, 10, 3), "documents": (documents.reproduce, 5, 2)}
    run, full, few = studies[Choice(*studies)("STUDY", study)]
    report = run(as_path(output or f"{study}-study{'-quick' * quick}"), splits or (few if quick else full), quick)
    print(report.read_text("utf-8"), end="")
    note(f"Saved {shown(report)}, with its plots and runs beside it.")
