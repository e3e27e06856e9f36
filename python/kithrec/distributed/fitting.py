"""Fitting on a cluster: to a model on this machine, or to a file that this machine never holds."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from kithrec._util.array_files import Streamed
from kithrec._util.limits import Integer, flag
from kithrec._util.outputs import require_model_output, require_writable
from kithrec._util.paths import PathLike
from kithrec.data.dataset import Dataset
from kithrec.data.interactions import as_dataset, has_ids
from kithrec.data.readers.later_events import read_later_events
from kithrec.distributed.cluster import Cluster, connected, itself
from kithrec.distributed.dataset import ClusterDataset
from kithrec.distributed.reading import catalogue_among, cluster_options, read
from kithrec.distributed.shard_store import shard_store
from kithrec.distributed.training import ClusterFit, require_supported, sample_scored_users
from kithrec.errors import InputError
from kithrec.models.base import Model
from kithrec.models.internals import FitOptions, algorithm_of
from kithrec.training.validation import require_metric

if TYPE_CHECKING:
    from distributed import Client

_Model = TypeVar("_Model", bound=Model)


def fit(
    model: _Model,
    data: Any,
    client: "Client",
    *,
    histories: bool = True,
    validation: Any = None,
    metric: str = "ndcg@20",
    patience: int | None = None,
    progress: bool | None = None,
    callback: Callable[[_Model, int], object] | None = None,
    checkpoint: PathLike | None = None,
    **options: Any,
) -> _Model:
    """Fit an `MF`, a `WMF` or a `Blend` on a cluster, and return it. The factors stay on the workers until the end.

    Parameters
    ----------
    model, client
        The model to fit, and a Dask client.
    data
        A Dask DataFrame; or a path, a URL, a glob or a list of them, which every worker can read.
    histories
        Whether the interactions come to this machine once the training is over, to be kept in the model.
    validation, metric, patience
        As for :meth:`Model.fit`. The held-out data is an `Interactions`, or files or a table that this machine reads as
        the training data was. Up to 20,000 of its users are scored.
    progress, callback, checkpoint
        As for :meth:`Model.fit`. For a callback, the model comes to this machine after each epoch; only Blend's has
        its histories. Workers that can reach the checkpoint write their parts of it themselves.
    **options
        Those of :meth:`Interactions.read`, except for friends and users' features.

    Raises
    ------
    InputError
        For another kind of model, or data that cannot be read or that changes meanwhile.
    ConnectionError
        If the cluster is left with no worker, has another version of kithrec, or loses the work.

    Examples
    --------
    >>> import kithrec as kr
    >>> kr.datasets.synthetic(users=50, random_state=0).to_frame().to_csv("plays.csv", index=False)
    >>> with kr.distributed.local_cluster(1) as client:
    ...     model = kr.distributed.fit(kr.WMF(factors=4, epochs=1), "plays.csv", client)
    >>> model.user_embeddings_.shape
    (50, 4)
    """
    job = Job.checked(model, histories, FitOptions(progress, callback, checkpoint), validation, metric, patience)
    with connected(client) as cluster:
        job.run(job.read(cluster, data, options))
    return model


def fit_to_file(
    model: Model,
    data: Any,
    client: "Client",
    path: PathLike,
    *,
    histories: bool = True,
    validation: Any = None,
    metric: str = "ndcg@20",
    patience: int | None = None,
    progress: bool | None = None,
    checkpoint: PathLike | None = None,
    **options: Any,
) -> None:
    """Fit on a cluster, and write the model file a part at a time. This machine holds the IDs and the items' side.

    `path` is a file or a URL, which :func:`kithrec.load` and :func:`write_recommendations` read. An old file is
    replaced whole or not at all. `model` is only read for its arguments, and `histories` says whether the file keeps
    them. The other arguments, and the errors, are those of :func:`fit`.

    Examples
    --------
    >>> import kithrec as kr
    >>> kr.datasets.synthetic(users=50, random_state=0).to_frame().to_csv("plays.csv", index=False)
    >>> with kr.distributed.local_cluster(1) as client:
    ...     kr.distributed.fit_to_file(kr.WMF(factors=4, epochs=1), "plays.csv", client, "model.kith")
    >>> kr.load("model.kith").user_embeddings_.shape
    (50, 4)
    """
    require_supported(model)
    job = Job.checked(unfitted(model), histories, FitOptions(progress, None, checkpoint), validation, metric, patience)
    require_writable(path)
    require_model_output(path)
    with connected(client) as cluster:
        job.run(job.read(cluster, data, options), path)


def unfitted(model: _Model) -> _Model:
    return type(model)(**model.get_params())


class Job(NamedTuple):
    model: Model
    histories: bool
    options: FitOptions
    validation: Any
    metric: str
    patience: int

    @classmethod
    def checked(
        cls,
        model: Model,
        histories: bool,
        options: FitOptions,
        validation: Any = None,
        metric: str = "ndcg@20",
        patience: int | None = None,
    ) -> "Job":
        require_supported(model)
        require_metric(algorithm := algorithm_of(model), metric)
        patience = algorithm.patience if patience is None else Integer(1)("patience", patience)
        return cls(model, flag("histories", histories), options, validation, metric, patience)

    def read(self, cluster: Cluster, data: Any, options: Mapping[str, Any]) -> ClusterDataset:
        catalogue, others = catalogue_among(options)
        return read(cluster, data, *cluster_options(others), catalogue=catalogue)

    def run(self, dataset: ClusterDataset, path: PathLike | None = None, force: bool = False) -> None:
        """Fit the model. With a `path`, save it there instead of keeping it: only its parameters can then be read."""
        held_out = None if self.validation is None else sample_scored_users(self._held_out(dataset.outline))
        with shard_store(dataset.cluster, self.options.checkpoint, path) as store:
            training = ClusterFit(self.model, dataset, store, held_out)
            del dataset  # The workers drop its events, unless someone else needs them.
            options = self.options
            if held_out is not None:
                algorithm = algorithm_of(self.model)
                options = options.with_validation(
                    algorithm, training.sampled_pairs, held_out, self.metric, self.patience
                )
            training.run(options, Streamed.whole if path is None else itself, self.histories)
            if path is not None:
                self.model.save(path, force=force)

    def _held_out(self, outline: Dataset) -> Dataset:
        given = self.validation
        if has_ids(given):
            return as_dataset(given)
        given = given.compute() if hasattr(given, "to_delayed") else given
        if (found := read_later_events(given, outline.reading, {}, (outline.users, outline.items))) is None:
            raise InputError("The validation data has no rows. Give some, or leave it out.")
        return found
