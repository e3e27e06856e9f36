"""The SQL that finds and reads a file's columns and fields. Names and keys reach it only as bound parameters."""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import TYPE_CHECKING, Any

from kithrec.data.readers.columns import ColumnRequest, are_named
from kithrec.data.readers.fields import Fields, Route, Step
from kithrec.data.readers.listing import Partition

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

LIST_FAULT = re.compile(r"several members at step (\d+)")
_NESTED_TYPE = re.compile(r"^(STRUCT|MAP)|(VARCHAR|INT|INTEGER|UUID)\[\]$")  # Not a vector of floats.
_BATCH_ROWS = 10_000
# What each step makes of the text of a JSON value.
_STEPS = {
    "each": "unnest(CASE WHEN {x} ^@ '[' THEN list_resize({x} ->> '$[*]', greatest(json_array_length({x}), 1)) "
    "ELSE [{x}] END)",
    "only": "CASE WHEN NOT {x} ^@ '[' THEN {x} WHEN json_array_length({x}) > 1 "
    "THEN error('several members at step {step}') ELSE {x} ->> 0 END",
}


class Scan:
    """A call that reads a file. JSON has one column of whole records, whose keys stand for columns."""

    def __init__(self, connection: "DuckDBPyConnection", function: str, arguments: dict[str, Any]) -> None:
        self._connection = connection
        self._parameters: dict[str, Any] = {}
        options = "".join(f", {name} = {self._bound(value)}" for name, value in arguments.items() if name != "file")
        self._call = f"{function}({self._bound(arguments['file'])}, hive_partitioning = false{options})"
        self.is_json = function == "read_json_objects"
        columns = [] if self.is_json else self.run(f"DESCRIBE FROM {self._call}").fetchall()
        self.names: list[str] = [column[0] for column in columns]
        self.types: list[str] = [column[1] for column in columns]
        self.partition: Partition = {}
        self.may_hold_json = "JSON" in self.types  # In its columns of text.

    def _bound(self, value: object) -> str:
        self._parameters[name := f"p{len(self._parameters)}"] = value
        return f"${name}"

    def run(self, query: str) -> "DuckDBPyConnection":
        used = {name: self._parameters[name] for name in re.findall(r"\$(p\d+)", query)}
        return self._connection.execute(query, used)

    def _values_at(self, record: str, keys: Sequence[str]) -> str:
        pointers = ["/" + key.replace("~", "~0").replace("/", "~1") for key in keys]
        return f"CASE WHEN {record} ^@ '{{' THEN json_extract_string({record}, {self._bound(pointers)}) END"

    def _is_text(self, j: int) -> bool:
        return j >= len(self.types) or self.types[j] in ("VARCHAR", "JSON")

    def _as_json(self, j: int) -> str:
        return f"ltrim(c{j})" if self._is_text(j) else f"to_json(c{j})::VARCHAR"

    def _with_exact_ids(self, text: str, keys: Sequence[str]) -> str:
        """Put the decimals at `keys` in quotes. Parsed, the IDs 71.10 and 71.1 would be one, and long ones rounded."""
        spelled = "|".join(re.escape(json.dumps(key, ensure_ascii=False)) for key in keys)
        pattern = rf"([{{,]\s*(?:{spelled})\s*:\s*)(-?\d+\.\d[\deE+-]*)"
        quoted = f"""regexp_replace({text}, {self._bound(pattern)}, '\\1"\\2"', 'g')"""
        return f"CASE WHEN contains({text}, '.') THEN {quoted} ELSE {text} END" if keys else text

    def columns(self, positions: Sequence[int], more: str = "", id_keys: Sequence[str] = ()) -> str:
        """Return a query of those columns, as c0, c1 and so on. `more` follows them, and may refer to any as #1."""
        source = self._call
        cells = {j: f"#{j + 1}" for j in range(len(self.types))}
        if self.is_json and (own := [j for j in positions if j < len(self.names)]):
            values = self._values_at("record", [self.names[j] for j in own])
            records = f"SELECT {self._with_exact_ids('json', id_keys)} AS record FROM {source}"
            source = f"(SELECT record, {values} AS cells FROM ({records}))"
            cells = {j: f"cells[{place}]" for place, j in enumerate(own, 1)}
        folders = dict(enumerate(self.partition.values(), len(self.names)))
        selected = (f"{cells.get(j) or self._bound(folders.get(j)) + '::VARCHAR'} AS c{j}" for j in positions)
        return f"SELECT {', '.join(selected)}{more} FROM {source}"

    def fields(self, wanted: Sequence[ColumnRequest], partition: Partition) -> Fields:
        """Find the columns and fields, in as many rows as it takes to meet the wanted ones."""
        fields = Fields(self.names, wanted)
        unnamed = [request for request in wanted if request.column is None]

        def shapes(query: str) -> Iterator[list[Any]]:
            result = self.run(query)
            while rows := result.fetchmany(_BATCH_ROWS):
                for row in dict.fromkeys(rows):  # DuckDB gives an empty list the shape ["NULL"].
                    yield [json.loads((cell or "null").replace('["NULL"]', "[]")) for cell in row]
                if fields.has_wanted() and (not unnamed or are_named(fields.names, unnamed)):
                    return

        places: dict[str, int] = {}
        for (record,) in shapes(f"SELECT json_structure(json) FROM {self._call}") if self.is_json else ():
            for key, value in record.items() if isinstance(record, dict) else ():
                fields.add((places.setdefault(key, len(places)),), value)
            if len(places) > len(self.names):
                self.names = list(places)
                fields.columns = [*places, *partition]
        own = {name.strip().casefold() for name in self.names}
        self.partition = {name: value for name, value in partition.items() if name.casefold() not in own}
        fields.columns = [*self.names, *self.partition]

        structures = {}
        for j in (j for j in fields.usable_columns() if j < len(self.names)):
            if not self._is_text(j) and _NESTED_TYPE.search(self.types[j]):
                structures[j] = f"json_structure(to_json(c{j}))"
            elif self._is_text(j) and (self.may_hold_json or fields.is_reached(self.names[j])):
                structures[j] = (
                    f"json_structure(TRY_CAST(CASE WHEN c{j} LIKE '%{{%' OR c{j} ^@ '[' THEN c{j} END AS JSON))"
                )
        if structures and not (self.is_json and fields.has_wanted()):
            for cells in shapes(f"SELECT {', '.join(structures.values())} FROM ({self.columns(list(structures))})"):
                for j, cell in zip(structures, cells, strict=True):
                    fields.add((j,), cell)
        return fields

    def query(
        self, steps: dict[Route, Step], id_keys: list[str], more: str, condition: str
    ) -> tuple[str, dict[Route, str]]:
        """Return a query of the file's rows that meet `condition`, and the expression in it for each step's cells.

        Each step reads its parent's cells. One that gives several rows repeats the cells of the earlier ones.
        """
        cells = {route: f"c{route[0]}" for route in steps if len(route) == 1}
        query = f"{self.columns([j for (j,) in cells], more, id_keys)} WHERE {condition}"
        if "each" in steps.values():
            query = f"SELECT *, row_number() OVER () - 1 AS source_row FROM ({query})"

        numbers = {route: number for number, route in enumerate(steps)}

        def added(name: str, expressions: dict[Route, str]) -> dict[Route, str]:
            """Add columns, many at once, since DuckDB is slow to plan a deep query. Return their names."""
            nonlocal query
            query = f"SELECT *{''.join(f', {x} AS {name}{numbers[r]}' for r, x in expressions.items())} FROM ({query})"
            return {route: f"{name}{numbers[route]}" for route in expressions}

        for depth, group in groupby((route for route in steps if steps[route] != "keep"), len):
            routes = list(group)
            if depth == 1:
                keys = [] if self.is_json else id_keys
                cells |= added("json", {r: self._with_exact_ids(self._as_json(r[0]), keys) for r in routes})
            cells |= added("member", {r: _STEPS[steps[r]].format(x=cells[r], step=numbers[r]) for r in routes})
            inner = {parent: below for parent in routes if (below := [r[-1] for r in steps if r[:-1] == parent])}
            for parent, values in added("values", {r: self._values_at(cells[r], inner[r]) for r in inner}).items():
                cells |= {(*parent, key): f"{values}[{place}]" for place, key in enumerate(inner[parent], 1)}
        return query, cells
