"""Finds the statements that gave a variable its value, alike in a file and in a notebook's cells."""

import ast
import itertools
import math
import re
import sys
import threading
import traceback
from collections.abc import Iterable, Iterator, Mapping, Set
from typing import Any

from harness_core.source_code import imported_text, parsed

_Function = ast.FunctionDef | ast.AsyncFunctionDef
Definition = _Function | ast.ClassDef
# Other calls, such as `table.head()` in a notebook, are taken only to look at an object.
_BUILDING_METHOD = re.compile(r"add|append|bind|extend|fit|insert|load|register|set|update")


def sources_of(namespace: Mapping[str, Any]) -> list[str]:
    """A module's file, or the cells that a notebook has run, which IPython keeps in `_ih`."""
    if "_ih" in namespace:
        return list(namespace["_ih"])
    return [imported_text(namespace)] if namespace.get("__file__") else []


def module_body(namespace: Mapping[str, Any]) -> list[ast.stmt]:
    """The module's statements that have run so far. A script may change a variable between two sweeps."""
    *earlier, last = [parsed(source).body for source in sources_of(namespace)] or [[]]
    line = _line_reached() if namespace.get("__name__") == "__main__" else math.inf
    return [*itertools.chain(*earlier), *(statement for statement in last if statement.lineno <= line)]


def _line_reached() -> float:
    """The line that the script or notebook cell has reached. It always runs in the main thread."""
    frame = sys._current_frames().get(threading.main_thread().ident or 0)
    for each, line in traceback.walk_stack(frame):
        if each.f_code.co_name == "<module>" and each.f_globals is vars(sys.modules["__main__"]):
            return line
    return math.inf


def _is_running(loop: ast.For) -> bool:
    """Whether the script or the notebook's cell is in this loop now."""
    source = next(reversed(sources_of(vars(sys.modules["__main__"]))), "")
    return loop.lineno <= _line_reached() <= (loop.end_lineno or 0) and loop in ast.walk(parsed(source))


def class_body(namespace: Mapping[str, Any], name: str) -> list[ast.stmt]:
    """The body of the module's last class with this name."""
    for statement in reversed(module_body(namespace)):
        for node in ast.walk(statement):
            if isinstance(node, ast.ClassDef) and node.name == name:
                return node.body
    return []


def building(body: Iterable[ast.stmt], name: str) -> list[ast.stmt]:
    """The last statement that is sure to have given the name a new value, and those that built on it."""
    found: list[ast.stmt] = []
    functions: set[str] = set()
    for statement in body:
        if _replaces(statement, name):
            found.clear()
        loops = (each for each in _in_blocks(statement) if isinstance(each, ast.For))
        if any(_names(loop.target, name) and _is_running(loop) for loop in loops):
            return []  # No statement shows which item the loop has reached.
        found += _built_by(statement, name, functions)
        if isinstance(statement, _Function):
            functions.add(statement.name)
    return found


def _built_by(node: ast.AST, name: str, functions: Set[str]) -> list[ast.stmt]:
    """The building statements in a statement and its blocks. `functions` are those defined so far."""
    found = [node] if isinstance(node, ast.stmt) and _builds(node, name, functions) else []
    if not isinstance(node, Definition | ast.expr):
        found += [each for child in ast.iter_child_nodes(node) for each in _built_by(child, name, functions)]
    if isinstance(node, ast.For) and not _is_running(node):
        # The loop's variable shows only the last item, although each item may have added to the object.
        has_added = found and not any(_replaces(each, name) for each in found)
        found += [ast.Expr(node.iter)] if has_added or _names(node.target, name) else []
    if isinstance(node, ast.withitem) and node.optional_vars and _names(node.optional_vars, name):
        found.append(ast.Expr(node.context_expr))
    return found


def functions_that_build(body: Iterable[ast.stmt], name: str) -> list[str]:
    """The module's functions that set or add to this variable of the module."""

    def builds(function: _Function) -> bool:
        nodes = list(ast.walk(function))
        is_global = any(isinstance(node, ast.Global) and name in node.names for node in nodes)
        local = {node.arg for node in nodes if isinstance(node, ast.arg)}
        local |= {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
        return (is_global or name not in local) and bool(building(function.body, name))

    functions = {each.name: each for top in body for each in _in_blocks(top) if isinstance(each, _Function)}
    return [own_name for own_name, function in functions.items() if builds(function)]


def imports_of(body: Iterable[ast.stmt], name: str) -> list[ast.ImportFrom]:
    """The last `from ... import` of this name, if there is one, without its other names."""
    imports = (each for top in body for each in _in_blocks(top) if isinstance(each, ast.ImportFrom))
    return [
        ast.ImportFrom(each.module, [ast.alias(name) if alias.name == "*" else alias], each.level)
        for each in imports
        for alias in each.names
        if (alias.asname or alias.name) in (name, "*")
    ][-1:]


def _in_blocks(node: ast.AST) -> Iterator[ast.stmt]:
    """The statement, and those in its `if`, `for`, `with` and `try` blocks."""
    if isinstance(node, ast.stmt):
        yield node
    if not isinstance(node, Definition | ast.expr):
        for child in ast.iter_child_nodes(node):
            yield from _in_blocks(child)


def _replaces(statement: ast.stmt, name: str) -> bool:
    if isinstance(statement, Definition):
        return statement.name == name
    uses = (node.ctx for node in ast.walk(statement) if isinstance(node, ast.Name) and node.id == name)
    return isinstance(statement, ast.Assign | ast.AnnAssign) and set(map(type, uses)) == {ast.Store}


def _builds(statement: ast.stmt, name: str, functions: Set[str]) -> bool:
    match statement:
        case ast.Assign(targets=targets):
            return any(_names(target, name) for target in targets)
        case ast.AnnAssign(target=target) | ast.AugAssign(target=target):
            return _names(target, name)
        case ast.Expr(value=ast.Call(func=ast.Attribute(value=target, attr=method))):
            return _names(target, name) and bool(_BUILDING_METHOD.match(method))
        case ast.Expr(value=ast.Call(func=ast.Name(id=function), args=arguments, keywords=keywords)):
            given = [*arguments, *(keyword.value for keyword in keywords)]
            return function in functions and any(_names(each, name) for each in given)
        case ast.FunctionDef() | ast.AsyncFunctionDef():
            # A decorator may turn the function into an object, or add it to one, as `@agent.tool` does.
            called = (each.func if isinstance(each, ast.Call) else each for each in statement.decorator_list)
            return statement.name == name or any(
                isinstance(each, ast.Attribute) and _names(each, name) for each in called
            )
    return False


def _names(target: ast.expr, name: str) -> bool:
    """Whether an assignment's target is this variable, or an attribute or item of it."""
    if isinstance(target, ast.Tuple | ast.List):
        return any(_names(each, name) for each in target.elts)
    if isinstance(target, ast.Attribute | ast.Subscript | ast.Starred):
        return _names(target.value, name)
    return isinstance(target, ast.Name) and target.id == name
