"""Making one row for each ID, from a catalogue or a feed that has several: its variants, or changes to it."""

from dataclasses import replace

import numpy as np
import pandas as pd

from kithrec._util.arrays import Array, Positions, gather
from kithrec._util.messages import listed, quoted
from kithrec.data.catalog import column_names as names
from kithrec.data.catalog.features import FeatureColumn, Features, LabelColumn, Variants
from kithrec.data.catalog.joint_values import Groups, is_offer
from kithrec.data.catalog.variant_keys import key_columns, numbered_variants
from kithrec.data.readers.times import parse_dates
from kithrec.data.time_units import as_dates


def one_row_each(table: Features, owners: Positions, n_ids: int, noun: str) -> tuple[Features, str]:
    """Return a row for each ID, and a sentence on how. Row j of `table` is of the ID owners[j], or -1."""
    groups = Groups(np.flatnonzero(owners >= 0), owners, n_ids)
    if np.bincount(owners[groups.rows], minlength=1).max() < 2:
        return table.placed(groups.last()), ""
    times = ((one.name, _times(one)) for one in table.columns if names.TIME_OF_CHANGE.matches(one.name))
    timed_by, time = next((pair for pair in times if pair[1] is not None), ("", None))
    if time is not None:
        groups = groups.sorted_by(time.view(np.int64))  # NaT is the least, as an integer.
    latest = groups.latest(table)
    keys = [one for one in key_columns(table) if noun == "item" and groups.varies(one)]
    if keys or _has_continued_rows(table, groups):
        rule = f"Its rows are variants, by {listed([quoted(key.name) for key in keys], 3)}" if keys else "Its rows join"
        columns, variants = _joined(table, groups, keys, time is not None)
        return replace(latest, columns=columns, variants=variants), f"{rule}."
    rule = f"The latest row of each, by {quoted(timed_by)}, stands" if timed_by else "The last row of each stands"
    for column in (one for one in table.columns if one.kind == "tags" and not table.style(one.name)):
        others = (one for one in table.columns if one is not column)
        if not column.name.lower().endswith("s") or not any(map(groups.varies, others)):
            latest = latest.with_columns([groups.united(column)])
            rule += f", with the {quoted(column.name)} of all"
    return latest, f"{rule}."


def _has_continued_rows(table: Features, groups: Groups) -> bool:
    """Whether an ID's last row lacks the title that another has, or has only a picture. No change looks like that."""
    for title in (one for one in table.columns if names.TITLE.matches(one.name)):
        filled = groups.where(title.present).last()
        if ((filled >= 0) & (filled != groups.where(table.given(title.name)).last())).any():
            return True
    if table.absent:  # A JSON change may well be to a picture alone.
        return False
    is_described = table.filled(one for one in table.columns if not names.PICTURE.matches(one.name))
    return bool((groups.any(table.present & ~is_described) & groups.any(is_described)).any())


def _joined(
    table: Features, groups: Groups, keys: list[FeatureColumn], is_timed: bool
) -> tuple[tuple[FeatureColumn, ...], Variants | None]:
    """Return the products' own columns, and the latest cells of each of their variants."""
    has_key = table.filled(keys)
    has_offer = table.filled(filter(is_offer, table.columns))
    # A row with a stock and an empty key is a variant too, such as the main shop among warehouses.
    is_beside_keys = np.any([table.given(key.name) for key in keys], axis=0) & groups.any(has_key)[groups.owners]
    is_variant = has_key | (has_offer & is_beside_keys)
    every_key = key_columns(table)
    numbers = numbered_variants(groups.owners, every_key)
    # Any other row adds something such as a picture, and replaces none.
    is_replaced = np.zeros(len(numbers), bool)
    replaceable = groups.where(has_key | has_offer).rows
    is_replaced[replaceable] = pd.Index(numbers[replaceable]).duplicated(keep="last")
    standing = groups.where(~is_replaced)
    of_variants = standing.where(is_variant)

    lists = tuple(names.VARIANT_LIST.among(key.name.rpartition(".")[0] for key in keys))
    offers = [one for one in table.columns if is_offer(one) and one.name.startswith(lists or "")]
    own = [one for one in table.columns if one in every_key + offers or of_variants.disagrees(one)]
    in_order = groups._replace(rows=np.append(groups.rows, standing.rows[:: 1 if is_timed else -1]))
    columns = tuple(
        standing.joint(one)
        if not (keys and one in own) and standing.disagrees(one)
        else one.take(in_order.where(one.present).last())
        for one in table.columns
    )
    if not keys:
        return columns, None
    rows = of_variants.sorted_by(groups.owners).rows
    places = np.full(len(numbers), -1)
    places[numbers[rows]] = np.arange(len(rows))
    cells = Groups(groups.where(is_variant).rows, places[numbers], len(rows))
    return columns, Variants(cells.where(cells.owners >= 0).latest(table.only(own)), groups.owners[rows])


def _times(column: FeatureColumn) -> Array | None:
    """Return each row's time as datetime64, if the column holds dates or Unix times."""
    if isinstance(column, LabelColumn):
        if column.kind != "date":
            return None
        return gather(parse_dates(pd.Series(column.labels, dtype="string"), None), column.codes, "NaT")
    return as_dates(np.nan_to_num(column.values)) if column.kind == "number" else None
