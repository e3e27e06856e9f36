"""Every exception and warning that a user may catch. Each error is a KithrecError and the fitting built-in."""


class KithrecError(Exception):
    """The base of every error that bad input causes. Its message names the cause and the remedy.

    Examples
    --------
    >>> import kithrec as kr
    >>> try:
    ...     kr.load("missing.kith")
    ... except kr.KithrecError as error:
    ...     print(error)
    missing.kith does not exist. Check the path.
    """


class KithrecWarning(UserWarning):
    """Something that kithrec went on with, but that may not be what you meant.

    Examples
    --------
    >>> import warnings
    >>> import kithrec as kr
    >>> with warnings.catch_warnings(action="ignore", category=kr.KithrecWarning):
    ...     kr.Interactions.from_frame({"user": [1, 2], "item": [7, 7], "plays": [3, 0]}, value="plays").nnz
    1
    """


class InputError(KithrecError, ValueError):
    """An argument, a file's contents or a table that kithrec cannot use. It is also a `ValueError`.

    Examples
    --------
    >>> import kithrec as kr
    >>> try:
    ...     kr.WMF(factors=0).fit(kr.datasets.synthetic())
    ... except kr.InputError as error:
    ...     print(error)
    factors must be a whole number from 1 to 2,048, not 0.
    """

    role: str | None = None  # Where the fault is in one column of a table: its role, such as "time".


class UnknownIdError(KithrecError, KeyError):
    """A user or an item that the model does not know. It is also a `KeyError`.

    Examples
    --------
    >>> import kithrec as kr
    >>> model = kr.Popularity().fit(kr.Interactions.from_frame({"user": ["ann"], "item": ["tea"]}))
    >>> try:
    ...     model.score("ann", "jam")
    ... except kr.UnknownIdError as error:
    ...     print(error)
    The model does not know the item "jam". Check the ID.
    """

    def __str__(self) -> str:
        return str(self.args[0])  # KeyError would put the message in quotes.


class NotFittedError(KithrecError, ValueError, AttributeError):
    """A query of a model before its `fit`. It is also a `ValueError` and an `AttributeError`.

    Examples
    --------
    >>> import kithrec as kr
    >>> try:
    ...     kr.WMF().recommend()
    ... except kr.NotFittedError as error:
    ...     print(error)
    This WMF is not fitted yet. Call fit first.
    >>> hasattr(kr.WMF(), "params_")
    False
    """


class InputTypeError(InputError, TypeError):
    """An argument of the wrong type."""


class DivergenceError(InputError):
    """A fit whose weights overflowed."""


class NothingToScoreError(InputError):
    """Held-out data that leaves no user to score."""


class RowNumberError(KithrecError, IndexError):
    """A row number that the implicit adapter does not have."""


class FileError(KithrecError, OSError):
    """A file that cannot be read or written."""


class MissingFileError(FileError, FileNotFoundError):
    """A file, or an output's folder, that does not exist."""


class TooLargeError(KithrecError, MemoryError):
    """A job that would not fit in memory, or that passes a stated limit."""


class MissingExtraError(KithrecError, ImportError):
    """A job that needs an optional dependency."""


class UnusableDuckDbError(KithrecError, ImportError):
    """A version of DuckDB that this CPU cannot run."""


class ClusterError(KithrecError, ConnectionError):
    """A Dask cluster that cannot be reached, or that lost the work."""


class EventStoreError(KithrecError, ConnectionError):
    """The event store cannot be reached, or cannot take a write."""
