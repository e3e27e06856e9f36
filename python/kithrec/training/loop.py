"""The one epoch loop, for local, cluster and PyTorch fits: validation, callbacks, checkpoints, deadlines and Ctrl-C."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from time import monotonic
from typing import Any, Protocol

from kithrec._util.messages import note
from kithrec._util.paths import shown
from kithrec._util.progress import A_WHILE, progress_bar
from kithrec.errors import DivergenceError, InputError
from kithrec.training.algorithm import Algorithm, ClosedForm, Iterative, Problem, Trainer
from kithrec.training.checkpoint import Checkpoint, Progress
from kithrec.training.state import FittedState
from kithrec.training.validation import Validation
from kithrec.training.weights import Factors, Params, require_bounded


class OutOfTimeError(Exception):
    """The pace so far shows that a fit would miss its deadline."""


@dataclass(frozen=True)
class TrainingHooks:
    """What happens between epochs."""

    progress: bool | None = False  # None shows a bar where someone is watching, once the fit takes a while.
    validation: Validation | None = None
    checkpoint: Checkpoint | None = None
    after_epoch: Callable[[FittedState[Any], int], object] | None = None  # True stops the fit.
    on_interrupt: Callable[[FittedState[Any]], object] | None = None  # Gets the best or else the last whole epoch.
    start: Callable[[Problem[Any]], Trainer[Any]] | None = None  # A cluster's trainer, in place of the algorithm's.
    deadline: float = math.inf  # On the monotonic clock.


class Fit(Protocol):
    @property
    def params(self) -> Params:
        """The parameters, with a value chosen for every one."""

    def run(self, epochs: int | None = None) -> FittedState[Any]:
        """Train until that many `epochs` are done, by default those of `params`. It may be called again for more."""


def begin_fit(algorithm: Algorithm[Any], problem: Problem[Any], hooks: TrainingHooks) -> Fit:
    if isinstance(algorithm, Iterative):
        return EpochLoop(algorithm, problem, hooks)
    assert isinstance(algorithm, ClosedForm)
    weights = algorithm.solve(problem)
    assert None not in algorithm.checked(weights.params).values(), f"{algorithm.name} must choose every parameter"
    return _Solved(FittedState.of(algorithm.name, weights, problem.data))


def divergence(model: str, epoch: int, remedy: str) -> DivergenceError:
    return DivergenceError(f"{model} diverged in epoch {epoch}: its weights overflowed. {remedy}")


@dataclass(frozen=True)
class _Solved:
    state: FittedState[Any]

    @property
    def params(self) -> Params:
        return self.state.params

    def run(self, epochs: int | None = None) -> FittedState[Any]:
        return self.state


class EpochLoop:
    def __init__(self, algorithm: Iterative[Any], problem: Problem[Any], hooks: TrainingHooks) -> None:
        self._algorithm = algorithm
        self._data = problem.data
        self._hooks = hooks
        self._scores: list[float] = []
        self._best: FittedState[Any] | None = None
        self._latest: FittedState[Any] | None = None
        with self._naming_divergence(epoch=1):
            self._trainer = (hooks.start or algorithm.start)(problem)
        if hooks.checkpoint is not None and (saved := hooks.checkpoint.take(hooks.start is not None)) is not None:
            self._resume(saved, shown(hooks.checkpoint.path))

    @property
    def params(self) -> Params:
        return self._trainer.params

    def run(self, epochs: int | None = None) -> FittedState[Any]:
        trainer = self._trainer
        hooks = self._hooks
        last = self.params["epochs"] if epochs is None else epochs
        total = trainer.pretraining_epochs_left + last
        with self._progress_bar(total) as bar:
            with self._showing_other_work(bar), self._naming_divergence(epoch=1):
                pace = _Pace(total - trainer.epochs_done, hooks.deadline)
                for _ in trainer.prepare():
                    pace.extra_step()
            try:
                self._run_epochs(last, _Pace(total - trainer.epochs_done, hooks.deadline), bar)
                with self._showing_other_work(bar):
                    return self._with_scores(self._best or self._state())
            except KeyboardInterrupt:
                if trainer.epochs_done and hooks.on_interrupt is not None:
                    hooks.on_interrupt(self._with_scores(self._best or self._state(in_a_hurry=True)))
                raise

    def _run_epochs(self, last: int, pace: "_Pace", bar: Any) -> None:
        trainer = self._trainer
        hooks = self._hooks
        for _ in trainer.pretrain():
            self._save(is_last=False)
            bar.update()
            pace.step()
        while not self._is_over(last):
            with self._naming_divergence(trainer.epochs_done + 1):
                trainer.run_epoch()
            if hooks.validation is not None:
                self._validate(hooks.validation)
                bar.set_postfix({hooks.validation.metric: f"{self._scores[-1]:.4f}"}, refresh=False)
            self._save(self._is_over(last))
            bar.update()
            if hooks.after_epoch and hooks.after_epoch(self._with_scores(self._state()), trainer.epochs_done):
                break
            pace.step()

    @contextmanager
    def _showing_other_work(self, bar: Any) -> Iterator[None]:
        if (work := self._algorithm.other_work) is not None:
            bar.set_postfix_str(work)
        yield
        if work is not None:
            bar.set_postfix_str("")

    def _progress_bar(self, total: int) -> Any:
        progress = self._hooks.progress
        return progress_bar(
            progress,
            total=total,
            initial=self._trainer.epochs_done,
            desc=self._algorithm.name,
            unit="epoch",
            delay=0 if progress or self._algorithm.other_work else A_WHILE,
        )

    @contextmanager
    def _naming_divergence(self, epoch: int) -> Iterator[None]:
        try:
            yield
        except FloatingPointError:
            raise divergence(self._algorithm.name, epoch, self._algorithm.divergence_remedy) from None

    def _is_over(self, last: int) -> bool:
        done = self._trainer.epochs_done
        if self._best is None or self._hooks.validation is None:
            return done >= last
        return bool(done >= last or done - self._best.params["epochs"] >= self._hooks.validation.patience)

    def _state(self, in_a_hurry: bool = False) -> FittedState[Any]:
        """Return the state after the last whole epoch."""
        done = self._trainer.epochs_done
        if self._latest is None or self._latest.params["epochs"] != done:
            with self._naming_divergence(done):
                weights = self._trainer.weights(in_a_hurry)
                require_bounded(weights.user_vectors, weights.item_vectors, weights.item_bias)
            self._latest = self._state_of(weights, done)
        return self._latest

    def _state_of(self, weights: Factors, epochs: int) -> FittedState[Any]:
        weights = replace(weights, params=self.params | {"epochs": epochs})
        return FittedState.of(self._algorithm.name, weights, self._data)

    def _with_scores(self, state: FittedState[Any]) -> FittedState[Any]:
        return replace(state, validation_scores=tuple(self._scores))

    def _validate(self, validation: Validation) -> None:
        score = validation.score(self._state())
        if score > max(self._scores, default=-math.inf):
            self._best = self._latest
        self._scores.append(score)

    def _save(self, is_last: bool) -> None:
        checkpoint = self._hooks.checkpoint
        if checkpoint is not None and (is_last or checkpoint.is_due):
            best = {} if self._best is None else self._best.weights.arrays()
            checkpoint.save(
                Progress(self._trainer.checkpoint_arrays(), self._scores, best), self.params["random_state"]
            )

    def _resume(self, saved: Progress, source: str) -> None:
        self._trainer.restore(saved.trainer)
        if (done := self._trainer.epochs_done) > self.params["epochs"]:
            raise InputError(f"{source} is already at epoch {done:,}. Ask for that many or more, or move it away.")
        self._scores = saved.scores
        if saved.best:
            weights = self._algorithm.weights_type.from_arrays(self.params, saved.best)
            self._best = self._state_of(weights, saved.scores.index(max(saved.scores)) + 1)
        note(f"Resuming from {source}, " + (f"after epoch {done:,}." if done else "within the pretraining."))


class _Pace:
    """Gives up as soon as the steps so far show that the rest would miss the deadline."""

    def __init__(self, steps: int, deadline: float) -> None:
        self._steps = steps
        self._deadline = deadline
        self._done = 0
        self._started = monotonic()

    def extra_step(self) -> None:
        """Count a step that was not among those foreseen."""
        self._steps += 1
        self.step()

    def step(self) -> None:
        self._done += 1
        elapsed = monotonic() - self._started
        seconds_each = elapsed / self._done if elapsed > 1 else 0  # The first moments say little.
        if self._done < self._steps and monotonic() + seconds_each * (self._steps - self._done) > self._deadline:
            raise OutOfTimeError
