"""Makes the manual's tables of routes and of flags from the code. To rewrite them: python -m tests.manual.tables"""

import json
import re
import tempfile
from collections import defaultdict
from pathlib import Path

import pandas as pd
import typer

import kithrec as kr
from kithrec.cli.app import app

ROOT = Path(__file__).parents[2]

_MADE = "<!-- Made from the code by `make examples`. Edit the code, not this page. -->"
_ELEMENTS = {"string": "text", "boolean": "true or false"}


def _table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(
        "| " + " | ".join(" ".join(cell.split()).replace("|", r"\|") for cell in line) + " |" for line in lines
    )


def _prose(text):
    """Keep Markdown from reading a help text's own signs."""
    return re.sub(r"`[^`]*`|[<*\[]", lambda found: {"<": "&lt;", "*": r"\*", "[": r"\["}.get(found[0], found[0]), text)


class _Routes:
    def __init__(self, schema):
        self._schema = schema
        self._objects = {}  # Those that a field holds, by name.

    def page(self):
        parts = [
            "# Routes and their fields",
            _MADE,
            "[The server](server.md) has the rules and the limits, and `/openapi.json` has this page for programs.",
        ]
        answers = {}
        for path, operations in self._schema["paths"].items():
            for method, operation in operations.items():
                title = f"{method.upper()} {path}"
                parts += [f"## {title}", operation["description"]]
                fields = [(one["name"], one["schema"], one["required"]) for one in operation.get("parameters", ())]
                if body := operation.get("requestBody"):
                    fields += self._fields(body["content"]["application/json"]["schema"])
                if fields:
                    fields.sort(key=lambda field: not field[2])  # Those that are required come first.
                    parts.append(_table(["Takes", "Type", "Default", "Meaning"], map(self._taken, fields)))
                answer = operation["responses"]["200"]["content"].get("application/json", {}).get("schema", {})
                if (name := answer.get("$ref")) and answers.setdefault(name, title) != title:
                    anchor = answers[name].lower().replace("/", "").replace(" ", "-")
                    parts.append(f"It answers as [{answers[name]}](#{anchor}) does.")
                elif name:
                    parts.append(_table(["Gives", "Type", "Meaning"], map(self._given, self._fields(answer))))
        parts.append("## Objects")
        done = set()
        while name := min(self._objects.keys() - done, default=None):
            done.add(name)
            rows = map(self._given, self._fields(self._objects[name]))
            parts += [f"### {name}", _table(["Field", "Type", "Meaning"], rows)]
        return "\n\n".join(parts) + "\n"

    def _fields(self, reference):
        found = self._schema["components"]["schemas"][reference.get("anyOf", [reference])[0]["$ref"].rpartition("/")[2]]
        return [(name, field, name in found.get("required", ())) for name, field in found["properties"].items()]

    def _given(self, field):
        name, schema, _ = field
        return f"`{name}`", self._type(schema), _prose(schema.get("description", ""))

    def _taken(self, field):
        _, schema, is_required = field
        name, kind, meaning = self._given(field)
        default = "" if schema.get("default") is None else f"`{json.dumps(schema['default'])}`"
        return name, kind, "required" if is_required else default, meaning

    def _type(self, schema, is_inner=False):
        if "$ref" in schema:
            self._objects[name := schema["$ref"].rpartition("/")[2]] = schema
            return f"[{name}](#{name.lower()})"
        if examples := schema.get("examples"):
            return f"as in `{json.dumps(examples[0])}`"
        if choices := schema.get("enum", [schema["const"]] if "const" in schema else None):
            return ", ".join(f"`{choice}`" for choice in choices)
        if "anyOf" in schema:
            kinds = dict.fromkeys(self._type(one) for one in schema["anyOf"] if one.get("type") != "null")
            text = " or ".join(kinds).replace("text or integer", "ID").replace("integer or number", "number")
            return f"({text})" if is_inner and " or " in text else text
        if "prefixItems" in schema:
            return rf"\[{', '.join(map(self._type, schema['prefixItems']))}]"
        if schema.get("type") == "array":
            return f"list of {self._type(schema['items'], True)}"
        if isinstance(values := schema.get("additionalProperties"), dict) and values:
            return f"object of {self._type(values, True)}"
        return _ELEMENTS.get(schema["type"], schema["type"])


def routes_page():
    with tempfile.TemporaryDirectory() as folder:
        log = pd.DataFrame({"user": ["al", "al", "bo"], "item": ["tea", "jam", "tea"]})
        kr.Popularity().fit(kr.Interactions.from_frame(log)).save(path := Path(folder, "model.kith"))
        application = kr.server.create_app(path)
        application.state.service.stop()
    return _Routes(application.openapi()).page()


def flags_page():
    """A flag that several commands have, with one meaning, is given once."""
    root = typer.main.get_command(app)
    owners = defaultdict(list)
    for name, command in {"kithrec": root, **root.commands}.items():
        context = typer.Context(command)
        for parameter in command.params:
            if record := parameter.get_help_record(context):
                spelling = re.sub(r" <(str|list\[str])>$", "", record[0])  # An argument's Python type.
                owners[f"`{spelling}`", _prose(record[1])].append(name)
    groups = defaultdict(list)
    for row, commands in owners.items():
        groups[tuple(commands)].append(row)
    parts = [
        "# Flags",
        _MADE,
        "[The command line](command-line.md) has the rules. Flags that several commands share come last.",
    ]
    for commands in sorted(groups, key=lambda commands: len(commands) > 1):
        parts += [f"## {', '.join(commands)}", _table(["Flag", "Meaning"], groups[commands])]
    return "\n\n".join(parts) + "\n"


MADE_PAGES = {"routes.md": routes_page, "flags.md": flags_page}

if __name__ == "__main__":
    for name, make in MADE_PAGES.items():
        (ROOT / "docs/reference" / name).write_text(make(), "utf-8")
