"""The mean epoch of a full run of the RBM, beside an epoch of scikit-learn's BernoulliRBM."""

from functools import partial

import numpy as np
from sklearn.neural_network import BernoulliRBM
from threadpoolctl import threadpool_limits

import kithrec as kr
from kithrec.studies.social.tuned import TUNED

from .measuring import THREADS, sized, timed
from .processes import in_new_process
from .results import Cells, Row
from .tasks import task

PEER_EPOCHS = 2  # Its epochs are dense, so they all cost the same.
_REPEATS = sized(3, 1)
_TITLES = {"lastfm": "Last.fm", "delicious": "Delicious"}


def _peer_epoch(name: str) -> float:
    peer = BernoulliRBM(100, learning_rate=0.003, batch_size=100, n_iter=PEER_EPOCHS, random_state=0)
    with threadpool_limits(THREADS):
        return timed(partial(peer.fit, task(name).train.matrix))[1] / PEER_EPOCHS


def _own_epoch(name: str, is_tuned: bool) -> float:
    model = kr.RBM(**TUNED[_TITLES[name]]["RBM"]) if is_tuned else kr.RBM.paper()
    model.set_params(threads=THREADS, random_state=0, **sized({}, {"epochs": 3}))
    return float(timed(partial(model.fit, task(name).train, progress=False))[1] / model.params_["epochs"])


def _race(name: str, *settings_tried: str) -> list[Row]:
    jobs = [partial(_peer_epoch, name), *(partial(_own_epoch, name, one == "Tuned") for one in settings_tried)]
    peer, *own = np.median([list(map(in_new_process, jobs)) for _ in range(_REPEATS)], axis=0).tolist()
    return [
        {
            "Data": _TITLES[name],
            "Settings": settings,
            "`RBM`, ms": 1000 * seconds,
            "`BernoulliRBM`, ms": 1000 * peer,
            "Times as fast": peer / seconds,
        }
        for settings, seconds in zip(settings_tried, own, strict=True)
    ]


def epochs() -> Cells:
    return {
        "lastfm": partial(_race, "lastfm", "The paper's", "Tuned"),
        "delicious": partial(_race, "delicious", "Tuned"),
    }
