"""The epoch loop that every model shares: progress, callbacks, early stopping and Ctrl-C."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

from tqdm import tqdm

from .._errors import DivergenceError
from ._fitted import Fitted, Learned


class Trainer(ABC):
    """One fit in progress."""

    params: dict[str, Any]  # Every parameter, with those left to the data now chosen.
    pretraining: tuple[int, Iterable[None]] = 0, ()  # How many epochs come first, and what runs them one by one.

    @property
    @abstractmethod
    def epochs_done(self) -> int: ...

    @abstractmethod
    def run_epoch(self) -> None:
        """If it is interrupted, the trainer is left as it was after the last whole epoch."""

    @abstractmethod
    def snapshot(self, hurried: bool) -> Learned:
        """The model as it stands, in arrays of its own. It does not alter the course of the fit.

        When `hurried`, it leaves out any work that would delay the answer to Ctrl-C.
        """


def divergence(model: str, epoch: int, remedy: str) -> DivergenceError:
    return DivergenceError(f"{model} diverged in epoch {epoch}: its weights overflowed. {remedy}")


@dataclass(frozen=True)
class Watch:
    """Who looks at the model between epochs. Both functions look at the state last published."""

    progress: bool | None
    should_stop: Callable[[int], object] | None
    validate: Callable[[], float] | None
    metric: str
    patience: int


def train(
    name: str, trainer: Trainer, wrap: Callable[[Learned], Fitted], publish: Callable[[Fitted], None], watch: Watch
) -> None:
    """Runs the epochs, and publishes the state to keep. On Ctrl-C that is the best or last whole epoch, if any."""
    scores: list[float] = []
    best: Fitted | None = None
    latest: Fitted | None = None

    def state(hurried: bool) -> Fitted:
        if latest is not None and latest.params["epochs"] == trainer.epochs_done:
            return latest
        return wrap(trainer.snapshot(hurried))

    epochs = trainer.params.get("epochs", 0)
    hidden = None if watch.progress is None and epochs else not (watch.progress and epochs)
    first_epochs, pretraining = trainer.pretraining
    try:
        with tqdm(
            total=first_epochs + epochs, desc=name, unit="epoch", disable=hidden, delay=0 if watch.progress else 0.5
        ) as bar:
            for _ in pretraining:
                bar.update()
            for epoch in range(1, epochs + 1):
                trainer.run_epoch()
                if watch.validate or watch.should_stop:
                    publish(latest := state(hurried=False))
                if watch.validate:
                    scores.append(watch.validate())
                    best = latest if scores[-1] > max(scores[:-1], default=-math.inf) else best
                    publish(latest := replace(state(hurried=False), validation_scores=tuple(scores)))
                    bar.set_postfix({watch.metric: f"{scores[-1]:.4f}"}, refresh=False)
                bar.update()
                told_to_stop = watch.should_stop is not None and watch.should_stop(epoch)
                if told_to_stop or (best is not None and epoch - best.params["epochs"] >= watch.patience):
                    break
        publish(replace(best or state(hurried=False), validation_scores=tuple(scores)))
    except KeyboardInterrupt:
        if trainer.epochs_done:
            publish(replace(best or state(hurried=True), validation_scores=tuple(scores)))
        raise
