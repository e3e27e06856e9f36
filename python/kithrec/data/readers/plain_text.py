"""A text file made fit for DuckDB, which checks no gzip checksum, decodes little, and refuses uneven lines."""

import codecs
import gzip
import re
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any, NamedTuple

from kithrec._util.duckdb_connection import pattern_for
from kithrec._util.messages import quoted
from kithrec.data.readers.dialect import Dialect
from kithrec.errors import InputError

_CHUNK_BYTES = 1 << 20
_HEAD_BYTES = 1 << 16
_HEAD_LINES = 20
_LINE_OF_SPACES = re.compile(r"^[ \t][ \t,;|]*(?=\r?$)", re.MULTILINE)


def is_gzip(file: Path) -> bool:
    return file.suffix.lower() == ".gz"


def opened(file: Path, mode: str = "rb", **options: Any) -> IO[Any]:
    opener: Any = gzip.open if is_gzip(file) else open
    stream: IO[Any] = opener(file, mode, **options)
    return stream


def _rewritten(file: Path, to: Path, change: Callable[[str], str], encoding: str | None = None) -> Path:
    """Return a copy in UTF-8, with one kind of line end. With no `encoding`, bad bytes stay, for DuckDB to name."""
    errors = "strict" if encoding else "surrogateescape"
    with (
        opened(file, "rt", encoding=encoding or "utf-8-sig", errors=errors) as text,
        to.open("w", encoding="utf-8", errors=errors, newline="") as copy,
    ):
        while chunk := text.read(_CHUNK_BYTES):
            copy.write(change(chunk + text.readline(_CHUNK_BYTES)))
    return to


def transcoded(file: Path, source: str, dialect: Dialect, to: Path) -> Path:
    encoding = dialect.encoding
    try:
        return _rewritten(file, to, str, encoding)
    except (LookupError, TypeError):
        raise InputError(f'{quoted(encoding)} is not an encoding. Give a name such as "cp1252" or "utf-16".') from None
    except UnicodeError:
        remedy = f"Name its encoding with {dialect.option('encoding')}."
        raise InputError(f"{source} is not in {encoding}. {remedy}") from None


class PlainText(NamedTuple):
    file: Path
    head: list[str]  # The first lines.
    has_quote: bool
    has_escaped_quote: bool  # A backslash before one.

    @classmethod
    def of(cls, file: Path, is_json: bool, quote: str, scratch: Path) -> "PlainText | None":
        """Scan the file to its end, where gzip finds damage, and mend what DuckDB would refuse. None if it is blank."""
        start = b""
        mark = quote.encode()
        is_blank = True
        has_quote = has_escaped_quote = has_line_of_spaces = False
        line_ends: set[bytes] = set()
        with opened(file) as stream:
            while chunk := stream.read(_CHUNK_BYTES) + stream.readline(4 * _CHUNK_BYTES):
                start = start or chunk[:_HEAD_BYTES]
                is_blank = is_blank and not chunk.removeprefix(codecs.BOM_UTF8).strip()
                if not is_json:
                    has_quote |= (is_quoted := bool(mark) and mark in chunk)
                    has_escaped_quote |= is_quoted and b"\\" in chunk and b"\\" + mark in chunk
                    has_line_of_spaces = has_line_of_spaces or _has_line_of_spaces(chunk)
                    line_ends |= _line_ends(chunk)
        if len(line_ends) > 1 or has_line_of_spaces or (is_json and start.startswith(codecs.BOM_UTF8)):
            file = _rewritten(file, scratch / "tidy", str if is_json else lambda text: _LINE_OF_SPACES.sub("", text))
        head = [line.decode("utf-8-sig", "replace") for line in start.splitlines()[:_HEAD_LINES]]
        return None if is_blank else cls(file, head, has_quote, has_escaped_quote)

    def arguments(self, scratch: Path) -> dict[str, Any]:
        """Return the arguments by which DuckDB opens the file."""
        compression = "gzip" if is_gzip(self.file) else "uncompressed"
        return {"file": pattern_for(self.file, scratch), "compression": compression}

    def single_spaced(self, scratch: Path) -> "PlainText":
        """Return a copy with one space between fields, for columns that spaces line up."""
        file = _rewritten(self.file, scratch / "spaced", lambda text: re.sub(r"(?m)^ +| +$|(?<= ) +", "", text))
        return self._replace(file=file, head=[" ".join(line.split()) for line in self.head])


def _line_ends(chunk: bytes) -> set[bytes]:
    if b"\r" not in chunk:
        return {b"\n"} if b"\n" in chunk else set()
    return {b"\r\n"} if chunk.count(b"\r\n") == chunk.count(b"\n") else {b"\r\n", b"\n"}


def _has_line_of_spaces(chunk: bytes) -> bool:
    """Whether a line holds only spaces. Plain searches, many times as fast as the pattern, rule out most files."""
    may_have = any(space in chunk and (chunk[:1] == space or b"\n" + space in chunk) for space in (b" ", b"\t"))
    return may_have and _LINE_OF_SPACES.search(chunk.decode("latin-1")) is not None
