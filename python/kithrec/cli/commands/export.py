"""kithrec export"""

from typing import Annotated

from typer import Option

from kithrec._util.messages import counted, note
from kithrec._util.paths import shown
from kithrec.cli.flags.groups import Force, ModelFile, Raw, with_flag_groups
from kithrec.cli.flags.names import NameFlags


@with_flag_groups
def export(
    model_file: ModelFile,
    output: Annotated[
        str, Option("--output", "-o", metavar="FILE", help="A .npz, .parquet or .csv file; or .kith, for a model.")
    ],
    histories: Annotated[bool, Option(help="For a .kith file: whether it keeps histories and friends.")] = True,
    raw: Raw = False,
    force: Force = False,
    *,
    naming: NameFlags,
) -> None:
    """Write a model's vectors for a vector index, or a copy of it without histories."""
    from kithrec._util.table_files import check_destination
    from kithrec.errors import InputError
    from kithrec.models.internals import state_of
    from kithrec.models.registry import load

    check_destination(output, [model_file, naming["names"]], also=[".npz", ".kith"])
    model = load(model_file)
    if output.lower().endswith(".kith"):
        if naming.given():
            raise InputError("A model file holds no names. Leave out --names, or export to .npz, .parquet or .csv.")
        model.save(output, histories=histories, force=force)
        note(f"Saved {shown(output)}.")
        return
    users, width = model.export(output, names=naming.display(state_of(model)).names, raw=raw)["user_vectors"].shape
    whose = f"{counted(users, 'user')} and {counted(len(model.item_ids_), 'item')}"
    note(f"Wrote vectors of length {width:,} for {whose} to {shown(output)}, from the fit {model.fit_id_}.")
