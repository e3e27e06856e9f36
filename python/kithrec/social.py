"""Instruments for the question "does my friendship graph help?", after Nguyen and Lauw 2016."""

from .data._rewiring import rewire
from .evaluation._friends import friend_map

__all__ = ["friend_map", "rewire"]
