"""Events that come after a model's training, read as its training data was."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from .._errors import InputError
from .._messages import note
from .._paths import shown
from ._assembly import assemble
from ._columns import position_of
from ._dialect import Dialect
from ._files import nothing_in, read_tables
from ._frames import column_names, read_frame
from ._friends import Friends
from ._ids import Ids
from ._interactions import Interactions
from ._listing import expanded
from ._meaning import Meaning, like_training


def read_later_events(
    given: Any, reading: Mapping[str, Any], options: Mapping[str, Any], known: tuple[Ids, Ids]
) -> Interactions | None:
    """From files or a table; None if there are no rows. `reading` and `known` are the model's, and `options` win."""
    meaning, dialect = like_training(reading, options)
    if isinstance(given, str | os.PathLike | list | tuple):
        if not (files := expanded(given)):
            raise nothing_in(files)
        tables, source = read_tables(files, meaning.wanted(), dialect), shown(files[0])
    else:
        source, names = "The table", column_names(given, "The table")
        meaning = _for_columns(meaning, names)
        tables = [read_frame(given, meaning.wanted(), source)] if names else []
    if not tables or not tables[0].n_rows:
        note(f"{source} has no rows, so there are no new events.")
        return None
    return Interactions._of(assemble(tables, meaning, dialect, Friends(None, None, False, Dialect()), known))


def _for_columns(meaning: Meaning, names: list[Any]) -> Meaning:
    """A program that passes a table of events may have chosen them already, and need not keep a condition's column."""
    kept = []
    for want in (want for want in meaning.wanted() if want.is_condition):
        try:
            position_of("", names, want)
        except InputError:
            continue
        kept.append(meaning.conditions[want.role])
    return replace(meaning, where=kept, date_format=meaning.date_format if kept or meaning.time is not None else None)
