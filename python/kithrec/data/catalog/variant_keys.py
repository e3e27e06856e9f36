"""The columns that tell a product's variants apart, and which of the model's variants a new row is."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from kithrec._util.arrays import Array
from kithrec._util.messages import listed, quoted
from kithrec.data.catalog import column_names as names
from kithrec.data.catalog.features import FeatureColumn, Features, Variants, as_tags, first_labels
from kithrec.data.catalog.joint_values import value_codes
from kithrec.data.ids import loose_spelling
from kithrec.errors import InputError


def names_a_variant(table: Features, name: str) -> bool:
    """Whether a column is a SKU or the like. A bare "id" is, only where the table's IDs are of their groups."""
    is_of_groups = names.GROUP.matches(table.id_name) or names.HANDLE.matches(table.id_name)
    return names.VARIANT_KEY.matches(name) or (is_of_groups and names.ID.matches(name))


def key_columns(table: Features) -> list[FeatureColumn]:
    """Return the columns of SKUs, of options, and of places where stock is kept."""
    places = names.PLACE.among(table.kinds()) if names.STOCK.among(table.kinds()) else []
    return [
        one
        for one in table.columns
        if one.kind != "vector"
        and (names_a_variant(table, one.name) or names.OPTION.matches(one.name) or one.name in places)
    ]


def numbered_variants(owners: Array, keys: Iterable[FeatureColumn]) -> Array:
    """Number the rows from 0, so that those of one owner with the same keys, in any case, are alike."""
    numbers = pd.factorize(owners)[0].astype(np.int64)
    for key in map(as_tags, keys):
        spelling = str.casefold if names.OPTION.matches(key.name) else loose_spelling  # Sizes 0 and 00 differ.
        codes, distinct = pd.factorize(np.array(list(map(spelling, key.labels)), object))
        loose = replace(key, members=key.members.with_columns(codes.astype(np.int32), len(distinct)))
        numbers = pd.factorize((numbers << 32) + value_codes(loose))[0].astype(np.int64)
    return numbers


def find_variants(known: Variants, new: Variants) -> Array:
    """Return the row among the `known` of each `new` variant, or -1: by all its keys, a SKU, or else its options."""
    rows = np.flatnonzero(np.isin(known.owners, new.owners))
    keys = {
        old.name: as_tags(old.take(rows)).stacked(as_tags(column))
        for old in key_columns(known.table)
        if (column := new.table.find(old.name))
    }
    skus = [name for name in keys if names_a_variant(known.table, name)]
    options = [name for name in keys if name not in skus]
    ways = [(list(keys), np.ones(len(new.owners), bool))]
    ways += [([sku, *names.PLACE.among(options)], new.table.require(sku).present) for sku in skus]
    if options:
        ways.append((options, ~new.table.filled(map(new.table.require, skus))))
    found = np.full(len(new.owners), -1)
    for way, applies in ways:
        if not (is_open := applies & (found < 0)).any():
            continue
        numbers = numbered_variants(np.append(known.owners[rows], new.owners), (keys[name] for name in way))
        theirs, ours = np.split(numbers, [len(rows)])
        if (is_vague := is_open & (np.bincount(theirs, minlength=len(numbers))[ours] > 1)).any():
            said = [f"{name}={first_labels(keys[name])[len(rows) + is_vague.argmax()]}" for name in way]
            needed = [one.name for one in key_columns(known.table) if one.present.any()]
            raise InputError(f"{quoted(', '.join(said))} fits several variants of a product. Give {listed(needed)}.")
        places = np.full(len(numbers), -1)
        places[theirs] = rows
        found[is_open] = places[ours[is_open]]
    return found
