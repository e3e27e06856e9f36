"""A text file made fit for DuckDB, which checks no gzip checksum, decodes little, and refuses uneven lines."""

import codecs
import gzip
import re
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

from kithrec._util.duckdb_connection import pattern_for
from kithrec._util.messages import quoted
from kithrec.data.readers.dialect import Dialect
from kithrec.errors import InputError

_CHUNK_BYTES = 1 << 20
_HEAD_BYTES = 1 << 16
_HEAD_LINES = 20
_LINE_OF_SPACES = re.compile(rb"^[ \t][ \t,;|]*(?=\r?$)", re.MULTILINE)


def is_gzip(file: Path) -> bool:
    return file.suffix.lower() == ".gz"


def opened(file: Path, mode: str = "rb", **options: Any) -> IO[Any]:
    opener: Any = gzip.open if is_gzip(file) else open
    stream: IO[Any] = opener(file, mode, **options)
    return stream


def _chunks(file: Path) -> Iterator[bytes]:
    """Yield the file in chunks that end with a line, unless the line is longer than DuckDB takes."""
    with opened(file) as stream:
        while chunk := stream.read(_CHUNK_BYTES):
            yield chunk + stream.readline(4 * _CHUNK_BYTES)


def _rewritten(file: Path, change: Callable[[bytes], bytes], to: Path) -> Path:
    with to.open("wb") as copy:
        copy.writelines(map(change, _chunks(file)))
    return to


def transcoded(file: Path, source: str, dialect: Dialect, to: Path) -> Path:
    """Return a copy of the file in UTF-8, with one kind of line end."""
    encoding = dialect.encoding
    try:
        with opened(file, "rt", encoding=encoding) as text, to.open("w", encoding="utf-8", newline="") as copy:
            shutil.copyfileobj(text, copy)
    except (LookupError, TypeError):
        raise InputError(f'{quoted(encoding)} is not an encoding. Give a name such as "cp1252" or "utf-16".') from None
    except UnicodeError:
        raise InputError(
            f"{source} is not in {encoding}. Name its encoding with {dialect.option('encoding')}."
        ) from None
    return to


class PlainText(NamedTuple):
    file: Path
    head: list[str]  # The first lines.
    is_blank: bool
    has_quote: bool
    has_escaped_quote: bool  # A backslash before one.

    @classmethod
    def of(cls, file: Path, is_json: bool, quote: str, scratch: Path) -> "PlainText":
        """Scan the file to its end, where gzip finds damage, and mend the lines that DuckDB would refuse."""
        start = b""
        mark = quote.encode()
        is_blank = True
        has_quote = False
        has_escaped_quote = False
        has_line_of_spaces = False
        line_ends: set[bytes] = set()
        for chunk in _chunks(file):
            start = start or chunk[:_HEAD_BYTES]
            is_blank = is_blank and not chunk.removeprefix(codecs.BOM_UTF8).strip()
            if not is_json:
                is_quoted = bool(mark) and mark in chunk
                has_quote |= is_quoted
                has_escaped_quote |= is_quoted and b"\\" in chunk and b"\\" + mark in chunk
                has_line_of_spaces = has_line_of_spaces or _has_line_of_spaces(chunk)
                line_ends |= _line_ends(chunk)
        if len(line_ends) > 1:  # Rows were appended by another program.
            file = _rewritten(file, lambda chunk: chunk.replace(b"\r\n", b"\n"), scratch / "one-line-end")
        if has_line_of_spaces:
            file = _rewritten(file, lambda chunk: _LINE_OF_SPACES.sub(b"", chunk), scratch / "no-blanks")
        if is_json and start.startswith(codecs.BOM_UTF8):
            file = _rewritten(file, lambda chunk: chunk.removeprefix(codecs.BOM_UTF8), scratch / "no-mark")
        head = [line.decode("utf-8-sig", "replace") for line in start.splitlines()[:_HEAD_LINES]]
        return cls(file, head, is_blank, has_quote, has_escaped_quote)

    def arguments(self, scratch: Path) -> dict[str, Any]:
        """Return the arguments by which DuckDB opens the file."""
        compression = "gzip" if is_gzip(self.file) else "uncompressed"
        return {"file": pattern_for(self.file, scratch), "compression": compression}

    def single_spaced(self, scratch: Path) -> "PlainText":
        """Return a copy with one space between fields, for columns that spaces line up."""
        head = [" ".join(line.split()) for line in self.head]
        return self._replace(file=_rewritten(self.file, _single_spaced, scratch / "single-spaced"), head=head)


def _line_ends(chunk: bytes) -> set[bytes]:
    if b"\r" not in chunk:
        return {b"\n"} if b"\n" in chunk else set()
    return {b"\r\n"} if chunk.count(b"\r\n") == chunk.count(b"\n") else {b"\r\n", b"\n"}


def _has_line_of_spaces(chunk: bytes) -> bool:
    """Whether a line holds only spaces. Plain searches, many times as fast as the pattern, rule out most files."""
    may_have = any(space in chunk and (chunk[:1] == space or b"\n" + space in chunk) for space in (b" ", b"\t"))
    return may_have and _LINE_OF_SPACES.search(chunk) is not None


def _single_spaced(chunk: bytes) -> bytes:
    while b"  " in chunk:
        chunk = chunk.replace(b"  ", b" ")
    return chunk.replace(b"\n ", b"\n").replace(b" \n", b"\n").replace(b" \r", b"\r").strip(b" ")


def unpacked(file: Path, to: Path) -> Path:
    return _rewritten(file, bytes, to)
