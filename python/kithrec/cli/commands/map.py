"""kithrec map"""

from typing import Annotated

from typer import Option

from kithrec.cli.flags.groups import ModelFile, text_option, with_flag_groups
from kithrec.cli.flags.names import NameFlags


@with_flag_groups
def map(
    model_file: ModelFile,
    output: Annotated[str, Option("--output", "-o", metavar="PAGE", help="An .html file.")],
    labels: Annotated[
        str | None,
        text_option("COLUMN|FILE", "What colours it: a column of the catalogue, or a table of ID and label."),
    ] = None,
    points: Annotated[int, Option(metavar="N", help="The most to draw.")] = 5000,
    *,
    naming: NameFlags,
) -> None:
    """Draw a model's documents or items on a map, as one page with search and nearest neighbours."""
    from kithrec._util.outputs import require_writable
    from kithrec._util.paths import as_path
    from kithrec.data.catalog.names import names_in_tables, wanted_columns
    from kithrec.data.readers.dialect import Dialect
    from kithrec.data.readers.files import read_files
    from kithrec.models.internals import state_of
    from kithrec.models.registry import load
    from kithrec.report.maps import write_map

    require_writable(output, [model_file, labels, naming["names"]])
    model = load(model_file)
    state = state_of(model)
    given: object = labels
    if labels is not None and (state.item_features is None or as_path(labels).is_file()):
        given = names_in_tables(read_files(labels, wanted_columns(0, 1), Dialect()))
    write_map(model, output, labels=given, names=naming.display(state).names, points=points)
