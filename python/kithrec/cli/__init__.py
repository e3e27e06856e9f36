"""The command line. Commands import the library only when they run, so that --help is quick."""

from ._app import main

__all__ = ["main"]
