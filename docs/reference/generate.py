"""Writes the pages of this folder from the code. In a clone, run `python -m docs.reference.generate`.

A description is the comment directly above a field, a column or a member of an enumeration. For a command's
argument it is the help text, for an export the docstring, and for an option the first comment in its YAML.
"""

import argparse
import ast
import importlib
import json
import re
import types
import typing
from collections import ChainMap, defaultdict
from collections.abc import Iterable, Iterator
from enum import Enum
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import pyarrow as pa
import yaml
from pydantic.fields import FieldInfo
from pydantic_core import PydanticUndefined

import harnessgrid
from docs.reference import source
from evaluators.analysis.failures import FailureKind
from harness_core.dotted import flatten
from harness_core.outcomes import Outcome
from harness_core.sandboxes.sandbox import SandboxBackend
from harness_core.settings import Pluggable, Settings
from harness_core.trace import schemas
from harness_core.trace.events import Kind
from runner.cli.main import COMMANDS
from runner.config.library import Library
from runner.config.settings import Executor, RunSettings
from runner.config.source import OUR_CONFIG, ConfigSource

FOLDER = Path(__file__).parent
NOTICE = "*Generated from the code by `python -m docs.reference.generate`. Do not edit this page.*"
GROUPS: dict[str, type[Settings]] = {
    "backbone": harnessgrid.Backbone,
    "harness": harnessgrid.Harness,
    "benchmark": harnessgrid.Benchmark,
    "budget": harnessgrid.Budget,
    "retriever": harnessgrid.Retriever,
    "sandbox": SandboxBackend,
    "executor": Executor,
}
# What the manual shows is a promise to users. These classes also have members that only the runner should
# call, so their public ones are named here. Other classes show their fields and documented methods.
PUBLIC_MEMBERS = {
    "AgentCli": "program launch failure",
    "Backbone": "complete",
    "Benchmark": "world gated load make_grader prepare collect",
    "CorpusSource": "of_folder of_files of_texts",
    "Ended": "__init__",
    "Environment": "image build_context workdir user variables network cpus memory_mb desktop",
    "Episode": "task backbone budget corpus sandbox role ask_model for_role effect note gateway charge",
    "Grader": "version metrics grade judge",
    "Harness": "version worlds run most_turns",
    "Key": "answer other_answers rubric superseded_answer sources evidence extra",
    "LocalGateway": "functions",
    "LongHarness": "instructions extra_tools",
    "Message": "speaker text tool_calls call_id images reasoning",
    "Passages": "at",
    "ProviderError": "text status retry_after",
    "Retriever": "version search prepare",
    "ToolCall": "id name arguments parsed_arguments",
}
_TYPE_NAMES = {
    str: "text",
    int: "integer",
    float: "number",
    bool: "boolean",
    Path: "path",
    types.NoneType: "`null`",
}
_BOUNDS = {"gt": ">", "ge": "≥", "lt": "<", "le": "≤"}
# A longer value, such as a prompt, would make its table unreadable.
_LONGEST_VALUE = 150

# Writing Markdown.


def _table(header: list[str], rows: Iterable[Iterable[str]]) -> str:
    cells = ([" ".join(cell.split()).replace("|", "\\|") for cell in row] for row in rows)
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *cells])


def _link(heading: str, page: str = "") -> str:
    return f"[{heading}]({page}#{re.sub(r'[^a-zA-Z0-9_ -]', '', heading).lower().replace(' ', '-')})"


def _value(value: Any) -> str:
    if value is PydanticUndefined:
        return "none"
    if isinstance(value, Settings):
        return f"`{getattr(value, 'name', type(value).__name__)}`"
    if isinstance(value, Path) and value.is_absolute():
        return "depends on the machine"
    text = str(value) if value and isinstance(value, str | Path) else json.dumps(value)
    return f"`{text}`" if len(text) <= _LONGEST_VALUE and "\n" not in text else "a long text"


def _type(annotation: Any, constraints: Iterable[Any] = ()) -> str:
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Annotated:
        return _type(arguments[0], [*constraints, *arguments[1:]])
    if origin in (typing.Union, types.UnionType):
        return " or ".join(dict.fromkeys(_type(each, constraints) for each in arguments))
    if origin is Literal:
        return " or ".join(map(_value, arguments))
    if origin in (tuple, list):
        items = " and ".join(_type(each) for each in arguments if each is not ...)
        return f"list of ({items})" if " " in items else f"list of {items}"
    if origin is dict:
        return "mapping"
    limits = [limit for each in constraints for limit in getattr(each, "metadata", [each])]
    bounds = [
        f"{sign} {getattr(limit, key):,}"
        for limit in limits
        for key, sign in _BOUNDS.items()
        if hasattr(limit, key)
    ]
    name = _TYPE_NAMES.get(annotation) or (
        annotation.__name__ if issubclass(annotation, Pluggable) else "mapping"
    )
    return f"{name} {', '.join(bounds)}".strip() if annotation in (int, float) else name


