"""Which items of a catalogue meet some conditions, and which share a value."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import combinations
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from kithrec._util.arrays import Mask, distinct_values
from kithrec._util.limits import Integer
from kithrec._util.messages import listed, note, option, quoted
from kithrec.data.catalog.column_names import CATEGORY
from kithrec.data.catalog.features import FeatureColumn, Features, LabelColumn
from kithrec.data.catalog.truths import TRUTHS, are_truths
from kithrec.data.catalog.variant_keys import key_columns
from kithrec.data.readers.amounts import looks_like_amount
from kithrec.data.readers.columns import Layout
from kithrec.data.readers.conditions import ORDERS, Condition, Spelling, as_number, is_date, passing
from kithrec.data.readers.table import Categorical, Table
from kithrec.data.sparse import SparseRows
from kithrec.data.time_units import as_dates
from kithrec.errors import InputError, InputTypeError

MOST_RULES = 100

_SAMPLE = 200
_MOST_LEVELS = 10
_INDEXES: WeakKeyDictionary[LabelColumn, dict[tuple[str, ...], list[str]]] = WeakKeyDictionary()


def meeting_all(catalogue: Features, conditions: Any) -> Mask:
    """Return the items that meet every condition. Where one asks for an option, a single variant must meet them."""
    met = [_meeting(catalogue, condition) for condition in conditions]
    if (variants := catalogue.variants) is not None:
        table = catalogue.only(variants.table.columns)
        columns = [table.find(condition.column) for condition in conditions]
        keys = key_columns(table)
        # On an option, != keeps out the products that have it at all.
        joint = [j for j, one in enumerate(columns) if one and not (one in keys and conditions[j].is_negated)]
        if len(joint) > 1 and any(columns[j] in keys for j in joint):
            fits = np.all([_meeting(table, conditions[j]) for j in joint], axis=0)
            for j in joint:
                met[j][variants.owners] = False
                met[j][variants.owners[fits]] = True
    return np.asarray(np.all(met, axis=0))


def _meeting(catalogue: Features, condition: Condition) -> Mask:
    """Return the items that meet the condition. On tags, == means "has"; != takes all the others, gaps too."""
    column = catalogue.require(condition.column)
    is_of_variants = catalogue.style(column.name).get("of_variants")  # Then a size may be over 40.
    condition = _with_numbers(column, condition)
    _check_types(replace(column, kind="category") if is_of_variants else column, condition)
    wanted = condition._replace(operator="in") if condition.is_negated else condition
    if isinstance(column, LabelColumn):
        if wanted.operator not in ORDERS:
            labels = [label for value in wanted.values for label in _labels_under(column, value)]
            wanted = wanted._replace(operator="in", value=labels)
        members = column.members
        holds = members.where(_passing(column, Categorical(members.indices, column.labels), wanted)).lengths() > 0
    else:
        holds = _passing(column, Categorical(np.arange(len(column.values), dtype=np.int32), column.values), wanted)
    holds = (holds | ~column.present if condition.names_blank else holds) ^ condition.is_negated
    if not holds.any():
        examples = f" It has values such as {listed(column.labels, 5)}." if isinstance(column, LabelColumn) else ""
        note(f"No item meets {condition}.{examples}")
    return holds


def _labels_under(column: LabelColumn, value: Any) -> list[Any]:
    """Return the labels that a value stands for: a tag in any case, and a category with those below it."""
    if not isinstance(value, str) or not value or (column.kind == "text" and not CATEGORY.matches(column.name)):
        return [value]
    if (index := _INDEXES.get(column)) is None:
        index = _INDEXES[column] = _label_index(column)
    return index.get(_levels(column, value), [value])


def _levels(column: LabelColumn, label: str) -> tuple[str, ...]:
    is_category = CATEGORY.matches(column.name)
    label = label.casefold() if is_category or column.kind == "tags" else label
    levels = tuple(" ".join(level.split()) for level in re.split("[>/]" if is_category else ">", label))
    return levels if all(levels) else (label,)  # ">65" is no path.


def _label_index(column: LabelColumn) -> dict[tuple[str, ...], list[str]]:
    """Return the labels under each path. A path may begin below the top, unless it is also one from the top."""
    if column.kind != "tags" and not CATEGORY.matches(column.name) and ">" not in "".join(column.labels):
        return {}
    from_top: dict[tuple[str, ...], list[str]] = defaultdict(list)
    from_below: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for label in column.labels:
        path = _levels(column, label)
        for start, stop in combinations(range(min(len(path), _MOST_LEVELS) + 1), 2):
            (from_below if start else from_top)[path[start:stop]].append(label)
    return {**from_below, **from_top}


def _has_truths(column: FeatureColumn) -> bool:
    return isinstance(column, LabelColumn) and are_truths(column.labels) and not all(map(str.isdecimal, column.labels))


def _with_numbers(column: FeatureColumn, condition: Condition) -> Condition:
    """Return the condition with "$3.50" as a number and "yes" as true, if the column holds numbers."""

    def parsed(value: Any) -> Any:
        if column.kind != "number" or not isinstance(value, str):
            return value
        return TRUTHS.get(value.lower(), value) if (number := as_number(value)) is None else number

    values = list(map(parsed, condition.values))
    return condition._replace(value=values if isinstance(condition.value, list) else values[0])


def _passing(column: FeatureColumn, labels: Categorical, condition: Condition) -> Mask:
    table = Table("The catalogue", Layout({"cell": column.name}, {"cell": 0}, 1, True), {"cell": labels}, {}, [])
    return passing(table, "cell", condition, Spelling()) if len(labels.distinct) else np.zeros(0, bool)


def _check_types(column: FeatureColumn, condition: Condition) -> None:
    """Refuse a comparison that no item could meet, which would otherwise give an empty list in silence."""
    is_order = condition.operator in ORDERS
    if column.kind == "vector" or (is_order and (column.kind == "tags" or _has_truths(column))):
        remedy = "Name another column." if column.kind == "vector" else "Use ==, !=, in or not in."
        raise InputTypeError(f"{option('where')} cannot use {condition.operator} on {_describe(column)}. {remedy}")
    for value in condition.values:
        if not ((value == "" and not is_order) or _is_comparable(column, value)):
            wanted = {"number": "a number", "date": "a date such as 2024-03-01"}.get(column.kind, "one of its values")
            example = f", such as {quoted(column.labels[0])}" if isinstance(column, LabelColumn) else ""
            raise InputTypeError(
                f"{option('where')} compares {_describe(column)} with {quoted(value)}. Compare it with "
                f"{wanted}{example * (column.kind != 'date')}."
            )


def _is_comparable(column: FeatureColumn, value: object) -> bool:
    if not isinstance(column, LabelColumn):
        if isinstance(value, bool):
            return bool(np.isin(column.values[column.present], (0, 1)).all())
        return not isinstance(value, str) or (is_date(value) and as_dates(column.values[column.present]) is not None)
    if not len(labels := column.labels):
        return True
    if column.kind == "date":
        return is_date(value)
    if isinstance(value, bool) or (value in (0, 1) and _has_truths(column)):
        return any(label.lower() in TRUTHS for label in labels[:_SAMPLE])
    return isinstance(value, str) or any(map(looks_like_amount, labels))


def _describe(column: FeatureColumn) -> str:
    return f"the {column.kind} column {quoted(column.name)}"


def checked_caps(max_per: Any) -> list[tuple[Any, int]]:
    """Return (column, count) pairs, from one pair, a list of them or a mapping."""
    given = list(max_per.items()) if isinstance(max_per, Mapping) else max_per
    if isinstance(given, list | tuple) and len(given) == 2 and isinstance(given[0], str):
        given = [given]
    if not isinstance(given, list | tuple) or not all(isinstance(one, list | tuple) and len(one) == 2 for one in given):
        raise InputTypeError(f'max_per takes a column and a count, such as ("brand", 2), not {quoted(max_per)}.')
    return [(name, min(Integer(1)("The count of max_per", most), 2**31 - 1)) for name, most in given]


def require_few(rules: Iterable[object], name: str) -> None:
    if (count := len(list(rules))) > MOST_RULES:
        raise InputError(f"{option(name)} has {count:,} rules, and the limit is {MOST_RULES}. Use fewer.")


def groups_of(catalogue: Features, name: object, rule: str) -> SparseRows:
    """Return the matrix of items × the column's values. An item with a gap is in no group."""
    column = catalogue.require(name)
    if isinstance(column, LabelColumn):
        if column.kind != "tags":
            return column.members
        codes, distinct = distinct_values(np.array([label.casefold() for label in column.labels], object))
        return column.members.with_columns(codes.astype(np.int32), len(distinct)).binary()
    if column.kind == "vector":
        raise InputTypeError(f"{option(rule)} cannot group by {_describe(column)}. Name another column.")
    codes, distinct = pd.factorize(column.values)
    rows = np.flatnonzero(codes >= 0)
    return SparseRows.from_triplets(rows, codes[rows], None, (len(codes), len(distinct)))
