"""Everyone's recommendations, ranked and written by the workers."""

import copy
import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from .._arrays import Floats
from .._errors import FileError, InputError, InputTypeError
from .._messages import collected_warnings, option, quoted
from .._outputs import keep_access, named_failure
from .._paths import PathLike, as_path, shown
from .._scratch import scratch_folder
from ..data._ids import Ids, OneOrMoreIds, as_id_array
from ..data._names import ItemNames, as_names
from ..data._sparse import SparseRows
from ..models._base import Model
from ..models._fitted import Fitted
from ..models._popularity import Popularity
from ._cluster import Future, using, worker_threads
from ._reading import read, understood

if TYPE_CHECKING:
    from distributed import Client

_PART_USERS = 250_000


def write_recommendations(
    model: Model,
    folder: PathLike,
    client: "Client",
    n: int = 10,
    *,
    seen: Any = None,
    exclude_seen: bool = True,
    allow: OneOrMoreIds | None = None,
    deny: OneOrMoreIds | None = None,
    names: ItemNames | None = None,
    **options: Any,
) -> None:
    """Writes :meth:`Model.recommend` for every user of any model, as Parquet files in a new `folder`.

    Every worker must see the folder's parent. The folder appears whole or not at all, and each user is in one file.

    Parameters
    ----------
    seen, options
        Events that take the place of the model's histories, as for :func:`fit`. The options default to those by which
        the training data was read.
    """
    if not isinstance(model, Model):
        raise InputTypeError(f"write_recommendations takes a fitted kithrec model first, not {quoted(model)}.")
    model = model._frozen()
    fitted, target = model._state, as_path(folder).absolute()
    reading = understood(options, fitted.reading)
    filters = {name: as_id_array(ids) for name, ids in (("allow", allow), ("deny", deny)) if ids is not None}
    query: dict[str, Any] = {"n": n, "exclude_seen": exclude_seen, **filters}
    model.recommend([], **query)  # Finds mistakes here.
    if seen is None and exclude_seen:
        fitted.histories("leaving out what a user has seen", f"Name the events with {option('seen')}.")
    if not target.parent.is_dir() or (target.exists() and (not target.is_dir() or any(target.iterdir()))):
        raise FileError(f"Cannot write {shown(folder)}: a cluster writes a new folder, within one that exists.")

    user_vectors, no_users = fitted.learned.user_vectors, fitted.learned.user_vectors[:0]
    learned = fitted.learned._replace(user_vectors=no_users, extra={})
    of_items = replace(fitted.without_histories(), users=Ids(fitted.users.values[:0]), learned=learned)
    with _scratch_for(folder, target) as scratch, using(client) as cluster:
        shared = cluster.constant((of_items, query | {"names": as_names(names)}))
        blocks = [] if seen is None else read(cluster, seen, *reading, (fitted.users, fitted.items)).rows.blocks
        count = len(blocks) or max(len(cluster.workers), math.ceil(len(fitted.users) / _PART_USERS))
        parts = [Path(scratch, f"part-{b:05}.parquet") for b in range(min(count, len(fitted.users)))]

        def tasks() -> Iterator[Future]:
            for b, part in enumerate(parts):
                rows = np.arange(b, len(fitted.users), count)
                task = partial(_write_part, part, Ids(fitted.users.values[rows]), user_vectors[rows])
                history = None if blocks or fitted.history is None else fitted.history.take(rows)
                low = None if blocks or fitted.low is None else fitted.low.take(rows)
                yield cluster.submit(partial(task, low), shared, blocks[b] if blocks else cluster.constant(history))

        list(cluster.results(tasks()))
        (whole := Path(scratch, "whole")).mkdir()  # Leaves behind what a killed worker had begun.
        for part in parts:
            part.rename(whole / part.name)
        if target.is_dir():
            keep_access(whole, target.stat())
        whole.replace(target)


@contextmanager
def _scratch_for(folder: PathLike, target: Path) -> Iterator[Path]:
    with ExitStack() as stack:
        with named_failure(folder, "Choose another place."):
            scratch = stack.enter_context(scratch_folder(target.parent, 0o777))  # A worker may run as another user.
        yield scratch


def _write_part(
    path: Path,
    users: Ids,
    vectors: Floats,
    low: SparseRows | None,
    shared: tuple[Fitted, dict[str, Any]],
    history: SparseRows | None,
) -> None:
    if not path.parent.is_dir():
        raise InputError(
            f"A worker cannot see {shown(path.parents[1])}. Write where every machine has the same folder."
        )
    fitted, ranker = copy.deepcopy(shared[0]), Popularity(threads=worker_threads())  # All models rank alike.
    learned = fitted.learned._replace(user_vectors=np.array(vectors))
    ranker._fitted = replace(fitted, users=users, history=history, low=low, learned=learned)
    with collected_warnings():  # The driver gave them.
        ranker.write_recommendations(path, **shared[1])