# Settings and options.


class SettingRow(NamedTuple):
    key: str
    type: str
    default: str
    meaning: str


def _nested_settings(annotation: Any) -> type[Settings] | None:
    """A backbone or harness inside a setting has its own section, so it does not count."""
    if isinstance(annotation, type) and issubclass(annotation, Settings):
        return None if issubclass(annotation, Pluggable) else annotation
    return next(filter(None, map(_nested_settings, typing.get_args(annotation))), None)


def _field_rows(
    owner: type[Settings], name: str, prefix: str, default: Any = PydanticUndefined
) -> Iterator[SettingRow]:
    field: FieldInfo = owner.model_fields[name]
    if default is PydanticUndefined:
        default = field.get_default(call_default_factory=True)
    nested = _nested_settings(field.annotation)
    is_group = nested is not None and isinstance(default, nested)
    key = f"{prefix}{name}"
    yield SettingRow(
        f"`{key}`",
        _type(field.annotation, field.metadata),
        "" if is_group else _value(default),
        source.description(owner, name),
    )
    if nested:
        step = {dict: ".NAME.", tuple: "[]."}.get(typing.get_origin(field.annotation), ".")
        for part in nested.model_fields:
            inner = getattr(default, part) if is_group else PydanticUndefined
            yield from _field_rows(nested, part, f"{key}{step}", inner)


def _options(group: str) -> dict[str, dict[str, Any]]:
    library = Library(ConfigSource())
    return {name: library.option(group, name) for name in library.source.options(group)}


def _classes(group: str) -> dict[type[Settings], list[str]]:
    """The options that each class is behind, with the shortest name first."""
    found: dict[type[Settings], list[str]] = {}
    for name, config in _options(group).items():
        kind = Pluggable.target(config["_target_"]) if "_target_" in config else GROUPS[group]
        found.setdefault(kind, []).append(name)
    return {kind: sorted(names, key=len) for kind, names in found.items()}


def _group_sections(group: str, base: type[Settings]) -> Iterator[tuple[str, list[SettingRow]]]:
    """A setting is shown under the first option that has it, and the later ones link to that."""
    common = [row for name in base.model_fields for row in _field_rows(base, name, f"{group}.")]
    yield f"## {group.title()}\n\nEvery {group} has these settings.", common
    first_heading: dict[tuple[SettingRow, ...], str] = {}
    for kind, (first, *others) in sorted(_classes(group).items(), key=lambda item: item[1]):
        heading = f"`{group}={first}`"
        keys_by_heading, new_rows = defaultdict(list), []
        for name in kind.model_fields:
            rows = tuple(row for row in _field_rows(kind, name, f"{group}.") if row not in common)
            if rows in first_heading:
                keys_by_heading[first_heading[rows]].append(f"`{group}.{name}`")
            elif rows:
                first_heading[rows] = heading
                new_rows += rows
        text = [f"See {_link(place)} for {', '.join(keys)}." for place, keys in keys_by_heading.items()]
        if others:
            text.insert(0, f"This section also covers {', '.join(f'`{name}`' for name in sorted(others))}.")
        if keys_by_heading or new_rows:
            yield f"### {heading}\n\n{' '.join(text)}".strip(), new_rows


def setting_sections() -> Iterator[tuple[str, list[SettingRow]]]:
    """The text above each table of settings, and the table's rows."""
    root = yaml.safe_load((OUR_CONFIG / "harnessgrid.yaml").read_text(encoding="utf-8"))
    defaults = {name: root.get(name, PydanticUndefined) for name in RunSettings.model_fields}
    yield "## Run", [row for name in defaults for row in _field_rows(RunSettings, name, "", defaults[name])]
    for group, base in GROUPS.items():
        yield from _group_sections(group, base)


def settings_page() -> Iterator[str]:
    yield " · ".join(_link(group.title()) for group in ["run", *GROUPS])
    yield "Where the default is none, the setting is required, unless the chosen option supplies it."
    for text, rows in setting_sections():
        yield text
        if rows:
            yield _table(["Key", "Type", "Default", "Meaning"], rows)


def options_page() -> Iterator[str]:
    for group in [*GROUPS, "experiment"]:
        rows = []
        for name, path in ConfigSource().options(group).items():
            text = path.read_text(encoding="utf-8")
            summary = re.findall(r"^# (?!@package)(.*)", text, re.MULTILINE)[0]
            config = yaml.safe_load(text)
            values = config["hydra"]["sweeper"]["params"] if group == "experiment" else flatten(config)
            shown = {key: value for key, value in values.items() if key not in ("_target_", "defaults")}
            listed = "<br>".join(
                f"`{key}`: {_value(value)}" for key, value in shown.items() if value != "???"
            )
            rows.append([f"[`{name}`](../../conf/{group}/{name}.yaml)", summary, listed])
        yield f"## {group.title()}"
        yield _table(["Option", "Description", "Sets"], rows)


