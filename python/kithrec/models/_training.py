"""The epoch loop that every model shares: progress, callbacks, early stopping, checkpoints and Ctrl-C."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

from tqdm import tqdm

from .._arrays import Array
from .._errors import DivergenceError, InputError
from .._messages import note
from .._paths import shown
from ._checkpoint import Checkpoint, Progress
from ._fitted import Fitted, Learned, is_bounded


class Trainer(ABC):
    """One fit in progress."""

    params: dict[str, Any]  # Every parameter, with those left to the data now chosen.
    remedy = ""  # For a fit that diverges.
    pretraining: tuple[int, Iterable[None]] = 0, ()  # How many epochs come first, and what runs them one by one.

    @property
    @abstractmethod
    def epochs_done(self) -> int: ...

    @abstractmethod
    def run_epoch(self) -> None:
        """If it is interrupted, the trainer is left as it was after the last whole epoch."""

    @abstractmethod
    def state(self) -> dict[str, Array]:
        """Everything that the epochs have changed, without the padding, which differs between CPUs."""

    @abstractmethod
    def restore(self, state: dict[str, Array]) -> None:
        """Takes a new trainer to where one with the same data and parameters was."""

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
    validate: Callable[[], float] | None = None
    metric: str = ""
    patience: int = 1
    checkpoint: Checkpoint | None = None


class Training:
    """Runs the epochs, and publishes the state to keep. On Ctrl-C that is the best or last whole epoch, if any."""

    def __init__(
        self, trainer: Trainer, wrap: Callable[[Learned], Fitted], publish: Callable[[Fitted], None], watch: Watch
    ) -> None:
        self._trainer, self._wrap, self._publish, self._watch = trainer, wrap, publish, watch
        self._epochs: int = trainer.params.get("epochs", 0)
        self._scores: list[float] = []
        self._best: Fitted | None = None
        self._latest: Fitted | None = None
        if watch.checkpoint is not None and (saved := watch.checkpoint.take()) is not None:
            self._resume(saved, shown(watch.checkpoint.path))

    def _resume(self, saved: Progress, source: str) -> None:
        self._trainer.restore(saved.trainer)
        if (done := self._trainer.epochs_done) > self._epochs:
            raise InputError(f"{source} is already at epoch {done:,}. Ask for that many or more, or move it away.")
        self._scores = saved.scores
        if saved.best is not None:
            best = self._wrap(saved.best)
            self._best = replace(best, params=best.params | {"epochs": saved.scores.index(max(saved.scores)) + 1})
        note(f"Resuming from {source}, " + (f"after epoch {done:,}." if done else "within the pretraining."))

    def run(self, name: str) -> None:
        trainer, watch, (first_epochs, pretraining) = self._trainer, self._watch, self._trainer.pretraining
        hidden = None if watch.progress is None and self._epochs else not (watch.progress and self._epochs)
        total, done, delay = first_epochs + self._epochs, trainer.epochs_done, 0 if watch.progress else 0.5
        try:
            with tqdm(total=total, initial=done, desc=name, unit="epoch", disable=hidden, delay=delay) as bar:
                for _ in pretraining:
                    self._save(is_last=False)
                    bar.update()
                while not self._is_over():
                    trainer.run_epoch()
                    self._judge()
                    self._save(self._is_over())
                    if self._scores:
                        bar.set_postfix({watch.metric: f"{self._scores[-1]:.4f}"}, refresh=False)
                    bar.update()
                    if watch.should_stop is not None and watch.should_stop(trainer.epochs_done):
                        break
            self._publish(self._scored(self._best or self._now(hurried=False)))
        except KeyboardInterrupt:
            if trainer.epochs_done:
                self._publish(self._scored(self._best or self._now(hurried=True)))
            raise

    def _is_over(self) -> bool:
        done = self._trainer.epochs_done
        return done >= self._epochs or bool(self._best and done - self._best.params["epochs"] >= self._watch.patience)

    def _now(self, hurried: bool) -> Fitted:
        if self._latest is None or self._latest.params["epochs"] != self._trainer.epochs_done:
            self._latest = self._wrap(self._trainer.snapshot(hurried))
        return self._latest

    def _scored(self, fitted: Fitted) -> Fitted:
        return replace(fitted, validation_scores=tuple(self._scores))

    def _judge(self) -> None:
        if self._watch.validate or self._watch.should_stop:
            self._publish(self._now(hurried=False))
        if self._watch.validate:
            self._scores.append(self._watch.validate())
            if self._scores[-1] > max(self._scores[:-1], default=-math.inf):
                self._best = self._latest
            self._publish(self._scored(self._now(hurried=False)))

    def _save(self, is_last: bool) -> None:
        if (checkpoint := self._watch.checkpoint) is not None and (is_last or checkpoint.is_due):
            best = None if self._best is None else self._best.learned
            checkpoint.save(Progress(self._trainer.state(), self._scores, best), self._trainer.params["random_state"])


def wrapper(name: str, trainer: Trainer, known: Callable[..., Fitted]) -> Callable[[Learned], Fitted]:
    """`known` makes a fitted state from `params` and `learned`."""

    def wrap(learned: Learned) -> Fitted:
        if not is_bounded(learned.user_vectors, learned.item_vectors, learned.item_bias):
            raise divergence(name, trainer.epochs_done, trainer.remedy)
        used = trainer.params | ({"epochs": trainer.epochs_done} if "epochs" in trainer.params else {})
        return known(params=used, learned=learned)

    return wrap
