"""Names to show in place of item IDs."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from .._arrays import Array, distinct_values
from .._errors import InputError, InputTypeError
from .._messages import counted, note, quoted, warn
from .._paths import PathLike
from ._columns import Column, Wanted
from ._dialect import Dialect
from ._files import read_files
from ._frames import read_frame
from ._ids import as_text, as_texts, as_whole_number
from ._parsing import parse_ids
from ._table import Table


class ItemNames:
    """The name of each item, from a mapping of ID to name, a table or a file. An item with no name keeps its ID.

    Examples
    --------
    >>> import kithrec as kr
    >>> model = kr.Popularity().fit(kr.Interactions.from_frame({"user": [1, 2, 2], "item": [7, 7, 9]}))
    >>> kr.ItemNames({7: "Tea", 9: "Jam"}).apply(model.recommend(1))["item"].tolist()
    ['Jam']
    """

    def __init__(self, names: Mapping[Any, Any]) -> None:
        if not isinstance(names, Mapping | pd.Series):
            raise InputTypeError(
                f"ItemNames takes a mapping of ID to name, not a {type(names).__name__}. "
                "For a file use ItemNames.read, and for a table ItemNames.from_frame."
            )
        self._names = {as_text(item): text for item, name in names.items() if (text := _as_name(name))}

    @classmethod
    def read(
        cls,
        path: PathLike | Sequence[PathLike],
        *,
        item: Column | None = None,
        name: Column | None = None,
        separator: str | None = None,
        header: bool | None = None,
        skip_rows: int | None = None,
        encoding: str | None = None,
        quote: str = '"',
        format: str | None = None,
        sheet: str | int | None = None,
    ) -> Self:
        """Reads the columns `item` and `name`: by default those plainly so named, or else the first two.

        An item with several names keeps its commonest. The other options are those of `Interactions.read`.
        """
        dialect = Dialect(separator, header, skip_rows, encoding, quote, format, sheet)
        return cls._from_tables(read_files(path, wanted_columns(item, name), dialect))

    @classmethod
    def from_frame(cls, frame: Any, *, item: Column | None = None, name: Column | None = None) -> Self:
        """As :meth:`read`, from a pandas, Polars or Arrow table."""
        return cls._from_tables([read_frame(frame, wanted_columns(item, name), "The table of names")])

    @classmethod
    def _from_tables(cls, tables: list[Table]) -> Self:
        first = tables[0]
        note(f"{first.source}: took item from {quoted(first.names['item'])}, name from {quoted(first.names['name'])}.")
        counts: Counter[tuple[str, str]] = Counter()
        for table in tables:
            ids = parse_ids(table, "item")
            counts.update(zip(as_texts(ids.distinct)[ids.codes], map(_as_name, table.plain["name"]), strict=True))
        names: dict[str, str] = {}
        renamed: dict[str, str] = {}
        for (item, name), _ in counts.most_common():
            if name and names.setdefault(item, name) != name:
                renamed.setdefault(item, name)
        if renamed:
            item, other = next(iter(renamed.items()))
            warn(
                f"{first.source} has several names for {counted(len(renamed), 'item')}, and each keeps its commonest: "
                f"{quoted(item)} is {quoted(names[item])}, not {quoted(other)}. If that surprises, check the columns."
            )
        return cls(names)

    def apply(self, table: pd.DataFrame) -> pd.DataFrame:
        """A copy of a query's result, such as that of `recommend`, `similar_items` or `explain`, with names."""
        if not isinstance(table, pd.DataFrame) or not ({"item", "word", "kind"} & set(table.columns)):
            raise InputError("This table has no items to name. Give the result of a query that lists items.")
        ids = table["id"][table["kind"] == "item"] if "kind" in table else table["item" if "item" in table else "word"]
        if len(ids) and not self._count_among(pd.unique(ids)):
            warn(f"None of the items has a name. Check that the names are for IDs such as {quoted(ids.iloc[0])}.")
        return self._shown_in(table)

    def __repr__(self) -> str:
        return f"ItemNames({len(self._names):,} names)"

    def _shown_in(self, table: pd.DataFrame) -> pd.DataFrame:
        table = table.copy()
        if "kind" in table:
            is_item = table["kind"] == "item"
            table.loc[is_item, "id"] = self._of(table["id"][is_item].to_numpy())
        elif "item" in table or "word" in table:
            for column in {"item", "word", "similar"} & set(table.columns):
                table[column] = self._of(table[column].to_numpy())
        return table

    def _of(self, ids: Array) -> Array:
        codes, distinct = distinct_values(ids)
        texts = as_texts(distinct)
        return np.asarray(np.fromiter((self._name_of(text) or text for text in texts), object, len(texts))[codes])

    @cached_property
    def _by_number(self) -> dict[int | None, str]:
        return {number: name for item, name in self._names.items() if (number := as_whole_number(item)) is not None}

    def _name_of(self, item: str) -> str | None:
        """17850 and 17850.0 find each other's name."""
        return self._names.get(item) or self._by_number.get(as_whole_number(item))

    def _count_among(self, ids: Any) -> int:
        return sum(self._name_of(as_text(item)) is not None for item in ids)


def _as_name(value: Any) -> str:
    return "" if pd.isna(value) is True else as_text(value)


def wanted_columns(item: Column | None, name: Column | None, flag: str | None = None) -> list[Wanted]:
    return [Wanted("item", flag or "item", item, "label"), Wanted("name", flag or "name", name, "text")]


def as_names(names: object) -> ItemNames | None:
    return names if names is None or isinstance(names, ItemNames) else ItemNames(names)  # type: ignore[arg-type]