# Commands, exports and the store.


def command_arguments(command: str) -> list[list[str]]:
    parser = argparse.ArgumentParser(add_help=False)
    importlib.import_module(f"runner.cli.commands.{command}").add_arguments(parser)
    rows = []
    for action in parser._actions:  # argparse has no public list of a parser's arguments.
        value = "|".join(action.choices) if action.choices else action.metavar or action.dest.upper()
        value = {0: "", "?": f"[{value}]", "*": f"[{value} ...]", "+": f"{value} ..."}.get(
            action.nargs, value
        )
        usage = f"{', '.join(action.option_strings)} {value}".strip()
        default = _value(action.default) if action.default else ""
        rows.append([f"`{usage}`", default, (action.help or "") % vars(action)])
    return rows


def commands_page() -> Iterator[str]:
    yield _table(["Command", "What it does"], ([_link(f"`{name}`"), text] for name, text in COMMANDS.items()))
    for name in COMMANDS:
        yield f"## `{name}`"
        yield _table(["Argument", "Default", "Meaning"], command_arguments(name))


def _export(name: str, value: Any) -> Iterator[str]:
    definition = source.definition_of(value)
    yield f"## `{name}`"
    if not isinstance(definition, ast.ClassDef):
        yield f"{source.signature(definition)}\n\n{ast.get_docstring(definition)}"
        return
    yield ast.get_docstring(definition) or ""
    members = source.by_name(definition.body)
    shown = PUBLIC_MEMBERS.get(name, "").split()
    # The fields of a `Settings` class are on the page of settings.
    if not shown and not issubclass(value, Settings):
        shown = [member for member, node in members.items() if source.is_documented(node)]
    if shown:
        yield _table(["Member", "Meaning"], (source.member_row(value, members[member]) for member in shown))


def python_page() -> Iterator[str]:
    exports = {name: getattr(harnessgrid, name) for name in sorted(harnessgrid.__all__, key=str.lower)}
    testing = importlib.import_module("harnessgrid.testing")
    for node in source.statements(testing.__name__).values():
        if isinstance(node, ast.FunctionDef | ast.ClassDef) and not node.name.startswith("_"):
            exports[f"testing.{node.name}"] = getattr(testing, node.name)
    yield " · ".join(_link(f"`{name}`") for name in exports)
    for name, value in exports.items():
        yield from _export(name, value)


def _column_type(kind: pa.DataType) -> str:
    if pa.types.is_map(kind):
        return f"map of {_column_type(kind.item_type)}"
    if pa.types.is_list(kind):
        return f"list of {_column_type(kind.value_type)}"
    return f"({', '.join(kind.names)})" if pa.types.is_struct(kind) else str(kind).partition("[")[0]


def _members(kind: type[Enum]) -> list[list[str]]:
    return [[f"`{member.value}`", source.description(kind, member.name)] for member in kind]


def store_page() -> Iterator[str]:
    module = schemas.__name__
    comments = {folder: source.column_comments(module, folder.upper()) for folder in schemas.SCHEMAS}
    for folder, schema in schemas.SCHEMAS.items():
        statement = source.statements(module)[folder.upper()]
        # A column with no comment of its own means what it meant where it was first described.
        meanings = ChainMap(comments[folder], *comments.values())
        yield f"## `{folder}/`"
        yield source.comment_above(module, statement)
        if not isinstance(statement.value, ast.Name):  # Otherwise it has the columns of another folder.
            rows = (
                [f"`{column.name}`", _column_type(column.type), meanings.get(column.name, "")]
                for column in schema
            )
            yield _table(["Column", "Type", "Meaning"], rows)
    yield "## Outcomes"
    scored = ["yes" if outcome.is_final else "no" for outcome in Outcome]
    yield _table(
        ["Outcome", "Meaning", "Scored"],
        ([*row, each] for row, each in zip(_members(Outcome), scored, strict=True)),
    )
    yield "## Kinds of event"
    yield _table(["Kind", "Meaning"], _members(Kind))
    yield "## Kinds of failure"
    yield _table(["Kind", "Meaning"], _members(FailureKind))


def pages() -> dict[str, str]:
    """The text of each page, by its file's name."""
    parts = {
        "settings.md": ("Settings", settings_page()),
        "options.md": ("Options of each config group", options_page()),
        "commands.md": ("Commands", commands_page()),
        "python.md": ("Python API: what `harnessgrid` exports", python_page()),
        "store.md": ("The store's columns", store_page()),
    }
    return {name: "\n\n".join([f"# {title}", NOTICE, *body]) + "\n" for name, (title, body) in parts.items()}


if __name__ == "__main__":
    for file_name, page in pages().items():
        (FOLDER / file_name).write_text(page, encoding="utf-8")
