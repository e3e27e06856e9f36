"""kithrec bought-with, and kithrec audience"""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from kithrec._util.messages import note
from kithrec._util.paths import shown
from kithrec.cli.flags.cluster import ClusterFlags
from kithrec.cli.flags.groups import Length, ModelFile, Output, Raw, Shown, id_option, with_flag_groups
from kithrec.cli.flags.lists import PageFlags
from kithrec.cli.flags.names import NameFlags
from kithrec.errors import InputError

if TYPE_CHECKING:
    from kithrec.training.state import FittedState

Items = Annotated[list[str] | None, id_option("--item", "An item. Without any, every item.")]


@with_flag_groups
def bought_with(
    model_file: ModelFile,
    items: Items = None,
    n: Length = 5,
    show: Shown = None,
    output: Output = None,
    raw: Raw = False,
    *,
    rules: PageFlags,
    cluster: ClusterFlags,
    naming: NameFlags,
) -> None:
    """Find the items that go with an item, from the baskets that it is in."""
    from kithrec.models.queries.bought_with import bought_with_in_batches

    state, threads = _opened(model_file, items, show, output, cluster, [*rules.files(), naming["names"]])
    display = naming.display(state, show)
    options = rules.options(state)
    if cluster.given():
        from kithrec.distributed import write_bought_with

        _on_cluster(write_bought_with, cluster, model_file, output, n, display, options)
    else:
        display.write(bought_with_in_batches(state, threads, items or None, n, options), output, raw)


@with_flag_groups
def audience(
    model_file: ModelFile,
    items: Items = None,
    n: Length = 1000,
    exclude_seen: Annotated[bool, Option(help="Whether to leave out those who have had the item.")] = True,
    show: Shown = None,
    output: Output = None,
    raw: Raw = False,
    *,
    cluster: ClusterFlags,
    naming: NameFlags,
) -> None:
    """Find the users who are likeliest to take an item."""
    from kithrec.models.queries.audience import audience_in_batches

    state, threads = _opened(model_file, items, show, output, cluster, [naming["names"]])
    display = naming.display(state, show)
    if cluster.given():
        from kithrec.distributed import write_audiences

        _on_cluster(write_audiences, cluster, model_file, output, n, display, {"exclude_seen": exclude_seen})
    else:
        display.write(audience_in_batches(state, threads, items or None, n, exclude_seen), output, raw)


def _opened(
    model_file: str,
    items: list[str] | None,
    show: list[str] | None,
    output: str | None,
    cluster: ClusterFlags,
    inputs: list[str | None],
) -> "tuple[FittedState[Any], int]":
    """Check the output, and return the model's state and threads. For a cluster, only its items are read."""
    from kithrec._util.table_files import check_destination
    from kithrec.models.internals import state_of, threads_of
    from kithrec.models.registry import load

    if not cluster.given():
        check_destination(output, [model_file, *inputs])
        return state_of(model := load(model_file)), threads_of(model)
    from kithrec.distributed.lists import item_side_of

    cluster.refuse({"--item": items, "--show": show})
    if output is None or Path(output).suffix.lower() not in ("", ".parquet"):
        raise InputError("A cluster writes a folder of Parquet files. Name one, as in: -o lists.parquet")
    return item_side_of(model_file), 1


def _on_cluster(
    write: Callable[..., None],
    cluster: ClusterFlags,
    model_file: str,
    folder: Any,
    n: int,
    display: Any,
    options: dict[str, Any],
) -> None:
    with cluster.client() as client:
        write(model_file, folder, client, n, names=display.names, keep_ids=display.keep_ids, **options)
    note(f"Wrote {shown(folder)}.")
