"""Changes to a catalogue that keeps its products' variants: each level follows what is said of the other."""

from dataclasses import replace

import numpy as np

from kithrec._util.arrays import Mask
from kithrec._util.messages import counted, note
from kithrec.data.catalog.features import Features, NumberColumn, Variants, as_tags, with_cells
from kithrec.data.catalog.joint_values import Groups, is_price, is_quantity
from kithrec.data.catalog.variant_keys import find_variants, key_columns


def with_variants(table: Features, old: Features | None, new: Features) -> Features:
    """Return `table`, which is `new` laid over `old`, with the variants of both and the values that they give it."""
    known = old.variants if old else None
    if (fresh := _named_variants(new, known)) is None and known is None:
        return table
    is_named = np.bincount(fresh.owners if fresh else np.zeros(0, int), minlength=table.n_rows) > 0
    if old is not None and known is not None:
        if fresh:  # A column that the variants did not differ in until now.
            gained = [one for one in old.columns if fresh.table.find(one.name) and not known.table.find(one.name)]
            gaps = (one.take(np.full(len(known.owners), -1)) for one in gained)
            known = known._replace(table=known.table.with_columns(gaps))
            known = _spread(known, old.only(gained), None, old.present)
        known = _spread(known, new, old, ~is_named)
    if fresh is None:
        return replace(table, variants=known)
    if old is None or known is None:
        variants = fresh._replace(table=replace(fresh.table, absent={}))
    else:
        variants = _merged(known, fresh, is_named, _is_export(new, old))
    groups = Groups(np.flatnonzero(is_named[variants.owners]), variants.owners, table.n_rows)
    offered = groups.offered(variants.table)
    keys = key_columns(variants.table)
    columns = []
    for column in (one for one in variants.table.columns if fresh.table.find(one.name) or is_price(one)):
        joint = groups.joint(column, offered, column in keys)
        columns.append(
            with_cells(table.require(column.name), joint, np.where(joint.present, np.arange(table.n_rows), -1))
        )
    return replace(table.with_columns(columns), variants=variants)


def _is_export(new: Features, old: Features) -> bool:
    """Whether a table has all of the model's products and columns, and several rows for some product."""
    has_all = new.kinds().keys() >= old.kinds().keys() and (new.listed | ~old.present).all()
    return bool(has_all) and new.variants is not None


def _named_variants(new: Features, known: Variants | None) -> Variants | None:
    """Return the variants that a table names. One row of a product is a variant, if it has a key of the `known`."""
    if known is None:
        return new.variants
    shared = new.only([one for one in new.columns if known.table.find(one.name)])
    if (listed := new.variants) is not None:
        alike = shared.only(one for one in shared.columns if not listed.table.find(one.name)).take(listed.owners)
        absent = {**alike.absent, **listed.table.absent}
        return listed._replace(table=replace(listed.table.with_columns(alike.columns), absent=absent))
    is_keyed = np.zeros(new.n_rows, bool)
    is_of_several = np.zeros(new.n_rows, bool)  # As in the model's own table, where a product lists its SKUs.
    for key in (one for one in key_columns(known.table) if shared.find(one.name)):
        counts = as_tags(shared.require(key.name)).members.lengths() * new.given(key.name)
        is_keyed |= counts > 0
        is_of_several |= counts > as_tags(key).members.lengths().max(initial=1)
    owners = np.flatnonzero(is_keyed & ~is_of_several)
    return Variants(shared.take(owners), owners.astype(np.int32)) if len(owners) else None


def _spread(variants: Variants, products: Features, before: Features | None, is_wanted: Mask) -> Variants:
    """Give the variants the cells that are set for their products. A quantity is shared out as it was, or evenly."""
    table, owners = variants
    for column in products.columns:
        rows = np.flatnonzero((is_wanted & products.given(column.name))[owners])
        if not len(rows) or (own := table.find(column.name)) is None or (before and own in key_columns(table)):
            continue
        places = np.full(len(owners), -1)
        places[rows] = owners[rows]
        cells = products.only([column]).placed(places)
        if isinstance(own, NumberColumn) and (is_quantity(own) or is_quantity(column)):
            shares = np.fmax(own.values, 0)
            shares = np.where(np.bincount(owners, shares)[owners] > 0, shares, 1)
            total = cells.columns[0].cells()
            values = np.where(total > 0, total * shares / np.bincount(owners, shares)[owners], total)
            cells = cells.with_columns([replace(own, values=values)])
        elif before is not None:  # The lowest price, said again, is not that of every variant.
            kept = np.full(len(owners), -1)
            is_same = before.require(column.name).take(owners[rows]).cells() == column.take(owners[rows]).cells()
            kept[rows[is_same]] = rows[is_same]
            cells = cells.with_columns([with_cells(cells.columns[0], own, kept)])
        table = table.overlaid(cells)
    return Variants(table, owners)


def _merged(known: Variants, fresh: Variants, is_named: Mask, is_export: bool) -> Variants:
    """Return the variants of both. Those that `fresh` lacks are gone only if it is from a whole export."""
    found = find_variants(known, fresh)
    n_known = len(known.owners)
    owners = np.append(known.owners, fresh.owners[found < 0])
    found[found < 0] = np.arange(n_known, len(owners))
    is_lacking = is_named[owners] & (np.bincount(found, minlength=len(owners)) == 0)
    if is_export and is_lacking.any():
        note(f"Dropped {counted(int(is_lacking.sum()), 'variant')} that the table lacks, as it is a whole export.")
    kept = np.flatnonzero(~(is_lacking & is_export))
    kept = kept[np.argsort(owners[kept], kind="stable")]
    places = np.full(len(owners), -1)
    places[kept] = np.arange(len(kept))
    cells = Groups(np.arange(len(found)), places[found], len(kept)).latest(fresh.table)
    return Variants(known.table.take(np.where(kept < n_known, kept, -1)).overlaid(cells), owners[kept])
