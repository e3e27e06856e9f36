"""A Dataset as the plain data in a pickle of an Interactions or a Corpus, and back. The keys are a stored format."""

from dataclasses import replace
from typing import Any

import numpy as np

from kithrec._util.pickles import as_plain
from kithrec.data.catalog.features import Features, LabelColumn, NumberColumn, Variants
from kithrec.data.dataset import Dataset
from kithrec.data.events import Events
from kithrec.data.graph import Graph
from kithrec.data.ids import Ids
from kithrec.data.sparse import SparseRows
from kithrec.data.tokeniser import Tokeniser

Plain = dict[str, Any]

# The attributes of the first release's Interactions, and the keys that they are now.
_FIRST_RELEASE = {
    "_rows": "rows",
    "_users": "users",
    "_items": "items",
    "_graph": "graph",
    "_log": "events",
    "_reading": "reading",
    "_tokeniser": "tokeniser",
    "_labelled": "labels",
}


def to_plain(dataset: Dataset) -> Plain:
    graph = dataset.graph
    tokeniser = dataset.tokeniser
    return {
        "rows": _plain_rows(dataset.rows),
        "users": dataset.users.values,
        "items": dataset.items.values,
        "graph": graph and {"links": _plain_rows(graph.links), "directed": graph.directed},
        "events": _plain_events(dataset.events),
        "seen": dataset.seen and _plain_rows(dataset.seen),
        "reading": dict(dataset.reading),
        "time_reading": dict(dataset.time_reading),
        "files": list(dataset.files),
        "is_text": dataset.is_text,
        "tokeniser": tokeniser and {"lowercase": tokeniser.lowercase, "strip_accents": tokeniser.strip_accents},
        "labels": dataset.labels and (dataset.labels[0].values, dataset.labels[1]),
        "item_features": _plain_features(dataset.item_features),
        "user_features": _plain_features(dataset.user_features),
    }


def from_plain(plain: Plain) -> Dataset:
    """Return the Dataset of `to_plain`. The keys that the first release lacked are optional."""
    graph = plain["graph"]
    tokeniser = plain.get("tokeniser")
    labels = plain.get("labels")
    return Dataset(
        rows=_rows(plain["rows"]),
        users=Ids(plain["users"]),
        items=Ids(plain["items"]),
        graph=graph and Graph(_rows(graph["links"]), graph["directed"]),
        events=plain["events"] and Events(**plain["events"]),
        seen=plain["seen"] and _rows(plain["seen"]),
        reading=plain["reading"],
        time_reading=plain.get("time_reading", {}),
        files=tuple(plain.get("files", ())),
        is_text=plain["is_text"],
        tokeniser=tokeniser and Tokeniser(tokeniser["lowercase"], tokeniser["strip_accents"]),
        labels=labels and (Ids(labels[0]), labels[1]),
        item_features=_features(plain.get("item_features")),
        user_features=_features(plain.get("user_features")),
    )


def form_of_released(state: dict[str, Any]) -> Plain:
    """Return the "dataset" and the user's own "attributes", from the state in a released pickle."""
    attributes = dict(state)
    if "_dataset" in attributes:
        dataset = attributes.pop("_dataset")
    else:
        dataset = {key: attributes.pop(name) for name, key in _FIRST_RELEASE.items() if name in state}
        dataset["is_text"] = "labels" in dataset
    return {"dataset": _with_one_log(as_plain(dataset)), "attributes": attributes}


def _with_one_log(plain: Plain) -> Plain:
    """Convert a released dataset, which kept its low events apart. With "last", its events had them too, as zeros."""
    low, events = (_released_events(plain.get(key)) for key in ("low", "events"))
    aggregate = (plain["events"] or {}).get("aggregate", "sum")
    rows = _rows(plain["rows"])
    if low is not None:
        low = replace(low, is_low=np.ones(len(low), bool))
        if events is not None and aggregate == "last":
            is_of_low_pair = SparseRows.from_triplets(low.users, low.items, None, rows.shape).contains(
                events.users, events.items
            )
            events = replace(events, is_low=is_of_low_pair & (events.column("values") == 0))
        elif events is not None:
            events = Events.merge([events, low], aggregate)
    seen = (source := events or low) and source.seen_pairs(rows, aggregate)
    return plain | {"events": _plain_events(events), "seen": seen and _plain_rows(seen)}


def _released_events(plain: Plain | None) -> Events | None:
    return None if plain is None else Events(**{name: plain[name] for name in ("users", "items", "values", "times")})


def _plain_events(events: Events | None) -> Plain | None:
    return events and {"users": events.users} | events.columns()


def _plain_rows(rows: SparseRows) -> Plain:
    return {"indptr": rows.indptr, "indices": rows.indices, "values": rows.values, "n_columns": rows.n_columns}


def _rows(plain: Plain) -> SparseRows:
    return SparseRows(plain["indptr"], plain["indices"], plain["values"], plain["n_columns"])


def _plain_features(features: Features | None) -> Plain | None:
    if features is None:
        return None
    columns = [
        {"name": column.name, "kind": column.kind}
        | (
            {"values": column.values}
            if isinstance(column, NumberColumn)
            else {"members": _plain_rows(column.members), "labels": column.labels}
        )
        for column in features.columns
    ]
    variants = features.variants and (_plain_features(features.variants.table), features.variants.owners)
    return {"columns": columns, "id_name": features.id_name, "reading": dict(features.reading), "variants": variants}


def _features(plain: Plain | None) -> Features | None:
    if plain is None:
        return None
    columns = tuple(
        NumberColumn(column["name"], column["kind"], column["values"])
        if "values" in column
        else LabelColumn(column["name"], column["kind"], _rows(column["members"]), Ids(column["labels"]))
        for column in plain["columns"]
    )
    table, owners = plain.get("variants") or (None, np.zeros(0, np.int32))
    variants = None if (own := _features(table)) is None else Variants(own, owners)
    return Features(columns, plain["id_name"], plain["reading"], variants=variants)
