"""The files of `kithrec evaluate`, read as the model's training data was, except where a flag says otherwise."""

import re
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from kithrec._util.database_addresses import is_database
from kithrec._util.messages import collected_warnings, listed, note, warn
from kithrec.cli.flags.reading import LogFlags
from kithrec.data.dataset import Dataset
from kithrec.data.ids import Ids
from kithrec.data.interactions import as_dataset
from kithrec.data.readers.columns import AbsentColumnError, ColumnRequest, Preview, is_position, squeezed
from kithrec.data.readers.conditions import Condition
from kithrec.data.readers.databases import queried
from kithrec.data.readers.dialect import Dialect
from kithrec.data.readers.files import read_tables
from kithrec.data.readers.listing import expanded
from kithrec.data.readers.options import ColumnOptions, names_of
from kithrec.errors import InputError
from kithrec.training.state import FittedState

_ROLES = "user", "item", "value", "time", "kind", "basket", "event_id"
_OF_VALUES = "value_map", "min_value", "dislike_below"
_MONTH_OR_DATE = re.compile(r"\d{4}-[01]\d(-\d\d.*)?")
_PERIOD_NAME = re.compile(
    "(order|event|invoice)?(date|day|week|month|quarter|year|period|time|timestamp|ts)(no|id|key)?"
)


def read_as_trained(files: list[str], flags: LogFlags, state: FittedState[Any] | None, role: str = "test") -> Dataset:
    """Read the files of one `role`: the test, or the flag that named them. `state` is the model's, if there is one."""
    trained = {} if state is None else state.reading
    given = flags.options()
    if role != "test" and not is_database(files[0]):
        given.pop("query", None)
    with queried(files, given.get("query"), trained.get("query")) as sources:
        own = _own_options(trained, given, keeps_period=role == "train")
        users = None if state is None else state.users
        read = partial(_read_present, sources, flags, given=given, like=trained, users=users)
        if not (header := _header_of_split(sources)):
            return read(own)
        own = _for_split(own, header)
        try:  # It may be an export with the same names, spelled as the training data is.
            return read(own)
        except InputError:
            with suppress(InputError):
                return read(_without(own, "decimal", "date_format"))
            raise


def _without(options: Mapping[str, Any], *names: str) -> dict[str, Any]:
    return {name: value for name, value in options.items() if name not in names}


def _own_options(trained: Mapping[str, Any], given: Mapping[str, Any], keeps_period: bool) -> dict[str, Any]:
    """Return the model's options that no flag replaces, with columns by name if the training data had a header."""
    layout = trained.get("layout", {})
    names = layout["names"] if layout.get("header") else {}
    own = {name: trained[name] for name in names_of(ColumnOptions) if name in trained and name not in given}
    own |= {role: names.get(role, own[role]) for role in _ROLES if role in own}
    if "value" in given and squeezed(given["value"]) not in (
        squeezed(trained.get("value")),
        squeezed(names.get("value")),
    ):
        own = _without(own, *_OF_VALUES)
    places = layout.get("positions", {})
    kept = []
    for number, (column, operator, value) in enumerate(own.get("where", ())):
        condition = Condition(names.get(role := f"condition {number}", column), operator, value)
        if not keeps_period and _ends_a_period(condition, is_on_time=places.get(role, -1) == places.get("time")):
            note(f"Did not apply the model's condition {condition}, which ended the training period.")
        else:
            kept.append(condition)
    return own | {"where": kept}


def _ends_a_period(condition: Condition, is_on_time: bool) -> bool:
    """Whether a condition would leave out later events just for being later."""
    has_date = any(_MONTH_OR_DATE.fullmatch(str(value)) for value in condition.values)
    is_of_time = is_on_time or has_date or _PERIOD_NAME.fullmatch(squeezed(condition.column)) is not None
    return is_of_time and condition.operator in ("<", "<=", "==", "in")


def _header_of_split(sources: list[Any]) -> list[str]:
    """Return the columns of the first file if they are such as `kithrec split` writes, and otherwise none."""
    user, item = (ColumnRequest(role, role, role, "label", preview=Preview(1, re.compile("$^"))) for role in _ROLES[:2])
    with suppress(InputError), collected_warnings():
        for table in read_tables(expanded(sources)[:1], [user, item], Dialect()):
            if set(header := [*table.names.values(), *table.unused]) <= set(_ROLES):
                return header
    return []


def _for_split(own: dict[str, Any], header: list[str]) -> dict[str, Any]:
    """Return the options for a file whose columns are named for their roles, and whose rows were chosen already."""
    columns = {role: role for role in header if role in own or role in ("user", "item")}
    columns |= {role: own[role] for role in _ROLES if own.get(role) in header}
    if columns.get("value") != own.get("value"):
        own = _without(own, "value_map")  # The values are mapped already.
    where = [test for test in own["where"] if test.column in header and not is_position(test.column)]
    return _without(own, *_ROLES) | columns | {"where": where}


def _read_present(
    sources: list[Any],
    flags: LogFlags,
    own: dict[str, Any],
    given: dict[str, Any],
    like: Mapping[str, Any],
    users: Ids | None,
) -> Dataset:
    """Read the files without those of the model's `own` options whose columns they lack."""
    own = _without(own, *given)
    unapplied = []
    while True:
        options = own | given
        unused = [] if "value" in options else list(_OF_VALUES)
        unused += [] if "time" in options or options.get("where") else ["date_format"]
        try:
            kept = _without(own, *unused, *([] if own.get("where") else ["where"]))
            data = flags.read_with(sources, kept | given, like, users=users)
            break
        except AbsentColumnError as error:
            if error.role.startswith("condition") and own.get("where"):
                where = list(own["where"])
                unapplied.append(f"condition {where.pop(int(error.role.split()[1]))}")
                own["where"] = where
            elif (column := own.pop(error.role, None)) is None:
                raise
            elif error.role == "value" and own.keys() & set(_OF_VALUES):
                unapplied.append(f"rule for the values of {column}")
    if unapplied:
        warn(f"Did not apply the model's {listed(unapplied)}, since {expanded(sources)[0].source} has no such column.")
    return as_dataset(data)
