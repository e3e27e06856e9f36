"""A fit whose rows lie on a cluster, under the model's own epoch loop."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from .._errors import InputError
from .._limits import flag
from .._messages import option, quoted
from .._paths import PathLike
from .._resources import require_memory
from ..data._dialect import Dialect
from ..data._meaning import Meaning
from ..models import _turns
from ..models._als_training import AlsTrainer
from ..models._base import Model, require_likes
from ..models._checkpoint import digest
from ..models._fitted import Fitted, popularity
from ..models._training import Watch, wrapper
from ..models._wmf import MF, WMF
from ._cluster import using
from ._reading import read, understood

if TYPE_CHECKING:
    from distributed import Client

_M = TypeVar("_M", bound=Model)


def require_supported(model: object) -> None:
    if not isinstance(model, MF | WMF):
        raise InputError(f"A cluster fits MF and WMF, not {quoted(model)}. Fit other models on one machine.")


def fit(
    model: _M,
    data: Any,
    client: "Client",
    *,
    histories: bool = True,
    progress: bool | None = None,
    callback: Callable[[_M, int], object] | None = None,
    checkpoint: PathLike | None = None,
    **options: Any,
) -> _M:
    """Fits an `MF` or a `WMF` on a cluster, to the result of its own `fit`, and returns it.

    Parameters
    ----------
    data
        A Dask DataFrame; or a path, a glob or a list of them, which every worker can read.
    histories
        Whether the interactions come to this machine once the training is over, to be kept in the model.
    progress, callback, checkpoint
        As for :meth:`Model.fit`. The callback's model has no histories.
    options
        Those of :meth:`Interactions.read`, except for friends.
    """
    require_supported(model)
    model._checked(model.get_params())
    histories, watch, reading = flag("histories", histories), model._watch(progress, callback), understood(options)
    with _turns.changing(model):
        _fit(model, data, client, reading, histories, watch, checkpoint)
    return model


def _fit(
    model: Model,
    data: Any,
    client: "Client",
    reading: tuple[Meaning, Dialect],
    histories: bool,
    watch: Watch,
    checkpoint: PathLike | None,
) -> None:
    before = model._fitted
    try:
        with using(client) as cluster:
            dataset = read(cluster, data, *reading, known=None)
            rows, users, items, kept_options, _ = dataset
            require_likes((shares := popularity(rows)).any())
            if histories:
                needed = 8 * int(rows.lengths().sum())
                require_memory(needed, "Keeping the histories", f"Pass {option('histories', False)}.")
            if checkpoint is not None:
                watch = replace(watch, checkpoint=model._checkpoint(checkpoint, digest(users, items, rows)))
            trainer = AlsTrainer(model._name, rows, False, model._settled_params(False, watch.checkpoint), None)
            known = partial(Fitted, users, items, None, None, shares, reading=kept_options)
            model._train(trainer, wrapper(model._name, trainer, known), watch)
            del trainer
            if histories:
                low, latest = dataset.low_and_latest(cluster)
                model._fitted = replace(model._state, history=rows.gathered(), low=low, latest=latest)
    except Exception:
        model._fitted = before
        raise
