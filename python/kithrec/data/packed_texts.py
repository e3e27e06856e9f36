"""Many texts in two flat arrays, which a file can hold and processes can share, as neither can Python's strings."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from kithrec._util.arrays import Array, Offsets


def as_utf8(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


class PackedTexts(NamedTuple):
    utf8: Array
    offsets: Offsets  # Text j is the bytes from offsets[j] to offsets[j + 1].

    @classmethod
    def of(cls, texts: Iterable[str]) -> "PackedTexts":
        encoded = list(map(as_utf8, texts))
        return cls(np.frombuffer(b"".join(encoded), np.uint8), np.cumsum([0, *map(len, encoded)], dtype=np.int64))

    def take(self, rows: Array | list[int] | slice) -> list[str]:
        memory = self.utf8.data
        spans = zip(self.offsets[:-1][rows].tolist(), self.offsets[1:][rows].tolist(), strict=True)
        return [str(memory[begin:end], "utf-8", "surrogatepass") for begin, end in spans]
