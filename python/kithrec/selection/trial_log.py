"""The trials of a search, kept in a file so that it resumes after a kill."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any

from kithrec._util.outputs import replacing, require_writable
from kithrec._util.paths import PathLike, as_path, readable, shown
from kithrec.errors import InputError


@dataclass
class Trial:
    point: dict[str, Any]  # What the sampler drew.
    settings: dict[str, Any]  # What the model got, with its best number of epochs.
    scores: list[float] = field(default_factory=list)  # At each checkpoint that it reached.
    state: str = "complete"  # Or "pruned" or "diverged".
    score: float | None = None  # That of its settings, if it is complete.
    seconds: float = 0


@dataclass
class TrialLog:
    subject: str  # A digest of the model, the data and the metric.
    seed: int
    defaults: dict[str, Any] = field(default_factory=dict)
    trials: list[Trial] = field(default_factory=list)
    # How the data is split; "given" where the caller did it. None is in logs of the first release, and means "user".
    by: str | None = None
    exclude_seen: bool = True

    @classmethod
    def read(cls, path: PathLike | None) -> "TrialLog | None":
        """Return the log at `path`, or None where there is none yet."""
        if path is not None:
            require_writable(path)
        if path is None or not as_path(path).exists() or not readable(path).stat().st_size:
            return None
        try:
            saved = json.loads(readable(path).read_text("utf-8"))
            return cls(**saved | {"trials": [Trial(**trial) for trial in saved["trials"]]})
        except (ValueError, KeyError, TypeError):
            raise InputError(f"{shown(path)} is not a log of a search. Move it away, or name another file.") from None

    def add(self, trial: Trial, path: PathLike | None) -> None:
        self.trials.append(trial)
        if path is not None:
            with replacing(path) as scratch:
                scratch.write_text(json.dumps(asdict(self), indent=1), encoding="utf-8")
