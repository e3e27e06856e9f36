"""Names to show in place of item IDs."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from kithrec._util.arrays import Array, distinct_values
from kithrec._util.limits import flag
from kithrec._util.messages import counted, note, option, quoted, warn
from kithrec._util.paths import PathLike
from kithrec._util.pickles import exported, new_form, read_form
from kithrec.data.catalog.features import Features, LabelColumn
from kithrec.data.ids import Ids, as_text, as_texts, as_whole_number
from kithrec.data.readers.columns import ColumnRequest, plainly_named
from kithrec.data.readers.dialect import Dialect
from kithrec.data.readers.files import read_files
from kithrec.data.readers.frames import read_frame
from kithrec.data.readers.options import Column, Format
from kithrec.data.readers.parsing import parse_ids
from kithrec.data.readers.table import Table
from kithrec.errors import InputError, InputTypeError

FRIEND_IS_A_KIND = "friend_is_a_kind"  # In the `attrs` of lists whose reason "friend" may be about the item itself.


@exported
class ItemNames:
    """The name of each item, from a mapping or Series of ID to name. An item with no name keeps its ID.

    For a file use :meth:`read`, and for a table :meth:`from_frame`.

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

    def __getstate__(self) -> dict[str, Any]:
        return new_form(names=self._names)

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._names = read_form(state)["names"]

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
        format: Format | None = None,
        sheet: str | int | None = None,
    ) -> Self:
        """Reads a file with a row for each item. An item with several names keeps its commonest.

        Every row needs an ID. One with no name is passed over.

        Parameters
        ----------
        path
            A file, a glob, a folder of parts, or a list of them.
        item, name
            Columns, by name or by position from 0. By default those plainly so named, or else the first two.
        separator, header, skip_rows, encoding, quote, format, sheet
            As for :meth:`Interactions.read`.

        Examples
        --------
        >>> import pathlib
        >>> import kithrec as kr
        >>> _ = pathlib.Path("products.csv").write_text("sku,title\\n7,Tea\\n9,Jam\\n")
        >>> kr.ItemNames.read("products.csv")
        ItemNames(2 names)
        """
        dialect = Dialect.of(locals())
        return cls(names_in_tables(read_files(path, wanted_columns(item, name), dialect)))

    @classmethod
    def from_frame(cls, frame: Any, *, item: Column | None = None, name: Column | None = None) -> Self:
        """Takes the names from a pandas, Polars or Arrow table, or a dict of columns, as :meth:`read` does.

        Examples
        --------
        >>> import kithrec as kr
        >>> kr.ItemNames.from_frame({"sku": [7, 9], "title": ["Tea", "Jam"]})
        ItemNames(2 names)
        """
        return cls(names_in_tables([read_frame(frame, wanted_columns(item, name), "The table of names")]))

    def apply(self, table: pd.DataFrame, *, keep_ids: bool = False) -> pd.DataFrame:
        """Returns a copy of a query's result, with names in place of its item IDs.

        Parameters
        ----------
        table
            What `recommend`, `similar_items`, `explain` or another query of items returned.
        keep_ids
            Whether to keep the IDs, and append the column ``name``; with reasons, ``reason_name`` too.

        Examples
        --------
        >>> import pandas as pd
        >>> import kithrec as kr
        >>> kr.ItemNames({7: "Tea"}).apply(pd.DataFrame({"item": [7, 9]}))["item"].tolist()
        ['Tea', '9']
        """
        if not isinstance(table, pd.DataFrame) or not ({"item", "word", "kind"} & set(table.columns)):
            raise InputError("This table has no items to name. Give the result of a query that lists items.")
        ids = table["id"][table["kind"] == "item"] if "kind" in table else table["item" if "item" in table else "word"]
        if len(ids) and not count_named(self, pd.unique(ids)):
            warn(f"None of the items has a name. Check that the names are for IDs such as {quoted(ids.iloc[0])}.")
        return with_names(self, table, flag("keep_ids", keep_ids))

    def __repr__(self) -> str:
        return f"ItemNames({len(self._names):,} names)"

    @cached_property
    def _by_number(self) -> dict[int | None, str]:
        return {number: name for item, name in self._names.items() if (number := as_whole_number(item)) is not None}

    def _name_of(self, item: str) -> str | None:
        """Return the item's name, if it has one. 17850 and 17850.0 find each other's."""
        return self._names.get(item) or self._by_number.get(as_whole_number(item))


def names_of(names: ItemNames, ids: Array) -> Array:
    """Return the name of each ID, or else the ID as text."""
    codes, distinct = distinct_values(ids)
    texts = as_texts(distinct)
    return np.asarray(np.fromiter((names._name_of(text) or text for text in texts), object, len(texts))[codes])


def count_named(names: ItemNames, ids: Any) -> int:
    return sum(names._name_of(as_text(item)) is not None for item in ids)


def with_names(names: ItemNames | None, table: pd.DataFrame, keep_ids: bool = False) -> pd.DataFrame:
    """Return the table with names for its item IDs, as ItemNames.apply does, but with no checks."""
    if names is None:
        return table

    def named_where(column: str, is_item: "pd.Series[bool]") -> "pd.Series[Any]":
        cells = table[column].astype(object).where(table[column].notna() & (not keep_ids), None)
        cells[is_item] = names_of(names, table[column][is_item].to_numpy(object))
        return cells

    named: dict[str, Any] = {}
    if "kind" in table:
        named["name" if keep_ids else "id"] = named_where("id", table["kind"] == "item")
    elif "item" in table or "word" in table:
        of_items = [column for column in ("item", "word", "similar", "other") if column in table]
        for column in of_items[-1 if keep_ids else 0 :]:
            named["name" if keep_ids else column] = names_of(names, table[column].to_numpy())
    if "reason_id" in table:
        is_own = table["reason_id"].eq(table["item"]).fillna(False) if table.attrs.get(FRIEND_IS_A_KIND) else False
        is_item = table["reason_id"].notna() & ((table["reason"] != "friend") | is_own)
        named["reason_name" if keep_ids else "reason_id"] = named_where("reason_id", is_item)
    return table.assign(**named)


def name_column(catalogue: Features | None) -> LabelColumn | None:
    """Return the column that is plainly called a name or a title, or failing that a description."""
    columns = [one for one in (catalogue.columns if catalogue else ()) if one.kind in ("text", "category")]
    found = [columns[j] for j in plainly_named("name", [column.name for column in columns])]
    found.sort(key=lambda column: "description" in column.name.lower())
    return found[0] if found and isinstance(found[0], LabelColumn) else None


def required_names(catalogue: Features | None, items: Ids) -> ItemNames:
    if (column := name_column(catalogue)) is None:
        raise InputError(
            f"{option('keep_ids', True)} needs names, and the model has no catalogue with a column of them. "
            f"Give them with {option('names')}."
        )
    return ItemNames(dict(zip(items.values.tolist(), column.cells(), strict=True)))


def names_in_tables(tables: list[Table]) -> dict[str, str]:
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
    return names


def _as_name(value: Any) -> str:
    return "" if pd.isna(value) is True else as_text(value)


def wanted_columns(item: Column | None, name: Column | None, flag: str | None = None) -> list[ColumnRequest]:
    return [ColumnRequest("item", flag or "item", item, "label"), ColumnRequest("name", flag or "name", name, "text")]


def as_names(names: object) -> ItemNames | None:
    return names if names is None or isinstance(names, ItemNames) else ItemNames(names)  # type: ignore[arg-type]
