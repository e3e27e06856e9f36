"""Who used what: the public face of a Dataset."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, Self, cast

import numpy as np
import pandas as pd

from kithrec._util.arrays import Array
from kithrec._util.limits import Integer
from kithrec._util.notebook import card
from kithrec._util.paths import PathLike
from kithrec._util.pickles import exported, is_released, new_form, read_form, shallow_copy
from kithrec.data import plain_form
from kithrec.data.dataset import Dataset
from kithrec.data.ids import Id, Ids
from kithrec.data.k_core import k_core
from kithrec.data.matrices import axis_ids, is_sparse, read_matrix
from kithrec.data.readers.assembly import assemble, with_features, with_friends
from kithrec.data.readers.databases import queried, saved_query
from kithrec.data.readers.dialect import Dialect
from kithrec.data.readers.event_tables import read_events
from kithrec.data.readers.feature_tables import FeatureSource
from kithrec.data.readers.files import read_files
from kithrec.data.readers.frames import as_frame, read_frame
from kithrec.data.readers.friends import FriendsSource
from kithrec.data.readers.kind_columns import BASKET_ZERO
from kithrec.data.readers.options import (
    Column,
    ColumnOptions,
    ReadingOptions,
    TableOptions,
    part_of,
    takes_options,
    with_default_databases,
)
from kithrec.data.readers.schema import EventSchema, options_for_update, wants_text
from kithrec.errors import InputError, InputTypeError

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@exported
class Interactions:
    """A sparse users × items matrix with its IDs, and optionally times, features and a friendship graph.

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

    _dataset: Dataset

    def __init__(self, *_: object, **__: object) -> None:
        raise InputTypeError("Make an Interactions with Interactions.read, .from_frame or .from_matrix.")

    def __copy__(self) -> Self:
        return shallow_copy(self)

    def __getstate__(self) -> dict[str, Any]:
        attributes = {name: value for name, value in vars(self).items() if name != "_dataset"}
        return new_form(dataset=plain_form.to_plain(self._dataset), attributes=attributes)

    def __setstate__(self, state: dict[str, Any]) -> None:
        form = plain_form.form_of_released(state) if is_released(state) else read_form(state)
        vars(self).update(form["attributes"], _dataset=plain_form.from_plain(form["dataset"]))

    @classmethod
    def _wrap(cls, dataset: Dataset) -> Self:
        data = cls.__new__(cls)
        data._dataset = dataset
        return data

    @classmethod
    @takes_options(ReadingOptions)
    def read(cls, path: PathLike | Sequence[PathLike], **options: Any) -> "Interactions":
        """Reads CSV, TSV, Parquet, JSON or Excel, gzipped or not, with a row for each event. IDs come out sorted.

        Parameters
        ----------
        path
            A file, a glob, a folder of parts, or a list of them; or with `query`, a SQLite file or ``postgresql://...``.
        **options
            Those of :meth:`from_frame`, and those below, which describe the files.

        Other Parameters
        ----------------
        query : str, optional
            One SELECT, whose rows are streamed from the database. It can change nothing. A model remembers it for
            updates, and never the address.
        item_feature_query, user_feature_query : str, optional
            The same for a table of features. Its database is the events', unless `item_features` or `user_features`
            names another.
        format : str, optional
            "csv", "parquet", "json" or "excel". By default, what the file's suffix says, and otherwise "csv".
            "excel" needs the extra ``excel``.
        sheet : str or int, optional
            A workbook's sheet, by name or by position from 0. By default, the first that is not empty.
        separator, header, skip_rows : optional
            The field separator, whether the first row names the columns, and how many lines come before it.
            Each is found from the file by default.
        encoding : str, optional
            Any name that Python's ``codecs`` knows. By default UTF-8; it is never guessed.
        quote : str
            The quotation mark, or ``""`` for a file whose fields hold bare quotation marks.
        friend_format, friend_sheet, friend_separator, friend_header, friend_skip_rows : optional
            The same for the friends file. Its separator and header follow `separator` and `header` by default.
        feature_format, feature_separator, feature_header, feature_skip_rows, feature_encoding, feature_quote : optional
            The same for the files of features, which have a header by default.
        item_feature_sheet, user_feature_sheet : str or int, optional
            The sheet of each.

        Raises
        ------
        InputError
            If a file cannot be read without guessing. The message names the option that settles it.
        OSError
            If a file is missing or unreadable.

        Examples
        --------
        >>> import pathlib
        >>> import kithrec as kr
        >>> _ = pathlib.Path("orders.csv").write_text("customer,product,quantity\\n1,tea,2\\n1,jam,-1\\n2,tea,1\\n")
        >>> kr.Interactions.read("orders.csv", where=[("quantity", ">", 0)])
        Interactions(2 users, 1 item, 2 pairs)
        """
        return cls._wrap(read_dataset(path, ReadingOptions(**with_default_databases(options, path))))

    @classmethod
    @takes_options(TableOptions)
    def from_frame(cls, frame: Any, **options: Any) -> "Interactions":
        """Takes a table with a row for each event. IDs come out sorted.

        Parameters
        ----------
        frame
            A pandas, Polars or Arrow table, or a dict of columns.
        **options
            Those below.

        Other Parameters
        ----------------
        user, item : str or int, optional
            Columns, by name or by position from 0. By default, those with plain names such as ``user_id`` and
            ``product``; or else the first two that have no other role.
        value : str or int, optional
            A column of counts or ratings. Without one, each row counts 1.
        time : str or int, optional
            A column of numbers or dates, for the splits by time and for ``aggregate="last"``.
        kind : str or int, optional
            A column of up to 32 kinds of event, such as view, cart and buy. Case does not matter. An item that a user
            has only browsed does not count as seen, and gets a value below a purchase's that the log itself suggests.
        target : optional
            The kind, or kinds, that lists should lead to. By default, those called buy, purchase, order or transaction.
        undo : optional
            The kind, or kinds, that take back the latest target event of the same pair, such as a return.
        basket : str or int, optional
            A column that joins one user's rows into orders or visits. It may be blank.
        event_id : str or int, optional
            A column that names each event, which then counts once, however often and by whichever way it comes.
        ids : str
            "auto" makes IDs int64 where every one is an integer, written as 17850 or 17850.0; "text" keeps them text.
        aggregate : str
            How the values of a repeated pair merge: "sum", "max" or "last", which goes by `time` and then by row.
        min_value : float, optional
            Events of a lower value stay out of `matrix`, and count as seen. Their users and items keep their IDs.
        dislike_below : float, optional
            Events of a lower value, such as poor ratings, are dislikes: their value becomes -1, unless it is less.
        value_map : mapping, optional
            The value of each type of event in the `value` column, such as ``{"view": 1, "buy": 5}``.
        decimal, date_format : str
            The decimal mark of values, and the ``strptime`` format of times, that are given as text.
        where : list of tuple, optional
            Conditions that a row must all meet, such as ``[("quantity", ">", 0)]``. The operators are ``==``, ``!=``,
            ``<``, ``<=``, ``>``, ``>=``, ``in`` and ``not in``. A blank cell passes ``!=`` and ``not in``.
        skip_missing : bool
            Whether to leave out, and count, the rows that lack a user, an item or a kind. Otherwise they are an error.
        guests : optional
            The user ID, or IDs, that stand for anyone who did not sign in; "" says that none does. By default they are
            found, such as 0 among IDs that begin at 1000. Each guest's order gets a row, which is no model's user.
        order_fields : optional
            The columns that hold for a whole order though only its first line has them; "" says that none does.
            It is needed only where the table leaves that in doubt.
        friends : optional
            A file or a table with a row for each link, or a users × users sparse matrix in the order of `user_ids`.
        friend_columns : pair, optional
            The two columns of `friends`. By default, its first two.
        directed : bool
            Whether the first column follows the second. Otherwise each link holds both ways.
        item_features, user_features : optional
            A file or a table with a row for each item, or user. One found only there gets an empty column or row.
        item_feature_id, user_feature_id : str or int, optional
            Its column of IDs. By default the one with the most of the events' IDs, which may be a named index.
        item_feature_kinds, user_feature_kinds : mapping, optional
            The kind of some of its columns: "category", "tags", "number", "date", "text", "vector" or "ignore". The
            others are inferred, and `item_features` and `user_features` show the result.
        feature_decimal : str, optional
            The decimal mark in the features. By default, `decimal`.

        Raises
        ------
        InputError
            If a column is absent, or a row lacks an ID or has a value or a time that does not parse.

        Examples
        --------
        >>> import kithrec as kr
        >>> events = {"user": [1, 1, 2], "item": ["tea", "tea", "jam"], "type": ["view", "buy", "view"]}
        >>> kr.Interactions.from_frame(events, value="type", value_map={"view": 1, "buy": 5}).to_frame()
           user item  value
        0     1  tea    6.0
        1     2  jam    1.0
        """
        given = TableOptions(**options)
        schema = EventSchema(**part_of(given, ColumnOptions))
        frame = as_frame(frame, "The table")
        schema, tables = read_events(lambda wanted: [read_frame(frame, wanted, "The table")], schema)
        friends = FriendsSource(given.friends, given.friend_columns, given.directed)
        return cls._wrap(with_features(assemble(tables, schema, Dialect(), friends), _feature_sources(given)))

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
        """Takes a sparse matrix of finite values. Its rows and columns keep their order.

        Parameters
        ----------
        matrix
            Any SciPy sparse matrix of users × items.
        user_ids, item_ids
            A distinct ID for each row, and for each column. By default 0, 1, 2, ...
        ids, friends, friend_columns, directed
            As for :meth:`from_frame`. Users found only in a friends table get rows at the end.

        Examples
        --------
        >>> import scipy.sparse
        >>> import kithrec as kr
        >>> kr.Interactions.from_matrix(scipy.sparse.eye_array(2), item_ids=["tea", "jam"]).item_ids.tolist()
        ['tea', 'jam']
        """
        rows = read_matrix(matrix, "The matrix")
        users = axis_ids(user_ids, rows.n_rows, "user", wants_text(ids))
        items = axis_ids(item_ids, rows.n_columns, "item", wants_text(ids))
        return cls._wrap(with_friends(rows, users, items, FriendsSource(friends, friend_columns, directed)))

    @property
    def matrix(self) -> "csr_array[np.float32, tuple[int, int]]":
        """A new float32 matrix of users × items."""
        return self._dataset.rows.to_scipy()

    @property
    def friends(self) -> "csr_array[np.float32, tuple[int, int]] | None":
        """A new matrix of users × users, in which row u holds a 1 for each user whom u follows; or None."""
        graph = self._dataset.graph
        return None if graph is None else graph.links.to_scipy()

    @property
    def user_ids(self) -> Array:
        """The ID of each row: int64, or ``str`` objects."""
        return self._dataset.users.values

    @property
    def item_ids(self) -> Array:
        """The ID of each column: int64, or ``str`` objects."""
        return self._dataset.items.values

    @property
    def item_features(self) -> pd.DataFrame | None:
        """A new table with a row for each of `item_ids`, whose ``attrs["kinds"]`` has each column's kind; or None."""
        features = self._dataset.item_features
        return None if features is None else features.to_frame("item", self.item_ids)

    @property
    def user_features(self) -> pd.DataFrame | None:
        """A new table like `item_features`, with a row for each of `user_ids`; or None."""
        features = self._dataset.user_features
        return None if features is None else features.to_frame("user", self.user_ids)

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of users and of items."""
        return self._dataset.shape

    @property
    def nnz(self) -> int:
        """The number of distinct pairs."""
        return self._dataset.rows.nnz

    def to_frame(self) -> pd.DataFrame:
        """The data as a table of ``user, item, value``, with a row for each pair.

        With times, kinds or baskets, it has a row for each event, and ``time``, ``kind`` or ``basket`` too. A basket
        whose ID was text has a number.

        Examples
        --------
        >>> import kithrec as kr
        >>> kr.Interactions.from_frame({"user": [1, 1], "item": ["tea", "tea"]}).to_frame()
           user item  value
        0     1  tea    2.0
        """
        data = self._dataset
        events = data.counted_events
        if events is not None and (data.kinds or data.has_baskets or (len(events) and events.times is not None)):
            columns: dict[str, Any] = {"user": self.user_ids[events.users], "item": self.item_ids[events.items]}
            columns["value"] = events.column("values")
            if events.times is not None:
                columns["time"] = events.times
            if data.kinds is not None:
                columns["kind"] = data.kinds.words()[events.column("kinds")]
            if data.has_baskets:
                baskets = events.column("baskets")
                columns["basket"] = pd.arrays.IntegerArray(np.where(baskets == BASKET_ZERO, 0, baskets), baskets == 0)
            return pd.DataFrame(columns)
        rows = data.rows
        return pd.DataFrame(
            {"user": self.user_ids[rows.row_numbers()], "item": self.item_ids[rows.indices], "value": rows.values}
        )

    def filter(self, *, min_user_items: int = 0, min_item_users: int = 0) -> Self:
        """Returns the data without users and items that have too few pairs, or their events and links.

        It removes them again and again until all that are left have enough, and raises InputError if none would be.

        Parameters
        ----------
        min_user_items, min_item_users
            The fewest items that a user may have, and the fewest users that an item may.

        Examples
        --------
        >>> import kithrec as kr
        >>> kr.Interactions.from_frame({"user": [1, 2, 2], "item": [7, 7, 9]}).filter(min_item_users=2)
        Interactions(2 users, 1 item, 2 pairs)
        """
        min_user_items = Integer(0)("min_user_items", min_user_items)
        min_item_users = Integer(0)("min_item_users", min_item_users)
        old = self._dataset
        users, items = k_core(old.rows, min_user_items, min_item_users)
        if not (users.any() and items.any()):
            raise InputError(
                f"Nothing is left with min_user_items={min_user_items} and min_item_users={min_item_users}. Lower them."
            )
        return cast(Self, as_interactions(replace(old.select(users, items).revalued(), files=old.files), self))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._dataset.summary()})"

    def _repr_html_(self) -> str:
        data = self._dataset
        first = np.arange(min(data.rows.nnz, 5))
        pairs = {
            "user": data.users.values[data.rows.indptr.searchsorted(first, side="right") - 1],
            "item": data.items.values[data.rows.indices[first]],
            "value": data.rows.values[first],
        }
        return card(type(self).__name__, f"{data.summary()}. The first pairs:", pd.DataFrame(pairs))


def read_dataset(
    path: Any,
    given: ReadingOptions,
    accounts: Mapping[str, str] | None = None,
    like: Mapping[str, Any] | None = None,
    users: Ids | None = None,
) -> Dataset:
    """Return what `Interactions.read` wraps. A guest's row in one file may repeat their account's in another.

    `like` is a model's `reading`, whose layout and dialect are tried first. Its `users` are no placeholders.
    """
    own, own_dialect = options_for_update(like or {}, {})
    schema = EventSchema(**part_of(given, ColumnOptions), layout=own.layout, day_first=own.day_first)
    schema = replace(schema, guests=own.guests) if schema.guests is None else schema
    dialect = replace(Dialect.of(vars(given)), training=own_dialect.training)
    friends = FriendsSource.of_files(given)
    features = _feature_sources(given)
    merged = Ids(np.array(list(accounts or ()), object))  # Each is one person, whatever they are called.
    with queried(path, given.query) as files:
        schema, tables = read_events(lambda wanted: read_files(files, wanted, dialect), schema, users or merged)
    data = assemble(tables, schema, dialect, friends, accounts=accounts)
    return with_features(replace(data, reading={**data.reading, **saved_query(files)}), features)


def _feature_sources(options: TableOptions) -> list[FeatureSource]:
    return [FeatureSource.of(noun, options, options.decimal) for noun in ("item", "user")]


def has_ids(data: object) -> bool:
    """Whether `data` is matched by ID, as a bare matrix cannot be."""
    return isinstance(data, Interactions | Dataset)


def as_dataset(data: object, name: str = "data", users: Ids | None = None, items: Ids | None = None) -> Dataset:
    """Return the Dataset in `data`. A bare matrix has no IDs, so it must have just the `users` and `items` given."""
    if isinstance(data, Interactions):
        return data._dataset
    if isinstance(data, Dataset):
        return data
    if not is_sparse(data):
        raise InputTypeError(
            f"{name} must be an Interactions or a SciPy sparse matrix, not a {type(data).__name__}. "
            "Make one with Interactions.read or Interactions.from_frame."
        )
    rows = read_matrix(data, name)
    users = axis_ids(None, rows.n_rows, "user", False) if users is None else users
    items = axis_ids(None, rows.n_columns, "item", False) if items is None else items
    if rows.shape != (len(users), len(items)):
        raise InputError(
            f"{name} is {rows.n_rows:,} by {rows.n_columns:,}, and the model needs {len(users):,} by {len(items):,}. "
            "To match by ID instead, pass an Interactions."
        )
    return Dataset(rows, users, items)


def as_interactions(dataset: Dataset, like: object = None) -> Interactions:
    """Wrap a Dataset in an Interactions, of the class of `like` if that is one."""
    data = copy.copy(like) if isinstance(like, Interactions) else Interactions.__new__(Interactions)
    data._dataset = dataset
    return data
