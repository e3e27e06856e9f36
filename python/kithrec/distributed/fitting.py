"""A fit whose rows lie on a cluster, under the same epoch loop as any other."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from kithrec._util.limits import flag
from kithrec._util.messages import option, quoted
from kithrec._util.paths import PathLike
from kithrec._util.resources import require_memory
from kithrec.distributed.cluster import connected
from kithrec.distributed.reading import cluster_options, read
from kithrec.errors import InputError
from kithrec.models.als.wmf import MF, WMF
from kithrec.models.base import FitOptions, Model, algorithm_of, train
from kithrec.training.data import TrainingData, popularity_of, require_likes

if TYPE_CHECKING:
    from distributed import Client

_Model = TypeVar("_Model", bound=Model)


def require_supported(model: object) -> None:
    if not isinstance(model, MF | WMF):
        raise InputError(f"A cluster fits MF and WMF, not {quoted(model)}. Fit other models on one machine.")


def fit(
    model: _Model,
    data: Any,
    client: "Client",
    *,
    histories: bool = True,
    progress: bool | None = None,
    callback: Callable[[_Model, int], object] | None = None,
    checkpoint: PathLike | None = None,
    **options: Any,
) -> _Model:
    """Fits an `MF` or a `WMF` on a cluster, to the result of its own `fit`.

    Parameters
    ----------
    model
        The model to fit.
    data
        A Dask DataFrame; or a path, a glob or a list of them, which every worker can read.
    client
        A Dask client.
    histories
        Whether the interactions come to this machine once the training is over, to be kept in the model.
    progress, callback, checkpoint
        As for :meth:`Model.fit`. The callback's model has no histories.
    **options
        Those of :meth:`Interactions.read`, except for friends.

    Returns
    -------
    Model
        `model`, fitted.

    Raises
    ------
    InputError
        For another kind of model, or data that cannot be read.
    ConnectionError
        If the cluster has no worker, has another version of kithrec, or loses the work.

    Examples
    --------
    >>> import kithrec as kr
    >>> kr.datasets.synthetic(users=50, random_state=0).to_frame().to_csv("plays.csv", index=False)
    >>> with kr.distributed.local_cluster(1) as client:
    ...     model = kr.distributed.fit(kr.WMF(factors=4, epochs=1), "plays.csv", client)
    >>> model.user_embeddings_.shape
    (50, 4)
    """
    require_supported(model)
    algorithm_of(model).checked(model.get_params())
    flag("histories", histories)
    fit_options = FitOptions(progress, callback, checkpoint)
    schema, dialect = cluster_options(options)
    with connected(client) as cluster:
        dataset = read(cluster, data, schema, dialect, known=None)
        popularity = popularity_of(dataset.matrix)
        require_likes(popularity.any())
        if histories:
            needed = 8 * int(dataset.matrix.lengths().sum())
            require_memory(needed, "Keeping the histories", f"Pass {option('histories', False)}.")
            fit_options.later_histories = partial(dataset.gather_histories, cluster)
        training_data = TrainingData(dataset.users, dataset.items, dataset.matrix, popularity, reading=dataset.reading)
        train(model, training_data, fit_options)
    return model
