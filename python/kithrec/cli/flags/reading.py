"""The flags that say how to read a log or a file of texts."""

import re
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from inspect import Parameter
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, TypeAlias

from typer import Option

from kithrec._util.messages import note, option, quoted, warn
from kithrec.cli.flags.conditions import condition
from kithrec.cli.flags.groups import FlagGroup, parameter, parameters_of
from kithrec.cli.flags.settings import assignments
from kithrec.data.readers.options import (
    ColumnOptions,
    FileOptions,
    Flag,
    ReadingOptions,
    names_of,
    with_default_databases,
)

if TYPE_CHECKING:
    from kithrec.data.dataset import Dataset
    from kithrec.data.ids import Ids
    from kithrec.data.interactions import Interactions
    from kithrec.data.readers.feature_tables import FeatureSource
    from kithrec.data.readers.friends import FriendsSource
    from kithrec.training.state import FittedState

MinUserItems: TypeAlias = Annotated[int, Option(metavar="N", help="Leave out users with fewer items.")]
MinItemUsers: TypeAlias = Annotated[int, Option(metavar="N", help="Leave out items with fewer users.")]

_GUESS_HELP = "Whether to take plainly named columns of time, kind and basket that no flag names."
_RETURN = re.compile("return(s|ed)?|refund(s|ed)?|cancel(l?ed|lation)?", re.IGNORECASE)


class FileFlags(FlagGroup):
    parameters = parameters_of(FileOptions)


class ReadingFlags(FlagGroup):
    parameters: ClassVar[Sequence[Parameter]] = parameters_of(ReadingOptions)

    def options(self) -> dict[str, Any]:
        """Return the given options, as Interactions.read takes them."""
        options = {name: value for name, value in self.given().items() if value not in ([], ())}
        if "friend_columns" in options:
            options["friend_columns"] = options["friend_columns"].split(",")
        for name in options.keys() & {"value_map", "item_feature_kinds", "user_feature_kinds"}:
            pairs = [pair for text in options[name] for pair in text.split(",")]
            options[name] = assignments("--" + name.replace("_", "-"), pairs)
        for name in options.keys() & {"target", "undo", "guests", "order_fields"}:
            options[name] = [kind for text in options[name] for kind in text.split(",")]
        if "where" in options:
            options["where"] = [condition(text) for text in options["where"]]
        return options

    @property
    def has_features(self) -> bool:
        return any(self[f"{noun}_{name}"] for noun in ("item", "user") for name in ("features", "feature_query"))

    def other_files(self) -> list[str | None]:
        """Return the input files other than those of events."""
        return [self["friends"], self["item_features"], self["user_features"]]

    def features(
        self, noun: Literal["user", "item"], state: "FittedState[Any]", files: list[str] | None
    ) -> "FeatureSource | None":
        """Return the source of items' or users' features for an update, if a flag describes one."""
        from kithrec.data.readers.feature_tables import FeatureSource

        source = FeatureSource.of(
            noun,
            ReadingOptions(**with_default_databases(self.options(), files)),
            self["decimal"] or state.reading.get("decimal", "."),
        )
        return None if all(part is None for part in (source.given, source.id, source.kinds, source.query)) else source

    def read_later_events(
        self, files: list[str], state: "FittedState[Any]", accounts: Mapping[str, str] | None = None
    ) -> "Dataset | None":
        """Read new events, without friends, as the training data was read except where a flag says otherwise."""
        from kithrec.training.new_events import read_for_update

        about_events = [*names_of(ColumnOptions), *names_of(FileOptions), "query"]
        options = {name: value for name, value in self.options().items() if name in about_events}
        return read_for_update(state, files, options, accounts)

    def file_flags(self) -> FileFlags:
        return FileFlags(**{name: self[name] for name in names_of(FileOptions)})

    def friends(self) -> "FriendsSource | None":
        """Return the source of friends for an update, if there is one."""
        from kithrec.data.readers.friends import FriendsSource

        source = FriendsSource.of_files(ReadingOptions(**self.options()))
        return None if source.given is None else source


class LogFlags(ReadingFlags):
    """The reading flags of a whole log, whose columns no model has settled yet."""

    parameters = (*ReadingFlags.parameters, parameter("guess_columns", Flag(None, _GUESS_HELP, bool), True))

    def options(self) -> dict[str, Any]:
        return {name: value for name, value in super().options().items() if name != "guess_columns"}

    def read(self, files: list[str], accounts: Mapping[str, str] | None = None) -> "Interactions":
        """Read the log. A database is asked once, however often its rows are read."""
        from kithrec.data.readers.databases import queried

        with queried(files, self["query"]) as sources:
            return self.read_with(sources, with_default_databases(self.options(), files), {}, accounts)

    def read_with(
        self,
        files: list[Any],
        options: dict[str, Any],
        like: Mapping[str, Any],
        accounts: Mapping[str, str] | None = None,
        users: "Ids | None" = None,
    ) -> "Interactions":
        """Read by those `options`, and by the layout, dialect and roles of kinds of a model's reading, `like`."""
        from kithrec._util.remote import fetched
        from kithrec.cli.guessed_columns import guess_columns, read_with_guesses
        from kithrec.data.interactions import as_dataset, as_interactions, read_dataset
        from kithrec.data.kinds import Kinds
        from kithrec.data.readers.listing import expanded

        kinds = Kinds.of(like)
        roles = {} if kinds is None else {"target": kinds.targets, "undo": kinds.undos}

        def read(chosen: dict[str, Any]) -> "Interactions":
            given = ReadingOptions(**(roles | chosen if "kind" in chosen else chosen))
            return as_interactions(read_dataset(files, given, accounts, like, users))

        places = expanded(files)
        with ExitStack() as held:  # The reader shares the copy of a URL.
            local = (file._replace(place=held.enter_context(fetched(file.place))) for file in places)
            guesses = guess_columns(local, roles | options, len(places) == 1, users) if self["guess_columns"] else {}
            data = read_with_guesses(guesses, options, read)
        warn_of_returns(as_dataset(data))
        return data


def warn_of_returns(data: "Dataset") -> None:
    """Warn of kinds that sound like returns and undo nothing. Only the user knows: a loan's return is no regret."""
    if data.kinds and not data.kinds.undos and (returns := list(filter(_RETURN.fullmatch, data.kinds.others))):
        warn(
            f"A purchase still counts after an event of the kind {quoted(returns[0])}. "
            f"If that takes it back, pass {option('undo', ','.join(returns))}."
        )


def filtered(data: "Interactions", min_user_items: int, min_item_users: int) -> "Interactions":
    from kithrec.data.interactions import as_dataset

    note(f"Read {as_dataset(data).summary()}.")
    if min_user_items or min_item_users:
        data = data.filter(min_user_items=min_user_items, min_item_users=min_item_users)
        note(f"Kept {as_dataset(data).summary()}.")
    return data
