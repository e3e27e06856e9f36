"""Instruments for the question "does my friendship graph help?", after Nguyen and Lauw 2016."""

from kithrec.data.rewiring import rewire
from kithrec.evaluation.friends import friend_map

__all__ = ["friend_map", "rewire"]
