from kithrec._native._generic import *  # noqa: F403
