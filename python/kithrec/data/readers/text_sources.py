"""Documents from folders and from the columns of tables."""

import glob
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from kithrec._util.arrays import Array, gather
from kithrec._util.messages import mid_sentence, note, option, quoted
from kithrec._util.paths import PathLike, as_path, globbed, readable, shown
from kithrec.data.ids import as_integers_if_whole, as_texts, normalised
from kithrec.data.readers.columns import ColumnRequest
from kithrec.data.readers.options import Column
from kithrec.data.readers.parsing import parse_ids
from kithrec.data.readers.table import Table
from kithrec.errors import InputError, MissingFileError


class Documents(NamedTuple):
    texts: list[str]
    ids: Array | None
    labels: Array | None


def documents_in(folder: Path, pattern: str) -> list[Path]:
    return [file for file in map(Path, globbed(f"{glob.escape(str(folder))}/**/{pattern}")) if file.is_file()]


def read_folder(path: PathLike, pattern: str, encoding: str | None) -> Documents:
    """Read each file in a folder as a document, passing over hidden files and folders."""
    folder = as_path(path)
    if not folder.is_dir():
        raise MissingFileError(f"{shown(path)} is not a folder. Check the path.")
    names = sorted(file.relative_to(folder).as_posix() for file in documents_in(folder, pattern))
    if not names:
        raise InputError(f"{shown(path)} has no file that matches {option('pattern', pattern)}. Check both.")
    labels = [name.partition("/")[0] if "/" in name else None for name in names]
    texts = [_read_text(folder / name, encoding) for name in names]
    return Documents(texts, np.array(names, object), np.array(labels, object) if any(labels) else None)


def _read_text(file: Path, encoding: str | None) -> str:
    remedy = (
        f"Name its encoding, such as {option('encoding', 'cp1252')} or {option('encoding', 'utf-16')}, "
        f"or leave it out with {option('pattern', '*.txt')}."
    )
    try:
        text = readable(file).read_text(encoding or "utf-8")
    except (LookupError, TypeError):
        raise InputError(f'{quoted(encoding)} is not an encoding. Give a name such as "cp1252" or "utf-16".') from None
    except UnicodeError:
        raise InputError(f"{shown(file)} is not {encoding or 'UTF-8'} text. {remedy}") from None
    if "\0" in text:
        raise InputError(f"{shown(file)} holds NUL bytes, as UTF-16 and files that are not text do. {remedy}")
    return text


def wanted_columns(text: Column, id: Column | None, label: Column | None) -> list[ColumnRequest]:
    named = [ColumnRequest(role, role, column, "label") for role, column in (("id", id), ("label", label))]
    return [ColumnRequest("text", "text", text, "text"), *(request for request in named if request.column is not None)]


def from_tables(tables: list[Table]) -> Documents:
    first = tables[0]
    note(first.columns_taken())
    if infer_dtype(first.plain["text"].dropna().astype(object)) not in ("string", "mixed", "mixed-integer", "empty"):
        raise InputError(
            f"Column {quoted(first.names['text'])} of {mid_sentence(first.source)} holds no text. "
            f"Name another with {option('text')}."
        )
    texts = [text for table in tables for text in table.plain["text"].astype("string").fillna("")]
    ids = labels = None
    if "id" in first.labels:
        parsed = [parse_ids(table, "id") for table in tables]
        groups = as_integers_if_whole([column.distinct for column in parsed])
        ids = np.concatenate(
            [positions[column.codes].astype(object) for positions, column in zip(groups, parsed, strict=True)]
        )
    if "label" in first.labels:
        columns = [table.labels["label"] for table in tables]
        labels = normalised(np.concatenate([gather(as_texts(column.distinct), column.codes, "") for column in columns]))
        labels = pd.Series(labels, dtype=object).replace("", None).to_numpy() if labels.dtype == object else labels
    return Documents(texts, ids, labels)
