"""Who used what."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
import pandas as pd

from .._arrays import Array, Mask, renumbering
from .._errors import InputError, InputTypeError
from .._limits import Integer
from .._messages import counted, option
from .._paths import PathLike
from ._assembly import Parts, assemble, with_friends
from ._columns import Column
from ._conditions import Where
from ._core import dense_core
from ._dialect import Dialect
from ._events import Events
from ._files import read_files
from ._frames import read_frame
from ._friends import Friends
from ._graph import Graph
from ._ids import Id, Ids
from ._matrices import is_sparse, name_axis, read_matrix
from ._meaning import Meaning, wants_text
from ._sparse import SparseRows
from ._tokeniser import Tokeniser

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class Interactions:
    """A sparse users × items matrix with its IDs, and optionally times and a friendship graph.

    Make one with :meth:`read`, :meth:`from_frame` or :meth:`from_matrix`. It never changes afterwards.
    A positive value is a like, a negative one a dislike, and zero no interaction.

    Examples
    --------
    >>> import kithrec as kr
    >>> data = kr.Interactions.from_frame({"who": ["b", "a", "b"], "what": [7, 7, 9]})
    >>> data
    Interactions(2 users, 2 items, 3 pairs)
    >>> data.user_ids.tolist(), data.item_ids.tolist()
    (['a', 'b'], [7, 9])
    """

    _rows: SparseRows
    _users: Ids
    _items: Ids
    _graph: Graph | None
    _log: Events | None
    _reading: dict[str, Any]
    _low: Events | None = None
    _tokeniser: Tokeniser | None = None  # Of a Corpus whose items are words.

    def __init__(self, *_: object, **__: object) -> None:
        raise InputTypeError("Make an Interactions with Interactions.read, .from_frame or .from_matrix.")

    @classmethod
    def _of(cls, parts: Parts) -> Self:
        data = cls.__new__(cls)
        data._rows, data._users, data._items, data._graph, data._log = parts[:5]
        data._reading, data._low = dict(parts.reading), parts.low
        return data

    @classmethod
    def read(
        cls,
        path: PathLike | Sequence[PathLike],
        *,
        user: Column | None = None,
        item: Column | None = None,
        value: Column | None = None,
        time: Column | None = None,
        ids: Literal["auto", "text"] = "auto",
        aggregate: Literal["sum", "max", "last"] = "sum",
        min_value: float | None = None,
        value_map: Mapping[Any, float] | None = None,
        friends: Any = None,
        friend_columns: Sequence[Column] | None = None,
        directed: bool = False,
        decimal: Literal[".", ","] = ".",
        date_format: str | None = None,
        where: Where | None = None,
        skip_missing: bool = False,
        format: Literal["csv", "parquet", "json", "excel"] | None = None,
        sheet: str | int | None = None,
        separator: str | None = None,
        header: bool | None = None,
        skip_rows: int | None = None,
        encoding: str | None = None,
        quote: str = '"',
        friend_format: Literal["csv", "parquet", "json", "excel"] | None = None,
        friend_sheet: str | int | None = None,
        friend_separator: str | None = None,
        friend_header: bool | None = None,
        friend_skip_rows: int | None = None,
    ) -> Self:
        """Reads CSV, TSV, Parquet, JSON or Excel, gzipped or not: a path, a glob, a folder of parts or a list of them.

        The options up to `skip_missing` are those of :meth:`from_frame`. The rest describe files.

        Parameters
        ----------
        format
            By default, what the file's suffix says, and otherwise "csv". "excel" needs the extra ``excel``.
        sheet
            A workbook's sheet, by name or by position from 0. By default, the first that is not empty.
        separator, header, skip_rows
            What parts the fields, whether the first row names the columns, and how many lines come before it.
            Each is found from the file if None.
        encoding
            Any name that Python's ``codecs`` knows. UTF-8 if None; it is never guessed.
        quote
            The quotation mark, or ``""`` for a file whose fields hold bare quotation marks.
        friend_format, friend_sheet, friend_separator, friend_header, friend_skip_rows
            The same for the friends file. Its separator and header follow `separator` and `header` if None.
        """
        meaning = Meaning(
            user, item, value, time, ids, aggregate, min_value, value_map, decimal, date_format, where, skip_missing
        )
        dialect = Dialect(separator, header, skip_rows, encoding, quote, format, sheet)
        friend_dialect = Dialect(
            separator if friend_separator is None else friend_separator,
            header if friend_header is None else friend_header,
            friend_skip_rows,
            encoding,
            quote,
            friend_format,
            friend_sheet,
            prefix="friend_",
        )
        tables = read_files(path, meaning.wanted(), dialect)
        return cls._of(assemble(tables, meaning, dialect, Friends(friends, friend_columns, directed, friend_dialect)))

    @classmethod
    def from_frame(
        cls,
        frame: Any,
        *,
        user: Column | None = None,
        item: Column | None = None,
        value: Column | None = None,
        time: Column | None = None,
        ids: Literal["auto", "text"] = "auto",
        aggregate: Literal["sum", "max", "last"] = "sum",
        min_value: float | None = None,
        value_map: Mapping[Any, float] | None = None,
        friends: Any = None,
        friend_columns: Sequence[Column] | None = None,
        directed: bool = False,
        decimal: Literal[".", ","] = ".",
        date_format: str | None = None,
        where: Where | None = None,
        skip_missing: bool = False,
    ) -> Self:
        """Takes a pandas, Polars or Arrow table, or a dict of columns, with a row for each event.

        Parameters
        ----------
        user, item
            Columns, by name or by position from 0. By default, those with plain names such as ``user_id`` and
            ``product``; or else the first two that have no other role.
        value
            A column of counts or ratings. Without one, each row counts 1.
        time
            A column of numbers or dates, for the splits by time and for ``aggregate="last"``.
        ids
            "auto" makes IDs int64 where every one is an integer, written as 17850 or 17850.0; "text" keeps them text.
        aggregate
            How the values of a repeated pair merge. "last" goes by `time`, and then by the order of rows.
        min_value
            Events of a lower value stay out of `matrix`, and count as seen. Their users and items keep their IDs.
        value_map
            The value of each type of event in the `value` column, such as ``{"view": 1, "buy": 5}``.
        friends
            A file or a table with a row for each link, or a square sparse matrix in the order of `user_ids`.
        friend_columns
            The two columns of `friends`. By default, its first two.
        directed
            Whether the first column follows the second. Otherwise each link holds both ways.
        decimal, date_format
            The decimal mark of values, and the ``strptime`` format of times, that are given as text.
        where
            Conditions that a row must all meet, such as ``[("quantity", ">", 0)]``. The operators are ``==``, ``!=``,
            ``<``, ``<=``, ``>``, ``>=``, ``in`` and ``not in``. A row with nothing in the column fails.
        skip_missing
            Whether to leave out, and count, the rows that have no user or no item. Otherwise they are an error.
        """
        meaning = Meaning(
            user, item, value, time, ids, aggregate, min_value, value_map, decimal, date_format, where, skip_missing
        )
        table = read_frame(frame, meaning.wanted(), "The table")
        links = Friends(friends, friend_columns, directed, Dialect(prefix="friend_"))
        return cls._of(assemble([table], meaning, Dialect(), links))

    @classmethod
    def from_matrix(
        cls,
        matrix: Any,
        *,
        user_ids: Iterable[Id] | None = None,
        item_ids: Iterable[Id] | None = None,
        ids: Literal["auto", "text"] = "auto",
        friends: Any = None,
        friend_columns: Sequence[Column] | None = None,
        directed: bool = False,
    ) -> Self:
        """Takes any SciPy sparse matrix of users × items. IDs keep the order given, and default to 0, 1, 2, ...

        The other options are those of :meth:`from_frame`. Users found only in a friends table get rows at the end.
        """
        rows = read_matrix(matrix, "The matrix")
        users = name_axis(user_ids, rows.n_rows, "user", wants_text(ids))
        items = name_axis(item_ids, rows.n_columns, "item", wants_text(ids))
        links = Friends(friends, friend_columns, directed, Dialect(prefix="friend_"))
        return cls._of(with_friends(rows, users, items, links))

    @property
    def matrix(self) -> "csr_array[np.float32, tuple[int, int]]":
        """A new float32 matrix of users × items."""
        return self._rows.to_scipy()

    @property
    def friends(self) -> "csr_array[np.float32, tuple[int, int]] | None":
        """A new matrix of users × users, in which row u holds a 1 for each user whom u follows; or None."""
        return None if self._graph is None else self._graph.links.to_scipy()

    @property
    def user_ids(self) -> Array:
        """The ID of each row: int64, or ``str`` objects."""
        return self._users.values

    @property
    def item_ids(self) -> Array:
        """The ID of each column: int64, or ``str`` objects."""
        return self._items.values

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of users and of items."""
        return self._rows.shape

    @property
    def nnz(self) -> int:
        """The number of distinct pairs."""
        return self._rows.nnz

    def to_frame(self) -> pd.DataFrame:
        """Columns ``user, item, value``, a row for each pair; or, with times, a row for each event and ``time``."""
        rows, log = self._rows, self._log if self._log and self._log.times is not None else None
        users, items, values = (log.users, log.items, log.values) if log else (rows.row_numbers(), *rows[1:3])
        columns = {"user": self.user_ids[users], "item": self.item_ids[items], "value": values}
        return pd.DataFrame(columns | ({"time": log.times} if log else {}))

    def filter(self, *, min_user_items: int = 0, min_item_users: int = 0) -> Self:
        """Removes users and items with too few pairs, again and again until all that are left have enough."""
        least = Integer(0)("min_user_items", min_user_items), Integer(0)("min_item_users", min_item_users)
        users, items = dense_core(self._rows, *least)
        if not (users.any() and items.any()):
            raise InputError(
                f"Nothing is left with min_user_items={least[0]} and min_item_users={least[1]}. Lower them."
            )
        numbers = renumbering(users), renumbering(items)
        log, low = (None if events is None else events.renumbered(*numbers) for events in (self._log, self._low))
        data = self._with(self._rows.without(~users, ~items), log, low)
        data._users, data._items = Ids(self.user_ids[users]), Ids(self.item_ids[items])
        if self._graph is not None:
            data._graph = self._graph._replace(links=self._graph.links.without(~users, ~users))
        return data

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._summary()})"

    def _summary(self) -> str:
        parts = [counted(self.shape[0], "user"), counted(self.shape[1], "item"), counted(self.nnz, "pair")]
        if self._graph is not None:
            links, directed = self._graph
            parts.append(counted(links.nnz, "directed link") if directed else counted(links.nnz // 2, "friendship"))
        return ", ".join(parts)

    def _required_graph(self, needed_by: str) -> Graph:
        if self._graph is None or not self._graph.links.nnz:
            raise InputError(f"{needed_by} needs a friendship graph. Give the data one with {option('friends')}.")
        return self._graph

    def _rows_for(self, user_ids: Array, items: Ids) -> SparseRows:
        """The pairs of the given users, with the columns of `items`. Unknown users get empty rows."""
        return self._rows.take(self._users.find(user_ids)).with_columns(items.find(self.item_ids), len(items))

    def _low_pairs(self) -> SparseRows | None:
        """The pairs that were seen, with a value below `min_value`."""
        low = self._low
        return SparseRows.from_triplets(low.users, low.items, None, self.shape, "max") if low else None

    def _low_for(self, user_ids: Array, items: Ids) -> SparseRows:
        """As `_rows_for`, of the pairs below `min_value`."""
        pairs = self._low_pairs()
        if pairs is None:
            return SparseRows.empty(len(user_ids), len(items))
        return self._with(pairs, None)._rows_for(user_ids, items)

    def _links_for(self, user_ids: Array, users: Ids) -> SparseRows:
        """Whom the given users follow, with the columns of `users`."""
        if self._graph is None:
            return SparseRows.empty(len(user_ids), len(users))
        return self._graph.links.take(self._users.find(user_ids)).with_columns(users.find(self.user_ids), len(users))

    def _with(self, rows: SparseRows, log: Events | None, low: Events | None = None) -> Self:
        """Other pairs over the same IDs and graph."""
        data = copy.copy(self)
        data._rows, data._log, data._low = rows, log, low
        return data

    def _with_pairs(self, keep: Mask, keep_low: Mask | bool = True) -> Self:
        """A pair that is not kept takes its low events with it, or it would count as seen."""
        rows, log, low = self._rows.where(keep), self._log, self._low
        if low is not None:
            low = low.select(keep_low & ~self._rows.where(~keep).contains(low.users, low.items))
        return self._with(rows, None if log is None else log.select(rows.contains(log.users, log.items)), low)

    def _with_events(self, keep: Mask, keep_low: Mask) -> Self:
        assert self._log is not None
        log = self._log.select(keep)
        return self._with(log.merged(self.shape), log, None if self._low is None else self._low.select(keep_low))


def as_interactions(data: object, name: str, users: Ids | None = None, items: Ids | None = None) -> Interactions:
    """A bare matrix has no IDs to match by, so it must have exactly the `users` and `items` given, in their order."""
    if isinstance(data, Interactions):
        return data
    if not is_sparse(data):
        raise InputTypeError(
            f"{name} must be an Interactions or a SciPy sparse matrix, not a {type(data).__name__}. "
            "Make one with Interactions.read or Interactions.from_frame."
        )
    rows = read_matrix(data, name)
    users = name_axis(None, rows.n_rows, "user", False) if users is None else users
    items = name_axis(None, rows.n_columns, "item", False) if items is None else items
    if rows.shape != (len(users), len(items)):
        raise InputError(
            f"{name} is {rows.n_rows:,} by {rows.n_columns:,}, and the model needs {len(users):,} by {len(items):,}. "
            "To match by ID instead, pass an Interactions."
        )
    return Interactions._of(Parts(rows, users, items))
