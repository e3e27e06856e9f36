"""The mean epoch of a full run at the paper's settings, beside an epoch of scikit-learn's BernoulliRBM."""

import argparse
from functools import partial

from sklearn.neural_network import BernoulliRBM
from threadpoolctl import threadpool_limits

import kithrec as kr
from kithrec.studies.social.tuned import TUNED

from .measuring import in_new_process, measured, show, split

MODELS = kr.RBM, kr.SocialRBMWing, kr.SocialRBMDeep
PEER_EPOCHS = 2  # Its epochs are dense, so they all cost the same.


def peer_epoch(name: str, threads: int) -> float:
    peer = BernoulliRBM(100, learning_rate=0.003, batch_size=100, n_iter=PEER_EPOCHS, random_state=0)
    with threadpool_limits(threads):
        return measured(partial(peer.fit, split(name)[0].matrix))[1] / PEER_EPOCHS


def own_epoch(name: str, model: type[kr.RBM], threads: int) -> float:
    """Deep's time includes its pretraining, of which only the lower layer's epochs are counted."""
    own = model.paper(threads=threads, random_state=0)
    seconds = measured(partial(own.fit, split(name)[0], progress=False))[1]
    return float(seconds / (own.params_["epochs"] + own.params_.get("pretraining_epochs", 0)))


def tuned_epoch(name: str, threads: int) -> float:
    own = kr.RBM(**TUNED[{"lastfm": "Last.fm", "delicious": "Delicious"}[name]]["RBM"], threads=threads, random_state=0)
    return float(measured(partial(own.fit, split(name)[0], progress=False))[1] / own.params_["epochs"])


def large_fit(model: type[kr.RBM], threads: int) -> tuple[float, float]:
    data = kr.datasets.synthetic(users=100_000, items=100_000, events=3_200_000, friends=10, random_state=0)
    short = {"epochs": 1} | ({"pretraining_epochs": 1} if "pretraining_epochs" in model().get_params() else {})
    return measured(partial(model(factors=100, threads=threads, random_state=0, **short).fit, data))[1:]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=2)
    threads = parser.parse_args().threads
    for name in ("lastfm", "delicious"):
        peer = in_new_process(peer_epoch, name, threads)
        own = {model.__name__: in_new_process(own_epoch, name, model, threads) for model in MODELS}
        own["RBM, tuned"] = in_new_process(tuned_epoch, name, threads)
        rows = [
            {"model": model, "ms": 1000 * seconds, "times as fast": peer / seconds} for model, seconds in own.items()
        ]
        show(f"{name}: BernoulliRBM takes {1000 * peer:.0f} ms an epoch", rows)
    fits = {model.__name__: in_new_process(large_fit, model, threads) for model in MODELS}
    rows = [{"model": model, "seconds": seconds, "peak MB": megabytes} for model, (seconds, megabytes) in fits.items()]
    show("One epoch on 100,000 users, 100,000 items and 3 million pairs", rows)


if __name__ == "__main__":
    main()
