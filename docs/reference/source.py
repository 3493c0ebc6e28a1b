"""Reads descriptions and signatures from the source code.

Python discards comments, and documentation libraries read only docstrings, so this uses the syntax tree.
"""

import ast
import inspect
import itertools
import re
import sys
from functools import cache
from typing import Any

from harness_core.source_code import is_ours


@cache
def _text(module: str) -> str:
    return inspect.getsource(sys.modules[module])


@cache
def statements(module: str) -> dict[str, Any]:
    """The syntax trees of a module's top-level statements, by the name that each defines."""
    return by_name(ast.parse(_text(module)).body)


def by_name(body: list[ast.stmt]) -> dict[str, Any]:
    return {_name_of(node): node for node in body}


def _name_of(node: ast.stmt) -> str:
    match node:
        case ast.AnnAssign(target=ast.Name(name)) | ast.Assign(targets=[ast.Name(name)]):
            return name
    return getattr(node, "name", "")


def definition_of(value: Any) -> Any:
    """The syntax tree of a class or function."""
    return statements(value.__module__)[value.__name__]


def comment_above(module: str, node: ast.stmt | ast.expr | ast.keyword) -> str:
    above = (line.strip() for line in reversed(_text(module).splitlines()[: node.lineno - 1]))
    comment = list(itertools.takewhile(lambda line: line.startswith("#"), above))
    return " ".join(line.removeprefix("#").strip() for line in reversed(comment))


def description(owner: type, member: str) -> str:
    """A field that a subclass declares again without a comment keeps the comment of its base class."""
    for base in filter(is_ours, owner.__mro__):
        node = by_name(definition_of(base).body).get(member)
        if node and (comment := comment_above(base.__module__, node)):
            return comment
    return ""


def column_comments(module: str, schema: str) -> dict[str, str]:
    """The comment on each column, from the keywords of a schema and from the dictionaries that it unpacks."""
    statement = statements(module)[schema]
    found = {}
    for node in ast.walk(statement):
        match node:
            case ast.keyword(arg=None, value=ast.Name(shared)):
                found |= column_comments(module, shared)
            case ast.keyword(arg=str(name)) | ast.Constant(str(name)) if node.lineno > statement.lineno:
                found.setdefault(name, comment_above(module, node))
    return {name: text for name, text in found.items() if text}


def signature(node: ast.FunctionDef | ast.AsyncFunctionDef) -> str:
    arguments = re.sub(r"^(self|cls)(, )?", "", ast.unparse(node.args))
    is_property = any("property" in ast.unparse(decorator) for decorator in node.decorator_list)
    call = f"{node.name}: " if is_property else f"{node.name}({arguments}) -> "
    prefix = "async " if isinstance(node, ast.AsyncFunctionDef) else ""
    return f"`{prefix}{call}{ast.unparse(node.returns) if node.returns else None}`"


def is_documented(node: ast.stmt) -> bool:
    has_docstring = isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and ast.get_docstring(node)
    return bool(has_docstring or isinstance(node, ast.AnnAssign)) and not _name_of(node).startswith("_")


def member_row(owner: type, node: ast.stmt) -> list[str]:
    """A field or a method, and its description."""
    if isinstance(node, ast.AnnAssign):
        return [f"`{_name_of(node)}: {ast.unparse(node.annotation)}`", description(owner, _name_of(node))]
    assert isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
    return [signature(node), ast.get_docstring(node) or ""]
