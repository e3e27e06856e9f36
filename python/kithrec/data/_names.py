"""Names to show in place of item IDs."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd

from .._arrays import Array
from .._errors import InputError, InputTypeError
from .._messages import note, quoted, warn
from .._paths import PathLike
from ._delimited import Dialect
from ._files import read_files
from ._frames import read_frame
from ._ids import as_text, as_texts
from ._parsing import parse_ids
from ._table import Column, Table, Wanted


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
    ) -> Self:
        """Reads the columns `item` and `name`, by default the first two. The rest is as for `Interactions.read`."""
        dialect = Dialect(separator, header, skip_rows, encoding, quote)
        return cls._from_tables(read_files(path, wanted_columns(item, name), dialect))

    @classmethod
    def from_frame(cls, frame: Any, *, item: Column | None = None, name: Column | None = None) -> Self:
        """As :meth:`read`, from a pandas, Polars or Arrow table."""
        return cls._from_tables([read_frame(frame, wanted_columns(item, name), "The table of names")])

    @classmethod
    def _from_tables(cls, tables: list[Table]) -> Self:
        first = tables[0]
        note(f"{first.source}: took item from {quoted(first.names['item'])}, name from {quoted(first.names['name'])}.")
        names: dict[str, str] = {}
        for table in tables:
            ids = parse_ids(table, "item")
            for item, name in zip(as_texts(ids.distinct)[ids.codes], map(_as_name, table.plain["name"]), strict=True):
                if name and names.setdefault(item, name) != name:
                    raise InputError(
                        f"{table.source} calls the item {quoted(item)} both {quoted(names[item])} and {quoted(name)}. "
                        "Keep one name for each, and check the columns."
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
        codes, distinct = pd.factorize(ids)
        texts = as_texts(np.asarray(distinct))
        return np.asarray(np.fromiter((self._names.get(text, text) for text in texts), object, len(texts))[codes])

    def _count_among(self, ids: Any) -> int:
        return sum(as_text(item) in self._names for item in ids)


def _as_name(value: Any) -> str:
    return "" if pd.isna(value) is True else as_text(value)


def wanted_columns(item: Column | None, name: Column | None, flag: str | None = None) -> list[Wanted]:
    return [Wanted("item", flag or "item", item, "label"), Wanted("name", flag or "name", name, "text")]


def as_names(names: object) -> ItemNames | None:
    return names if names is None or isinstance(names, ItemNames) else ItemNames(names)  # type: ignore[arg-type]
