from ._generic import *  # noqa: F403
