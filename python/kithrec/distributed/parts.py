"""The parts of the input that tasks read: files, or runs of a large Parquet file's row groups."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from kithrec._util.paths import shown
from kithrec._util.remote import Place, fetched, opened, version_of
from kithrec._util.scratch import scratch_folder
from kithrec.data.readers.dialect import Dialect, format_by_suffix
from kithrec.errors import InputError

_LEAST_SPLIT_BYTES = 1 << 20


class Part(NamedTuple):
    file: Place
    version: tuple[int, str] | None  # When the job began.
    groups: range | None = None  # None for the whole file.
    first_row: int = 0

    @property
    def source(self) -> str:
        return shown(self.file) + (f" (from its row {self.first_row + 1:,})" if self.first_row else "")

    def require_unchanged(self) -> None:
        if (version := version_of(self.file)) is None:
            raise InputError(
                f"{shown(self.file)} has gone, or a worker cannot see it. "
                "Put the files where every machine has them, at one path."
            )
        if version != self.version:
            raise InputError(
                f"{shown(self.file)} changed, or differs on a worker. Leave the files alone until the job ends."
            )

    @contextmanager
    def as_file(self) -> Iterator[Path]:
        """Yield the part as a local file. It must not have changed, since a lost worker's task runs again later."""
        self.require_unchanged()
        try:
            with fetched(self.file) if self.groups is None else self._copied_groups(self.groups) as file:
                yield file
        finally:
            self.require_unchanged()

    @contextmanager
    def _copied_groups(self, groups: range) -> Iterator[Path]:
        """Yield a file of those row groups alone. It is read as any file is, and only its bytes are fetched."""
        from pyarrow import ArrowException, default_memory_pool, parquet

        with scratch_folder() as scratch:
            try:
                with opened(self.file) as stream:
                    table = parquet.ParquetFile(stream).read_row_groups(groups, use_threads=False)
            except ArrowException as error:
                raise InputError(f"Cannot read {self.source} as parquet: {error}. Check that it is whole.") from None
            parquet.write_table(table, scratch / "part.parquet", compression="none", use_dictionary=False)
            del table
            default_memory_pool().release_unused()  # Dask cannot spill what Arrow keeps for later.
            yield scratch / "part.parquet"


def parts_of(files: Sequence[Place], dialect: Dialect, workers: int, most_rows: int) -> list[Part]:
    """Split each file that has over `most_rows`, or where there would be fewer parts than workers."""
    parts = []
    for file in files:
        whole = Part(file.absolute() if isinstance(file, Path) else file, version_of(file))
        is_parquet = (dialect.format or format_by_suffix(Path(file.name))) == "parquet"
        sizes = _group_sizes(whole) if is_parquet and whole.version and whole.version[0] > _LEAST_SPLIT_BYTES else []
        parts += _runs(whole, sizes, min(most_rows, -(-sum(sizes) * len(files) // workers)))
    return parts


def _group_sizes(part: Part) -> list[int]:
    """Return the rows in each row group; none for a file that is not plain Parquet, whose fault the reader names."""
    from pyarrow import ArrowException, parquet

    with suppress(ArrowException, OSError), opened(part.file) as stream:
        metadata = parquet.read_metadata(stream)
        return [metadata.row_group(group).num_rows for group in range(metadata.num_row_groups)]
    return []


def _runs(whole: Part, sizes: list[int], most_rows: int) -> list[Part]:
    runs = []
    start = first_row = rows = 0
    for group, size in enumerate(sizes):
        rows += size
        if rows >= most_rows or group == len(sizes) - 1:
            runs.append(whole._replace(groups=range(start, group + 1), first_row=first_row))
            start = group + 1
            first_row += rows
            rows = 0
    return runs if len(runs) > 1 else [whole]
