"""Errors that a user can cause. Each is a KithrecError and the fitting built-in."""


class KithrecError(Exception):
    """The base of every error that bad input causes. Its message names the cause and the remedy."""


class KithrecWarning(UserWarning):
    """Something that kithrec went on with, but that may not be what you meant."""


class InputError(KithrecError, ValueError):
    pass


class InputTypeError(InputError, TypeError):
    pass


class DivergenceError(InputError):
    pass


class UnknownIdError(KithrecError, KeyError):
    def __str__(self) -> str:
        return str(self.args[0])  # KeyError would put the message in quotes.


class NotFittedError(KithrecError, ValueError, AttributeError):
    """Also an AttributeError, so that ``hasattr(model, "params_")`` tells whether a model is fitted."""


class FileError(KithrecError, OSError):
    pass


class MissingFileError(FileError, FileNotFoundError):
    pass


class TooLargeError(KithrecError, MemoryError):
    pass
