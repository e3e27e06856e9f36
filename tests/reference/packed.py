import numpy as np


def unpack(words):
    low = (words << 16).view(np.float32)
    high = words.view(np.float32)
    return np.hstack([low, np.where(np.abs(high) < 1e-37, 0, high)]).astype(np.float32)


def pack(floats):
    """Of the three words with the right low half around the high factor, the nearest."""
    low, high = np.hsplit(np.ascontiguousarray(floats, np.float32).view(np.uint32).astype(np.int64), 2)
    tail = (low + 0x8000) >> 16
    size = high & 0x7FFFFFFF
    options = np.stack([((size >> 16) + step).clip(min=0) << 16 | tail for step in (1, 0, -1)])
    nearest = np.take_along_axis(options, np.abs(options - size).argmin(axis=0)[None], 0)[0]
    return (nearest | high & 0x80000000).astype(np.uint32)
