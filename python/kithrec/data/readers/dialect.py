"""What a user says about how a file is written."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from kithrec._util.limits import Choice, Integer, flag
from kithrec._util.messages import option, quoted
from kithrec.data.readers.options import FileOptions, names_of
from kithrec.errors import InputError

_FORMATS = {
    "csv": (".csv", ".tsv"),
    "parquet": (".parquet", ".pq"),
    "json": (".json", ".jsonl", ".ndjson"),
    "excel": (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"),
}


def suffix_of(file: Path) -> str:
    """Return the file's suffix, in lower case and without .gz."""
    return Path(file.name.lower().removesuffix(".gz")).suffix


def format_by_suffix(file: Path) -> str | None:
    return next((name for name, suffixes in _FORMATS.items() if suffix_of(file) in suffixes), None)


@dataclass(frozen=True, kw_only=True)
class Dialect(FileOptions):
    """The options of one file, checked."""

    prefix: str = ""  # Of the options' names, where a command reads a second file.
    training: "Dialect | None" = None  # For later events: that of the training file, to be tried first.

    @classmethod
    def of(cls, arguments: Mapping[str, Any]) -> "Dialect":
        """Pick the options of a file from among a function's arguments."""
        return cls(**{name: arguments[name] for name in names_of(FileOptions)})

    def __post_init__(self) -> None:
        if self.separator is not None and not (isinstance(self.separator, str) and 1 <= len(self.separator) <= 4):
            name = self.prefix + "separator"
            raise InputError(f"{name} must be 1 to 4 characters, not {quoted(self.separator)}.")
        if self.header is not None:
            object.__setattr__(self, "header", flag(self.prefix + "header", self.header))
        if self.skip_rows is not None:
            object.__setattr__(self, "skip_rows", Integer(0, 2**31)(self.prefix + "skip_rows", self.skip_rows))
        if self.format is not None:
            Choice(*_FORMATS)(self.prefix + "format", self.format)
        if not isinstance(self.sheet, str | None):
            object.__setattr__(self, "sheet", Integer(0)(self.prefix + "sheet", self.sheet))
        Choice('"', "'", "")("quote", self.quote)

    def format_of(self, file: Path) -> str:
        return self.format or format_by_suffix(file) or "csv"

    def option(self, name: str, value: object = None) -> str:
        is_shared = self.prefix == "friend_" and name in ("encoding", "quote")
        if self.prefix.endswith("_feature_") and name != "sheet":  # The two tables of features share all the others.
            return option(f"feature_{name}", value)
        return option(name if is_shared else self.prefix + name, value)

    def stated(self) -> dict[str, Any]:
        """Return the options that are not at their defaults, as JSON can hold them."""
        options = asdict(replace(self, prefix="", training=None))
        return {name: value for name, value in options.items() if value != getattr(Dialect, name)}
